"""Decoding, filtering and splitting a classifier's photos."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from signtree.core.arrays import BoolArray, ByteArray, FloatArray, IntArray
from signtree.core.buffers import compact_rows
from signtree.core.errors import SigntreeError, format_truncated_list
from signtree.core.progress import ProgressCallback
from signtree.datasets.crops import get_normalized_sign_boxes, load_dataset_crops
from signtree.datasets.dataset import Dataset
from signtree.datasets.splits import load_split, subsample_evenly
from signtree.geometry.crop_filter import PAPER_ASPECT_RANGE, CropFilter, fit_aspect_range
from signtree.training.classifier.batches import LabelledCrops
from signtree.training.recipes.schema import Recipe

# For per-epoch validation and calibration. The final evaluation uses all validation photos.
_MAX_VALIDATION_CROPS = 10_000


@dataclass(frozen=True)
class PhotoSplit:
    """The decoded photos.

    Attributes:
        pixels: The training crops, at `get_stored_size`.
        boxes: Their normalized sign boxes.
        labels: Their class indices.
        validation: Validation crops, at the network's input size.
        counts: The photos' entries of the manifest's `training.data`.
        failures: An error for each unreadable input.
        dataset: The readable photos that pass the filter, of both splits.
        validation_mask: Which samples of `dataset` are held out.
        aspect_range: The aspect ratio limits fitted to the photos.
    """

    pixels: ByteArray
    boxes: FloatArray
    labels: IntArray
    validation: LabelledCrops
    counts: dict[str, int] = field(default_factory=dict)
    failures: tuple[SigntreeError, ...] = ()
    dataset: Dataset | None = None
    validation_mask: BoolArray | None = None
    aspect_range: tuple[float, float] = PAPER_ASPECT_RANGE


def get_stored_size(recipe: Recipe) -> int:
    """Return the side of training images in memory: larger than the input, for tight crops."""
    return recipe.network.size * (7 if recipe.augmentation.follow_box else 5) // 5


def build_empty_split(recipe: Recipe) -> PhotoSplit:
    """Return the split of a run without photos."""
    stored_size_px = get_stored_size(recipe)
    input_size_px = recipe.network.size
    labels = np.empty(0, dtype=np.int64)
    validation_crops = np.empty((0, input_size_px, input_size_px, 3), dtype=np.uint8)
    return PhotoSplit(
        pixels=np.empty((0, stored_size_px, stored_size_px, 3), dtype=np.uint8),
        boxes=np.empty((0, 4), dtype=np.float32),
        labels=labels,
        validation=LabelledCrops(validation_crops, labels),
    )


def load_photo_split(
    dataset: Dataset,
    predefined_validation_mask: BoolArray | None,
    crop_filter: CropFilter,
    recipe: Recipe,
    seed: int,
    threads: int,
    on_progress: ProgressCallback,
    spill_path: Path | None,
) -> PhotoSplit:
    """Decode `dataset`, split it by physical sign, and apply `crop_filter`.

    The filter's aspect ratio limits are first fitted to the photos.

    Raises:
        SigntreeError: A class is left without a training photo.
    """
    split = load_split(
        dataset,
        predefined_validation_mask,
        get_stored_size(recipe),
        recipe.validation,
        seed,
        threads,
        on_progress,
        spill_path,
    )
    crops = split.crops
    aspect_range = fit_aspect_range(crops.sizes)
    keep_mask = replace(crop_filter, aspect_range=aspect_range).compute_keep_mask(crops.sizes)
    filtered = split.dataset.select_mask(keep_mask)
    validation_mask = split.validation_mask[keep_mask]
    training_labels = filtered.labels[~validation_mask]
    _check_every_class_has_photos(filtered, training_labels)

    validation_indices = subsample_evenly(np.flatnonzero(validation_mask), _MAX_VALIDATION_CROPS)
    validation_set = filtered.select_indices(validation_indices)
    validation = load_dataset_crops(validation_set, recipe.network.size, threads, on_progress)
    training_mask = keep_mask & ~split.validation_mask
    return PhotoSplit(
        pixels=compact_rows(crops.pixels, training_mask),
        boxes=get_normalized_sign_boxes(split.dataset, crops.sizes)[training_mask],
        labels=training_labels,
        validation=LabelledCrops(
            validation.pixels, validation_set.labels[validation.readable_mask]
        ),
        counts={
            "training_images": int(np.sum(~validation_mask)),
            "training_signs": len(np.unique(filtered.track_ids[~validation_mask])),
            "validation_images": int(np.sum(validation_mask)),
            "validation_signs": len(np.unique(filtered.track_ids[validation_mask])),
            "filtered_images": int(np.sum(~keep_mask)),
        },
        failures=filtered.failures + crops.failures + validation.failures,
        dataset=filtered,
        validation_mask=validation_mask,
        aspect_range=aspect_range,
    )


def _check_every_class_has_photos(dataset: Dataset, training_labels: IntArray) -> None:
    photo_counts = np.bincount(training_labels, minlength=len(dataset.classes))
    missing_ids = [
        dataset.classes[index].id for index in np.flatnonzero(photo_counts == 0).tolist()
    ]
    if missing_ids:
        listed_ids = format_truncated_list(missing_ids)
        raise SigntreeError(
            dataset.directory,
            f"has no training image of class {listed_ids} that passes the filter",
            "Train without --filter, or add images",
        )
