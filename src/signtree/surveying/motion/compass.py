"""Whether photos' compass directions or the direction of travel say where the camera points."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.geometry.geodesy import wrap_degrees
from signtree.surveying.motion.trajectory import Trajectory, TrajectoryEstimate

_COMPASS_SIGMA_DEG = 8.0
_MAX_COURSE_SIGMA_DEG = 12.0
_MAX_DISAGREEMENT_DEG = 25.0
# A faster camera is mounted on a vehicle, so it cannot turn freely between photos.
_MAX_WALKING_SPEED_MPS = 3.0
_FALLBACK_NOTE = "; the direction of travel is used instead"


def apply_compass(
    estimate: TrajectoryEstimate,
    photo_times_s: FloatArray,
    compass_deg: FloatArray,
    has_timestamps: bool,
) -> TrajectoryEstimate:
    """Take the headings or the mount yaw from `compass_deg`, unless the motion contradicts it."""
    has_compass = np.isfinite(compass_deg)
    if not has_compass.any():
        return estimate
    poses = estimate.trajectory.get_poses(photo_times_s)
    is_compared = has_compass & (poses.heading_sigmas_deg < _MAX_COURSE_SIGMA_DEG)
    if is_compared.sum() < max(2, 0.5 * has_compass.sum()):
        return _use_compass(estimate, photo_times_s, compass_deg)

    def reject_compass(reason: str) -> TrajectoryEstimate:
        message = f"The photos' compass direction {reason}{_FALLBACK_NOTE}"
        return replace(estimate, messages=(*estimate.messages, message))

    differences_deg = (compass_deg - poses.headings_deg)[is_compared]
    mount_yaw_deg = np.degrees(np.angle(np.exp(1j * np.radians(differences_deg)).sum()))
    spread_deg = np.quantile(np.abs(wrap_degrees(differences_deg - mount_yaw_deg)), 0.8)
    readings_deg = compass_deg[has_compass]
    is_constant = np.ptp(readings_deg) == 0
    if is_constant and (readings_deg[0] == 0 or spread_deg > _COMPASS_SIGMA_DEG):
        if np.abs(wrap_degrees(differences_deg)).max() < _COMPASS_SIGMA_DEG:
            return estimate
        return reject_compass(f"is always {readings_deg[0]:g} degrees")
    if spread_deg > _MAX_DISAGREEMENT_DEG:
        if (
            has_timestamps
            and np.median(np.abs(poses.speeds_mps[is_compared])) > _MAX_WALKING_SPEED_MPS
        ):
            return reject_compass("varies independently of the vehicle's")
        return _use_compass(estimate, photo_times_s, compass_deg)
    calibration = estimate.calibration
    if calibration.mount_yaw_deg is None:
        calibration = replace(
            calibration, mount_yaw_deg=float(mount_yaw_deg), mount_yaw_sigma_deg=_COMPASS_SIGMA_DEG
        )
    elif abs(wrap_degrees(mount_yaw_deg - calibration.mount_yaw_deg)) > _MAX_DISAGREEMENT_DEG:
        return reject_compass("contradicts the motion in the images")
    return replace(estimate, calibration=calibration)


def _use_compass(
    estimate: TrajectoryEstimate, photo_times_s: FloatArray, compass_deg: FloatArray
) -> TrajectoryEstimate:
    times_s, rows = np.unique(photo_times_s, return_index=True)
    headings_deg = compass_deg[rows].astype(float)
    has_compass = np.isfinite(headings_deg)
    headings_deg[has_compass] = np.unwrap(headings_deg[has_compass], period=360)
    poses = estimate.trajectory.get_poses(times_s)
    samples = replace(
        poses,
        headings_deg=headings_deg,
        heading_sigmas_deg=np.where(has_compass, _COMPASS_SIGMA_DEG, np.nan),
    )
    trajectory = Trajectory(times_s, samples, is_camera_heading=True)
    return replace(estimate, trajectory=trajectory)
