"""Localization on generated pixel tracks; no frame is rendered."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from factories import load_example_template
from simulator.drive import ORIGIN, generate_drive
from simulator.lens import EQUIRECTANGULAR, FISHEYE, Lens
from simulator.pixel_tracks import replace_poses, simulate_pixel_tracks, simulate_trajectory

from signtree import Camera, SigntreeError
from signtree.geometry.cameras import CameraHints
from signtree.geometry.geodesy import enu_to_lon_lat, lon_lat_to_enu, wrap_degrees
from signtree.surveying.camera import read_camera
from signtree.surveying.localization import PixelTrack, compute_appearance, localize_tracks, solver
from signtree.surveying.motion import Poses, Trajectory, TrajectoryEstimate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

IMAGE_SIZE = (960, 540)
FOCAL_LENGTH_PX = 700
SPEED_MPS = 12
PINHOLE = Lens("pinhole", 70, (1280, 720))


def make_straight_estimate(duration_s=20.0, speed_mps=SPEED_MPS, **fields):
    """Return a drive north from `ORIGIN`."""
    times_s = np.arange(0, duration_s + 0.1, 0.1)
    ones = np.ones(len(times_s))
    lon_lat = enu_to_lon_lat(np.outer(times_s, [0, speed_mps]), ORIGIN)
    poses = Poses(lon_lat, 0 * ones, speed_mps * ones, 3 * ones, 0.3 * ones, ones)
    return replace(TrajectoryEstimate(Trajectory(times_s, poses), 0, "exact", 0, 0), **fields)


def make_track(times_s, right_m, ahead_m, class_key="50", up_m=1.0, size_m=0.7):
    """Return the exact boxes of a sign at these offsets along the optical axis."""
    times_s = np.array(times_s, dtype=float, ndmin=1)
    scales = FOCAL_LENGTH_PX / np.broadcast_to(ahead_m, times_s.shape)[:, None]
    corners_m = np.tile([right_m, -up_m], 2) + size_m / 2 * np.array([-1, -1, 1, 1])
    boxes = (scales * corners_m + np.tile(IMAGE_SIZE, 2) / 2).clip(0, np.tile(IMAGE_SIZE, 2))
    return PixelTrack(times_s, boxes, IMAGE_SIZE, class_key, True, 0.95, 0.9)


def make_roadside_track(start_s, end_s, east_m=4.0, north_m=40.0, **arguments):
    times_s = np.arange(start_s, end_s + 0.01, 0.1)
    return make_track(times_s, east_m, north_m - SPEED_MPS * times_s, **arguments)


def split_into_detections(track):
    return [
        replace(track, times_s=track.times_s[[index]], boxes=track.boxes[[index]])
        for index in range(len(track.times_s))
    ]


def run_localization(tracks, estimate, **camera_fields):
    return localize_tracks(tracks, estimate, Camera(**camera_fields), CameraHints())


def get_groups(localization):
    return [result.group for result in localization.results]


def get_point_m(result):
    return lon_lat_to_enu(np.array([result.position.longitude, result.position.latitude]), ORIGIN)


def make_drive(seed, traits=None, lens=PINHOLE, yaw_deg=0, frame_rate_hz=6):
    """Return a drive whose signs face a camera that is turned by `yaw_deg`."""
    drive = generate_drive(seed, traits)
    turn_rad = np.radians(yaw_deg) * (lens is not EQUIRECTANGULAR)
    signs = [replace(sign, facing_rad=sign.facing_rad + turn_rad) for sign in drive.scene.signs]
    return replace(
        drive,
        lens=lens,
        mount_yaw_deg=drive.mount_yaw_deg + yaw_deg,
        frame_rate_hz=frame_rate_hz,
        scene=replace(drive.scene, signs=tuple(signs)),
    )


def compute_errors(drive, sign_indices, localization):
    """Assert one static group per sign, and return rows of its error and its uncertainty."""
    groups = defaultdict(dict)
    for sign_index, result in zip(sign_indices, localization.results, strict=True):
        if result.group is not None:
            groups[sign_index][result.group] = result
    assert {len(results) for results in groups.values()} == {1}
    assert len({group for results in groups.values() for group in results}) == len(groups) > 1
    rows = []
    for sign_index, results in groups.items():
        (result,) = results.values()
        assert not result.is_moving
        error_m = np.linalg.norm(get_point_m(result) - drive.scene.signs[sign_index].point_m)
        rows.append((error_m, result.position.uncertainty))
    return np.array(rows)


@pytest.mark.parametrize(
    ("lens", "yaw_deg"),
    [
        (PINHOLE, 0),
        (PINHOLE, 180),
        (PINHOLE, 90),
        (FISHEYE, 0),
        (FISHEYE, 180),
        (EQUIRECTANGULAR, 0),
        (EQUIRECTANGULAR, 165),
    ],
)
def test_unknown_camera_is_calibrated_and_gives_one_position_per_sign(lens, yaw_deg):
    drive = make_drive(2000, {"turn", "stop", "reverse", "clip_boundary"}, lens, yaw_deg)
    tracks, sign_indices = simulate_pixel_tracks(drive)
    localization = run_localization(tracks, simulate_trajectory(drive, 0.3, 0.5))
    calibration = localization.calibration
    assert calibration.projection == lens.projection
    assert calibration.field_of_view_deg == pytest.approx(lens.field_of_view_deg, rel=0.2)
    assert abs(wrap_degrees(calibration.mount_yaw_deg - drive.mount_yaw_deg)) < 3
    assert np.median(compute_errors(drive, sign_indices, localization)[:, 0]) < 1


def test_uncertainty_covers_errors_without_being_inflated():
    rows = []
    for seed in range(2001, 2009):
        drive = make_drive(seed)
        tracks, sign_indices = simulate_pixel_tracks(drive)
        localization = run_localization(tracks, simulate_trajectory(drive, 1.0), gps_error=1.0)
        rows.extend(compute_errors(drive, sign_indices, localization))
    errors_m, uncertainties_m = np.transpose(rows)
    assert np.mean(errors_m < 2 * uncertainties_m) >= 0.95
    assert np.median(errors_m / uncertainties_m) > 0.4


def test_heading_noise_does_not_bias_focal_length_on_straight_road():
    log_errors = []
    for seed in range(2010, 2015):
        drive = make_drive(seed, traits=())
        estimate = simulate_trajectory(drive)
        calibration = run_localization(simulate_pixel_tracks(drive)[0], estimate).calibration
        log_errors.append(np.log(calibration.field_of_view_deg / PINHOLE.field_of_view_deg))
    assert abs(np.mean(log_errors)) < 0.12


@pytest.mark.parametrize(
    ("lens", "yaw_deg", "frame_rate_hz"),
    [(PINHOLE, 0, 1), (PINHOLE, 180, 1), (EQUIRECTANGULAR, 100, 1), (PINHOLE, 0, 8)],
)
def test_single_detections_of_photos_are_grouped_by_sign(lens, yaw_deg, frame_rate_hz):
    drive = make_drive(2020, {"turn", "stop"}, lens, yaw_deg, frame_rate_hz)
    tracks, sign_indices = simulate_pixel_tracks(drive, is_sparse=True)
    localization = run_localization(tracks, simulate_trajectory(drive, 0.5))
    assert np.median(compute_errors(drive, sign_indices, localization)[:, 0]) < 2


def test_results_do_not_depend_on_order_of_tracks():
    drive = make_drive(2030)
    tracks = simulate_pixel_tracks(drive)[0]
    estimate = simulate_trajectory(drive)
    assert (
        run_localization(tracks[::-1], estimate).results[::-1]
        == run_localization(tracks, estimate).results
    )


def test_one_sign_on_straight_road_is_triangulated_without_camera_settings():
    (result,) = run_localization([make_roadside_track(0.5, 2.6)], make_straight_estimate()).results
    assert get_point_m(result) == pytest.approx([4, 40], abs=0.6)
    assert result.position.method == "triangulated"
    assert 3 <= result.position.uncertainty < 4.5
    assert result.facing_deg == pytest.approx(187, abs=3)
    assert result.lateral_offset_m == pytest.approx(4, abs=0.6)


def test_rear_camera_gives_sign_that_faces_other_way():
    times_s = np.arange(2.4, 4.5, 0.1)
    track = make_track(times_s, 5, SPEED_MPS * times_s - 20)
    (result,) = run_localization([track], make_straight_estimate()).results
    assert get_point_m(result) == pytest.approx([-5, 20], abs=0.7)
    assert abs(wrap_degrees(result.facing_deg)) < 12
    assert (result.is_moving, round(result.lateral_offset_m)) == (False, 5)


def test_camera_values_stay_fixed_against_evidence():
    settings = {"field_of_view": 90, "direction": 3, "projection": "fisheye"}
    track = make_roadside_track(0.5, 2.6)
    calibration = run_localization([track], make_straight_estimate(), **settings).calibration
    assert (calibration.field_of_view_deg, calibration.mount_yaw_deg) == pytest.approx((90, 3))
    assert calibration.description.startswith("fisheye, field of view 90 degrees, direction 3 ")


def test_wrong_hints_yield_to_evidence():
    drive = make_drive(2000, {"turn"})
    hints = CameraHints(focal_length_diagonals=0.25, mount_yaw_deg=180)
    tracks = simulate_pixel_tracks(drive)[0]
    calibration = localize_tracks(tracks, simulate_trajectory(drive), Camera(), hints).calibration
    assert calibration.field_of_view_deg == pytest.approx(70, abs=10)
    assert abs(calibration.mount_yaw_deg) < 10


def test_contradicted_direction_gives_camera_position_and_message():
    localization = run_localization(
        [make_roadside_track(0.5, 2.6)], make_straight_estimate(), direction=180
    )
    (result,) = localization.results
    assert (result.position.method, result.is_moving) == ("camera", False)
    assert "1 of 1 signs" in localization.messages[0]


def test_single_detection_is_positioned_by_size():
    estimate = make_straight_estimate()
    (result,) = run_localization([make_track(0, 3, 20)], estimate, field_of_view=68.9).results
    assert result.position.method == "size"
    assert get_point_m(result) == pytest.approx([3, 20], abs=0.2)
    assert result.position.uncertainty > 6


def test_unknown_heading_gives_camera_position_and_unknown_position_none():
    estimate = make_straight_estimate(duration_s=5)
    estimate = replace_poses(estimate, headings_deg=estimate.trajectory.times_s * np.nan)
    near, uncovered = run_localization(
        [make_track(1, 3, 20), make_track(60, 3, 20)], estimate
    ).results
    assert (near.position.method, near.facing_deg, uncovered.position) == ("camera", None, None)
    assert get_point_m(near) == pytest.approx([0, 12], abs=0.01)
    assert near.position.uncertainty > 20


@pytest.mark.parametrize("clock_sigma_s", [0.5, 5])
def test_clock_uncertainty_is_included(clock_sigma_s):
    estimate = make_straight_estimate(clock_sigma_s=clock_sigma_s)
    (result,) = run_localization([make_roadside_track(0.5, 2.6)], estimate).results
    assert result.position.uncertainty == pytest.approx(SPEED_MPS * clock_sigma_s, rel=0.2)


@pytest.mark.parametrize("seed", range(4))
def test_outlier_boxes_do_not_move_sign(seed):
    track = make_roadside_track(0.5, 2.6)
    rng = np.random.default_rng(seed)
    track.boxes[rng.choice(len(track.boxes), 3)] -= np.tile(rng.uniform(40, 100, (3, 2)), 2)
    (result,) = run_localization([track], make_straight_estimate()).results
    assert get_point_m(result) == pytest.approx([4, 40], abs=1.5)


@pytest.mark.parametrize("has_gps", [True, False])
@pytest.mark.parametrize("gap_s", [0.1, 1.0])
def test_fragments_are_joined_but_signs_seen_together_are_not(has_gps, gap_s):
    signs = [{}, {"up_m": 1.8}, {"east_m": -4}]
    tracks = [
        make_roadside_track(*interval_s, **sign)
        for sign in signs
        for interval_s in [(0.4, 1.2), (1.2 + gap_s, 2.6)]
    ]
    groups = get_groups(run_localization(tracks, make_straight_estimate() if has_gps else None))
    assert groups[::2] == groups[1::2]
    assert len(set(groups)) == 3


@pytest.mark.parametrize("has_gps", [True, False])
def test_successive_signs_of_one_class_stay_apart(has_gps):
    tracks = [make_roadside_track(0.5, 2.6), make_roadside_track(2.7, 4.2, north_m=60)]
    assert get_groups(run_localization(tracks, make_straight_estimate() if has_gps else None)) == [
        0,
        1,
    ]


@pytest.mark.parametrize("class_keys", ["abcd", "aaaa"])
def test_same_box_in_distant_photos_shows_different_signs(class_keys):
    tracks = [make_track(5 * index, 1, 15, key) for index, key in enumerate(class_keys)]
    localization = run_localization(tracks, make_straight_estimate())
    assert get_groups(localization) == [0, 1, 2, 3]
    assert not any(result.is_moving for result in localization.results)


def test_distant_misreading_is_joined_only_if_it_looks_alike():
    def compute_features(name, side_px):
        return compute_appearance(
            np.asarray(load_example_template(name).convert("RGB").resize((side_px, side_px)))
        )

    near = replace(make_roadside_track(2, 2.6), appearance=compute_features("speed-limit-50", 64))
    for name, expected_groups in [("speed-limit-50", [0, 0]), ("keep-right", [0, 1])]:
        far = make_roadside_track(0, 0.8, class_key="60")
        far = replace(far, appearance=compute_features(name, 16))
        assert (
            get_groups(run_localization([far, near], make_straight_estimate())) == expected_groups
        )


def test_second_track_on_one_sign_is_no_second_sign():
    duplicate = make_roadside_track(1, 1.6, east_m=4.15)
    localization = run_localization(
        [make_roadside_track(0.5, 2.6), duplicate], make_straight_estimate()
    )
    assert get_groups(localization) == [0, 0]


def test_alternating_readings_in_dense_photos_are_one_sign():
    detections = split_into_detections(make_roadside_track(0.5, 2.6))
    detections[2::3] = [replace(each, class_key="zone") for each in detections[2::3]]
    assert set(get_groups(run_localization(detections, make_straight_estimate()))) == {0}


@pytest.mark.parametrize("has_gps", [True, False])
def test_truncated_box_gives_no_record_and_a_message_only_if_unexplained(has_gps):
    estimate = make_straight_estimate() if has_gps else None
    complete = [make_track(time_s, 4, 30 - SPEED_MPS * time_s) for time_s in (0, 0.5, 1, 1.5)]
    truncated = make_track(2, 4, 6, class_key="5")
    localization = run_localization([*complete, truncated], estimate)
    assert (get_groups(localization), localization.messages) == ([0, 0, 0, 0, None], ())
    alone = run_localization([truncated], estimate)
    assert (alone.results[0].is_truncated, len(alone.messages)) == (True, 1)


@pytest.mark.parametrize("interval_s", [0.1, 1.0])
@pytest.mark.parametrize("is_photos", [False, True])
def test_sticker_on_vehicle_ahead_is_moving_and_roadside_sign_is_not(interval_s, is_photos):
    times_s = np.arange(0, 10, interval_s)
    sticker = make_track(times_s, 0.5, 11 + np.sin(times_s / 2), "80", up_m=0, size_m=0.4)
    tracks = [sticker, make_roadside_track(0.5, 2.6)]
    if is_photos:
        tracks = [detection for track in tracks for detection in split_into_detections(track)]
    results = run_localization(tracks, make_straight_estimate()).results
    outcomes = {(t.class_key, r.group, r.is_moving) for t, r in zip(tracks, results, strict=True)}
    assert outcomes == {("80", 0, True), ("50", 1, False)}


def test_sticker_stays_moving_through_long_stop():
    estimate = make_straight_estimate(duration_s=120)
    times_s = estimate.trajectory.times_s
    lon_lat = enu_to_lon_lat(np.outer(np.minimum(times_s, 8), [0, SPEED_MPS]), ORIGIN)
    estimate = replace_poses(estimate, lon_lat=lon_lat, speeds_mps=SPEED_MPS * (times_s < 8.0))
    assert run_localization([make_track(times_s[::5], 0.5, 11)], estimate).results[0].is_moving


@pytest.mark.parametrize("seed", range(6))
def test_gps_wander_and_spike_while_standing_do_not_make_sign_moving(seed):
    rng = np.random.default_rng(seed)
    estimate = make_straight_estimate(speed_mps=0)
    times_s = estimate.trajectory.times_s
    points_m = 3 * np.sin(times_s[:, None] * rng.uniform(0.1, 0.6, 2) + rng.uniform(0, 6, 2))
    points_m[50:60] += rng.choice([40, 3000])
    estimate = replace_poses(estimate, lon_lat=enu_to_lon_lat(points_m, ORIGIN))
    assert (
        not run_localization([make_track(times_s, 3, rng.uniform(7, 25))], estimate)
        .results[0]
        .is_moving
    )


@pytest.mark.parametrize("heading_deg", [45, 90, 180])
def test_wrong_compass_does_not_make_sign_moving(heading_deg):
    estimate = make_straight_estimate()
    trajectory = replace(estimate.trajectory, is_camera_heading=True)
    headings_deg = np.full(len(trajectory.times_s), heading_deg)
    estimate = replace_poses(replace(estimate, trajectory=trajectory), headings_deg=headings_deg)
    assert not run_localization([make_roadside_track(0.5, 2.6)], estimate).results[0].is_moving


def test_undeclared_time_lapse_gives_no_position_and_names_option():
    track = make_roadside_track(0.5, 2.6)
    localization = run_localization(
        [replace(track, times_s=track.times_s / 10)], make_straight_estimate()
    )
    assert localization.results[0].position is None
    assert localization.time_lapse_factor == pytest.approx(10, rel=0.2)
    assert "--time-scale" in localization.messages[0]


@pytest.mark.parametrize("seed", range(12))
def test_arbitrary_boxes_give_finite_positions_and_never_join_simultaneous_signs(seed):
    rng = np.random.default_rng(seed)
    drive = generate_drive(seed)
    image_size = [IMAGE_SIZE, (2000, 1000)][seed % 2]
    tracks = []
    for _ in range(rng.integers(1, 12)):
        count = rng.integers(1, 20) if seed % 3 else 1
        times_s = rng.integers(-2, 12) + 0.25 * np.arange(count)
        corners = rng.uniform(0, 0.8, (count if seed % 4 else 1, 2)) * image_size
        boxes = np.hstack(np.broadcast_arrays(corners, corners + rng.uniform(1, 99, (count, 2))))
        tracks.append(PixelTrack(times_s, boxes, image_size, str(rng.integers(2)), True, 0.9, 0.9))
    results = run_localization(
        tracks, simulate_trajectory(drive, rng.choice([0.01, 3, 50]))
    ).results
    frames = set()
    for track, result in zip(tracks, results, strict=True):
        if result.position:
            assert np.isfinite([*get_point_m(result), result.position.uncertainty]).all()
        if result.group is not None and not seed % 3:
            assert (result.group, track.times_s[0]) not in frames
            frames.add((result.group, track.times_s[0]))


@pytest.mark.parametrize("is_standing", [False, True])
def test_solver_work_is_linear_in_track_count(monkeypatch, is_standing):
    sign_counts = []
    build_equations = solver.SignSolver.build_equations

    def count_signs(self, calibration):
        sign_counts[-1] += len(self.states)
        return build_equations(self, calibration)

    monkeypatch.setattr(solver.SignSolver, "build_equations", count_signs)
    for count in (20, 80):
        starts_s = 4.0 * np.arange(count)
        ranges_m = np.full(count, 20) if is_standing else 30 - 18 * (np.arange(count) % 2)
        tracks = [
            make_track(*pair, ahead_m)
            for *pair, ahead_m in zip(starts_s, [4] * count, ranges_m, strict=True)
        ]
        sign_counts.append(0)
        estimate = make_straight_estimate(4 * count, 0 if is_standing else 4.5)
        groups = get_groups(run_localization(tracks, estimate, direction=0, projection="pinhole"))
        assert len(set(groups)) == (1 if is_standing else count // 2)
    assert sign_counts[1] < 5 * sign_counts[0]


def test_camera_file_accepts_only_known_projections(tmp_path):
    path = tmp_path / "camera.toml"
    path.write_text('projection = "fisheye"')
    assert read_camera(path) == Camera(projection="fisheye")
    path.write_text('projection = "cylinder"')
    with pytest.raises(SigntreeError, match="equirectangular"):
        read_camera(path)
