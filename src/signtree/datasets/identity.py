"""Identifies the public datasets that have built-in class names: GTSRB and GTSDB."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from pathlib import Path

from signtree.datasets.class_table import read_classes
from signtree.datasets.dataset import Dataset
from signtree.datasets.tables import read_table
from signtree.media.discovery import find_child
from signtree.media.images import read_upright_size
from signtree.taxonomy.classes import SignClass

_GTSRB_TABLE_PATH = Path(__file__).with_name("gtsrb.csv")
_GTSRB_CLASS_IDS = [str(class_id) for class_id in range(43)]
# `<track>_<frame>`, which Kaggle's copy prefixes with the class, or a test image's number.
_GTSRB_FILE_NAME = re.compile(r"(?<!\d)(\d{5})(_\d{5})?\.\w+$")
_GTSDB_FRAME_SIZE_PX = (1360, 800)


def get_gtsrb_classes() -> dict[str, SignClass]:
    """Return GTSRB's 43 classes by id. GTSDB uses the same ids."""
    return read_classes(_GTSRB_TABLE_PATH)


def is_gtsrb(dataset: Dataset) -> bool:
    """Return whether the file names of `dataset` are GTSRB's, in any layout or image format.

    Ids and layout are not enough, since BelgiumTSC and users' own datasets share both. A class
    matches if its last training track, its number of tracks or its last test image is exactly
    GTSRB's. Most of the 43 classes must match, so that a few missing files change nothing.
    """
    if [sign_class.id for sign_class in dataset.classes] != _GTSRB_CLASS_IDS:
        return False
    track_numbers: dict[int, set[int]] = defaultdict(set)
    test_image_numbers: dict[int, set[int]] = defaultdict(set)
    for path, label in zip(dataset.paths, dataset.labels.tolist(), strict=True):
        match = _GTSRB_FILE_NAME.search(os.path.basename(path))
        if match:
            numbers = track_numbers if match[2] else test_image_numbers
            numbers[label].add(int(match[1]))

    columns = {name: (name,) for name in ("track_count", "last_test_image")}
    matching_class_count = 0
    for label, row in enumerate(read_table(_GTSRB_TABLE_PATH, columns, {})):
        track_count = int(row.get_text("track_count"))
        matching_class_count += (
            max(track_numbers[label], default=-1) == track_count - 1
            # `convert` renumbers the tracks.
            or len(track_numbers[label]) == track_count
            or max(test_image_numbers[label], default=-1) == int(row.get_text("last_test_image"))
        )
    return 2 * matching_class_count > len(_GTSRB_CLASS_IDS)


def is_gtsdb(dataset: Dataset) -> bool:
    """Return whether `dataset` has GTSDB's class ids, `gt.txt`, frame names and frame size."""
    first_path = Path(dataset.paths[0])
    return (
        dataset.in_frames
        and {sign_class.id for sign_class in dataset.classes}.issubset(_GTSRB_CLASS_IDS)
        and all(re.fullmatch(r"00\d{3}", Path(path).stem) for path in dataset.paths)
        and find_child(first_path.parent, "gt.txt") is not None
        and read_upright_size(first_path) == _GTSDB_FRAME_SIZE_PX
    )
