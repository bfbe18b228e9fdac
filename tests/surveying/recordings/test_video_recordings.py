import hashlib
import random
import shutil

import numpy as np
import pytest
from camera_files import (
    NOON_S,
    ZONE_S,
    add_gopro_settings,
    add_gpmf,
    add_novatek,
    encode_box,
    extend_movie_box,
    get_northing,
    write_bytes,
    write_gpx,
    write_photo,
    write_video,
)

from signtree import SigntreeError
from signtree.surveying.recordings import compute_content_id, discover_recordings

ANDROID = {"com.android.version": "14"}


def discover(path, *track_paths, **options):
    return discover_recordings([path], track_paths=track_paths, **options)


def discover_one(*arguments, **options):
    discovery = discover(*arguments, **options)
    assert discovery.failures == []
    (recording,) = discovery.recordings
    return recording


def get_starts(recording):
    return [candidate.start_utc_s - NOON_S for candidate in recording.clock_candidates]


def get_offsets(recording):
    return [file.offset_s for file in recording.files]


@pytest.fixture
def day_log(tmp_path):
    return write_gpx(tmp_path / "day.gpx", -1, 120)


@pytest.fixture
def card(tmp_path):
    return tmp_path / "card"


@pytest.mark.parametrize(
    "names",
    [
        ("GX010001", "GX020001", "GX030001"),
        ("GOPR0001", "GP010001", "GP020001"),
        ("trip_GH010007", "trip_GH020007", "trip_GH030007"),
    ],
)
def test_chapters_with_one_creation_time_join(card, day_log, names):
    for name in names:
        write_video(card / f"{name}.MP4", 3, 0)
    write_video(card / "GX010002.MP4", 3, 9)
    first, second = sorted(discover(card, day_log).recordings, key=get_starts)
    assert (get_offsets(first), get_starts(first)) == ([0, 3, 6], [0])
    assert (get_offsets(second), get_starts(second)[0]) == ([0], 9)


@pytest.mark.parametrize(
    ("second_start", "offsets_s"), [(10, [[0, 2]]), (1, [[0], [0]]), (25, [[0], [0]])]
)
def test_files_with_one_timestamp_join_only_if_frames_continue(
    card, day_log, second_start, offsets_s
):
    for name, start in (("part1.mp4", 0), ("part2.mp4", second_start)):
        frames = [np.full((48, 64, 3), 6 * n, np.uint8) for n in range(start, start + 10)]
        write_video(card / name, time_s=0, frames=frames)
    recordings = discover(card, day_log).recordings
    assert list(map(get_offsets, recordings)) == offsets_s
    assert ("another camera's" in str(recordings[-1].messages)) == (len(recordings) == 2)


def test_later_chapter_alone_needs_start(card, day_log):
    path = write_video(card / "GX020001.MP4", 3, 0)
    (failure,) = discover(path, day_log).failures
    assert "is chapter 2" in failure.problem
    assert get_starts(discover_one(path, day_log, start="2026-06-01T14:00:03+02:00")) == [3]


def test_chapter_without_fix_takes_clock_from_next_chapter(card):
    add_gpmf(write_video(card / "GH010001.MP4", 3, 500), range(3), lambda index: False)
    add_gpmf(write_video(card / "GH020001.MP4", 4, 500), range(NOON_S + 3, NOON_S + 7))
    recording = discover_one(card)
    assert (get_offsets(recording), get_starts(recording)) == ([0, 3], [pytest.approx(0, abs=0.01)])


