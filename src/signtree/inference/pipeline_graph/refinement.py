"""`inference.refinement` as graph nodes."""

from __future__ import annotations

import numpy as np
from onnx import ModelProto

from signtree.inference.pipeline_graph.boxes import add_box_centers, add_box_ious, add_box_sizes
from signtree.inference.pipeline_graph.crops import add_resized_regions
from signtree.inference.pipeline_graph.proposals import add_cell_boxes, add_frame_size
from signtree.inference.proposals import (
    CELL_CHANNEL_COUNT,
    NMS_IOU_THRESHOLD,
    NMS_WEIGHT_POWER,
    STRIDE,
)
from signtree.inference.refinement import MAX_UPSCALE_FACTOR, WINDOW_SCALE
from signtree.models.manifest import Calibration
from signtree.models.onnx.expressions import Tensor


def add_refinement(
    frame: Tensor, boxes: Tensor, scores: Tensor, finder: ModelProto, calibration: Calibration
) -> tuple[Tensor, Tensor]:
    """Return the refined boxes and scores of one or more proposals."""
    side_px = calibration.refinement_side_px
    if not side_px:
        return boxes, scores
    frame_size = add_frame_size(frame)
    sides = add_box_sizes(boxes).reduce_max(1) * float(WINDOW_SCALE)
    sides = sides.maximum(side_px / MAX_UPSCALE_FACTOR).apply_operator("Round")
    sizes = sides.insert_axis(1).minimum(frame_size)
    starts = (add_box_centers(boxes) - sizes / 2.0).apply_operator("Round")
    starts = starts.clip_values(0.0, frame_size - sizes)
    cell_boxes, cell_scores = add_cell_detection(frame, starts, starts + sizes, finder, side_px)
    is_overlapping = add_box_ious(boxes, cell_boxes) > NMS_IOU_THRESHOLD
    cell_scores = is_overlapping.select_values(cell_scores, 0.0)
    weights = (cell_scores >= calibration.threshold).select_values(
        cell_scores ** float(NMS_WEIGHT_POWER), 0.0
    )
    totals = weights.reduce_sum(1, keepdims=True)
    means = (weights.insert_axis(2) * cell_boxes).reduce_sum(1) / totals
    return (totals > 0.0).select_values(means, boxes), (scores + cell_scores.reduce_max(1)) / 2.0


def add_cell_detection(
    frame: Tensor, starts: Tensor, ends: Tensor, finder: ModelProto, side_px: int
) -> tuple[Tensor, Tensor]:
    """Return the boxes and scores of all cells of the windows from `starts` to `ends`."""
    (maps,) = frame.graph.inline_model(finder, add_resized_regions(frame, starts, ends, side_px))
    cells = maps.reshape_tensor([0, CELL_CHANNEL_COUNT, -1]).permute_axes(0, 2, 1)
    rows, columns = np.indices((side_px // STRIDE,) * 2, np.float32).reshape(2, -1)
    scales, offsets = (
        each.apply_operator("Tile", [1, 2]).insert_axis(1)
        for each in ((ends - starts) / float(side_px), starts)
    )
    boxes = add_cell_boxes(cells, np.column_stack([columns, rows])) * scales + offsets
    boxes = boxes.clip_values(0.0, add_frame_size(frame).apply_operator("Tile", [2]))
    return boxes, cells.gather_slices(0, axis=2).apply_operator("Sigmoid")
