"""Loads every split of a dataset as thumbnails, the input of all audit checks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from signtree.core.arrays import ByteArray, FloatArray, IntArray
from signtree.core.errors import SigntreeError
from signtree.core.progress import ProgressCallback
from signtree.datasets.audit.duplicates import (
    THUMBNAIL_SIDE_PX,
    find_exact_duplicates,
    find_near_duplicates,
)
from signtree.datasets.crops import load_dataset_crops
from signtree.datasets.dataset import Dataset
from signtree.datasets.source import DatasetSource
from signtree.datasets.track_ids import merge_tracks


@dataclass(frozen=True)
class AuditData:
    """The readable samples of all splits.

    Attributes:
        dataset: The samples.
        split_names: The splits, training first.
        split_indices: Each sample's index into `split_names`.
        thumbnails: Each sample's resized crop.
        sizes: Each crop's width and height before resizing.
        failures: The errors of the splits, annotations and images that could not be read.
        unreadable_paths: The images that could not be read.
    """

    dataset: Dataset
    split_names: Sequence[str | None]
    split_indices: IntArray
    thumbnails: ByteArray
    sizes: FloatArray
    failures: Sequence[SigntreeError]
    unreadable_paths: frozenset[str]

    @cached_property
    def original_indices(self) -> IntArray:
        """For each sample, the index of its first exact duplicate, which may be itself."""
        return find_exact_duplicates(self.thumbnails, self.sizes)

    @cached_property
    def duplicate_pairs(self) -> IntArray:
        """Index pairs of exact and near duplicates, shape (pair_count, 2)."""
        indices = np.arange(len(self.dataset))
        is_original = self.original_indices == indices
        exact_pairs = np.stack([self.original_indices, indices], axis=1)[~is_original]
        originals = indices[is_original]
        rng = np.random.default_rng(0)
        near_pairs = originals[find_near_duplicates(self.thumbnails[originals], rng)]
        # Frames of one track in one split are expected to be similar.
        first, second = near_pairs.T
        in_other_track = self.dataset.track_ids[first] != self.dataset.track_ids[second]
        in_other_split = self.split_indices[first] != self.split_indices[second]
        return np.concatenate([exact_pairs, near_pairs[in_other_track | in_other_split]])

    @cached_property
    def merged_track_ids(self) -> IntArray:
        """Track ids after merging the tracks that share a duplicate: one per physical sign."""
        return merge_tracks(self.dataset.track_ids, self.duplicate_pairs)


def load_audit_data(
    source: DatasetSource, threads: int, on_progress: ProgressCallback
) -> AuditData:
    """Read and decode all splits. An error is raised only if nothing can be read."""
    dataset_by_split = {}
    split_failures = []
    for split in source.splits:
        try:
            dataset_by_split[split] = source.read(split)
        except SigntreeError as error:
            split_failures.append(error)
    if not dataset_by_split:
        raise split_failures[0]
    dataset = reduce(Dataset.concatenate, dataset_by_split.values())
    crops = load_dataset_crops(dataset, THUMBNAIL_SIDE_PX, threads, on_progress)
    if not crops.readable_mask.any():
        raise crops.failures[0]
    split_sizes = list(map(len, dataset_by_split.values()))
    split_indices = np.repeat(np.arange(len(split_sizes)), split_sizes)
    return AuditData(
        dataset=dataset.select_mask(crops.readable_mask),
        split_names=list(dataset_by_split),
        split_indices=split_indices[crops.readable_mask],
        thumbnails=crops.pixels,
        sizes=crops.sizes,
        failures=[*split_failures, *dataset.failures, *crops.failures],
        unreadable_paths=frozenset(dataset.select_mask(~crops.readable_mask).paths),
    )
