"""When the vehicle stands, and when it reverses."""

from __future__ import annotations

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray
from signtree.core.interpolation import interpolate_rows
from signtree.surveying.motion.fixes import Fixes
from signtree.surveying.motion.odometry import OdometrySteps
from signtree.surveying.motion.positions import Path
from signtree.surveying.motion.signals import (
    accumulate_steps,
    compute_courses,
    compute_lengths,
    compute_midpoints,
    find_runs,
    wrap_radians,
)

_STANDING_SPEED_MPS = 0.35
_CREEPING_SPEED_MPS = 0.6
# The speed that GPS wander can feign.
_MAX_WANDER_SPEED_MPS = 2.5
_MIN_GPS_STOP_S = 2.0
_MIN_MOVE_S = 1.0
_MAX_REVERSING_SPEED_MPS = 8.0
DEFAULT_DEPTH_M = 25.0


def estimate_scene_depth(path: Path, steps: OdometrySteps) -> float:
    """Return the metres driven per unit of parallax; infinite if the images do not move."""
    speeds_mps = compute_midpoints(path.speeds_mps)
    is_used = steps.has_parallax & (speeds_mps > max(0.5 * float(np.quantile(speeds_mps, 0.9)), 1))
    if is_used.sum() < 5:
        return DEFAULT_DEPTH_M
    distances_m = (speeds_mps * np.diff(path.times_s))[is_used]
    inverse_depth = np.median(np.abs(steps.parallaxes[is_used]) / distances_m)
    return float(1 / inverse_depth) if inverse_depth > 0 else np.inf


def detect_standing(
    path: Path, fixes: Fixes, steps: OdometrySteps, depth_m: float, gps_error_m: float
) -> BoolArray:
    """Return whether the vehicle stands during each step between nodes."""
    intervals_s = np.diff(path.times_s)
    times_s = compute_midpoints(path.times_s)
    speeds_mps = compute_midpoints(path.speeds_mps)
    image_speeds_mps = np.abs(steps.parallaxes) * depth_m / intervals_s
    is_static = (
        steps.has_parallax
        & (image_speeds_mps < _STANDING_SPEED_MPS)
        & (np.abs(steps.yaws_rad) < 0.02 * intervals_s)
    )
    # A frozen or blocked view is still too, so the fixes must allow a stop.
    min_speeds_mps = speeds_mps - 3 * compute_midpoints(path.velocity_sigmas_mps)
    is_moving = steps.has_parallax & (image_speeds_mps > _CREEPING_SPEED_MPS)
    is_slow = _detect_slow_fixes(path, fixes, gps_error_m) & (fixes.get_gap_durations(times_s) < 30)
    is_standing = np.asarray(
        (is_static & (min_speeds_mps < _MAX_WANDER_SPEED_MPS))
        | (is_slow & ~is_moving & (~steps.has_parallax | (speeds_mps < _CREEPING_SPEED_MPS)))
    )
    for start, end in find_runs(~is_standing):
        is_inner = start > 0 and end < len(is_standing)
        is_standing[start:end] = is_inner and path.times_s[end] - path.times_s[start] < _MIN_MOVE_S
    return is_standing


def _detect_slow_fixes(path: Path, fixes: Fixes, gps_error_m: float) -> BoolArray:
    """Mark the steps in which the fixes get no further than a receiver wanders."""
    times_s = compute_midpoints(path.times_s)
    speeds_mps = compute_midpoints(path.speeds_mps)
    # The threshold scales with the cruising speed, so that a pedestrian is not taken to stand.
    threshold_mps = np.clip(0.25 * np.quantile(speeds_mps, 0.98), 0.4, 0.8 * _MAX_WANDER_SPEED_MPS)
    is_slow = speeds_mps < threshold_mps
    for start, end in find_runs(~is_slow):
        is_inner = start > 0 and end < len(is_slow)
        distance_m = compute_lengths(path.points_m[end] - path.points_m[start])
        is_slow[start:end] = is_inner and distance_m < 1.5 * gps_error_m
    for start, end in find_runs(is_slow):
        is_slow[start:end] &= ~_detect_slow_maneuvers(path, start, end, 1.3 * gps_error_m)
    for start, end in find_runs(is_slow):
        extent_m = compute_lengths(np.ptp(path.points_m[start : end + 1], axis=0))
        if extent_m > 4 * gps_error_m:
            is_slow[start:end] = speeds_mps[start:end] < _CREEPING_SPEED_MPS
            continue
        # Braking and pulling away are the monotonic ends of the run.
        changes = np.diff(speeds_mps[start:end]) / np.diff(times_s[start:end])
        is_rolling = speeds_mps[start:end] > _CREEPING_SPEED_MPS
        is_slow[start : end - 1] &= ~np.logical_and.accumulate(is_rolling[:-1] & (changes < -0.3))
        is_pulling_away = is_rolling[1:] & (changes > 0.3)
        is_slow[start + 1 : end] &= ~np.logical_and.accumulate(is_pulling_away[::-1])[::-1]
    for start, end in find_runs(is_slow):
        is_slow[start:end] = path.times_s[end] - path.times_s[start] >= _MIN_GPS_STOP_S
    doppler_mps = np.interp(times_s, fixes.times_s, fixes.speeds_mps)
    # Some loggers write a speed of 0 for "unknown".
    has_doppler = np.isfinite(doppler_mps) & (fixes.speeds_mps > _CREEPING_SPEED_MPS).any()
    is_doppler_slow = (doppler_mps < _STANDING_SPEED_MPS) & (speeds_mps < _MAX_WANDER_SPEED_MPS)
    return np.where(has_doppler, is_doppler_slow | (is_slow & (doppler_mps < 1)), is_slow)


