"""`inference.backing_boards` as graph nodes.

The signs on all boxes are proposed before classification, so that the classifier is inlined once.
"""

from __future__ import annotations

import numpy as np
from onnx import ModelProto

from signtree.inference import backing_boards
from signtree.inference.pipeline_graph.boxes import add_box_sizes
from signtree.inference.pipeline_graph.refinement import add_cell_detection
from signtree.inference.proposals import STRIDE
from signtree.models.onnx.expressions import Tensor
from signtree.taxonomy.classes import OUTLIERS


def add_inner_boxes(
    frame: Tensor, boxes: Tensor, finder: ModelProto, side_px: int
) -> tuple[Tensor, Tensor]:
    """Return `boxes` followed by the signs on them, and which of `boxes` have such a sign."""
    sizes = add_box_sizes(boxes)
    margins = sizes.insert_axis(1) * ((1 - backing_boards.WINDOW_FRACTIONS) / 2)
    starts, ends = (
        corners.reshape_tensor([-1, 2]).apply_operator("Round")
        for corners in (
            boxes.slice_axis(0, 2).insert_axis(1) + margins,
            boxes.slice_axis(2, 4).insert_axis(1) - margins,
        )
    )
    # Rounding may leave no pixel of a box that is too small for a board.
    ends = ends.maximum(1.0)
    cell_boxes, scores = add_cell_detection(
        frame, starts.minimum(ends - 1.0), ends, finder, side_px
    )
    cell_count = len(backing_boards.WINDOW_FRACTIONS) * (side_px // STRIDE) ** 2
    cell_boxes = cell_boxes.reshape_tensor([-1, cell_count, 4])
    scores = scores.reshape_tensor([-1, cell_count])
    max_areas = sizes.reduce_product(1).insert_axis(1) * backing_boards.MAX_SIGN_AREA_FRACTION
    scores = (add_box_sizes(cell_boxes).reduce_product(2) <= max_areas).select_values(scores, 0.0)
    has_sign = scores.reduce_max(1) >= backing_boards.MIN_SIGN_SCORE
    has_sign &= sizes.reduce_min(1) >= float(backing_boards.MIN_BOARD_SIDE_PX)
    sign_boxes = cell_boxes.apply_operator(
        "GatherND", scores.find_argmax(1).insert_axis(1), batch_dims=1
    ).gather_slices(has_sign.find_nonzero())
    return frame.graph.concatenate_tensors([boxes, sign_boxes]), has_sign


def add_row_selection(has_sign: Tensor, class_probabilities: Tensor, outliers: Tensor) -> Tensor:
    """Return for each original box its own row of `add_inner_boxes`, or that of the sign on it."""
    count = has_sign.get_size(0)
    rows = has_sign.graph.add_node("Range", 0, count, 1)
    sign_rows = has_sign.cast_dtype(np.int64).apply_operator("CumSum", 0) + count - 1
    confidences = class_probabilities.reduce_max(1)
    backgrounds = outliers.gather_slices(OUTLIERS.index("not_a_sign"), axis=1)
    is_board = confidences.maximum(backgrounds) < backing_boards.MAX_BOARD_PROBABILITY
    is_named = confidences >= backing_boards.MIN_SIGN_CONFIDENCE
    is_named &= class_probabilities.reduce_sum(1) >= backing_boards.MIN_KNOWN_PROBABILITY
    is_replaced = has_sign & is_board.gather_slices(rows) & is_named.gather_slices(sign_rows)
    return is_replaced.select_values(sign_rows, rows)
