"""The state of one track: its motion model, its votes and its trajectory."""

from __future__ import annotations

import heapq
from collections import deque

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.geometry.boxes import cxcywh_to_xyxy, get_box_areas, get_box_centers, get_box_sizes
from signtree.inference.detections import Detections
from signtree.tracking.votes import PlateVote, ReadingVote, WeightedMean

# Above about the classifier's input size, a larger crop adds no detail.
_FULL_WEIGHT_SIDE_PX = 48
_MOTION_HISTORY_LENGTH = 4
_MAX_TRAJECTORY_LENGTH = 128
# The track score is the mean of the top quarter of its detection scores, within these counts.
_MIN_TOP_SCORE_COUNT = 3
_MAX_TOP_SCORE_COUNT = 10
_DISAGREEMENT_PENALTY = 0.3
# A detection of another class than the track's stays in the trajectory from this fraction of the
# track's highest detection score.
_MIN_RELATIVE_SCORE = 0.8
# The columns of a stored observation are the time, the four box coordinates, and these.
_SCORE_COLUMN = 5
_CLASS_COLUMN = 6


def compute_vote_weight(side_px: FloatArray, probabilities: FloatArray) -> FloatArray:
    """Return each detection's weight in the class vote: low if it is small or unconfident."""
    size_weight = np.minimum(side_px / _FULL_WEIGHT_SIDE_PX, 1) ** 3
    return np.asarray(size_weight * (0.05 + probabilities.max(axis=-1) ** 2))


def box_to_state(boxes: FloatArray) -> FloatArray:
    """Return each box's center x, center y and the logarithm of its geometric mean side."""
    log_sides = np.log(get_box_areas(boxes))[..., None] / 2
    return np.concatenate([get_box_centers(boxes), log_sides], axis=-1)


class Track:
    """The detections of one physical sign, in constant memory however long it stays in view."""

    def __init__(self, track_id: int, time_s: float) -> None:
        self.track_id = track_id
        self.first_time_s = time_s
        self.last_time_s = time_s
        self.detection_count = 0
        self._recent_states: deque[tuple[float, FloatArray]] = deque(maxlen=_MOTION_HISTORY_LENGTH)
        self._vote = WeightedMean()
        self._untruncated_vote = WeightedMean()
        self._truncated_classes: set[int] = set()
        self._reading_vote = ReadingVote()
        self._plate_vote = PlateVote()
        self._top_scores: list[float] = []
        self._observations: list[FloatArray] = []

    def add_detection(
        self,
        time_s: float,
        box: FloatArray,
        score: float,
        probabilities: FloatArray,
        is_truncated: bool = False,
        reading: FloatArray | None = None,
        plates: Detections | None = None,
    ) -> None:
        """Add a detection. `is_truncated` tells whether the frame's edge cuts its box."""
        weight = score**2 * float(compute_vote_weight(get_box_sizes(box).max(), probabilities))
        self._vote.add_array(probabilities, weight)
        if is_truncated:
            self._truncated_classes.add(int(probabilities.argmax()))
        else:
            self._untruncated_vote.add_array(probabilities, weight)
            self._plate_vote.add_view(box, plates, weight)
        self._reading_vote.add_reading(reading, weight, is_truncated)
        self._top_scores = heapq.nlargest(_MAX_TOP_SCORE_COUNT, [*self._top_scores, score])
        self._recent_states.append((time_s, box_to_state(box)))
        if len(self._observations) == _MAX_TRAJECTORY_LENGTH:
            del self._observations[1:-1:2]
        self._observations.append(np.array([time_s, *box, score, probabilities.argmax()]))
        self.last_time_s = time_s
        self.detection_count += 1

    def summarize_votes(self, box: FloatArray) -> Detections:
        """Return the track as one detection at `box`, with its class, reading and plates."""
        reading = self._reading_vote.compute_reading()
        return Detections(
            box[None],
            np.array([self.score]),
            self.probabilities[None],
            readings=None if reading is None else reading[None],
            plates=[self._plate_vote.compute_plates(box)],
        )

    @property
    def probabilities(self) -> FloatArray:
        """The weighted mean of the detections' class and outlier probabilities.

        A truncated sign can be confidently misclassified: a 50 without its 0 is a 5. So truncated
        detections are excluded if any of them disagrees with the untruncated ones.
        """
        if self._truncated_classes and not self.is_always_truncated:
            probabilities = self._untruncated_vote.compute_mean()
            if self._truncated_classes != {probabilities.argmax()}:
                return probabilities
        return self._vote.compute_mean()

    @property
    def has_plates(self) -> bool:
        """Whether any detection had a plate."""
        return not self._plate_vote.is_empty

    @property
    def is_always_truncated(self) -> bool:
        """Whether the frame's edge cut every detection so far."""
        return not self._untruncated_vote.weight_sum

    @property
    def score(self) -> float:
        """The mean of the top detection scores. A longer track needs more high scores."""
        top_scores = self._top_scores[: max(_MIN_TOP_SCORE_COUNT, self.detection_count // 4)]
        # False positives that are associated by chance get a different class in each frame.
        disagreement = 1 - float(self.probabilities.max())
        return sum(top_scores) / len(top_scores) * (1 - _DISAGREEMENT_PENALTY * disagreement)

    @property
    def trajectory(self) -> FloatArray:
        """Rows of `time_s, x1, y1, x2, y2`. The older rows of a long track are subsampled.

        Low-score detections of another class may be another object, and are excluded.
        """
        observations = np.array(self._observations)
        scores = observations[:, _SCORE_COLUMN]
        has_track_class = observations[:, _CLASS_COLUMN] == self.probabilities.argmax()
        keep_mask = has_track_class | (scores >= _MIN_RELATIVE_SCORE * scores.max())
        return np.asarray(observations[keep_mask, :_SCORE_COLUMN])

    @property
    def last_state(self) -> FloatArray:
        """The last box, as `box_to_state` encodes it."""
        return self._recent_states[-1][1]

    def predict_box(self, time_s: float) -> FloatArray:
        """Return the last box, moved and scaled to `predict_state`."""
        state = self.predict_state(time_s)
        last_size = get_box_sizes(self._observations[-1][1:_SCORE_COLUMN])
        return cxcywh_to_xyxy(state[:2], last_size * np.exp(state[2] - self.last_state[2]))

    def predict_state(self, time_s: float) -> FloatArray:
        """Extrapolate the state to `time_s`, for a camera that moves at constant velocity."""
        first_time_s, first_state = self._recent_states[0]
        last_time_s, last_state = self._recent_states[-1]
        if last_time_s <= first_time_s:
            return last_state
        relative_horizon = (time_s - last_time_s) / (last_time_s - first_time_s)
        state_change = last_state - first_state
        # At constant velocity the distance, and so 1 / size, falls linearly. The sign's speed in
        # the image rises in proportion to its size.
        size_ratio = float(np.exp(np.clip(state_change[2], -0.5, 0.5)))
        distance_ratio = max(1 - relative_horizon * (size_ratio - 1), 0.4)
        center_shift = state_change[:2] * relative_horizon * size_ratio / distance_ratio
        return last_state + np.append(center_shift, -np.log(distance_ratio))
