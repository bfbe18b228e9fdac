"""Egomotion as integrals over recording time, which can be read over any interval."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray
from signtree.surveying.motion.egomotion import Egomotion
from signtree.surveying.motion.signals import accumulate_steps, compute_rolling_median

# Shorter dropouts, such as a clip boundary or a wiper, are interpolated.
_MAX_DROPOUT_S = 1.0
_YAW_ACCELERATION_SIGMA_RADPS2 = 0.15
_MAX_YAW_RATE_DEVIATION_RADPS = 0.15


@dataclass(frozen=True, eq=False)
class OdometrySteps:
    """Sums over intervals; see `Egomotion`. `side_slips_rad` is a mean. Unknown values are 0."""

    yaws_rad: FloatArray
    yaw_variances: FloatArray
    parallaxes: FloatArray
    side_slips_rad: FloatArray
    is_valid: BoolArray
    has_parallax: BoolArray


class VisualOdometry:
    """Drops outliers, and interpolates the rates across short dropouts."""

    def __init__(self, egomotion: Egomotion) -> None:
        rows = np.flatnonzero(egomotion.is_valid)
        durations_s = egomotion.durations_s[rows]
        yaw_rates = egomotion.yaws_rad[rows] / durations_s
        deviations = np.abs(yaw_rates - compute_rolling_median(yaw_rates, 2))
        # Pairs closer than 0.1 s mean fast motion, possibly of a time-lapse with a wrong clock.
        tolerances = _MAX_YAW_RATE_DEVIATION_RADPS * np.maximum(0.15 / durations_s, 1)
        is_inlier = deviations < tolerances + 0.25 * durations_s
        # Clips can overlap by some frames.
        ends_s = egomotion.intervals_s[rows, 1]
        is_inlier[1:] &= (
            egomotion.intervals_s[rows[1:], 0] > np.maximum.accumulate(ends_s)[:-1] - 1e-6
        )
        rows = rows[is_inlier]
        durations_s = durations_s[is_inlier]
        parallax_rates = egomotion.parallaxes[rows] / durations_s
        has_parallax = np.isfinite(parallax_rates)
        parallax_rates[has_parallax] = compute_rolling_median(parallax_rates[has_parallax], 2)
        # Columns: yaw, its variance, slip, covered time, parallax and its covered time, per second.
        rates = np.stack(
            [
                yaw_rates[is_inlier],
                egomotion.yaw_sigmas_rad[rows] ** 2 / durations_s,
                egomotion.travel_offsets_rad[rows, 0],
                np.ones(len(rows)),
                np.nan_to_num(parallax_rates),
                has_parallax,
            ],
            axis=1,
        )
        # Spans alternate between a pair of frames and the dropout after it, mostly of length 0.
        self._times_s = np.maximum.accumulate(egomotion.intervals_s[rows].ravel())
        spans_s = np.diff(self._times_s)
        span_rates = np.repeat(rates, 2, axis=0)[:-1]
        span_rates[1::2] = (rates[1:] + rates[:-1]) / 2
        span_rates[1::2, 1] += _YAW_ACCELERATION_SIGMA_RADPS2**2 * spans_s[1::2] ** 3
        span_rates[1::2] *= spans_s[1::2, None] <= _MAX_DROPOUT_S
        self._integrals = accumulate_steps(span_rates * spans_s[:, None])
        self.covered_s = float(self._integrals[-1, 3])

    def integrate_intervals(self, starts_s: FloatArray, ends_s: FloatArray) -> OdometrySteps:
        """An interval that the images cover only in part is extrapolated, or not valid."""
        sums = np.zeros((6, len(starts_s)))
        if self.covered_s:
            for row, column in enumerate(self._integrals.T):
                before, after = np.interp([starts_s, ends_s], self._times_s, column)
                sums[row] = after - before
        durations_s = ends_s - starts_s
        coverages = sums[[3, 5]] / durations_s
        is_covered = coverages > 0.6
        gains = is_covered / np.maximum(coverages, 0.6)
        return OdometrySteps(
            yaws_rad=sums[0] * gains[0],
            yaw_variances=np.abs(sums[1]) * gains[0],
            parallaxes=sums[4] * gains[1],
            side_slips_rad=sums[2] * gains[0] / durations_s,
            is_valid=is_covered[0],
            has_parallax=is_covered[1],
        )
