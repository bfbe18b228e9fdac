"""Trajectories from GPS fixes alone."""

from dataclasses import replace

import numpy as np
import pytest
from motion_inputs import (
    EXACT_CLOCK,
    build_drive,
    build_straight_points,
    build_track,
    estimate_drive,
    get_points,
    measure_heading_errors,
    measure_position_errors,
)
from simulator.drive import generate_drive
from simulator.receiver import Receiver

from signtree.geometry.geodesy import lon_lat_to_enu, wrap_degrees
from signtree.surveying.motion import estimate_trajectory

TIMES_S = np.arange(0.0, 31)


def estimate_points(times_s, points_m, **fields):
    return estimate_trajectory(build_track(times_s, points_m, **fields), EXACT_CLOCK, times_s[-1])


@pytest.mark.parametrize("distance_m", [20, 40, 3000, 5_000_000])
@pytest.mark.parametrize("rows", [[0], [1], [12], [12, 13, 14], [12, 14], [30]])
def test_spikes_are_rejected_and_reported(rows, distance_m):
    points_m = build_straight_points(TIMES_S)
    points_m[rows, 0] += distance_m
    estimate = estimate_points(TIMES_S, points_m)
    expected_m = build_straight_points(TIMES_S[2:])
    np.testing.assert_allclose(get_points(estimate, TIMES_S[2:]), expected_m, atol=0.2)
    assert "impossible GPS fix" in estimate.messages[0]


@pytest.mark.parametrize("repeat_count", [1, 3, 8])
def test_held_fixes_are_interpolated(repeat_count):
    points_m = build_straight_points(TIMES_S)
    points_m[10 : 11 + repeat_count] = points_m[10]
    estimate = estimate_points(TIMES_S, points_m)
    expected_m = build_straight_points(TIMES_S)
    np.testing.assert_allclose(get_points(estimate, TIMES_S), expected_m, atol=0.2)


def test_fixes_repeated_by_a_faster_logger_give_a_steady_speed():
    times_s = np.arange(300) / 10
    estimate = estimate_points(times_s, build_straight_points(np.floor(times_s)))
    np.testing.assert_allclose(estimate.trajectory.get_poses(TIMES_S[:29]).speeds_mps, 12, atol=0.1)


def test_identical_fixes_at_a_stop_are_not_held_fixes():
    points_m = build_straight_points(np.minimum(TIMES_S, 10) + np.maximum(TIMES_S - 20, 0), 9)
    estimate = estimate_points(TIMES_S, points_m)
    np.testing.assert_allclose(get_points(estimate, TIMES_S), points_m, atol=0.7)
    assert estimate.trajectory.get_poses(TIMES_S[12:19]).is_standing.all()
    assert not estimate.messages


@pytest.mark.parametrize("seed", range(2000, 2008))
def test_wander_at_a_stop_moves_neither_position_nor_heading(seed):
    drive = build_drive("stop", seed=seed, receiver=Receiver(noise_m=0.3, wander_m=3))
    estimate = estimate_drive(drive, motion=None)
    times_s = drive.frame_times_s[drive.motion.get_speeds(drive.frame_times_s) == 0][5:-5]
    assert np.ptp(get_points(estimate, times_s), axis=0).max() < 0.3
    assert measure_heading_errors(drive, estimate).max() < 12
    assert estimate.distance_m == pytest.approx(200, abs=6)


def test_doppler_speed_marks_a_stop_too_short_for_the_positions():
    speeds_mps = np.minimum(np.maximum(np.abs(TIMES_S - 15.5) - 0.5, 0) * 3, 6)
    points_m = build_straight_points(np.cumsum(speeds_mps) - speeds_mps / 2, 1)
    estimate = estimate_points(TIMES_S, points_m, speeds_mps=speeds_mps)
    poses = estimate.trajectory.get_poses(np.array([13, 15.5, 18]))
    assert poses.is_standing.tolist() == [False, True, False]


def test_pedestrian_is_not_standing():
    points_m = build_straight_points(TIMES_S, 1.1)
    noise_m = np.random.default_rng(0).normal(0, 0.1, points_m.shape)
    poses = estimate_points(TIMES_S, points_m + noise_m).trajectory.get_poses(TIMES_S)
    assert poses.speeds_mps.min() > 0.5
    assert np.abs(wrap_degrees(poses.headings_deg)).max() < 15


@pytest.mark.parametrize("rate_hz", [1, 10])
def test_reversing_keeps_the_heading(rate_hz):
    drive = build_drive("reverse", receiver=Receiver(rate_hz, noise_m=0.1))
    estimate = estimate_drive(drive, motion=None)
    is_reversing = drive.motion.get_speeds(drive.frame_times_s) < -2.4
    assert estimate.trajectory.get_poses(drive.frame_times_s[is_reversing]).speeds_mps.max() < -1
    assert measure_heading_errors(drive, estimate).max() < 10


