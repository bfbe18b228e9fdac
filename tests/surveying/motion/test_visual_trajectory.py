"""Trajectories from GPS fixes and rendered frames."""

import numpy as np
import pytest
from motion_inputs import (
    EXACT_CLOCK,
    build_drive,
    build_track,
    estimate_drive,
    get_points,
    measure_heading_errors,
    measure_position_errors,
    track_drive,
    track_frames,
)
from simulator.lens import Lens
from simulator.receiver import Receiver

from signtree.geometry.geodesy import wrap_degrees
from signtree.surveying.motion import concatenate_motion, estimate_trajectory


def test_images_give_the_heading_in_a_turn_where_gps_lags():
    drive = build_drive("turn", "overlays", receiver=Receiver(noise_m=0.4, lag_s=0.7))
    assert measure_heading_errors(drive, estimate_drive(drive, motion=None)).max() > 6
    assert measure_heading_errors(drive, estimate_drive(drive)).max() < 2.5


@pytest.mark.parametrize(
    "lens", [Lens("pinhole", 100, (256, 144)), Lens("fisheye", 150, (256, 144))]
)
def test_turn_calibrates_projection_and_focal_length(lens):
    calibration = estimate_drive(build_drive("turn", lens=lens)).calibration
    assert calibration.projection == lens.projection
    expected = lens.focal_length_px / np.hypot(*lens.size)
    assert calibration.focal_length_diagonals == pytest.approx(expected, rel=0.08)


def test_straight_drive_claims_no_focal_length():
    assert estimate_drive(build_drive()).calibration.focal_length_diagonals is None


def test_panorama_is_recognized_without_metadata():
    drive = build_drive("turn", lens=Lens("equirectangular", 360, (512, 256)), mount_yaw_deg=70)
    estimate = estimate_drive(drive)
    assert estimate.calibration.projection == "equirectangular"
    assert estimate.calibration.mount_yaw_deg == pytest.approx(70, abs=3)
    assert measure_heading_errors(drive, estimate).max() < 3


@pytest.mark.parametrize("mount_yaw_deg", [12, 180])
def test_focus_of_expansion_gives_the_mount_despite_reversing(mount_yaw_deg):
    drive = build_drive("turn", "reverse", mount_yaw_deg=mount_yaw_deg)
    estimate = estimate_drive(drive)
    assert abs(wrap_degrees(estimate.calibration.mount_yaw_deg - mount_yaw_deg)) < 3
    is_reversing = drive.motion.get_speeds(drive.frame_times_s) < -2.4
    assert estimate.trajectory.get_poses(drive.frame_times_s[is_reversing]).speeds_mps.max() < 0
    assert measure_heading_errors(drive, estimate).max() < 4


def test_side_camera_takes_its_heading_from_the_track():
    drive = build_drive("turn", mount_yaw_deg=90)
    estimate = estimate_drive(drive)
    assert estimate.calibration.mount_yaw_deg == 90
    assert np.median(measure_heading_errors(drive, estimate)) < 3


def test_stop_holds_the_pose_with_wander_traffic_and_overlays():
    drive = build_drive("stop", "overlays", receiver=Receiver(noise_m=0.3, wander_m=5))
    estimate = estimate_drive(drive)
    speeds_mps = drive.motion.get_speeds(drive.frame_times_s)
    poses = estimate.trajectory.get_poses(drive.frame_times_s)
    assert poses.is_standing[speeds_mps == 0].mean() > 0.9
    assert not poses.is_standing[speeds_mps > 1.5].any()
    assert np.ptp(get_points(estimate, drive.frame_times_s[poses.is_standing]), axis=0).max() < 0.05


def test_images_bridge_a_tunnel_with_a_turn():
    drive = build_drive("turn", receiver=Receiver(noise_m=0.3, outages=((5, 17),)))
    assert np.isnan(measure_position_errors(drive, estimate_drive(drive, motion=None))).any()
    estimate = estimate_drive(drive)
    errors_m = measure_position_errors(drive, estimate)
    assert errors_m.max() < 8
    assert (
        errors_m < 2 * estimate.trajectory.get_poses(drive.frame_times_s).position_sigmas_m
    ).all()


def test_clip_boundary_in_a_turn_keeps_the_heading():
    drive = build_drive("turn", "stop")
    motion = track_drive(drive)
    turn_rad = np.abs(np.diff(drive.motion.get_headings(motion.intervals_s)))
    boundary = int(turn_rad.argmax())
    clips = motion.select_rows(slice(boundary)), motion.select_rows(slice(boundary + 1, None))
    estimate = estimate_drive(drive, motion=concatenate_motion([(clip, 0.0) for clip in clips]))
    assert measure_heading_errors(drive, estimate).max() < 3


def test_frozen_frames_are_no_evidence_against_the_track():
    drive = build_drive("turn")
    images = [next(drive.render_frames())] * len(drive.frame_times_s)
    estimate = estimate_drive(drive, motion=track_frames(images, drive.frame_times_s))
    assert not estimate.messages
    expected_m = get_points(estimate_drive(drive, motion=None), drive.frame_times_s)
    np.testing.assert_array_equal(get_points(estimate, drive.frame_times_s), expected_m)


def test_moving_video_with_one_position_gets_a_warning():
    drive = build_drive("turn", "stop")
    track = build_track(np.arange(30), np.zeros((30, 2)))
    estimate = estimate_trajectory(track, EXACT_CLOCK, 29, motion=track_drive(drive))
    assert "same position" in estimate.messages[0]
    assert estimate.trajectory.get_poses(np.array([10.0])).position_sigmas_m[0] > 100
