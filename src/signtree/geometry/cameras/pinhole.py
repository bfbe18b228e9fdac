"""The rectilinear projection of phones and most compact cameras."""

from __future__ import annotations

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.geometry.cameras.base import CameraModel

# Rays more than about 87 degrees off the axis are clamped, far outside any image.
_MIN_DEPTH_FRACTION = 0.05


class PinholeCamera(CameraModel):
    """Maps a ray at angle `a` from the optical axis to the radius `f tan(a)`."""

    PRIOR_PROBABILITY = 0.8
    FIELD_OF_VIEW_PRIOR_DEG = 75.0

    def pixels_to_rays(self, pixels: FloatArray, image_size: FloatArray) -> FloatArray:
        xy = (pixels - image_size / 2) / self._get_focal_length_px(image_size)
        rays = np.concatenate([xy, np.ones_like(xy[..., :1])], axis=-1)
        return np.asarray(rays / np.linalg.norm(rays, axis=-1, keepdims=True))

    def rays_to_pixels(self, rays: FloatArray, image_size: FloatArray) -> FloatArray:
        min_depth = _MIN_DEPTH_FRACTION * np.hypot(rays[..., :1], rays[..., 1:2]) + 1e-9
        xy = rays[..., :2] / np.maximum(rays[..., 2:], min_depth)
        return np.asarray(xy * self._get_focal_length_px(image_size) + image_size / 2)
