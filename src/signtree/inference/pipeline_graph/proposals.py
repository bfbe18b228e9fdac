"""`inference.proposals` as graph nodes: the pyramid, box decoding and weighted NMS.

The frame is not tiled. That changes no result, but memory grows with the frame's area.
"""

from __future__ import annotations

import math

import numpy as np
from onnx import ModelProto

from signtree.inference import proposals
from signtree.inference.pipeline_graph.boxes import add_box_ious, add_box_sizes
from signtree.inference.proposals import PAD_VALUE, PYRAMID_FACTOR
from signtree.models.onnx.expressions import Operand, Tensor

# A bound for the loop, which ends earlier: it suffices for any side below 2 ** 32 px.
_MAX_LEVEL_COUNT = 16
_MAX_PROPOSAL_COUNT = 2**31 - 1


def add_frame_size(frame: Tensor) -> Tensor:
    """Return the width and height of a frame of shape (1, height, width, 3), as floats."""
    return frame.apply_operator("Shape").gather_slices([2, 1]).cast_dtype(np.float32)


def add_candidates(frame: Tensor, finder: ModelProto, threshold: float) -> tuple[Tensor, Tensor]:
    """Return the boxes and scores of all pyramid levels' cells that reach `threshold`."""
    graph = frame.graph

    def build_level(_: Tensor, level: Tensor, scale: Tensor, rows: Tensor) -> list[Tensor]:
        padded = _add_padding(level)
        (maps,) = graph.inline_model(finder, padded)
        boxes, scores = _add_decoding(maps, threshold)
        last_level_side_px = float(proposals.MIN_RELIABLE_SIDE_PX * PYRAMID_FACTOR)
        has_next_level = add_frame_size(level).reduce_max(0) > last_level_side_px
        min_side_px = (scale > 1.0).select_values(float(proposals.MIN_RELIABLE_SIDE_PX), 0.0)
        max_side_px = has_next_level.select_values(proposals.MAX_LEVEL_SIDE_PX, math.inf)
        sides = add_box_sizes(boxes).reduce_max(1)
        in_range = ((sides >= min_side_px) & (sides <= max_side_px)).find_nonzero()
        level_rows = graph.concatenate_tensors(
            [boxes * scale, scores.insert_axis(1)], 1
        ).gather_slices(in_range)
        return [
            has_next_level,
            _add_reduction(level, padded),
            scale * float(PYRAMID_FACTOR),
            graph.concatenate_tensors([rows, level_rows]),
        ]

    *_, rows = graph.add_loop(
        _MAX_LEVEL_COUNT,
        build_level,
        (frame, np.uint8, 4),
        (1.0, np.float32, 0),
        (np.empty((0, 5)), np.float32, 2),
    )
    boxes = rows.slice_axis(0, 4).clip_values(
        0.0, add_frame_size(frame).apply_operator("Tile", [2])
    )
    indices = (
        add_box_sizes(boxes).reduce_min(1) >= float(proposals.MIN_BOX_SIDE_PX)
    ).find_nonzero()
    return boxes.gather_slices(indices), rows.gather_slices(4, axis=1).gather_slices(indices)


def add_weighted_nms(boxes: Tensor, scores: Tensor, min_score: float) -> tuple[Tensor, Tensor]:
    """Return each group's mean box and top score. At least one score must reach `min_score`."""
    iou_threshold = proposals.NMS_IOU_THRESHOLD
    # The operator keeps the scores above its threshold, not those equal to it.
    score_threshold = float(np.nextafter(np.float32(min_score), np.float32(0)))
    selection = boxes.insert_axis(0).apply_operator(
        "NonMaxSuppression",
        scores.reshape_tensor([1, 1, -1]),
        [_MAX_PROPOSAL_COUNT],
        [iou_threshold],
        [score_threshold],
    )
    top_indices = selection.gather_slices(2, axis=1)
    overlaps = (add_box_ious(boxes.gather_slices(top_indices), boxes) > iou_threshold).cast_dtype(
        np.float32
    )
    # A box belongs to the first group whose top box overlaps it.
    is_first = overlaps.apply_operator("CumSum", 0) < 1.5
    weights = is_first.select_values(overlaps, 0.0) * scores ** float(proposals.NMS_WEIGHT_POWER)
    return weights @ boxes / weights.reduce_sum(1, keepdims=True), scores.gather_slices(top_indices)


