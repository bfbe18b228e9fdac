"""Exclusion lists: the images, or single boxes, that `train --exclude` skips."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from signtree.core.arrays import BoolArray
from signtree.core.csv_escape import escape_cell
from signtree.core.errors import SigntreeError, format_truncated_list
from signtree.core.text import iter_lines
from signtree.datasets.dataset import Dataset
from signtree.datasets.formats.file_index import FileIndex, get_dataset_root
from signtree.datasets.tables import Row, has_columns, open_table_writer, read_table
from signtree.geometry.boxes import box_iou_batch
from signtree.media.images import IMAGE_SUFFIXES

_PATH_COLUMN = {"path": ("path", "file", "filename", "image")}
_BOX_COLUMNS = {name: (name,) for name in ("left", "top", "right", "bottom")}
_MIN_BOX_IOU = 0.8


@dataclass(frozen=True)
class Exclusion:
    """One row of an exclusion list. Without a `box` it covers the whole image."""

    path: str
    box: tuple[float, ...] | None
    reason: str


def write_exclusions(output_path: Path, exclusions: Iterable[Exclusion], data_path: Path) -> None:
    """Write paths relative to the dataset, so that the list stays valid when that is moved."""
    root = get_dataset_root(data_path)
    with open_table_writer(output_path) as write_row:
        write_row(["path", *_BOX_COLUMNS, "reason"])
        for exclusion in exclusions:
            relative_path = Path(os.path.relpath(exclusion.path, root)).as_posix()
            box_cells = exclusion.box or [""] * 4
            write_row([escape_cell(relative_path), *box_cells, escape_cell(exclusion.reason)])


def read_exclusion_mask(dataset: Dataset, list_path: Path, data_path: Path) -> BoolArray:
    """Return which samples the list names. Rows about other splits are ignored.

    Raises:
        SigntreeError: A row names a missing image or box, or the list covers a whole class.
    """
    file_index = FileIndex(get_dataset_root(data_path))
    indices_by_path = {
        os.path.abspath(path): indices for path, indices in dataset.group_by_image().items()
    }
    excluded_mask = np.zeros(len(dataset), dtype=bool)
    for row in _iter_rows(list_path):
        path = _resolve_path(row, list_path, file_index, indices_by_path)
        indices = np.array(indices_by_path.get(path, []), dtype=int)
        if len(indices) and dataset.in_frames and any(map(row.cells.get, _BOX_COLUMNS)):
            box = np.array([[row.get_coordinate(column) for column in _BOX_COLUMNS]])
            indices = indices[box_iou_batch(box, dataset.boxes[indices])[0] > _MIN_BOX_IOU]
            if not len(indices):
                problem = f"has a box that {row.get_text('path')} lacks"
                raise SigntreeError(row.location, problem, "Remove the row")
        excluded_mask[indices] = True
    remaining_labels = set(dataset.labels[~excluded_mask].tolist())
    emptied_ids = [
        sign_class.id
        for label, sign_class in enumerate(dataset.classes)
        if label not in remaining_labels
    ]
    if emptied_ids:
        raise SigntreeError(
            list_path,
            f"lists every image of class {format_truncated_list(emptied_ids)}",
            "Keep some of them, or remove the class from the data",
        )
    return excluded_mask


def _resolve_path(
    row: Row, list_path: Path, file_index: FileIndex, dataset_paths: Container[str]
) -> str:
    """Return the absolute path of a row's image, which in an inventory is not a file."""
    name = row.get_text("path")
    for base_directory in (file_index.root, list_path.parent, Path()):
        path = os.path.abspath(base_directory / name)
        if path in dataset_paths or os.path.isfile(path):
            return path
    annotation_path = file_index.root / list_path.name
    return os.path.abspath(file_index.resolve_image(name, annotation_path, row.location))


def _iter_rows(list_path: Path) -> Iterator[Row]:
    """Read a table with a path column, or else one bare path per line."""
    if list_path.is_file() and has_columns(list_path, _PATH_COLUMN):
        yield from read_table(list_path, _PATH_COLUMN, _BOX_COLUMNS)
        return
    for location, line in iter_lines(list_path):
        name = line.strip('"')
        if os.path.splitext(name)[1].lower() not in IMAGE_SUFFIXES:
            remedy = "Give one path per line, or a path column"
            raise SigntreeError(location, f"names no image ({name!r})", remedy)
        yield Row(location, {"path": name})
