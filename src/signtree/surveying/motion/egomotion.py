"""The camera's rotation and direction of travel between frames, from the epipolar constraint.

Translation moves a static point away from the focus of expansion by an amount that depends on its
unknown depth. The flow across that direction is due to rotation alone.
"""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray
from signtree.geometry.cameras import CameraModel
from signtree.surveying.motion.image_motion import ImageMotion

MIN_INLIER_COUNT = 8
_FLOW_SIGMA_PX = 0.15
# Tracking error grows with the flow, because the window's content changes scale.
_FLOW_RELATIVE_SIGMA = 0.02
_STATIC_FLOW_PX = 0.12
# Multiples of the flow's sigma beyond which a feature is down-weighted, one per iteration.
_ROBUST_SCALES = (12.0, 6.0, 3.0, 2.0, 2.0)
_MIN_NEAR_DEPRESSION_RAD = 0.06
# Per second: 3 m/s at a depth of 30 m.
_MIN_EVIDENT_PARALLAX_RATE = 0.1
_CHUNK_SIZE = 512
_MOUNT_SAMPLE_COUNT = 80


@dataclass(frozen=True, eq=False)
class Egomotion:
    """One row per pair of frames.

    Attributes:
        yaws_rad: Clockwise rotation about the vertical.
        parallaxes: Distance travelled over the scene's typical depth; negative when the camera
            moves against the mount's direction of travel. NaN if only distant features are seen.
        travel_offsets_rad: Yaw and pitch of the direction of travel relative to the mount's. The
            yaw is the side slip of a camera ahead of the rear axle.
        inlier_counts: The number of features that agree with the fit, as a measure of quality.
        costs: The fit's robust cost, for comparing camera models.
    """

    intervals_s: FloatArray
    yaws_rad: FloatArray
    yaw_sigmas_rad: FloatArray
    parallaxes: FloatArray
    travel_offsets_rad: FloatArray
    inlier_counts: FloatArray
    costs: FloatArray

    @property
    def is_valid(self) -> BoolArray:
        return np.asarray(self.inlier_counts >= MIN_INLIER_COUNT)

    @property
    def times_s(self) -> FloatArray:
        return np.asarray(self.intervals_s.mean(axis=1))

    @property
    def durations_s(self) -> FloatArray:
        return self.intervals_s[:, 1] - self.intervals_s[:, 0]


@dataclass(frozen=True)
class Mount:
    """The optical axis, clockwise and upwards from the direction of travel."""

    yaw_rad: float = 0.0
    pitch_rad: float = 0.0

    def compute_rotation(self) -> FloatArray:
        """Return the matrix that turns camera rays into the vehicle's (right, down, forward)."""
        cos_yaw, cos_pitch = np.cos([self.yaw_rad, self.pitch_rad])
        sin_yaw, sin_pitch = np.sin([self.yaw_rad, self.pitch_rad])
        yaw = np.array([[cos_yaw, 0, sin_yaw], [0, 1, 0], [-sin_yaw, 0, cos_yaw]])
        pitch = np.array([[1, 0, 0], [0, cos_pitch, -sin_pitch], [0, sin_pitch, cos_pitch]])
        return np.asarray(yaw @ pitch)


def compute_flow_quantiles(motion: ImageMotion, quantile: float) -> FloatArray:
    """Return a quantile of each pair's flow magnitudes in pixels; 0 without tracked features."""
    magnitudes = np.hypot(motion.flows_px[..., 0], motion.flows_px[..., 1])
    return _compute_row_quantiles(magnitudes, ~np.isnan(magnitudes), quantile)


def _compute_row_quantiles(values: FloatArray, is_used: BoolArray, quantile: float) -> FloatArray:
    counts = is_used.sum(axis=1)
    ordered = np.sort(np.where(is_used, values, np.inf), axis=1)
    quantiles = ordered[np.arange(len(values)), (quantile * counts).astype(int)]
    return np.where(counts > 0, quantiles, 0)


def remove_overlay_features(motion: ImageMotion) -> ImageMotion:
    """Drop the features on a bonnet, dashboard or caption, which stay still as the scene moves."""
    magnitudes = np.hypot(motion.flows_px[..., 0], motion.flows_px[..., 1])
    is_moving = (magnitudes > 0.7).sum(axis=1, keepdims=True) >= MIN_INLIER_COUNT
    is_counted = is_moving & ~np.isnan(magnitudes)
    is_static = is_counted & (magnitudes < _STATIC_FLOW_PX)
    grid = (motion.points_px / motion.image_sizes[:, None] * 24).astype(int)
    cells = grid[..., 0] * 24 + grid[..., 1]
    static_counts = np.bincount(cells[is_static], minlength=24 * 24)
    is_overlay = static_counts > 0.4 * np.bincount(cells[is_counted], minlength=24 * 24) + 2
    flows_px = np.where(is_overlay[cells][..., None], np.float32(np.nan), motion.flows_px)
    return ImageMotion(motion.intervals_s, motion.image_sizes, motion.points_px, flows_px)


