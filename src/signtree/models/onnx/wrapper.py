"""Wraps an external classifier graph in signtree's input and output conventions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, helper

from signtree.core.errors import SigntreeError
from signtree.models.manifest import INPUT_NAME, MAX_INPUT_SIZE_PX, OUTPUT_NAMES
from signtree.models.onnx.builder import GRAPH_NAME, GraphBuilder
from signtree.taxonomy.classes import OUTLIERS

# Older IR versions require every initializer to be a graph input too.
_MIN_IR_VERSION = 4


def resolve_input_size(external: ModelProto, requested_size: int | None, path: Path) -> int:
    """Return the input side in pixels: the graph's own, or `requested_size` if that is dynamic.

    Raises:
        SigntreeError: The graph at `path` does not take one batch of square RGB images, or the
            size is unknown, contradictory or too large.
    """
    # A dynamic dimension reads as 0.
    shapes = [
        [dimension.dim_value for dimension in graph_input.type.tensor_type.shape.dim]
        for graph_input in external.graph.input
    ]
    match shapes:
        case [[0, 3, height, width]] if height == width:
            size = int(height) or requested_size
        case _:
            remedy = "Export it with one float input (count, 3, size, size) whose count is dynamic"
            raise SigntreeError(path, f"has inputs of the shapes {shapes}", remedy)
    if size is None:
        raise SigntreeError(path, "has a dynamic input size", "Give its training size with --size")
    if requested_size and requested_size != size:
        problem = f"has an input size of {size} px, but size is {requested_size}"
        raise SigntreeError(path, problem, "Omit --size")
    if not 0 < size <= MAX_INPUT_SIZE_PX:
        problem = f"would have an input size of {size} px"
        raise SigntreeError(path, problem, f"Use a size from 1 to {MAX_INPUT_SIZE_PX}")
    return size


def build_wrapper_graph(
    external: ModelProto,
    *,
    input_size: int,
    class_count: int,
    mean: Sequence[float],
    deviation: Sequence[float],
    returns_logits: bool,
) -> bytes:
    """Return a graph from uint8 crops to class probabilities and all-zero outlier probabilities.

    Args:
        external: A graph that takes normalized float images, (count, 3, input_size, input_size).
        input_size: The side of a crop in pixels.
        class_count: The width of the external graph's first output.
        mean: Subtracted from each RGB channel, after scaling to the range 0 to 1.
        deviation: The divisor for each RGB channel.
        returns_logits: Whether a softmax must be appended.
    """
    model = helper.make_model(
        helper.make_graph([], GRAPH_NAME, [], []),
        opset_imports=external.opset_import,
        ir_version=max(external.ir_version, _MIN_IR_VERSION),
        functions=external.functions,
    )
    builder = GraphBuilder(model, "wrap")
    pixels = builder.add_input(INPUT_NAME, [input_size, input_size, 3], TensorProto.UINT8)
    pixels = builder.add_node("Cast", pixels, to=TensorProto.FLOAT)
    pixels = builder.add_node("Div", pixels, builder.add_constant(255))
    pixels = builder.add_node("Sub", pixels, builder.add_constant(mean))
    pixels = builder.add_node("Div", pixels, builder.add_constant(deviation))
    pixels = builder.add_node("Transpose", pixels, perm=[0, 3, 1, 2])
    probabilities = builder.inline_graph(external, "own.", pixels)[0]
    if returns_logits:
        probabilities = builder.add_node("Softmax", probabilities, axis=1)
    builder.bind_output(probabilities, OUTPUT_NAMES[0])
    builder.add_output(OUTPUT_NAMES[0], [class_count])
    zeros = builder.add_constant(np.zeros((class_count, len(OUTLIERS))))
    builder.bind_output(builder.add_node("MatMul", probabilities, zeros), OUTPUT_NAMES[1])
    builder.add_output(OUTPUT_NAMES[1], [len(OUTLIERS)])
    return builder.serialize_model()
