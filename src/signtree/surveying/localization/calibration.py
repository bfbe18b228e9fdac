"""The parameters that all signs of a recording share."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.geometry.cameras import CAMERA_MODELS, CameraModel
from signtree.geometry.geodesy import wrap_degrees


class Parameter(IntEnum):
    """Indices into `Calibration.values`. Angles are in radians."""

    LOG_FOCAL_LENGTH = 0  # in image diagonals
    DISTORTION = 1
    YAW = 2  # clockwise from the vehicle's heading
    PITCH = 3  # upwards
    ROLL = 4
    FORWARD_OFFSET_M = 5  # from the GPS antenna to the camera
    LOG_SIGN_SIZE = 6  # the median height of the recording's signs, in metres


@dataclass(frozen=True, eq=False)
class Calibration:
    """A Gaussian over the parameters: a prior, or the result of bundle adjustment.

    Attributes:
        projection: A key of `CAMERA_MODELS`.
        covariance: Of `values`; zero for fixed parameters.
        fixed_field_of_view_deg: If set, it determines the focal length.
        sign_count: How many signs, each seen from several positions, it was fitted to.
    """

    projection: str
    image_size: FloatArray
    values: FloatArray
    covariance: FloatArray
    fixed_field_of_view_deg: float | None = None
    sign_count: int = 0

    @cached_property
    def model(self) -> CameraModel:
        focal_length = math.exp(self.values[Parameter.LOG_FOCAL_LENGTH])
        model = CAMERA_MODELS[self.projection](focal_length, self.values[Parameter.DISTORTION])
        if self.fixed_field_of_view_deg is None:
            return model
        focal_length = model.fit_focal_length(self.fixed_field_of_view_deg, self.image_size)
        return replace(model, focal_length_diagonals=focal_length)

    @cached_property
    def rotation(self) -> FloatArray:
        """The matrix from the vehicle frame (right, down, forward) to the camera frame."""
        angles = self.values[[Parameter.YAW, Parameter.PITCH, Parameter.ROLL]]
        cos_yaw, cos_pitch, cos_roll = np.cos(angles)
        sin_yaw, sin_pitch, sin_roll = np.sin(angles)
        yaw = np.array([[cos_yaw, 0, -sin_yaw], [0, 1, 0], [sin_yaw, 0, cos_yaw]])
        pitch = np.array([[1, 0, 0], [0, cos_pitch, sin_pitch], [0, -sin_pitch, cos_pitch]])
        roll = np.array([[cos_roll, sin_roll, 0], [-sin_roll, cos_roll, 0], [0, 0, 1]])
        return np.asarray(roll @ pitch @ yaw)

    @property
    def field_of_view_deg(self) -> float:
        return self.model.compute_field_of_view_deg(self.image_size)

    @property
    def mount_yaw_deg(self) -> float:
        return float(wrap_degrees(math.degrees(self.values[Parameter.YAW])))

    @property
    def description(self) -> str:
        """One line for the survey's report."""
        source = {0: "assumed", 1: "fitted to 1 sign"}.get(
            self.sign_count, f"fitted to {self.sign_count} signs"
        )
        return (
            f"{self.projection}, field of view {self.field_of_view_deg:.0f} degrees, "
            f"direction {round(self.mount_yaw_deg)} degrees ({source})"
        )

    def get_sigma(self, parameter: Parameter) -> float:
        return math.sqrt(self.covariance[parameter, parameter])
