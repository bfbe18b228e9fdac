"""Training a flat (single-stage) classifier network."""

from __future__ import annotations

import math
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from torch import nn

from signtree.core.progress import ProgressCallback
from signtree.media.preprocessing import resize_square
from signtree.models.manifest import EpochMetrics
from signtree.training.classifier.batches import BatchGenerator, LabelledCrops
from signtree.training.classifier.data import PreparedData
from signtree.training.classifier.loss import ClassificationBatch
from signtree.training.engine.checkpoint import Checkpoint
from signtree.training.engine.config import TrainingConfig
from signtree.training.engine.devices import enable_autocast
from signtree.training.engine.epochs import train_epochs
from signtree.training.engine.loop import TrainingState, run_training_steps
from signtree.training.engine.optimizer import Optimizer
from signtree.training.networks.utilities import run_network
from signtree.training.recipes.schema import Recipe

_EPOCH_IMAGES_PER_TEMPLATE_ONLY_CLASS = 1500


def count_epoch_images(recipe: Recipe, prepared: PreparedData) -> int:
    """Return the number of samples per epoch."""
    if recipe.class_epoch_images:
        return max(recipe.class_epoch_images * len(prepared.classes), recipe.min_epoch_images)
    data = prepared.training_data
    synthetic_count = _EPOCH_IMAGES_PER_TEMPLATE_ONLY_CLASS * int(data.template_only_mask.sum())
    synthetic_count = min(synthetic_count, recipe.drawn_epoch_images)
    return max(len(data.photos) + synthetic_count, recipe.min_epoch_images)


def train_flat(
    network: nn.Module,
    config: TrainingConfig,
    prepared: PreparedData,
    checkpoint_path: Path,
    time_fraction: float,
    on_progress: ProgressCallback,
) -> tuple[TrainingState, list[EpochMetrics]]:
    """Train `network` in place, within `time_fraction` of the remaining time.

    Training resumes from `checkpoint_path` if it exists.

    Returns:
        The final state, and the metrics of every epoch.
    """
    recipe = config.recipe
    optimizer = Optimizer(network, recipe.optimiser, fine_tuning=config.init is not None)
    local_recipe, local_seed = config.get_local_recipe_and_seed()
    batches = BatchGenerator(prepared.training_data, local_recipe, local_seed, config.device)
    tensors = {**network.state_dict(), **optimizer.state, **batches.state}
    checkpoint = Checkpoint(checkpoint_path, tensors, config.distributed)
    steps_per_epoch = math.ceil(count_epoch_images(recipe, prepared) / recipe.batch_size)
    budget = config.get_budget(steps_per_epoch, time_fraction)

    def make_batch(step: int, used_fraction: float) -> ClassificationBatch:
        return batches(step, _get_input_size(recipe, used_fraction))

    def validate_epoch(metrics: EpochMetrics, used_fraction: float) -> EpochMetrics:
        class_count = len(prepared.classes)
        size_px = _get_input_size(recipe, used_fraction)
        with enable_autocast(config.device):
            accuracy = _compute_accuracy(network, prepared.validation, class_count, size_px)
            synthetic_accuracy = _compute_accuracy(
                network, prepared.synthetic_validation, class_count, size_px
            )
        return EpochMetrics(metrics.epoch, metrics.loss, accuracy, synthetic_accuracy)

    run_steps = partial(
        run_training_steps, network, optimizer, make_batch, budget, distributed=config.distributed
    )
    return train_epochs(run_steps, budget, steps_per_epoch, checkpoint, validate_epoch, on_progress)


def _get_input_size(recipe: Recipe, used_fraction: float) -> int:
    """Return the input side under progressive resizing: 4/5 of the full size at first."""
    size_px = recipe.network.size
    return size_px * 4 // 5 if used_fraction < recipe.small_start else size_px


def _compute_accuracy(
    network: nn.Module, samples: LabelledCrops, class_count: int, size_px: int
) -> float | None:
    if not len(samples):
        return None
    crops = np.stack([resize_square(Image.fromarray(crop), size_px) for crop in samples.crops])
    predictions = run_network(network, crops)[:, :class_count].argmax(axis=1)
    return float((predictions == samples.labels).mean())
