"""Image buffers that may be larger than memory."""

from __future__ import annotations

import math
import shutil
import tempfile
from pathlib import Path

import numpy as np

from signtree.core.arrays import BoolArray, ByteArray
from signtree.core.errors import SigntreeError

MAX_IN_MEMORY_BYTES = 1_000_000_000
_COPY_CHUNK_ROWS = 1024


def allocate_buffer(shape: tuple[int, ...], output_path: Path | None) -> ByteArray:
    """Return an uninitialized uint8 array.

    Above `MAX_IN_MEMORY_BYTES` it is memory-mapped to an anonymous file on the file system of
    `output_path`, if that is given. The system's temporary directory is often in memory itself.
    """
    size_bytes = math.prod(shape)
    if output_path is None or size_bytes <= MAX_IN_MEMORY_BYTES:
        return np.empty(shape, dtype=np.uint8)
    directory = next(parent for parent in output_path.absolute().parents if parent.is_dir())
    free_bytes = shutil.disk_usage(directory).free
    # Writing to a mapped file on a full disk raises SIGBUS, which cannot be caught.
    if free_bytes < size_bytes * 1.05:
        problem = (
            f"has {free_bytes / 1e9:.1f} GB free, "
            f"and the decoded images need {size_bytes / 1e9:.1f} GB"
        )
        raise SigntreeError(directory, problem, "Free some space, or give --out on a larger disk")
    with tempfile.TemporaryFile(dir=directory) as file:
        return np.asarray(np.memmap(file, np.uint8, "w+", shape=shape))


def compact_rows(buffer: ByteArray, keep_mask: BoolArray) -> ByteArray:
    """Return `buffer[keep_mask]` as a view, by moving those rows to the front of `buffer`."""
    if keep_mask.all():
        return buffer[: len(keep_mask)]
    indices = np.flatnonzero(keep_mask)
    for start in range(0, len(indices), _COPY_CHUNK_ROWS):
        chunk_indices = indices[start : start + _COPY_CHUNK_ROWS]
        buffer[start : start + len(chunk_indices)] = buffer[chunk_indices]
    return buffer[: len(indices)]
