"""The likelihood of clock offsets, from the speeds and turns in the images and in the track."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.core.interpolation import interpolate_rows
from signtree.surveying.motion.fixes import Fixes
from signtree.surveying.motion.odometry import OdometrySteps, VisualOdometry
from signtree.surveying.motion.signals import (
    compute_courses,
    compute_lengths,
    wrap_radians,
)

MAX_OFFSET_S = 300.0
_COARSE_STEP_S = 0.5
_FINE_STEP_S = 0.05
# Speeds and courses are measured over chords of this duration.
_CHORD_S = 1.5
# Turns are measured over each of these. The longer ones span the gaps in a track.
_TURN_BASELINES_S = (1.5, 4.0, 10.0)
_MAX_SAMPLE_COUNT = 1000
# The errors of samples closer than these are not independent.
_TURN_CORRELATION_S = 2.0
_STANDING_CORRELATION_S = 2.0
_DEPTH_CORRELATION_S = 6.0
_DEPTH_RANGE_M = (4.0, 150.0)
_WANDER_SPEED_MPS = 1.0
# Added to both speeds before their ratio is taken.
_SPEED_FLOOR_MPS = 1.5
_MIN_TURNING_SPEEDS_MPS = (0.8, 3.3)
_YAW_DRIFT_RADPS = 0.003


@dataclass(frozen=True, eq=False)
class OffsetMatch:
    """For each offset: the log likelihood relative to a random one, and a sample's mean cost."""

    offsets_s: FloatArray
    log_likelihoods: FloatArray
    mean_costs: FloatArray


def match_offsets(
    fixes: Fixes, duration_s: float, odometry: VisualOdometry | None, time_scale: float = 1
) -> OffsetMatch:
    """Score a coarse grid of offsets, and a fine one around zero and around the best.

    An offset is added to the recording's times, after they are multiplied by `time_scale`.
    """
    coarse_s = np.arange(-MAX_OFFSET_S, MAX_OFFSET_S + _COARSE_STEP_S / 2, _COARSE_STEP_S)
    fine_s = np.arange(-2, 2, _FINE_STEP_S)
    if odometry is None or duration_s < 2 * _CHORD_S:
        offsets_s = np.unique(_to_steps(np.append(coarse_s, fine_s))) * _FINE_STEP_S
        return OffsetMatch(offsets_s, np.zeros(len(offsets_s)), np.zeros(len(offsets_s)))
    comparison = _Comparison(fixes, duration_s, odometry, time_scale)
    costs = comparison.compute_costs(coarse_s)
    # A sample that the track does not cover counts as much as it does at a random offset.
    is_covered = ~np.isnan(costs)
    likelihood_sums = np.exp(-costs, where=is_covered, out=np.zeros_like(costs)).sum(axis=0)
    null_costs = -np.log((likelihood_sums + 0.1) / (is_covered.sum(axis=0) + 1))

    def score_costs(costs: FloatArray) -> FloatArray:
        return np.asarray(np.nan_to_num(null_costs - costs) @ comparison.weights)

    extra_s = np.append(fine_s, fine_s + coarse_s[score_costs(costs).argmax()])
    costs = np.concatenate([costs, comparison.compute_costs(extra_s)])
    steps, rows = np.unique(_to_steps(np.append(coarse_s, extra_s)), return_index=True)
    covered_weights = ~np.isnan(costs) @ comparison.weights
    mean_costs = np.nan_to_num(costs) @ comparison.weights / (covered_weights + 1)
    return OffsetMatch(steps * _FINE_STEP_S, score_costs(costs)[rows], mean_costs[rows])


def _to_steps(times_s: FloatArray | float) -> np.typing.NDArray[np.int32]:
    return np.asarray(np.round(np.divide(times_s, _FINE_STEP_S)), np.int32)


