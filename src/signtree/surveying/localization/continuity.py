"""Whether one track's boxes continue another's. Each error is below 1 for a match."""

from __future__ import annotations

import math

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.geometry.boxes import get_box_centers, get_box_sizes
from signtree.surveying.localization.pixel_track import PixelTrack

# Up to this gap, as at a clip boundary, a box's velocity predicts it.
MAX_EXTRAPOLATION_S = 0.6
MAX_EXPANSION_S = 10.0
VELOCITY_BOX_COUNT = 4
_LOG_SIZE_TOLERANCE = 0.3
# How far the focus of expansion may lie from the image centre, in image widths.
_FOCUS_TOLERANCE = 0.15
# A turn shifts the image sideways. Single detections further apart in time get no such margin.
_TURN_WIDTHS_PER_S = 0.2
_MAX_TURN_S = 1.5


def compute_prediction_error(
    times_s: FloatArray, boxes: FloatArray, target_s: float, target_box: FloatArray
) -> float:
    """Extrapolate `boxes`, whose last is nearest in time to `target_s`, to `target_box`."""
    if times_s[-1] == times_s[0]:
        return math.inf
    fraction = (target_s - times_s[-1]) / (times_s[-1] - times_s[0])
    centers, sizes = _get_centers_and_heights(boxes[0], boxes[-1], target_box)
    # At constant velocity the inverse size is linear in time, and so is the centre in sizes.
    growth = sizes[1] / sizes[0]
    range_ratio = max(1 - fraction * (growth - 1), 0.3)
    shift = (centers[1] - centers[0]) * fraction * growth / range_ratio
    distance = math.dist(centers[1] + shift, centers[2])
    center_error = distance / (0.5 * sizes[2] + 0.2 * math.hypot(*shift))
    size_error = abs(math.log(sizes[1] / range_ratio / sizes[2])) / _LOG_SIZE_TOLERANCE
    return float(max(center_error, size_error))


def compute_displacement_error(
    first: FloatArray, second: FloatArray, margin_px: float = 0
) -> float:
    """Compare two boxes, whose centres may differ by their height plus `margin_px`."""
    centers, sizes = _get_centers_and_heights(first, second)
    center_error = math.dist(*centers) / (sizes.min() + margin_px)
    return float(max(center_error, abs(math.log(sizes[1] / sizes[0])) / _LOG_SIZE_TOLERANCE))


def compute_extrapolation_error(earlier: PixelTrack, later: PixelTrack) -> float:
    """Extrapolate either track to the nearest box of the other."""
    tail = slice(-VELOCITY_BOX_COUNT, None)
    head = slice(VELOCITY_BOX_COUNT - 1, None, -1)
    return min(
        compute_prediction_error(
            earlier.times_s[tail], earlier.boxes[tail], later.times_s[0], later.boxes[0]
        ),
        compute_prediction_error(
            later.times_s[head], later.boxes[head], earlier.times_s[-1], earlier.boxes[-1]
        ),
    )


def compute_return_error(earlier: PixelTrack, later: PixelTrack) -> float:
    """Compare where one track ended with where another of its class began."""
    if min(len(earlier.times_s), len(later.times_s)) < 2 or earlier.class_key != later.class_key:
        return math.inf
    return compute_displacement_error(earlier.boxes[-1], later.boxes[0])


def compute_expansion_error(earlier: PixelTrack, later: PixelTrack) -> float:
    """Scale one track's last box about the image centre into the other's first box."""
    gap_s = later.times_s[0] - earlier.times_s[-1]
    if gap_s > MAX_EXPANSION_S:
        return compute_return_error(earlier, later)
    centers, sizes = _get_centers_and_heights(*earlier.boxes[[0, -1]], *later.boxes[[0, -1]])
    growth = sizes[2] / sizes[1]
    is_same_size = abs(math.log(growth)) < _LOG_SIZE_TOLERANCE
    is_receding = sizes[1] * sizes[3] < 0.8 * sizes[0] * sizes[2]
    if earlier.image_size != later.image_size or not (is_same_size or (growth < 1) == is_receding):
        return math.inf
    focus = np.array(earlier.image_size) / 2
    # The boxes' heights give the growth only roughly, and their distances from the focus refine it.
    radial_growth = math.dist(centers[2], focus) / max(math.dist(centers[1], focus), 1)
    slack = math.exp(_LOG_SIZE_TOLERANCE)
    growth = np.clip(radial_growth, growth / slack, growth * slack)
    width_px = earlier.image_size[0]
    tolerance_px = 0.7 * sizes[2] + abs(growth - 1) * _FOCUS_TOLERANCE * width_px
    may_turn = gap_s <= _MAX_TURN_S or min(len(earlier.times_s), len(later.times_s)) > 1
    turn_px = may_turn * _TURN_WIDTHS_PER_S * width_px * min(gap_s, _MAX_TURN_S)
    error_x, error_y = focus + growth * (centers[1] - focus) - centers[2]
    return math.hypot(error_x / (tolerance_px + turn_px), error_y / tolerance_px)


def _get_centers_and_heights(*boxes: FloatArray) -> tuple[FloatArray, FloatArray]:
    stacked = np.array(boxes)
    return get_box_centers(stacked), get_box_sizes(stacked)[:, 1]
