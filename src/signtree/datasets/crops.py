"""Decodes a dataset's samples into one array of resized crops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from signtree.core.arrays import BoolArray, ByteArray, FloatArray
from signtree.core.buffers import allocate_buffer, compact_rows
from signtree.core.errors import SigntreeError
from signtree.core.parallel import iter_chunks, threaded_map
from signtree.core.progress import Progress, ProgressCallback
from signtree.datasets.dataset import Dataset, ImageReader
from signtree.media.frames import Frame
from signtree.media.images import read_image
from signtree.media.preprocessing import CropPreprocessor

# The normalized box that is assumed for a crop without one.
DEFAULT_SIGN_BOX = np.array([0.09, 0.09, 0.91, 0.91], dtype=np.float32)
_CROPS_PER_CHUNK = 256
_FRAMES_PER_CHUNK = 8
# A crop's box is plausible if its opposite margins are about equal and it is large enough.
_MAX_MARGIN_DIFFERENCE = 0.12
_MIN_BOX_FRACTION = 0.4


@dataclass(frozen=True)
class DecodedCrops:
    """The readable crops of a list of samples.

    Attributes:
        pixels: RGB crops, shape (readable_count, side, side, 3).
        sizes: Their width and height before resizing.
        readable_mask: Which of the samples these are.
        failures: One error per unreadable image.
    """

    pixels: ByteArray
    sizes: FloatArray
    readable_mask: BoolArray
    failures: tuple[SigntreeError, ...]


def load_dataset_crops(
    dataset: Dataset,
    size: int | CropPreprocessor,
    threads: int,
    on_progress: ProgressCallback,
    spill_path: Path | None = None,
) -> DecodedCrops:
    """Call `load_crops` on a dataset, cutting out the boxes if its images are whole frames."""
    boxes = dataset.boxes if dataset.in_frames else None
    return load_crops(
        dataset.paths, size, threads, on_progress, boxes, spill_path, dataset.read_image
    )


def load_crops(
    paths: Sequence[str],
    size: int | CropPreprocessor,
    threads: int,
    on_progress: ProgressCallback,
    boxes: FloatArray | None = None,
    spill_path: Path | None = None,
    image_reader: ImageReader = read_image,
) -> DecodedCrops:
    """Decode and resize one crop per path.

    Args:
        paths: The images. Consecutive equal paths are decoded once.
        size: The side of the resized crops in pixels, or a model's preprocessor.
        threads: The number of decoding threads.
        on_progress: Called after each chunk of images.
        boxes: The box to cut from each image. Without them the whole image is the crop.
        spill_path: If given, an array too large for memory is mapped to this path's disk.
        image_reader: Decodes one of `paths`.
    """
    preprocess = CropPreprocessor(size) if isinstance(size, int) else size
    pixels = allocate_buffer((len(paths), preprocess.size, preprocess.size, 3), spill_path)
    sizes = np.zeros((len(paths), 2), dtype=np.float32)

    def decode_chunk(chunk: list[list[int]]) -> list[SigntreeError]:
        errors = []
        for indices in chunk:
            try:
                image = image_reader(paths[indices[0]])
            except SigntreeError as error:
                errors.append(error)
                continue
            for index in indices:
                crop = image if boxes is None else Frame(image).crop_sign(boxes[index])
                pixels[index] = preprocess(crop)
                sizes[index] = crop.size
        return errors

    chunk_size = _CROPS_PER_CHUNK if boxes is None else _FRAMES_PER_CHUNK
    chunks = list(iter_chunks(group_indices_by_path(paths), chunk_size))
    failures = []
    for done_count, errors in enumerate(threaded_map(decode_chunk, chunks, threads), start=1):
        failures += errors
        on_progress(Progress("reading", done_count / len(chunks)))
    readable_mask = sizes[:, 0] > 0
    return DecodedCrops(
        compact_rows(pixels, readable_mask), sizes[readable_mask], readable_mask, tuple(failures)
    )


def group_indices_by_path(paths: Sequence[str]) -> Iterator[list[int]]:
    """Yield the indices of each run of equal paths."""
    return (list(indices) for _, indices in groupby(range(len(paths)), paths.__getitem__))


def get_normalized_sign_boxes(dataset: Dataset, sizes: FloatArray) -> FloatArray:
    """Return each sign's normalized box in the crop that `load_dataset_crops` gives."""
    boxes = np.full_like(dataset.boxes, np.nan) if dataset.in_frames else dataset.boxes
    return normalize_boxes(boxes, sizes)


def normalize_boxes(boxes: FloatArray, sizes: FloatArray) -> FloatArray:
    """Scale boxes to [0, 1] by crop size. Missing and implausible ones get the default box."""
    normalized = (boxes / np.tile(sizes, 2)).clip(0, 1)
    top_left = normalized[:, :2]
    bottom_right = normalized[:, 2:]
    # Copies of GTSRB are often resized while their tables are not.
    is_centered = (np.abs(top_left + bottom_right - 1) < _MAX_MARGIN_DIFFERENCE).all(axis=1)
    is_large = (bottom_right - top_left > _MIN_BOX_FRACTION).all(axis=1)
    return np.where((is_centered & is_large)[:, None], normalized, DEFAULT_SIGN_BOX)
