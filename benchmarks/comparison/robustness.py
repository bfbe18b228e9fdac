"""Accuracy and confident errors under corruptions, against the most accurate baseline."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from common import Table
from comparison.corruptions import CORRUPTIONS, corrupt_dataset
from comparison.harness import ComparisonHarness
from comparison.training_time import SIGNTREE, train_all_models

import signtree
from signtree.datasets.source import read_dataset

# The models are calibrated differently, so each one's confidence threshold is this quantile of its
# confidence on clean crops.
_CONFIDENCE_QUANTILE = 0.02


def evaluate_corruptions(gtsrb: Path, model_sources: Sequence[str | Path]) -> Table:
    """Return one row per corruption, with one cell per model."""
    models = [signtree.load(source) for source in model_sources]
    dataset = read_dataset(gtsrb, "test")
    true_ids = np.array([sign_class.id for sign_class in dataset.classes])[dataset.labels]
    thresholds = {}
    rows = []
    for name, corruption in CORRUPTIONS.items():
        crops = list(corrupt_dataset(dataset, corruption))
        row = [name]
        for model in models:
            probabilities = model.probabilities(crops)
            class_ids = np.array([sign_class.id for sign_class in model.classes])
            is_error = class_ids[probabilities.argmax(axis=1)] != true_ids
            confidences = probabilities.max(axis=1)
            if name == "none":
                thresholds[model] = np.quantile(confidences, _CONFIDENCE_QUANTILE)
            is_confident = confidences >= thresholds[model]
            row.append(f"{1 - is_error.mean():.2%} ({np.mean(is_error & is_confident):.2%})")
        rows.append(row)
    return rows


def measure_robustness(harness: ComparisonHarness) -> Table:
    runs = train_all_models(harness)
    del runs[SIGNTREE]
    best_name = max(runs, key=lambda name: runs[name].accuracy or 0)
    model_sources: list[str | Path] = ["gtsrb", "de", runs[best_name].model_path]
    evaluate = partial(evaluate_corruptions, harness.gtsrb, model_sources)
    rows = harness.load_or_compute("robustness", evaluate)
    return [["accuracy (confident errors)", "`gtsrb`", "`de`", best_name], *rows]
