"""The covariance of a sign's residuals.

Errors of the GPS position, the heading, the pitch and the detector persist over many frames.
Modelling that correlation keeps a long track from claiming more precision than it has, and lets
two fragments seconds apart be compared far more tightly than the GPS error.

The clock's error is left out and only added to the uncertainty. As a latent variable of one sign,
it would absorb the detector's height bias and shift that sign along the road.
"""

from __future__ import annotations

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.geometry.boxes import get_box_sizes, get_longer_sides
from signtree.surveying.localization.observations import ViewBatch
from signtree.surveying.localization.reprojection import PoseError

# The detector's noise, from its boxes on labelled frames and their jitter in video.
_CENTER_SIGMA_PX = 0.6
_CENTER_SIGMA_FRACTION = 0.03
_HEIGHT_SIGMA_PX = 0.7
_HEIGHT_SIGMA_FRACTION = 0.045
# The detector gives the smallest signs boxes of about one size. The extra sigma fades out between
# these two box sizes.
_SMALL_BOX_SIDES_PX = (14, 19)
_SMALL_BOX_HEIGHT_SIGMA = 0.25
# The detector's height bias varies with the log of the box size, on this scale.
_HEIGHT_BIAS_SIGMA = 0.07
_HEIGHT_BIAS_SCALE = 0.7
_VIBRATION_SIGMA_DEG = 0.15
_TILT_SIGMA_DEG = 0.8
# A camera whose heading is unsteady, such as a hand-held one, tilts more as well.
_TILT_PER_HEADING_SIGMA = 0.25
_MIN_HEADING_SIGMA_DEG = 0.3
# The fraction of the GPS error that changes within seconds: when cruising, and in addition at
# walking pace, where multipath and the receiver's filter lag dominate.
_CRUISING_RELATIVE_FRACTION = 0.12
_CRAWLING_RELATIVE_FRACTION = 0.4
_CRAWLING_SPEED_MPS = 3.0
_ATTITUDE_CORRELATION_S = 1.0
_RELATIVE_CORRELATION_S = 2.0
_GPS_BIAS_CORRELATION_S = 40.0


def compute_height_sigmas(boxes: FloatArray) -> FloatArray:
    """Return the standard error of each box's log height."""
    sigmas = _HEIGHT_SIGMA_FRACTION + _HEIGHT_SIGMA_PX / get_box_sizes(boxes)[..., 1]
    sides_px = get_longer_sides(boxes)
    return np.asarray(
        sigmas + np.interp(sides_px, _SMALL_BOX_SIDES_PX, [_SMALL_BOX_HEIGHT_SIGMA, 0])
    )


def compute_pose_covariance(batch: ViewBatch) -> FloatArray:
    """Return the trajectory's error covariance, shape (sign_count, 4 views, 4 views)."""
    poses = batch.observations.poses
    rows = batch.rows
    sign_count, view_count = rows.shape
    lags_s = _compute_distances(batch.observations.times_s[rows])
    covariance = np.zeros((sign_count, view_count, len(PoseError), view_count, len(PoseError)))

    # The position sigmas are radial, so each axis has half of their variance.
    speeds_mps = np.nan_to_num(poses.speeds_mps[rows])
    crawling = _CRAWLING_RELATIVE_FRACTION * np.exp(-((speeds_mps / _CRAWLING_SPEED_MPS) ** 2))
    min_relative_m = (_CRUISING_RELATIVE_FRACTION + crawling) * poses.position_sigmas_m[rows]
    relative_m = np.maximum(poses.relative_sigmas_m[rows], min_relative_m)
    bias_m = np.sqrt(np.maximum(poses.position_sigmas_m[rows] ** 2 - relative_m**2, 0))
    position_kernel = (
        _compute_matern_kernel(relative_m, lags_s / _RELATIVE_CORRELATION_S)
        + _compute_matern_kernel(bias_m, lags_s / _GPS_BIAS_CORRELATION_S)
    ) / 2
    # Rows of east and north for each view's right and forward axes.
    axes = np.stack([batch.forward[..., ::-1] * [1, -1], batch.forward], axis=2)
    covariance[:, :, :2, :, :2] = np.einsum("siak,sjbk,sij->siajb", axes, axes, position_kernel)

    heading_sigmas_deg = np.maximum(poses.heading_sigmas_deg[rows], _MIN_HEADING_SIGMA_DEG)
    covariance[:, :, PoseError.HEADING, :, PoseError.HEADING] = _compute_matern_kernel(
        np.radians(heading_sigmas_deg), lags_s / _ATTITUDE_CORRELATION_S
    )
    return covariance.reshape(sign_count, view_count * len(PoseError), -1)


def compute_sway_covariance(batch: ViewBatch) -> FloatArray:
    """Return the same for the motion that a trajectory does not describe: tilt and vibration."""
    sign_count, view_count = batch.rows.shape
    lags_s = _compute_distances(batch.observations.times_s[batch.rows])
    covariance = np.zeros((sign_count, view_count, len(PoseError), view_count, len(PoseError)))
    vibration = np.radians(_VIBRATION_SIGMA_DEG) ** 2 * np.eye(view_count)
    heading_sigmas_deg = batch.observations.poses.heading_sigmas_deg[batch.rows]
    tilt_sigmas = np.radians(
        np.maximum(_TILT_PER_HEADING_SIGMA * heading_sigmas_deg, _TILT_SIGMA_DEG)
    )
    tilt = _compute_matern_kernel(tilt_sigmas, lags_s / _ATTITUDE_CORRELATION_S)
    covariance[:, :, PoseError.HEADING, :, PoseError.HEADING] = vibration
    covariance[:, :, PoseError.TILT, :, PoseError.TILT] = vibration + tilt
    return covariance.reshape(sign_count, view_count * len(PoseError), -1)


def compute_box_covariance(batch: ViewBatch, variance_scales: FloatArray) -> FloatArray:
    """Return the detector's error covariance, shape (sign_count, 3 views, 3 views).

    `variance_scales` multiplies each view's independent noise.
    """
    sign_count, view_count = batch.rows.shape
    heights_px = batch.observations.heights_px[batch.rows]
    height_sigmas = compute_height_sigmas(batch.boxes)
    center_sigmas = _CENTER_SIGMA_PX + _CENTER_SIGMA_FRACTION * heights_px
    sigmas = np.stack([center_sigmas, center_sigmas, height_sigmas], axis=-1)
    variances = (sigmas**2 * variance_scales[..., None]).reshape(sign_count, -1, 1)
    covariance = variances * np.eye(3 * view_count)
    covariance[:, 2::3, 2::3] += _compute_matern_kernel(
        np.maximum(height_sigmas - _HEIGHT_BIAS_SIGMA, _HEIGHT_BIAS_SIGMA) * batch.is_valid,
        _compute_distances(np.log(heights_px)) / _HEIGHT_BIAS_SCALE,
    )
    return np.asarray(covariance)


def _compute_distances(values: FloatArray) -> FloatArray:
    return np.asarray(np.abs(values[:, :, None] - values[:, None]))


def _compute_matern_kernel(sigmas: FloatArray, distances: FloatArray) -> FloatArray:
    """Return the Matern 3/2 covariance, for `distances` in units of the correlation length."""
    return np.asarray(sigmas[:, :, None] * sigmas[:, None] * (1 + distances) * np.exp(-distances))
