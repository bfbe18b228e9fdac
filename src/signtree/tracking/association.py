"""Associates a frame's detections with the active tracks, by gated greedy matching."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray
from signtree.inference.detections import Detections
from signtree.taxonomy.classes import OUTLIERS
from signtree.tracking.track import Track, box_to_state

# The gate radius around a predicted center has a term in sides of the sign ...
_GATE_RADIUS_SIDES = 0.8
# ... and a term in frame widths, for camera shake and for drift since the last detection.
_SHAKE_WIDTHS = 0.012
_DRIFT_WIDTHS_PER_S = 0.2
# A track with one detection has no velocity yet.
_INITIAL_DRIFT_WIDTHS_PER_S = 0.8
_MAX_GATE_WIDTHS = 0.25
# The gate on the difference between the predicted and the detected logarithm of the size.
_LOG_SIZE_GATE = 0.4
_LOG_SIZE_GATE_PER_S = 1.2
_MAX_LOG_SIZE_GATE = 0.9
# Below this side, even a confident classification may be wrong.
_MIN_LEGIBLE_SIDE_PX = 28


def match_detections(
    tracks: Sequence[Track],
    detections: Detections,
    truncated_mask: BoolArray,
    time_s: float,
    frame_size: tuple[int, int],
) -> dict[int, Track]:
    """Return the matched track by detection index. Matched boxes need not overlap.

    `truncated_mask` marks the detections that the frame's edge cuts.
    """
    if not tracks or not len(detections.scores):
        return {}
    # In the matrices below, the row is the track and the column is the detection.
    last_states = np.array([track.last_state for track in tracks])
    predicted_states = np.array([track.predict_state(time_s) for track in tracks])
    detected_states = box_to_state(detections.boxes)
    ages_s = np.array([[time_s - track.last_time_s] for track in tracks])
    predicted_centers = predicted_states[:, :2]

    gate_radii = _compute_gate_radii(tracks, last_states, predicted_centers, ages_s, frame_size[0])
    size_gates = np.minimum(_LOG_SIZE_GATE + _LOG_SIZE_GATE_PER_S * ages_s, _MAX_LOG_SIZE_GATE)
    size_costs = np.abs(detected_states[:, 2] - predicted_states[:, 2:]) / size_gates
    score_costs = 1 - np.minimum([[track.score] for track in tracks], detections.scores)
    min_sides_px = np.exp(np.minimum(last_states[:, 2:], detected_states[:, 2]))
    class_costs = _compute_class_costs(
        tracks, detections, truncated_mask, min_sides_px, score_costs
    )
    # A track that has left the frame must not match another sign at the frame's edge.
    overshoots_px = np.maximum(-predicted_centers, predicted_centers - frame_size)
    is_in_view = overshoots_px.max(axis=1, keepdims=True) < 2 * np.exp(last_states[:, 2:])
    residuals = detected_states[:, :2] - predicted_centers[:, None]

    def match_with_shift(camera_shift: FloatArray) -> dict[int, int]:
        distance_costs = np.linalg.norm(residuals - camera_shift, axis=2) / gate_radii
        # Two different confident classes are two signs, unless their positions nearly coincide.
        is_in_gate = (distance_costs < 1 - 0.75 * class_costs) & (size_costs < 1) & is_in_view
        costs = distance_costs + class_costs + (size_costs + ages_s + score_costs) / 2
        return _assign_greedily(np.where(is_in_gate, costs, np.inf))

    matches = match_with_shift(np.zeros(2))
    if len(matches) > 1:
        # Camera motion compensation: a bump shifts all signs alike, which could swap the tracks of
        # two signs on one pole.
        matched_residuals = [residuals[row, column] for column, row in matches.items()]
        matches = max(match_with_shift(np.median(matched_residuals, axis=0)), matches, key=len)
    return {column: tracks[row] for column, row in matches.items()}


def _compute_gate_radii(
    tracks: Sequence[Track],
    last_states: FloatArray,
    predicted_centers: FloatArray,
    ages_s: FloatArray,
    frame_width_px: int,
) -> FloatArray:
    """Return each track's maximum distance from its predicted center, shape (track_count, 1)."""
    has_velocity = np.array([[track.detection_count > 1] for track in tracks])
    drift_rates = np.where(has_velocity, _DRIFT_WIDTHS_PER_S, _INITIAL_DRIFT_WIDTHS_PER_S)
    shifts_px = np.linalg.norm(predicted_centers - last_states[:, :2], axis=1, keepdims=True)
    radii_px = _GATE_RADIUS_SIDES * np.exp(last_states[:, 2:]) + shifts_px / 2
    radii_px += frame_width_px * np.minimum(_SHAKE_WIDTHS + drift_rates * ages_s, _MAX_GATE_WIDTHS)
    return np.asarray(radii_px)


def _compute_class_costs(
    tracks: Sequence[Track],
    detections: Detections,
    truncated_mask: BoolArray,
    min_sides_px: FloatArray,
    score_costs: FloatArray,
) -> FloatArray:
    """Return the squared Hellinger distance of the class distributions, weighted by reliability.

    A small, truncated or unconfident sign may be misclassified, so its distance is discounted,
    unless the pair's detection score is low.
    """
    track_probabilities = np.array([track.probabilities for track in tracks])
    distances = 1 - np.sqrt(track_probabilities) @ np.sqrt(detections.probabilities).T
    track_confidences = track_probabilities[:, : -len(OUTLIERS)].max(axis=1)
    detection_confidences = detections.probabilities[:, : -len(OUTLIERS)].max(axis=1)
    legibility = np.minimum(min_sides_px / _MIN_LEGIBLE_SIDE_PX, 1) ** 2
    legibility[:, truncated_mask] = 0
    legibility[[track.is_always_truncated for track in tracks]] = 0
    reliability = np.sqrt(np.outer(track_confidences, detection_confidences)) * legibility
    return np.asarray(distances * np.maximum(reliability, (2 * score_costs - 0.4).clip(0, 1)))


def _assign_greedily(costs: FloatArray) -> dict[int, int]:
    """Return the matched row by column, taking finite costs in ascending order."""
    matches: dict[int, int] = {}
    rows, columns = np.nonzero(np.isfinite(costs))
    for index in np.argsort(costs[rows, columns], kind="stable"):
        row = int(rows[index])
        column = int(columns[index])
        if column not in matches and row not in matches.values():
            matches[column] = row
    return matches
