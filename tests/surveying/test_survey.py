import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from factories import load_example_template, render_street
from PIL import ExifTags, Image, ImageDraw
from PIL.TiffImagePlugin import IFDRational
from road import FIELD_OF_VIEW, ORIGIN, RoadSign, save_geotagged, write_gpx

import signtree
from signtree import SigntreeError
from signtree.datasets.source import read_dataset
from signtree.geometry.geodesy import lon_lat_to_enu, wrap_degrees

POSITION_FIELDS = ("longitude", "latitude", "uncertainty", "facing")
CAMERA = signtree.Camera(field_of_view=FIELD_OF_VIEW)


def read_signs(path):
    with signtree.Inventory(path) as inventory:
        return list(inventory)


def count_observations(path):
    if not path.exists() or not path.stat().st_size:
        return 0
    with closing(sqlite3.connect(path, timeout=30)) as connection:
        return connection.execute("SELECT count(*) FROM observations").fetchone()[0]


def assert_mapped(signs, road_signs, tolerance_m):
    assert sorted(sign.label for sign in signs) == sorted(
        road_sign.label for road_sign in road_signs
    )
    for road_sign in road_signs:
        lon_lat = np.array([(s.longitude, s.latitude) for s in signs if s.label == road_sign.label])
        assert (
            np.linalg.norm(lon_lat_to_enu(lon_lat, ORIGIN) - road_sign.point_m, axis=1).min()
            < tolerance_m
        )


def test_each_sign_gets_one_record_at_its_position(drive, inventory):
    signs = list(inventory)
    assert_mapped(signs, drive.signs, tolerance_m=1.5)
    assert {(s.position_method, s.passes, s.moving, s.plate_below) for s in signs} == {
        ("triangulated", 1, False, False)
    }
    assert all(abs(wrap_degrees(sign.facing - 185)) < 25 for sign in signs)
    assert (signs[0].time[:18], signs[0].source) == ("2023-11-14T22:13:2", "drive.mp4")


def test_uncertainty_includes_clock_resolution_unless_start_is_given(drive, drive_video, inventory):
    # A creation time in whole seconds has a standard error of 0.29 s.
    expected_m = np.hypot(3, 0.29 * drive.speed_mps)
    assert all(expected_m <= sign.uncertainty < expected_m + 1 for sign in inventory)
    signtree.survey(drive_video, inventory.path, camera=CAMERA, start="2023-11-14T22:13:20Z")
    assert all(3 <= sign.uncertainty < 5 for sign in inventory)


def test_unknown_field_of_view_is_estimated(drive, drive_video, tmp_path):
    assert_mapped(
        read_signs(signtree.survey(drive_video, tmp_path / "a.db").path), drive.signs, 2.5
    )


def test_photos_of_second_drive_join_the_videos_signs(drive, inventory, tmp_path):
    second_drive = replace(
        drive,
        start_utc_s=drive.start_utc_s + 86_400,
        speed_mps=11,
        gps_drift_m=3,
        frame_rate_hz=3,
        seed=4,
    )
    for second, photo in second_drive.render_frames():
        (lon_lat,) = second_drive.get_fixes(np.array([second]))
        # The names sort against the order of time.
        name = tmp_path / "photos" / f"{9999 - round(second * 10)}.jpg"
        save_geotagged(photo, name, second_drive.start_utc_s + second, lon_lat, FIELD_OF_VIEW)
    assert_mapped(read_signs(signtree.survey(name.parent, tmp_path / "a.db").path), drive.signs, 7)
    signtree.survey(name.parent, inventory.path)
    assert_mapped(list(inventory), drive.signs, tolerance_m=4)
    assert {sign.passes for sign in inventory} == {2}


