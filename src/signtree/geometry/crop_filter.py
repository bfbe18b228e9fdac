"""Rejects crops with an outlying aspect ratio, or too few pixels to classify."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray
from signtree.core.errors import SigntreeError

FilterName = Literal["none", "shape", "size", "both"]
FILTER_NAMES: tuple[FilterName, ...] = get_args(FilterName)
# The limits in the hierarchical CNN paper, which introduced these filters.
PAPER_ASPECT_RANGE = (0.77, 1.38)
MIN_SIDE = 15
# If most crops are square the quartiles coincide, and any other crop would be an outlier.
_MIN_INTERQUARTILE_RANGE = 0.04


def fit_aspect_range(sizes: FloatArray) -> tuple[float, float]:
    """Return Tukey's fences of width / height. `sizes` has shape (crop_count, 2)."""
    lower_quartile, upper_quartile = np.quantile(sizes[:, 0] / sizes[:, 1], [0.25, 0.75]).tolist()
    margin = 1.5 * max(upper_quartile - lower_quartile, _MIN_INTERQUARTILE_RANGE)
    return max(0.0, lower_quartile - margin), upper_quartile + margin


@dataclass(frozen=True)
class CropFilter:
    """A filter on crop sizes. Its methods take widths and heights, shape (crop_count, 2).

    Attributes:
        name: Which of the two tests are active.
        aspect_range: The range of width / height that the "shape" test accepts.
        min_side: The length in pixels that the "size" test requires of the longer side.
    """

    name: FilterName = "none"
    aspect_range: tuple[float, float] = PAPER_ASPECT_RANGE
    min_side: int = MIN_SIDE

    def __post_init__(self) -> None:
        if self.name not in FILTER_NAMES:
            remedy = f"Use one of {', '.join(FILTER_NAMES)}"
            raise SigntreeError("filter", f"is {self.name!r}", remedy)

    def is_too_small(self, sizes: FloatArray) -> BoolArray:
        return np.asarray((sizes.max(axis=1) < self.min_side) & (self.name in ("size", "both")))

    def is_aspect_outlier(self, sizes: FloatArray) -> BoolArray:
        aspects = sizes[:, 0] / sizes[:, 1]
        is_outside = (aspects < self.aspect_range[0]) | (aspects > self.aspect_range[1])
        return np.asarray(is_outside & (self.name in ("shape", "both")))

    def compute_keep_mask(self, sizes: FloatArray) -> BoolArray:
        return ~(self.is_too_small(sizes) | self.is_aspect_outlier(sizes))
