"""Splits a dataset into training and validation samples, grouped by physical sign."""

from __future__ import annotations

import hashlib
import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from signtree.core.arrays import BoolArray, IntArray
from signtree.core.errors import SigntreeError, format_truncated_list
from signtree.core.progress import ProgressCallback
from signtree.datasets.crops import DecodedCrops, load_dataset_crops
from signtree.datasets.dataset import Dataset
from signtree.datasets.track_ids import merge_duplicate_tracks

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainValidationSplit:
    """The readable samples, their crops, and which of them are for validation."""

    dataset: Dataset
    crops: DecodedCrops
    validation_mask: BoolArray


def load_split(
    dataset: Dataset,
    predefined_mask: BoolArray | None,
    size: int,
    validation_fraction: float,
    seed: int,
    threads: int,
    on_progress: ProgressCallback,
    spill_path: Path | None = None,
) -> TrainValidationSplit:
    """Decode the crops and choose the validation samples, with no track on both sides.

    Args:
        dataset: The training and validation samples.
        predefined_mask: The dataset's own validation split, if it has one.
        size: The side of the resized crops in pixels.
        validation_fraction: The fraction of tracks to sample when `predefined_mask` is None,
            or when most of its samples leak into training.
        seed: Seeds that sampling.
        threads: The number of decoding threads.
        on_progress: Called while decoding.
        spill_path: As in `load_crops`.

    Raises:
        SigntreeError: A class has no readable image.
    """
    crops = load_dataset_crops(dataset, size, threads, on_progress, spill_path)
    dataset = dataset.select_mask(crops.readable_mask)
    readable_labels = set(dataset.labels.tolist())
    empty_ids = [
        sign_class.id
        for label, sign_class in enumerate(dataset.classes)
        if label not in readable_labels
    ]
    if empty_ids:
        raise SigntreeError(
            dataset.directory,
            f"has no readable image of class {format_truncated_list(empty_ids)}",
            f"Replace files such as {str(crops.failures[0]).rstrip('.')}",
        )
    digests = (hashlib.sha256(pixels.data).digest() for pixels in crops.pixels)
    dataset = replace(dataset, track_ids=merge_duplicate_tracks(dataset.track_ids, digests))

    validation_mask = None
    if predefined_mask is not None:
        validation_mask = _remove_leaks(predefined_mask[crops.readable_mask], dataset.track_ids)
    if validation_mask is None:
        rng = np.random.default_rng(seed)
        validation_mask = sample_validation_mask(
            dataset.labels, dataset.track_ids, validation_fraction, rng
        )
    return TrainValidationSplit(dataset, crops, validation_mask)


def sample_validation_mask(
    labels: IntArray, track_ids: IntArray, validation_fraction: float, rng: np.random.Generator
) -> BoolArray:
    """Return a mask of about `validation_fraction` of each class's tracks, at least one.

    A class keeps at least half of its samples for training, so a single track is never taken.
    """
    track_sizes = np.bincount(track_ids)
    is_validation_track = np.zeros(len(track_sizes), dtype=bool)
    # An image filed under two classes merges their tracks. Such a track stays in training.
    track_label_pairs = np.unique(np.stack([track_ids, labels]), axis=1)
    has_mixed_labels = np.bincount(track_label_pairs[0]) > 1
    for label in np.unique(labels) if validation_fraction > 0 else ():
        class_tracks = np.unique(track_ids[labels == label])
        remaining_tracks = max(1, round(validation_fraction * len(class_tracks)))
        remaining_samples = np.sum(labels == label) // 2
        for track in rng.permutation(class_tracks):
            fits = remaining_tracks and track_sizes[track] <= remaining_samples
            if fits and not has_mixed_labels[track]:
                is_validation_track[track] = True
                remaining_tracks -= 1
                remaining_samples -= track_sizes[track]
    return is_validation_track[track_ids]


def subsample_evenly(indices: IntArray, max_count: int) -> IntArray:
    """Return at most `max_count` of `indices`, at a constant stride."""
    return indices[:: math.ceil(len(indices) / max_count) or 1]


def _remove_leaks(validation_mask: BoolArray, track_ids: IntArray) -> BoolArray | None:
    """Drop the validation samples whose track is also in training; None if most are dropped."""
    leak_mask = validation_mask & np.isin(track_ids, track_ids[~validation_mask])
    leak_count = int(leak_mask.sum())
    is_usable = 2 * leak_count <= validation_mask.sum()
    if leak_count:
        outcome = "they were moved to training" if is_usable else "all images were split again"
        logger.warning(
            "%d validation images show signs that are also in training, so %s", leak_count, outcome
        )
    return validation_mask & ~leak_mask if is_usable else None
