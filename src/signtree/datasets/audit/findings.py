"""The audit's checks. Each yields the findings of one or more kinds."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from signtree.core.arrays import FloatArray, IntArray
from signtree.datasets.audit.data import AuditData
from signtree.datasets.audit.label_issues import MIN_SIGN_COUNT, find_label_issues
from signtree.datasets.audit.results import REMEDIES, ClassCount, Finding
from signtree.datasets.track_ids import merge_tracks
from signtree.geometry.crop_filter import CropFilter, fit_aspect_range

# A class is rare if it has less than this fraction of the median class's images.
_RARE_CLASS_FRACTION = 0.1


def check_readability(data: AuditData) -> Iterator[Finding]:
    """Yield `unreadable` findings. Images go on the exclusion list; annotations cannot."""
    for failure in data.failures:
        yield Finding(
            kind="unreadable",
            message=f"{failure.source}: {failure.problem}",
            remedy=f"{failure.remedy}.",
            paths=(failure.source,),
            boxes=(None,),
            labels=(None,),
            parts=(None,),
            excluded=(failure.source in data.unreadable_paths,),
        )


def check_duplicates(data: AuditData) -> Iterator[Finding]:
    """Yield `leak`, `conflict`, `duplicate` and `near_duplicate` findings."""
    cluster_ids = merge_tracks(np.arange(len(data.dataset)), data.duplicate_pairs)
    for indices in _group_indices(np.unique(data.duplicate_pairs), cluster_ids):
        split_indices = data.split_indices[indices]
        labels = np.unique(data.dataset.labels[indices])
        is_exact = _are_identical(data, indices)
        is_leak = split_indices.min() < split_indices.max()
        subject = "One image" if is_exact else "Nearly the same image"
        if is_leak:
            message = f"{subject} is in {_format_splits(data, indices)}"
            excluded_indices = indices[split_indices < split_indices.max()]
            yield _build_finding(data, "leak", message, indices, excluded_indices)
        if len(labels) > 1:
            class_names = " and ".join(_format_class(data, label) for label in labels)
            message = f"{subject} is labelled {class_names}"
            yield _build_finding(data, "conflict", message, indices, indices if is_exact else None)
        elif not is_leak:
            message = f"{subject} occurs {len(indices)} times"
            if is_exact:
                yield _build_finding(data, "duplicate", message, indices, indices[1:])
            else:
                yield _build_finding(data, "near_duplicate", message, indices)


def check_shared_signs(data: AuditData) -> Iterator[Finding]:
    """Yield a `shared_sign` finding for each track that spans several splits."""
    track_ids = data.dataset.track_ids
    split_count = len(data.split_names)
    track_split_keys = np.unique(track_ids * split_count + data.split_indices)
    splits_per_track = np.bincount(track_split_keys // split_count)
    for indices in _group_indices(np.flatnonzero(splits_per_track[track_ids] > 1), track_ids):
        file_names = {os.path.basename(data.dataset.paths[index]) for index in indices}
        # A repeated file name means that each split restarts its track numbers.
        if len(file_names) == len(indices) and not _are_identical(data, indices):
            splits = _format_splits(data, indices)
            message = f"By their file names, images of one sign are in {splits}"
            yield _build_finding(data, "shared_sign", message, indices)


def check_class_sizes(data: AuditData, class_counts: Sequence[ClassCount]) -> Iterator[Finding]:
    """Yield `rare_class` findings."""
    median_image_count = float(np.median([count.images for count in class_counts]))
    min_training_count = max(_RARE_CLASS_FRACTION * median_image_count, 1)
    for label, count in enumerate(class_counts):
        training_count = count.parts.get("train", count.images)
        if count.signs < MIN_SIGN_COUNT or training_count < min_training_count:
            message = (
                f"Class {_format_class(data, label)} has {training_count:,} training images, "
                f"and {count.signs:,} physical signs in all"
            )
            indices = np.flatnonzero(data.dataset.labels == label)
            yield _build_finding(data, "rare_class", message, indices)


def check_crop_sizes(data: AuditData, min_side_px: int) -> Iterator[Finding]:
    """Yield a `too_small` and an `odd_shape` finding, each with its most extreme crops first."""
    sizes = data.sizes
    min_aspect, max_aspect = fit_aspect_range(sizes)
    crop_filter = CropFilter("both", (min_aspect, max_aspect), min_side_px)
    indices = np.flatnonzero(crop_filter.is_too_small(sizes))
    if len(indices):
        order = np.argsort(sizes[indices].max(axis=1), kind="stable")
        message = f"{len(indices):,} crops are under {min_side_px} px a side"
        yield _build_finding(data, "too_small", message, indices[order])
    indices = np.flatnonzero(crop_filter.is_aspect_outlier(sizes))
    if len(indices):
        elongations = np.abs(np.log(sizes[indices, 0] / sizes[indices, 1]))
        order = np.argsort(-elongations, kind="stable")
        message = (
            f"{len(indices):,} crops have an aspect ratio (width / height) outside "
            f"{min_aspect:.2f} to {max_aspect:.2f}"
        )
        yield _build_finding(data, "odd_shape", message, indices[order])


def check_labels(
    data: AuditData, probabilities: FloatArray, checked_indices: IntArray
) -> Iterator[Finding]:
    """Yield `wrong_label` findings among `checked_indices`, from out-of-fold `probabilities`."""
    dataset = data.dataset
    # Splits often restart their track numbers, so a track is one sign only within its split.
    track_ids = dataset.track_ids * len(data.split_names) + data.split_indices
    issues = find_label_issues(
        probabilities[checked_indices], dataset.labels[checked_indices], track_ids[checked_indices]
    )
    for issue in issues:
        indices = checked_indices[issue.indices]
        actual = _format_class(data, dataset.labels[indices[0]])
        predicted = _format_class(data, issue.predicted_label)
        message = f"Labelled {actual}, but predicted as {predicted} ({issue.probability:.0%})"
        finding = _build_finding(data, "wrong_label", message, indices, indices)
        yield replace(finding, suggested_label=dataset.classes[issue.predicted_label].id)


def _build_finding(
    data: AuditData,
    kind: str,
    message: str,
    indices: IntArray,
    excluded_indices: IntArray | None = None,
) -> Finding:
    index_list = indices.tolist()
    excluded = set() if excluded_indices is None else set(excluded_indices.tolist())
    return Finding(
        kind=kind,
        message=message,
        remedy=REMEDIES[kind],
        paths=tuple(data.dataset.paths[index] for index in index_list),
        boxes=tuple(map(data.dataset.get_box, index_list)),
        labels=tuple(map(data.dataset.get_class_id, index_list)),
        parts=tuple(data.split_names[split] for split in data.split_indices[indices].tolist()),
        excluded=tuple(index in excluded for index in index_list),
    )


def _are_identical(data: AuditData, indices: IntArray) -> bool:
    return len(set(data.original_indices[indices].tolist())) == 1


def _format_class(data: AuditData, label: int) -> str:
    sign_class = data.dataset.classes[label]
    has_name = sign_class.name != sign_class.id
    return f"{sign_class.id} ({sign_class.name})" if has_name else sign_class.id


def _format_splits(data: AuditData, indices: IntArray) -> str:
    split_indices = np.unique(data.split_indices[indices])
    return " and ".join(str(data.split_names[split]) for split in split_indices)


def _group_indices(indices: IntArray, keys: IntArray) -> list[IntArray]:
    """Group `indices` by their entry in `keys`, in order of first appearance."""
    indices_by_key = defaultdict(list)
    for index in indices.tolist():
        indices_by_key[keys[index]].append(index)
    return [np.array(group) for group in indices_by_key.values()]
