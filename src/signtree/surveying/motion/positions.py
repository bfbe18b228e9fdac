"""Smoothing of GPS fixes under a constant-velocity model with a slowly varying receiver bias."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray
from signtree.core.interpolation import interpolate_rows
from signtree.surveying.motion.fixes import Fixes
from signtree.surveying.motion.least_squares import ChainProblem
from signtree.surveying.motion.signals import (
    compute_lengths,
    compute_midpoints,
    find_runs,
)

NODE_INTERVAL_S = 0.2
# A log ends up to one fix before the footage does.
MAX_EXTRAPOLATION_S = 1.5
_MAX_NODES_PER_GAP = 300
# Spectral density of the acceleration, in m^2 / s^3.
_ACCELERATION_DENSITY = 2.0
_BIAS_TIME_CONSTANT_S = 60.0
_MIN_BIAS_DENSITY = 0.002
_WANDER_DECAY_S = 2.0
# State indices of the east components; north is the next. `_NEXT` selects the following node.
_POSITION, _VELOCITY, _BIAS, _NEXT = 0, 2, 4, 6


@dataclass(frozen=True, eq=False)
class Path:
    """Smoothed states at nodes. Sigmas are per axis, and exclude the receiver's bias."""

    times_s: FloatArray
    points_m: FloatArray
    velocities_mps: FloatArray
    sigmas_m: FloatArray
    velocity_sigmas_mps: FloatArray

    @property
    def speeds_mps(self) -> FloatArray:
        return compute_lengths(self.velocities_mps)


@dataclass(frozen=True, eq=False)
class StepConstraints:
    """What the images show of each step between nodes. Infinite sigmas mean nothing is known.

    Attributes:
        headings_rad: The heading at each node.
        side_slips_m: The distance moved to the right of the heading, with `lateral_sigmas_m`.
        distances_m: Signed distance driven.
    """

    headings_rad: FloatArray
    side_slips_m: FloatArray
    lateral_sigmas_m: FloatArray
    distances_m: FloatArray
    distance_sigmas_m: FloatArray


def choose_node_times(fixes: Fixes, min_interval_s: float = NODE_INTERVAL_S) -> FloatArray:
    """Return times about `min_interval_s` apart, which include those of sparser fixes."""
    slots = np.floor((fixes.times_s - fixes.times_s[0]) / min_interval_s + 0.01)
    anchors_s = fixes.times_s[np.unique(slots, return_index=True)[1]]
    anchors_s = anchors_s[np.diff(anchors_s, prepend=-np.inf) > min_interval_s / 4]
    ends_s = fixes.times_s[0] - MAX_EXTRAPOLATION_S, fixes.times_s[-1] + MAX_EXTRAPOLATION_S
    anchors_s = np.concatenate([ends_s[:1], anchors_s, ends_s[1:]])
    counts = np.round(np.diff(anchors_s) / min_interval_s).clip(1, _MAX_NODES_PER_GAP)
    indices = np.append(0, counts.cumsum())
    return np.asarray(np.interp(np.arange(indices[-1] + 1), indices, anchors_s))


