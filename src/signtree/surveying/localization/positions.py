"""From a sign's fit to the position that a record states."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import IntArray
from signtree.geometry.geodesy import compute_bearing, enu_to_lon_lat
from signtree.inventory.records import Position
from signtree.surveying.localization.calibration import Calibration, Parameter
from signtree.surveying.localization.observations import Observations
from signtree.surveying.localization.solver import LOG_SIZE_SIGMA
from signtree.surveying.localization.triangulation import SignFit

# A sign is triangulated if its views reduce the size prior's sigma to this fraction.
_TRIANGULATED_SIGMA_FRACTION = 0.6
# The least assumed distance of a sign that cannot be localised.
_MIN_ASSUMED_RANGE_M = 20.0


@dataclass(frozen=True)
class SignLocation:
    position: Position | None = None
    facing_deg: float | None = None
    lateral_offset_m: float = 0.0


def locate_from_fit(observations: Observations, fit: SignFit, gps_error_m: float) -> SignLocation:
    nearest = fit.ranges_m.argmin()
    row = fit.views[nearest]
    # Views that disagree more than the noise model allows widen the uncertainty.
    inflation = max(1, fit.cost / (3 * len(fit.views) - 1))
    pose_variance = observations.poses.position_sigmas_m[row] ** 2
    fit_variance = max(np.trace(fit.covariance[:2, :2]) - pose_variance, 0)
    variance = (
        inflation * fit_variance
        + max(pose_variance, gps_error_m**2)
        + (observations.clock_sigma_s * _get_max_speed_mps(observations, fit.views)) ** 2
    )
    is_triangulated = fit.log_size_sigma < _TRIANGULATED_SIGMA_FRACTION * LOG_SIZE_SIGMA
    longitude, latitude = enu_to_lon_lat(fit.state[:2], fit.origin).tolist()
    method = "triangulated" if is_triangulated else "size"

    heading = math.radians(observations.poses.headings_deg[row])
    road = np.array([math.sin(heading), math.cos(heading)])
    if road @ fit.facing > 0:
        road = -road
    offset_m = fit.state[:2] - fit.camera_positions_m[nearest]
    return SignLocation(
        Position(longitude, latitude, method, math.sqrt(variance)),
        float(compute_bearing(fit.facing)),
        float(offset_m @ [road[1], -road[0]]),
    )


def locate_at_camera(
    observations: Observations, rows: IntArray, calibration: Calibration, gps_error_m: float
) -> SignLocation:
    """Return the camera's position at the largest box, with the sign's range as uncertainty."""
    if not len(rows):
        return SignLocation()
    row = rows[observations.heights_px[rows].argmax()]
    x1, y1, x2, y2 = observations.boxes[row]
    pixels = np.array([[x1 + x2, 2 * y1], [x1 + x2, 2 * y2]]) / 2
    top, bottom = calibration.model.pixels_to_rays(pixels, observations.image_sizes[row])
    size_m = math.exp(calibration.values[Parameter.LOG_SIGN_SIZE])
    uncertainty_m = math.hypot(
        max(size_m / float(np.linalg.norm(top - bottom)), _MIN_ASSUMED_RANGE_M),
        max(observations.poses.position_sigmas_m[row], gps_error_m),
        observations.clock_sigma_s * _get_max_speed_mps(observations, rows),
    )
    longitude, latitude = observations.poses.lon_lat[row].tolist()
    facing_deg = (observations.poses.headings_deg[row] + calibration.mount_yaw_deg + 180) % 360
    return SignLocation(
        Position(longitude, latitude, "camera", uncertainty_m),
        float(facing_deg) if math.isfinite(facing_deg) else None,
    )


def _get_max_speed_mps(observations: Observations, rows: IntArray) -> float:
    return float(np.abs(np.nan_to_num(observations.poses.speeds_mps[rows])).max())
