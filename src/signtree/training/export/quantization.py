"""Static INT8 quantization of ONNX graphs."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path

import onnx
from onnxruntime import quantization

from signtree.core.arrays import ByteArray, FloatArray
from signtree.models.manifest import Precision

_MAX_CALIBRATION_COUNT = 256
_CALIBRATION_BATCH_SIZE = 8
_QUANTIZED_OPERATORS = [
    "Add",
    "Conv",
    "GlobalAveragePool",
    "MaxPool",
    "Relu",
    "Resize",
    "Transpose",
]


class _CalibrationDataReader:
    """Implements ONNX Runtime's `CalibrationDataReader` protocol."""

    def __init__(self, input_name: str, inputs: ByteArray | FloatArray) -> None:
        starts = range(0, min(len(inputs), _MAX_CALIBRATION_COUNT), _CALIBRATION_BATCH_SIZE)
        self._feeds = (
            {input_name: inputs[start : start + _CALIBRATION_BATCH_SIZE]} for start in starts
        )

    def get_next(self) -> Mapping[str, object] | None:
        return next(self._feeds, None)


def build_precision_variants(
    graph: bytes, calibration_inputs: ByteArray | FloatArray
) -> dict[Precision, bytes]:
    """Return the float `graph` and its INT8 version, in that order."""
    return {"float": graph, "int8": quantize_graph(graph, calibration_inputs)}


def quantize_graph(graph: bytes, calibration_inputs: ByteArray | FloatArray) -> bytes:
    """Return `graph` with INT8 convolutions, with ranges measured on `calibration_inputs`.

    The last node stays float, because one scale would not suit outputs of different kinds.
    """
    graph_proto = onnx.load_from_string(graph).graph
    with tempfile.TemporaryDirectory() as directory:
        float_path = Path(directory, "float.onnx")
        int8_path = Path(directory, "int8.onnx")
        float_path.write_bytes(graph)
        quantization.quant_pre_process(
            float_path, float_path, skip_optimization=True, skip_symbolic_shape=True
        )
        quantization.quantize_static(
            float_path,
            int8_path,
            _CalibrationDataReader(graph_proto.input[0].name, calibration_inputs),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=_QUANTIZED_OPERATORS,
            nodes_to_exclude=[graph_proto.node[-1].name],
            per_channel=True,
            # Seven-bit weights: without VNNI, x86 sums two products in 16 bits, and would overflow.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            # Averaged ranges clip rare outliers, which leaves finer steps for all other values.
            extra_options={"CalibMovingAverage": True},
        )
        return int8_path.read_bytes()
