"""The camera model and mount under which the optical flow is interpreted."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from signtree.geometry.cameras import CAMERA_MODELS, CameraHints, CameraModel
from signtree.geometry.geodesy import wrap_degrees
from signtree.surveying.motion.egomotion import (
    Egomotion,
    Mount,
    estimate_egomotion,
    estimate_mount,
    sample_rows,
)
from signtree.surveying.motion.image_motion import ImageMotion
from signtree.surveying.motion.trajectory import MotionCalibration

_UNKNOWN_FOCAL_LENGTH_SIGMA = 0.4
# The error that the lens's unknown distortion leaves in a focal length measured from turns.
_MIN_FOCAL_LENGTH_SIGMA = 0.04
_MAX_REPORTED_FOCAL_LENGTH_SIGMA = 0.15
_MIN_TURN_RATE_RADPS = 0.12
_TURN_SAMPLE_COUNT = 100


@dataclass(frozen=True)
class FlowCamera:
    """`mount_sigma_rad` is None if the mount is assumed, since the images show no translation."""

    projection: str
    model: CameraModel
    focal_length_sigma: float
    mount: Mount
    mount_sigma_rad: float | None = None
    is_focal_length_measured: bool = False

    def to_calibration(self) -> MotionCalibration:
        calibration = MotionCalibration(self.projection)
        if self.is_focal_length_measured:
            calibration = replace(
                calibration,
                focal_length_diagonals=self.model.focal_length_diagonals,
                focal_length_log_sigma=self.focal_length_sigma,
            )
        if self.mount_sigma_rad is None:
            return calibration
        return replace(
            calibration,
            mount_yaw_deg=float(wrap_degrees(np.degrees(self.mount.yaw_rad))),
            mount_yaw_sigma_deg=float(np.degrees(self.mount_sigma_rad)),
            mount_pitch_deg=float(np.degrees(self.mount.pitch_rad)),
        )


def initialize_camera(motion: ImageMotion, hints: CameraHints) -> FlowCamera:
    """Return the hinted or default lens, with the mount that the flow shows under it."""
    image_size = motion.image_sizes[0].astype(float)
    projections = [hints.projection or "pinhole"]
    has_focal_length = hints.focal_length_diagonals or hints.field_of_view_deg
    if not (hints.projection or has_focal_length) and abs(image_size[0] - 2 * image_size[1]) <= 2:
        projections.append("equirectangular")
    cameras = []
    for projection in projections:
        model = _create_model(projection)
        focal_length_sigma = hints.focal_length_relative_sigma
        if model.IS_PANORAMIC:
            focal_length_sigma = 0.01
        else:
            field_of_view_deg = min(hints.field_of_view_deg or model.FIELD_OF_VIEW_PRIOR_DEG, 170)
            focal_length = hints.focal_length_diagonals or model.fit_focal_length(
                field_of_view_deg, image_size
            )
            model = replace(model, focal_length_diagonals=focal_length)
            if not has_focal_length:
                focal_length_sigma = _UNKNOWN_FOCAL_LENGTH_SIGMA
        mount = Mount(float(np.radians(hints.mount_yaw_deg or 0)))
        cameras.append(_fit_mount(motion, FlowCamera(projection, model, focal_length_sigma, mount)))
    return _select_camera(sample_rows(motion, np.ones(len(motion), bool), 100), cameras)


def refine_camera(
    motion: ImageMotion,
    camera: FlowCamera,
    egomotion: Egomotion,
    yaw_scale: tuple[float, float],
    hints: CameraHints,
) -> FlowCamera:
    """Correct the focal length by `yaw_scale`: the track's turns over the images', and its sigma.

    In a turn, a pinhole's image moves faster at its edges than a fisheye's, which tells the two
    apart.
    """
    scale, scale_sigma = yaw_scale
    sigma = float(np.hypot(scale_sigma / scale, _MIN_FOCAL_LENGTH_SIGMA))
    if camera.model.IS_PANORAMIC or sigma > _MAX_REPORTED_FOCAL_LENGTH_SIGMA:
        return camera
    turn_rates = np.abs(egomotion.yaws_rad) * scale / egomotion.durations_s
    is_turning = egomotion.is_valid & (turn_rates > _MIN_TURN_RATE_RADPS)
    projections = [camera.projection]
    if hints.projection is None and is_turning.sum() >= 5:
        projections = [name for name, model in CAMERA_MODELS.items() if not model.IS_PANORAMIC]
    if is_turning.sum() < 5:
        is_turning = egomotion.is_valid
    turns = sample_rows(motion, is_turning, _TURN_SAMPLE_COUNT)
    expected_yaws_rad = scale * estimate_egomotion(turns, camera.model, camera.mount).yaws_rad
    cameras = []
    for projection in projections:
        focal_length = camera.model.focal_length_diagonals / scale
        # The yaw is only roughly inversely proportional to the focal length.
        for _ in range(3):
            model = replace(_create_model(projection), focal_length_diagonals=focal_length)
            gain = focal_length / camera.model.focal_length_diagonals
            mount = _rescale_mount(camera.mount, gain)
            yaws_rad = estimate_egomotion(turns, model, mount).yaws_rad
            ratio = (yaws_rad @ expected_yaws_rad + 1e-9) / (
                expected_yaws_rad @ expected_yaws_rad + 1e-9
            )
            focal_length *= float(np.clip(ratio, 0.7, 1.4))
        model = replace(model, focal_length_diagonals=focal_length)
        cameras.append(FlowCamera(projection, model, sigma, mount, camera.mount_sigma_rad, True))
    best = _select_camera(turns, cameras)
    return best if best.mount_sigma_rad is None else _fit_mount(motion, best)


def _create_model(projection: str) -> CameraModel:
    model_type = CAMERA_MODELS[projection]
    return model_type(distortion=model_type.DISTORTION_PRIOR[0])


def _rescale_mount(mount: Mount, focal_length_gain: float) -> Mount:
    """Return the mount that keeps the focus of expansion at its pixel."""
    yaw_rad = np.arctan2(np.sin(mount.yaw_rad), focal_length_gain * np.cos(mount.yaw_rad))
    return Mount(float(yaw_rad), mount.pitch_rad / focal_length_gain)


def _fit_mount(motion: ImageMotion, camera: FlowCamera) -> FlowCamera:
    initial = None if camera.mount_sigma_rad is None else camera.mount
    if (fit := estimate_mount(motion, camera.model, initial)) is None:
        return camera
    return replace(camera, mount=fit[0], mount_sigma_rad=fit[1])


def _select_camera(motion: ImageMotion, cameras: list[FlowCamera]) -> FlowCamera:
    if len(cameras) == 1:
        return cameras[0]
    return min(
        cameras, key=lambda each: estimate_egomotion(motion, each.model, each.mount).costs.sum()
    )
