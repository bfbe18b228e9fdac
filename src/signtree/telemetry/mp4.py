"""Reads single boxes of an MP4 file. FFmpeg does not expose vendors' own boxes."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

_MAX_BOX_BYTES = 64_000_000
_MAX_SIBLING_COUNT = 10_000


def read_boxes(path: str, *box_types: bytes) -> Iterator[bytes]:
    """Yield the payload of every box at the nested `box_types`, as in `b"moov", b"gps "`."""
    with open(path, "rb") as file:
        yield from _read_children(file, 0, os.fstat(file.fileno()).st_size, box_types)


def read_box(path: str, *box_types: bytes) -> bytes:
    """Return the first payload that `read_boxes` yields, or no bytes."""
    return next(read_boxes(path, *box_types), b"")


def _read_children(
    file: BinaryIO, start: int, end: int, box_types: tuple[bytes, ...]
) -> Iterator[bytes]:
    for _ in range(_MAX_SIBLING_COUNT):
        file.seek(start)
        header = file.read(16).ljust(16, b"\0")
        size, box_type, large_size = struct.unpack(">I4sQ", header)
        # A size of 1 announces a 64-bit size, and 0 extends the box to the end of its parent.
        header_size = 16 if size == 1 else 8
        size = large_size if size == 1 else size or end - start
        if not header_size <= size <= end - start:
            return
        if box_type == box_types[0] and len(box_types) > 1:
            yield from _read_children(file, start + header_size, start + size, box_types[1:])
        elif box_type == box_types[0] and size <= _MAX_BOX_BYTES:
            file.seek(start + header_size)
            yield file.read(size - header_size)
        start += size
