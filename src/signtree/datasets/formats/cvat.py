"""CVAT for images 1.1: one XML file with an `image` element of shapes per image."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from signtree.core.errors import SigntreeError
from signtree.core.text import parse_number
from signtree.datasets.dataset import Box
from signtree.datasets.formats.annotations import (
    AnnotatedImage,
    AnnotatedSplit,
    AnnotatedSplits,
    Annotation,
    build_split_readers,
    get_bounding_box,
    read_xml,
)
from signtree.datasets.formats.file_index import FileIndex
from signtree.datasets.formats.layout import SplitReaders, infer_split
from signtree.taxonomy.classes import normalize_class_id

_ROOT_TAG = re.compile(rb"<annotations\b")
_CLOSED_SHAPE_TAGS = ("box", "polygon", "ellipse", "mask")


def detect_dataset(index: FileIndex) -> bool:
    return bool(_find_annotation_files(index))


def read_splits(index: FileIndex) -> SplitReaders:
    splits: AnnotatedSplits = defaultdict(AnnotatedSplit)
    for path in _find_annotation_files(index):
        root = read_xml(path)
        if root.find("track") is not None:
            remedy = "Export it as CVAT for images"
            raise SigntreeError(path, "is in the format CVAT for video", remedy)
        file_split = infer_split(index.get_relative_path(path).with_suffix(""))
        # Beside boxes, a tag describes the scene. Without any, it is the class of a crop.
        tags_are_classes = all(root.find(f"image/{tag}") is None for tag in _CLOSED_SHAPE_TAGS)
        for element in root.findall("image"):
            split = splits[infer_split(Path(element.get("subset", ""))) or file_split]
            with split.collect_errors():
                _read_image(element, path, index, split, tags_are_classes)
    return build_split_readers(splits, index.root)


def _find_annotation_files(index: FileIndex) -> list[Path]:
    paths = index.list_files(".xml", max_depth=2)
    # Without its zero bytes, UTF-16 is recognized too.
    return [path for path in paths if _ROOT_TAG.search(path.read_bytes().replace(b"\0", b""))]


def _read_image(
    element: Element, path: Path, index: FileIndex, split: AnnotatedSplit, tags_are_classes: bool
) -> None:
    name = element.get("name", "")
    location = f"{path}, image {name}"
    # An export keeps its images in `images`, and a project's in one subdirectory per subset.
    relative_path = "/".join(filter(None, ["images", element.get("subset"), name]))
    image_path = index.resolve_image(relative_path, path, location)
    annotations = []
    for shape_number, shape in enumerate(element, start=1):
        shape_location = f"{location}, shape {shape_number}"
        class_id = normalize_class_id(shape.get("label", ""))
        if shape.tag in _CLOSED_SHAPE_TAGS:
            with split.collect_errors():
                box = _compute_box(shape, shape_location)
                annotations.append(Annotation(shape_location, class_id, box))
        elif shape.tag == "tag" and len(element) == 1 and tags_are_classes:
            annotations.append(Annotation(shape_location, class_id, None))
        else:
            split.skipped_counts[f"{shape.tag} elements, which have no box"] += 1
    width = parse_number(element.get("width", "0"), "width", location)
    height = parse_number(element.get("height", "0"), "height", location)
    split.images.append(AnnotatedImage(image_path, annotations, (width, height)))


def _compute_box(shape: Element, location: str) -> Box:
    def get_numbers(*names: str) -> list[float]:
        return [parse_number(shape.get(name, ""), name, location) for name in names]

    if shape.tag == "polygon":
        pairs = (point.partition(",") for point in shape.get("points", "").split(";"))
        return get_bounding_box(
            (parse_number(x, "x", location), parse_number(y, "y", location)) for x, _, y in pairs
        )
    if shape.tag == "mask":
        left, top, width, height = get_numbers("left", "top", "width", "height")
        return left, top, left + width, top + height

    # Boxes and ellipses may be rotated about their center.
    angle_rad = math.radians(parse_number(shape.get("rotation", "0"), "rotation", location))
    cosine = abs(math.cos(angle_rad))
    sine = abs(math.sin(angle_rad))
    if shape.tag == "ellipse":
        x, y, radius_x, radius_y = get_numbers("cx", "cy", "rx", "ry")
        half_width = math.hypot(radius_x * cosine, radius_y * sine)
        half_height = math.hypot(radius_x * sine, radius_y * cosine)
    else:
        left, top, right, bottom = get_numbers("xtl", "ytl", "xbr", "ybr")
        x = (left + right) / 2
        y = (top + bottom) / 2
        half_width = ((right - left) * cosine + (bottom - top) * sine) / 2
        half_height = ((right - left) * sine + (bottom - top) * cosine) / 2
    return x - half_width, y - half_height, x + half_width, y + half_height