@pytest.mark.parametrize(
    ("durations_s", "stamps_s", "offsets_s"),
    [
        ((10, 10, 4), (0, 10, 20), [0, 10, 20]),
        ((10, 10, 4), (0, 9, 18), [0, 9, 18]),
        ((10, 10, 4), (0, 12, 24), [0, 12, 24]),
        ((10.4, 10.4, 4), (0, 10, 20), [0, 10.4, 20.8]),
        ((20, 20, 4), (20, 40, 44), [0, 20, 40]),
    ],
    ids=["seamless", "overlap", "gap", "rounded", "stamped-at-end"],
)
def test_loop_files_join(card, day_log, durations_s, stamps_s, offsets_s):
    for index, (duration_s, stamp_s) in enumerate(zip(durations_s, stamps_s, strict=True)):
        write_video(card / ("RO" if index == 1 else "") / f"{9 - index}.mp4", duration_s, stamp_s)
    recording = discover_one(card, day_log)
    assert get_offsets(recording) == pytest.approx(offsets_s)
    assert get_starts(recording)[0] == 0


@pytest.mark.parametrize("seed", range(3))
def test_grouping_recovers_drives_in_any_argument_order(card, day_log, seed):
    rng = random.Random(seed)
    expected = []
    time_s = 0
    for _ in range(3):
        starts_s = [time_s + 4 * index for index in range(rng.randint(1, 3))]
        time_s = starts_s[-1] + 4 + rng.randint(7, 20)
        for channel in "FR":
            expected.append(
                [str(write_video(card / f"{s:04}{channel}.mp4", 4, s)) for s in starts_s]
            )
    paths = [path for paths in expected for path in paths]
    discovery = discover_recordings(rng.sample(paths, len(paths)), track_paths=[day_log])
    assert [[file.path for file in each.files] for each in discovery.recordings] == expected


@pytest.mark.parametrize(
    ("front", "rear"),
    [
        ("0001_F.mp4", "0001_R.mp4"),
        ("2026_0601_140000_001F.MP4", "2026_0601_140000_002R.MP4"),
        ("20260601_140000_NF.mp4", "20260601_140000_NR.mp4"),
        ("Front/0001.mp4", "Back/0001.mp4"),
        ("drive-front.mp4", "drive-rear.mp4"),
    ],
)
def test_rear_camera_shares_front_cameras_gps(card, front, rear):
    add_novatek(write_video(card / front, 5, ZONE_S), range(NOON_S, NOON_S + 5))
    write_video(card / rear, 5, ZONE_S, size=(48, 32))
    recordings = {each.camera_hints.mount_yaw_deg: each for each in discover(card).recordings}
    assert (recordings[0].name, recordings[180].name) == (str(card / front), str(card / rear))
    assert get_northing(recordings[180], 3) == pytest.approx(36, abs=1)


@pytest.mark.parametrize(
    ("name", "proxy"),
    [
        ("GX010001.MP4", "GL010001.LRV"),
        ("GOPR0001.MP4", "GOPR0001.LRV"),
        ("260601_120000_001_FH.MP4", "260601_120000_001_FL.MP4"),
        ("drive.mp4", "Proxy/drive.mov"),
    ],
)
def test_proxy_and_thumbnail_are_skipped(card, name, proxy):
    video = write_video(card / name, 3, 0)
    write_video(card / proxy, 3, 0, size=(32, 24))
    thumbnail = write_photo(video.with_suffix(".jpg"))
    discovery = discover(card)
    assert [recording.name for recording in discovery.recordings] == [str(video)]
    assert {path for path, _ in discovery.skipped} == {str(card / proxy), str(thumbnail)}
    assert discover_one(card / proxy).name == str(card / proxy)


def test_copy_is_taken_once_with_its_log(card):
    video = write_video(card / "trip" / "z.mp4", 3, 0)
    write_gpx(video.with_suffix(".GPX"), 0, 3)
    copy = shutil.copy(video, card / "a.mp4")
    discovery = discover_recordings([copy, video, card / "trip" / ".." / "a.mp4"])
    (recording,) = discovery.recordings
    assert recording.track.source == str(video.with_suffix(".GPX"))
    assert discovery.skipped == [(str(copy), f"copy of {video}")]
    assert compute_content_id(copy) == hashlib.sha256(video.read_bytes()).hexdigest()


