"""Association, ids and reviews, on generated observations without a model."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

import signtree
from signtree import SignClass, SigntreeError
from signtree.geometry.geodesy import enu_to_lon_lat, lon_lat_to_enu
from signtree.inventory.passes import ObservationGroup
from signtree.inventory.records import (
    Localization,
    Observation,
    ObservationImages,
    Position,
    RecordingData,
    RecordingReport,
)
from signtree.inventory.writer import LocalizedRecording, SurveyWriter

ORIGIN = np.array([10.0, 51.0])
CLASSES = [SignClass(name, name, name.upper()) for name in ("stop", "yield", "parking")]
# Each sign is its class key, and metres east and north.
ROAD = [("STOP", 4, 30), ("YIELD", 4, 60), ("STOP", 4, 90), ("PARKING", -4, 90)]


def build_observation(index, class_key, is_labelled=True):
    box = (100.0, 100.0, 140.0, 140.0)
    trajectory = np.array([[10.0 * index, *box]], dtype="<f8").tobytes()
    return Observation(
        class_key, is_labelled, 0.9, 0.9, "a.mp4", 10.0 * index, box, (640, 360), False, trajectory
    )


def scan_drive(writer, name, signs, settings_key="a", is_labelled=True, is_complete=True):
    scan = writer.begin_scan(name, settings_key, 1)
    for index, sign in enumerate(signs):
        if sign:
            images = ObservationImages(b"crop", f"<frame {name} {index}>".encode())
            observation = build_observation(index, sign[0], is_labelled)
            writer.add_observation(scan.id, index, observation, images)
    writer.finish_scan(scan.id, b"", is_complete)


def localize_drive(writer, name, signs, shift_m=0, join_first_two=False):
    observations = writer.read_observations(writer.read_media(name).scan_id)
    groups = []
    for stored in observations:
        time_s = stored.observation.best_time_s
        if sign := signs[round(time_s / 10)]:
            lon_lat = enu_to_lon_lat(np.array([sign[1], sign[2] + shift_m], float), ORIGIN)
            position = Position(*lon_lat.tolist(), "triangulated", 3.0)
            localization = Localization(time_s, time_s + 1, position, 180.0, sign[1], False)
            groups.append(ObservationGroup([stored.id], localization))
    if join_first_two:
        observation_ids = [*groups[0].observation_ids, *groups[1].observation_ids]
        groups[:2] = [ObservationGroup(observation_ids, groups[0].localization)]
    data = RecordingData(RecordingReport(name, 1), has_track=True)
    times = {stored.id: (None, stored.observation.best_time_s) for stored in observations}
    writer.commit_recording(LocalizedRecording(name, 0, data, {name: None}, times, groups))


def survey_drive(writer, name, signs, shift_m=0, **scan_options):
    scan_drive(writer, name, signs, **scan_options)
    localize_drive(writer, name, signs, shift_m)


def get_north_m(sign):
    return round(lon_lat_to_enu(np.array([sign.longitude, sign.latitude]), ORIGIN)[1])


@pytest.fixture
def writer(tmp_path):
    with closing(SurveyWriter(tmp_path / "signs.db")) as opened:
        opened.register_classes(CLASSES)
        yield opened


@pytest.fixture
def inventory(writer, tmp_path):
    with signtree.Inventory(tmp_path / "signs.db") as opened:
        yield opened


def test_corrected_track_moves_reviewed_signs_and_keeps_ids(writer, inventory):
    survey_drive(writer, "a", ROAD, shift_m=65_000)
    inventory.confirm(1)
    inventory.relabel(2, "PARKING")
    inventory.delete(3)
    localize_drive(writer, "a", ROAD)
    assert [(sign.id, sign.code, sign.review, get_north_m(sign)) for sign in inventory] == [
        (1, "STOP", "confirmed", 30),
        (2, "PARKING", "relabelled", 60),
        (3, "STOP", "deleted", 90),
        (4, "PARKING", None, 90),
    ]


def test_corrected_track_merges_signs_with_another_drive(writer, inventory):
    survey_drive(writer, "a", ROAD)
    survey_drive(writer, "b", ROAD, shift_m=500)
    inventory.relabel(6, "PARKING")
    localize_drive(writer, "b", ROAD)
    assert [(sign.id, sign.passes, sign.review) for sign in inventory] == [
        (1, 2, None),
        (2, 2, "relabelled"),
        (3, 2, None),
        (4, 2, None),
    ]
    assert inventory.picture(2, "frame") == b"<frame b 1>"
    assert inventory.undo().code == "YIELD"


def test_review_follows_its_image_when_a_sign_splits(writer, inventory):
    survey_drive(writer, "a", ROAD[:1])
    survey_drive(writer, "b", ROAD[:1])
    inventory.relabel(1, "YIELD")
    localize_drive(writer, "a", ROAD, shift_m=500)
    assert [(sign.code, get_north_m(sign)) for sign in inventory] == [("STOP", 30), ("YIELD", 530)]


@pytest.mark.parametrize("deleted_id", [1, 2])
def test_deleted_duplicate_never_absorbs_the_kept_record(writer, inventory, deleted_id):
    duplicates = [("STOP", 4, 30), ("STOP", 4, 50)]
    survey_drive(writer, "a", duplicates)
    inventory.delete(deleted_id)
    localize_drive(writer, "a", duplicates, join_first_two=True)
    survey_drive(writer, "b", duplicates[:1])
    expected = {deleted_id: ("deleted", 1), 3 - deleted_id: (None, 2)}
    assert {sign.id: (sign.review, sign.passes) for sign in inventory} == expected


@pytest.mark.parametrize("deleted_class_key", ["PARKING", "STOP"])
def test_labelled_sign_does_not_join_deleted_unlabelled_record(
    writer, inventory, deleted_class_key
):
    survey_drive(writer, "a", [(deleted_class_key, 4, 30)], is_labelled=False)
    inventory.delete(1)
    survey_drive(writer, "b", [("STOP", 4, 38)])
    assert [(sign.code, sign.review) for sign in inventory] == [(None, "deleted"), ("STOP", None)]


def test_rescan_drops_only_unreviewed_signs_that_it_misses(writer, inventory):
    survey_drive(writer, "a", ROAD)
    inventory.confirm(1)
    survey_drive(writer, "a", [None, None, ROAD[2], ROAD[3]], settings_key="b")
    assert [(sign.id, sign.review) for sign in inventory] == [
        (1, "confirmed"),
        (3, None),
        (4, None),
    ]


def test_damaged_scan_does_not_replace_complete_scan(writer, inventory):
    survey_drive(writer, "a", ROAD)
    expected = list(inventory)
    scan_drive(writer, "a", ROAD[:1], settings_key="b", is_complete=False)
    assert list(inventory) == expected


def test_purge_erases_frames_of_deleted_signs_for_good(writer, inventory):
    survey_drive(writer, "a", ROAD)
    inventory.confirm(1)
    inventory.delete(2)
    assert b"<frame a 1>" in inventory.path.read_bytes()
    assert inventory.purge() == 1
    survey_drive(writer, "b", ROAD)
    content = inventory.path.read_bytes()
    frames = [b"<frame a 0>", b"<frame a 1>", b"<frame b 1>"]
    assert [frame in content for frame in frames] == [True, False, False]
    with pytest.raises(SigntreeError, match="purged"):
        inventory.picture(2, "frame")
    with pytest.raises(SigntreeError, match="permanent"):
        inventory.confirm(2)
    assert (inventory.undo().id, inventory.undo()) == (1, None)
    assert inventory.counts() == {"deleted": 1, "unreviewed": 3}


def test_classes_without_codes_keep_each_models_name(writer, inventory):
    for name, north_m in {"Moose": 30, "Kangaroo": 31}.items():
        keys = writer.register_classes([SignClass("1", name)])
        survey_drive(writer, name, [(keys["1"], 4, north_m)])
    assert [(sign.label, sign.name) for sign in inventory] == [("1", "Moose"), ("1", "Kangaroo")]


def test_concurrent_writers_share_a_new_inventory(tmp_path):
    def survey_concurrently(path, name):
        with closing(SurveyWriter(path)) as writer:
            writer.register_classes(CLASSES)
            survey_drive(writer, name, ROAD)

    for attempt in range(5):
        path = tmp_path / f"{attempt}.db"
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(survey_concurrently, [path] * 4, "abcc"))
        with signtree.Inventory(path) as inventory:
            assert [sign.passes for sign in inventory] == [3] * 4


def test_work_per_drive_does_not_grow_with_earlier_passes(monkeypatch, tmp_path):
    instruction_counts = [0]
    connect = sqlite3.connect

    def count_instructions():
        instruction_counts[-1] += 1

    def connect_with_counter(*arguments, **keywords):
        connection = connect(*arguments, **keywords)
        connection.execute("PRAGMA synchronous = OFF")
        connection.set_progress_handler(count_instructions, 10)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_counter)
    with closing(SurveyWriter(tmp_path / "signs.db")) as writer:
        writer.register_classes(CLASSES)
        for index in range(150):
            instruction_counts.append(0)
            survey_drive(writer, str(index), ROAD[:2])
    assert instruction_counts[-1] < 1.1 * instruction_counts[50]


@pytest.mark.parametrize("seed", range(20))
def test_any_order_of_operations_gives_same_signs_and_keeps_reviews(writer, inventory, seed):
    rng = np.random.default_rng(seed)
    names = ["a", "b", "c"]
    reviewed_frames = {}
    for step in range(25):
        name = str(rng.choice(names))
        shift_m = float(rng.choice([0, 1, 300, 5000]))
        operation = rng.choice(["survey", "localize", "interrupt", "abandon", "review"])
        signs = list(inventory)
        if operation == "review" and signs:
            sign = signs[rng.integers(len(signs))]
            inventory.confirm(sign.id)
            reviewed_frames[step] = inventory.picture(sign.id, "frame")
        elif operation == "localize" and writer.read_media(name):
            localize_drive(writer, name, ROAD, shift_m)
        elif operation == "interrupt":
            scan_drive(writer, name, ROAD, settings_key=str(step))
        elif operation == "abandon":
            scan = writer.begin_scan(name, str(step), 1)
            images = ObservationImages(b"", b"")
            writer.add_observation(scan.id, 0, build_observation(0, "STOP"), images)
        else:
            subset = [sign if rng.random() < 0.8 else None for sign in ROAD]
            scan_drive(writer, name, subset, settings_key=str(step))
            localize_drive(writer, name, ROAD, shift_m)
    for name in rng.permutation(names).tolist():
        survey_drive(writer, name, ROAD, settings_key="final")

    reviewed_indices = {int(frame[-2:-1]) for frame in reviewed_frames.values()}
    assert sorted((s.code, get_north_m(s), s.passes, bool(s.review)) for s in inventory) == sorted(
        (code, north_m, 3, index in reviewed_indices)
        for index, (code, _, north_m) in enumerate(ROAD)
    )
    for frame in reversed(reviewed_frames.values()):
        assert get_north_m(inventory.undo()) == ROAD[int(frame[-2:-1])][2]
    assert inventory.counts() == {"unreviewed": 4}
