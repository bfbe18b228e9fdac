import numpy as np
import pytest
from motion_inputs import (
    build_drive,
    build_straight_points,
    build_track,
    estimate_drive,
    track_drive,
)
from simulator.drive import START_UTC_S

from signtree.surveying.motion import concatenate_motion, estimate_trajectory
from signtree.telemetry.clock import ClockCandidate
from signtree.telemetry.track import GpsTrack


def build_candidates(*errors_s, is_exact=False):
    return [ClockCandidate(START_UTC_S + error, f"stamp {error}", is_exact) for error in errors_s]


def estimate_straight_drive(first_fix_s, last_fix_s, candidates):
    times_s = np.arange(first_fix_s, last_fix_s + 1)
    return estimate_trajectory(build_track(times_s, build_straight_points(times_s)), candidates, 20)


@pytest.mark.parametrize("error_s", [-6, 2, 7])
def test_offset_is_corrected_and_described(error_s):
    estimate = estimate_drive(build_drive("turn", "stop"), build_candidates(error_s))
    assert abs(round(estimate.start_utc_s - START_UTC_S, 2)) <= 0.4
    assert abs(estimate.start_utc_s - START_UTC_S) < 2 * estimate.clock_sigma_s
    assert not estimate.messages
    assert "corrected by" in estimate.clock_description


def test_correct_clock_is_not_shifted():
    estimate = estimate_drive(build_drive("turn", "stop"), build_candidates(0))
    assert estimate.start_utc_s == START_UTC_S
    assert estimate.clock_description == "stamp 0"
    assert not estimate.messages


@pytest.mark.parametrize("is_exact", [False, True])
def test_unchecked_clock_is_described_as_an_assumption_unless_exact(is_exact):
    estimate = estimate_straight_drive(-10, 30, build_candidates(0, is_exact=is_exact))
    assert ("assumed correct" in estimate.clock_description) == (not is_exact)


def test_exact_clock_is_reported_but_not_shifted():
    estimate = estimate_drive(build_drive("turn", "stop"), build_candidates(4, is_exact=True))
    assert estimate.start_utc_s == START_UTC_S + 4
    assert estimate.clock_sigma_s > 3
    assert "was not applied" in estimate.messages[0]


def test_images_choose_the_time_zone_when_the_log_covers_both():
    drive = build_drive("turn", "stop")
    later = build_track(np.arange(3500, 3700), build_straight_points(np.arange(200)))
    timestamps_s, lon_lat = drive.fixes
    track = GpsTrack(
        np.append(timestamps_s, later.timestamps_s), np.vstack([lon_lat, later.lon_lat]), "test"
    )
    candidates = build_candidates(3600, 0)
    estimate = estimate_trajectory(track, candidates, drive.duration_s, motion=track_drive(drive))
    assert estimate.start_utc_s == START_UTC_S
    assert not estimate.messages


def test_coverage_chooses_between_start_and_end_stamp():
    estimate = estimate_straight_drive(0, 20, build_candidates(20, 0))
    assert estimate.start_utc_s == START_UTC_S
    assert estimate.clock_sigma_s < 0.5
    assert not estimate.messages


def test_log_that_starts_late_does_not_shift_the_clock():
    assert estimate_straight_drive(6, 100, build_candidates(0)).start_utc_s == START_UTC_S


def test_undecided_stamp_is_reported_and_widens_the_sigma():
    estimate = estimate_straight_drive(-100, 100, build_candidates(0, -20))
    assert estimate.start_utc_s == START_UTC_S
    assert 2 * estimate.clock_sigma_s > 20
    assert "assumed from stamp 0" in estimate.messages[0]
    assert "stamp -20" in estimate.messages[0]


def test_uniform_motion_leaves_the_clock_unshifted_and_uncertain():
    drive = build_drive()
    estimate = estimate_straight_track_with_images(drive)
    assert estimate.start_utc_s == START_UTC_S
    assert estimate.clock_sigma_s > 1
    assert "only to within" in estimate.messages[0]


def estimate_straight_track_with_images(drive):
    times_s = np.arange(-400, 400)
    track = build_track(times_s, build_straight_points(times_s))
    candidates = build_candidates(0)
    return estimate_trajectory(track, candidates, drive.duration_s, motion=track_drive(drive))


def test_track_of_another_drive_is_reported():
    estimate = estimate_straight_track_with_images(build_drive("turn", "stop"))
    assert "does not match the GPS track" in estimate.messages[0]
    assert estimate.clock_sigma_s > 10


@pytest.mark.parametrize("factor", [3, 10])
def test_hidden_time_lapse_is_reported_without_positions(factor):
    drive = build_drive("turn", "stop")
    motion = concatenate_motion([(track_drive(drive), 0.0)], 1 / factor)
    track = GpsTrack(*drive.fixes, "test")
    duration_s = drive.duration_s / factor
    estimate = estimate_trajectory(track, build_candidates(0), duration_s, motion=motion)
    assert estimate.time_lapse_factor == factor
    assert f"--time-scale {factor}" in estimate.messages[0]
    assert np.isnan(estimate.trajectory.get_poses(np.array([1.0])).lon_lat).all()


def test_mismatch_does_not_select_a_candidate_that_the_log_does_not_cover():
    drive = build_drive("turn", "stop")
    times_s = np.arange(-400, 400)
    track = build_track(times_s, build_straight_points(times_s))
    candidates = build_candidates(0, 7200)
    estimate = estimate_trajectory(track, candidates, drive.duration_s, motion=track_drive(drive))
    assert estimate.start_utc_s == START_UTC_S
