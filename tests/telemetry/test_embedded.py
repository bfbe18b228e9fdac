import builtins
import io
import random
import struct
from functools import partial

import av.stream
import camera_files
import numpy as np
import pytest
from camera_files import (
    NOON_S,
    SPEED_MPS,
    ZONE_S,
    add_gpmf,
    add_track,
    add_transport_stream_data,
    get_northing,
    get_position,
    to_datetime,
    write_subrip,
    write_video,
)

from signtree.surveying.recordings import discover_recordings
from signtree.telemetry.embedded import read_embedded_telemetry
from signtree.telemetry.extractors import SourceFile

TIMESTAMPS_S = range(NOON_S, NOON_S + 8)


def add_novatek_packets(path, timestamps_s, has_fix=lambda index: True):
    records = [camera_files.encode_novatek(t, has_fix(i)) for i, t in enumerate(timestamps_s)]
    return add_transport_stream_data(path, records)


def add_ligo_packets(path, timestamps_s, has_fix=lambda index: True):
    def encode(index, timestamp_s):
        longitude, latitude = get_position(timestamp_s)
        north, east = ("N", "E") if has_fix(index) else ("?", "?")
        text = (
            f"{to_datetime(timestamp_s + ZONE_S):%Y/%m/%d %H:%M:%S} "
            f"{north}:{latitude:.6f} {east}:{longitude:.6f} 23.3 km/h A:0.0"
        )
        # Control byte 0 passes one byte through.
        packed = b"".join(bytes([0, character]) for character in text.encode())
        return b"LIGOGPSINFO".ljust(20, b"\0") + b"####" + struct.pack("<I", len(packed)) + packed

    return add_transport_stream_data(path, [encode(*pair) for pair in enumerate(timestamps_s)])


WRITERS = {
    "gps5.mp4": add_gpmf,
    "gps9.mp4": partial(add_gpmf, key=b"GPS9"),
    "camm.mp4": camera_files.add_camm,
    "camm-unix-epoch.mp4": partial(camera_files.add_camm, epoch_s=0),
    "blackvue.mp4": camera_files.add_blackvue,
    "novatek.mp4": camera_files.add_novatek,
    "novatek-short-header.mp4": partial(camera_files.add_novatek, padding=4),
    "novatek.ts": add_novatek_packets,
    "ligo.ts": add_ligo_packets,
    "thinkware.mp4": camera_files.add_rmc_subtitles,
}


def discover_one(path, **options):
    discovery = discover_recordings([path], **options)
    assert discovery.failures == []
    (recording,) = discovery.recordings
    return recording


@pytest.mark.parametrize("name", WRITERS)
def test_embedded_gps_gives_track_and_overrides_camera_clock(tmp_path, name):
    path = write_video(tmp_path / name, 8, ZONE_S + 40)
    recording = discover_one(WRITERS[name](path, TIMESTAMPS_S, lambda index: index >= 2))
    (clock,) = recording.clock_candidates
    assert clock.is_exact
    assert clock.start_utc_s == pytest.approx(NOON_S, abs=0.01, rel=0)
    assert recording.track.start_s == pytest.approx(NOON_S + 2, abs=0.01, rel=0)
    assert recording.track.lon_lat[0] == pytest.approx(get_position(NOON_S + 2), abs=1e-5, rel=0)
    assert get_northing(recording, 5.5) == pytest.approx(5.5 * SPEED_MPS, abs=1)
    assert "has a GPS fix for" in recording.messages[0]


@pytest.mark.parametrize("name", WRITERS)
def test_receiver_without_fix_gives_no_track(tmp_path, name):
    path = WRITERS[name](write_video(tmp_path / name, 8, 0), TIMESTAMPS_S, lambda index: False)
    recording = discover_one(path)
    assert recording.track is None
    assert "has no track" in recording.messages[0]


@pytest.mark.parametrize("name", WRITERS)
def test_corrupt_telemetry_raises_nothing(tmp_path, name):
    video = write_video(tmp_path / name, 8, 0)
    video_bytes = video.read_bytes()
    content = WRITERS[name](video, TIMESTAMPS_S).read_bytes()
    pairs = enumerate(zip(video_bytes, content, strict=False))
    first_added = next((index for index, (a, b) in pairs if a != b), len(video_bytes))
    for seed in range(15):
        rng = random.Random(seed)
        changed = bytearray(content)
        for _ in range(rng.choice([3, 30])):
            changed[rng.randrange(first_added, len(content))] = rng.choice([0, 127, 255])
        video.write_bytes(changed)
        discovery = discover_recordings([video])
        assert len(discovery.recordings) + len(discovery.failures) == 1


def test_novatek_signs_southern_and_western_positions(tmp_path):
    path = write_video(tmp_path / "a.mp4", 8)
    camera_files.add_novatek(path, TIMESTAMPS_S, lon_lat=(-58.5, -34.25))
    assert discover_one(path).track.lon_lat[0].tolist() == [-58.5, -34.25]


