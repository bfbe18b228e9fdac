import csv
from importlib.resources import files
from pathlib import Path

import pytest

from signtree.datasets.dataset import Dataset, Sample
from signtree.datasets.identity import is_gtsrb

TABLE_LINES = (files("signtree.datasets") / "gtsrb.csv").read_text(encoding="utf-8").splitlines()
GTSRB_ROWS = list(csv.DictReader(TABLE_LINES))
TRACKS = [(int(row["id"]), track) for row in GTSRB_ROWS for track in range(int(row["track_count"]))]


def build_dataset(labelled_names):
    samples = [Sample(f"data/{label}/{name}", str(label)) for label, name in labelled_names]
    return Dataset.from_samples(Path("data"), samples)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("{track:05d}_00000.ppm", True),
        ("{label:05d}_{track:05d}_00003.webp", True),
        ("{index:05d}_00000.png", True),
        # GTSRB's class histogram, but a user's own files.
        ("IMG_{index:04d}.jpg", False),
        ("{index:05d}.jpg", False),
    ],
)
def test_training_set_is_identified_by_file_names(pattern, expected):
    labelled_names = [
        (label, pattern.format(label=label, track=track, index=index))
        for index, (label, track) in enumerate(TRACKS)
    ]
    assert is_gtsrb(build_dataset(labelled_names)) == expected


def test_training_set_with_missing_tracks_is_identified():
    remaining = [pair for index, pair in enumerate(TRACKS) if index % 5]
    assert is_gtsrb(build_dataset((label, f"{track:05d}_00000.ppm") for label, track in remaining))


@pytest.mark.parametrize(("offset", "expected"), [(0, True), (1, False)])
def test_test_set_is_identified_by_image_numbers(offset, expected):
    names = [(row["id"], f"{int(row['last_test_image']) + offset:05d}.ppm") for row in GTSRB_ROWS]
    assert is_gtsrb(build_dataset(names)) == expected


def test_other_data_in_gtsrb_layout_is_not_identified():
    names = [(label, f"{track:05d}_00000.ppm") for label in range(43) for track in range(7)]
    assert not is_gtsrb(build_dataset(names))
