"""Finds the sign on a board that the classifier cannot name, such as a limit above a line of text.

The finder boxes such a board whole, since it cannot tell it from a zone sign.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.geometry.boxes import cxcywh_to_xyxy, get_box_areas, get_box_centers, get_box_sizes
from signtree.inference.detections import Detections
from signtree.inference.proposals import ProposalDetector
from signtree.inference.refinement import detect_cells
from signtree.media.frames import Frame
from signtree.taxonomy.classes import OUTLIERS

# A box may be a board if neither a class nor the background reaches this probability.
MAX_BOARD_PROBABILITY = 0.5
MIN_BOARD_SIDE_PX = 22
# The second window omits the board's outline, which can make the finder propose the board again.
WINDOW_FRACTIONS = np.array([[1], [0.76]])
MAX_SIGN_AREA_FRACTION = 0.65
# High, because the symbols on direction boards resemble signs.
MIN_SIGN_SCORE = 0.7
# The sign's minimum probability of all classes together, which its look-alikes may share ...
MIN_KNOWN_PROBABILITY = 0.9
# ... and that of its top class.
MIN_SIGN_CONFIDENCE = 0.5


def replace_backing_boards(
    finder: ProposalDetector,
    frame: Frame,
    detections: Detections,
    classify_boxes: Callable[[FloatArray], Detections],
) -> Detections:
    """Return `detections`, with each board replaced by a sign on it that is confidently named."""
    boxes = detections.boxes
    is_board = get_box_sizes(boxes).min(axis=1) >= MIN_BOARD_SIDE_PX
    # The last output is the unknown sign.
    is_board &= detections.probabilities[:, :-1].max(axis=1) < MAX_BOARD_PROBABILITY
    if not finder.refinement_side_px or not is_board.any():
        return detections
    indices = np.flatnonzero(is_board)
    sizes = get_box_sizes(boxes[indices])
    centers = get_box_centers(boxes[indices])
    windows = cxcywh_to_xyxy(centers[:, None], WINDOW_FRACTIONS * sizes[:, None])
    cell_boxes, scores = detect_cells(finder, frame, windows.reshape(-1, 4).round().astype(int))
    cell_boxes = cell_boxes.reshape(len(indices), -1, 4)
    scores = scores.reshape(len(indices), -1)
    max_areas = MAX_SIGN_AREA_FRACTION * get_box_areas(boxes[indices])[:, None]
    scores *= get_box_areas(cell_boxes) <= max_areas
    has_sign = scores.max(axis=1) >= MIN_SIGN_SCORE
    if not has_sign.any():
        return detections
    signs = classify_boxes(cell_boxes[has_sign, scores[has_sign].argmax(axis=1)])
    class_probabilities = signs.probabilities[:, : -len(OUTLIERS)]
    is_named = class_probabilities.max(axis=1) >= MIN_SIGN_CONFIDENCE
    is_named &= class_probabilities.sum(axis=1) >= MIN_KNOWN_PROBABILITY
    if not is_named.any():
        return detections
    boxes = boxes.copy()
    boxes[indices[has_sign][is_named]] = signs.boxes[is_named]
    return classify_boxes(boxes)
