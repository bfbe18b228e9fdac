"""From a GPS track, clock candidates and optical flow to a recording's trajectory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.geometry.cameras import CameraHints
from signtree.surveying.motion.clock import ClockDecision, decide_clock, detect_time_lapse
from signtree.surveying.motion.compass import apply_compass
from signtree.surveying.motion.fixes import Fixes, select_fixes
from signtree.surveying.motion.flow_evidence import FlowEvidence
from signtree.surveying.motion.fusion import fuse_motion, fuse_untimed_fixes
from signtree.surveying.motion.image_motion import ImageMotion
from signtree.surveying.motion.positions import MAX_EXTRAPOLATION_S
from signtree.surveying.motion.signals import compute_lengths
from signtree.surveying.motion.trajectory import (
    MotionCalibration,
    Poses,
    Trajectory,
    TrajectoryEstimate,
)
from signtree.telemetry.clock import ClockCandidate
from signtree.telemetry.track import GpsTrack

# Fixes this long before and after the recording still inform its ends.
_MARGIN_S = 20.0
# A position that is never updated may be this far from the camera, and further with time.
_STUCK_SIGMA_M = 25.0
_STUCK_SPEED_MPS = 8.0
# Images that hardly ever move may show fog or a dashboard, and say nothing about the clock.
_MIN_MOVING_FRACTION = 0.2
_SIDE_VIEW_MESSAGE = "The camera looks sideways, so the images could not be used to check its clock"
# With a less certain clock, the turns compared for the focal length may be different ones.
_MAX_CALIBRATION_CLOCK_SIGMA_S = 0.7


def estimate_trajectory(
    track: GpsTrack,
    clock_candidates: Sequence[ClockCandidate],
    duration_s: float,
    *,
    motion: ImageMotion | None = None,
    photo_times_s: FloatArray | None = None,
    compass_deg: FloatArray | None = None,
    has_timestamps: bool = True,
    camera_hints: CameraHints | None = None,
    gps_error_m: float = 3.0,
) -> TrajectoryEstimate:
    """Decide the recording's clock, and estimate the vehicle's poses.

    Args:
        track: The fixes, which may extend far beyond the recording.
        clock_candidates: At least one, the most probable first.
        duration_s: The recording time of the last frame's end.
        motion: The optical flow, in recording time.
        photo_times_s: Each photo's recording time; None for video.
        compass_deg: Each photo's compass direction, NaN if it has none.
        has_timestamps: False if the photos' times are nominal and give only their order.
        camera_hints: What metadata or the user says of the lens and the mount.
        gps_error_m: The receiver's root mean square error.
    """
    flow = FlowEvidence.from_motion(motion, camera_hints or CameraHints())
    shows_motion = flow is not None and flow.moving_fraction > _MIN_MOVING_FRACTION
    odometry = flow.odometry if flow and shows_motion and has_timestamps else None
    clock = decide_clock(track, clock_candidates, duration_s, odometry, gps_error_m)
    if odometry and not clock.is_confirmed and photo_times_s is None:
        factor = detect_time_lapse(track, clock_candidates, duration_s, odometry, gps_error_m)
        if factor:
            message = (
                f"The motion in the images matches the GPS track only as a {factor}x time-lapse, "
                f"so no positions were computed. Give --time-scale {factor}"
            )
            estimate = _create_fixed_estimate(clock, duration_s, np.full(2, np.nan), np.nan)
            return replace(estimate, messages=(message,), time_lapse_factor=factor)
    side_yaw_deg = flow.detect_side_view(clock.is_contradicted) if flow else None
    if side_yaw_deg:
        flow = None
        clock = decide_clock(track, clock_candidates, duration_s, None, gps_error_m)
    interval_s = -_MARGIN_S, duration_s + _MARGIN_S
    fixes = select_fixes(track, clock.start_utc_s, interval_s, gps_error_m, has_timestamps)
    if _is_stuck(fixes, photo_times_s, flow):
        sigma_m = max(_STUCK_SIGMA_M, _STUCK_SPEED_MPS * duration_s / 2, gps_error_m)
        message = (
            f"All {len(fixes.times_s)} GPS fixes have the same position, so the receiver was "
            f"probably not updating. Signs get that position, with an uncertainty of "
            f"{sigma_m:.0f} m or more. Give a GPS log with --track"
        )
        estimate = _create_fixed_estimate(clock, duration_s, fixes.lon_lat[0], sigma_m)
        return replace(estimate, messages=(message,))
    if has_timestamps:
        fusion = fuse_motion(fixes, flow, gps_error_m)
    else:
        fusion = fuse_untimed_fixes(fixes, gps_error_m)
    times_s = fusion.trajectory.times_s
    is_recorded = (times_s[1:] > 0) & (times_s[:-1] < duration_s)
    frame_times_s = np.linspace(0, duration_s, 1001) if photo_times_s is None else photo_times_s
    calibration = fusion.camera.to_calibration() if fusion.camera else MotionCalibration()
    if clock.sigma_s > _MAX_CALIBRATION_CLOCK_SIGMA_S:
        calibration = replace(calibration, focal_length_diagonals=None, focal_length_log_sigma=None)
    if side_yaw_deg:
        calibration = MotionCalibration(mount_yaw_deg=side_yaw_deg, mount_yaw_sigma_deg=20.0)
    estimate = TrajectoryEstimate(
        trajectory=fusion.trajectory,
        start_utc_s=clock.start_utc_s,
        clock_description=clock.description,
        clock_sigma_s=clock.sigma_s,
        distance_m=float(fusion.step_lengths_m[is_recorded].sum()),
        calibration=calibration,
        messages=(
            *clock.messages,
            *_describe_rejections(fixes, duration_s),
            *_describe_coverage(fusion.trajectory, frame_times_s, photo_times_s is None),
            *fusion.messages,
            *([_SIDE_VIEW_MESSAGE] if side_yaw_deg else []),
        ),
    )
    if photo_times_s is not None and compass_deg is not None:
        return apply_compass(estimate, photo_times_s, compass_deg, has_timestamps)
    return estimate


def _is_stuck(fixes: Fixes, photo_times_s: FloatArray | None, flow: FlowEvidence | None) -> bool:
    """Return whether the position never changes although the camera does, or may, move."""
    if len(fixes.times_s) < 3 or compute_lengths(np.ptp(fixes.points_m, axis=0)) > 0.01:
        return False
    if flow is None:
        return photo_times_s is not None
    return flow.moving_fraction > _MIN_MOVING_FRACTION


def _create_fixed_estimate(
    clock: ClockDecision, duration_s: float, lon_lat: FloatArray, sigma_m: float
) -> TrajectoryEstimate:
    unknown = np.full(2, np.nan)
    sigmas_m = np.full(2, sigma_m)
    samples = Poses(np.tile(lon_lat, (2, 1)), unknown, unknown, sigmas_m, sigmas_m, unknown)
    times_s = np.array([-MAX_EXTRAPOLATION_S, duration_s + MAX_EXTRAPOLATION_S])
    return TrajectoryEstimate(
        Trajectory(times_s, samples), clock.start_utc_s, clock.description, clock.sigma_s, 0.0
    )


def _describe_rejections(fixes: Fixes, duration_s: float) -> list[str]:
    count = int(((fixes.rejected_times_s >= 0) & (fixes.rejected_times_s <= duration_s)).sum())
    if not count:
        return []
    return [f"Ignored {count} impossible GPS {'fix' if count == 1 else 'fixes'}"]


def _describe_coverage(trajectory: Trajectory, times_s: FloatArray, is_video: bool) -> list[str]:
    is_missing = np.isnan(trajectory.get_poses(times_s).lon_lat[:, 0])
    if not is_missing.any():
        return []
    extent = f"{is_missing.sum()} of {len(times_s)} photos"
    if is_video:
        extent = f"{is_missing.mean() * times_s[-1]:.1f} of {times_s[-1]:.1f} s"
    return [f"The GPS track does not cover {extent}; signs seen only there have no position"]
