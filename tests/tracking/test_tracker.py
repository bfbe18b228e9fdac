"""Tests the model-free tracker on synthetic detections."""

from typing import NamedTuple

import numpy as np
import pytest

from signtree.inference.detections import Detections
from signtree.media.frames import Frame
from signtree.tracking.sign_tracker import SignTracker

FRAME = Frame(np.zeros((720, 1280, 3), dtype=np.uint8))
OUTPUT_COUNT = 5


class SquareDetection(NamedTuple):
    class_index: int
    left: float
    top: float
    side: float


def run_tracker(frames, fps=10, score=0.9):
    """Return the finished tracks and best views of `frames`, lists of `SquareDetection`."""
    tracker = SignTracker(min_score=0.5)
    finished = []
    for frame_index, squares in enumerate(frames):
        boxes = [(left, top, left + side, top + side) for _, left, top, side in squares]
        detections = Detections(
            np.array(boxes, dtype=float).reshape(-1, 4),
            np.full(len(squares), score),
            np.eye(OUTPUT_COUNT)[[square.class_index for square in squares]],
        )
        finished += tracker.update(detections, FRAME, frame_index / fps, frame_index).finished
    return finished + tracker.finish()


def test_vote_prefers_near_detections_to_misclassified_distant_ones():
    sides = [*np.linspace(14, 22, 16), 26, 31, 38, 47]
    frames = [[SquareDetection(int(side > 23), 640 + 6 * side, 300 - side, side)] for side in sides]
    ((track, view),) = run_tracker(frames)
    assert track.probabilities.argmax() == 1
    assert track.detection_count == 20
    assert view.frame_index == 19


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("fps", [10, 30])
def test_adjacent_and_identical_signs_keep_separate_tracks_under_shake_and_dropout(seed, fps):
    rng = np.random.default_rng(seed)
    # The class index, and the offsets to the right and down in meters.
    signs = [(0, 4, -1.6), (1, 4, -0.9), (0, -4, -1.6), (1, -4, -0.9)]
    frames = []
    for distance_m in np.arange(40, 9, -14 / fps):
        scale = 1000 / distance_m
        center_x, center_y = rng.normal([640, 360], 4)
        detected_signs = [sign for sign in signs if rng.random() > 0.15]
        frames.append(
            [
                SquareDetection(index, center_x + x_m * scale, center_y + y_m * scale, 0.6 * scale)
                for index, x_m, y_m in detected_signs
            ]
        )
    finished = run_tracker(frames, fps)
    actual = sorted((track.probabilities.argmax(), view.box[0] > 640) for track, view in finished)
    assert actual == sorted((class_index, x_m > 0) for class_index, x_m, _ in signs)


SIGN = [SquareDetection(0, 700, 300, 40)]


@pytest.mark.parametrize(
    ("frames", "options", "expected_count"),
    [
        pytest.param([[]] * 5 + [SIGN] * 2 + [[]] * 5, {}, 0, id="two detections"),
        pytest.param([SIGN] * 20, {"score": 0.3}, 0, id="low score"),
        pytest.param([SIGN] * 5 + [[]] * 20 + [SIGN] * 5, {}, 2, id="gap over max age"),
        pytest.param([SIGN], {}, 1, id="single frame"),
        pytest.param([[], [], SIGN, [], []], {"fps": 1}, 1, id="low frame rate"),
    ],
)
def test_track_confirmation(frames, options, expected_count):
    assert len(run_tracker(frames, **options)) == expected_count


@pytest.mark.parametrize("is_entering", [False, True])
def test_misclassified_truncated_detections_join_track_without_voting(is_entering):
    untruncated = [[SquareDetection(0, left, 300, 60)] for left in (1130, 1150, 1170)]
    truncated = [[SquareDetection(1, 1220, 300, 60)]] * 20
    frames = untruncated + truncated
    ((track, _),) = run_tracker(frames[::-1] if is_entering else frames)
    assert track.detection_count == 23
    assert track.probabilities.tolist() == [1, 0, 0, 0, 0]


def test_track_with_only_truncated_detections_keeps_their_class():
    ((track, _),) = run_tracker([[SquareDetection(1, 1220, 300, 60)]] * 5)
    assert track.probabilities.argmax() == 1