def test_several_logs_form_one_track(tmp_path, card):
    video = write_video(card / "a.mp4", 6, 0)
    logs = [write_gpx(tmp_path / "logs/1.gpx", -1, 3), write_gpx(tmp_path / "logs/2.gpx", 3, 7)]
    write_gpx(tmp_path / "logs/next-day.gpx", 86_400, 86_405)
    write_bytes(tmp_path / "logs/notes.txt", b"two drives")
    for recording in (
        discover_one(video, *logs),
        discover_one(video, tmp_path / "logs"),
        discover_one(tmp_path),
    ):
        assert recording.track.source == f"{logs[0]}, {logs[1]}"
        assert recording.track.compute_coverage(NOON_S, 6) == 1
        assert recording.messages == ()


def test_card_log_from_another_day_is_a_message(card):
    write_video(card / "a.mp4", 3, 0)
    write_gpx(card / "old.gpx", -200_000, -199_990)
    recording = discover_one(card)
    assert recording.track is None
    assert "Its signs get no position" in recording.messages[0]


def test_broken_files_stop_no_other(card, day_log):
    video = write_video(card / "a.mp4", 3, 0)
    broken = [
        write_bytes(card / "b.mp4", video.read_bytes()[:500]),
        write_bytes(card / "c.jpg", b""),
        write_bytes(card / "d.insv", video.read_bytes()),
        write_video(card / "e.mp4"),
        write_photo(card / "photo.jpg"),
    ]
    broken_log = write_bytes(card.parent / "empty.gpx", b"")
    discovery = discover(card, day_log, broken_log)
    assert [recording.name for recording in discovery.recordings] == [str(video)]
    assert {failure.source for failure in discovery.failures} == set(
        map(str, [*broken, broken_log])
    )
    with pytest.raises(SigntreeError, match="no position"):
        discover(card, broken_log)


@pytest.mark.parametrize("stray_s", [-60, 124, ZONE_S + 50])
def test_stray_clip_is_named_without_an_offset(card, day_log, stray_s):
    for start_s in (0, 30, 60):
        write_video(card / f"{start_s}.mp4", 6, start_s)
    stray = write_video(card / "stray.mp4", 6, stray_s)
    discovery = discover(card, day_log)
    assert [get_starts(recording)[0] for recording in discovery.recordings] == [0, 30, 60]
    (failure,) = discovery.failures
    assert failure.source == str(stray)
    assert "--time-offset" not in str(failure)


@pytest.mark.parametrize(
    ("name", "stamp_s", "options", "log_s", "expected_s"),
    [
        ("a.mp4", 6, {}, (-5, 30), [6, 0]),
        ("a.mp4", 6, {}, (0, 6), [0]),
        ("a.mp4", 0, {}, (-30, 4), [0, -6]),
        ("a.mp4", 0, {}, (-3, 30), [0]),
        ("a.mp4", 6, {"tags": ANDROID}, (-5, 30), [0]),
        ("a.mp4", 6, {"handler": "PittaSoft Video Media Handler"}, (-5, 30), [0]),
        ("VID_20260601_140000.mp4", 6, {}, (-30, 30), [0]),
        ("VID_20260601_140000.mp4", 0, {}, (-30, 30), [0]),
        ("20260601_140000.ts", None, {}, (-30, 30), [0]),
        ("a.mp4", ZONE_S, {}, (-1, 30), [0]),
        ("a.mp4", ZONE_S + 6, {}, (0, 6), [0]),
        ("a.mp4", ZONE_S, {"handler": "GoPro AVC"}, (-1, ZONE_S + 9), [0, ZONE_S]),
        ("a.mp4", ZONE_S, {}, (-1, ZONE_S + 9), [ZONE_S, ZONE_S - 6, 0]),
        ("a.mp4", 0, {"tags": {"comment": "creation_time is written twice"}}, (0, 6), [0]),
        (
            "a.mov",
            20,
            {"tags": {"com.apple.quicktime.creationdate": "2026-06-01T14:00:00+0200"}},
            (-30, 30),
            [0],
        ),
    ],
)
def test_clock_candidates_follow_metadata_and_coverage(
    tmp_path, name, stamp_s, options, log_s, expected_s
):
    video = write_video(tmp_path / name, 6, stamp_s, **options)
    assert get_starts(discover_one(video, write_gpx(tmp_path / "log.gpx", *log_s))) == expected_s