def _detect_slow_maneuvers(path: Path, start: int, end: int, min_distance_m: float) -> BoolArray:
    """Mark creeping and reversing among slow steps: unlike wander, they follow the road."""
    road_axis = path.velocities_mps[start if start else end]
    velocities_mps = compute_midpoints(path.velocities_mps[start : end + 1])
    intervals_s = np.diff(path.times_s[start : end + 1])
    along_mps = velocities_mps @ road_axis / (compute_lengths(road_axis) + 1e-9)
    is_maneuver = np.zeros(end - start, dtype=bool)
    for sign in (1, -1):
        for first, last in find_runs(sign * along_mps > _CREEPING_SPEED_MPS):
            along_m = sign * along_mps[first:last] @ intervals_s[first:last]
            length_m = compute_lengths(velocities_mps[first:last]) @ intervals_s[first:last]
            is_inner = first > 0 and last < end - start
            is_maneuver[first:last] = is_inner and along_m > max(min_distance_m, 0.95 * length_m)
    return is_maneuver


def detect_directions(path: Path, is_standing: BoolArray, steps: OdometrySteps) -> FloatArray:
    """Return 1 for each step driven forwards and -1 for each in reverse.

    The direction can change only where the vehicle is slow. Between such moments, Viterbi
    decoding weighs the images' expansion against a heading that would have to flip.
    """
    intervals_s = np.diff(path.times_s)
    speeds_mps = compute_midpoints(path.speeds_mps)
    image_directions = np.sign(steps.parallaxes) * steps.has_parallax
    is_driving = (speeds_mps > 0.8) & ~is_standing
    is_driving[1:] &= image_directions[1:] * image_directions[:-1] >= 0
    # Noise keeps the smoothed speed above zero through a quick change of gear.
    is_minimum = (speeds_mps[1:-1] < speeds_mps[:-2]) & (speeds_mps[1:-1] < speeds_mps[2:])
    is_driving[1:-1] &= ~is_minimum | (speeds_mps[1:-1] > _MAX_WANDER_SPEED_MPS)
    runs = find_runs(is_driving)
    if not runs:
        return np.ones(len(intervals_s))
    distances_m = accumulate_steps(speeds_mps * intervals_s + 1e-9)
    yaws_rad = accumulate_steps(steps.yaws_rad)
    totals = np.zeros(2)
    predecessors = []
    previous_course_rad = np.zeros(())
    previous_length_m = 0.0
    for start, end in runs:
        length_m = float(distances_m[end] - distances_m[start])
        chord_m = min(length_m, 3)
        stations_m = distances_m[[start, start, end, end]] + [0, chord_m, -chord_m, 0]
        chords_m = np.diff(interpolate_rows(stations_m, distances_m, path.points_m), axis=0)[::2]
        chord_yaws_rad = np.interp(compute_midpoints(stations_m)[::2], distances_m, yaws_rad)
        courses_rad = compute_courses(chords_m) - chord_yaws_rad
        turn_rad = float(np.abs(wrap_radians(courses_rad[0] - previous_course_rad)))
        # Positive where the course flips, which favours a change of gear.
        flip_cost = -5 * np.cos(turn_rad) * min(length_m, previous_length_m, 4) / 4
        transitions = totals + np.array([[flip_cost, 0], [0, flip_cost]])
        reversing_cost = (
            1
            + length_m / 15
            + 50 * (speeds_mps[start:end].max() > _MAX_REVERSING_SPEED_MPS)
            + 4 * (image_directions * intervals_s)[start:end].sum()
        )
        predecessors.append(transitions.argmin(axis=1))
        totals = transitions.min(axis=1) + np.array([0, reversing_cost])
        previous_course_rad = courses_rad[1]
        previous_length_m = length_m
    directions = np.zeros(len(intervals_s))
    state = int(totals.argmin())
    for (start, end), options in zip(runs[::-1], predecessors[::-1], strict=True):
        directions[start:end] = 1 - 2 * state
        state = options[state]
    indices = np.arange(len(directions))
    nearest = np.interp(indices, indices[is_driving], directions[is_driving])
    return np.where(nearest < 0, -1.0, 1.0)
