"""Accuracy broken down by class, crop size, crop filter and confidence."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray
from signtree.evaluation.calibration import assign_confidence_bins
from signtree.geometry.crop_filter import FILTER_NAMES, CropFilter

MAX_LISTED_ERRORS = 1000
_SIZE_BIN_EDGES_PX = (0, 15, 20, 25, 32, 48, 64, 96, 128)
# Denser near full coverage, where thresholds are chosen.
_COVERAGE_STEPS = np.append(1 - np.geomspace(0.95, 0.0005, 60), 1)
_Z_95 = 1.959964


@dataclass(frozen=True)
class ClassScore:
    """`precision` is None for a class never predicted, and `recall` for one without images."""

    id: str
    name: str
    images: int
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class SizeScore:
    """The accuracy on signs whose longer side is in `[smallest, below)` pixels."""

    smallest: int
    below: int | None
    images: int
    accuracy: float

    @property
    def title(self) -> str:
        """The range as text, such as `32-47` or `128+`."""
        return f"{self.smallest}-{self.below - 1}" if self.below else f"{self.smallest}+"


@dataclass(frozen=True)
class FilterScore:
    """The fraction of images that pass a crop filter, and the top-1 accuracy on those."""

    filter: str
    coverage: float | None
    accuracy: float | None


@dataclass(frozen=True)
class ConfidenceBin:
    """One bin of a reliability diagram: its mean confidence and its accuracy."""

    images: int
    confidence: float
    accuracy: float


@dataclass(frozen=True)
class RiskPoint:
    """At `threshold`, a fraction `coverage` is accepted, and `risk` is the error rate on those."""

    threshold: float
    coverage: float
    risk: float


def compute_fraction(mask: BoolArray) -> float | None:
    """Return the fraction of true values, or None for an empty mask."""
    return float(mask.mean()) if len(mask) else None


def compute_wilson_interval(success_count: int, total_count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval, which unlike the normal one is valid near 100%."""
    variance = success_count * (total_count - success_count) / total_count
    center = (success_count + _Z_95**2 / 2) / (total_count + _Z_95**2)
    half_width = _Z_95 * math.sqrt(variance + _Z_95**2 / 4) / (total_count + _Z_95**2)
    return max(0.0, center - half_width), min(1.0, center + half_width)


def compute_fraction_interval(mask: BoolArray) -> tuple[float, float] | None:
    """Return the Wilson interval of `compute_fraction(mask)`, or None for an empty mask."""
    return compute_wilson_interval(int(mask.sum()), len(mask)) if len(mask) else None


def score_by_size(sides_px: FloatArray, correct_mask: BoolArray) -> tuple[SizeScore, ...]:
    """Return the accuracy in each size bin that has samples."""
    bin_indices = np.digitize(sides_px, _SIZE_BIN_EDGES_PX) - 1
    upper_edges = (*_SIZE_BIN_EDGES_PX[1:], None)
    return tuple(
        SizeScore(
            smallest=_SIZE_BIN_EDGES_PX[bin_index],
            below=upper_edges[bin_index],
            images=int(np.sum(bin_indices == bin_index)),
            accuracy=float(correct_mask[bin_indices == bin_index].mean()),
        )
        for bin_index in np.unique(bin_indices).tolist()
    )


def score_by_filter(
    crop_filter: CropFilter, sizes: FloatArray, correct_mask: BoolArray
) -> tuple[FilterScore, ...]:
    """Return what each `--filter` value would give, with the limits of `crop_filter`."""
    scores = []
    for name in FILTER_NAMES:
        keep_mask = replace(crop_filter, name=name).compute_keep_mask(sizes)
        accuracy = compute_fraction(correct_mask[keep_mask])
        scores.append(FilterScore(name, compute_fraction(keep_mask), accuracy))
    return tuple(scores)


def compute_reliability_bins(
    confidences: FloatArray, correct_mask: BoolArray
) -> tuple[ConfidenceBin, ...]:
    """Return the non-empty bins of the reliability diagram."""
    bin_indices = assign_confidence_bins(confidences)
    bin_masks = (bin_indices == bin_index for bin_index in np.unique(bin_indices))
    return tuple(
        ConfidenceBin(
            images=int(mask.sum()),
            confidence=float(confidences[mask].mean()),
            accuracy=float(correct_mask[mask].mean()),
        )
        for mask in bin_masks
    )


def compute_risk_coverage(
    confidences: FloatArray, correct_mask: BoolArray
) -> tuple[RiskPoint, ...]:
    """Return the risk-coverage curve, from the highest threshold down."""
    if not len(correct_mask):
        return ()
    points = []
    for threshold in np.unique(np.quantile(confidences, 1 - _COVERAGE_STEPS, method="lower"))[::-1]:
        accepted_mask = confidences >= threshold
        risk = np.mean(~correct_mask[accepted_mask])
        points.append(RiskPoint(float(threshold), float(accepted_mask.mean()), float(risk)))
    return tuple(points)
