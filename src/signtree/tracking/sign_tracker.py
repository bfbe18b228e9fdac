"""The model-free tracker: detections in, tracks out."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import BoolArray, ByteArray, FloatArray
from signtree.core.errors import SigntreeError
from signtree.geometry.boxes import get_box_areas
from signtree.inference.detections import Detections
from signtree.inference.plates.surroundings import SignSurroundings
from signtree.media.frames import Frame
from signtree.tracking.association import match_detections
from signtree.tracking.track import Track

# A detection with this fraction of `min_score` can still start or continue a track.
LOW_SCORE_FRACTION = 0.65
# A track ends when it has had no detection for both this time and this many frames.
_MAX_TRACK_AGE_S = 1.5
_MAX_TRACK_AGE_FRAMES = 2
# A track is confirmed by this many detections or, at a low frame rate, by those of this duration.
MIN_DETECTION_COUNT = 3
_MIN_TRACK_DURATION_S = 0.5
# A box this close to the frame's edge is truncated.
_EDGE_MARGIN_PX = 2
_TRUNCATED_QUALITY_FACTOR = 0.3


@dataclass(frozen=True)
class BestView:
    """The detection of a track with the highest product of score and size."""

    quality: float
    box: FloatArray
    frame_index: int
    time_s: float
    crop: ByteArray
    frame: Frame | None
    surroundings: SignSurroundings


@dataclass(frozen=True)
class TrackerStep:
    """The result of one frame.

    Attributes:
        visible: The tracks detected in this frame that reach `min_score`, each with its box.
            These tracks change with the next update.
        finished: The confirmed tracks that have ended, each with its best view.
    """

    visible: list[tuple[Track, FloatArray]]
    finished: list[tuple[Track, BestView]]


class SignTracker:
    """Tracks the detections of one camera.

    Args:
        min_score: The minimum score of a reported track. Feed it the detections that reach
            `LOW_SCORE_FRACTION * min_score`.
        keep_frames: Whether each best view refers to its frame.

    Attributes:
        frame_count: The number of frames so far, including skipped ones.
    """

    def __init__(self, min_score: float, keep_frames: bool = False) -> None:
        self.frame_count = 0
        self.min_score = min_score
        self._keep_frames = keep_frames
        self._next_track_id = 0
        # The keys are the active tracks.
        self._best_views: dict[Track, BestView] = {}
        self._recent_times_s: deque[float] = deque(maxlen=_MAX_TRACK_AGE_FRAMES + 1)

    @property
    def is_idle(self) -> bool:
        """Whether no track is active, so that a new tracker could resume at the next frame."""
        return not self._best_views

    @property
    def active_tracks(self) -> list[Track]:
        return list(self._best_views)

    def update(
        self, detections: Detections, frame: Frame, time_s: float, frame_index: int
    ) -> TrackerStep:
        """Associate the next frame's detections. `frame` provides the size and the crops."""
        self.advance_time(time_s)
        expiry_time_s = min(time_s - _MAX_TRACK_AGE_S, self._recent_times_s[0])
        expired = [track for track in self._best_views if track.last_time_s < expiry_time_s]
        finished = self._end_tracks(expired)
        if not len(detections.scores):
            return TrackerStep([], finished)

        truncated_mask = _compute_truncated_mask(detections.boxes, frame.size)
        matches = match_detections(
            self.active_tracks, detections, truncated_mask, time_s, frame.size
        )
        visible = []
        for index, score in enumerate(detections.scores.tolist()):
            box = detections.boxes[index]
            track = matches.get(index) or self._start_track(time_s)
            is_truncated = bool(truncated_mask[index])
            track.add_detection(
                time_s,
                box,
                score,
                detections.probabilities[index],
                is_truncated,
                detections.get_reading(index),
                detections.get_plates(index),
            )
            quality = score * _compute_effective_side(box, is_truncated)
            if track not in self._best_views or quality > self._best_views[track].quality:
                crop = np.array(frame.crop_sign(detections.boxes[index]))
                kept_frame = frame if self._keep_frames else None
                surroundings = SignSurroundings.copy_from(frame, box)
                view = BestView(quality, box, frame_index, time_s, crop, kept_frame, surroundings)
                self._best_views[track] = view
            if track.score >= self.min_score:
                visible.append((track, box))
        return TrackerStep(visible, finished)

    def advance_time(self, time_s: float) -> None:
        """Count a frame. Call it instead of `update` for a skipped or unreadable frame."""
        is_earlier = bool(self._recent_times_s) and time_s < self._recent_times_s[-1]
        if is_earlier or not math.isfinite(time_s):
            raise SigntreeError("time", f"is {time_s}", "Give finite seconds that never decrease")
        self._recent_times_s.append(time_s)
        self.frame_count += 1

    def finish(self) -> list[tuple[Track, BestView]]:
        """End all active tracks, and return the confirmed ones with their best views."""
        return self._end_tracks(self.active_tracks)

    def _start_track(self, time_s: float) -> Track:
        track = Track(self._next_track_id, time_s)
        self._next_track_id += 1
        return track

    def _end_tracks(self, tracks: list[Track]) -> list[tuple[Track, BestView]]:
        ended = [(track, self._best_views.pop(track)) for track in tracks]
        return [(track, view) for track, view in ended if self._is_confirmed(track)]

    def _is_confirmed(self, track: Track) -> bool:
        """A false positive lasts a frame or two. So does a sign, if frames are few or far apart."""
        times_s = self._recent_times_s
        frame_interval_s = (times_s[-1] - times_s[0]) / max(len(times_s) - 1, 1)
        frames_in_min_duration = math.ceil(_MIN_TRACK_DURATION_S / max(frame_interval_s, 1e-3))
        required_count = min(MIN_DETECTION_COUNT, frames_in_min_duration, self.frame_count)
        return track.score >= self.min_score and track.detection_count >= required_count


def _compute_truncated_mask(boxes: FloatArray, frame_size: tuple[int, int]) -> BoolArray:
    max_corner = np.subtract(frame_size, _EDGE_MARGIN_PX)
    return np.asarray(((boxes[:, :2] < _EDGE_MARGIN_PX) | (boxes[:, 2:] > max_corner)).any(axis=1))


def _compute_effective_side(box: FloatArray, is_truncated: bool) -> float:
    """Return the geometric mean side of `box`, reduced if the frame's edge truncates it."""
    side_px = float(np.sqrt(get_box_areas(box)))
    return side_px * (_TRUNCATED_QUALITY_FACTOR if is_truncated else 1)
