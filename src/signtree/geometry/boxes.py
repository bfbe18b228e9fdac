"""Operations on bounding boxes, which are rows of `x1, y1, x2, y2` with exclusive ends."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from signtree.core.arrays import FloatArray, IntArray


def get_box_sizes(boxes: FloatArray) -> FloatArray:
    """Return each box's width and height."""
    return boxes[..., 2:] - boxes[..., :2]


def get_box_centers(boxes: FloatArray) -> FloatArray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def get_longer_sides(boxes: FloatArray) -> FloatArray:
    """Return the larger of each box's width and height."""
    return np.asarray(get_box_sizes(boxes).max(axis=-1))


def get_box_areas(boxes: FloatArray) -> FloatArray:
    return _compute_areas(get_box_sizes(boxes))


def cxcywh_to_xyxy(centers: FloatArray, sizes: FloatArray) -> FloatArray:
    return np.concatenate([centers - sizes / 2, centers + sizes / 2], axis=-1)


def box_intersection_batch(boxes_a: FloatArray, boxes_b: FloatArray) -> FloatArray:
    """Return the pairwise intersection areas, shape (len(boxes_a), count).

    `boxes_b` has shape (count, 4), or (len(boxes_a), count, 4) for other boxes in each row.
    """
    top_left = np.maximum(boxes_a[:, None, :2], boxes_b[..., :2])
    bottom_right = np.minimum(boxes_a[:, None, 2:], boxes_b[..., 2:])
    return _compute_areas(np.maximum(bottom_right - top_left, 0))


def box_iou_batch(boxes_a: FloatArray, boxes_b: FloatArray) -> FloatArray:
    """Return the pairwise intersection over union, with the shapes of the intersections."""
    intersections = box_intersection_batch(boxes_a, boxes_b)
    unions = get_box_areas(boxes_a)[:, None] + get_box_areas(boxes_b) - intersections
    return np.asarray(intersections / np.maximum(unions, 1e-9))


def _compute_areas(sizes: FloatArray) -> FloatArray:
    # Several times faster than `prod` over an axis of length 2.
    return np.asarray(sizes[..., 0] * sizes[..., 1])


def iter_nms_groups(
    boxes: FloatArray, scores: FloatArray, iou_threshold: float
) -> Iterator[IntArray]:
    """Run greedy non-maximum suppression lazily, in descending order of score.

    Each yielded array holds the index of a kept box, then those of the boxes that it suppresses.
    """
    is_pending = np.ones(len(boxes), dtype=bool)
    # With the boxes sorted by left edge, each is compared only with a window of its neighbors.
    left_order = np.argsort(boxes[:, 0], kind="stable")
    sorted_lefts = boxes[left_order, 0]
    widths = get_box_sizes(boxes)[:, 0]
    window_starts = np.searchsorted(sorted_lefts, boxes[:, 0] - widths / iou_threshold).tolist()
    window_ends = np.searchsorted(sorted_lefts, boxes[:, 2]).tolist()
    for index in np.argsort(-scores, kind="stable").tolist():
        if not is_pending[index]:
            continue
        is_pending[index] = False
        neighbors = left_order[window_starts[index] : window_ends[index]]
        neighbors = neighbors[is_pending[neighbors]]
        ious = box_iou_batch(boxes[index : index + 1], boxes[neighbors])[0]
        suppressed = neighbors[ious > iou_threshold]
        is_pending[suppressed] = False
        yield np.concatenate(([index], suppressed))


def format_yolo_line(class_index: int, box: FloatArray, image_size: tuple[int, int]) -> str:
    """Return a YOLO label line: the class, then the center and size as fractions of the image."""
    center_x, center_y = get_box_centers(box) / image_size
    width, height = get_box_sizes(box) / image_size
    return f"{class_index} {center_x:.6f} {center_y:.6f} {width:.6f} {height:.6f}\n"
