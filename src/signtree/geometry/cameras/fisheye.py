"""The wide-angle and fisheye lenses of dashcams and action cameras."""

from __future__ import annotations

import math

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.geometry.cameras.base import CameraModel

# Keeps the tangent's argument below its pole at pi / 2.
_MAX_SCALED_ANGLE = 1.52


class FisheyeCamera(CameraModel):
    """Maps a ray at angle `a` from the optical axis to the radius `f tan(k a) / k`.

    `k` is `sqrt(1 - distortion)`, so a `distortion` of 0 is a pinhole, 0.75 is stereographic and
    1 is equidistant.
    """

    PRIOR_PROBABILITY = 0.2
    FIELD_OF_VIEW_PRIOR_DEG = 120.0
    DISTORTION_PRIOR = (0.85, 0.25)

    def pixels_to_rays(self, pixels: FloatArray, image_size: FloatArray) -> FloatArray:
        xy = (pixels - image_size / 2) / self._get_focal_length_px(image_size)
        radius = np.maximum(np.hypot(xy[..., :1], xy[..., 1:]), 1e-12)
        scale = self._get_angle_scale()
        angle = np.minimum(np.arctan(scale * radius) / scale, np.pi)
        return np.concatenate([xy / radius * np.sin(angle), np.cos(angle)], axis=-1)

    def rays_to_pixels(self, rays: FloatArray, image_size: FloatArray) -> FloatArray:
        lateral = np.maximum(np.hypot(rays[..., :1], rays[..., 1:2]), 1e-12)
        scale = self._get_angle_scale()
        scaled_angle = np.minimum(scale * np.arctan2(lateral, rays[..., 2:]), _MAX_SCALED_ANGLE)
        xy = rays[..., :2] / lateral * np.tan(scaled_angle) / scale
        return np.asarray(xy * self._get_focal_length_px(image_size) + image_size / 2)

    def _get_angle_scale(self) -> float:
        return math.sqrt(max(1 - self.distortion, 1e-8))
