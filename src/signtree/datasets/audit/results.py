"""The result types of `audit`. Their field names are the keys of its JSON output."""

from __future__ import annotations

from dataclasses import dataclass

# Each kind of finding, the most severe first, and what to do about it.
REMEDIES = {
    "unreadable": "Restore the file, or correct or remove its annotation.",
    "leak": "Keep each image in one split. The exclusion list removes it from training.",
    "conflict": "Keep the copy with the correct label. The exclusion list removes all copies.",
    "wrong_label": "Inspect the images, and relabel those that are wrong.",
    "shared_sign": "If these show one physical sign, move all its images into one split.",
    "duplicate": "Keep one of each. The exclusion list removes the others.",
    "near_duplicate": "If these are copies, keep one. Otherwise one may leak into validation.",
    "rare_class": "Add photos of more signs, or a template with --drawings.",
    "too_small": "Drop those that you cannot read yourself. --filter size drops them all.",
    "odd_shape": "Crop again those that cut off the sign. --filter shape drops them all.",
}


@dataclass(frozen=True)
class Finding:
    """One problem in a dataset. `boxes`, `labels`, `parts` and `excluded` parallel `paths`.

    Attributes:
        kind: The type of problem, such as `leak` or `wrong_label`.
        message: What was found.
        remedy: What to do about it.
        paths: The images concerned.
        boxes: Each sample's box, or None if its image is a crop.
        labels: Each sample's class id.
        parts: Each sample's split, or None if the data has no splits.
        excluded: Whether each sample is on the list for `train --exclude`.
        suggested_label: For `wrong_label`, the id of the predicted class.
    """

    kind: str
    message: str
    remedy: str
    paths: tuple[str, ...]
    boxes: tuple[tuple[float, ...] | None, ...]
    labels: tuple[str | None, ...]
    parts: tuple[str | None, ...]
    excluded: tuple[bool, ...]
    suggested_label: str | None = None


@dataclass(frozen=True)
class ClassCount:
    """A class's size: `signs` counts physical signs, and `parts` the images in each split."""

    id: str
    name: str
    images: int
    signs: int
    parts: dict[str, int]


@dataclass(frozen=True)
class SizeHistograms:
    """Histograms of crop widths and heights. `edges` are the bin edges in pixels."""

    edges: tuple[int, ...]
    widths: tuple[int, ...]
    heights: tuple[int, ...]


@dataclass(frozen=True)
class AspectRatioStatistics:
    """A box plot of width / height. `outliers` holds the distinct values beyond the fences."""

    quartiles: tuple[float, ...]
    fences: tuple[float, float]
    outliers: tuple[float, ...]


@dataclass(frozen=True)
class LabelCheck:
    """The number of images checked, and the fraction whose out-of-fold prediction is the label."""

    images: int
    agreement: float


@dataclass(frozen=True)
class Audit:
    """The result of `audit`: a dataset's statistics and problems.

    Attributes:
        images: The number of readable samples in all splits.
        classes: Image and sign counts per class.
        sizes: Histograms of crop width and height.
        aspects: The distribution of aspect ratios.
        label_check: The result of the label check, or None if it did not run.
        findings: The problems, most severe kind first.
        notes: Warnings about what was skipped.
    """

    images: int
    classes: tuple[ClassCount, ...]
    sizes: SizeHistograms
    aspects: AspectRatioStatistics
    label_check: LabelCheck | None
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]

    @property
    def by_kind(self) -> dict[str, list[Finding]]:
        """The findings of each kind that occurs."""
        findings_by_kind: dict[str, list[Finding]] = {kind: [] for kind in REMEDIES}
        for finding in self.findings:
            findings_by_kind[finding.kind].append(finding)
        return {kind: findings for kind, findings in findings_by_kind.items() if findings}
