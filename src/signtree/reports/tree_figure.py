"""Draws the class tree, with a thumbnail of each class."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping
from pathlib import Path

from matplotlib.axes import Axes

from signtree.core.arrays import ByteArray
from signtree.core.parallel import iter_chunks
from signtree.reports.figures import open_figure_file
from signtree.taxonomy.tree import Tree, get_direct_classes, walk_tree

_MAX_COLUMNS = 15
# One unit of length is the width of a thumbnail's cell.
_INDENT = 0.6
_ROW_HEIGHT = 1.35
_HEADING_HEIGHT = 0.5
_THUMBNAIL_SIDE = 0.94
_INCHES_PER_UNIT = 0.65


def draw_tree(tree: Tree, image_by_class_id: Mapping[str, ByteArray], path: Path) -> None:
    """Save a figure of `tree`. A class without an image shows only its id."""
    width = 0.0
    row_count = 0
    group_count = 0
    for depth, group in walk_tree(tree):
        class_count = len(get_direct_classes(group))
        width = max(width, min(class_count, _MAX_COLUMNS) + (depth + 1) * _INDENT)
        row_count += math.ceil(class_count / _MAX_COLUMNS)
        group_count += 1
    height = row_count * _ROW_HEIGHT + group_count * _HEADING_HEIGHT
    with open_figure_file(path, width * _INCHES_PER_UNIT, height * _INCHES_PER_UNIT) as figure:
        axes = figure.add_axes((0, 0, 1, 1))
        _draw_groups(axes, tree, image_by_class_id, 0, 0)
        axes.set(xlim=(-0.1, width), ylim=(height, 0))
        axes.axis("off")


def _draw_groups(
    axes: Axes, groups: Tree, image_by_class_id: Mapping[str, ByteArray], x: float, y: float
) -> float:
    """Draw sibling groups along one vertical line, from `y` down, and return the final `y`."""
    top = y
    left = x + _INDENT
    for group in groups:
        heading_y = y + _HEADING_HEIGHT / 2
        axes.plot([x, x, left - 0.1], [top, heading_y, heading_y], color="0.55", linewidth=1.2)
        axes.text(left, heading_y, group.name, va="center", weight="bold")
        y += _HEADING_HEIGHT
        for row in iter_chunks(get_direct_classes(group), _MAX_COLUMNS):
            for column, class_id in enumerate(row):
                _draw_class(axes, class_id, image_by_class_id.get(class_id), left + column, y)
            y += _ROW_HEIGHT
        y = _draw_groups(axes, group.groups, image_by_class_id, left + 0.1, y)
    return y


def _draw_class(axes: Axes, class_id: str, image: ByteArray | None, x: float, y: float) -> None:
    if image is not None:
        axes.imshow(image, extent=(x, x + _THUMBNAIL_SIDE, y + _THUMBNAIL_SIDE, y))
    label = textwrap.fill(class_id, 9, max_lines=2, placeholder="…")
    axes.text(x + _THUMBNAIL_SIDE / 2, y + 0.98, label, ha="center", va="top", fontsize=7)
