"""Evaluates one model on a dataset, or compares two."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

from signtree.core.extras import find_missing_modules
from signtree.core.paths import PathLike
from signtree.core.progress import ProgressCallback
from signtree.datasets.dataset import Dataset
from signtree.evaluation.class_mapping import check_id_matches, resolve_class_indices
from signtree.evaluation.classification import Evaluation, score_classification
from signtree.evaluation.comparison import Comparison, compare_predictions
from signtree.evaluation.detection import score_detection
from signtree.evaluation.frame_detections import detect_dataset
from signtree.evaluation.predictions import DatasetPredictions, predict_dataset
from signtree.inference.classifier import Classifier

logger = logging.getLogger(__name__)


def evaluate_dataset(
    model: Classifier,
    dataset: Dataset,
    *,
    class_map: PathLike | None,
    min_detection_score: float | None,
    threads: int,
    on_progress: ProgressCallback,
) -> tuple[Evaluation, DatasetPredictions]:
    """Return the metrics, and the per-sample predictions that they were computed from.

    Detection is evaluated if `dataset` has whole frames and `min_detection_score` is not None.
    """
    predictions = _predict_checked([model], dataset, class_map, threads, on_progress)
    evaluation = score_classification(predictions, model)
    if min_detection_score is None or not dataset.has_frames:
        return evaluation, predictions

    class_indices = resolve_class_indices(model.classes, dataset, class_map)
    results, frame_failures = detect_dataset(dataset, class_indices, model, on_progress)
    with_ap = not find_missing_modules("tools")
    if not with_ap:
        logger.warning("Average precision is not computed: it needs signtree[tools]")
    scores = score_detection(results, model.classes, min_detection_score, with_ap)
    failures = tuple(dict.fromkeys([*evaluation.failures, *map(str, frame_failures)]))
    return replace(evaluation, detection=scores, failures=failures), predictions


def compare_models(
    models: Sequence[Classifier],
    dataset: Dataset,
    class_map: PathLike | None,
    threads: int,
    on_progress: ProgressCallback,
) -> Comparison:
    """Compare two classifiers on the crops of `dataset`."""
    predictions = _predict_checked(models, dataset, class_map, threads, on_progress)
    return compare_predictions(predictions, models)


def _predict_checked(
    models: Sequence[Classifier],
    dataset: Dataset,
    class_map: PathLike | None,
    threads: int,
    on_progress: ProgressCallback,
) -> DatasetPredictions:
    predictions = predict_dataset(models, dataset, class_map, threads, on_progress)
    if not class_map:
        for index, model in enumerate(models):
            predicted = predictions.probabilities[index].argmax(axis=1)
            labels = predictions.labels[index]
            check_id_matches(predictions.dataset, labels, predicted, model.classes)
    return predictions
