"""Gauss-Newton iteration on a batch of signs, shared by triangulation and bundle adjustment.

The poses are noisy too, so their corrections are latent variables (a Gauss-Helmert model). Taking
them as exact would bias the focal length towards zero, where heading errors move no pixel. The
vehicle's sway is only noise: as a latent variable it would bias the focal length upwards.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.surveying.localization.calibration import Calibration, Parameter
from signtree.surveying.localization.noise import (
    compute_box_covariance,
    compute_height_sigmas,
    compute_pose_covariance,
    compute_sway_covariance,
)
from signtree.surveying.localization.observations import ViewBatch
from signtree.surveying.localization.reprojection import (
    STATE_SIZE,
    PoseError,
    compute_sign_offsets,
    linearize_reprojection,
)

# How much the signs of one recording differ in log height.
LOG_SIZE_SIGMA = 0.28
_UP_MEAN_M = 1.0
_UP_SIGMA_M = 2.5
_OUTLIER_SIGMAS = 3.0
_MIN_VIEWS_FOR_OUTLIERS = 4
_MAX_STEP_FRACTION = 0.4


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """The linearised least-squares problem of each sign, reduced by the Schur complement.

    The last axis of `state_solutions` and `pose_solutions` multiplies a calibration step followed
    by 1, which gives the step of the state and the new pose errors.

    Attributes:
        state_covariances: Of each state, if the calibration is exact.
        hessians: Each sign's contribution to the calibration's normal matrix.
        gradients: Each sign's contribution to the calibration's gradient.
        costs: Each sign's chi-square, with a penalty for the views treated as outliers.
        variance_scales: The updated outlier factor of each view.
    """

    state_solutions: FloatArray
    pose_solutions: FloatArray
    state_covariances: FloatArray
    hessians: FloatArray
    gradients: FloatArray
    costs: FloatArray
    variance_scales: FloatArray


class SignSolver:
    """Holds the iterate: each sign's state, and each view's pose error and outlier factor."""

    def __init__(
        self, batch: ViewBatch, calibration: Calibration, variance_scales: FloatArray
    ) -> None:
        self.batch = batch
        self.states = _initialize_states(batch, calibration)
        self.variance_scales = variance_scales
        self._pose_errors: FloatArray = np.zeros((*batch.rows.shape, len(PoseError)))
        self._pose_covariance = compute_pose_covariance(batch)
        self._sway_covariance = compute_sway_covariance(batch)

    def build_equations(self, calibration: Calibration) -> NormalEquations:
        batch = self.batch
        sign_count, view_count = batch.rows.shape
        linear = linearize_reprojection(batch, calibration, self.states, self._pose_errors)
        block_diagonal = linear.by_pose_error[:, :, :, None] * np.eye(view_count)[:, None, :, None]
        by_pose = block_diagonal.reshape(sign_count, 3 * view_count, -1)
        pose_gains = self._pose_covariance @ by_pose.swapaxes(1, 2)
        covariance = by_pose @ (pose_gains + self._sway_covariance @ by_pose.swapaxes(1, 2))
        covariance += compute_box_covariance(batch, self.variance_scales)
        precision = np.linalg.inv(covariance)

        # Columns: the state, the calibration, and the residual without the pose corrections.
        residuals = (
            linear.residuals[..., None] - linear.by_pose_error @ self._pose_errors[..., None]
        )
        columns = np.concatenate([linear.by_state, linear.by_calibration, residuals], axis=-1)
        columns = columns.reshape(sign_count, 3 * view_count, -1)
        weighted = precision @ columns
        prior_columns = _linearize_state_prior(calibration, self.states)
        normal = columns.swapaxes(1, 2) @ weighted + prior_columns.swapaxes(1, 2) @ prior_columns

        state, rest = slice(STATE_SIZE), slice(STATE_SIZE, None)
        state_covariances = np.linalg.inv(normal[:, state, state] + 1e-9 * np.eye(STATE_SIZE))
        state_solutions = -state_covariances @ normal[:, state, rest]
        reduced = normal[:, rest, rest] + normal[:, rest, state] @ state_solutions
        multipliers = weighted[..., rest] + weighted[..., state] @ state_solutions

        # A view is an outlier if the other views of its sign predict it badly (leave-one-out).
        squared_scores = multipliers[..., -1] ** 2 / precision.diagonal(axis1=1, axis2=2)
        excess = squared_scores.reshape(sign_count, view_count, 3).max(axis=-1) / _OUTLIER_SIGMAS**2
        has_redundancy = batch.is_valid.sum(axis=1, keepdims=True) >= _MIN_VIEWS_FOR_OUTLIERS
        outlier_costs = 3 * (np.log(self.variance_scales) * batch.is_valid).sum(axis=1)
        return NormalEquations(
            state_solutions=state_solutions,
            pose_solutions=-pose_gains @ multipliers,
            state_covariances=state_covariances,
            hessians=reduced[:, :-1, :-1],
            gradients=reduced[:, :-1, -1],
            costs=np.abs(normal[:, -1, -1]) + outlier_costs,
            variance_scales=(self.variance_scales * excess * has_redundancy).clip(1, 1e6),
        )

    def apply_step(self, equations: NormalEquations, calibration_step: FloatArray) -> float:
        """Update the iterate within a trust region, and return the largest change of a state."""
        coefficients = np.append(calibration_step, 1)
        state_steps = equations.state_solutions @ coefficients
        pose_errors = (equations.pose_solutions @ coefficients).reshape(self._pose_errors.shape)
        pose_steps = pose_errors - self._pose_errors
        ranges_m = np.linalg.norm(self.states[:, None, :2] - self.batch.positions_m, axis=-1) + 0.5
        relative_steps = [
            np.linalg.norm(state_steps[:, :3], axis=1) / ranges_m.min(axis=1),
            np.abs(state_steps[:, 3]),
            (np.linalg.norm(pose_steps[..., :2], axis=-1) / ranges_m).max(axis=1),
            np.abs(pose_steps[..., 2:]).max(axis=(1, 2)),
        ]
        fractions = 1 / np.maximum(np.max(relative_steps, axis=0) / _MAX_STEP_FRACTION, 1)
        self.states = self.states + fractions[:, None] * state_steps
        self._pose_errors = self._pose_errors + fractions[:, None, None] * pose_steps
        return float(np.abs(state_steps).max())


def _initialize_states(batch: ViewBatch, calibration: Calibration) -> FloatArray:
    """Solve `camera + size * offset = sign` for the sign and its size, by linear least squares."""
    offsets = compute_sign_offsets(batch, calibration)
    prior_size_m = np.exp(calibration.values[Parameter.LOG_SIGN_SIZE])
    sigmas_m = prior_size_m * np.linalg.norm(offsets, axis=-1) * compute_height_sigmas(batch.boxes)
    weights = (batch.is_valid / (sigmas_m**2 + 1))[..., None]
    mean_offsets, mean_positions = (
        (weights * values).sum(axis=1) / weights.sum(axis=1)
        for values in (offsets, batch.positions_m)
    )
    offset_deviations = (offsets - mean_offsets[:, None])[..., :2]
    prior_weight = (LOG_SIZE_SIGMA * prior_size_m) ** -2
    products = (weights * offset_deviations * batch.positions_m).sum(axis=(1, 2))
    squares = (weights * offset_deviations**2).sum(axis=(1, 2))
    sizes_m = (prior_weight * prior_size_m - products) / (prior_weight + squares)
    sizes_m = sizes_m.clip(prior_size_m / 3, prior_size_m * 4)[:, None]
    centers_m = sizes_m * mean_offsets + np.pad(mean_positions, [(0, 0), (0, 1)])
    return np.concatenate([centers_m, np.log(sizes_m)], axis=1)


def _linearize_state_prior(calibration: Calibration, states: FloatArray) -> FloatArray:
    """Return whitened rows for the priors on a sign's elevation and size."""
    columns = np.zeros((len(states), 2, STATE_SIZE + len(Parameter) + 1))
    columns[:, 0, 2] = 1
    columns[:, 0, -1] = states[:, 2] - _UP_MEAN_M
    columns[:, 1, 3] = 1
    columns[:, 1, STATE_SIZE + Parameter.LOG_SIGN_SIZE] = -1
    columns[:, 1, -1] = states[:, 3] - calibration.values[Parameter.LOG_SIGN_SIZE]
    return np.asarray(columns / np.array([[_UP_SIGMA_M], [LOG_SIZE_SIGMA]]))
