"""The vehicle's heading: the images' yaw over seconds, tied to the path's direction over longer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray
from signtree.surveying.motion.least_squares import ChainProblem
from signtree.surveying.motion.odometry import OdometrySteps
from signtree.surveying.motion.positions import Path
from signtree.surveying.motion.signals import (
    accumulate_steps,
    compute_courses,
    compute_lengths,
    compute_midpoints,
    wrap_radians,
)

# The state: heading; the true path's offset to the right of the smoothed one; the relative error
# of the images' yaw, from a wrong focal length; their yaw drift per unit of parallax; and the
# error of `_LEVER_ARM_M`.
_HEADING, _OFFSET, _SCALE, _DRIFT, _LEVER, _NEXT = range(6)
# How far the antenna is ahead of the rear axle. It slips sideways by this times the yaw.
_LEVER_ARM_M = 1.2
_LEVER_ARM_SIGMA_M = 0.9
_DRIFT_SIGMA_RAD = 0.005
_YAW_RELATIVE_DENSITY = 0.02
# Without images, the heading's random walk in radians per square root of a metre.
_HEADING_WALK_RAD = 0.012
# The receiver's bias changes by this fraction of `gps_error_m` per square root of a second.
_BIAS_WALK_FRACTION = 0.07
_RECEIVER_LAG_S = 0.2
_MIN_TRAVEL_M = 3.0
_MISMATCH_STRETCH_M = 10.0


@dataclass(frozen=True, eq=False)
class Headings:
    """Unwrapped headings at a path's nodes.

    Attributes:
        side_slips_m: How far the antenna moves to the right of the heading in each step.
        yaw_scale: The true yaw divided by the images'.
        mismatch_rad: Root mean square angle between the heading and the path's direction,
            where there are images.
    """

    headings_rad: FloatArray
    sigmas_rad: FloatArray
    side_slips_m: FloatArray
    yaw_scale: float
    yaw_scale_sigma: float
    mismatch_rad: float


def estimate_headings(
    path: Path,
    directions: FloatArray,
    is_standing: BoolArray,
    is_gap: BoolArray,
    steps: OdometrySteps,
    gps_error_m: float,
    scale_sigma: float,
) -> Headings | None:
    """Return None if the vehicle does not move far enough to show a direction.

    `scale_sigma` is the prior on the relative error of the images' yaw. The other arrays have one
    value per step between nodes.
    """
    intervals_s = np.diff(path.times_s)
    steps_m = np.diff(path.points_m, axis=0) * ~is_standing[:, None]
    lengths_m = compute_lengths(steps_m)
    # Across a gap, the interpolated path says nothing that the images do not show better.
    is_used = ~is_standing & ~(is_gap & steps.is_valid)
    min_speed_mps = min(1.5, 0.5 * np.quantile(lengths_m / intervals_s, 0.9))
    is_reliable = is_used & (lengths_m > min_speed_mps * intervals_s)
    if not is_reliable.any() or compute_lengths(np.ptp(path.points_m, axis=0)) < _MIN_TRAVEL_M:
        return None
    courses_rad = compute_courses(steps_m * directions[:, None])
    yaws_rad = accumulate_steps(steps.yaws_rad)
    distances_m = accumulate_steps(lengths_m + 1e-9)
    offsets_rad = np.unwrap((courses_rad - compute_midpoints(yaws_rad))[is_reliable])
    headings_rad: FloatArray = yaws_rad + np.interp(
        distances_m, compute_midpoints(distances_m)[is_reliable], offsets_rad
    )
    signed_lengths_m = lengths_m * directions
    fix_interval_s = np.maximum(1, (path.sigmas_m / path.velocity_sigmas_mps)[1:])
    offset_sigmas_m = path.sigmas_m[1:] * np.sqrt(np.maximum(fix_interval_s / intervals_s, 1))
    # Without images, a path that lags in a turn is still the best evidence of the heading.
    turn_offsets_m = 0.3 + _RECEIVER_LAG_S * lengths_m / intervals_s
    turn_offsets_m *= np.where(steps.is_valid, 1, 0.3)
    # Multipath makes the bias change faster at low speed.
    bias_walks_m = _BIAS_WALK_FRACTION * gps_error_m * np.where(lengths_m < 3 * intervals_s, 3, 1)
    outlier_factors: FloatArray = np.ones(len(intervals_s))
    for _ in range(2):
        turns_rad = np.diff(headings_rad)
        references_rad = compute_midpoints(headings_rad)
        courses_rad = references_rad + wrap_radians(courses_rad - references_rad)
        turn_sigmas_rad = np.abs(turns_rad) / np.sqrt(np.minimum(intervals_s, 1))
        problem = ChainProblem(len(path.times_s), _NEXT)
        turn = {_NEXT + _HEADING: 1.0, _HEADING: -1.0}
        image_sigmas_rad = np.sqrt(
            steps.yaw_variances + (_YAW_RELATIVE_DENSITY * turn_sigmas_rad) ** 2
        )
        walk_sigmas_rad = np.hypot(_HEADING_WALK_RAD * np.sqrt(lengths_m), 0.7 * turn_sigmas_rad)
        problem.add_equations(
            {**turn, _SCALE: -steps.yaws_rad, _DRIFT: -np.abs(steps.parallaxes)},
            steps.yaws_rad * ~is_standing,
            1e-4 + ~is_standing * np.where(steps.is_valid, image_sigmas_rad, walk_sigmas_rad),
        )
        # The offset grows by the distance times the angle between heading and path, plus slip.
        lateral_sigmas_m = np.hypot(
            np.sqrt(intervals_s) * (bias_walks_m + 0.02),
            turn_sigmas_rad * turn_offsets_m,
        )
        problem.add_equations(
            {
                _NEXT + _OFFSET: 1.0,
                _OFFSET: -1.0,
                _HEADING: _LEVER_ARM_M - signed_lengths_m / 2,
                _NEXT + _HEADING: -_LEVER_ARM_M - signed_lengths_m / 2,
                _LEVER: -turns_rad,
            },
            -signed_lengths_m * courses_rad,
            np.where(is_used, lateral_sigmas_m * outlier_factors, 1e2),
        )
        problem.add_equations({_OFFSET: 1.0}, 0, offset_sigmas_m)
        for index, sigma, walk in (
            (_SCALE, scale_sigma, 1e-4),
            (_DRIFT, _DRIFT_SIGMA_RAD, 4e-4),
            (_LEVER, _LEVER_ARM_SIGMA_M, 0.02),
        ):
            problem.add_equations({_NEXT + index: 1.0, index: -1.0}, 0, walk * np.sqrt(intervals_s))
            problem.add_equations({index: 1.0}, 0, sigma * np.sqrt(len(intervals_s)))
        states, covariances = problem.solve_states()
        headings_rad = states[:, _HEADING]
        mismatches_rad = wrap_radians(compute_midpoints(headings_rad) - courses_rad)
        side_slips_m = (_LEVER_ARM_M + states[1:, _LEVER]) * np.diff(headings_rad)
        lateral_errors_m = signed_lengths_m * mismatches_rad + side_slips_m
        outlier_factors = np.sqrt(1 + (lateral_errors_m / intervals_s) ** 2)
    middle = len(states) // 2
    lags_rad = _RECEIVER_LAG_S * np.diff(headings_rad) / intervals_s * ~steps.is_valid
    return Headings(
        headings_rad=headings_rad,
        sigmas_rad=np.sqrt(covariances[:, _HEADING, _HEADING] + np.append(0, lags_rad) ** 2),
        side_slips_m=side_slips_m,
        yaw_scale=1 + float(states[middle, _SCALE]),
        yaw_scale_sigma=float(np.sqrt(covariances[middle, _SCALE, _SCALE])),
        mismatch_rad=_measure_mismatch(mismatches_rad, lengths_m * is_reliable * steps.is_valid),
    )


def _measure_mismatch(mismatches_rad: FloatArray, lengths_m: FloatArray) -> float:
    """Average over stretches first, in which a pedestrian's noisy course cancels."""
    stretches = (lengths_m.cumsum() / _MISMATCH_STRETCH_M).astype(int)
    along_m = np.bincount(stretches, lengths_m * np.cos(mismatches_rad))
    across_m = np.bincount(stretches, lengths_m * np.sin(mismatches_rad))
    weights = np.bincount(stretches, lengths_m) + 1e-9
    return float(np.sqrt(np.average(np.arctan2(across_m, along_m) ** 2, weights=weights)))
