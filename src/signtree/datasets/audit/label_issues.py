"""Finds likely label errors from out-of-fold predictions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray, IntArray

# A track is flagged if, on average, another class is at least and its label at most this likely.
_MIN_TRACK_ALTERNATIVE_PROBABILITY = 0.5
_MAX_TRACK_LABEL_PROBABILITY = 0.1
# A single frame of a track may just be blurred, so its thresholds are stricter.
_MIN_FRAME_ALTERNATIVE_PROBABILITY = 0.98
_MAX_FRAME_LABEL_PROBABILITY = 0.001
# A class with fewer physical signs leaves too few in the training folds.
MIN_SIGN_COUNT = 3


@dataclass(frozen=True)
class LabelIssue:
    """Samples of one track, the class that is predicted for them, and its probability."""

    indices: IntArray
    predicted_label: int
    probability: float


def assign_folds(
    labels: IntArray, track_ids: IntArray, fold_count: int, rng: np.random.Generator
) -> IntArray:
    """Return each sample's fold, grouped by track and stratified by class."""
    _, first_indices, track_indices = np.unique(track_ids, return_index=True, return_inverse=True)
    track_order = np.lexsort([rng.random(len(first_indices)), labels[first_indices]])
    track_folds = np.argsort(track_order) % fold_count
    return np.asarray(track_folds[track_indices])


def compute_checkable_mask(labels: IntArray, track_ids: IntArray) -> BoolArray:
    """Return which samples belong to a class with at least `MIN_SIGN_COUNT` tracks."""
    track_labels = np.unique(np.stack([labels, track_ids]), axis=1)[0]
    return np.asarray(np.bincount(track_labels)[labels] >= MIN_SIGN_COUNT)


def find_label_issues(
    probabilities: FloatArray, labels: IntArray, track_ids: IntArray
) -> list[LabelIssue]:
    """Return the likely label errors, most confident first. A track must have one label."""
    if not len(track_ids):
        return []
    order = np.argsort(track_ids, kind="stable")
    track_starts = np.flatnonzero(np.diff(track_ids[order])) + 1
    issues = []
    for indices in np.split(order, track_starts):
        label = labels[indices[0]]
        frames = probabilities[indices]
        mean = frames.mean(axis=0)
        if (
            mean.max() >= _MIN_TRACK_ALTERNATIVE_PROBABILITY
            and mean[label] <= _MAX_TRACK_LABEL_PROBABILITY
        ):
            issues.append(LabelIssue(indices, int(mean.argmax()), float(mean.max())))
        elif len(indices) > 1:
            flagged_mask = frames.max(axis=1) >= _MIN_FRAME_ALTERNATIVE_PROBABILITY
            flagged_mask &= frames[:, label] <= _MAX_FRAME_LABEL_PROBABILITY
            for index, frame in zip(indices[flagged_mask], frames[flagged_mask], strict=True):
                issue = LabelIssue(np.array([index]), int(frame.argmax()), float(frame.max()))
                issues.append(issue)
    return sorted(issues, key=lambda issue: -issue.probability)
