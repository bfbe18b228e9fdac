"""Renders a self-contained HTML page from sections of text, tables, charts and images."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np

from signtree.core.atomic import atomic_write
from signtree.core.errors import SigntreeError
from signtree.datasets.dataset import NO_BOX, ImageReader
from signtree.media.frames import Frame

_THUMBNAIL_SIDE_PX = 96


@dataclass(frozen=True)
class EmbeddedImage:
    """An image on a page. `data_uri` is empty if its file could not be read."""

    data_uri: str
    caption: str
    subcaption: str = ""


@dataclass(frozen=True)
class Gallery:
    title: str
    images: Sequence[EmbeddedImage]


@dataclass(frozen=True)
class Section:
    """A titled part of a page. `summary` holds label and value pairs. Tables have a header row."""

    title: str
    text: str = ""
    summary: Sequence[tuple[str, str]] = ()
    charts: Sequence[EmbeddedImage] = ()
    tables: Sequence[Sequence[Sequence[object]]] = ()
    galleries: Sequence[Gallery] = ()


@dataclass(frozen=True)
class Page:
    title: str
    sections: Sequence[Section]


def write_page(path: Path, page: Page) -> None:
    """Render `page`, escaping all its text, and write it atomically."""
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    html = environment.get_template("page.html").render(page=page)
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8", errors="replace")


def encode_data_uri(content: bytes, image_subtype: str) -> str:
    return f"data:image/{image_subtype};base64,{base64.b64encode(content).decode()}"


def embed_sign_crop(
    image_reader: ImageReader, path: str, box: Iterable[float] | None, caption: str
) -> EmbeddedImage:
    """Return a thumbnail of a sample, subcaptioned with its directory, file name and size."""
    short_path = "/".join(Path(path).parts[-2:])
    try:
        image = image_reader(path)
    except SigntreeError:
        return EmbeddedImage("", caption, short_path)
    crop = Frame(image).crop_sign(np.array(NO_BOX if box is None else list(box)))
    subcaption = f"{short_path}, {crop.width}x{crop.height}"
    # A copy is detached from the file's decoder, which needs the metadata that is cleared below.
    crop = crop.copy()
    crop.thumbnail((_THUMBNAIL_SIDE_PX, _THUMBNAIL_SIDE_PX))
    crop.info.clear()
    buffer = io.BytesIO()
    crop.save(buffer, "WEBP", quality=92, method=0)
    return EmbeddedImage(encode_data_uri(buffer.getvalue(), "webp"), caption, subcaption)
