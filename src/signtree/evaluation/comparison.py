"""Compares two classifiers on the same samples, with a paired significance test."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import IntArray
from signtree.core.errors import SigntreeError
from signtree.evaluation.predictions import DatasetPredictions
from signtree.inference.classifier import Classifier

# Above this many discordant samples the normal approximation is as accurate, and much faster.
_MAX_EXACT_SAMPLE_COUNT = 5000


@dataclass(frozen=True)
class Difference:
    """A sample that exactly one of the two models classifies correctly.

    Attributes:
        path: The image.
        box: The sign's box, or None if the image is a crop.
        actual: The true class id.
        guesses: Each model's predicted class id.
        right: The index of the correct model, 0 or 1.
    """

    path: str
    box: tuple[float, ...] | None
    actual: str
    guesses: tuple[str, str]
    right: int


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`. Each pair holds the first model's value, then the second's.

    Attributes:
        images: The number of samples whose class both models have.
        signs: The number of physical signs among them.
        accuracy: Top-1 accuracy.
        coverage: The fraction of samples that reach the model's confidence threshold.
        only_right: The number of samples that only this model classifies correctly.
        p_value: The probability of so large a gap between equally accurate models.
        differences: The samples that exactly one model classifies correctly.
        left_out: The number of samples whose class one of the models lacks.
        failures: A message for each image or annotation that could not be used.
    """

    images: int
    signs: int
    accuracy: tuple[float, float]
    coverage: tuple[float, float]
    only_right: tuple[int, int]
    p_value: float
    differences: tuple[Difference, ...]
    left_out: int
    failures: tuple[str, ...]


def compare_predictions(
    predictions: DatasetPredictions, models: Sequence[Classifier]
) -> Comparison:
    """Compare the two `models` of `predictions` on the classes that both have."""
    labels = np.array(predictions.labels)
    shared_mask = labels.min(axis=0) >= 0
    if not shared_mask.any():
        problem = "has no class that both models know"
        raise SigntreeError(predictions.dataset.directory, problem, "Give other data")
    dataset = predictions.dataset.select_mask(shared_mask)
    probabilities = [values[shared_mask] for values in predictions.probabilities]
    predicted = np.array([values.argmax(axis=1) for values in probabilities])
    correct = predicted == labels[:, shared_mask]
    coverages = [
        float(np.mean(values.max(axis=1) >= model.threshold))
        for values, model in zip(probabilities, models, strict=True)
    ]
    deltas = correct[0].astype(int) - correct[1]
    differences = tuple(
        Difference(
            path=dataset.paths[index],
            box=dataset.get_box(index),
            actual=dataset.get_class_id(index),
            guesses=(
                models[0].classes[predicted[0, index]].id,
                models[1].classes[predicted[1, index]].id,
            ),
            right=int(correct[1, index]),
        )
        for index in np.flatnonzero(deltas).tolist()
    )
    return Comparison(
        images=len(dataset),
        signs=len(np.unique(dataset.track_ids)),
        accuracy=(float(correct[0].mean()), float(correct[1].mean())),
        coverage=(coverages[0], coverages[1]),
        only_right=(int(np.sum(deltas > 0)), int(np.sum(deltas < 0))),
        p_value=compute_paired_p_value(deltas, dataset.track_ids),
        differences=differences,
        left_out=int(np.sum(~shared_mask)),
        failures=predictions.failures,
    )


def compute_paired_p_value(deltas: IntArray, track_ids: IntArray) -> float:
    """Return the two-sided p-value of a sign-flip permutation test, clustered by track.

    Frames of one physical sign are not independent, so whole tracks are flipped. With one
    sample per track this is McNemar's exact test.

    Args:
        deltas: Per sample, 1 if only the first model is correct, -1 if only the second, else 0.
        track_ids: Each sample's track.
    """
    track_deltas = np.abs(np.bincount(track_ids, deltas)).astype(int)
    track_deltas = track_deltas[track_deltas > 0]
    observed_gap = abs(int(deltas.sum()))
    if track_deltas.sum() > _MAX_EXACT_SAMPLE_COUNT:
        return math.erfc(observed_gap / math.sqrt(2 * float((track_deltas**2).sum())))
    null_distribution = np.ones(1)
    for delta in track_deltas:
        unflipped = np.pad(null_distribution, (delta, 0))
        flipped = np.pad(null_distribution, (0, delta))
        null_distribution = (flipped + unflipped) / 2
    gaps = 2 * np.arange(len(null_distribution)) - track_deltas.sum()
    return min(1.0, float(null_distribution[np.abs(gaps) >= observed_gap].sum()))
