"""A simulated drive's pixel tracks and trajectory, without rendering or detection."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from signtree.geometry.geodesy import enu_to_lon_lat
from signtree.surveying.localization import PixelTrack
from signtree.surveying.motion.trajectory import Poses, Trajectory, TrajectoryEstimate
from simulator.drive import ORIGIN, START_UTC_S, SimulatedDrive
from simulator.rendering import CameraPose
from simulator.scene import Sign
from simulator.vehicle import to_unit_vectors

_MIN_HEIGHT_PX = 10
_MAX_RANGE_M = 70
_MAX_OBLIQUITY_DEG = 65
_TRACKER_TIMEOUT_S = 1.5
_MIN_VIDEO_BOX_COUNT = 3


def project_sign(drive: SimulatedDrive, pose: CameraPose, sign: Sign) -> np.ndarray:
    """Return the sign's box, which may extend beyond the frame, or NaN if it is not visible."""
    offset_m = pose.point_m - sign.point_m
    range_m = np.linalg.norm(offset_m)
    min_projection_m = range_m * np.cos(np.radians(_MAX_OBLIQUITY_DEG))
    if range_m > _MAX_RANGE_M or offset_m @ to_unit_vectors(sign.facing_rad) < min_projection_m:
        return np.full(4, np.nan)
    across_m = sign.height_m / 2 * to_unit_vectors(sign.facing_rad + np.pi / 2)
    points_m = sign.point_m + np.outer([-1, 1, 0, 0], across_m)
    elevations_m = sign.elevation_m + sign.height_m / 2 * np.array([0, 0, -1, 1])
    pixels = drive.lens.to_pixels(pose.to_camera_frame(points_m, elevations_m))
    if drive.lens.projection == "equirectangular":
        pixels[:, 0] = np.unwrap(pixels[:, 0], period=drive.lens.size[0])
    return np.concatenate([pixels.min(axis=0), pixels.max(axis=0)])


def simulate_pixel_tracks(
    drive: SimulatedDrive, *, is_sparse: bool = False, occlusion_probability: float = 0.3
) -> tuple[list[PixelTrack], list[int]]:
    """Return the tracks, and the index of each one's sign in `drive.scene.signs`.

    Boxes have noise, a size bias that grows towards the detector's limit, dropouts and outliers,
    and are cut by the frame's edge. Tracks break at clip boundaries, occlusions and a panorama's
    seam. With `is_sparse`, each box is a track.
    """
    rng = np.random.default_rng([drive.seed, 2])
    times_s = drive.frame_times_s
    poses = [drive.get_camera_pose(time_s) for time_s in times_s.tolist()]
    limits = np.tile(drive.lens.size, 2)
    tracks = []
    sign_indices = []
    for sign_index, sign in enumerate(drive.scene.signs):
        exact = np.array([project_sign(drive, pose, sign) for pose in poses])
        boxes = _add_detector_noise(rng, exact).clip(0, limits)
        sizes = boxes[:, 2:] - boxes[:, :2]
        is_seen = (sizes > 0.5 * (exact[:, 2:] - exact[:, :2])).all(axis=1)
        is_seen &= (exact[:, 3] - exact[:, 1] > _MIN_HEIGHT_PX) & (rng.random(len(times_s)) > 0.05)
        if is_seen.any() and rng.random() < occlusion_probability:
            center_s = rng.choice(times_s[is_seen])
            duration_s = min(rng.uniform(0.4, 8), np.ptp(times_s[is_seen]) / 2)
            is_seen &= np.abs(times_s - center_s) > duration_s / 2
        frames = np.flatnonzero(is_seen)
        is_break = np.diff(times_s[frames]) > rng.uniform(0.3, _TRACKER_TIMEOUT_S)
        is_break |= np.diff(np.searchsorted(drive.clip_boundaries_s, times_s[frames])) > 0
        is_break |= np.abs(np.diff(boxes[frames, 0])) > limits[0] / 2
        for fragment in np.split(frames, np.flatnonzero(is_break | is_sparse) + 1):
            if len(fragment) >= (1 if is_sparse else _MIN_VIDEO_BOX_COUNT):
                geometry = times_s[fragment], boxes[fragment], drive.lens.size
                tracks.append(PixelTrack(*geometry, sign.code, True, 0.95, 0.9))
                sign_indices.append(sign_index)
    return tracks, sign_indices


def _add_detector_noise(rng: np.random.Generator, boxes: np.ndarray) -> np.ndarray:
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2
    sizes = boxes[:, 2:] - boxes[:, :2]
    heights = sizes[:, 1:]
    outlier_scales = np.where(rng.random(heights.shape) < 0.02, 6, 1)
    sigmas = (0.4 + 0.02 * heights) * outlier_scales
    centers = centers + sigmas * rng.normal(size=centers.shape)
    log_errors = (0.03 + sigmas / heights) * rng.normal(size=sizes.shape)
    log_errors += rng.normal(0, 0.04) + rng.normal(0, 0.04) * np.log(heights / 30)
    sizes = sizes * np.exp(log_errors) + np.maximum(15 - heights, 0) / 2
    return np.concatenate([centers - sizes / 2, centers + sizes / 2], axis=1)


def simulate_trajectory(
    drive: SimulatedDrive, gps_error_m: float = 2.0, heading_error_deg: float = 1.0
) -> TrajectoryEstimate:
    """Return the true trajectory plus smooth errors of these root mean square sizes."""
    rng = np.random.default_rng([drive.seed, 3])
    times_s = np.arange(-1, drive.duration_s + 1, 0.1)

    def draw_noise(period_s: float) -> np.ndarray:
        frequencies = 2 * np.pi / period_s * rng.uniform(0.4, 1.6, (8, 1))
        return np.sin(frequencies * times_s + rng.uniform(0, 2 * np.pi, (8, 1))).sum(axis=0) / 2

    relative_m = gps_error_m / 6
    errors_m = [gps_error_m * draw_noise(150) + relative_m * draw_noise(10) for _ in range(2)]
    points_m = drive.motion.get_points(times_s, drive.lever_arm_m)
    headings_deg = np.degrees(drive.motion.get_headings(times_s))
    ones = np.ones(len(times_s))
    poses = Poses(
        lon_lat=enu_to_lon_lat(points_m + np.transpose(errors_m) / np.sqrt(2), ORIGIN),
        headings_deg=headings_deg + heading_error_deg * draw_noise(8),
        speeds_mps=drive.motion.get_speeds(times_s),
        position_sigmas_m=np.hypot(gps_error_m, relative_m) * ones,
        relative_sigmas_m=relative_m * ones,
        heading_sigmas_deg=heading_error_deg * ones,
    )
    return TrajectoryEstimate(Trajectory(times_s, poses), START_UTC_S, "exact", 0.0, 0.0)


def replace_poses(estimate: TrajectoryEstimate, **fields: np.ndarray) -> TrajectoryEstimate:
    """Return `estimate` with these fields of its trajectory's samples replaced."""
    samples = replace(estimate.trajectory.samples, **fields)
    return replace(estimate, trajectory=replace(estimate.trajectory, samples=samples))
