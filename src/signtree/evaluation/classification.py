"""Classification metrics. The result types' field names are the keys of `evaluate --json`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import IntArray
from signtree.evaluation.breakdowns import (
    MAX_LISTED_ERRORS,
    ClassScore,
    ConfidenceBin,
    FilterScore,
    RiskPoint,
    SizeScore,
    compute_fraction,
    compute_fraction_interval,
    compute_reliability_bins,
    compute_risk_coverage,
    score_by_filter,
    score_by_size,
)
from signtree.evaluation.calibration import compute_calibration_error
from signtree.evaluation.class_mapping import UNKNOWN
from signtree.evaluation.detection import DetectionScores
from signtree.evaluation.predictions import DatasetPredictions
from signtree.inference.classifier import Classifier
from signtree.taxonomy.classes import SignClass


@dataclass(frozen=True)
class Confusion:
    """An off-diagonal cell of the confusion matrix: true class, predicted class and count."""

    actual: str
    guessed: str
    images: int


@dataclass(frozen=True)
class Misclassification:
    """One wrong top-1 prediction.

    Attributes:
        path: The image.
        box: The sign's box, or None if the image is a crop.
        actual: The true class id.
        guessed: The predicted class id.
        confidence: The predicted class's probability.
        labelled: Whether the prediction was accepted, not rejected.
    """

    path: str
    box: tuple[float, ...] | None
    actual: str
    guessed: str
    confidence: float
    labelled: bool


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`. Fractions are from 0 to 1, or None if there are no samples.

    Attributes:
        images: The number of samples whose class the model has.
        accuracy: Top-1 accuracy on those, whether the prediction is rejected or not.
        accuracy_interval: Its 95% Wilson interval.
        coverage: The fraction of them that gets a label, not a rejection.
        labelled_accuracy: The accuracy on the samples that get a label.
        calibration_error: Expected calibration error over 15 bins.
        unknown_images: The number of samples whose class the model lacks.
        unknown_labelled: The fraction of those that wrongly gets a label.
        classes: Precision and recall per class.
        confusions: The confused class pairs, most frequent first.
        mistakes: Up to 1,000 misclassifications, most confident first.
        by_size: Accuracy by the crop's longer side.
        filters: Coverage and accuracy under each crop filter.
        reliability: The bins of the reliability diagram.
        risk_coverage: The risk-coverage curve.
        failures: A message for each image or annotation that could not be used.
        detection: Detection metrics, if the data has whole frames and a finder ran.
    """

    images: int
    accuracy: float | None
    accuracy_interval: tuple[float, float] | None
    coverage: float | None
    labelled_accuracy: float | None
    calibration_error: float | None
    unknown_images: int
    unknown_labelled: float | None
    classes: tuple[ClassScore, ...]
    confusions: tuple[Confusion, ...]
    mistakes: tuple[Misclassification, ...]
    by_size: tuple[SizeScore, ...]
    filters: tuple[FilterScore, ...]
    reliability: tuple[ConfidenceBin, ...]
    risk_coverage: tuple[RiskPoint, ...]
    failures: tuple[str, ...]
    detection: DetectionScores | None = None


def score_classification(predictions: DatasetPredictions, model: Classifier) -> Evaluation:
    """Compute the metrics of the first model in `predictions`, which must be `model`."""
    all_confidences = predictions.probabilities[0].max(axis=1)
    all_accepted = all_confidences.astype(float) >= model.threshold
    all_accepted &= model.crop_filter.compute_keep_mask(predictions.sizes)
    known_mask = predictions.labels[0] != UNKNOWN

    # From here on, only the samples whose class the model has.
    dataset = predictions.dataset.select_mask(known_mask)
    labels = predictions.labels[0][known_mask]
    predicted = predictions.probabilities[0].argmax(axis=1)[known_mask]
    confidences = all_confidences[known_mask]
    accepted = all_accepted[known_mask]
    sizes = predictions.sizes[known_mask]
    correct = predicted == labels

    error_indices = np.flatnonzero(~correct)
    error_indices = error_indices[np.argsort(-confidences[error_indices], kind="stable")]
    misclassifications = tuple(
        Misclassification(
            path=dataset.paths[index],
            box=dataset.get_box(index),
            actual=model.classes[labels[index]].id,
            guessed=model.classes[predicted[index]].id,
            confidence=float(confidences[index]),
            labelled=bool(accepted[index]),
        )
        for index in error_indices[:MAX_LISTED_ERRORS]
    )
    return Evaluation(
        images=len(correct),
        accuracy=compute_fraction(correct),
        accuracy_interval=compute_fraction_interval(correct),
        coverage=compute_fraction(accepted),
        labelled_accuracy=compute_fraction(correct[accepted]),
        calibration_error=compute_calibration_error(confidences, correct) if len(correct) else None,
        unknown_images=int(np.sum(~known_mask)),
        unknown_labelled=compute_fraction(all_accepted[~known_mask]),
        classes=_score_classes(labels, predicted, model.classes),
        confusions=_count_confusions(labels, predicted, model.classes),
        mistakes=misclassifications,
        by_size=score_by_size(sizes.max(axis=1), correct),
        filters=score_by_filter(model.crop_filter, sizes, correct),
        reliability=compute_reliability_bins(confidences, correct),
        risk_coverage=compute_risk_coverage(confidences, correct),
        failures=predictions.failures,
    )


def _score_classes(
    labels: IntArray, predicted: IntArray, classes: Sequence[SignClass]
) -> tuple[ClassScore, ...]:
    correct = predicted == labels
    return tuple(
        ClassScore(
            id=classes[class_index].id,
            name=classes[class_index].name,
            images=int(np.sum(labels == class_index)),
            precision=compute_fraction(correct[predicted == class_index]),
            recall=compute_fraction(correct[labels == class_index]),
        )
        for class_index in np.union1d(labels, predicted)
    )


def _count_confusions(
    labels: IntArray, predicted: IntArray, classes: Sequence[SignClass]
) -> tuple[Confusion, ...]:
    wrong = predicted != labels
    pair_counts = Counter(zip(labels[wrong].tolist(), predicted[wrong].tolist(), strict=True))
    return tuple(
        Confusion(classes[label].id, classes[prediction].id, count)
        for (label, prediction), count in pair_counts.most_common()
    )
