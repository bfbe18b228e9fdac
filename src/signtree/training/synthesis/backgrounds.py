"""Backgrounds for synthetic signs, cropped from the user's photos."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from signtree.core.arrays import ByteArray
from signtree.core.errors import SigntreeError
from signtree.core.parallel import threaded_map
from signtree.media.discovery import list_images
from signtree.media.images import read_image
from signtree.media.preprocessing import resize_square

_PATCH_COUNT = 4000
_MAX_PHOTO_COUNT = 400
_MAX_PHOTO_SIDE_PX = 1600
_MIN_PATCH_SIDE_PX = 24


def sample_background_patches(
    directory: Path | None, size_px: int, threads: int, rng: np.random.Generator
) -> tuple[ByteArray, tuple[SigntreeError, ...]]:
    """Crop random squares from up to 400 of the photos in `directory`.

    Returns:
        The patches, shape (count, size_px, size_px, 3), and an error for each unreadable photo.
        Without a directory, there are none of either.

    Raises:
        SigntreeError: No photo is readable.
    """
    if directory is None:
        return np.empty((0, size_px, size_px, 3), dtype=np.uint8), ()
    paths = list_images(directory)
    paths = paths[:: math.ceil(len(paths) / _MAX_PHOTO_COUNT)]
    # For each patch of each photo: its log size, x and y, as fractions of their ranges.
    fractions = rng.random((len(paths), math.ceil(_PATCH_COUNT / len(paths)), 3))

    def crop_patches(index: int) -> list[ByteArray] | SigntreeError:
        try:
            photo = read_image(paths[index])
        except SigntreeError as error:
            return error
        photo.thumbnail((_MAX_PHOTO_SIDE_PX, _MAX_PHOTO_SIDE_PX))
        shorter_side_px = min(photo.size)
        min_side_px = min(shorter_side_px, _MIN_PATCH_SIDE_PX)
        max_side_px = min(shorter_side_px, max(shorter_side_px // 4, 2 * size_px))
        sides_px = min_side_px * (max_side_px / min_side_px) ** fractions[index, :, :1]
        origins = fractions[index, :, 1:] * (np.array(photo.size) - sides_px)
        boxes = np.concatenate([origins, origins + sides_px], axis=1).round().tolist()
        return [resize_square(photo.crop(box), size_px) for box in boxes]

    results = list(threaded_map(crop_patches, range(len(paths)), threads))
    failures = tuple(result for result in results if isinstance(result, SigntreeError))
    if len(failures) == len(results):
        raise failures[0]
    return np.concatenate([result for result in results if isinstance(result, list)]), failures
