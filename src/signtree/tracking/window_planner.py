"""Decides in which windows of a frame the known signs are detected again."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.geometry.boxes import box_iou_batch
from signtree.inference.plates.attachment import MAX_STACK_HEIGHT
from signtree.inference.proposals import MAX_SIGN_SIDE_PX, Window
from signtree.tracking.sign_tracker import MIN_DETECTION_COUNT
from signtree.tracking.track import Track

# A track is due when its box is predicted to have moved or grown by this much ...
_MAX_SHIFT_SIDES = 1.0
_MAX_LOG_GROWTH = 0.12
# ... or after this time. A track below the minimum score gets more chances to reach it.
_MAX_INTERVAL_S = 0.4
_MAX_WEAK_INTERVAL_S = 0.15
# A lost track is tried in this many consecutive frames, and then at this interval.
_IMMEDIATE_RETRY_COUNT = 2
_RETRY_INTERVAL_S = 0.25
# A window's margin has terms in sides of the sign and in frame widths, like the tracker's gate.
_MARGIN_SIDES = 0.5
_SHAKE_WIDTHS = 0.012
_DRIFT_WIDTHS_PER_S = 0.05
# Without a velocity, it covers a sign passed at motorway speed, and a turn.
_INITIAL_DRIFT_SIDES_PER_S = 55
_INITIAL_DRIFT_WIDTHS_PER_S = 0.3
_MAX_INITIAL_DRIFT_SIDES = 4
_MAX_DRIFT_TIME_S = 0.4
# A window is reduced until its sign's geometric mean side is below this, and its longer side is
# within the finder's range. Any further reduction would make a narrow sign too thin to detect.
_MAX_WINDOW_MEAN_SIDE_PX = 60
# A window reaches this many sign widths below its sign, or further once a plate has been seen.
_FIRST_PLATE_DEPTH = 1.5
_MIN_KNOWN_IOU = 0.3


class Candidate(NamedTuple):
    """A possible sign that a search found in the current frame or a following one."""

    box: FloatArray
    time_s: float


@dataclass
class _Attempts:
    last_time_s: float
    # Since the track's last detection.
    count: int = 0


class WindowPlanner:
    """Plans windows for new candidates, and for each track at a rate that follows its motion.

    Args:
        min_score: The minimum score of a reported track.
    """

    def __init__(self, min_score: float) -> None:
        self._min_score = min_score
        self._attempts: dict[Track, _Attempts] = {}

    def plan_windows(
        self,
        tracks: Sequence[Track],
        candidates: Sequence[Candidate],
        time_s: float,
        frame_size: tuple[int, int],
    ) -> list[Window]:
        """Return the windows of the next frame, given the tracks that are active before it."""
        self._attempts = {
            track: attempts
            if (attempts := self._attempts.get(track)) and attempts.last_time_s > track.last_time_s
            else _Attempts(track.last_time_s)
            for track in tracks
        }
        frame_box = (0, 0, *frame_size)
        windows = [
            _build_window(
                candidate.box,
                _compute_initial_drift_px(candidate.box, candidate.time_s - time_s, frame_size),
                frame_size,
            )
            for candidate in candidates
            if _overlaps_box(candidate.box, frame_box) and not self._is_tracked(candidate)
        ]
        boxes = {track: track.predict_box(time_s) for track in tracks}
        visible = [track for track in tracks if _overlaps_box(boxes[track], frame_box)]
        due = [track for track in visible if self._is_due(track, time_s)]
        windows += [self._follow_track(track, boxes[track], time_s, frame_size) for track in due]
        # Without the sign itself, a window that cuts it would report its symbol or its plate.
        neighbors = [
            track
            for track in visible
            if track not in due and any(_overlaps_box(boxes[track], each[:4]) for each in windows)
        ]
        windows += [self._follow_track(each, boxes[each], time_s, frame_size) for each in neighbors]
        return _merge_windows(windows)

    def _is_tracked(self, candidate: Candidate) -> bool:
        boxes = [
            track.predict_box(candidate.time_s)
            for track, attempts in self._attempts.items()
            if not attempts.count
        ]
        ious = box_iou_batch(candidate.box[None], np.reshape(boxes, (-1, 4)))
        return bool((ious > _MIN_KNOWN_IOU).any())

    def _is_due(self, track: Track, time_s: float) -> bool:
        attempts = self._attempts[track]
        elapsed_s = time_s - attempts.last_time_s
        if attempts.count:
            return attempts.count <= _IMMEDIATE_RETRY_COUNT or elapsed_s >= _RETRY_INTERVAL_S
        if track.detection_count < MIN_DETECTION_COUNT:
            return True
        max_interval_s = _MAX_INTERVAL_S if track.score >= self._min_score else _MAX_WEAK_INTERVAL_S
        # The velocity of a short track is too uncertain to extrapolate far.
        if elapsed_s >= min(max_interval_s, track.last_time_s - track.first_time_s):
            return True
        shift_x, shift_y, log_growth = (track.predict_state(time_s) - track.last_state).tolist()
        shift_sides = math.hypot(shift_x, shift_y) / math.exp(track.last_state[2])
        return shift_sides >= _MAX_SHIFT_SIDES or abs(log_growth) >= _MAX_LOG_GROWTH

    def _follow_track(
        self, track: Track, box: FloatArray, time_s: float, frame_size: tuple[int, int]
    ) -> Window:
        self._attempts[track] = _Attempts(time_s, self._attempts[track].count + 1)
        age_s = min(time_s - track.last_time_s, _MAX_DRIFT_TIME_S)
        if track.detection_count == 1 and self._attempts[track].count <= _IMMEDIATE_RETRY_COUNT:
            drift_px = _compute_initial_drift_px(box, age_s, frame_size)
        else:
            state = track.predict_state(track.last_time_s + age_s)
            shift_px = math.dist(state[:2], track.last_state[:2])
            drift_px = shift_px / 2 + _DRIFT_WIDTHS_PER_S * age_s * max(frame_size)
        return _build_window(box, drift_px, frame_size, track.has_plates)


def _compute_initial_drift_px(
    box: FloatArray, elapsed_s: float, frame_size: tuple[int, int]
) -> float:
    drift_sides = min(_INITIAL_DRIFT_SIDES_PER_S * elapsed_s, _MAX_INITIAL_DRIFT_SIDES)
    drift_widths = _INITIAL_DRIFT_WIDTHS_PER_S * min(elapsed_s, _MAX_DRIFT_TIME_S)
    return float(drift_sides * min(box[2:] - box[:2]) + drift_widths * max(frame_size))


def _build_window(
    box: FloatArray, drift_px: float, frame_size: tuple[int, int], has_plates: bool = False
) -> Window:
    """Return a window for a sign within `drift_px` of `box`, and for the plates below it."""
    width_px, height_px = (box[2:] - box[:2]).tolist()
    side_px = max(width_px, height_px)
    mean_side_px = math.sqrt(width_px * height_px)
    min_scale = max(mean_side_px / _MAX_WINDOW_MEAN_SIDE_PX, side_px / MAX_SIGN_SIDE_PX, 1)
    scale = 2 ** math.ceil(math.log2(min_scale))
    margin_px = _MARGIN_SIDES * side_px + _SHAKE_WIDTHS * max(frame_size)
    plate_depth = MAX_STACK_HEIGHT + 1 if has_plates else _FIRST_PLATE_DEPTH
    plate_depth_px = max(plate_depth * width_px - margin_px, 0)
    extent = box + np.array([0, 0, 0, plate_depth_px])
    return Window.enclose_box(extent, margin_px + drift_px, scale, frame_size)


def _overlaps_box(box: FloatArray, bounds: Sequence[int]) -> bool:
    left, top, right, bottom = box.tolist()
    return bool(left < bounds[2] and right > bounds[0] and top < bounds[3] and bottom > bounds[1])


def _merge_windows(windows: Sequence[Window]) -> list[Window]:
    """Replace windows of one scale by their bounding window where that has fewer pixels."""
    merged: list[Window] = []
    for window in windows:
        for index, other in enumerate(merged):
            start = map(min, window[:2], other[:2])
            end = map(max, window[2:4], other[2:4])
            union = Window._make([*start, *end, window.scale])
            if other.scale == window.scale and union.area_px <= window.area_px + other.area_px:
                merged[index] = union
                break
        else:
            merged.append(window)
    return merged
