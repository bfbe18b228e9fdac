"""Identifies a file by its content, so that it is recognized under any name."""

from __future__ import annotations

import hashlib
import os
from typing import BinaryIO

from PIL.ExifTags import Base

from signtree.core.errors import SigntreeError
from signtree.media.frames import is_video
from signtree.media.images import read_exif, read_image

# Enough to reach past the padding that some cameras start every file with.
_VIDEO_PREFIX_BYTES = 16_000_000
_START_OF_SCAN = 0xDA
# The application segments, which hold EXIF and XMP, and the comment segment.
_METADATA_MARKERS = frozenset([*range(0xE0, 0xF0), 0xFE])


def compute_content_id(path: str | os.PathLike[str]) -> str:
    """Return a SHA-256 digest of a video's first bytes, or of a photo without its metadata.

    A photo's orientation tag is included, because it changes the upright image.

    Raises:
        SigntreeError: The file is unreadable.
    """
    path = os.fspath(path)
    try:
        with open(path, "rb") as file:
            if is_video(path):
                return hashlib.sha256(file.read(_VIDEO_PREFIX_BYTES)).hexdigest()
            image_data = _read_jpeg_without_metadata(file)
    except OSError as error:
        raise SigntreeError(path, str(error.strerror).lower(), "Check the path") from error
    if image_data is None:
        image = read_image(path)
        digest = hashlib.sha256(f"{image.size}".encode())
        digest.update(image.tobytes())
    else:
        digest = hashlib.sha256(f"{read_exif(path)[0].get(Base.Orientation) or 1}".encode())
        digest.update(image_data)
    return digest.hexdigest()


def _read_jpeg_without_metadata(file: BinaryIO) -> bytes | None:
    """Return the coding tables and the scans, or None for another format."""
    if file.read(2) != b"\xff\xd8":
        return None
    segments: list[bytes] = []
    while len(header := file.read(4)) == 4 and header[0] == 0xFF:
        if header[1] == _START_OF_SCAN:
            return b"".join([*segments, file.read()])
        payload = file.read(max(int.from_bytes(header[2:], "big") - 2, 0))
        if header[1] not in _METADATA_MARKERS:
            segments.append(header + payload)
    return None
