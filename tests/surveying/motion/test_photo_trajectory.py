import numpy as np
import pytest
from motion_inputs import EXACT_CLOCK, build_straight_points, build_track, get_points

from signtree.surveying.motion import estimate_trajectory

TIMES_S = np.arange(10.0)
EASTWARD_POINTS_M = np.outer(TIMES_S, [12, 0])


def estimate_photos(times_s, points_m, compass_deg=None, **options):
    estimate = estimate_trajectory(
        build_track(times_s, points_m),
        EXACT_CLOCK,
        times_s[-1],
        photo_times_s=times_s,
        compass_deg=None if compass_deg is None else np.array(compass_deg, dtype=float),
        **options,
    )
    return estimate, estimate.trajectory.get_poses(times_s)


@pytest.mark.parametrize("compass_deg", [np.zeros(10), np.arange(10) * 137 % 360])
def test_compass_that_contradicts_the_drive_is_distrusted(compass_deg):
    estimate, poses = estimate_photos(TIMES_S, EASTWARD_POINTS_M, compass_deg)
    np.testing.assert_allclose(poses.headings_deg, 90, atol=0.5)
    assert estimate.calibration.mount_yaw_deg is None
    assert "compass" in estimate.messages[0]


def test_compass_at_a_steady_angle_to_the_drive_gives_the_mount():
    estimate, poses = estimate_photos(TIMES_S, EASTWARD_POINTS_M, 180 + 5 * np.sin(TIMES_S))
    np.testing.assert_allclose(poses.headings_deg, 90, atol=0.5)
    assert estimate.calibration.mount_yaw_deg == pytest.approx(90, abs=2)
    assert not estimate.messages


@pytest.mark.parametrize("interval_s", [3, 120])
def test_pedestrians_compass_gives_each_photos_direction(interval_s):
    compass_deg = np.arange(10) * 137.0 % 360
    compass_deg[4] = np.nan
    times_s = TIMES_S * interval_s
    estimate, poses = estimate_photos(times_s, build_straight_points(times_s, 1.2), compass_deg)
    assert estimate.trajectory.is_camera_heading
    np.testing.assert_allclose(poses.headings_deg, compass_deg, atol=1e-6)
    assert np.isfinite(poses.lon_lat).all()


@pytest.mark.parametrize("compass_deg", [250, np.nan])
def test_single_photo_has_its_geotag_and_compass_direction(compass_deg):
    estimate, poses = estimate_photos(np.zeros(1), [[5, 7]], [compass_deg])
    np.testing.assert_allclose(get_points(estimate, [0.0]), [[5, 7]], atol=0.01)
    np.testing.assert_array_equal(poses.headings_deg, [compass_deg])
    assert poses.position_sigmas_m[0] < 4


def test_one_position_for_all_photos_gives_a_warning_and_no_precision():
    estimate, poses = estimate_photos(TIMES_S, np.zeros((10, 2)), np.full(10, 90))
    assert "same position" in estimate.messages[0]
    assert poses.position_sigmas_m.min() >= 25
    assert np.isnan(poses.headings_deg).all()


@pytest.mark.parametrize("interval_s", [5, 20])
def test_sparse_geotags_keep_their_positions_around_a_corner(interval_s):
    points_m = [[0, 0], [0, 67], [0, 134], [0, 200], [60, 205], [127, 205], [194, 205], [260, 205]]
    times_s = TIMES_S[:8] * interval_s
    estimate, poses = estimate_photos(times_s, points_m)
    np.testing.assert_allclose(get_points(estimate, times_s), points_m, atol=1)
    assert poses.headings_deg[-2] == pytest.approx(90, abs=6)
    assert poses.heading_sigmas_deg[3] > 2 * poses.heading_sigmas_deg[-2]


def test_nominal_times_reject_no_uneven_step_but_a_distant_spike():
    points_m = np.outer([0, 5, 10, 80, 85, 85, 150, 220, 225, 230], [1, 0])
    estimate, poses = estimate_photos(TIMES_S, points_m, has_timestamps=False)
    np.testing.assert_allclose(get_points(estimate, TIMES_S), points_m, atol=1)
    np.testing.assert_allclose(poses.headings_deg, 90, atol=1)
    assert poses.position_sigmas_m.max() < 5
    points_m[4, 1] = 3000
    estimate, _ = estimate_photos(TIMES_S, points_m, has_timestamps=False)
    assert np.abs(get_points(estimate, TIMES_S)[:, 1]).max() < 1
