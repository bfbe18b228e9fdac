"""Finds the detections that lie in a dataset's ignore regions."""

from __future__ import annotations

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray
from signtree.geometry.boxes import box_intersection_batch, box_iou_batch, get_box_areas

MATCH_IOU = 0.5


def compute_ignored_mask(
    boxes: FloatArray, region_boxes: FloatArray, truth_boxes: FloatArray
) -> BoolArray:
    """Return which `boxes` of one frame lie in a region and overlap no ground truth box.

    As for COCO's crowds, the intersection is divided by the detection's own area, not the union.
    """
    areas = get_box_areas(boxes)
    intersections = box_intersection_batch(boxes, region_boxes).max(axis=1, initial=0)
    has_truth = box_iou_batch(boxes, truth_boxes).max(axis=1, initial=0) >= MATCH_IOU
    return np.asarray((intersections >= MATCH_IOU * areas) & ~has_truth)