def estimate_egomotion(
    motion: ImageMotion, camera: CameraModel, mount: Mount, travel_sigma_rad: float = 0.01
) -> Egomotion:
    """Fit each pair. `travel_sigma_rad` is the prior on its direction of travel."""
    chunks = [
        _fit_chunk(motion.select_rows(slice(i, i + _CHUNK_SIZE)), camera, mount, travel_sigma_rad)
        for i in range(0, len(motion), _CHUNK_SIZE)
    ]
    names = [field.name for field in fields(Egomotion)]
    return Egomotion(*(np.concatenate([getattr(c, name) for c in chunks]) for name in names))


def sample_rows(motion: ImageMotion, is_eligible: BoolArray, max_count: int) -> ImageMotion:
    rows = np.flatnonzero(is_eligible)
    return motion.select_rows(rows[:: max(-(-len(rows) // max_count), 1)])


def estimate_mount(
    motion: ImageMotion, camera: CameraModel, initial: Mount | None = None
) -> tuple[Mount, float] | None:
    """Return the mount under which most pairs move forwards, and its yaw's sigma in radians.

    Returns None if too few pairs show translation.
    """
    is_eligible = (compute_flow_quantiles(motion, 0.6) > 0.3) & (
        (~np.isnan(motion.flows_px[..., 0])).sum(axis=1) >= 1.5 * MIN_INLIER_COUNT
    )
    if is_eligible.sum() < 8:
        return None
    if initial is None:
        sample = sample_rows(motion, is_eligible, _MOUNT_SAMPLE_COUNT // 3)
        initial = min(
            (Mount(yaw_rad) for yaw_rad in np.radians([0, 30, 60, 90, 120, 150]).tolist()),
            key=lambda mount: estimate_egomotion(sample, camera, mount, 0.15).costs.sum(),
        )
    mount = initial
    sample = sample_rows(motion, is_eligible, _MOUNT_SAMPLE_COUNT)
    for _ in range(4):
        fit = estimate_egomotion(sample, camera, mount, 0.1)
        # In a turn the camera slips sideways, so only nearly straight pairs show the mount.
        is_straight = fit.is_valid & (np.abs(fit.yaws_rad) < 0.25 * np.abs(fit.parallaxes))
        if is_straight.sum() < 5:
            return None
        offsets_rad = fit.travel_offsets_rad[is_straight]
        yaw_offset, pitch_offset = np.median(offsets_rad, axis=0).tolist()
        mount = Mount(
            mount.yaw_rad - yaw_offset, mount.pitch_rad - pitch_offset * np.cos(mount.yaw_rad)
        )
    if np.nansum(np.sign(fit.parallaxes[fit.is_valid])) < 0:
        mount = Mount(mount.yaw_rad + np.pi, mount.pitch_rad)
    spread_rad = 1.5 * np.median(np.abs(offsets_rad[:, 0] - yaw_offset))
    sigma_rad = np.linalg.norm([3 * spread_rad / np.sqrt(len(offsets_rad)), yaw_offset, 0.01])
    return mount, float(sigma_rad)


def _fit_chunk(
    motion: ImageMotion, camera: CameraModel, mount: Mount, travel_sigma_rad: float
) -> Egomotion:
    """Solve for rotation (x, y, z) and the travel direction's offset (x, y) by reweighting."""
    is_tracked = ~np.isnan(motion.flows_px[..., 0])
    flows_px = np.nan_to_num(motion.flows_px)
    magnitudes_px = np.hypot(flows_px[..., 0], flows_px[..., 1])
    durations_s = motion.intervals_s[:, 1] - motion.intervals_s[:, 0]

    def to_rays(pixels: FloatArray) -> FloatArray:
        rays = camera.pixels_to_rays(pixels, motion.image_sizes[:, None])
        return np.moveaxis(rays @ mount.compute_rotation().T, -1, 0).astype(np.float32, order="C")

    first = to_rays(motion.points_px)
    second = to_rays(motion.points_px + flows_px)
    pixel_areas = [
        np.linalg.norm(to_rays(motion.points_px + step) - first, axis=0)
        for step in np.eye(2, dtype=np.float32)
    ]
    radians_per_px = np.sqrt(pixel_areas[0] * pixel_areas[1]) + 1e-6
    sigmas = radians_per_px * (_FLOW_SIGMA_PX + _FLOW_RELATIVE_SIGMA * magnitudes_px)
    # At the mid-ray, the flow is exactly linear in the rotation's Cayley vector.
    sums = first + second
    half_norms = np.linalg.norm(sums, axis=0) / 2 + 1e-6
    rays = sums / (2 * half_norms)
    flows = (second - first) / half_norms

    state = np.zeros((len(motion), 5), np.float32)
    azimuth_flows = (flows[0] * rays[2] - flows[2] * rays[0]) / (1.001 - rays[1] ** 2)
    state[:, 1] = -_compute_row_quantiles(azimuth_flows, is_tracked, 0.5)
    for robust_scale in _ROBUST_SCALES:
        rotation = state[:, :3].T[..., None]
        travel = np.stack([state[:, 3], state[:, 4], np.ones(len(state), np.float32)])[..., None]
        across = _compute_cross(travel, rays)
        # The sine of the angle from the focus of expansion.
        sines = np.sqrt(_compute_dot(across, across)) + 1e-6
        across /= sines
        along = _compute_cross(across, rays)
        derotated = flows + _compute_cross(rotation, rays)
        across_flows = _compute_dot(derotated, across)
        along_flows = _compute_dot(derotated, along)
        inverse_depths = along_flows / np.maximum(sines, 0.05)
        is_consistent = is_tracked & (np.abs(across_flows) < 2 * robust_scale * sigmas)
        parallaxes = _compute_row_quantiles(inverse_depths, is_consistent & (sines > 0.1), 0.5)
        # A weak prior on depth ties down the flow along the epipolar line, near the focus.
        expected_flows = parallaxes[:, None] * sines
        along_sigmas = sigmas + 3 * np.abs(parallaxes[:, None]) * (sines + 0.05)
        residuals = np.concatenate(
            [across_flows / sigmas, (along_flows - expected_flows) / along_sigmas], axis=1
        )
        across_jacobians = np.concatenate([-along, inverse_depths * across[:2]]) / sigmas
        along_jacobians = np.concatenate([across, np.zeros_like(across[:2])]) / along_sigmas
        jacobians = np.concatenate([across_jacobians, along_jacobians], axis=2).transpose(1, 0, 2)
        squared_errors = (residuals**2).reshape(len(state), 2, -1).sum(axis=1)
        weights = is_tracked / (1 + squared_errors / robust_scale**2) ** 2
        weighted = jacobians * np.tile(weights, 2)[:, None]
        side_slip_sigmas = travel_sigma_rad + np.minimum(
            0.4 * np.abs(state[:, 1]) / durations_s, 0.25
        )
        prior_sigmas = np.tile([0.05, 1, 0.02, 0, travel_sigma_rad], (len(state), 1))
        prior_sigmas[:, 3] = side_slip_sigmas
        information = (
            weighted @ jacobians.transpose(0, 2, 1) + np.eye(5) / prior_sigmas[:, None] ** 2
        )
        gradients = weighted @ residuals[..., None] + (state / prior_sigmas**2)[..., None]
        covariances = np.linalg.inv(information)
        state -= (covariances @ gradients)[..., 0]
    is_inlier = is_tracked & (squared_errors < 9)
    is_used = is_inlier & (sines > 0.1)
    parallaxes = _compute_parallaxes(inverse_depths, is_used, rays[1], durations_s)
    # On a moving vehicle, even distant features shake.
    is_static = _compute_row_quantiles(magnitudes_px, is_tracked, 0.8) < _STATIC_FLOW_PX / 2
    return Egomotion(
        intervals_s=motion.intervals_s,
        yaws_rad=2 * np.arctan(state[:, 1].astype(float) / 2),
        yaw_sigmas_rad=np.sqrt(covariances[:, 1, 1]),
        parallaxes=np.where(is_static, 0, parallaxes),
        travel_offsets_rad=np.arctan(state[:, 3:] * [1, -1]),
        inlier_counts=is_inlier.sum(axis=1).astype(float),
        costs=(is_tracked * np.log1p(np.minimum(squared_errors, 36))).sum(axis=1),
    )


def _compute_parallaxes(
    inverse_depths: FloatArray, is_used: BoolArray, depressions: FloatArray, durations_s: FloatArray
) -> FloatArray:
    """Return the parallax of the nearer features, or NaN if all may be too far to show any."""
    # The sum of opposite quantiles keeps the sign, and cancels noise.
    lower, upper = (_compute_row_quantiles(inverse_depths, is_used, q) for q in (0.2, 0.8))
    parallaxes = lower + upper
    # Whatever is below the horizon is near. If it is still, so is the camera, whatever passes by.
    is_near = is_used & (depressions > _MIN_NEAR_DEPRESSION_RAD)
    has_near_field = is_near.sum(axis=1) >= 4
    limits = 4 * np.abs(_compute_row_quantiles(inverse_depths, is_near, 0.5))
    is_evident = np.abs(parallaxes) > _MIN_EVIDENT_PARALLAX_RATE * durations_s
    return np.where(
        has_near_field,
        np.clip(parallaxes, -limits, limits),
        np.where(is_evident, parallaxes, np.nan),
    )


def _compute_dot(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.asarray(first[0] * second[0] + first[1] * second[1] + first[2] * second[2])


def _compute_cross(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the cross product along the first axis, which `np.cross` computes more slowly."""
    return np.stack([first[i - 2] * second[i - 1] - first[i - 1] * second[i - 2] for i in range(3)])