def test_turning_around_is_not_reversing():
    times_s = np.arange(0.0, 121)
    points_m = build_straight_points(60 - np.abs(times_s - 60), 1.4)
    poses = estimate_points(times_s, points_m).trajectory.get_poses(np.array([30.0, 90.0]))
    assert np.abs(wrap_degrees(poses.headings_deg - [0, 180])).max() < 3
    assert poses.speeds_mps.min() > 1


def test_rtk_track_is_not_blurred():
    drive = build_drive("turn", receiver=Receiver(rate_hz=10, noise_m=0.01))
    assert measure_position_errors(drive, estimate_drive(drive, motion=None)).max() < 0.08


def test_noise_of_a_10_hz_log_is_smoothed():
    drive = build_drive("turn", receiver=Receiver(rate_hz=10, noise_m=1))
    errors_m = measure_position_errors(drive, estimate_drive(drive, motion=None))
    assert np.sqrt(np.mean(errors_m**2)) < 0.5


def test_long_gap_has_no_position_and_short_gap_a_larger_sigma():
    times_s = np.concatenate([TIMES_S[:10], TIMES_S[16:], TIMES_S + 90])
    estimate = estimate_points(times_s, build_straight_points(times_s))
    poses = estimate.trajectory.get_poses(np.array([5, 12.5, 60, 100, 125]))
    assert np.isnan(poses.lon_lat[:, 0]).tolist() == [False, False, True, False, True]
    assert poses.relative_sigmas_m[1] > 5 * poses.relative_sigmas_m[0]
    assert "does not cover 57." in estimate.messages[0]


@pytest.mark.parametrize("origin", [(179.999, -16.5), (15.6, 78.2), (-0.001, 0.0)])
def test_trajectory_crosses_the_antimeridian_and_holds_at_any_latitude(origin):
    track = build_track(TIMES_S, np.outer(TIMES_S, [12, 0]), origin)
    poses = estimate_trajectory(track, EXACT_CLOCK, 30).trajectory.get_poses(TIMES_S)
    assert np.abs(lon_lat_to_enu(poses.lon_lat, track.lon_lat)).max() < 0.05
    np.testing.assert_allclose(poses.headings_deg, 90, atol=0.1)


def test_stated_sigmas_cover_the_errors_of_random_drives():
    is_covered = []
    for drive in map(generate_drive, range(2100, 2125)):
        estimate = estimate_drive(drive, motion=None)
        sigmas_m = estimate.trajectory.get_poses(drive.frame_times_s).position_sigmas_m
        ratios = measure_position_errors(drive, estimate) / sigmas_m
        is_covered.extend(ratios[np.isfinite(ratios)] < 2)
    assert np.mean(is_covered) > 0.95


@pytest.mark.parametrize("seed", range(40))
def test_arbitrary_fixes_give_finite_poses_or_none(seed):
    rng = np.random.default_rng(seed)
    count = rng.choice([1, 2, 3, 5, 8, 40])
    times_s = np.cumsum(rng.choice([0.001, 0.1, 1, 1, 1, 7, 5000], count))
    steps_m = rng.normal(size=(count, 2)) * rng.choice([0, 0, 0.5, 10, 10, 5000], (count, 1))
    track = build_track(times_s, steps_m.cumsum(axis=0))
    clock = [replace(EXACT_CLOCK[0], is_exact=bool(seed % 2))]
    with np.errstate(divide="raise", invalid="raise"):
        estimate = estimate_trajectory(track, clock, times_s[-1], has_timestamps=bool(seed % 3))
    poses = estimate.trajectory.get_poses(times_s)
    has_position = np.isfinite(poses.lon_lat).all(axis=1)
    assert has_position.any()
    assert (poses.position_sigmas_m[has_position] >= 3).all()
    assert np.isfinite([estimate.distance_m, estimate.clock_sigma_s]).all()


@pytest.mark.parametrize("row", [9, 10])
def test_spike_next_to_a_gap_is_rejected_instead_of_the_fixes_beyond_it(row):
    times_s = np.concatenate([TIMES_S[:10], TIMES_S[17:]])
    points_m = build_straight_points(times_s)
    points_m[row, 0] += 40
    estimate = estimate_points(times_s, points_m)
    expected_m = build_straight_points(TIMES_S)
    np.testing.assert_allclose(get_points(estimate, TIMES_S), expected_m, atol=0.2)
