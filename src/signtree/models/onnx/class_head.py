"""Adds one class to the linear head of a stored graph, leaving its other layers unchanged."""

from __future__ import annotations

import numpy as np
from onnx import numpy_helper

from signtree.core.arrays import FloatArray
from signtree.models.archive import ModelArchive
from signtree.models.manifest import GraphEntry
from signtree.models.onnx.parsing import parse_graph


def append_class_output(
    archive: ModelArchive, entry: GraphEntry, weight: FloatArray, bias: FloatArray
) -> bytes:
    """Return the graph with `weight` and `bias` as its head, which is float in INT8 graphs too."""
    model = parse_graph(archive, entry)
    last_nodes = {node.op_type: node for node in model.graph.node}
    initializers = {initializer.name: initializer for initializer in model.graph.initializer}
    _, weight_name, bias_name = last_nodes["Gemm"].input
    new_values: dict[str, np.ndarray] = {weight_name: weight, bias_name: bias}
    if "Split" in last_nodes:
        # The split separates the classes from the outliers.
        sizes_name = last_nodes["Split"].input[1]
        new_values[sizes_name] = numpy_helper.to_array(initializers[sizes_name]) + np.array([1, 0])
    for name, value in new_values.items():
        initializers[name].CopyFrom(numpy_helper.from_array(value, name))
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value += 1
    del model.graph.value_info[:]
    return bytes(model.SerializeToString())
