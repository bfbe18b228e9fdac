import shutil
import subprocess
import sys

import numpy as np
import pytest
from camera_files import (
    NOON_S,
    ZONE_S,
    build_exif,
    get_northing,
    get_position,
    write_gpx,
    write_heic,
    write_photo,
    write_video,
)
from PIL import ExifTags
from PIL.TiffImagePlugin import IFDRational

from signtree.surveying.recordings import compute_content_id, discover_recordings

GPS = ExifTags.GPS


def locate(time_s):
    return get_position(NOON_S + time_s)


def discover_one(path, **options):
    discovery = discover_recordings([path], **options)
    assert discovery.failures == []
    (recording,) = discovery.recordings
    return recording


def get_paths(recording):
    return [file.path for file in recording.files]


def test_photos_are_ordered_by_time_and_split_at_pauses(tmp_path):
    for index, time_s in enumerate([0, 0, 1, 11, 22]):
        write_photo(tmp_path / f"{9 - time_s % 10}-{index}.jpg", time_s, locate(time_s))
    runs = discover_recordings([tmp_path]).recordings
    offsets_s = sorted([file.offset_s for file in run.files] for run in runs)
    assert offsets_s == [[0], [0, 0.5, 1, 11]]


def test_photos_without_times_are_ordered_by_name(tmp_path):
    paths = [str(write_photo(tmp_path / f"{n}.jpg", None, locate(n))) for n in range(8, 12)]
    recording = discover_one(tmp_path)
    assert get_paths(recording) == paths
    assert not recording.has_timestamps
    northings_m = [get_northing(recording, file.offset_s) for file in recording.files]
    assert northings_m == pytest.approx([96, 108, 120, 132], abs=0.1)


@pytest.mark.parametrize(
    "exif",
    [
        {"tags": {ExifTags.Base.OffsetTimeOriginal: "-03:00"}},
        {"gps_tags": {GPS.GPSDateStamp: "2026:06:01", GPS.GPSTimeStamp: (11, 59, 57)}},
    ],
)
def test_local_time_and_southern_position_are_converted(tmp_path, exif):
    track = discover_one(write_photo(tmp_path / "a.jpg", -3 * 3600, (-58.5, -34.25), **exif)).track
    assert [track.start_s, *track.lon_lat[0]] == [NOON_S, -58.5, -34.25]


def test_photo_without_fix_takes_zone_of_its_neighbors(tmp_path):
    for n in (0, 2):
        gps_tags = {GPS.GPSDateStamp: "2026:06:01", GPS.GPSTimeStamp: (12, 0, n)}
        write_photo(tmp_path / f"{n}.jpg", ZONE_S + n, locate(n), gps_tags=gps_tags)
    write_photo(tmp_path / "1.jpg", ZONE_S + 1)
    recording = discover_one(tmp_path)
    assert [file.offset_s for file in recording.files] == [0, 1, 2]
    assert recording.clock_candidates[0].start_utc_s == NOON_S


@pytest.mark.parametrize("angle", [None, (0, 0, 0), (IFDRational(0, 0),) * 3])
def test_empty_geotag_gives_no_track(tmp_path, angle):
    gps_tags = {1: "N", 2: angle, 3: "E", 4: angle} if angle else {0: b"\2\2\0\0"}
    recording = discover_one(write_photo(tmp_path / "a.jpg", 0, gps_tags=gps_tags))
    assert recording.track is None
    assert "has no position" in recording.messages[0]


def test_magnetic_direction_is_corrected_by_declination(tmp_path):
    # In Seattle, magnetic north is 15 degrees east of true north.
    for index, reference in enumerate("TM"):
        gps_tags = {GPS.GPSImgDirection: 350, GPS.GPSImgDirectionRef: reference}
        write_photo(tmp_path / f"{index}.jpg", index, (-122.3, 47.6), gps_tags=gps_tags)
    write_photo(tmp_path / "2.jpg", 2)
    compass_deg = discover_one(tmp_path).compass_deg
    assert compass_deg == pytest.approx([350, 5, np.nan], abs=0.5, nan_ok=True)


def test_stuck_position_is_replaced_by_card_log(tmp_path):
    for time_s in range(4):
        write_photo(tmp_path / f"{time_s}.jpg", time_s, locate(0))
    assert discover_one(tmp_path).track.source == "EXIF geotags"
    write_gpx(tmp_path / "day.gpx", 0, 5)
    assert get_northing(discover_one(tmp_path), 3) == pytest.approx(36, abs=0.1)


@pytest.mark.parametrize("stray_s", [-60, None])
def test_stray_photo_is_named_and_stops_no_other(tmp_path, stray_s):
    stray = write_photo(tmp_path / "p/0.jpg", stray_s)
    paths = [str(write_photo(tmp_path / f"p/{n}.jpg", n)) for n in (1, 2, 3)]
    log = write_gpx(tmp_path / "day.gpx", 0, 9)
    discovery = discover_recordings([tmp_path / "p"], track_paths=[log])
    assert list(map(get_paths, discovery.recordings)) == [paths]
    assert [failure.source for failure in discovery.failures] == [str(stray)]
    assert "--time-offset" not in discovery.failures[0].remedy


