"""The conversion of a crop to a network input, which training and inference share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from signtree.core.arrays import ByteArray

# A crop is upscaled if both of its sides are shorter than this.
SMALL_CROP_SIDE_PX = 32


def resize_square(image: Image.Image, size: int) -> ByteArray:
    """Resize the whole image, ignoring its aspect ratio, to shape (size, size, channels)."""
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))


@dataclass(frozen=True)
class CropPreprocessor:
    """Converts a crop to a network input.

    Attributes:
        size: The network's input side in pixels.
        upscale: A super-resolution function, applied to small crops before they are resized.
    """

    size: int
    upscale: Callable[[Image.Image], Image.Image] | None = None

    def __call__(self, crop: Image.Image) -> ByteArray:
        if self.upscale and max(crop.size) < SMALL_CROP_SIDE_PX:
            crop = self.upscale(crop)
        return resize_square(crop, self.size)
