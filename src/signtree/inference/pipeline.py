"""The detection pipeline: proposals, refinement, classification, scoring and decoding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from signtree.core.arrays import BoolArray, ByteArray, FloatArray
from signtree.core.errors import SigntreeError
from signtree.geometry.boxes import (
    box_intersection_batch,
    get_box_areas,
    get_box_sizes,
    get_longer_sides,
)
from signtree.inference.backing_boards import replace_backing_boards
from signtree.inference.cascade import CascadeClassifier
from signtree.inference.decoding import PredictionDecoder
from signtree.inference.defaults import MIN_SCORE
from signtree.inference.detections import Detection, Detections, Plate
from signtree.inference.plates.attachment import (
    MIN_PROPOSAL_SCORE,
    PlateMatcher,
    compute_column_mask,
    find_stack,
)
from signtree.inference.plates.quantities import reconcile_plate_value
from signtree.inference.plates.surroundings import SignSurroundings
from signtree.inference.plates.text import read_text, read_town_name
from signtree.inference.proposals import LazyProposalDetector, Proposals, Window
from signtree.inference.refinement import refine_proposals
from signtree.inference.values.reader import ValueReader
from signtree.media.frames import Frame
from signtree.media.preprocessing import CropPreprocessor
from signtree.taxonomy.classes import OUTLIERS
from signtree.taxonomy.sign_types import PLATE_TYPE

# The weight in the sign score of the probability of any sign other than the top class.
OTHER_SIGN_WEIGHT = 0.6
# A box is nested in a larger one if more than this fraction of its area lies inside.
MIN_NESTED_FRACTION = 0.8
# The score's factor rises from 0 to 1 between these box sides: smaller proposals are mostly noise.
SCORE_RAMP_SIDES_PX = (8, 14)
# An exit sign is not read: its name is struck through, and it may also name the next town.
_NAMED_SIGN_TYPE = "town_entrance"

PixelSource = Frame | SignSurroundings


@dataclass(frozen=True)
class DetectionPipeline:
    """A two-stage detector, composed of its stages. Thread-safe.

    Attributes:
        proposal_detector: Proposes class-agnostic boxes.
        preprocessor: Converts each box's crop to the classifier's input.
        cascade: Classifies the crops.
        decoder: Converts probabilities to labels.
        value_reader: Reads the numbers of the classes that have a unit.
        plate_matcher: Attaches plates to signs.
    """

    proposal_detector: LazyProposalDetector
    preprocessor: CropPreprocessor
    cascade: CascadeClassifier
    decoder: PredictionDecoder
    value_reader: ValueReader
    plate_matcher: PlateMatcher

    def load_finder(self) -> None:
        """Read the proposal model now, so that a bad file is reported once and before any work."""
        self.proposal_detector.load_archive()

    def detect_signs(
        self, frame: Frame, min_score: float, single_thread: bool = False, nest_plates: bool = True
    ) -> Detections:
        """Return the detections that reach `min_score`, in descending order of score.

        Args:
            frame: The image.
            min_score: The minimum detection score.
            single_thread: Pass True when other frames are processed concurrently.
            nest_plates: Whether a plate below a sign is moved into that sign's `plates`.
        """
        proposals = self.proposal_detector(frame, min(min_score, MIN_PROPOSAL_SCORE), single_thread)
        classified = self._classify_proposals(frame, proposals, min_score)
        return self._select_detections(classified, min_score, nest_plates)

    def detect_in_windows(
        self, frame: Frame, windows: Sequence[Window], min_score: float
    ) -> Detections:
        """Like `detect_signs` on one thread, for the signs that fit a window and its scale."""
        if not windows:
            return self._build_empty_detections()
        finder = self.proposal_detector.load_detector(single_thread=True)
        proposals = finder.detect_in_windows(frame, windows, min(min_score, MIN_PROPOSAL_SCORE))
        classified = self._classify_proposals(frame, proposals, min_score)
        return self._select_detections(classified, min_score, nest_plates=True)

    def search_regions(
        self, frame: Frame, regions: Sequence[Window], min_proposal_score: float
    ) -> Detections:
        """Return rough detections, without values and plates, for `detect_in_windows` to check."""
        finder = self.proposal_detector.load_detector(single_thread=True)
        proposals = finder.search_regions(frame, regions, min_proposal_score)
        boxes = proposals.boxes
        if not len(boxes):
            return self._build_empty_detections()
        probabilities = self.cascade(self._crop_boxes(frame, boxes), single_thread=True)
        scores = _apply_size_ramp(proposals) * compute_sign_score(probabilities)
        return Detections(boxes, scores, probabilities)

    def _select_detections(
        self, proposals: Detections, min_score: float, nest_plates: bool
    ) -> Detections:
        scores = proposals.scores * compute_sign_score(proposals.probabilities)
        indices = np.argsort(-scores, kind="stable")[: np.sum(scores >= min_score)]
        scored = replace(proposals, scores=scores)
        if len(indices) > 1:
            indices = indices[~compute_nested_suppression_mask(scored.select_rows(indices))]
        if not nest_plates or len(scores) < 2:
            return scored.select_rows(indices)
        return self.plate_matcher.attach_plates(proposals, scored, indices)

    def classify_box(self, frame: Frame, box: FloatArray, top: int = 3) -> Detection:
        """Return the class, the value and the plates of the sign in a given box."""
        found = self.proposal_detector(frame, MIN_PROPOSAL_SCORE, single_thread=True)
        proposals = self._classify_proposals(frame, found, MIN_PROPOSAL_SCORE)
        candidates = proposals.select_rows(self.plate_matcher.compute_candidate_mask(proposals))
        stack = find_stack(box, candidates.boxes)
        plates = candidates.select_rows(stack) if len(stack) else None
        sign = replace(self.classify_boxes(frame, np.array([box], float)), plates=[plates])
        return self.decode_detections(sign, None, top, frame)[0]

    def decode_detections(
        self, detections: Detections, path: str | None, top: int, pixels: PixelSource | None = None
    ) -> list[Detection]:
        """Return one labeled `Detection` per box, with its `top` most probable classes.

        `pixels` enables the steps that are too slow for every frame of a video: the search for
        plates that the finder missed, and OCR.
        """
        crop_sizes = get_box_sizes(detections.boxes) * Frame.CROP_SCALE
        paths = [path] * len(crop_sizes)
        predictions = self.decoder(
            paths, detections.probabilities, top, crop_sizes, detections.readings
        )
        results = []
        for index, prediction in enumerate(predictions):
            box = detections.boxes[index]
            plates = detections.get_plates(index)
            text = None
            if pixels and plates is None and prediction.sign_type != PLATE_TYPE:
                classify_boxes = partial(self.classify_boxes, pixels)
                plates = self.plate_matcher.search_below(
                    box, detections.boxes, pixels.size, classify_boxes
                )
            if pixels and prediction.sign_type == _NAMED_SIGN_TYPE:
                text = read_town_name(pixels.crop_sign(box))
            detection = Detection(
                **vars(prediction),
                box=tuple(box.round(1).tolist()),
                score=float(detections.scores[index]),
                plates=() if plates is None else self._decode_plates(plates, pixels),
                text=text,
            )
            results.append(detection)
        return results

    def _decode_plates(self, plates: Detections, pixels: PixelSource | None) -> tuple[Plate, ...]:
        results = []
        for plate in self.decode_detections(plates, None, top=1):
            text = read_text(pixels.crop_sign(np.array(plate.box))) if pixels else None
            result = Plate(None, text, plate.box)
            if plate.sign_type == PLATE_TYPE:
                result = replace(result, value=plate.value, unit=plate.unit)
                if plate.label is not None and plate.class_index is not None:
                    unit = plate.unit or self.decoder.reconciler.classes[plate.class_index].unit
                    result = replace(
                        result, code=plate.code, label=plate.label, name=plate.name, unit=unit
                    )
            value = reconcile_plate_value(result.value, result.unit, text)
            results.append(replace(result, value=value))
        return tuple(results)

    def _classify_proposals(
        self, frame: Frame, proposals: Proposals, min_score: float
    ) -> Detections:
        """Refine and classify the proposals that reach `min_score`, and weaker ones below them."""
        proposals = _select_proposals(proposals, min_score)
        finder = self.proposal_detector.load_detector(single_thread=True)
        if len(proposals.boxes):
            proposals = _select_proposals(refine_proposals(finder, frame, proposals), min_score)
        if not len(proposals.boxes):
            return self._build_empty_detections()
        classify_boxes = partial(self.classify_boxes, frame)
        detections = classify_boxes(proposals.boxes)
        detections = replace_backing_boards(finder, frame, detections, classify_boxes)
        return replace(detections, scores=_apply_size_ramp(proposals))

    def classify_boxes(self, pixels: PixelSource, boxes: FloatArray) -> Detections:
        """Classify and read `boxes` as `detect_signs` would, with scores of 1 and no plates."""
        crops = self._crop_boxes(pixels, boxes)
        # A frame has too few proposals to gain from more threads.
        probabilities = self.cascade(crops, single_thread=True)
        readings = self.value_reader.read_crops(crops, probabilities)
        return Detections(boxes, np.ones(len(boxes)), probabilities, readings=readings)

    def _crop_boxes(self, pixels: PixelSource, boxes: FloatArray) -> ByteArray:
        return np.array([self.preprocessor(pixels.crop_sign(box)) for box in boxes])

    def _build_empty_detections(self) -> Detections:
        probabilities = np.empty((0, self.cascade.output_count), np.float32)
        return Detections(np.empty((0, 4)), np.empty(0), probabilities)


def _select_proposals(proposals: Proposals, min_score: float) -> Proposals:
    boxes = proposals.boxes
    scores = _apply_size_ramp(proposals)
    keep_mask = scores >= min_score
    if keep_mask.any() and not keep_mask.all():
        is_below = compute_column_mask(boxes[keep_mask], boxes).any(axis=0)
        keep_mask |= is_below & (scores >= MIN_PROPOSAL_SCORE)
    return Proposals(boxes[keep_mask], proposals.scores[keep_mask])


def _apply_size_ramp(proposals: Proposals) -> FloatArray:
    sides_px = get_longer_sides(proposals.boxes)
    return np.asarray(proposals.scores * np.interp(sides_px, SCORE_RAMP_SIDES_PX, [0, 1]))


def check_min_score(min_score: float) -> None:
    if not 0 < min_score <= 1:
        raise SigntreeError("min-score", f"is {min_score}", "Give a number above 0, up to 1")


def compute_sign_score(probabilities: FloatArray) -> FloatArray:
    """Return the classifier's factor in each detection's score, from 0 to 1."""
    top_probability = probabilities[:, : -len(OUTLIERS)].max(axis=1)
    background_probability = probabilities[:, -len(OUTLIERS)]
    other_sign_probability = (1 - background_probability - top_probability).clip(0)
    return np.asarray(top_probability + OTHER_SIGN_WEIGHT * other_sign_probability, dtype=float)


def compute_nested_suppression_mask(detections: Detections) -> BoolArray:
    """Return which box of each nested pair to drop: a symbol on a sign, or a loose box around one.

    The outer box is kept if it scores at least as high as the inner one. If their classes differ,
    reaching `MIN_SCORE` is enough.
    """
    boxes = detections.boxes
    scores = detections.scores
    areas = get_box_areas(boxes)
    # In the matrices below, the row is the inner box and the column is the outer box.
    is_covered = box_intersection_batch(boxes, boxes) > MIN_NESTED_FRACTION * areas[:, None]
    is_nested = is_covered & (areas[:, None] < areas)
    classes = detections.probabilities.argmax(axis=1)
    sufficient_scores = np.where(classes[:, None] == classes, 1, MIN_SCORE)
    keeps_outer = scores >= np.minimum(scores[:, None], sufficient_scores)
    drop_inner_mask = (is_nested & keeps_outer).any(axis=1)
    drop_outer_mask = (is_nested & ~keeps_outer).any(axis=0)
    return np.asarray(drop_inner_mask | drop_outer_mask)
