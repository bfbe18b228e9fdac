"""Compare the multiply-add rate of training and inference with dense matrix multiplication."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import print_markdown_table
from onnx import ValueInfoProto, helper, numpy_helper
from timing import measure_seconds_per_call

import signtree
from signtree.core.parallel import resolve_thread_count
from signtree.inference.session import Session
from signtree.training.engine.devices import CPU, has_native_bfloat16

MATRIX_SHAPE = (1536, 1536)
MATMUL_MULTIPLY_ADDS = 1536**3
BATCH_SIZE = 256
# Progressive resizing starts at 80% of the input size, which saves 36% of the multiply-adds.
_RESIZING_SAVING = 1 - 0.8**2


def create_value_info(name: str, dtype: type) -> ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, MATRIX_SHAPE)


def create_matmul(
    operator: str, input_dtype: type, weight_dtype: type, output_dtype: type
) -> Callable[[], object]:
    """Return a matrix product in ONNX Runtime; PyTorch's can be half as fast on AMD CPUs."""
    graph = helper.make_graph(
        [helper.make_node(operator, ["input", "weights"], ["output"])],
        "matmul",
        [create_value_info("input", input_dtype)],
        [create_value_info("output", output_dtype)],
        [numpy_helper.from_array(np.ones(MATRIX_SHAPE, dtype=weight_dtype), "weights")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    session = Session(model.SerializeToString(), "matmul", resolve_thread_count(None))
    return partial(session, np.ones(MATRIX_SHAPE, dtype=input_dtype))


def compute_training_rate(model_path: Path) -> float:
    """Return multiply-adds per second. A backward pass counts as two forward passes."""
    manifest = signtree.info(model_path)
    training = manifest.training
    image_count = training.epochs * training.data["training_images"]
    relative_cost = 1 - training.recipe["small_start"] * _RESIZING_SAVING
    return 3 * manifest.metrics.multiply_adds * image_count * relative_cost / training.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a flat model, trained on photos on this machine")
    parser.add_argument("--out", type=Path, default=Path("runs/utilisation.md"))
    args = parser.parse_args()
    timed_functions = {
        "matmul float32": create_matmul("MatMul", np.float32, np.float32, np.float32),
        "matmul int8": create_matmul("MatMulInteger", np.uint8, np.int8, np.int32),
    }
    training_dtype = "bfloat16" if has_native_bfloat16(CPU) else "float32"
    if training_dtype == "bfloat16":
        matrix = torch.randn(MATRIX_SHAPE).to(torch.bfloat16)
        timed_functions["matmul bfloat16"] = partial(torch.mm, matrix, matrix)
    for precision in ("float", "int8"):
        model = signtree.load(args.model, precision=precision)
        crops = np.zeros((BATCH_SIZE, model.input_size, model.input_size, 3), dtype=np.uint8)
        timed_functions[f"inference {precision}"] = partial(model.cascade, crops)
    durations_s = measure_seconds_per_call(timed_functions)

    batch_multiply_adds = BATCH_SIZE * signtree.info(args.model).metrics.multiply_adds
    training_rate = compute_training_rate(args.model)
    workloads = [
        ("training, with augmentation and validation", training_rate, training_dtype),
        ("inference, float", batch_multiply_adds / durations_s["inference float"], "float32"),
        ("inference, INT8", batch_multiply_adds / durations_s["inference int8"], "int8"),
    ]
    table = [["billion multiply-adds/s", "measured", "dense matrix multiplication", "utilisation"]]
    for name, rate, dtype in workloads:
        peak_rate = MATMUL_MULTIPLY_ADDS / durations_s[f"matmul {dtype}"]
        peak = f"{peak_rate / 1e9:.0f} in {dtype}"
        table.append([name, f"{rate / 1e9:.0f}", peak, f"{rate / peak_rate:.0%}"])
    args.out.parent.mkdir(parents=True, exist_ok=True)
    print_markdown_table(table, args.out)


if __name__ == "__main__":
    main()
