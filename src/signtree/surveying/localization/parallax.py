"""Checks that compare the camera's travel with the parallax in the images.

The offset from the camera to a static sign, in sign heights, changes by the distance travelled
divided by that height. Too little change means that the sign travels with the traffic; too much,
that the footage is a time-lapse. Only lengths are compared, so the heading and the mount yaw do
not matter.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from signtree.core.arrays import FloatArray, IntArray
from signtree.surveying.localization.calibration import Calibration, Parameter
from signtree.surveying.localization.noise import compute_height_sigmas
from signtree.surveying.localization.observations import Observations, make_view_batch
from signtree.surveying.localization.reprojection import compute_sign_offsets

_MIN_VIEW_COUNT = 4
_MIN_TRAVEL_M = 15.0
_MIN_SIGMAS = 4.0
# No static sign is this tall, even allowing for an error in the focal length.
_MAX_STATIC_SIZE_M = 4.0
# A smaller factor may be due to small signs and a wide lens.
_MIN_TIME_LAPSE_FACTOR = 4.0
_MIN_DRIVING_SPEED_MPS = 2.0


def detect_moving_sign(
    observations: Observations, rows: IntArray, calibration: Calibration
) -> bool:
    """Return whether the camera travelled much farther than the boxes allow for a static sign."""
    if len(rows) < _MIN_VIEW_COUNT:
        return False
    views = observations.select_views(rows)
    positions_m, offsets, noise = _measure_views(observations, views, calibration)
    travel_m = _compute_extent(positions_m, 70)
    speed_mps = np.median(np.abs(np.nan_to_num(observations.poses.speeds_mps[views])))
    sigma_m = math.hypot(
        np.median(observations.poses.position_sigmas_m[views]),
        observations.clock_sigma_s * speed_mps,
    )
    if travel_m < max(_MIN_TRAVEL_M, _MIN_SIGMAS * sigma_m):
        return False
    all_offsets = _measure_views(observations, rows, calibration)[1]
    change = max(_compute_extent(offsets, 85), _compute_extent(all_offsets, 90))
    return travel_m > _MAX_STATIC_SIZE_M * math.hypot(change, noise)


def estimate_time_lapse_factor(
    observations: Observations, signs: Iterable[IntArray], calibration: Calibration
) -> float | None:
    """Return how much faster most signs approach than the GPS track allows, if implausibly so."""
    size_m = math.exp(calibration.values[Parameter.LOG_SIGN_SIZE])
    factors = []
    for rows in signs:
        speeds_mps = np.abs(observations.poses.speeds_mps[rows])
        if len(rows) >= _MIN_VIEW_COUNT - 1 and speeds_mps.min() > _MIN_DRIVING_SPEED_MPS:
            positions_m, offsets, noise = _measure_views(observations, rows, calibration)
            change = _compute_extent(offsets, 70)
            if change > 2 * noise:
                factors.append(size_m * change / max(_compute_extent(positions_m, 70), 1e-3))
    if factors and np.percentile(factors, 25) > _MIN_TIME_LAPSE_FACTOR:
        return float(np.median(factors))
    return None


def _measure_views(
    observations: Observations, rows: IntArray, calibration: Calibration
) -> tuple[FloatArray, FloatArray, float]:
    """Return the camera's positions, the horizontal offsets to the sign, and their noise."""
    batch = make_view_batch(observations, [rows])
    offsets = compute_sign_offsets(batch, calibration)[0, :, :2]
    noise = np.median(np.linalg.norm(offsets, axis=1) * compute_height_sigmas(batch.boxes[0]))
    return batch.positions_m[0], offsets, float(noise)


def _compute_extent(points: FloatArray, percentile: float) -> float:
    """Return the diameter around the median that holds this percentage of `points`."""
    distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    return 2 * float(np.percentile(distances, percentile, method="lower"))
