"""Out-of-fold class probabilities, from which the audit finds label errors."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from signtree.core.arrays import FloatArray, IntArray
from signtree.core.progress import Progress, ProgressCallback
from signtree.datasets.crops import get_normalized_sign_boxes, load_dataset_crops
from signtree.datasets.dataset import Dataset
from signtree.evaluation.calibration import softmax
from signtree.models.archive import ModelArchive
from signtree.training.classifier.batches import (
    BatchGenerator,
    ClassifierTrainingData,
    build_sign_batch_generator,
)
from signtree.training.classifier.loss import ClassificationBatch
from signtree.training.classifier.photos import get_stored_size
from signtree.training.engine.devices import enable_autocast, move_to_device
from signtree.training.engine.loop import TrainingBudget, TrainingState, run_training_steps
from signtree.training.engine.optimizer import Optimizer
from signtree.training.engine.pretrained import adopt_pretrained_network, load_pretrained_weights
from signtree.training.networks import build_network
from signtree.training.networks.utilities import run_network
from signtree.training.recipes.schema import Recipe
from signtree.training.synthesis.procedural_backgrounds import generate_backgrounds

_BACKGROUND_COUNT = 300
# Compensates for the underconfidence that label smoothing causes.
_TEMPERATURE = 0.65


def predict_out_of_fold(
    dataset: Dataset,
    folds: IntArray,
    recipe: Recipe,
    init: ModelArchive | None,
    seed: int,
    device: torch.device,
    threads: int,
    on_progress: ProgressCallback,
) -> FloatArray:
    """Predict each fold with a network that is trained on the other folds.

    Args:
        dataset: The labeled samples.
        folds: The fold index of each sample.
        recipe: The hyperparameters of each fold's run.
        init: The pretrained model, or None for random weights.
        seed: The seed of the batches.
        device: The device to train on.
        threads: The number of decoding threads.
        on_progress: Called after each step.

    Returns:
        Probabilities, shape (sample_count, class_count).

    Raises:
        SigntreeError: A sample is unreadable.
    """
    recipe = adopt_pretrained_network(recipe, init)
    size_px = recipe.network.size
    class_count = len(dataset.classes)
    training_crops = load_dataset_crops(dataset, get_stored_size(recipe), threads, on_progress)
    input_crops = load_dataset_crops(dataset, size_px, threads, on_progress)
    failures = training_crops.failures + input_crops.failures
    if failures:
        raise failures[0]
    boxes = get_normalized_sign_boxes(dataset, training_crops.sizes)
    rng = np.random.default_rng(seed)
    backgrounds = generate_backgrounds(_BACKGROUND_COUNT, training_crops.pixels, rng)
    no_templates = np.empty((0, size_px, size_px, 4), dtype=np.uint8)
    probabilities = np.zeros((len(dataset), class_count), np.float32)
    fold_ids = np.unique(folds)
    for fold_index, fold_id in enumerate(fold_ids):
        training_mask = folds != fold_id
        data = ClassifierTrainingData(
            class_count=class_count,
            photos=training_crops.pixels[training_mask],
            boxes=boxes[training_mask],
            labels=dataset.labels[training_mask],
            templates=no_templates,
            template_labels=dataset.labels[:0],
            non_signs=backgrounds[:0],
            unknown_templates=no_templates,
            hard_negatives=no_templates,
            backgrounds=backgrounds,
        )
        network = build_network(recipe.network, class_count)
        if init:
            load_pretrained_weights(network, init, dataset.classes, same_data=False)
        network = move_to_device(network, device)
        batches = build_sign_batch_generator(data, recipe, seed, device)
        for used_fraction in _train_fold(network, batches, len(data.photos), init is not None):
            on_progress(Progress("checking labels", (fold_index + used_fraction) / len(fold_ids)))
        with enable_autocast(device):
            logits = run_network(network, input_crops.pixels[~training_mask])
        probabilities[~training_mask] = softmax(logits / _TEMPERATURE)
    return probabilities


def _train_fold(
    network: nn.Module, batches: BatchGenerator, photo_count: int, fine_tuning: bool
) -> Iterator[float]:
    """Train `network`, yielding the used fraction of the budget after each step."""
    recipe = batches.recipe
    optimizer = Optimizer(network, recipe.optimiser, fine_tuning)
    sample_count = recipe.epochs * max(photo_count, recipe.min_epoch_images)
    budget = TrainingBudget(math.ceil(sample_count / recipe.batch_size))

    def make_batch(step: int, used_fraction: float) -> ClassificationBatch:
        return batches(step, recipe.network.size)

    for state in run_training_steps(network, optimizer, make_batch, budget, TrainingState()):
        yield budget.get_used_fraction(state)
