"""CSV tables of paths and labels, with one box per row if the images are whole frames."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

from signtree.core.errors import SigntreeError, format_truncated_list
from signtree.datasets.class_table import CLASS_TABLE_NAME
from signtree.datasets.dataset import Box
from signtree.datasets.formats.annotations import (
    AnnotatedImage,
    AnnotatedSplit,
    AnnotatedSplits,
    Annotation,
    build_split_readers,
)
from signtree.datasets.formats.file_index import FileIndex
from signtree.datasets.formats.layout import SplitName, SplitReaders, infer_split
from signtree.datasets.tables import Row, has_columns, read_table, sample_other_columns

_REQUIRED_COLUMNS = {
    "file": (
        *("path", "file", "filename", "filepath"),
        *("image", "image path", "image name", "image id"),
    ),
    "label": ("label", "class", "class id", "class name", "category"),
}
_BOX_HEADINGS = {
    "xmin": ("xmin", "x1", "left", "min x", "xtl"),
    "ymin": ("ymin", "y1", "top", "min y", "ytl"),
    "xmax": ("xmax", "x2", "right", "max x", "xbr"),
    "ymax": ("ymax", "y2", "bottom", "max y", "ybr"),
    "x": ("x",),
    "y": ("y",),
    "center x": ("cx", "xc", "x center", "center x", "x centre", "centre x"),
    "center y": ("cy", "yc", "y center", "center y", "y centre", "centre y"),
    "width": ("width", "w"),
    "height": ("height", "h"),
}
# Prefixed headings come first: beside `bbox_width`, a plain `width` is the image's.
_BOX_PREFIXES = ("bbox", "bounding box", "bndbox", "box", "rect", "")
_OPTIONAL_COLUMNS = {
    **{
        column: tuple(prefix + heading for prefix in _BOX_PREFIXES for heading in headings)
        for column, headings in _BOX_HEADINGS.items()
    },
    "split": ("split", "set", "subset", "part"),
}
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_NUMERIC_CELL = re.compile(r"[-+\d\s.,;()\[\]]+")
_COORDINATE_HEADING = re.compile(r"(?i:box|rect|roi|(?<![a-z])[xy](?![a-z]))|[a-z][XY](?![a-z])")
# What pandas and spreadsheets write for a missing value or a failed formula.
_MISSING_VALUE = re.compile(r"(?i)nan|<na>|#?n/a|#[a-z/0]+[!?]")
_SAMPLED_ROW_COUNT = 50
_GTSRB_COLUMN = {"box": ("Roi.X1",)}
_PREDICTION_COLUMN = {"prediction": ("best_guess",)}


def detect_dataset(index: FileIndex) -> bool:
    return bool(_find_tables(index))


def read_splits(index: FileIndex) -> SplitReaders:
    splits: AnnotatedSplits = defaultdict(AnnotatedSplit)
    annotations_by_image: dict[tuple[SplitName | None, str], list[Annotation]] = defaultdict(list)
    ignored_headings: list[str] = []
    for table_path in _find_tables(index):
        table_split = infer_split(index.get_relative_path(table_path))
        has_boxes = False
        for row in read_table(table_path, _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS):
            split_name = _parse_split(row) or table_split
            has_boxes = has_boxes or _has_box(row)
            with splits[split_name].collect_errors():
                annotation = Annotation(row.location, _parse_label(row), _parse_box(row))
                image_path = index.resolve_image(row.get_text("file"), table_path, row.location)
                annotations_by_image[split_name, image_path].append(annotation)
        ignored_headings += _find_ignored_numeric_columns(table_path, has_boxes)
    for (split_name, image_path), image_annotations in annotations_by_image.items():
        _check_single_class(image_path, image_annotations)
        splits[split_name].images.append(AnnotatedImage(image_path, image_annotations))

    listed_paths = {image_path for _, image_path in annotations_by_image}
    unlisted_count = len(set(index.image_paths) - listed_paths) if splits else 0
    if unlisted_count:
        first_split = next(iter(splits.values()))
        first_split.skipped_counts["images that no table lists"] = unlisted_count
    for split in splits.values():
        split.skipped_counts.update(
            f"numeric column with an unknown heading: {heading}"
            for heading in dict.fromkeys(ignored_headings)
        )
    return build_split_readers(splits, index.root)


def _find_tables(index: FileIndex) -> list[Path]:
    paths = index.list_files(".csv", ".tsv", max_depth=1)
    if index.selected_file:
        return paths
    if any(has_columns(path, _GTSRB_COLUMN) for path in paths):
        return []
    return [
        path
        for path in paths
        if path.name.lower() != CLASS_TABLE_NAME
        and has_columns(path, _REQUIRED_COLUMNS)
        # The output of `classify` is not ground truth.
        and not has_columns(path, _PREDICTION_COLUMN)
    ]


def _find_ignored_numeric_columns(path: Path, has_boxes: bool) -> list[str]:
    """Return the unknown headings above numbers.

    Raises:
        SigntreeError: They seem to be the table's boxes, so that its frames would become crops.
    """
    other_columns = sample_other_columns(
        path, _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS, _SAMPLED_ROW_COUNT
    )
    numeric_columns = {
        heading: cells
        for heading, cells in other_columns.items()
        if cells and all(_NUMERIC_CELL.fullmatch(cell) and _NUMBER.search(cell) for cell in cells)
    }
    integer_column_count = 0
    coordinate_count = 0
    for heading, cells in numeric_columns.items():
        integer_column_count += all(map(str.isdecimal, cells))
        if _COORDINATE_HEADING.search(heading) or cells[0].startswith(("[", "(")):
            coordinate_count += len(_NUMBER.findall(cells[0]))
    if not has_boxes and (coordinate_count >= 2 or integer_column_count >= 4):
        raise SigntreeError(
            path,
            f"has numeric columns that may be boxes: {format_truncated_list(numeric_columns)}",
            "Head a box's columns xmin,ymin,xmax,ymax or x,y,width,height; remove the others",
        )
    return list(numeric_columns)


def _check_single_class(image_path: str, annotations: list[Annotation]) -> None:
    """Reject a crop, which is a row without a box, that has two classes."""
    location_by_class = {entry.class_id: entry.location for entry in annotations if not entry.box}
    if len(location_by_class) > 1:
        location = list(location_by_class.values())[1]
        raise SigntreeError(location, f"gives {image_path} a second class", "Keep one of its rows")


def _parse_label(row: Row) -> str:
    class_id = row.get_class_id("label")
    if _MISSING_VALUE.fullmatch(class_id):
        remedy = "Fill it in, or remove the row"
        raise SigntreeError(row.location, f"has {class_id!r} as its label", remedy)
    return class_id


def _parse_split(row: Row) -> SplitName | None:
    text = row.cells.get("split")
    if not text:
        return None
    split_name = infer_split(Path(text))
    if split_name is None:
        raise SigntreeError(row.location, f"has {text!r} as its split", "Write train, val or test")
    return split_name


def _has_box(row: Row) -> bool:
    # `width` and `height` alone are the size of a crop.
    return any(row.cells.get(name) for name in _BOX_HEADINGS if name not in ("width", "height"))


def _parse_box(row: Row) -> Box | None:
    if not _has_box(row):
        return None
    corner_columns = ("xmin", "ymin", "xmax", "ymax")
    has_far_corner = "xmax" in row.cells or "ymax" in row.cells
    if has_far_corner and any(map(row.cells.get, corner_columns)):
        left, top, right, bottom = map(row.get_coordinate, corner_columns)
        return left, top, right, bottom
    width, height = map(row.get_coordinate, ("width", "height"))
    if row.cells.get("x") or row.cells.get("y"):
        left, top = map(row.get_coordinate, ("x", "y"))
    elif row.cells.get("xmin") or row.cells.get("ymin"):
        left, top = map(row.get_coordinate, ("xmin", "ymin"))
    else:
        left = row.get_coordinate("center x") - width / 2
        top = row.get_coordinate("center y") - height / 2
    return left, top, left + width, top + height