@pytest.mark.parametrize(("has_geotags", "log_end_s"), [(False, 9), (True, ZONE_S + 9)])
def test_local_exif_time_takes_zone_from_position(tmp_path, has_geotags, log_end_s):
    for n in range(3):
        write_photo(tmp_path / f"p/{n}.jpg", ZONE_S + n, locate(n) if has_geotags else None)
    log = write_gpx(tmp_path / "day.gpx", 0, log_end_s)
    (clock,) = discover_one(tmp_path / "p", track_paths=[log]).clock_candidates
    assert clock.start_utc_s == NOON_S


@pytest.mark.parametrize(
    ("pattern", "has_exif"),
    [
        ("{}-thumb.jpg", True),
        ("thumb_{}.jpg", False),
        ("thumbnails/{}.jpg", False),
        ("resized/{}.png", False),
        ("export{}.jpg", True),
    ],
)
def test_thumbnails_are_skipped(tmp_path, pattern, has_exif):
    paths = [str(write_photo(tmp_path / f"{n}.jpg", n, locate(n), seed=n)) for n in range(3)]
    for n in range(3):
        tags = (n, locate(n)) if has_exif else ()
        write_photo(tmp_path / pattern.format(n), *tags, size=(48, 32), seed=n)
    discovery = discover_recordings([tmp_path])
    assert list(map(get_paths, discovery.recordings)) == [paths]
    assert [reason for _, reason in discovery.skipped] == [f"thumbnail of {p}" for p in paths]


def test_smaller_photo_of_another_scene_is_kept(tmp_path):
    write_photo(tmp_path / "one/1.jpg", 0, locate(0), seed=1)
    write_photo(tmp_path / "two/1.jpg", 0, locate(0), seed=2, size=(48, 32))
    write_photo(tmp_path / "small/1.jpg", 500, locate(500), seed=3, size=(48, 32))
    assert len(discover_recordings([tmp_path]).recordings) == 3


def test_copy_with_geotag_is_preferred(tmp_path):
    write_photo(tmp_path / "a.jpg", 0, seed=1)
    geotagged = write_photo(tmp_path / "tagged/a.jpg", 0, locate(0), seed=1)
    shutil.copy(geotagged, tmp_path / "tagged/a (copy).jpg")
    assert get_paths(discover_one(tmp_path)) == [str(geotagged)]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_content_id_ignores_exif_but_not_pixels(tmp_path, suffix):
    ids = [
        compute_content_id(write_photo(tmp_path / f"a{suffix}", time_s, locate(time_s), seed=seed))
        for time_s, seed in [(0, 1), (50, 1), (0, 2)]
    ]
    assert ids[0] == ids[1] != ids[2]


def test_live_photo_clip_is_skipped(tmp_path):
    photo = write_photo(tmp_path / "IMG_0001.JPG", 0, locate(0), size=(800, 600))
    tags = {"com.apple.quicktime.content.identifier": "1"}
    write_video(tmp_path / "IMG_0001.MOV", 3, 0, tags=tags)
    assert discover_one(tmp_path).name == str(photo)


def test_heic_photo_gives_geotag(tmp_path):
    pixels = np.full((64, 96, 3), 128, np.uint8)
    track = discover_one(write_heic(tmp_path / "a.HEIC", pixels, build_exif(0, (10, 51)))).track
    assert [track.start_s, *track.lon_lat[0]] == [NOON_S, 10, 51]


PANORAMA = b'<rdf:Description GPano:ProjectionType="equirectangular" %b/>'
CROP = b'GPano:CroppedAreaImageWidthPixels="96" GPano:FullPanoWidthPixels="400"'


@pytest.mark.parametrize(
    ("size", "xmp", "focal_length_mm", "projection", "focal_length"),
    [
        ((96, 64), b"", 26, None, 0.6),
        ((96, 48), b"", 26, None, 0.6),
        ((96, 48), b"", 0, "equirectangular", None),
        ((96, 40), PANORAMA % b"", 26, "equirectangular", None),
        ((96, 48), PANORAMA % CROP, 0, None, None),
    ],
)
def test_camera_hints_follow_metadata(
    tmp_path, size, xmp, focal_length_mm, projection, focal_length
):
    tags = {ExifTags.Base.FocalLengthIn35mmFilm: focal_length_mm}
    hints = discover_one(
        write_photo(tmp_path / "a.jpg", size=size, xmp=xmp, tags=tags)
    ).camera_hints
    assert hints.projection == projection
    assert hints.focal_length_diagonals == pytest.approx(focal_length, abs=0.01)


def test_geotagged_photos_need_no_video_extra(tmp_path):
    write_photo(tmp_path / "a.jpg", 0, locate(0))
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['av', 'fitdecode', 'pi_heif', 'pynmea2', 'tzfpy']))\n"
        "from signtree.surveying.recordings import discover_recordings\n"
        "assert discover_recordings(sys.argv[1:]).recordings[0].track"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
