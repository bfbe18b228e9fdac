"""Surveys one rendered drive, stored as different cameras store it."""

import numpy as np
import pytest
from camera_files import (
    NOON_S,
    ORIGIN,
    SPEED_MPS,
    ZONE_S,
    add_gpmf,
    add_novatek,
    write_gpx,
    write_video,
)
from factories import load_example_template
from PIL import Image

import signtree
from signtree.geometry.geodesy import lon_lat_to_enu

SIZE = (640, 360)
FPS = 5
FOCAL_LENGTH_PX = 470
SIGN_EAST_NORTH_M = (3.5, 50.0)


@pytest.fixture(scope="module")
def frames():
    """Four seconds of a drive towards one give-way sign."""
    template = load_example_template("give-way")
    rendered = []
    for index in range(4 * FPS):
        scale = FOCAL_LENGTH_PX / (SIGN_EAST_NORTH_M[1] - SPEED_MPS * index / FPS)
        sign = template.resize(
            [round(0.7 * scale * side / template.height) for side in template.size]
        )
        left = SIZE[0] / 2 + SIGN_EAST_NORTH_M[0] * scale - sign.width / 2
        top = SIZE[1] / 2 - scale - sign.height / 2
        frame = Image.new("RGB", SIZE, "#a9c2d8")
        frame.paste(sign, (round(left), round(top)), sign)
        rendered.append(np.asarray(frame))
    return rendered


def write_gopro_card(card, frames):
    for chapter, (start_s, end_s) in enumerate([(0, 3), (3, 4)], start=1):
        clip = frames[start_s * FPS : end_s * FPS]
        path = write_video(
            card / f"GX0{chapter}0001.MP4", time_s=ZONE_S + 40, size=SIZE, frames=clip
        )
        add_gpmf(path, range(NOON_S + start_s, NOON_S + end_s))
        write_video(
            card / f"GL0{chapter}0001.LRV", time_s=ZONE_S + 40, size=(480, 270), frames=clip
        )


def write_overlapping_loop_card(card, frames):
    for start_s, end_s in [(0, 3), (2, 4)]:
        clip = frames[start_s * FPS : end_s * FPS]
        path = write_video(card / f"2026_0601_14000{start_s}_F.MP4", size=SIZE, frames=clip)
        add_novatek(path, range(NOON_S + start_s, NOON_S + end_s + 1))


def write_android_card(card, frames):
    tags = {"com.android.version": "14"}
    write_video(card / "DCIM/a.mp4", time_s=4, size=SIZE, frames=frames, tags=tags)
    write_gpx(card / "tracks/day.gpx", -20, 20)


@pytest.mark.parametrize(
    "write_card", [write_gopro_card, write_overlapping_loop_card, write_android_card]
)
def test_card_gives_one_record_without_options(tmp_path, frames, write_card):
    write_card(tmp_path / "card", frames)
    result = signtree.survey(tmp_path / "card", tmp_path / "signs.db")
    assert not result.failures
    with signtree.Inventory(result.path) as inventory:
        (sign,) = inventory
    east_north_m = lon_lat_to_enu(np.array([sign.longitude, sign.latitude]), ORIGIN)
    assert sign.code == "DE:205"
    assert np.hypot(*(east_north_m - SIGN_EAST_NORTH_M)) < 3
