"""The interface between pixels and rays.

Rays are in the camera frame: x right, y down, z along the optical axis. `image_size` is width and
height, and broadcasts against `pixels`, so one model serves images of several resolutions.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from signtree.core.arrays import FloatArray


@dataclass(frozen=True)
class CameraModel:
    """Base class of the projections. A subclass ignores the fields that it has no use for.

    Attributes:
        focal_length_diagonals: Focal length at the image centre, divided by the image diagonal.
        distortion: Barrel distortion, from 0 (pinhole) to 1 (equidistant fisheye).
    """

    focal_length_diagonals: float = 0.5
    distortion: float = 0.0

    # Whether the image covers the full sphere, with its left and right edges meeting at a seam.
    IS_PANORAMIC: ClassVar[bool] = False
    # Calibration priors: the model's probability, and the mean and sigma of its parameters.
    PRIOR_PROBABILITY: ClassVar[float]
    FIELD_OF_VIEW_PRIOR_DEG: ClassVar[float]
    DISTORTION_PRIOR: ClassVar[tuple[float, float]] = (0.0, 0.0)

    def pixels_to_rays(self, pixels: FloatArray, image_size: FloatArray) -> FloatArray:
        """Return unit rays, shape (..., 3), for `pixels` of shape (..., 2)."""
        raise NotImplementedError

    def rays_to_pixels(self, rays: FloatArray, image_size: FloatArray) -> FloatArray:
        """Return finite pixel coordinates for `rays` of any length, also outside the image."""
        raise NotImplementedError

    def subtract_pixels(
        self, first: FloatArray, second: FloatArray, image_size: FloatArray
    ) -> FloatArray:
        """Return `first - second`, across the seam where that is shorter."""
        difference = first - second
        if self.IS_PANORAMIC:
            width = image_size[..., 0]
            difference[..., 0] = (difference[..., 0] + width / 2) % width - width / 2
        return difference

    def compute_field_of_view_deg(self, image_size: FloatArray) -> float:
        """Return the horizontal field of view."""
        x, _, z = self.pixels_to_rays(image_size * [1, 0.5], image_size)
        return float(2 * np.degrees(np.arctan2(abs(x), z)))

    def fit_focal_length(self, field_of_view_deg: float, image_size: FloatArray) -> float:
        """Return the `focal_length_diagonals` that gives this horizontal field of view."""
        angle = np.radians(field_of_view_deg / 2)
        edge_x = self.rays_to_pixels(np.array([np.sin(angle), 0, np.cos(angle)]), image_size)[0]
        half_width = image_size[0] / 2
        return float(self.focal_length_diagonals * half_width / (edge_x - half_width))

    def _get_focal_length_px(self, image_size: FloatArray) -> FloatArray:
        diagonal = np.hypot(image_size[..., :1], image_size[..., 1:])
        return np.asarray(self.focal_length_diagonals * diagonal)


def compute_edge_rays(
    model: CameraModel, boxes: FloatArray, image_size: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the unit rays through the midpoints of each box's top and bottom edges."""
    center_x = (boxes[..., 0] + boxes[..., 2]) / 2
    top = model.pixels_to_rays(np.stack([center_x, boxes[..., 1]], axis=-1), image_size)
    bottom = model.pixels_to_rays(np.stack([center_x, boxes[..., 3]], axis=-1), image_size)
    return top, bottom
