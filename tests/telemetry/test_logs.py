import re

import numpy as np
import pytest
from camera_files import (
    NOON_S,
    SPEED_MPS,
    encode_fit,
    encode_gpmf,
    format_gpx,
    format_rmc,
    get_position,
    write_bytes,
    write_gpx,
)

from signtree import SigntreeError
from signtree.core.timestamps import parse_timestamp
from signtree.telemetry import logs
from signtree.telemetry.logs import LogCollection, is_log, read_log
from signtree.telemetry.track import Fix, build_track

TIMESTAMPS_S = list(range(NOON_S, NOON_S + 5))
GPX = format_gpx(TIMESTAMPS_S)
SENTENCES = [format_rmc(timestamp_s) for timestamp_s in TIMESTAMPS_S]
INVALID_POINTS = (
    '<trkpt lat="" lon=""><time>2026-06-01T11:59:56Z</time></trkpt>'
    '<trkpt lat="0" lon="0"><time>2026-06-01T11:59:57Z</time></trkpt>'
    '<trkpt lat="95" lon="1"><time>2026-06-01T11:59:58Z</time></trkpt>'
    '<trkpt lat="1" lon="1"><time>2026-06-01T11:59:59Z</time><fix>none</fix></trkpt>'
    '<trkpt lat="1" lon="1"><time>soon</time></trkpt><trkpt lat="1" lon="1"/>'
)
INVALID_SENTENCES = [
    "@Camera log",
    format_rmc(NOON_S - 1, "V"),
    format_rmc(NOON_S - 2).replace(",505", ",515"),
    "$GPRMC,115957,A,,N,01000.0,E,0,0,010626,,",
    "$GPRMC,1200",
]
LOGS = {
    "gpx": GPX.encode(),
    "gpx-bom-and-blank-line": f"\ufeff\n{GPX}".encode(),
    "gpx-utf-16": GPX.replace("UTF-8", "UTF-16").encode("utf-16"),
    "gpx-latin-1": GPX.replace("UTF-8", "ISO-8859-1").replace("Drive", "Straße").encode("latin-1"),
    "gpx-misdeclared": GPX.replace("Drive", "Straße").encode("latin-1"),
    "gpx-prefix": re.sub(r"<(/?)(?=\w)", r"<\1g:", GPX).replace("xmlns", "xmlns:g").encode(),
    "gpx-invalid-points": GPX.replace("<trkseg>", f"<trkseg>{INVALID_POINTS}").encode(),
    "gpx-decimal-comma": GPX.replace('"51.', '"51,').encode(),
    "gpx-zone": GPX.replace("T12", "T09").replace("Z<", "-03:00<").encode(),
    "gpx-unordered": format_gpx([*reversed(TIMESTAMPS_S), NOON_S]).encode(),
    "nmea": "\r\n".join([*INVALID_SENTENCES, *SENTENCES]).encode(),
    "nmea-cr": "\r".join(SENTENCES).encode(),
    "nmea-no-checksum": "\n".join(sentence[:-3] for sentence in SENTENCES).encode(),
    "nmea-dashcam": "\n".join(f"[1780315200000]{each}" for each in SENTENCES).encode(),
    "nmea-gnss-logger": "\n".join(f"NMEA,{each},1780315200000" for each in SENTENCES).encode(),
    "fit": encode_fit(TIMESTAMPS_S),
    "gpmf": b"".join(encode_gpmf(each, sample_count=1) for each in TIMESTAMPS_S),
}


def assert_on_route(track, timestamps_s):
    assert track.timestamps_s == pytest.approx(timestamps_s, abs=1e-3, rel=0)
    expected = np.array([get_position(timestamp_s) for timestamp_s in timestamps_s])
    assert track.lon_lat == pytest.approx(expected, abs=2e-7, rel=0)