def test_stickers_and_plates_are_flagged(command, drive, tmp_path):
    plate = Image.new("RGBA", (60, 33), "white")
    ImageDraw.Draw(plate).rectangle((0, 0, 59, 32), outline="black", width=2)
    ImageDraw.Draw(plate).text((8, 6), "7-18 h", "black", font_size=16)
    road_signs = [
        RoadSign(
            load_example_template("no-entry"), "17", 9, 0.5, 0, height_m=0.5, is_on_vehicle=True
        ),
        RoadSign(load_example_template("keep-right"), "38", 40, 3, 1.5),
        RoadSign(plate, "", 40, 3, 0.93, height_m=0.38),
    ]
    video = replace(drive, signs=road_signs, length_m=45).write_video(tmp_path / "a.mp4")
    signs = read_signs(signtree.survey(video, tmp_path / "a.db", camera=CAMERA).path)
    flags = {s.label: (s.moving, s.on_map, s.plate_below) for s in signs if s.label}
    assert flags == {"17": (True, False, False), "38": (False, True, True)}
    for name, is_listed in {"a.geojson": False, "a.osm": False, "a.csv": True}.items():
        assert command("export", tmp_path / "a.db", "--out", tmp_path / name).status == 0
        assert ("DE:267" in (tmp_path / name).read_text()) == is_listed


def test_reviews_survive_renamed_copy_and_other_model(drive_video, inventory, tmp_path):
    ids = {sign.label: sign.id for sign in inventory}
    inventory.relabel(ids["13"], "DE:206")
    inventory.delete(ids["38"])
    inventory.confirm(ids["314"])
    before = list(inventory)
    for suffix in (".mp4", ".gpx"):
        shutil.copy(drive_video.with_suffix(suffix), tmp_path / f"renamed{suffix}")
    signtree.survey(tmp_path / "renamed.mp4", inventory.path, camera=CAMERA)
    assert list(inventory) == before
    signtree.survey(drive_video, inventory.path, camera=CAMERA, model="gtsrb")
    for old in (sign for sign in before if sign.review):
        new = inventory.sign(old.id)
        # Positions are recomputed from the other model's boxes; all else stays.
        assert replace(new, **{name: getattr(old, name) for name in POSITION_FIELDS}) == old
        assert (new.longitude, new.latitude) == pytest.approx(
            (old.longitude, old.latitude), abs=5e-6
        )
    assert [(s.label, s.passes) for s in inventory if not s.review] == [("17", 1)] * 2
    assert [inventory.undo().label for _ in range(3)] == ["314", "38", "13"]
    assert (inventory.undo(), inventory.counts()) == (None, {"unreviewed": 5})


@pytest.mark.parametrize("seed", range(2))
def test_interrupted_survey_resumes_to_same_inventory(drive_video, inventory, tmp_path, seed):
    for fraction in np.sort(np.random.default_rng(seed).uniform(0.1, 0.95, 5)):

        def interrupt(progress, fraction=fraction):
            if progress.fraction > fraction:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            signtree.survey(drive_video, tmp_path / "a.db", camera=CAMERA, on_progress=interrupt)
    signtree.survey(drive_video, tmp_path / "a.db", camera=CAMERA)
    assert read_signs(tmp_path / "a.db") == list(inventory)


def test_killed_survey_resumes_to_same_inventory(drive_video, inventory, tmp_path):
    out, camera = tmp_path / "a.db", tmp_path / "camera.json"
    camera.write_text(f'{{"field_of_view": {FIELD_OF_VIEW}}}')
    arguments = ["survey", drive_video, "--out", out, "--camera", camera]
    with subprocess.Popen([sys.executable, "-m", "signtree", *arguments]) as process:
        while process.poll() is None and not count_observations(out):
            time.sleep(0.01)
        process.kill()
    assert count_observations(out) > 0
    signtree.survey(drive_video, out, camera=camera)
    assert read_signs(out) == list(inventory)


