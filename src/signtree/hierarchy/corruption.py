"""Corrupted crops, on which an accurate classifier still confuses similar classes."""

from __future__ import annotations

import numpy as np
from PIL import Image

from signtree.core.arrays import ByteArray, IntArray
from signtree.media.preprocessing import resize_square

_SAMPLES_PER_CLASS = 96
_MIN_SIDE_PX = 6
_MAX_SIDE_PX = 10
# Radii of the occluded disc, as fractions of half the crop's side.
_MIN_RADIUS = 0.35
_MAX_RADIUS = 0.6
# The disc's edge fades over the reciprocal of this, in the same unit.
_EDGE_SLOPE = 8


def corrupt_crops(
    crops: ByteArray, labels: IntArray, rng: np.random.Generator
) -> tuple[ByteArray, IntArray]:
    """Sample equally many crops of each class; downsample half, and occlude the others' center.

    Downsampling alone leaves bold symbols readable, so that arrows would never be confused.

    Args:
        crops: RGB crops, shape (crop_count, size, size, 3).
        labels: The class index of each crop.
        rng: Source of the sampling and of each corruption's strength.

    Returns:
        The corrupted crops, at the size of `crops`, and their class indices.
    """
    indices_by_class = []
    for label in np.unique(labels):
        shuffled = rng.permutation(np.flatnonzero(labels == label))
        indices_by_class.append(np.resize(shuffled, _SAMPLES_PER_CLASS))
    indices = np.concatenate(indices_by_class)

    corrupted = []
    for sample_index, crop_index in enumerate(indices):
        if sample_index % 2:
            side_px = int(rng.integers(_MIN_SIDE_PX, _MAX_SIDE_PX + 1))
            corrupted.append(_reduce_resolution(crops[crop_index], side_px))
        else:
            radius = rng.uniform(_MIN_RADIUS, _MAX_RADIUS)
            corrupted.append(_occlude_center(crops[crop_index], radius))
    return np.stack(corrupted), labels[indices]


def _reduce_resolution(crop: ByteArray, side_px: int) -> ByteArray:
    downsampled = resize_square(Image.fromarray(crop), side_px)
    return resize_square(Image.fromarray(downsampled), len(crop))


def _occlude_center(crop: ByteArray, radius: float) -> ByteArray:
    """Fill a centered disc with its own mean color."""
    axis = np.linspace(-1, 1, len(crop))
    center_distances = np.hypot(axis[:, None], axis)
    mask = np.clip((radius - center_distances) * _EDGE_SLOPE + 0.5, 0, 1)[:, :, None]
    mean_color = (crop * mask).sum(axis=(0, 1)) / mask.sum()
    return np.asarray(crop + mask * (mean_color - crop), dtype=np.uint8)
