"""The first stage of a cascade: a small network whose confident predictions exit early."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs
from torch import nn

from signtree.core.arrays import BoolArray, FloatArray
from signtree.core.progress import Progress, ProgressCallback
from signtree.training.classifier.batches import (
    BatchGenerator,
    LabelledCrops,
    sample_augmented_crops,
)
from signtree.training.classifier.calibration import TemperatureScaledNetwork, predict_top_class
from signtree.training.classifier.data import PreparedData
from signtree.training.classifier.flat import train_flat
from signtree.training.classifier.model import CalibratedModel
from signtree.training.engine.config import TrainingConfig
from signtree.training.engine.devices import CPU, move_to_device
from signtree.training.networks import build_network
from signtree.training.recipes.schema import NetworkConfig

_AUGMENTED_SAMPLE_COUNT = 8192
# Above every rejection threshold, so that a crop that exits early needs no further stage.
_MIN_EARLY_EXIT_THRESHOLD = 0.98


def train_first_pass(
    output_count: int,
    config: TrainingConfig,
    prepared: PreparedData,
    checkpoint_path: Path,
    on_progress: ProgressCallback,
) -> tuple[nn.Sequential, float]:
    """Train the first pass from random weights, on the same batches as the main network.

    Returns:
        The network, and its training time in seconds.
    """
    recipe = config.recipe
    network_config = NetworkConfig(recipe.network.size, recipe.first_pass.layers)
    network = move_to_device(build_network(network_config, output_count), config.device)
    optimizer_config = structs.replace(
        recipe.optimiser, weight_decay=recipe.first_pass.weight_decay
    )
    epochs = None
    if config.epochs is not None:
        epochs = (config.epochs or recipe.epochs) * recipe.first_pass.length
    first_pass_config = replace(
        config,
        recipe=structs.replace(recipe, network=network_config, optimiser=optimizer_config),
        init=None,
        epochs=epochs,
    )

    def report_progress(progress: Progress) -> None:
        message = progress.message and f"First pass. {progress.message}"
        on_progress(Progress("training the first pass", progress.fraction, message))

    state, _ = train_flat(network, first_pass_config, prepared, checkpoint_path, 1, report_progress)
    return network, state.seconds


def attach_first_pass(
    model: CalibratedModel,
    network: nn.Sequential,
    calibration_set: LabelledCrops,
    config: TrainingConfig,
    prepared: PreparedData,
) -> CalibratedModel:
    """Return `model` with `network` as its calibrated first pass.

    The exit threshold is chosen on `calibration_set` and on augmented samples with outliers.
    """
    first_pass = TemperatureScaledNetwork.fit_to_labels(
        network, calibration_set.crops, calibration_set.labels
    )
    batches = BatchGenerator(prepared.training_data, config.recipe, config.seed + 3, CPU)
    augmented = sample_augmented_crops(batches, _AUGMENTED_SAMPLE_COUNT)
    samples = LabelledCrops.concatenate_subsets([calibration_set, augmented])
    predictions, confidences = predict_top_class(first_pass, samples.crops, model.class_count)
    is_error = predictions != samples.labels
    # Only an error that the main network does not make lowers the cascade's accuracy.
    is_regression = np.zeros_like(is_error)
    main_predictions, _ = predict_top_class(model.flat, samples.crops[is_error])
    is_regression[is_error] = main_predictions == samples.labels[is_error]
    threshold = choose_early_exit_threshold(
        confidences, is_regression, config.recipe.first_pass.loss
    )
    return replace(
        model,
        first_pass=first_pass,
        early_exit_threshold=threshold,
        first_pass_weight=config.recipe.first_pass.weight,
    )


def choose_early_exit_threshold(
    confidences: FloatArray, is_regression: BoolArray, max_regression_rate: float
) -> float:
    """Return the confidence above which at most `max_regression_rate` of all samples regress."""
    descending_confidences = np.sort(confidences[is_regression])[::-1]
    tolerated_count = int(max_regression_rate * len(is_regression))
    return float(
        np.max(descending_confidences[tolerated_count:], initial=_MIN_EARLY_EXIT_THRESHOLD)
    )
