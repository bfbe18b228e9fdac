import numpy as np
import pytest
from factories import write_image_folder

from signtree.core.progress import ignore_progress
from signtree.datasets.source import read_training_set
from signtree.datasets.splits import load_split, sample_validation_mask
from signtree.datasets.track_ids import infer_track_ids, merge_duplicate_tracks


@pytest.mark.parametrize(
    ("first", "second", "expected_same_track"),
    [
        ("00003_00000.ppm", "00003_00029.ppm", True),
        ("00014_00000.ppm", "00014_00001.ppm", True),
        ("00014_00003_00000.png", "00014_00004_00000.png", False),
        ("IMG_7_jpg.rf.0a1b2c.jpg", "IMG_7_jpg.rf.ffee00.jpg", True),
        ("IMG_7_jpg.rf.0a1b2c.jpg", "IMG_8_jpg.rf.0a1b2c.jpg", False),
        ("sign12_01.jpg", "sign12_02.jpg", True),
        ("drive_frame0001.jpg", "drive_frame0002.jpg", True),
        ("a.jpg", "a - Copy.jpg", True),
        ("north/1.jpg", "south/1.jpg", False),
        ("IMG_0001.jpg", "IMG_0002.jpg", False),
        ("IMG_20240101_120000.jpg", "IMG_20240101_153000.jpg", False),
        ("20240531_0001.jpg", "20240531_0002.jpg", False),
        ("IMG_2024-05-31-01.jpg", "IMG_2024-05-31-02.jpg", False),
        ("31.05.2024 1.jpg", "31.05.2024 2.jpg", False),
        ("240531_0001.jpg", "240531_0002.jpg", False),
        ("2024-05-30.jpg", "2024-05-31.jpg", False),
        ("20240531_frame01.jpg", "20240531_frame02.jpg", True),
        ("20240531_120000_001.jpg", "20240531_120000_002.jpg", True),
        ("20240531_0001.jpg", "20240531_0001 - Copy.jpg", True),
        ("14_001.jpg", "14_002.jpg", False),
    ],
)
def test_file_names_group_frames_and_copies(first, second, expected_same_track):
    track_ids = infer_track_ids([f"data/14/{first}", f"data/14/{second}"], ["14", "14"])
    assert (track_ids[0] == track_ids[1]) == expected_same_track


def test_class_subdirectory_is_one_track():
    paths = ["14/north/a.jpg", "14/north/b.jpg", "14/south/a.jpg"]
    assert infer_track_ids(paths, ["14"] * 3).tolist() == [0, 0, 1]


def test_track_numbers_restart_in_each_class():
    track_ids = infer_track_ids(["1/00003_00000.ppm", "2/00003_00000.ppm"], ["1", "2"])
    assert track_ids.tolist() == [0, 1]


def test_duplicate_images_merge_tracks_transitively():
    assert merge_duplicate_tracks(np.array([0, 1, 1, 2, 3]), "aabbc").tolist() == [0, 0, 0, 0, 1]


@pytest.mark.parametrize("seed", range(30))
def test_split_keeps_track_in_one_subset_and_half_of_each_class(seed):
    rng = np.random.default_rng(seed)
    track_ids = rng.integers(40, size=300)
    labels = rng.integers(8, size=40)[track_ids]
    labels[:3] = rng.integers(8, size=3)
    validation_mask = sample_validation_mask(labels, track_ids, rng.uniform(0.05, 0.5), rng)
    assert validation_mask.any()
    assert set(track_ids[validation_mask]).isdisjoint(track_ids[~validation_mask])
    assert all(validation_mask[labels == label].mean() <= 0.5 for label in set(labels))


def test_leaking_validation_split_is_resampled(tmp_path, caplog):
    for path in write_image_folder(tmp_path / "train").glob("*/*_00001.png"):
        (tmp_path / "val" / path.parent.name).mkdir(parents=True, exist_ok=True)
        path.rename(tmp_path / "val" / path.parent.name / path.name)
    split = load_split(*read_training_set(tmp_path), 24, 0.1, 0, 1, ignore_progress)
    assert split.validation_mask.sum() == 8
    assert set(split.dataset.track_ids[split.validation_mask]).isdisjoint(
        split.dataset.track_ids[~split.validation_mask]
    )
    assert "24 validation images" in caplog.text