class PositionSmoother:
    """Each `smooth_path` call reweights the fixes and accelerations by the last residuals."""

    def __init__(self, fixes: Fixes, times_s: FloatArray) -> None:
        self._fixes = fixes
        self._times_s = times_s
        self._intervals_s = np.diff(times_s)
        self._nodes = np.searchsorted(times_s, fixes.times_s, "right") - 1
        self._fractions = (fixes.times_s - times_s[self._nodes]) / self._intervals_s[self._nodes]
        self._fix_sigmas_m = np.full(len(fixes.times_s), fixes.noise_m)
        self._densities = np.full(len(self._intervals_s), _ACCELERATION_DENSITY)

    def smooth_path(
        self, is_standing: BoolArray | None = None, constraints: StepConstraints | None = None
    ) -> Path:
        """`is_standing` has one value per step between nodes."""
        if is_standing is None:
            is_standing = np.zeros(len(self._intervals_s), dtype=bool)
        problem = ChainProblem(len(self._times_s), _NEXT)
        self._add_motion_model(problem, is_standing, constraints)
        self._add_fixes(problem, is_standing)
        states, covariances = problem.solve_states()
        points_m, velocities_mps, biases_m = np.split(states, 3, axis=1)
        self._update_weights(points_m + biases_m, velocities_mps)
        # The variance of position plus bias leaves out the bias that all nearby nodes share.
        variances = np.einsum("nii->ni", covariances)
        shared = covariances[:, _POSITION, _BIAS] + covariances[:, _POSITION + 1, _BIAS + 1]
        relative_variances = variances[:, [0, 1, 4, 5]].sum(axis=1) / 2 + shared
        return Path(
            self._times_s,
            points_m,
            velocities_mps,
            np.sqrt(np.maximum(relative_variances, 1e-6)),
            np.sqrt(variances[:, _VELOCITY:_BIAS].mean(axis=1)),
        )

    def _add_motion_model(
        self, problem: ChainProblem, is_standing: BoolArray, constraints: StepConstraints | None
    ) -> None:
        intervals_s = self._intervals_s
        velocity_sigmas = np.sqrt(self._densities * intervals_s)
        step_sigmas_m = np.maximum(velocity_sigmas * intervals_s / np.sqrt(12), 2e-3)
        # A jump that persists is a change of the receiver's solution, which takes no time.
        step_sigmas_m[self._nodes[1:][self._fixes.is_jump] - 1] = 1e3
        turns_rad: FloatArray = np.zeros(len(intervals_s))
        if constraints is not None:
            turns_rad = np.diff(constraints.headings_rad) * np.isfinite(
                constraints.lateral_sigmas_m
            )
        for axis, sign in ((0, 1), (1, -1)):
            position = _POSITION + axis
            velocity = _VELOCITY + axis
            step = {_NEXT + position: 1.0, position: -1.0}
            travel = {velocity: -intervals_s / 2, _NEXT + velocity: -intervals_s / 2}
            problem.add_equations({**step, **travel}, 0, step_sigmas_m)
            problem.add_equations(step, 0, np.where(is_standing, 2e-3, np.inf))
            # The velocity turns with the heading, which keeps the speed through a bend.
            rotation = {velocity: -np.cos(turns_rad), velocity + sign: -sign * np.sin(turns_rad)}
            problem.add_equations({_NEXT + velocity: 1.0, **rotation}, 0, velocity_sigmas)
            problem.add_equations({velocity: 1.0}, 0, np.where(is_standing, 0.05, 1e4))
        if constraints is not None:
            headings_rad = compute_midpoints(constraints.headings_rad)
            for offset_rad, targets_m, sigmas_m in (
                (np.pi / 2, constraints.side_slips_m, constraints.lateral_sigmas_m),
                (0, constraints.distances_m, constraints.distance_sigmas_m),
            ):
                east = np.sin(headings_rad + offset_rad)
                north = np.cos(headings_rad + offset_rad)
                step_terms = {0: -east, 1: -north, _NEXT: east, _NEXT + 1: north}
                problem.add_equations(step_terms, targets_m, sigmas_m)

    def _add_fixes(self, problem: ChainProblem, is_standing: BoolArray) -> None:
        fixes = self._fixes
        moving_density = _MIN_BIAS_DENSITY + 0.05 * min(fixes.noise_m, 1) ** 2
        densities = np.full(len(self._intervals_s), moving_density)
        # While the vehicle stands, and just after, the bias may change as fast as the fixes wander.
        for start, end in find_runs(is_standing):
            start_s = self._times_s[start]
            end_s = self._times_s[end]
            first, last = np.searchsorted(fixes.times_s, [start_s, end_s])
            if last - first > 1:
                extent_m = compute_lengths(np.ptp(fixes.points_m[first:last], axis=0))
                decay_end = np.searchsorted(self._times_s, end_s + _WANDER_DECAY_S)
                densities[start:decay_end] += extent_m**2 / 4
        pull_sigmas_m = _BIAS_TIME_CONSTANT_S * np.sqrt(moving_density / self._intervals_s)
        for axis in range(2):
            bias = _BIAS + axis
            problem.add_equations(
                {_NEXT + bias: 1.0, bias: -1.0}, 0, np.sqrt(densities * self._intervals_s)
            )
            problem.add_equations({bias: 1.0}, 0, pull_sigmas_m)
            terms: dict[int, FloatArray | float] = {}
            for index in (_POSITION + axis, bias):
                terms |= {index: 1 - self._fractions, _NEXT + index: self._fractions}
            problem.add_equations(terms, fixes.points_m[:, axis], self._fix_sigmas_m, self._nodes)

    def _update_weights(self, fitted_m: FloatArray, velocities_mps: FloatArray) -> None:
        fixes = self._fixes
        predicted_m = interpolate_rows(fixes.times_s, self._times_s, fitted_m)
        residuals_m = compute_lengths(fixes.points_m - predicted_m)
        outlier_scale_m = 3 * fixes.noise_m + 0.3
        self._fix_sigmas_m = fixes.noise_m * np.sqrt(1 + (residuals_m / outlier_scale_m) ** 4)
        accelerations = compute_lengths(np.diff(velocities_mps, axis=0)) / self._intervals_s
        self._densities = _ACCELERATION_DENSITY * np.clip(accelerations / 2, 1, 5)
