"""`geometry.boxes` as graph nodes."""

from __future__ import annotations

from signtree.models.onnx.expressions import Tensor


def add_box_sizes(boxes: Tensor) -> Tensor:
    return boxes.slice_axis(2, 4) - boxes.slice_axis(0, 2)


def add_box_centers(boxes: Tensor) -> Tensor:
    return (boxes.slice_axis(0, 2) + boxes.slice_axis(2, 4)) / 2.0


def add_box_intersections(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """Return the pairwise intersection areas, with one row for each of `boxes_a`."""
    rows = boxes_a.insert_axis(1)
    top_left = rows.slice_axis(0, 2).maximum(boxes_b.slice_axis(0, 2))
    bottom_right = rows.slice_axis(2, 4).minimum(boxes_b.slice_axis(2, 4))
    return (bottom_right - top_left).maximum(0.0).reduce_product(2)


def add_box_ious(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    intersections = add_box_intersections(boxes_a, boxes_b)
    areas_a, areas_b = (add_box_sizes(boxes).reduce_product(-1) for boxes in (boxes_a, boxes_b))
    return intersections / (areas_a.insert_axis(1) + areas_b - intersections)
