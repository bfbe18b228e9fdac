"""A consumer GPS receiver: bias, noise, filter lag, wander, spikes, held fixes and outages."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simulator.vehicle import STEP_S, VehicleMotion, to_unit_vectors

_BIAS_TIME_CONSTANT_S = 60.0
_WANDER_TIME_CONSTANT_S = 6.0


@dataclass(frozen=True)
class Receiver:
    """Errors are root mean square distances. Intervals are (start_s, end_s).

    Attributes:
        bias_m: The slowly varying error.
        wander_m: The additional multipath error that builds up while standing.
        lag_s: Time constant of the receiver's velocity filter, which overshoots in turns.
        spikes: (start_s, end_s, distance_m) of fixes that are displaced.
        holds: Intervals in which the last fix is repeated.
        outages: Intervals without fixes.
    """

    rate_hz: float = 1.0
    bias_m: float = 0.0
    noise_m: float = 0.0
    wander_m: float = 0.0
    lag_s: float = 0.0
    spikes: tuple[tuple[float, float, float], ...] = ()
    holds: tuple[tuple[float, float], ...] = ()
    outages: tuple[tuple[float, float], ...] = ()

    def record_fixes(
        self, rng: np.random.Generator, motion: VehicleMotion, lever_arm_m: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the fixes' times, and their positions in metres east and north."""
        interval_s = 1 / self.rate_hz
        times_s = np.arange(np.ceil(motion.times_s[0]), motion.times_s[-1], interval_s)
        points_m = self._filter_positions(motion.get_points(motion.times_s, lever_arm_m))
        points_m = points_m[np.searchsorted(motion.times_s, times_s - STEP_S / 2)]
        bias = rng.normal(size=2)
        wander = np.zeros(2)
        for index, speed_mps in enumerate(motion.get_speeds(times_s)):
            bias = step_gauss_markov(rng, bias, interval_s / _BIAS_TIME_CONSTANT_S)
            if abs(speed_mps) < 0.3:
                wander = step_gauss_markov(rng, wander, interval_s / _WANDER_TIME_CONSTANT_S)
            else:
                wander = wander * np.exp(-interval_s / 2)
            error_m = self.bias_m * bias + self.wander_m * wander
            points_m[index] += (error_m + self.noise_m * rng.normal(size=2)) / np.sqrt(2)
        for start_s, end_s, distance_m in self.spikes:
            offset_m = distance_m * to_unit_vectors(rng.uniform(0, 2 * np.pi))
            points_m[(times_s >= start_s) & (times_s < end_s)] += offset_m
        for start_s, end_s in self.holds:
            first, last = np.searchsorted(times_s, [start_s, end_s])
            points_m[first:last] = points_m[first - 1]
        is_received = np.ones(len(times_s), dtype=bool)
        for start_s, end_s in self.outages:
            is_received &= (times_s < start_s) | (times_s > end_s)
        return times_s[is_received], points_m[is_received]

    def _filter_positions(self, points_m: np.ndarray) -> np.ndarray:
        """Apply a critically damped constant-velocity filter."""
        if self.lag_s < 2 * STEP_S:
            return points_m
        measurements = (points_m @ [1, 1j]).tolist()
        gain = STEP_S / self.lag_s
        velocity = measurements[1] - measurements[0]
        filtered = [measurements[0]]
        for measurement in measurements[1:]:
            innovation = measurement - filtered[-1] - velocity
            filtered.append(filtered[-1] + velocity + 2 * gain * innovation)
            velocity += gain**2 * innovation
        return np.stack([np.real(filtered), np.imag(filtered)], axis=1)


def step_gauss_markov(rng: np.random.Generator, state: np.ndarray, step: float) -> np.ndarray:
    """Advance a unit-variance process by `step` time constants."""
    return np.exp(-step) * state + np.sqrt(1 - np.exp(-2 * step)) * rng.normal(size=2)
