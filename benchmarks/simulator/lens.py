"""Projections for rendering. They share no code with the camera models under test."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Lens:
    """Rays are (right, down, forward). `projection` is pinhole, fisheye or equirectangular."""

    projection: str = "pinhole"
    field_of_view_deg: float = 70.0
    size: tuple[int, int] = (640, 360)

    @property
    def focal_length_px(self) -> float:
        half_angle = np.radians(self.field_of_view_deg / 2)
        half_width = np.tan(half_angle) if self.projection == "pinhole" else half_angle
        return float(self.size[0] / 2 / half_width)

    def to_rays(self, pixels: np.ndarray) -> np.ndarray:
        x, y = np.moveaxis(pixels - np.divide(self.size, 2), -1, 0) / self.focal_length_px
        if self.projection == "equirectangular":
            return np.stack([np.sin(x) * np.cos(y), np.sin(y), np.cos(x) * np.cos(y)], axis=-1)
        if self.projection == "fisheye":
            angles = np.hypot(x, y)
            scales = np.sinc(angles / np.pi)
            return np.stack([x * scales, y * scales, np.cos(angles)], axis=-1)
        return np.stack([x, y, np.ones_like(x)], axis=-1)

    def to_pixels(self, rays: np.ndarray) -> np.ndarray:
        """Return NaN for a ray that a pinhole or fisheye lens cannot image."""
        x, y, z = np.moveaxis(rays, -1, 0)
        if self.projection == "equirectangular":
            points = np.stack([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))], axis=-1)
        else:
            radii = np.hypot(x, y) + 1e-12
            angles = np.arctan2(radii, z)
            if self.projection == "pinhole":
                distances = np.where(angles < 1.4, np.tan(angles), np.nan)
            else:
                distances = np.where(angles < 2, angles, np.nan)
            points = rays[..., :2] * (distances / radii)[..., None]
        return points * self.focal_length_px + np.divide(self.size, 2)


PINHOLE = Lens()
FISHEYE = Lens("fisheye", 150.0, (1280, 720))
EQUIRECTANGULAR = Lens("equirectangular", 360.0, (2560, 1280))
