"""The vehicle's pose as a function of recording time."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray
from signtree.geometry.geodesy import wrap_degrees


@dataclass(frozen=True, eq=False)
class Poses:
    """One pose per row. Unknown values are NaN.

    Attributes:
        lon_lat: WGS 84 degrees, shape (n, 2).
        headings_deg: Where the vehicle's body points, also when reversing; clockwise from north.
            If `Trajectory.is_camera_heading`, where the camera points.
        speeds_mps: Negative when reversing, and exactly 0 when standing.
        position_sigmas_m: Root mean square distance from the true position. It includes the
            receiver's slowly varying bias, and excludes the clock's error.
        relative_sigmas_m: The part of `position_sigmas_m` that poses some seconds apart do not
            share: noise, and interpolation across gaps.
        heading_sigmas_deg: Standard error of `headings_deg`, correlated over some seconds.
    """

    lon_lat: FloatArray
    headings_deg: FloatArray
    speeds_mps: FloatArray
    position_sigmas_m: FloatArray
    relative_sigmas_m: FloatArray
    heading_sigmas_deg: FloatArray

    @property
    def is_standing(self) -> BoolArray:
        return np.asarray(self.speeds_mps == 0)


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Poses at increasing `times_s` (recording time), which are interpolated linearly.

    Longitudes and headings in `samples` are unwrapped. `is_camera_heading` means that the
    headings come from the photos' compass, so that no mount yaw must be added to them.
    """

    times_s: FloatArray
    samples: Poses
    is_camera_heading: bool = False

    def get_poses(self, times_s: FloatArray) -> Poses:
        poses = self.interpolate_samples(times_s)
        poses.lon_lat[..., 0] = wrap_degrees(poses.lon_lat[..., 0])
        return replace(poses, headings_deg=poses.headings_deg % 360)

    def interpolate_samples(self, times_s: FloatArray) -> Poses:
        """Like `get_poses`, but with unwrapped longitudes and headings."""

        def interpolate_values(values: FloatArray) -> FloatArray:
            if values.ndim > 1:
                return np.stack([interpolate_values(column) for column in values.T], axis=-1)
            return np.asarray(np.interp(times_s, self.times_s, values, np.nan, np.nan))

        return Poses(
            **{name: interpolate_values(values) for name, values in vars(self.samples).items()}
        )


@dataclass(frozen=True)
class MotionCalibration:
    """What the optical flow shows of the camera. An unobserved value is None.

    Attributes:
        projection: The camera model that the other values refer to.
        focal_length_diagonals: Focal length at the image centre, in image diagonals.
        focal_length_log_sigma: Standard error of the focal length's natural logarithm.
        mount_yaw_deg: The optical axis, clockwise from the vehicle's forward direction.
        mount_pitch_deg: The optical axis, upwards from the direction of travel.
    """

    projection: str | None = None
    focal_length_diagonals: float | None = None
    focal_length_log_sigma: float | None = None
    mount_yaw_deg: float | None = None
    mount_yaw_sigma_deg: float | None = None
    mount_pitch_deg: float | None = None


@dataclass(frozen=True, eq=False)
class TrajectoryEstimate:
    """A recording's trajectory and clock.

    Attributes:
        start_utc_s: The UTC time of the first frame, with any correction.
        clock_sigma_s: Standard error of `start_utc_s` relative to the track. It moves every
            position along the road by this times the speed.
        distance_m: Distance driven during the recording, without the wander while standing.
        messages: Assumptions, corrections and what could not be determined.
        time_lapse_factor: Set if the images show a time-lapse that the recording's times do not
            allow for. The trajectory is then unknown throughout.
    """

    trajectory: Trajectory
    start_utc_s: float
    clock_description: str
    clock_sigma_s: float
    distance_m: float
    calibration: MotionCalibration = MotionCalibration()
    messages: tuple[str, ...] = ()
    time_lapse_factor: int | None = None
