"""Preparing the upscaler's high-resolution crops."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import BoolArray, ByteArray
from signtree.core.buffers import compact_rows
from signtree.core.errors import SigntreeError
from signtree.core.progress import ProgressCallback
from signtree.datasets.dataset import Dataset
from signtree.datasets.splits import load_split, subsample_evenly
from signtree.training.engine.config import TrainingConfig
from signtree.training.networks.srgan import SCALE_FACTOR

# A crop that must be upsampled more than this to the recipe's size lacks the detail to learn.
_MAX_UPSCALE_FACTOR = 4 / 3
_MAX_VALIDATION_IMAGES = 1024


@dataclass(frozen=True)
class UpscalerTrainingData:
    """The high-resolution crops, and an error for each unreadable input."""

    training_images: ByteArray
    validation_images: ByteArray
    failures: tuple[SigntreeError, ...]

    @property
    def counts(self) -> dict[str, int]:
        """The manifest's `training.data`."""
        return {
            "training_images": len(self.training_images),
            "validation_images": len(self.validation_images),
        }


def prepare_upscaler_data(
    dataset: Dataset,
    predefined_validation_mask: BoolArray | None,
    config: TrainingConfig,
    on_progress: ProgressCallback,
) -> UpscalerTrainingData:
    """Decode the crops, split them by physical sign, and drop the small ones.

    Raises:
        SigntreeError: No training crop is large enough.
    """
    size_px = config.recipe.network.size // SCALE_FACTOR * SCALE_FACTOR
    split = load_split(
        dataset,
        predefined_validation_mask,
        size_px,
        config.recipe.validation,
        config.seed,
        config.threads,
        on_progress,
        config.output_path,
    )
    min_side_px = math.ceil(size_px / _MAX_UPSCALE_FACTOR)
    is_large = split.crops.sizes.min(axis=1) >= min_side_px
    training_mask = is_large & ~split.validation_mask
    if not training_mask.any():
        raise SigntreeError(
            dataset.directory,
            f"has no training crop of {min_side_px} pixels a side or more",
            f"Add larger crops, or lower network.size ({size_px}) in a recipe",
        )
    candidate_indices = np.flatnonzero(is_large & split.validation_mask)
    validation_indices = subsample_evenly(candidate_indices, _MAX_VALIDATION_IMAGES)
    # Copied first, because `compact_rows` overwrites the array.
    validation_images = split.crops.pixels[validation_indices]
    return UpscalerTrainingData(
        training_images=compact_rows(split.crops.pixels, training_mask),
        validation_images=validation_images,
        failures=dataset.failures + split.crops.failures,
    )
