"""Fusing GPS fixes and visual odometry into poses."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray
from signtree.surveying.motion.calibration import FlowCamera
from signtree.surveying.motion.fixes import Fixes
from signtree.surveying.motion.flow_evidence import FlowEvidence
from signtree.surveying.motion.headings import Headings, estimate_headings
from signtree.surveying.motion.maneuvers import (
    DEFAULT_DEPTH_M,
    detect_directions,
    detect_standing,
    estimate_scene_depth,
)
from signtree.surveying.motion.odometry import OdometrySteps
from signtree.surveying.motion.positions import (
    MAX_EXTRAPOLATION_S,
    NODE_INTERVAL_S,
    Path,
    PositionSmoother,
    StepConstraints,
    choose_node_times,
)
from signtree.surveying.motion.signals import (
    accumulate_steps,
    compute_lengths,
    compute_midpoints,
    find_runs,
)
from signtree.surveying.motion.trajectory import Poses, Trajectory

_NOMINAL_SPEED_MPS = 10.0
_MIN_GAP_S = 2.5
# Without images, nothing is known between fixes further apart than both of these.
_MAX_BLIND_GAP_S = 10.0
_MAX_BLIND_GAP_M = 30.0
_MAX_DEAD_RECKONING_SIGMA_M = 15.0
# Beyond this, the images move too little for the speed: they show a dashboard or are frozen.
_MAX_DEPTH_M = 400.0
_MIN_EVIDENT_SPEED_MPS = 4.0
_MAX_ACCELERATION_MPS2 = 20.0
_MAX_MISMATCH_RAD = 0.3
# In smaller turns, the receiver's errors would pass for an error of the focal length.
_MIN_CALIBRATION_TURN_RAD = 0.5
_YAW_SCALE_RANGE = (0.3, 3.5)
# The relative error of a speed from parallax. The scene's depth stays wrong for many seconds.
_PARALLAX_SPEED_SIGMA = 0.8


@dataclass(frozen=True, eq=False)
class Fusion:
    """`camera` is None if the images were not used. `step_lengths_m` is between the samples."""

    trajectory: Trajectory
    step_lengths_m: FloatArray
    camera: FlowCamera | None
    messages: tuple[str, ...] = ()


def fuse_motion(fixes: Fixes, flow: FlowEvidence | None, gps_error_m: float) -> Fusion:
    """Smooth the fixes, find stops and reversals, estimate the heading, and smooth along it."""
    fix_interval_s = fixes.median_interval_s
    times_s = choose_node_times(fixes, max(NODE_INTERVAL_S, 0 if flow else fix_interval_s / 10))
    smoother = PositionSmoother(fixes, times_s)
    smoother.smooth_path()
    path = smoother.smooth_path()
    steps = _integrate_steps(flow, times_s)
    depth_m = estimate_scene_depth(path, steps) if flow else DEFAULT_DEPTH_M
    is_fast = compute_midpoints(path.speeds_mps)[steps.is_valid] > _MIN_EVIDENT_SPEED_MPS
    is_frozen = flow and flow.moving_fraction * len(is_fast) < 0.2 * is_fast.sum()
    if is_frozen or depth_m > _MAX_DEPTH_M:
        return fuse_motion(fixes, None, gps_error_m)
    gap_durations_s = fixes.get_gap_durations(compute_midpoints(times_s))
    is_gap = gap_durations_s > max(_MIN_GAP_S, 1.5 * fix_interval_s)
    is_standing = detect_standing(path, fixes, steps, depth_m, gps_error_m)
    if is_standing.any():
        path = smoother.smooth_path(is_standing)
    directions = detect_directions(path, is_standing, steps)

    def fit_headings() -> Headings | None:
        scale_sigma = flow.camera.focal_length_sigma if flow else 1.0
        return estimate_headings(
            path, directions, is_standing, is_gap, steps, gps_error_m, scale_sigma
        )

    has_turns = np.ptp(steps.yaws_rad.cumsum()) > _MIN_CALIBRATION_TURN_RAD
    headings = fit_headings()
    # A second round follows if the first focal length was far off.
    for _ in range(2):
        if flow is None or headings is None:
            break
        is_scale_plausible = _YAW_SCALE_RANGE[0] < headings.yaw_scale < _YAW_SCALE_RANGE[1]
        if headings.mismatch_rad > _MAX_MISMATCH_RAD or (has_turns and not is_scale_plausible):
            fusion = fuse_motion(fixes, None, gps_error_m)
            message = (
                "The turns in the images contradict the GPS track; headings come from the track"
            )
            return Fusion(fusion.trajectory, fusion.step_lengths_m, None, (message,))
        is_calibrated = flow.camera.is_focal_length_measured and abs(headings.yaw_scale - 1) < 0.05
        if is_calibrated or not has_turns:
            break
        flow = flow.calibrate_camera(headings)
        steps = _integrate_steps(flow, times_s)
        headings = fit_headings()
    if flow and headings:
        constraints = _build_constraints(path, headings, steps, is_gap & ~is_standing)
        path = smoother.smooth_path(is_standing, constraints)
    is_known = _find_known_nodes(path, fixes, steps)
    step_lengths_m = compute_lengths(np.diff(path.points_m, axis=0)) * ~is_standing
    samples = _build_poses(path, fixes, headings, directions * ~is_standing, is_known, gps_error_m)
    return Fusion(
        Trajectory(times_s, samples),
        step_lengths_m * (is_known[1:] & is_known[:-1]),
        flow.camera if flow else None,
    )


def fuse_untimed_fixes(fixes: Fixes, gps_error_m: float) -> Fusion:
    """Smooth fixes whose times give only their order, as if they were passed at one speed."""
    intervals_s = compute_lengths(np.diff(fixes.points_m, axis=0)) / _NOMINAL_SPEED_MPS
    times_s = accumulate_steps(intervals_s + 0.01)
    fusion = fuse_motion(replace(fixes, times_s=times_s), None, gps_error_m)

    # The first and last poses are repeated, so that rounding leaves no photo outside.
    times_s = np.pad(times_s, 1, mode="edge")
    nominal_times_s = np.concatenate(
        [fixes.times_s[:1] - 0.1, fixes.times_s, fixes.times_s[-1:] + 0.1]
    )
    distances_m = np.interp(
        times_s, fusion.trajectory.times_s, accumulate_steps(fusion.step_lengths_m)
    )
    samples = fusion.trajectory.interpolate_samples(times_s)
    return Fusion(Trajectory(nominal_times_s, samples), np.diff(distances_m), None)


def _integrate_steps(flow: FlowEvidence | None, times_s: FloatArray) -> OdometrySteps:
    if flow:
        return flow.odometry.integrate_intervals(times_s[:-1], times_s[1:])
    zeros = np.zeros(len(times_s) - 1)
    return OdometrySteps(zeros, zeros, zeros, zeros, zeros > 0, zeros > 0)


def _build_constraints(
    path: Path, headings: Headings, steps: OdometrySteps, is_gap: BoolArray
) -> StepConstraints:
    """Where there are images, the vehicle follows its heading; in gaps also their speed."""
    intervals_s = np.diff(path.times_s)
    lengths_m = compute_lengths(np.diff(path.points_m, axis=0))
    # Errors last for seconds, so each step counts as a fraction of an independent measurement.
    correlation_factors = np.sqrt(np.maximum(2 / intervals_s, 1))
    lateral_sigmas_m = (
        0.03 * intervals_s
        + lengths_m * (headings.sigmas_rad[1:] + 0.005)
        + 0.5 * np.abs(np.diff(headings.headings_rad))
    )
    distances_m = steps.parallaxes * estimate_scene_depth(path, steps)
    distance_sigmas_m = 0.3 * intervals_s + _PARALLAX_SPEED_SIGMA * np.maximum(
        np.abs(distances_m), lengths_m / 2
    )
    return StepConstraints(
        headings.headings_rad,
        headings.side_slips_m,
        np.where(steps.is_valid, lateral_sigmas_m * correlation_factors, np.inf),
        distances_m,
        np.where(steps.has_parallax & is_gap, distance_sigmas_m * correlation_factors, np.inf),
    )


def _find_known_nodes(path: Path, fixes: Fixes, steps: OdometrySteps) -> BoolArray:
    is_known = np.ones(len(path.times_s), dtype=bool)
    is_long = (np.diff(fixes.times_s) > _MAX_BLIND_GAP_S) & (
        compute_lengths(np.diff(fixes.points_m, axis=0)) > _MAX_BLIND_GAP_M
    )
    for index in np.flatnonzero(is_long).tolist():
        gap_s = fixes.times_s[index : index + 2] + np.array([1, -1]) * MAX_EXTRAPOLATION_S
        first, last = np.searchsorted(path.times_s, gap_s)
        if last > first:
            is_bridged = steps.is_valid[first:last].mean() > 0.8
            max_sigma_m = _MAX_DEAD_RECKONING_SIGMA_M / np.sqrt(2) if is_bridged else 0
            is_known[first:last] = path.sigmas_m[first:last] < max_sigma_m
    return is_known


def _build_poses(
    path: Path,
    fixes: Fixes,
    headings: Headings | None,
    directions: FloatArray,
    is_known: BoolArray,
    gps_error_m: float,
) -> Poses:
    """`directions` is 1, -1 or, when standing, 0 for each step."""
    node_directions = np.append(directions, directions[-1])
    for _, end in find_runs(directions == 0):
        node_directions[end] = 0
    relative_sigmas_m = np.sqrt(2) * path.sigmas_m
    # No vehicle accelerates like this: the receiver's solution is still converging, or diverging.
    accelerations_mps2 = compute_lengths(np.gradient(path.velocities_mps, path.times_s, axis=0))
    relative_sigmas_m += np.maximum(accelerations_mps2 - _MAX_ACCELERATION_MPS2, 0) / 2
    # Either side of a jump may be the wrong one.
    for index in np.flatnonzero(fixes.is_jump).tolist():
        first, last = np.searchsorted(
            path.times_s, fixes.times_s[index : index + 2] + np.array([-2, 2])
        )
        relative_sigmas_m[first:last] += (
            compute_lengths(np.diff(fixes.points_m[index : index + 2], axis=0)) / 2
        )
    mask = np.where(is_known, 1, np.nan)
    unknown = np.full(len(mask), np.nan)
    return Poses(
        lon_lat=fixes.to_lon_lat(path.times_s, path.points_m) * mask[:, None],
        headings_deg=np.degrees(headings.headings_rad) * mask if headings else unknown,
        speeds_mps=path.speeds_mps * node_directions * mask,
        position_sigmas_m=np.hypot(relative_sigmas_m, gps_error_m) * mask,
        relative_sigmas_m=relative_sigmas_m * mask,
        heading_sigmas_deg=np.degrees(headings.sigmas_rad) * mask if headings else unknown,
    )
