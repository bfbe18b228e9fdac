"""The vehicle's trajectory and the camera's clock, from GPS fixes and optical flow."""

from signtree.surveying.motion.estimation import estimate_trajectory
from signtree.surveying.motion.image_motion import ImageMotion, concatenate_motion
from signtree.surveying.motion.optical_flow import MotionEstimator, make_motion_thumbnail
from signtree.surveying.motion.trajectory import (
    MotionCalibration,
    Poses,
    Trajectory,
    TrajectoryEstimate,
)

__all__ = [
    "ImageMotion",
    "MotionCalibration",
    "MotionEstimator",
    "Poses",
    "Trajectory",
    "TrajectoryEstimate",
    "concatenate_motion",
    "estimate_trajectory",
    "make_motion_thumbnail",
]
