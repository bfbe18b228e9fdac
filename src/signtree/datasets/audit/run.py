"""Runs all audit checks on a dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import FloatArray, IntArray
from signtree.core.errors import format_truncated_list
from signtree.core.progress import ProgressCallback
from signtree.datasets.audit.data import load_audit_data
from signtree.datasets.audit.findings import (
    check_class_sizes,
    check_crop_sizes,
    check_duplicates,
    check_labels,
    check_readability,
    check_shared_signs,
)
from signtree.datasets.audit.label_issues import (
    MIN_SIGN_COUNT,
    assign_folds,
    compute_checkable_mask,
)
from signtree.datasets.audit.results import REMEDIES, Audit, Finding, LabelCheck
from signtree.datasets.audit.statistics import (
    compute_aspect_statistics,
    compute_size_histograms,
    count_classes,
)
from signtree.datasets.dataset import Dataset
from signtree.datasets.exclusions import Exclusion
from signtree.datasets.source import DatasetSource

_FOLD_COUNT = 3
# Takes a dataset and each sample's fold, and returns out-of-fold class probabilities.
CrossValidator = Callable[[Dataset, IntArray], FloatArray]


@dataclass(frozen=True)
class AuditRun:
    """An audit, with the per-sample data that its optional output files need.

    Attributes:
        audit: The public result.
        dataset: The readable samples.
        split_names: Each sample's split, or an empty string.
        probabilities: The out-of-fold probabilities, or None if labels were not checked.
    """

    audit: Audit
    dataset: Dataset
    split_names: Sequence[str]
    probabilities: FloatArray | None


def audit_dataset(
    source: DatasetSource,
    cross_validate: CrossValidator | None,
    *,
    min_side_px: int,
    seed: int,
    threads: int,
    on_progress: ProgressCallback,
    extra_notes: Sequence[str] = (),
) -> AuditRun:
    """Check every split of `source`. Labels are checked only if `cross_validate` is given."""
    data = load_audit_data(source, threads, on_progress)
    dataset = data.dataset
    class_counts = count_classes(data)
    notes = [*dataset.warnings, *extra_notes]
    findings = [
        *check_readability(data),
        *check_duplicates(data),
        *check_shared_signs(data),
        *check_class_sizes(data, class_counts),
        *check_crop_sizes(data, min_side_px),
    ]

    probabilities = None
    label_check = None
    if cross_validate:
        checkable_mask = compute_checkable_mask(dataset.labels, data.merged_track_ids)
        skipped_labels = np.unique(dataset.labels[~checkable_mask]).tolist()
        if skipped_labels:
            skipped = format_truncated_list(dataset.classes[label].id for label in skipped_labels)
            notes.append(
                f"Labels were not checked in classes of under {MIN_SIGN_COUNT} signs: {skipped}"
            )
        if checkable_mask.any():
            rng = np.random.default_rng(seed)
            folds = assign_folds(dataset.labels, data.merged_track_ids, _FOLD_COUNT, rng)
            probabilities = cross_validate(dataset, folds)
            findings += check_labels(data, probabilities, np.flatnonzero(checkable_mask))
            agreements = (probabilities.argmax(axis=1) == dataset.labels)[checkable_mask]
            label_check = LabelCheck(len(agreements), float(agreements.mean()))

    kinds_by_severity = list(REMEDIES)
    findings.sort(key=lambda finding: kinds_by_severity.index(finding.kind))
    audit = Audit(
        images=len(dataset),
        classes=class_counts,
        sizes=compute_size_histograms(data.sizes),
        aspects=compute_aspect_statistics(data.sizes),
        label_check=label_check,
        findings=tuple(findings),
        notes=tuple(notes),
    )
    split_names = [data.split_names[index] or "" for index in data.split_indices.tolist()]
    return AuditRun(audit, dataset, split_names, probabilities)


def list_exclusions(findings: Iterable[Finding]) -> list[Exclusion]:
    """Return each excluded sample once, with the kind of its first finding as the reason."""
    exclusion_by_sample: dict[object, Exclusion] = {}
    for finding in findings:
        for path, box, excluded in zip(finding.paths, finding.boxes, finding.excluded, strict=True):
            if excluded:
                exclusion_by_sample.setdefault((path, box), Exclusion(path, box, finding.kind))
    return list(exclusion_by_sample.values())
