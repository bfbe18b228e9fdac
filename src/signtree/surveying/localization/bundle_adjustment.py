"""Self-calibration: one robust bundle adjustment over a recording's signs per hypothesis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from signtree.core.arrays import FloatArray, IntArray
from signtree.surveying.localization.calibration import Calibration, Parameter
from signtree.surveying.localization.observations import Observations, ViewBatch, make_view_batch
from signtree.surveying.localization.priors import Hypothesis
from signtree.surveying.localization.solver import SignSolver

# Signs that choose the hypothesis, and signs that refine it. More add time and no accuracy.
_SEARCH_SIGN_COUNT = 24
_SEARCH_VIEW_COUNT = 8
_MAX_SIGN_COUNT = 200
_SCREENING_ITERATIONS = 3
_FINALIST_COUNT = 4
_PLAUSIBLE_COST_MARGIN = 20.0
_MAX_ITERATIONS = 12
_CONVERGED_STEP = 2e-3
_MAX_STEP = 0.25
# The scale of the Cauchy loss on a sign's chi-square, per view after the first.
_LOSS_SCALE_PER_VIEW = 4.0
# Two detections may be two signs, so they cannot count more than this against a hypothesis.
_MAX_PAIR_LOSS = 5.0


@dataclass(frozen=True)
class _Solution:
    hypothesis: Hypothesis
    calibration: Calibration
    cost: float


def calibrate_camera(
    observations: Observations, signs: Sequence[IntArray], hypotheses: Sequence[Hypothesis]
) -> tuple[Calibration, list[Hypothesis]]:
    """Return the calibration that explains `signs` best, and the hypotheses that remain plausible.

    Each sign is given by its observation rows.
    """
    signs = [rows for rows in signs if len(rows) > 1]
    if not signs:
        return hypotheses[0].prior, list(hypotheses)
    signs = sorted(signs, key=lambda rows: -_compute_parallax(observations, rows))
    batch = make_view_batch(
        observations,
        [
            observations.select_views(rows, _SEARCH_VIEW_COUNT)
            for rows in signs[:_SEARCH_SIGN_COUNT]
        ],
    )
    screened: list[_Solution] = []
    for hypothesis in hypotheses:
        # A hypothesis whose prior cost alone exceeds another's total cannot win.
        if all(hypothesis.cost < solution.cost for solution in screened):
            screened.append(
                _adjust_bundle(batch, hypothesis, hypothesis.prior, _SCREENING_ITERATIONS)
            )
    finalists = sorted(screened, key=lambda solution: solution.cost)[:_FINALIST_COUNT]
    finalists = [
        each for each in finalists if each.cost < 2 * finalists[0].cost + _PLAUSIBLE_COST_MARGIN
    ]
    best = min(
        (
            _adjust_bundle(batch, each.hypothesis, each.calibration, _MAX_ITERATIONS)
            for each in finalists
        ),
        key=lambda solution: solution.cost,
    )
    views = [observations.select_views(rows) for rows in signs[:_MAX_SIGN_COUNT]]
    batch = make_view_batch(observations, views)
    calibration = _adjust_bundle(
        batch, best.hypothesis, best.calibration, _MAX_ITERATIONS
    ).calibration
    max_cost = finalists[0].cost + _PLAUSIBLE_COST_MARGIN
    plausible = [
        s.hypothesis for s in screened if s.cost < max_cost or s.hypothesis is best.hypothesis
    ]
    return replace(calibration, sign_count=len(views)), plausible


def _compute_parallax(observations: Observations, rows: IntArray) -> float:
    """Return how far the box moves in pixels, weighted by its view count, to rank signs by."""
    lower, upper = np.percentile(observations.boxes[rows], [10, 90], axis=0)
    return float((upper - lower).sum() * min(len(rows), _SEARCH_VIEW_COUNT))


def _adjust_bundle(
    batch: ViewBatch, hypothesis: Hypothesis, calibration: Calibration, max_iterations: int
) -> _Solution:
    """Minimise the robust cost over the calibration and all signs, starting at `calibration`."""
    prior = hypothesis.prior
    is_free = prior.covariance.diagonal() > 0
    prior_precision = np.diag(is_free / np.where(is_free, prior.covariance.diagonal(), 1))
    view_counts = batch.is_valid.sum(axis=1)
    loss_scales = _LOSS_SCALE_PER_VIEW * (view_counts - 1)
    solver = SignSolver(batch, calibration, np.ones(batch.rows.shape))
    for iteration in range(max_iterations):
        equations = solver.build_equations(calibration)
        deviation = calibration.values - prior.values
        losses = loss_scales * np.log1p(equations.costs / loss_scales)
        losses = np.where(view_counts > 2, losses, np.minimum(losses, _MAX_PAIR_LOSS))
        cost = hypothesis.cost + losses.sum() + deviation @ prior_precision @ deviation

        weights = 1 / (1 + equations.costs / loss_scales)
        hessian = np.tensordot(weights, equations.hessians, 1) + prior_precision
        gradient = weights @ equations.gradients + prior_precision @ deviation
        covariance = np.zeros_like(hessian)
        covariance[np.ix_(is_free, is_free)] = np.linalg.inv(hessian[np.ix_(is_free, is_free)])
        step = _solve_bounded_step(calibration, covariance, gradient)
        # The offset is in metres and close to linear, so it does not limit the step.
        step_size = np.abs(np.delete(step, Parameter.FORWARD_OFFSET_M)).max()
        step /= max(step_size / _MAX_STEP, 1)
        calibration = replace(calibration, values=calibration.values + step, covariance=covariance)
        solver.apply_step(equations, step)
        if iteration >= 3 and step_size < _CONVERGED_STEP:
            break
        if iteration >= 2:
            solver.variance_scales = equations.variance_scales
    return _Solution(hypothesis, calibration, float(cost))


def _solve_bounded_step(
    calibration: Calibration, covariance: FloatArray, gradient: FloatArray
) -> FloatArray:
    """Return the Gauss-Newton step, conditioned on the distortion staying between 0 and 1."""
    index = Parameter.DISTORTION
    step = -covariance @ gradient
    distortion = calibration.values[index] + step[index]
    if excess := distortion - np.clip(distortion, 0, 1):
        step -= covariance[index] / covariance[index, index] * excess
    return step
