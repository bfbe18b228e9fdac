"""Filters and run-length helpers for time series."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from signtree.core.arrays import BoolArray, FloatArray


def compute_rolling_median(values: FloatArray, radius: int) -> FloatArray:
    """Return the median of `2 * radius + 1` rows around each row, mirrored at both ends."""
    if not len(values):
        return values
    padded = np.pad(values, [(radius, radius)] + [(0, 0)] * (values.ndim - 1), mode="reflect")
    return np.asarray(np.median(sliding_window_view(padded, 2 * radius + 1, axis=0), axis=-1))


def find_runs(is_set: BoolArray) -> list[tuple[int, int]]:
    """Return the start and exclusive end of each run of True values."""
    edges = np.flatnonzero(np.diff(is_set, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def accumulate_steps(steps: FloatArray) -> FloatArray:
    """Return the cumulative sum, starting with a row of zeros."""
    return np.concatenate([np.zeros((1, *steps.shape[1:])), np.cumsum(steps, axis=0)])


def compute_midpoints(values: FloatArray) -> FloatArray:
    return (values[1:] + values[:-1]) / 2


def wrap_radians(angles_rad: FloatArray, period: float = 2 * np.pi) -> FloatArray:
    return np.asarray((angles_rad + period / 2) % period - period / 2)


def compute_lengths(vectors: FloatArray) -> FloatArray:
    return np.asarray(np.hypot(vectors[..., 0], vectors[..., 1]))


def compute_courses(vectors: FloatArray) -> FloatArray:
    """Return the compass direction of east and north components, in radians."""
    return np.asarray(np.arctan2(vectors[..., 0], vectors[..., 1]))