def test_clock_description_states_assumption(tmp_path):
    video = write_video(tmp_path / "a.mp4", 6, ZONE_S + 6)
    (clock,) = discover_one(video, write_gpx(tmp_path / "a.gpx", 0, 6)).clock_candidates
    assert clock.description == "creation_time, taken as the end of the file, in local time (UTC+2)"
    assert not clock.is_exact


def test_tag_that_is_not_utf8_is_ignored(tmp_path, day_log):
    video = write_video(tmp_path / "a.mp4", 3, 0, handler="Kamera XX")
    video.write_bytes(video.read_bytes().replace(b"Kamera XX", b"Kamera \xc4\xff"))
    assert get_starts(discover_one(video, day_log))[0] == 0


@pytest.mark.parametrize(
    ("delay_s", "remedy"),
    [(-10_800, "local time as UTC (+3 h), pass --time-offset -10800"), (400, "offset 398")],
)
def test_log_from_another_time_names_ranges_and_offset(tmp_path, delay_s, remedy):
    video = write_video(tmp_path / "a.mp4", 6, 0)
    log = write_gpx(tmp_path / "log.gpx", delay_s - 2, delay_s + 9)
    discovery = discover(video, log)
    assert discovery.recordings == []
    assert remedy in str(discovery.failures[0])
    assert str(discovery.failures[0]).count("2026-06-01T") == 4
    assert get_starts(discover_one(video, log, time_offset_s=delay_s))[0] == delay_s


def test_unneeded_offset_is_named(tmp_path, day_log):
    (failure,) = discover(
        write_video(tmp_path / "a.mp4", 3, 0), day_log, time_offset_s=7200
    ).failures
    assert failure.remedy == "They fit without --time-offset"


def test_offset_that_corrects_camera_clock_is_not_applied_twice(tmp_path, day_log):
    android = write_video(tmp_path / "a.mp4", 6, 16, tags=ANDROID)
    assert get_starts(discover_one(android, day_log, time_offset_s=-6))[0] == 10
    generic = write_video(tmp_path / "c.mp4", 6, ZONE_S + 10)
    assert get_starts(discover_one(generic, day_log, time_offset_s=-ZONE_S)) == [10]
    gopro = add_gpmf(write_video(tmp_path / "b.mp4", 6, ZONE_S), range(NOON_S, NOON_S + 6))
    for track_paths in ([day_log], []):
        recording = discover_one(gopro, *track_paths, time_offset_s=-ZONE_S)
        assert get_starts(recording)[0] == pytest.approx(0, abs=0.01)


def test_log_overrides_embedded_positions_but_not_their_clock(tmp_path, day_log):
    video = add_gpmf(write_video(tmp_path / "a.mp4", 6, 40), range(NOON_S, NOON_S + 6))
    recording = discover_one(video, day_log)
    assert recording.track.source == str(day_log)
    assert get_starts(recording) == [pytest.approx(0, abs=0.01)]
    discovery = discover(video, write_gpx(tmp_path / "other.gpx", 500, 510))
    assert (len(discovery.failures), discovery.recordings[0].track.source) == (
        1,
        "embedded GPS (GoPro GPMF)",
    )


