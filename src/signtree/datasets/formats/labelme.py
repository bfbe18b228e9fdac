"""LabelMe: one JSON file of shapes per image. Each closed shape gives its bounding box."""

from __future__ import annotations

import math
from collections import defaultdict
from pathlib import Path

from msgspec import Struct

from signtree.core.errors import SigntreeError
from signtree.core.text import read_json
from signtree.datasets.dataset import Box
from signtree.datasets.formats.annotations import (
    AnnotatedImage,
    AnnotatedSplit,
    AnnotatedSplits,
    Annotation,
    build_split_readers,
    get_bounding_box,
)
from signtree.datasets.formats.file_index import FileIndex
from signtree.datasets.formats.layout import SplitReaders, infer_split
from signtree.taxonomy.classes import normalize_class_id

_DETECTION_FILE_COUNT = 20
_OPEN_SHAPE_TYPES = ("point", "points", "line", "linestrip")


class _Shape(Struct):
    label: str | int
    points: list[tuple[float, float]]
    # Files without a type hold polygons.
    shape_type: str | None = None


class _LabelMeFile(Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str
    image_width: float | None = None
    image_height: float | None = None


def detect_dataset(index: FileIndex) -> bool:
    return any(map(_is_labelme_file, index.list_files(".json")[:_DETECTION_FILE_COUNT]))


def read_splits(index: FileIndex) -> SplitReaders:
    splits: AnnotatedSplits = defaultdict(AnnotatedSplit)
    for path in index.list_files(".json"):
        split = splits[infer_split(index.get_relative_path(path).parent)]
        with split.collect_errors():
            # An empty file is an interrupted save, and is reported as invalid.
            if _is_labelme_file(path) or not path.stat().st_size:
                _read_file(path, index, split)
            else:
                split.skipped_counts["JSON files that are not LabelMe annotations"] += 1
    annotated_paths = {image.path for split in splits.values() for image in split.images}
    unannotated_count = len(index.image_paths) - len(annotated_paths)
    if unannotated_count > 0 and not index.selected_file:
        for split in splits.values():
            split.skipped_counts["images without a LabelMe file"] = unannotated_count
    return build_split_readers(splits, index.root)


def _is_labelme_file(path: Path) -> bool:
    # Without its zero bytes, UTF-16 is recognized too, and then rejected as not UTF-8.
    content = path.read_bytes().replace(b"\0", b"")
    return b'"shapes"' in content and (b'"imagePath"' in content or b'"points"' in content)


def _read_file(path: Path, index: FileIndex, split: AnnotatedSplit) -> None:
    document = read_json(path, _LabelMeFile, "LabelMe")
    image_path = index.resolve_paired_image(path, document.image_path)
    annotations = []
    for shape_index, shape in enumerate(document.shapes):
        location = f"{path}, shapes[{shape_index}]"
        if shape.shape_type in _OPEN_SHAPE_TYPES:
            split.skipped_counts["points and lines, which have no box"] += 1
            continue
        with split.collect_errors():
            class_id = normalize_class_id(str(shape.label))
            annotations.append(Annotation(location, class_id, _compute_box(shape, location)))
    size = (document.image_width or 0, document.image_height or 0)
    split.images.append(AnnotatedImage(image_path, annotations, size))


def _compute_box(shape: _Shape, location: str) -> Box:
    if len(shape.points) < 2:
        problem = f"has {len(shape.points)} points, and a box needs at least 2"
        raise SigntreeError(location, problem, "Correct or remove it")
    if shape.shape_type != "circle":
        return get_bounding_box(shape.points)
    # A circle is its center and one point on its circumference.
    x, y = shape.points[0]
    radius = math.dist(shape.points[0], shape.points[1])
    return x - radius, y - radius, x + radius, y + radius
