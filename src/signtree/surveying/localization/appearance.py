"""Whether two tracks may show one sign, judging by class and appearance alone."""

from __future__ import annotations

import math

import numpy as np
from PIL import Image

from signtree.core.arrays import ByteArray, FloatArray
from signtree.geometry.boxes import get_longer_sides
from signtree.surveying.localization.pixel_track import PixelTrack

_THUMBNAIL_SIDE = 8
# Left out on each side of a crop, since the background changes with the viewpoint.
_BORDER_FRACTION = 0.2
_CHROMA_WEIGHT = 3.0
# Below this box size, a label may be wrong however confident it is.
_READABLE_SIDE_PX = 28
# Costs are in units of chi-square.
_UNLABELLED_COST = 2.0
_MISREAD_COST = 10.0
_APPEARANCE_COST = 20.0
# About half of the far and near crops of one sign are this similar, and few of two classes.
_MATCHING_SIMILARITY = 0.6
_UNKNOWN_SIMILARITY = 0.1


def compute_appearance(crop: ByteArray) -> FloatArray:
    """Return a unit feature vector of an RGB crop, invariant to size, exposure and colour cast."""
    image = Image.fromarray(crop)
    left, top = _BORDER_FRACTION * image.width, _BORDER_FRACTION * image.height
    center = (left, top, image.width - left, image.height - top)
    thumbnail = image.resize((_THUMBNAIL_SIDE,) * 2, Image.Resampling.BILINEAR, box=center)
    pixels = np.asarray(thumbnail, dtype=np.float32)
    pixels = pixels - pixels.mean(axis=(0, 1))
    luma = pixels.mean(axis=2, keepdims=True)
    features = np.ravel(luma + _CHROMA_WEIGHT * (pixels - luma))
    return features / max(float(np.linalg.norm(features)), 1e-6)


def compute_class_cost(first: PixelTrack, second: PixelTrack) -> float:
    """Return the cost of joining two tracks: 0 for one class, infinity if both rule it out."""
    if first.class_key == second.class_key:
        return 0.0
    cost = _UNLABELLED_COST
    if first.is_labelled and second.is_labelled:
        if min(get_longer_sides(t.boxes).max() for t in (first, second)) >= _READABLE_SIDE_PX:
            return math.inf
        cost = _MISREAD_COST
    similarity = _UNKNOWN_SIMILARITY
    if first.appearance is not None and second.appearance is not None:
        similarity = float(first.appearance @ second.appearance)
    return cost + _APPEARANCE_COST * max(_MATCHING_SIMILARITY - similarity, 0)
