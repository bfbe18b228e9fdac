"""Boxes that the frame's edge cuts. Their centre, size and class are all unreliable."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.geometry.boxes import get_box_centers, get_box_sizes
from signtree.surveying.localization.continuity import MAX_EXPANSION_S
from signtree.surveying.localization.pixel_track import PixelTrack

# The detector may end a truncated box this far short of the edge.
_EDGE_MARGIN_PX = 1.0
_EDGE_MARGIN_FRACTION = 0.04
_MAX_EXIT_ANGLE_DEG = 30


def remove_truncated_boxes(track: PixelTrack) -> PixelTrack:
    """Return `track` without the boxes that the frame's edge cuts, which may leave none."""
    boxes = np.asarray(track.boxes, dtype=float)
    sizes = get_box_sizes(boxes)
    margins = _EDGE_MARGIN_PX + _EDGE_MARGIN_FRACTION * sizes
    is_inside = (boxes[:, :2] > margins) & (boxes[:, 2:] < track.image_size - margins)
    is_complete = (is_inside & (sizes > 0)).all(axis=1)
    times_s = np.asarray(track.times_s, dtype=float)
    return replace(track, times_s=times_s[is_complete], boxes=boxes[is_complete])


def count_unexplained_tracks(
    truncated: Iterable[PixelTrack], complete: Sequence[PixelTrack]
) -> int:
    """Count the `truncated` tracks towards which no complete track was heading, before or after."""
    ends = sorted(
        (float(track.times_s[end]), _compute_direction_deg(track, track.boxes[end]))
        for track in complete
        for end in (0, -1)
    )
    count = 0
    for track in truncated:
        first = bisect.bisect(ends, (track.times_s[0] - MAX_EXPANSION_S,))
        last = bisect.bisect(ends, (track.times_s[-1] + MAX_EXPANSION_S,))
        direction_deg = _compute_direction_deg(track, track.boxes[0])
        count += not any(
            abs(math.remainder(direction_deg - other_deg, 360)) < _MAX_EXIT_ANGLE_DEG
            for _, other_deg in ends[first:last]
        )
    return count


def _compute_direction_deg(track: PixelTrack, box: FloatArray) -> float:
    """Return the direction of `box` from the image centre, along which a passing sign moves."""
    x, y = get_box_centers(box) - np.array(track.image_size) / 2
    return math.degrees(math.atan2(y, x))