def test_camm_without_dates_is_matched_by_frame(tmp_path):
    samples = [struct.pack("<2H3d", 0, 5, *get_position(t)[::-1], 0) for t in TIMESTAMPS_S]
    recording = discover_one(add_track(write_video(tmp_path / "a.mp4", 8), b"camm", samples))
    assert not recording.has_timestamps
    assert get_northing(recording, 3) == pytest.approx(36, abs=0.1)


@pytest.mark.parametrize(
    "template",
    [
        '<font size="28">FrameCnt: 1\n{time}.000\n[latitude: {lat}] [longitude: {lon}]</font>',
        "{time},000,000\n[iso : 100] [latitude : {lat}] [longtitude : {lon}] [altitude: 7.1]",
        "HOME(1.0000,2.0000) {time}\nGPS({lon},{lat},19) BAROMETER:20.1",
        "{time}\nGPS({lat},{lon},0.0M) BAROMETER:0.3M",
        "F/2.8, SS 30.15, GPS ({lon}, {lat}, 17), D 221.21m, H.S n/a",
        "{time} Lat:{lat} Lon:{lon} 43km/h",
        "$G:{time}-S{south}-W{west}-S43",
        "{time} {south}°S, {west}°W 43KM/H",
    ],
)
@pytest.mark.parametrize("is_embedded", [False, True])
def test_subtitle_styles_give_position_and_local_time(tmp_path, template, is_embedded):
    texts = [
        template.format(
            time=f"2026-06-01 09:00:0{second}",
            lat=f"-34.250{second}",
            lon="-58.5000",
            south=f"34.250{second}",
            west="58.5000",
        )
        for second in range(4)
    ]
    path = write_video(tmp_path / "a.mp4", 4, None if "{time}" in template else 0)
    if is_embedded:
        add_track(path, b"tx3g", [text.encode() for text in texts])
    else:
        write_subrip(tmp_path / "a.SRT", texts)
    track = discover_one(path).track
    assert track.timestamps_s.tolist() == list(range(NOON_S, NOON_S + 4))
    assert track.lon_lat[3].tolist() == [-58.5, -34.2503]


def test_subtitles_repeated_per_frame_give_one_fix_per_position(tmp_path):
    texts = [f"[latitude: 51.000{frame // 5}] [longitude: 10.0000]" for frame in range(20)]
    write_subrip(tmp_path / "a.srt", texts, interval_s=0.1)
    track = discover_one(write_video(tmp_path / "a.mp4", 2, 0)).track
    assert (track.timestamps_s - NOON_S).tolist() == [0, 0.5, 1, 1.5]


def test_ordinary_subtitles_give_no_track(tmp_path):
    write_subrip(tmp_path / "a.srt", ["Turn left in 1.500 m", "at the 50 sign"])
    assert discover_one(write_video(tmp_path / "a.mp4", 2, 0)).track is None


@pytest.mark.parametrize("key", [b"GPS5", b"GPS9"])
def test_time_lapse_rate_comes_from_embedded_gps(tmp_path, key):
    samples = [camera_files.encode_gpmf(NOON_S + 10 * i, key, span_s=10) for i in range(6)]
    recording = discover_one(add_track(write_video(tmp_path / "a.mp4", 6), b"gpmd", samples))
    assert (recording.time_scale, recording.duration_s) == (10, 60)
    assert get_northing(recording, 25) == pytest.approx(300, abs=1)


def test_fixes_stay_with_their_frames_at_variable_rate(tmp_path):
    seconds = [0, 10, 20, 30, 32, 34, 44, 54, 64]
    path = camera_files.add_camm(write_video(tmp_path / "a.mp4", 9), [NOON_S + s for s in seconds])
    recording = discover_one(path)
    for media_time_s, second in enumerate(seconds):
        northing_m = get_northing(recording, media_time_s * recording.time_scale)
        assert northing_m == pytest.approx(second * SPEED_MPS, abs=1)


@pytest.mark.skipif(not hasattr(av.stream, "Discard"), reason="PyAV is older than 17.1")
def test_reading_telemetry_skips_video_samples(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", 8)
    frames = np.random.default_rng(0).bytes(1_000_000)
    add_gpmf(add_track(path, b"junk", [frames] * 8), TIMESTAMPS_S)
    byte_counts = []

    class CountingFile(io.FileIO):
        def read(self, size=-1):
            content = super().read(size)
            byte_counts.append(len(content))
            return content

    with monkeypatch.context() as patch:
        patch.setattr(builtins, "open", lambda name, mode: CountingFile(name))
        telemetry = read_embedded_telemetry(SourceFile(str(path)))
    assert len(telemetry.fixes) == 80
    assert 0 < sum(byte_counts) < 4_000_000
