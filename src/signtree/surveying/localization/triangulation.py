"""Each sign's position and size for a given calibration."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import FloatArray, IntArray
from signtree.surveying.localization.calibration import Calibration, Parameter
from signtree.surveying.localization.observations import Observations, ViewBatch, make_view_batch
from signtree.surveying.localization.solver import SignSolver

_MAX_ITERATIONS = 8
_CONVERGED_STEP_M = 0.02
_BATCH_SIZE = 64
_MIN_SIZE_M = 0.12
_MAX_SIZE_M = 6.0
_MAX_COST_PER_VIEW = 25.0


@dataclass(frozen=True, eq=False)
class SignFit:
    """One sign's solution.

    Attributes:
        views: The rows of the observations that it was fitted to.
        origin: Longitude and latitude that `state` and `camera_positions_m` refer to.
        covariance: Of `state`, including the calibration's uncertainty.
        log_size_sigma: The uncertainty of the log height for an exact calibration.
        cost: The chi-square at the solution.
        marginal_cost: The same if the calibration may adapt to this sign within its covariance.
    """

    views: IntArray
    origin: FloatArray
    camera_positions_m: FloatArray
    state: FloatArray
    covariance: FloatArray
    log_size_sigma: float
    cost: float
    marginal_cost: float

    @property
    def is_plausible(self) -> bool:
        """Whether a static sign of a plausible size explains the views."""
        has_plausible_size = np.log(_MIN_SIZE_M) < self.state[3] < np.log(_MAX_SIZE_M)
        return bool(has_plausible_size and self.cost < _MAX_COST_PER_VIEW * len(self.views))

    @property
    def ranges_m(self) -> FloatArray:
        return np.asarray(np.linalg.norm(self.camera_positions_m - self.state[:2], axis=1))

    @property
    def facing(self) -> FloatArray:
        """The unit vector to the farthest view: a sign faces the traffic that it is meant for."""
        ranges_m = self.ranges_m
        farthest = ranges_m.argmax()
        offset_m = self.camera_positions_m[farthest] - self.state[:2]
        return np.asarray(offset_m / max(ranges_m[farthest], 1e-9))


def fit_signs(
    observations: Observations,
    views: Sequence[IntArray],
    calibration: Calibration,
    *,
    detect_outliers: bool,
) -> list[SignFit]:
    """Return one fit per entry of `views`.

    With `detect_outliers`, `observations.variance_scales` is updated for these views.
    """
    return [
        fit
        for start in range(0, len(views), _BATCH_SIZE)
        for fit in _fit_batch(
            make_view_batch(observations, views[start : start + _BATCH_SIZE]),
            calibration,
            detect_outliers,
        )
    ]


def _fit_batch(
    batch: ViewBatch, calibration: Calibration, detect_outliers: bool
) -> Iterator[SignFit]:
    variance_scales = batch.observations.variance_scales
    solver = SignSolver(batch, calibration, variance_scales[batch.rows])
    for iteration in range(_MAX_ITERATIONS):
        equations = solver.build_equations(calibration)
        step_size = solver.apply_step(equations, np.zeros(len(Parameter)))
        if iteration >= 2 and step_size < _CONVERGED_STEP_M:
            break
        if detect_outliers and iteration:
            solver.variance_scales = equations.variance_scales
    variance_scales[batch.rows[batch.is_valid]] = solver.variance_scales[batch.is_valid]

    sensitivities = equations.state_solutions[..., :-1]
    propagated = sensitivities @ calibration.covariance @ sensitivities.swapaxes(1, 2)
    covariances = equations.state_covariances + propagated
    gradients = equations.gradients[..., None]
    systems = np.eye(len(Parameter)) + calibration.covariance @ equations.hessians
    adaptations = np.linalg.solve(systems, calibration.covariance @ gradients)
    marginal_costs = equations.costs - (gradients * adaptations).sum(axis=(1, 2))
    for index, is_valid in enumerate(batch.is_valid):
        yield SignFit(
            views=batch.rows[index, is_valid],
            origin=batch.origins[index],
            camera_positions_m=batch.positions_m[index, is_valid],
            state=solver.states[index],
            covariance=covariances[index],
            log_size_sigma=float(np.sqrt(np.abs(equations.state_covariances[index, 3, 3]))),
            cost=float(equations.costs[index]),
            marginal_cost=float(marginal_costs[index]),
        )
