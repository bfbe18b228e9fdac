"""The projection of stitched 360-degree photos and video."""

from __future__ import annotations

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.geometry.cameras.base import CameraModel


class EquirectangularCamera(CameraModel):
    """Columns are azimuth, with the seam behind the camera, and rows are elevation.

    Pixels are square, so a panorama cropped equally at the top and bottom also fits.
    """

    IS_PANORAMIC = True
    PRIOR_PROBABILITY = 0.5
    FIELD_OF_VIEW_PRIOR_DEG = 360.0

    def pixels_to_rays(self, pixels: FloatArray, image_size: FloatArray) -> FloatArray:
        angles = (pixels - image_size / 2) / image_size[..., :1] * 2 * np.pi
        azimuth = angles[..., 0]
        depression = angles[..., 1]
        horizontal = np.cos(depression)
        return np.stack(
            [horizontal * np.sin(azimuth), np.sin(depression), horizontal * np.cos(azimuth)],
            axis=-1,
        )

    def rays_to_pixels(self, rays: FloatArray, image_size: FloatArray) -> FloatArray:
        azimuth = np.arctan2(rays[..., 0], rays[..., 2])
        depression = np.arctan2(rays[..., 1], np.hypot(rays[..., 0], rays[..., 2]))
        angles = np.stack([azimuth, depression], axis=-1)
        return np.asarray(angles / (2 * np.pi) * image_size[..., :1] + image_size / 2)
