"""The GPS fixes around a recording, in metres, without held and impossible ones."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray
from signtree.core.interpolation import interpolate_rows
from signtree.geometry.geodesy import compute_meters_per_degree, wrap_degrees
from signtree.surveying.motion.signals import (
    accumulate_steps,
    compute_lengths,
    compute_midpoints,
    compute_rolling_median,
    find_runs,
)
from signtree.telemetry.track import GpsTrack

_MIN_NOISE_M = 0.02
_MAX_DENSE_INTERVAL_S = 2.5
_MIN_JUMP_M = 5.0
_MAX_ACCELERATION_MPS2 = 4.0
_MAX_SPEED_MPS = 100.0
_MAX_SPIKE_DURATION_S = 15.0
_MAX_SPIKE_FIX_COUNT = 3
_MAX_GAP_SPIKE_DURATION_S = 3.0


@dataclass(frozen=True, eq=False)
class Fixes:
    """At least one fix.

    Attributes:
        lon_lat: Degrees, with unwrapped longitudes.
        points_m: Summed steps east and north, so that north is true north along a long drive.
        speeds_mps: The receiver's Doppler speed, or NaN.
        noise_m: The standard deviation, on each axis, of the error that fixes do not share.
        is_jump: For each step between fixes, whether no vehicle could have made it.
        rejected_times_s: The times of the fixes that were dropped as impossible.
    """

    times_s: FloatArray
    lon_lat: FloatArray
    points_m: FloatArray
    speeds_mps: FloatArray
    noise_m: float
    is_jump: BoolArray
    rejected_times_s: FloatArray

    @property
    def median_interval_s(self) -> float:
        return float(np.median(np.diff(self.times_s))) if len(self.times_s) > 1 else 1.0

    def to_lon_lat(self, times_s: FloatArray, points_m: FloatArray) -> FloatArray:
        """Convert each point in the local frame of the fixes at its time."""
        origins = interpolate_rows(times_s, self.times_s, self.lon_lat)
        offsets_m = points_m - interpolate_rows(times_s, self.times_s, self.points_m)
        return origins + offsets_m / compute_meters_per_degree(origins[:, 1])

    def get_gap_durations(self, times_s: FloatArray) -> FloatArray:
        """Return the length of the interval between fixes at each time; infinite outside."""
        durations_s = np.diff(self.times_s, prepend=-np.inf, append=np.inf)
        return np.asarray(durations_s[np.searchsorted(self.times_s, times_s)])


def select_fixes(
    track: GpsTrack,
    start_utc_s: float,
    interval_s: tuple[float, float],
    gps_error_m: float,
    has_timestamps: bool = True,
) -> Fixes:
    """Return the plausible fixes in `interval_s`, and one beyond each end, in recording time."""
    first, last = np.searchsorted(track.timestamps_s, np.add(start_utc_s, interval_s))
    rows = np.arange(max(first - 1, 0), min(last + 1, len(track.timestamps_s)))
    rejected_times_s = np.zeros(0)

    def measure_rows() -> tuple[FloatArray, FloatArray]:
        lon_lat = track.lon_lat[rows]
        scales = compute_meters_per_degree(compute_midpoints(lon_lat[:, 1]))
        steps_m = wrap_degrees(np.diff(lon_lat, axis=0)) * scales
        return track.timestamps_s[rows] - start_utc_s, accumulate_steps(steps_m)

    if has_timestamps:
        rows = rows[~_find_stale_fixes(*measure_rows())]
    times_s, points_m = measure_rows()
    # Later passes find the spikes that others masked.
    for _ in range(3):
        noise_m = _estimate_noise(times_s, points_m, gps_error_m, has_timestamps)
        is_spike = _find_spikes(times_s, _measure_jumps(times_s, points_m, noise_m, has_timestamps))
        rejected_times_s = np.append(rejected_times_s, times_s[is_spike])
        rows = rows[~is_spike]
        times_s, points_m = measure_rows()
    return Fixes(
        times_s=times_s,
        lon_lat=np.unwrap(track.lon_lat[rows], period=360, axis=0),
        points_m=points_m,
        speeds_mps=np.full(len(rows), np.nan)
        if track.speeds_mps is None
        else track.speeds_mps[rows],
        noise_m=noise_m,
        is_jump=compute_lengths(_measure_jumps(times_s, points_m, noise_m, has_timestamps)) > 0,
        rejected_times_s=rejected_times_s,
    )


def _find_stale_fixes(times_s: FloatArray, points_m: FloatArray) -> BoolArray:
    """Mark repeats of a position that the vehicle had left, as the jump after them shows."""
    is_repeat = np.append(False, ~np.diff(points_m, axis=0).any(axis=1))
    speeds_mps = compute_lengths(np.diff(points_m, axis=0)) / np.diff(times_s)
    is_stale = np.zeros(len(times_s), dtype=bool)
    for start, end in find_runs(is_repeat):
        entry_speed_mps = speeds_mps[start - 2] if start > 1 else 0
        if end == len(times_s):
            # A vehicle cannot stop from this speed within one fix.
            max_speed_mps = 3 * _MAX_ACCELERATION_MPS2 * max(times_s[start] - times_s[start - 1], 1)
            is_stale[start:end] = entry_speed_mps > max_speed_mps
            continue
        later_speed_mps = (
            np.median(speeds_mps[end : end + 5]) if end < len(speeds_mps) else entry_speed_mps
        )
        catches_up = speeds_mps[end - 1] > 1.4 * later_speed_mps + 1.5
        # A logger that samples faster than its receiver repeats every fix.
        is_oversampled = times_s[end] - times_s[start - 1] < 1.3
        # A receiver that loses the signal repeats its last fix before it gives up.
        precedes_gap = times_s[end] - times_s[end - 1] > 2 * max(
            times_s[start] - times_s[start - 1], 1
        )
        is_stale[start:end] = catches_up or is_oversampled or (precedes_gap and entry_speed_mps > 4)
    return is_stale


def _estimate_noise(
    times_s: FloatArray, points_m: FloatArray, gps_error_m: float, has_timestamps: bool
) -> float:
    """Compare each fix with the cubic through its four neighbours, which follows real motion."""
    # Between sparse fixes, real motion deviates from a cubic by more than the noise does.
    if (
        len(times_s) < 7
        or not has_timestamps
        or np.median(np.diff(times_s)) > _MAX_DENSE_INTERVAL_S
    ):
        return 0.15 * gps_error_m
    centers = np.arange(2, len(times_s) - 2)
    neighbors = centers + np.array([-2, -1, 1, 2])[:, None]
    lags_s = times_s[neighbors] - times_s[centers]
    weights = np.array(
        [
            np.prod([lags_s[j] / (lags_s[j] - lags_s[i]) for j in range(4) if j != i], axis=0)
            for i in range(4)
        ]
    )
    residuals_m = points_m[centers] - (weights[..., None] * points_m[neighbors]).sum(axis=0)
    lengths_m = compute_lengths(residuals_m) / np.sqrt(1 + (weights**2).sum(axis=0))
    # 1.177 is the median length of a two-dimensional standard normal vector.
    return float(
        np.clip(np.median(lengths_m) / 1.177, _MIN_NOISE_M, max(gps_error_m, _MIN_NOISE_M))
    )


def _measure_jumps(
    times_s: FloatArray, points_m: FloatArray, noise_m: float, has_timestamps: bool
) -> FloatArray:
    """Return each step's deviation from the median velocity around it; zero where plausible."""
    intervals_s = np.diff(times_s)[:, None]
    steps_m = np.diff(points_m, axis=0)
    if len(steps_m) < 2:
        return np.zeros_like(steps_m)
    velocities_mps = steps_m / intervals_s
    is_possible = compute_lengths(velocities_mps) < (_MAX_SPEED_MPS if has_timestamps else np.inf)
    expected_mps = np.zeros_like(steps_m)
    if is_possible.any():
        medians_mps = compute_rolling_median(velocities_mps[is_possible], 3)
        expected_mps = interpolate_rows(times_s[1:], times_s[1:][is_possible], medians_mps)
    deviations_m = steps_m - expected_mps * intervals_s
    if has_timestamps:
        # However long the interval, the velocity changes by no more than a reversal.
        max_changes_mps = np.minimum(
            _MAX_ACCELERATION_MPS2 * intervals_s[:, 0], 2 * compute_lengths(expected_mps) + 30
        )
        tolerances_m = _MIN_JUMP_M + 6 * noise_m + max_changes_mps * intervals_s[:, 0]
    else:
        tolerances_m = 100 + 5 * np.quantile(compute_lengths(steps_m), 0.3)
    return np.where((compute_lengths(deviations_m) > tolerances_m)[:, None], deviations_m, 0)


