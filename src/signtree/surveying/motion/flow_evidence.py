"""Optical flow, interpreted under the current estimate of the camera."""

from __future__ import annotations

import numpy as np

from signtree.geometry.cameras import CameraHints
from signtree.surveying.motion.calibration import FlowCamera, initialize_camera, refine_camera
from signtree.surveying.motion.egomotion import estimate_egomotion, remove_overlay_features
from signtree.surveying.motion.headings import Headings
from signtree.surveying.motion.image_motion import ImageMotion
from signtree.surveying.motion.odometry import VisualOdometry

# Parallax or yaw in radians, per second.
_MIN_MOVING_RATE = 0.04
_MAX_MOUNT_YAW_SINE = 0.85
_MIN_SIDE_VIEW_YAW_RATE_RADPS = 0.12


class FlowEvidence:
    """Holds `camera`, and the `odometry` that the flow gives under it."""

    def __init__(self, motion: ImageMotion, camera: FlowCamera, hints: CameraHints) -> None:
        self._motion = motion
        self._hints = hints
        self._egomotion = estimate_egomotion(motion, camera.model, camera.mount)
        self.camera = camera
        self.odometry = VisualOdometry(self._egomotion)

    @classmethod
    def from_motion(cls, motion: ImageMotion | None, hints: CameraHints) -> FlowEvidence | None:
        """Return None if the frames have too few features."""
        if motion is None or not len(motion):
            return None
        motion = remove_overlay_features(motion)
        evidence = cls(motion, initialize_camera(motion, hints), hints)
        return evidence if evidence.odometry.covered_s else None

    @property
    def moving_fraction(self) -> float:
        """The fraction of the pairs of frames in which the scene as a whole clearly moves."""
        egomotion = self._egomotion
        rates = (
            np.fmax(np.abs(egomotion.parallaxes), np.abs(egomotion.yaws_rad))
            / egomotion.durations_s
        )
        return float(np.mean(egomotion.is_valid & (rates > _MIN_MOVING_RATE)))

    def detect_side_view(self, contradicts_track: bool) -> float | None:
        """Return the mount yaw in degrees if the camera looks sideways.

        Facades then pass like a turn that never ends, so that the images' yaw is of no use.
        """
        yaw_rad = self.camera.mount.yaw_rad
        if self.camera.model.IS_PANORAMIC:
            return None
        if abs(np.sin(yaw_rad)) > _MAX_MOUNT_YAW_SINE:
            return float(np.copysign(90, np.sin(yaw_rad)))
        is_valid = self._egomotion.is_valid
        rates_radps = (self._egomotion.yaws_rad / self._egomotion.durations_s)[is_valid]
        min_net_rate_radps = max(0.5 * np.abs(rates_radps).mean(), _MIN_SIDE_VIEW_YAW_RATE_RADPS)
        if contradicts_track and abs(rates_radps.mean()) > min_net_rate_radps:
            return float(np.copysign(90, -rates_radps.mean()))
        return None

    def calibrate_camera(self, headings: Headings) -> FlowEvidence:
        scale = headings.yaw_scale, headings.yaw_scale_sigma
        camera = refine_camera(self._motion, self.camera, self._egomotion, scale, self._hints)
        return self if camera is self.camera else FlowEvidence(self._motion, camera, self._hints)
