"""Bounding boxes in WGS 84."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray


class Bounds(NamedTuple):
    """A bounding box in degrees. If `west` exceeds `east`, it crosses the antimeridian."""

    west: float
    south: float
    east: float
    north: float


def compute_bounds(lon_lat: FloatArray) -> Bounds | None:
    """Return the bounding box of the rows of `lon_lat` that are not NaN, or None without one."""
    longitudes, latitudes = (column[~np.isnan(column)] for column in lon_lat.T)
    if not len(longitudes):
        return None
    edges = (longitudes.min(), latitudes.min(), longitudes.max(), latitudes.max())
    return Bounds(*map(float, edges))


def compute_overlap_mask(minima: FloatArray, maxima: FloatArray, bounds: Bounds) -> BoolArray:
    """Return which boxes intersect `bounds`. Their corners are longitude and latitude, (..., 2)."""
    combine = np.logical_or if bounds.west > bounds.east else np.logical_and
    is_in_longitude = combine(maxima[..., 0] >= bounds.west, minima[..., 0] <= bounds.east)
    is_in_latitude = (maxima[..., 1] >= bounds.south) & (minima[..., 1] <= bounds.north)
    return np.asarray(is_in_longitude & is_in_latitude)
