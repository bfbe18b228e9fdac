"""`wrap`: packages an external ONNX classifier as a model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from signtree.core.errors import SigntreeError
from signtree.core.extras import require_extra
from signtree.core.paths import PathLike
from signtree.datasets.class_table import read_classes
from signtree.models.archive import check_model_path


def wrap(
    graph: PathLike,
    classes: PathLike,
    out: PathLike,
    *,
    mean: Sequence[float],
    deviation: Sequence[float],
    size: int | None = None,
    threshold: float = 0.5,
    overwrite: bool = False,
) -> Path:
    """Package an ONNX classifier as a model, for use wherever a model is run.

    Args:
        graph: An `.onnx` file. It takes normalized RGB images of shape (count, 3, size, size)
            and returns logits or probabilities.
        classes: A CSV class table with one row per output, in order.
        out: The `.signtree` file to write.
        mean: The three channel means, subtracted from RGB values in the range 0 to 1.
        deviation: The three channel standard deviations, which then divide the values.
        size: The input side in pixels. Required only if the graph's is dynamic.
        threshold: The confidence below which a crop gets no label.
        overwrite: Whether to replace an existing `out`.

    Returns:
        The path of the model.

    Raises:
        SigntreeError: An argument is invalid, or the graph does not match `classes` or `size`.
    """
    output_path = Path(out)
    check_model_path(output_path, overwrite)
    if len(mean) != 3 or not all(map(math.isfinite, mean)):
        raise SigntreeError("mean", f"is {mean}", "Give three numbers")
    if len(deviation) != 3 or not all(0 < value < math.inf for value in deviation):
        raise SigntreeError("deviation", f"is {deviation}", "Give three numbers above 0")
    if not 0 <= threshold <= 1:
        raise SigntreeError("threshold", f"is {threshold}", "Give a number from 0 to 1")
    require_extra("tools", "wrap")
    from signtree.inference.external import wrap_external_graph, write_wrapped_model

    sign_classes = tuple(read_classes(Path(classes)).values())
    wrapped = wrap_external_graph(Path(graph), size, mean, deviation)
    if wrapped.class_count != len(sign_classes):
        problem = f"has {len(sign_classes)} classes, and {graph} has {wrapped.class_count} outputs"
        raise SigntreeError(classes, problem, "Give a row for each output, in order")
    write_wrapped_model(output_path, wrapped, sign_classes, threshold)
    return output_path