@pytest.mark.parametrize("name", LOGS)
def test_read_log_selects_format_by_content(tmp_path, name):
    log = read_log(write_bytes(tmp_path / "track.log", LOGS[name]))
    assert_on_route(log.track, TIMESTAMPS_S)
    assert log.messages == ()


@pytest.mark.parametrize("name", ["nmea", "fit", "gpmf"])
def test_read_log_converts_speed_to_meters_per_second(tmp_path, name):
    track = read_log(write_bytes(tmp_path / "a", LOGS[name])).track
    assert track.speeds_mps == pytest.approx(SPEED_MPS, abs=0.01)


def test_read_log_signs_southern_and_western_positions(tmp_path):
    path = write_bytes(tmp_path / "a.nmea", format_rmc(NOON_S, lon_lat=(-58.5, -34.25)).encode())
    assert read_log(path).track.lon_lat.tolist() == [[-58.5, -34.25]]


@pytest.mark.parametrize(("name", "byte_count"), [("gpx", 50), ("fit", 10)])
def test_truncated_log_keeps_complete_points_and_reports_it(tmp_path, name, byte_count):
    log = read_log(write_bytes(tmp_path / "a", LOGS[name][:-byte_count]))
    assert_on_route(log.track, TIMESTAMPS_S[:-1])
    assert "only the 4 fixes before the error are used" in log.messages[0]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (GPX[:150], "not valid GPX"),
        (GPX.replace("time>", "x>"), "no position"),
        ("", "no position"),
        ("\n".join(INVALID_SENTENCES), "no position"),
    ],
)
def test_log_without_timed_fixes_is_refused(tmp_path, content, problem):
    with pytest.raises(SigntreeError, match=problem):
        read_log(write_bytes(tmp_path / "a.gpx", content.encode()))


def test_missing_and_oversized_logs_are_refused(tmp_path, monkeypatch):
    with pytest.raises(SigntreeError, match="no such file"):
        read_log(tmp_path / "a.gpx")
    monkeypatch.setattr(logs, "MAX_LOG_BYTES", 100)
    with pytest.raises(SigntreeError, match="is over 100 bytes"):
        read_log(write_gpx(tmp_path / "a.gpx", 0, 5))


def test_text_file_is_log_only_if_it_holds_sentences(tmp_path):
    assert is_log(str(write_bytes(tmp_path / "a.txt", LOGS["nmea-gnss-logger"])))
    assert not is_log(str(write_bytes(tmp_path / "b.txt", b"firmware 1.0")))


def test_overlapping_logs_do_not_interleave(tmp_path):
    def locate_east(timestamp_s):
        return 10.0001, get_position(timestamp_s)[1]

    second = format_gpx(np.arange(NOON_S + 5.5, NOON_S + 13), locate_east)
    paths = [write_gpx(tmp_path / "a.gpx", 0, 10), write_bytes(tmp_path / "b.gpx", second.encode())]
    for ordered in (paths, paths[::-1]):
        track = LogCollection([read_log(path) for path in ordered]).track
        assert (track.timestamps_s - NOON_S).tolist() == [*range(11), 10.5, 11.5, 12.5]


def test_coverage_excludes_tunnel_and_includes_stop():
    rows = [(0, 8, 49), (1, 8, 49.0001), (60, 8, 49.01), (200, 8, 49.01)]
    track = build_track([Fix(*row) for row in rows], "log")
    is_covered = track.is_covered(np.array([-5, 0.5, 1, 30, 60, 100, 205]))
    assert is_covered.tolist() == [False, True, True, False, True, True, False]


@pytest.mark.parametrize(
    "text",
    [
        "2026-06-01T12:00:00.000000Z",
        "2026:06:01 14:00:00+02:00",
        "2026-06-01t08:30-0330",
        "2026/06/01 12:00",
    ],
)
def test_parse_timestamp_reads_cameras_spellings(text):
    assert parse_timestamp(text) == NOON_S
    assert (
        parse_timestamp(text.replace("-06", "-13").replace(":06", ":13").replace("/06", "/13"))
        is None
    )
