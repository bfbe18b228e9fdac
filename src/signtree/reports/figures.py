"""Creates and saves Matplotlib figures in the style that all reports share."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import matplotlib
from matplotlib.figure import Figure

from signtree.core.atomic import atomic_write, validate_output_path

_FIGURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
_RC_PARAMS: dict[Any, Any] = {
    # Dollar signs in class names are text, not math.
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 10,
    "svg.fonttype": "path",
}


def check_figure_path(path: Path, overwrite: bool) -> None:
    """Reject a path that `open_figure_file` could not write."""
    validate_output_path(path, _FIGURE_SUFFIXES, overwrite)


@contextmanager
def open_figure_file(path: Path, width_inches: float, height_inches: float) -> Iterator[Figure]:
    """Yield a figure, and save it atomically in the format of the suffix of `path`."""
    with (
        atomic_write(path) as temporary_path,
        open_figure(temporary_path, path.suffix[1:], width_inches, height_inches) as figure,
    ):
        yield figure


@contextmanager
def open_figure(
    target: Path | BinaryIO, file_format: str, width_inches: float, height_inches: float
) -> Iterator[Figure]:
    """Yield a figure, and save it to `target`."""
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():
        # Characters that the font lacks are drawn as boxes, with one warning each.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width_inches, height_inches))
        yield figure
        figure.savefig(target, format=file_format.lower(), dpi=110, bbox_inches="tight")
