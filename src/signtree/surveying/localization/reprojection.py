"""The measurement model: the box that a sign gives in each view, and its inverse.

A sign is a vertical segment. Its state is east, north and up of its centre in metres from the
batch's origin, and the log of its height in metres. A box is measured as its centre's x and y and
the log of its height, so the angle from which a flat sign is seen does not matter.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.geometry.boxes import get_box_centers, get_box_sizes
from signtree.geometry.cameras import compute_edge_rays
from signtree.surveying.localization.calibration import Calibration, Parameter
from signtree.surveying.localization.observations import ViewBatch

STATE_SIZE = 4
_DIFFERENCE_STEP = 1e-5
_MAX_RANGE_IN_SIZES = 1000


class PoseError(IntEnum):
    """Indices into a view's correction of the trajectory. Angles are in radians."""

    RIGHT_M = 0
    FORWARD_M = 1
    HEADING = 2
    TILT = 3  # of the vehicle, upwards in the direction of the sign


@dataclass(frozen=True, eq=False)
class Linearization:
    """Predicted minus measured boxes, shape (sign_count, view_count, 3), and their Jacobians."""

    residuals: FloatArray
    by_state: FloatArray
    by_calibration: FloatArray
    by_pose_error: FloatArray


def compute_residuals(
    batch: ViewBatch, calibration: Calibration, states: FloatArray, pose_errors: FloatArray
) -> FloatArray:
    """Return predicted minus measured boxes. `states` and `pose_errors` may have a leading axis."""
    states = states[..., None, :]
    # Horizontal offsets are complex: forward is real and right is imaginary.
    offsets = (states[..., :2] - batch.positions_m) @ [1j, 1] / (batch.forward @ [1j, 1])
    offsets -= pose_errors[..., PoseError.FORWARD_M] + 1j * pose_errors[..., PoseError.RIGHT_M]
    offsets *= np.exp(-1j * pose_errors[..., PoseError.HEADING])
    offsets -= calibration.values[Parameter.FORWARD_OFFSET_M]
    down = np.abs(offsets) * pose_errors[..., PoseError.TILT] - states[..., 2]
    centers = np.stack([offsets.imag, down, offsets.real], axis=-1) @ calibration.rotation.T
    half_heights = np.exp(states[..., 3:]) / 2 * calibration.rotation[:, 1]
    model = calibration.model
    edges = np.stack([centers - half_heights, centers + half_heights])
    tops, bottoms = model.rays_to_pixels(edges, batch.image_sizes)
    spans = model.subtract_pixels(bottoms, tops, batch.image_sizes)
    center_errors = model.subtract_pixels(
        tops + spans / 2, get_box_centers(batch.boxes), batch.image_sizes
    )
    ratios = (np.abs(spans[..., 1:]) + 1e-6) / get_box_sizes(batch.boxes)[..., 1:]
    residuals = np.concatenate([center_errors, np.log(ratios)], axis=-1)
    return np.asarray(residuals * batch.is_valid[..., None])


def linearize_reprojection(
    batch: ViewBatch, calibration: Calibration, states: FloatArray, pose_errors: FloatArray
) -> Linearization:
    """Return the residuals and their Jacobians, by finite differences."""
    variable_count = STATE_SIZE + len(PoseError)
    steps = _DIFFERENCE_STEP * np.eye(variable_count + 1, variable_count, -1)[:, None]
    residuals, *shifted = compute_residuals(
        batch,
        calibration,
        states + steps[..., :STATE_SIZE],
        pose_errors + steps[..., None, STATE_SIZE:],
    )
    for parameter, step in zip(Parameter, _DIFFERENCE_STEP * np.eye(len(Parameter)), strict=True):
        if parameter == Parameter.LOG_SIGN_SIZE or not calibration.get_sigma(parameter):
            shifted.append(residuals)
        else:
            # A backward difference, because the distortion may be at its upper bound.
            previous = replace(calibration, values=calibration.values - step)
            shifted.append(2 * residuals - compute_residuals(batch, previous, states, pose_errors))
    jacobians = (np.stack(shifted, axis=-1) - residuals[..., None]) / _DIFFERENCE_STEP
    by_state, by_pose_error, by_calibration = np.split(jacobians, [STATE_SIZE, variable_count], -1)
    return Linearization(residuals, by_state, by_calibration, by_pose_error)


def compute_sign_offsets(batch: ViewBatch, calibration: Calibration) -> FloatArray:
    """Return each view's vector from camera to sign (east, north, up), in sign heights."""
    rays = np.stack(compute_edge_rays(calibration.model, batch.boxes, batch.image_sizes))
    rays = rays @ calibration.rotation
    tops, bottoms = rays / np.maximum(np.hypot(rays[..., :1], rays[..., 2:]), 1e-6)
    heights = np.maximum(np.abs(bottoms[..., 1:2] - tops[..., 1:2]), 1 / _MAX_RANGE_IN_SIZES)
    right, down, ahead = np.moveaxis((tops + bottoms) / 2 / heights, -1, 0)
    sine, cosine = np.moveaxis(batch.forward, -1, 0)
    return np.stack([ahead * sine + right * cosine, ahead * cosine - right * sine, -down], axis=-1)
