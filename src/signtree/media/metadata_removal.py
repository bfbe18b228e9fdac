"""Copies images without the metadata that can reveal a position, a time or a person."""

from __future__ import annotations

import io
import re
from pathlib import Path

from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile

from signtree.core.errors import SigntreeError
from signtree.media.images import open_upright, read_image

_JPEG_START = b"\xff\xd8"
_JPEG_END = b"\xff\xd9"
# Any marker but a stuffed zero, a fill byte and those without a length.
_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_JPEG_METADATA_MARKERS = (*range(0xE0, 0xF0), 0xFE)
_JPEG_EXIF_MARKER = b"\xff\xe1"
# The application segments that affect how pixels are decoded or displayed.
_JPEG_COLOR_SEGMENTS = (b"JFIF\0", b"ICC_PROFILE\0", b"Adobe")
_TIFF_SIGNATURES = (b"II", b"MM")
# How PNG, WebP, AVIF and GIF tag EXIF, XMP, text and C2PA. A chance match only costs time.
_METADATA_TAGS = (
    b"eXIf",
    b"tEXt",
    b"zTXt",
    b"iTXt",
    b"caBX",
    b"EXIF",
    b"XMP ",
    b"Exif",
    b"rdf+xml",
)
_PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")


def copy_without_metadata(source_path: str, output_path: Path) -> Path:
    """Copy an image with the same upright pixels and color profile, but no other metadata.

    A JPEG keeps its compressed data. An image in another format is copied as it is if it has no
    metadata, and is otherwise saved losslessly as PNG.

    Returns:
        `output_path`, with the suffix `.png` if the image was saved as PNG.
    """
    try:
        content = Path(source_path).read_bytes()
    except OSError as error:
        raise SigntreeError(source_path, str(error.strerror).lower(), "Check the path") from error
    if content.startswith(_JPEG_START):
        output_path.write_bytes(_strip_jpeg(content))
    elif content.startswith(_TIFF_SIGNATURES) or any(tag in content for tag in _METADATA_TAGS):
        image = open_upright(source_path)
        output_path = output_path.with_suffix(".png")
        drop_metadata(image if image.mode in _PNG_MODES else read_image(image)).save(output_path)
    else:
        output_path.write_bytes(content)
    return output_path


def drop_metadata(image: Image.Image) -> Image.Image:
    """Return a copy of `image` from which Pillow saves no comment, EXIF or XMP."""
    copy = image.copy()
    copy.info = {key: copy.info[key] for key in ("icc_profile", "transparency") if key in copy.info}
    return copy


def _strip_jpeg(content: bytes) -> bytes:
    """Drop metadata segments, and what follows the image, such as a preview with its own EXIF."""
    chunks = [_JPEG_START]
    offset = len(_JPEG_START)
    orientation_segment = None
    while match := _JPEG_MARKER.search(content, offset):
        chunks.append(content[offset : match.start()])
        if match[0] == _JPEG_END:
            return b"".join([*chunks, _JPEG_END])
        payload_start = match.end() + 2
        offset = match.end() + int.from_bytes(content[match.end() : payload_start], "big")
        is_metadata = match[0][1] in _JPEG_METADATA_MARKERS
        if not is_metadata or content.startswith(_JPEG_COLOR_SEGMENTS, payload_start):
            chunks.append(content[match.start() : offset])
        elif match[0] == _JPEG_EXIF_MARKER and orientation_segment is None:
            orientation_segment = _build_orientation_segment(content)
            chunks.append(orientation_segment)
    return b"".join([*chunks, content[offset:]])


def _build_orientation_segment(content: bytes) -> bytes:
    """Return an EXIF segment with only the JPEG's orientation; empty if it is stored upright."""
    orientation = JpegImageFile(io.BytesIO(content)).getexif().get(ExifTags.Base.Orientation)
    if orientation is None or orientation not in range(2, 9):
        return b""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = int(orientation)
    payload = exif.tobytes()
    return _JPEG_EXIF_MARKER + (len(payload) + 2).to_bytes(2, "big") + payload
