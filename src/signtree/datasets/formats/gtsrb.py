"""GTSRB's label tables, official and Kaggle. `image_folder` reads them where it finds them."""

from __future__ import annotations

import os
import re
from pathlib import Path

from signtree.core.errors import SigntreeError, format_truncated_list
from signtree.datasets.dataset import NO_BOX, Box, Sample
from signtree.datasets.formats.file_index import FileIndex
from signtree.datasets.tables import Row, read_table
from signtree.media.discovery import find_child, list_subdirectories

_REQUIRED_COLUMNS = {"file": ("Filename", "Path"), "class": ("ClassId",)}
_BOX_COLUMNS = {name: (name,) for name in ("Roi.X1", "Roi.Y1", "Roi.X2", "Roi.Y2")}
_CLASS_ID_HEADING = re.compile(rb"(?i)class\W?_?id")
_TEST_TABLE_NAMES = ("GT-final_test.csv", "GTSRB_Final_Test_GT/GT-final_test.csv")
_MAX_TEST_TABLE_LEVELS = 4


def find_label_table(directory: Path) -> Path | None:
    """Return the table that labels all images in `directory`, if there is one."""
    directory = Path(os.path.abspath(directory))
    has_subdirectories = bool(list_subdirectories(directory))
    if directory.name.casefold() in ("train", "test"):
        kaggle_table = find_child(directory.parent, f"{directory.name}.csv")
        # Class directories may lie beside an unrelated table of that name.
        if kaggle_table and (
            not has_subdirectories or _CLASS_ID_HEADING.search(kaggle_table.read_bytes())
        ):
            return kaggle_table
    if has_subdirectories:
        return None
    search_directories = [directory]
    if "test" in (directory.parent.name + directory.name).casefold():
        # The official test labels have their own archive, which unpacks above the images.
        search_directories += directory.parents[:_MAX_TEST_TABLE_LEVELS]
    candidates = (parent / name for parent in search_directories for name in _TEST_TABLE_NAMES)
    return next((path for path in candidates if path.is_file()), None)


def read_label_table(table_path: Path, directory: Path) -> tuple[list[Sample], list[str]]:
    """Return the samples that the table lists, and a warning about unlisted images."""
    index = FileIndex(directory)
    directory_name = os.path.basename(os.path.abspath(directory)).casefold()
    sample_by_path: dict[str, Sample] = {}
    for row in read_table(table_path, _REQUIRED_COLUMNS, _BOX_COLUMNS):
        name = row.get_text("file").replace("\\", "/").removeprefix("./")
        first_component, separator, remainder = name.partition("/")
        if separator and first_component.casefold() == directory_name:
            name = remainder
        # A missing image stays in the dataset, and is reported when it is decoded.
        path = index.find_image(name) or os.path.join(directory, name)
        sample = Sample(path, row.get_class_id("class"), _parse_box(row))
        if sample_by_path.setdefault(path, sample).class_id != sample.class_id:
            problem = f"gives {name} a second class"
            raise SigntreeError(row.location, problem, "Keep one of its rows")

    images = index.image_by_relative_path
    unlisted_names = [name for name, path in images.items() if path not in sample_by_path]
    warnings = []
    if unlisted_names:
        warnings.append(
            f"{directory}: left out images that {table_path.name} does not list: "
            f"{format_truncated_list(unlisted_names)}"
        )
    return list(sample_by_path.values()), warnings


def _parse_box(row: Row) -> Box:
    if not any(map(row.cells.get, _BOX_COLUMNS)):
        return NO_BOX
    left, top, right, bottom = map(row.get_coordinate, _BOX_COLUMNS)
    # GTSRB's boxes include their last pixel.
    return left, top, right + 1, bottom + 1
