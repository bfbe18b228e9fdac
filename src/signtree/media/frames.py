"""`Frame`: a whole image or video frame, from which regions are read without a full copy."""

from __future__ import annotations

import math
import os

import numpy as np
from PIL import Image

from signtree.core.arrays import ByteArray, FloatArray
from signtree.media.images import ChannelOrder, ImageSource, read_image

# The context around a box on each side, as a fraction of the box's size. It matches GTSRB's.
_CROP_MARGIN = 0.1
# Video up to this size is cheap enough to decode and search every frame in full.
SMALL_FRAME_AREA_PX = 640 * 360
_VIDEO_SUFFIX_LIST = ".3gp .avi .flv .lrv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ts .webm .wmv"
VIDEO_SUFFIXES = frozenset(_VIDEO_SUFFIX_LIST.split())


class Frame:
    """Wraps an upright RGB image or array.

    Attributes:
        size: The width and height in pixels.
    """

    # The size of a `crop_sign` result relative to its box.
    CROP_SCALE = 1 + 2 * _CROP_MARGIN

    def __init__(self, source: Image.Image | ByteArray) -> None:
        self._source = source
        if isinstance(source, Image.Image):
            self.size = source.size
        else:
            self.size = (source.shape[1], source.shape[0])

    def to_image(self) -> Image.Image:
        source = self._source
        return source if isinstance(source, Image.Image) else Image.fromarray(source)

    def get_region(self, left: int, top: int, right: int, bottom: int) -> ByteArray:
        if isinstance(self._source, np.ndarray):
            return self._source[top:bottom, left:right]
        if (right - left, bottom - top) == self.size:
            return np.asarray(self._source)
        return np.asarray(self._source.crop((left, top, right, bottom)))

    def reduce_region(self, left: int, top: int, right: int, bottom: int, factor: int) -> ByteArray:
        """Return a region with sides shorter by `factor`, rounded down."""
        pixels = self.get_region(left, top, right, bottom)
        reduced = np.asarray(Image.fromarray(pixels).reduce(factor)) if factor > 1 else pixels
        return reduced[: (bottom - top) // factor, : (right - left) // factor]

    def sample_gray(self, step: int) -> ByteArray:
        """Return the brightness of every `step`th pixel of every `step`th row: here its green."""
        pixels = self.get_region(0, 0, *self.size)
        return np.ascontiguousarray(pixels[step // 2 :: step, step // 2 :: step, 1])

    def crop_sign(self, box: FloatArray) -> Image.Image:
        """Return `box` with a margin, clipped to the frame; or the whole frame if `box` is NaN."""
        if np.isnan(box).any():
            return self.to_image()
        margin = _CROP_MARGIN * (box[2:] - box[:2])
        left, top = map(int, (box[:2] - margin).clip(0))
        right, bottom = map(math.ceil, np.minimum(box[2:] + margin, self.size))
        return self.crop_image(left, top, right, bottom)

    def crop_image(self, left: int, top: int, right: int, bottom: int) -> Image.Image:
        if isinstance(self._source, np.ndarray):
            return Image.fromarray(self._source[top:bottom, left:right])
        return self._source.crop((left, top, right, bottom))


def read_frame(source: ImageSource, channels: ChannelOrder = "rgb") -> Frame:
    """Like `read_image`, but wrap an RGB uint8 array without copying it."""
    if isinstance(source, np.ndarray) and channels == "rgb" and _is_rgb_array(source):
        return Frame(source)
    return Frame(read_image(source, channels))


def is_video(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in VIDEO_SUFFIXES


def _is_rgb_array(array: ByteArray) -> bool:
    return array.dtype == np.uint8 and array.size > 0 and array.shape[2:] == (3,)