def _add_padding(level: Tensor) -> Tensor:
    end_padding = (0 - level.apply_operator("Shape")).apply_operator(
        "Mod", [1, *[proposals.INPUT_ALIGNMENT_PX] * 2, 1]
    )
    padding = level.graph.concatenate_tensors([[0, 0, 0, 0], end_padding])
    return level.apply_operator("Pad", padding, np.array(PAD_VALUE, np.uint8))


def _add_decoding(maps: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    graph = maps.graph
    channels = maps.reshape_tensor([proposals.CELL_CHANNEL_COUNT, -1])
    indices = (channels.gather_slices(0) >= math.log(threshold / (1 - threshold))).find_nonzero()
    cells = channels.gather_slices(indices, axis=1).permute_axes(1, 0)
    column_count = maps.get_size(3)
    cell_indices = indices.insert_axis(1)
    columns_and_rows = [
        cell_indices.apply_operator("Mod", column_count),
        cell_indices / column_count,
    ]
    positions = graph.concatenate_tensors(columns_and_rows, 1).cast_dtype(np.float32)
    boxes = add_cell_boxes(cells, positions)
    return boxes, cells.gather_slices(0, axis=1).apply_operator("Sigmoid")


def add_cell_boxes(cells: Tensor, positions: Operand) -> Tensor:
    """Return the boxes of `cells`, shape (..., 5), whose columns and rows are `positions`."""
    centers = (cells.slice_axis(1, 3) + positions + 0.5) * float(proposals.STRIDE)
    max_log_size = float(proposals.MAX_LOG_SIZE)
    log_sizes = cells.slice_axis(3, 5).clip_values(-max_log_size, max_log_size)
    half_sizes = log_sizes.apply_operator("Exp") * (proposals.ANCHOR_SIDE_PX / 2)
    return cells.graph.concatenate_tensors([centers - half_sizes, centers + half_sizes], -1)


def _add_reduction(level: Tensor, padded: Tensor) -> Tensor:
    """Return the rounded mean of each block of pixels, like Pillow's `Image.reduce`."""
    graph = level.graph
    factor = PYRAMID_FACTOR
    padded_shape = padded.apply_operator("Shape")
    # An integer product sums the rows, which avoids converting the whole frame to floats.
    row_groups = padded.reshape_tensor(
        graph.concatenate_tensors([[-1, factor], padded_shape.gather_slices([2]) * 3])
    )
    row_sums = graph.add_node("MatMulInteger", np.ones((1, factor), np.uint8), row_groups)
    sums = row_sums.cast_dtype(np.float32).reshape_tensor([-1, factor * 3]) @ np.tile(
        np.eye(3), (factor, 1)
    )

    # A block at the right or bottom edge may have fewer pixels than the others.
    row_counts, column_counts = (
        graph.add_node("Range", level.get_size(axis), 0, -factor)
        .minimum(factor)
        .cast_dtype(np.float32)
        for axis in (1, 2)
    )
    value_counts = column_counts.insert_axis(1).apply_operator("Tile", [1, 3]).reshape_tensor([-1])
    counts = row_counts.insert_axis(1) * value_counts
    sums = sums.reshape_tensor(
        graph.concatenate_tensors([padded_shape.gather_slices([1]) / factor, [-1]])
    )
    sums = sums.apply_operator("Slice", [0, 0], counts.apply_operator("Shape"))
    means = (sums - float(PAD_VALUE * factor**2)) / counts + (PAD_VALUE + 0.5)
    return means.cast_dtype(np.uint8).reshape_tensor([0, -1, 3]).insert_axis(0)