def test_partial_coverage_names_uncovered_clips(tmp_path, card):
    paths = [write_video(card / f"{index}.mp4", 10, 10 * index) for index in range(3)]
    recording = discover_one(card, write_gpx(tmp_path / "log.gpx", 0, 9))
    assert get_starts(recording)[0] == 0
    assert f"the rest ({paths[1]}, {paths[2]}) gets no position" in recording.messages[0]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"start": "noon"}, "--start: is 'noon'"),
        ({"start": "2026-06-01T12:00Z"}, "is for exactly one video"),
        ({"time_scale": 0}, "--time-scale: is 0"),
        ({"time_offset_s": float("nan")}, "--time-offset: is nan"),
    ],
)
def test_invalid_options_are_refused(card, options, problem):
    write_video(card / "a.mp4", 2, 0)
    write_video(card / "b.mp4", 2, 60)
    with pytest.raises(SigntreeError, match=problem):
        discover(card, **options)


def test_time_lapse_with_ambiguous_rate_needs_time_scale(tmp_path):
    video = write_video(tmp_path / "a.mp4", 0.5, 0, fps=30)
    write_gpx(tmp_path / "a.gpx", -1, 7)
    (failure,) = discover(video).failures
    assert "--time-scale" in failure.remedy
    assert discover_one(video, time_scale=10).duration_s == 5


def test_time_lapse_rate_comes_from_length_of_long_log(tmp_path):
    video = write_video(tmp_path / "a.mp4", 5, 0, fps=30)
    write_gpx(tmp_path / "a.gpx", -1, 152)
    assert discover_one(video).time_scale == 30


def test_silent_video_whose_log_fits_no_rate_is_real_time(tmp_path):
    video = write_video(tmp_path / "a.mp4", 5, 0, fps=30)
    write_gpx(tmp_path / "a.gpx", -1, 400)
    assert discover_one(video).time_scale == 1


def test_video_with_sound_and_long_log_is_real_time(tmp_path):
    video = write_video(tmp_path / "a.mp4", 1, 0, fps=30, audio=True)
    write_gpx(tmp_path / "a.gpx", -1, 150)
    assert discover_one(add_gopro_settings(video, RATE="2_1SEC")).time_scale == 1


def test_time_lapse_rate_comes_from_metadata(tmp_path, day_log):
    tags = ANDROID | {"com.android.capture.fps": "3.0"}
    recording = discover_one(write_video(tmp_path / "a.mp4", 1, 10, fps=30, tags=tags), day_log)
    assert (recording.time_scale, get_starts(recording)) == (10, [0])
    for rate, expected in {"5X": 5, "2_1SEC": 15}.items():
        video = add_gopro_settings(write_video(tmp_path / "b.mp4", 1, 0, fps=30), RATE=rate)
        assert discover_one(video, day_log).time_scale == expected
    video = add_gopro_settings(write_video(tmp_path / "c.mp4", 1, 0, fps=30), RATE="AUTO")
    assert "--time-scale" in discover(video, day_log).failures[0].remedy


@pytest.mark.parametrize(
    ("size", "settings", "projection", "focal_length"),
    [
        ((64, 48), {}, None, None),
        ((64, 32), {}, "equirectangular", None),
        ((64, 32), {"PRJT": "FSFB"}, None, None),
        ((64, 48), {"VFOV": "L", "ZFOV": 90.0}, "pinhole", 0.5),
        ((64, 48), {"VFOV": "W", "ZFOV": 114.59}, "fisheye", 0.5),
    ],
)
def test_camera_hints_follow_metadata(tmp_path, size, settings, projection, focal_length):
    video = add_gopro_settings(write_video(tmp_path / "a.mp4", size=size), **settings)
    hints = discover_one(video).camera_hints
    assert hints.projection == projection
    assert hints.focal_length_diagonals == pytest.approx(focal_length, abs=1e-3)


def test_spherical_metadata_marks_video_of_any_shape(tmp_path):
    xml = b"<GSpherical:ProjectionType>equirectangular</GSpherical:ProjectionType>"
    track = encode_box(b"trak", encode_box(b"uuid", bytes(16), xml))
    video = extend_movie_box(write_video(tmp_path / "a.mp4"), lambda _: track)
    assert discover_one(video).camera_hints.projection == "equirectangular"