def _find_spikes(times_s: FloatArray, jumps_m: FloatArray) -> BoolArray:
    """Mark the short stretches between jumps that are displaced from the fixes around them."""
    is_spike = np.zeros(len(times_s), dtype=bool)
    edges = [0, *(np.flatnonzero(jumps_m.any(axis=1)) + 1).tolist(), len(times_s)]
    segments = list(pairwise(edges))
    # No jump can be seen across a gap, so a few fixes between a jump and a gap are suspect.
    intervals_s = np.diff(times_s)
    max_interval_s = max(_MAX_DENSE_INTERVAL_S, 2 * float(np.median(np.append(intervals_s, 1))))
    gap_edges = set((np.flatnonzero(intervals_s > max_interval_s) + 1).tolist())
    jump_edges = set(edges[1:-1]) - gap_edges
    for start, end in pairwise(sorted(gap_edges | jump_edges)):
        is_brief = times_s[end - 1] - times_s[start] < _MAX_GAP_SPIKE_DURATION_S
        is_spike[start:end] = is_brief and (start in gap_edges) != (end in gap_edges)
    if is_spike.any():
        return is_spike

    def is_short(start: int, end: int) -> bool:
        duration_s = times_s[end - 1] - times_s[start]
        return bool(end - start <= _MAX_SPIKE_FIX_COUNT or duration_s < _MAX_SPIKE_DURATION_S)

    # Long segments anchor the track. Between two of them, a short one stays only if the jumps
    # that lead to it from either anchor cancel.
    longest = max(range(len(segments)), key=lambda index: segments[index][1] - segments[index][0])
    anchors = [i for i, segment in enumerate(segments) if i == longest or not is_short(*segment)]
    offsets_m = accumulate_steps(jumps_m)[edges[:-1]]
    for index in sorted(set(range(len(segments))) - set(anchors)):
        start, end = segments[index]
        following = int(np.searchsorted(anchors, index))
        nearest = anchors[max(following - 1, 0) : following + 1]
        offset_m = compute_lengths(offsets_m[nearest] - offsets_m[index]).min()
        borders = [step for step in (start - 1, end - 1) if 0 <= step < len(jumps_m)]
        is_spike[start:end] = offset_m > 0.5 * compute_lengths(jumps_m[borders]).min()
    return is_spike
