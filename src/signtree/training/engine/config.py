"""The configuration of one training run."""

from __future__ import annotations

import hashlib
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray

from signtree.core.errors import SigntreeError
from signtree.models.archive import WEIGHTS_MEMBER, ModelArchive
from signtree.models.manifest import InitialWeights, TrainingRecord
from signtree.taxonomy.tree import Tree
from signtree.training.engine.distributed import DistributedContext
from signtree.training.engine.loop import TrainingBudget
from signtree.training.recipes.schema import Recipe

# Subtracted from a time limit, for calibration and export.
_EXPORT_RESERVE_S = 6
_MIN_LOCAL_BATCH_SIZE = 16
# A larger batch would need other learning rates.
_MAX_RAISED_BATCH_SIZE = 128


def raise_batch_size(recipe: Recipe, world_size: int) -> Recipe:
    """Return `recipe` with enough samples per batch for `world_size` processes.

    Raises:
        SigntreeError: `recipe.batch_size` would have to be raised beyond 128.
    """
    min_batch_size = _MIN_LOCAL_BATCH_SIZE * world_size
    if recipe.batch_size >= min_batch_size:
        return recipe
    if min_batch_size > _MAX_RAISED_BATCH_SIZE:
        raise SigntreeError(
            f"recipe {recipe.name}",
            f"batch_size={recipe.batch_size} is too small for WORLD_SIZE={world_size}",
            f"Set batch_size = {min_batch_size} in a recipe, or start fewer processes",
        )
    return msgspec.structs.replace(recipe, batch_size=min_batch_size)


def hash_training_data(*arrays: NDArray[Any], prefix: bytes = b"") -> str:
    """Return the SHA-256 hex digest of `prefix` and the arrays' bytes."""
    digest = hashlib.sha256(prefix)
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@dataclass(frozen=True)
class TrainingConfig:
    """The resolved arguments of a run.

    Attributes:
        output_path: The model file to write.
        overwrite: Whether an existing model file may be replaced.
        recipe: The hyperparameters.
        init: The pretrained model, or None for random weights.
        hierarchy: The groups to train experts for, "auto" to learn them, or None for no experts.
        epochs: The epoch limit, if any. At 0, `init`'s network is kept unchanged.
        minutes: The time limit, if any.
        start_time_s: The `time.monotonic()` value from which `minutes` counts.
        seed: The seed of the split, the initial weights and the batches.
        device: This process's device.
        threads: This process's thread count.
        distributed: The process group.
    """

    output_path: Path
    overwrite: bool
    recipe: Recipe
    init: ModelArchive | None
    hierarchy: Tree | Literal["auto"] | None
    epochs: float | None
    minutes: float | None
    start_time_s: float
    seed: int
    device: torch.device
    threads: int
    distributed: DistributedContext

    def get_local_recipe_and_seed(self) -> tuple[Recipe, int]:
        """Return the recipe with this process's batch size, and this process's seed."""
        local_batch_size = math.ceil(self.recipe.batch_size / self.distributed.world_size)
        recipe = msgspec.structs.replace(self.recipe, batch_size=local_batch_size)
        return recipe, self.seed + (self.distributed.rank << 64)

    @property
    def initial_weights(self) -> InitialWeights | None:
        """The name and weight hash of `init`."""
        if self.init is None:
            return None
        return InitialWeights(self.init.path.name, self.init.manifest.sha256[WEIGHTS_MEMBER])

    def get_checkpoint_path(self, *identity: object) -> Path:
        """Return a path that contains a hash of the settings and of `identity`.

        A run with other settings or data therefore neither resumes nor overwrites the checkpoint.
        """
        settings = [
            self.recipe,
            self.initial_weights,
            self.hierarchy,
            self.epochs,
            self.minutes,
            self.seed,
        ]
        key = hashlib.sha256(msgspec.json.encode([settings, identity])).hexdigest()[:8]
        return self.output_path.with_name(f"{self.output_path.name}.{key}.checkpoint")

    def build_training_record(
        self, fingerprint: str, counts: dict[str, int], epochs: float, duration_s: float
    ) -> TrainingRecord:
        """Return the manifest's `training` entry."""
        return TrainingRecord(
            recipe=msgspec.to_builtins(self.recipe),
            init=self.initial_weights,
            seed=self.seed,
            data_fingerprint=fingerprint,
            data=counts,
            epochs=epochs,
            seconds=round(duration_s, 1),
        )

    def get_remaining_seconds(self) -> float:
        """Return the time left for training: at least a tenth of `minutes`, or infinity."""
        if self.minutes is None:
            return math.inf
        limit_s = self.minutes * 60
        elapsed_s = time.monotonic() - self.start_time_s
        return max(limit_s - elapsed_s - _EXPORT_RESERVE_S, limit_s / 10)

    def get_budget(self, steps_per_epoch: int, time_fraction: float = 1) -> TrainingBudget:
        """Return the step limit, and `time_fraction` of the time not reserved for experts."""
        if self.hierarchy:
            time_fraction *= 1 - self.recipe.experts.time_share
        steps = math.inf if self.epochs is None else math.ceil(self.epochs * steps_per_epoch)
        duration_s = self.distributed.broadcast_number(self.get_remaining_seconds() * time_fraction)
        return TrainingBudget(steps, duration_s)
