"""GTSDB: a `gt.txt` of `file;left;top;right;bottom;class` rows, beside its frames."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from signtree.core.errors import SigntreeError
from signtree.core.text import iter_lines
from signtree.datasets.formats.annotations import (
    AnnotatedImage,
    AnnotatedSplit,
    AnnotatedSplits,
    Annotation,
    build_split_readers,
)
from signtree.datasets.formats.file_index import FileIndex
from signtree.datasets.formats.layout import SplitReaders, infer_split
from signtree.datasets.tables import Row
from signtree.media.discovery import list_directory

_BOX_COLUMNS = ("left", "top", "right", "bottom")
_COLUMNS = ("file", *_BOX_COLUMNS, "class")


def detect_dataset(index: FileIndex) -> bool:
    return bool(_find_tables(index))


def read_splits(index: FileIndex) -> SplitReaders:
    splits: AnnotatedSplits = defaultdict(AnnotatedSplit)
    for path in _find_tables(index):
        _read_table(path, index, splits[infer_split(index.get_relative_path(path))])
    return build_split_readers(splits, index.root)


def _find_tables(index: FileIndex) -> list[Path]:
    paths = index.list_files(".txt", max_depth=2)
    return [path for path in paths if path.name.casefold() == "gt.txt"]


def _read_table(path: Path, index: FileIndex, split: AnnotatedSplit) -> None:
    _, image_names = list_directory(path.parent)
    # A frame without a row shows no sign.
    annotations_by_image: dict[str, list[Annotation]] = {
        os.path.normpath(path.parent / name): [] for name in image_names
    }
    for location, cells in _iter_data_rows(path):
        with split.collect_errors():
            if any(cells[len(_COLUMNS) :]):
                raise SigntreeError(location, "has too many cells", f"Write {';'.join(_COLUMNS)}")
            row = Row(location, dict(zip(_COLUMNS, cells, strict=False)))
            left, top, right, bottom = map(row.get_coordinate, _BOX_COLUMNS)
            # GTSDB's boxes include their last pixel.
            box = (left, top, right + 1, bottom + 1)
            annotation = Annotation(location, row.get_class_id("class"), box)
            image_path = index.resolve_image(row.get_text("file"), path, location)
            annotations_by_image.setdefault(image_path, []).append(annotation)
    split.images += [AnnotatedImage(*item) for item in annotations_by_image.items()]


def _iter_data_rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each row's location and cells, skipping a title or header that a user added."""
    in_data = False
    for location, line in iter_lines(path):
        delimiter = "[;\t]" if re.search("[;\t]", line) else ","
        cells = [cell.strip(' "') for cell in re.split(delimiter, line)]
        in_data = in_data or any(cell[:1].isdigit() for cell in cells[1:5])
        if in_data and any(cells):
            yield location, cells
