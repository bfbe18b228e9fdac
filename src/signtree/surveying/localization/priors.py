"""The hypotheses that self-calibration chooses from: a projection and a mounting direction."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.geometry.cameras import CAMERA_MODELS, CameraHints, CameraModel
from signtree.surveying.camera import MAX_FIELD_OF_VIEW_DEG, Camera
from signtree.surveying.localization.calibration import Calibration, Parameter
from signtree.surveying.motion.trajectory import MotionCalibration, TrajectoryEstimate

# Mount yaw in degrees: mean, sigma and probability. Front and rear, then sides and diagonals.
_YAW_PRIORS = (
    (0, 6, 0.85),
    (180, 6, 0.1),
    *((yaw, 15, 0.015) for yaw in (90, -90)),
    *((yaw, 20, 0.005) for yaw in (45, -45, 135, -135)),
)
_PANORAMA_YAW_PRIORS = ((0, 10, 0.5), *((yaw, 20, 0.07) for yaw in range(45, 360, 45)))
_COMPASS_BIAS_SIGMA_DEG = 6
_MIN_YAW_SIGMA_DEG = 1.0
# The probability left to each alternative of a hint, since metadata and optical flow can be wrong.
_HINT_ERROR_PROBABILITY = 0.02
# Most images of exactly 2:1 are panoramas.
_FLAT_2_TO_1_PROBABILITY = 0.15
_LOG_FOCAL_LENGTH_SIGMA = 0.35
_MIN_LOG_FOCAL_LENGTH_SIGMA = 0.03
_PITCH_SIGMA_DEG = 8
_ROLL_SIGMA_DEG = 2
_FORWARD_OFFSET_SIGMA_M = 0.7
_LOG_SIGN_SIZE_SIGMA = 0.17


@dataclass(frozen=True)
class Hypothesis:
    """A prior, and -2 log of its probability."""

    prior: Calibration
    cost: float


def list_hypotheses(
    camera: Camera, hints: CameraHints, estimate: TrajectoryEstimate, image_size: FloatArray
) -> list[Hypothesis]:
    """Return the hypotheses that `camera` allows, the most probable first."""
    hypotheses = []
    motion = estimate.calibration
    # Optical flow that shows the mount also tells a panorama from a flat image.
    flow_projection = motion.projection if motion.mount_yaw_deg is not None else None
    if flow_projection and CAMERA_MODELS[flow_projection].IS_PANORAMIC and not hints.projection:
        hints = replace(hints, projection=flow_projection)
    for projection, probability in _list_projections(camera, hints, image_size).items():
        model_type = CAMERA_MODELS[projection]
        distortion, distortion_sigma = model_type.DISTORTION_PRIOR
        model = model_type(distortion=distortion)
        fixed_field_of_view = None if model.IS_PANORAMIC else camera.field_of_view
        for focal, focal_sigma, focal_probability in _list_focal_priors(
            projection, model, camera, hints, motion, image_size
        ):
            for yaw, yaw_sigma, yaw_probability in _list_yaw_priors(model, camera, hints, estimate):
                parameters = {
                    Parameter.LOG_FOCAL_LENGTH: (math.log(focal), focal_sigma),
                    Parameter.DISTORTION: (distortion, distortion_sigma),
                    Parameter.YAW: np.radians([yaw, yaw_sigma]),
                    Parameter.PITCH: np.radians([motion.mount_pitch_deg or 0, _PITCH_SIGMA_DEG]),
                    Parameter.ROLL: np.radians([0, _ROLL_SIGMA_DEG]),
                    Parameter.FORWARD_OFFSET_M: (0, _FORWARD_OFFSET_SIGMA_M),
                    Parameter.LOG_SIGN_SIZE: (math.log(camera.sign_size), _LOG_SIGN_SIZE_SIGMA),
                }
                means, sigmas = np.array([parameters[each] for each in Parameter]).T
                prior = Calibration(
                    projection, image_size, means, np.diag(sigmas**2), fixed_field_of_view
                )
                cost = -2 * math.log(probability * focal_probability * yaw_probability)
                hypotheses.append(Hypothesis(prior, cost))
    return sorted(hypotheses, key=lambda hypothesis: hypothesis.cost)


def _list_projections(
    camera: Camera, hints: CameraHints, image_size: FloatArray
) -> dict[str, float]:
    """Return the possible projections with their unnormalised probabilities."""
    if camera.projection is not None:
        return {camera.projection: 1.0}
    if hints.projection is not None and CAMERA_MODELS[hints.projection].IS_PANORAMIC:
        return {hints.projection: 1.0}
    may_be_panorama = camera.field_of_view is None and abs(image_size[0] - 2 * image_size[1]) <= 2
    return {
        name: model_type.PRIOR_PROBABILITY
        * (1 if hints.projection in (None, name) else _HINT_ERROR_PROBABILITY)
        * (_FLAT_2_TO_1_PROBABILITY if may_be_panorama and not model_type.IS_PANORAMIC else 1)
        for name, model_type in CAMERA_MODELS.items()
        if may_be_panorama or not model_type.IS_PANORAMIC
    }


def _list_focal_priors(
    projection: str,
    model: CameraModel,
    camera: Camera,
    hints: CameraHints,
    motion: MotionCalibration,
    image_size: FloatArray,
) -> list[tuple[float, float, float]]:
    """Return rows of a focal length in diagonals, the sigma of its log, and a probability."""
    if model.IS_PANORAMIC or camera.field_of_view is not None:
        return [(model.focal_length_diagonals, 0, 1)]
    default_focal = model.fit_focal_length(model.FIELD_OF_VIEW_PRIOR_DEG, image_size)
    measurements = []
    if hints.focal_length_diagonals is not None:
        measurements.append((hints.focal_length_diagonals, hints.focal_length_relative_sigma))
    elif hints.field_of_view_deg is not None:
        field_of_view = min(hints.field_of_view_deg, MAX_FIELD_OF_VIEW_DEG)
        focal = model.fit_focal_length(field_of_view, image_size)
        measurements.append((focal, hints.focal_length_relative_sigma))
    if motion.focal_length_diagonals is not None:
        sigma = motion.focal_length_log_sigma or _LOG_FOCAL_LENGTH_SIGMA
        if motion.projection not in (None, projection):
            sigma = math.hypot(sigma, _LOG_FOCAL_LENGTH_SIGMA / 2)
        measurements.append((motion.focal_length_diagonals, sigma))
    if not measurements:
        return [(default_focal, _LOG_FOCAL_LENGTH_SIGMA, 1)]
    focals, sigmas = np.array(measurements).T
    weights = np.maximum(sigmas, _MIN_LOG_FOCAL_LENGTH_SIGMA) ** -2
    return [
        (math.exp(np.average(np.log(focals), weights=weights)), weights.sum() ** -0.5, 1),
        (default_focal, _LOG_FOCAL_LENGTH_SIGMA, _HINT_ERROR_PROBABILITY),
    ]


def _list_yaw_priors(
    model: CameraModel, camera: Camera, hints: CameraHints, estimate: TrajectoryEstimate
) -> list[tuple[float, float, float]]:
    """Return rows like those of `_YAW_PRIORS`."""
    motion = estimate.calibration
    if estimate.trajectory.is_camera_heading:
        return [(0, _COMPASS_BIAS_SIGMA_DEG, 1)]
    if camera.direction is not None:
        return [(camera.direction, 0, 1)]
    hinted = [
        (yaw, max(sigma or hints.mount_yaw_sigma_deg, _MIN_YAW_SIGMA_DEG), probability)
        for yaw, sigma, probability in [
            (motion.mount_yaw_deg, motion.mount_yaw_sigma_deg, 1),
            (hints.mount_yaw_deg, hints.mount_yaw_sigma_deg, 0.5),
        ]
        if yaw is not None
    ]
    scale = _HINT_ERROR_PROBABILITY if hinted else 1
    defaults = _PANORAMA_YAW_PRIORS if model.IS_PANORAMIC else _YAW_PRIORS
    return [*hinted, *((yaw, sigma, scale * p) for yaw, sigma, p in defaults)]