class _Comparison:
    """Samples of the images' speed, then of their turns, with the track's at any offset."""

    def __init__(
        self, fixes: Fixes, duration_s: float, odometry: VisualOdometry, time_scale: float
    ) -> None:
        margin_s = MAX_OFFSET_S + max(_TURN_BASELINES_S)
        track_times_s = np.arange(-margin_s, duration_s + margin_s, _FINE_STEP_S)
        self._speeds_mps, self._courses_rad = _measure_track(fixes, track_times_s)
        step_s = max(_CHORD_S / 2, duration_s / _MAX_SAMPLE_COUNT)
        times_s = np.arange(_CHORD_S / 2, duration_s - _CHORD_S / 2, step_s)

        def integrate_spans(starts_s: FloatArray, length_s: float) -> OdometrySteps:
            return odometry.integrate_intervals(
                starts_s / time_scale, (starts_s + length_s) / time_scale
            )

        chords = integrate_spans(times_s - _CHORD_S / 2, _CHORD_S)
        self._speed_steps = _to_steps(times_s[chords.has_parallax] + margin_s)
        parallaxes = chords.parallaxes[chords.has_parallax]
        self._parallax_rates = np.abs(parallaxes / _CHORD_S).astype(np.float32)
        # The depth varies from scene to scene, which does not matter while the images are still.
        movement = np.minimum(self._parallax_rates / 0.1, 1)
        self._speed_sigmas = 0.25 + 0.2 * movement
        correlations_s = np.interp(
            movement, [0, 1], [_STANDING_CORRELATION_S, _DEPTH_CORRELATION_S]
        )
        weights = [np.minimum(step_s / correlations_s, 1)]

        turning_speeds_mps = self._speeds_mps[np.isfinite(self._courses_rad)]
        speed_mps = np.median(turning_speeds_mps) if len(turning_speeds_mps) else 1
        course_sigma_rad = 0.015 + 2.5 * (fixes.noise_m + 0.1) / (_CHORD_S * speed_mps)
        columns = []
        for baseline_s in _TURN_BASELINES_S:
            stride = max(int(baseline_s / 3 / step_s), 1)
            starts_s = times_s[::stride]
            # A chord's course is the mean of the heading along it, plus the camera's side slip.
            lags_s = _CHORD_S * np.array([-1, 0, 1]) / 3
            spans = [integrate_spans(starts_s + lag_s, baseline_s) for lag_s in lags_s]
            first = integrate_spans(starts_s - _CHORD_S / 2, _CHORD_S)
            last = integrate_spans(starts_s + baseline_s - _CHORD_S / 2, _CHORD_S)
            turns_rad = np.mean([span.yaws_rad for span in spans], axis=0)
            turns_rad += last.side_slips_rad - first.side_slips_rad
            sigmas_rad = course_sigma_rad + _YAW_DRIFT_RADPS * baseline_s + 0.07 * np.abs(turns_rad)
            is_valid = first.is_valid & last.is_valid & spans[1].is_valid
            columns.append(
                np.stack([starts_s, starts_s + baseline_s, turns_rad, sigmas_rad])[:, is_valid]
            )
            weights.append(
                np.full(
                    is_valid.sum(), min(stride * step_s / max(_TURN_CORRELATION_S, baseline_s), 1)
                )
            )
        turn_samples = np.concatenate(columns, axis=1)
        self._turn_steps = _to_steps(turn_samples[:2] + margin_s)
        self._turns_rad, self._turn_sigmas_rad = turn_samples[2:].astype(np.float32)
        self.weights = np.concatenate(weights).astype(np.float32)

    def compute_costs(self, offsets_s: FloatArray) -> FloatArray:
        """Return negative log likelihoods by offset and sample; NaN where the track has none."""
        offset_steps = _to_steps(offsets_s)[:, None]
        speeds_mps = self._speeds_mps[self._speed_steps + offset_steps]
        # The scene's depth and the focal length are unknown, so each offset gets its own gains.
        parallax_sums = np.isfinite(speeds_mps) @ self._parallax_rates + 1e-6
        depths_m = np.clip(np.nansum(speeds_mps, axis=1) / parallax_sums, *_DEPTH_RANGE_M)
        image_speeds_mps = depths_m[:, None] * self._parallax_rates
        # Part of any excess over the images' speed may be the receiver's wander.
        speeds_mps -= np.clip(speeds_mps - image_speeds_mps, 0, _WANDER_SPEED_MPS)
        speed_ratios = (speeds_mps + _SPEED_FLOOR_MPS) / (image_speeds_mps + _SPEED_FLOOR_MPS)

        def measure_turn_errors(expected_rad: FloatArray) -> FloatArray:
            # A period of half a circle makes a change of gear no turn.
            return wrap_radians(track_turns_rad - expected_rad, np.pi)

        first_rad, last_rad = self._courses_rad[self._turn_steps[:, None] + offset_steps]
        track_turns_rad = last_rad - first_rad
        # Only turns too small to be wrapped under any plausible gain determine it.
        turns_rad = self._turns_rad * (np.abs(self._turns_rad) < 1)
        gains = 1 + (np.nan_to_num(measure_turn_errors(self._turns_rad)) @ turns_rad) / (
            np.isfinite(track_turns_rad) @ turns_rad**2 + 0.05
        )
        turn_errors = measure_turn_errors(gains.clip(0.55, 2.2)[:, None] * self._turns_rad)
        errors = np.concatenate(
            [np.log(speed_ratios) / self._speed_sigmas, turn_errors / self._turn_sigmas_rad], axis=1
        )
        # Student's t distribution with four degrees of freedom.
        return np.asarray(2.5 * np.log1p(errors**2 / 4))


def _measure_track(fixes: Fixes, times_s: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the speed and course over the chord around each time, or NaN."""
    # A moving average over half a second suppresses the noise of a 10 Hz log.
    lags_s = np.linspace(-0.2, 0.2, 5)[:, None]
    points_m = interpolate_rows(times_s + lags_s, fixes.times_s, fixes.points_m).mean(axis=0)
    max_gap_s = np.clip(1.5 * fixes.median_interval_s, 3, 10)
    points_m[fixes.get_gap_durations(times_s) > max_gap_s] = np.nan
    shift = int(_to_steps(_CHORD_S / 2))
    points_m = np.pad(points_m, [(shift, shift), (0, 0)], constant_values=np.nan)
    chords_m = (points_m[2 * shift :] - points_m[: -2 * shift]).astype(np.float32)
    speeds_mps = compute_lengths(chords_m) / _CHORD_S
    # A slow vehicle's course may be wander, but a pedestrian is never faster.
    cruise_speed_mps = np.quantile(np.append(speeds_mps[np.isfinite(speeds_mps)], 0), 0.95)
    chords_m[speeds_mps < np.clip(0.4 * cruise_speed_mps, *_MIN_TURNING_SPEEDS_MPS)] = np.nan
    return speeds_mps, compute_courses(chords_m)
