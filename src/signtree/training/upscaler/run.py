"""Training the upscaler, first on the content loss and then adversarially, and saving it."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import torch
from msgspec import structs
from torch import Tensor, nn
from torch.nn import functional

from signtree.core.arrays import ByteArray
from signtree.core.progress import Progress, ProgressCallback
from signtree.models.manifest import EpochMetrics, Manifest, Precision
from signtree.training.augment.conversion import to_float_images
from signtree.training.augment.random import TensorRandom
from signtree.training.engine.checkpoint import Checkpoint
from signtree.training.engine.config import TrainingConfig, hash_training_data
from signtree.training.engine.devices import move_to_device
from signtree.training.engine.epochs import train_epochs
from signtree.training.engine.loop import TrainingBudget, TrainingState, run_training_steps
from signtree.training.engine.optimizer import Optimizer
from signtree.training.engine.single_network import create_network, save_network
from signtree.training.export.graphs import build_upscaler_graph
from signtree.training.networks.srgan import SCALE_FACTOR, build_discriminator
from signtree.training.networks.utilities import run_network
from signtree.training.upscaler.batches import (
    DiscriminatorBatch,
    GeneratorBatch,
    downscale_images,
    sample_generator_batch,
)
from signtree.training.upscaler.data import UpscalerTrainingData

# The prefix of the discriminator's keys in checkpoint files.
_DISCRIMINATOR_PREFIX = "critic."


def train_upscaler(
    config: TrainingConfig, data: UpscalerTrainingData, on_progress: ProgressCallback
) -> Manifest:
    """Train, or resume from the checkpoint, and write `config.output_path`."""
    trainer = _GanTrainer(config, data.training_images)
    fingerprint = hash_training_data(data.training_images, data.validation_images)
    checkpoint = Checkpoint(
        config.get_checkpoint_path(fingerprint), trainer.collect_tensors(), config.distributed
    )
    steps_per_epoch = math.ceil(config.recipe.min_epoch_images / config.recipe.batch_size)
    budget = config.get_budget(steps_per_epoch)

    def validate_epoch(metrics: EpochMetrics, used_fraction: float) -> EpochMetrics:
        validation_metrics = _evaluate_generator(trainer.generator, data.validation_images)
        return EpochMetrics(metrics.epoch, metrics.loss, figures=validation_metrics)

    state, history = train_epochs(
        lambda initial_state: trainer.run_steps(budget, initial_state),
        budget,
        steps_per_epoch,
        checkpoint,
        validate_epoch,
        on_progress,
    )
    config.distributed.release_workers()

    on_progress(Progress("saving", 0))
    record = config.build_training_record(
        fingerprint, data.counts, history[-1].epoch, state.seconds
    )
    graphs: dict[Precision, bytes] = {"float": build_upscaler_graph(trainer.generator)}
    manifest = save_network(config, trainer.generator, graphs, record, history)
    checkpoint.path.unlink(missing_ok=True)
    return manifest


class _GanTrainer:
    """Follows each adversarial generator step with a discriminator step on the same batch."""

    _last_batch: GeneratorBatch

    def __init__(self, config: TrainingConfig, images: ByteArray) -> None:
        self._config = config
        self._images = images
        self._local_recipe, self._local_seed = config.get_local_recipe_and_seed()
        self.generator = create_network(config, output_count=3)
        self._discriminator = move_to_device(build_discriminator(), config.device)
        optimizer_config = config.recipe.optimiser
        self._generator_optimizer = Optimizer(
            self.generator, optimizer_config, fine_tuning=config.init is not None
        )
        self._discriminator_optimizer = Optimizer(
            self._discriminator, structs.replace(optimizer_config, kind="adam")
        )

    def collect_tensors(self) -> dict[str, Tensor]:
        """Return the weights and the optimizer state of both networks, for a checkpoint."""
        tensors = {**self.generator.state_dict(), **self._generator_optimizer.state}
        for state in (self._discriminator.state_dict(), self._discriminator_optimizer.state):
            tensors |= {_DISCRIMINATOR_PREFIX + name: tensor for name, tensor in state.items()}
        return tensors

    def run_steps(
        self, budget: TrainingBudget, initial_state: TrainingState
    ) -> Iterator[TrainingState]:
        discriminator_steps = run_training_steps(
            self._discriminator,
            self._discriminator_optimizer,
            self._make_discriminator_batch,
            TrainingBudget(),
            initial_state,
            self._config.distributed,
        )
        generator_steps = run_training_steps(
            self.generator,
            self._generator_optimizer,
            self._make_generator_batch,
            budget,
            initial_state,
            self._config.distributed,
        )
        for state in generator_steps:
            if self._last_batch.discriminator is not None:
                next(discriminator_steps)
            yield state

    def _make_generator_batch(self, step: int, used_fraction: float) -> GeneratorBatch:
        recipe = self._local_recipe
        random = TensorRandom(np.random.default_rng([self._local_seed, step]), self._config.device)
        batch = sample_generator_batch(self._images, recipe.batch_size, recipe.augmentation, random)
        if used_fraction >= 1 - recipe.upscaling.adversarial_share:
            batch.discriminator = self._discriminator
            batch.adversarial_weight = recipe.upscaling.adversarial_weight
        self._last_batch = batch
        return batch

    def _make_discriminator_batch(self, step: int, used_fraction: float) -> DiscriminatorBatch:
        return self._last_batch.build_discriminator_batch()


def _evaluate_generator(generator: nn.Module, images: ByteArray) -> dict[str, float]:
    """Return the PSNR of `generator` and of bicubic interpolation, if there are `images`."""
    if not len(images):
        return {}
    targets = to_float_images(torch.from_numpy(images))
    inputs = downscale_images(targets)
    generated = torch.from_numpy(run_network(generator, inputs.numpy()))
    bicubic = functional.interpolate(inputs, scale_factor=SCALE_FACTOR, mode="bicubic")
    return {
        "psnr": _compute_psnr(generated, targets),
        "bicubic_psnr": _compute_psnr(bicubic, targets),
    }


def _compute_psnr(images: Tensor, targets: Tensor) -> float:
    """Return the mean peak signal-to-noise ratio, in decibels."""
    squared_errors = (images.clamp(0, 1) - targets).square().mean(dim=(1, 2, 3)).clamp(min=1e-10)
    return float(np.mean(-10 * np.log10(squared_errors.cpu().numpy())))
