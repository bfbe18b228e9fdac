"""Priors on a camera's calibration, from metadata or from image motion."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class CameraHints:
    """Starting values that self-calibration may correct. None means unknown.

    Attributes:
        projection: A key of `CAMERA_MODELS`.
        field_of_view_deg: Horizontal field of view of the upright image.
        focal_length_diagonals: Focal length divided by the image diagonal. It takes precedence
            over `field_of_view_deg`.
        mount_yaw_deg: Optical axis, clockwise from the vehicle's forward direction.
        focal_length_relative_sigma: Standard error of the log focal length.
        mount_yaw_sigma_deg: Standard error of `mount_yaw_deg`.
    """

    projection: str | None = None
    field_of_view_deg: float | None = None
    focal_length_diagonals: float | None = None
    mount_yaw_deg: float | None = None
    focal_length_relative_sigma: float = 0.1
    mount_yaw_sigma_deg: float = 10.0