@pytest.mark.parametrize(
    ("log_offset_s", "expected_remedy"),
    [(-7200, "local time as UTC (+2 h), pass --time-offset -7200"), (400, "offset 398")],
)
def test_log_from_other_time_is_rejected_with_fitting_offset(
    command, drive, drive_video, tmp_path, log_offset_s, expected_remedy
):
    times, log, out = np.arange(-2, 14), tmp_path / "log_offset_s.gpx", tmp_path / "a.db"
    write_gpx(log, drive.start_utc_s + times + log_offset_s, drive.get_fixes(times))
    result = command("survey", drive_video, "--track", log, "--out", out)
    assert (result.status, out.exists()) == (1, False)
    assert expected_remedy in result.err
    assert "runs from 2023-11-14T22:13:20" in result.err
    assert result.err.count("2023-11-14T") == 4
    assert (
        command(
            "survey", drive_video, "--track", log, "--out", out, "--time-offset", log_offset_s
        ).status
        == 0
    )
    assert_mapped(read_signs(out), drive.signs, tolerance_m=2.5)


@pytest.mark.parametrize("angle", [None, (0, 0, 0), (IFDRational(0, 0),) * 3])
def test_photos_without_a_fix_give_records_without_a_position(tmp_path, angle):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: angle, 3: "E", 4: angle} if angle else {0: b"\2\2\0\0"}
    render_street([("no-entry", 300, 40, 50)]).save(tmp_path / "a.jpg", exif=exif)
    (sign,) = read_signs(signtree.survey(tmp_path / "a.jpg", tmp_path / "a.db").path)
    assert (sign.label, sign.latitude, sign.longitude, sign.position_method) == (
        "17",
        None,
        None,
        None,
    )


def test_single_photo_is_localized_by_size_only_with_compass(tmp_path):
    photo = tmp_path / "a.jpg"
    save_geotagged(render_street([("no-entry", 215, 40, 50)]), photo, 1e9, ORIGIN, 60)
    (sign,) = read_signs(signtree.survey(photo, tmp_path / "a.db").path)
    assert (sign.position_method, sign.latitude, sign.facing) == ("camera", pytest.approx(49), None)
    with Image.open(photo) as image:
        image.getexif().get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSImgDirection] = 90.0
        image.save(tmp_path / "b.jpg", exif=image.getexif())
    (sign,) = read_signs(signtree.survey(tmp_path / "b.jpg", tmp_path / "b.db").path)
    assert (sign.position_method, sign.facing) == ("size", pytest.approx(270, abs=2))
    offset_m = lon_lat_to_enu(np.array([sign.longitude, sign.latitude]), ORIGIN)
    assert offset_m == pytest.approx([0.7 * 416 / 50, 0], abs=0.7)


def test_reviewed_signs_are_a_data_set(inventory, quick_recipe, tmp_path):
    with pytest.raises(SigntreeError, match="no confirmed or relabelled"):
        read_dataset(inventory.path)
    for sign in inventory:
        {"13": lambda i: inventory.relabel(i, "14"), "38": inventory.delete}.get(
            sign.label, inventory.confirm
        )(sign.id)
    data = read_dataset(inventory.path)
    assert [(c.id, c.code) for c in data.classes] == [
        ("14", "DE:206"),
        ("17", "DE:267"),
        ("314", "DE:314"),
    ]
    assert len(set(data.track_ids)) == len(data) == 4
    trained = signtree.train(
        inventory.path, tmp_path / "m.signtree", recipe=quick_recipe, epochs=0.1
    )
    assert trained.manifest.training.data["validation_signs"] == 1


def test_needless_time_offset_is_reported(drive_video, tmp_path):
    with pytest.raises(SigntreeError, match="fit without --time-offset"):
        signtree.survey(drive_video, tmp_path / "a.db", time_offset=7200)


def test_survey_never_overwrites_other_file(drive_video, tmp_path):
    (tmp_path / "notes.db").write_text("precious")
    with pytest.raises(SigntreeError, match="is no inventory"):
        signtree.survey(drive_video, tmp_path / "notes.db")
    assert (tmp_path / "notes.db").read_text() == "precious"
