"""Converts arrays and Pillow's other modes to 8-bit RGB."""

from __future__ import annotations

from typing import Literal

import numpy as np
from PIL import Image

from signtree.core.arrays import ByteArray
from signtree.core.errors import SigntreeError
from signtree.core.paths import PathLike

ChannelOrder = Literal["rgb", "bgr"]

_OPAQUE_WHITE = (255, 255, 255, 255)


def convert_array_to_image(array: ByteArray, channels: ChannelOrder) -> Image.Image:
    """Convert a uint8 array with 1, 3 or 4 channels. Raise `SigntreeError` for any other."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    has_color = array.ndim == 3 and array.shape[2] in (3, 4)
    if array.dtype != np.uint8 or array.size == 0 or not (has_color or array.ndim == 2):
        raise SigntreeError(
            "array",
            f"has type {array.dtype} and shape {array.shape}",
            "Pass uint8 values from 0 to 255, shaped height x width x 3",
        )
    if has_color and channels == "bgr":
        channel_indices = [2, 1, 0, 3][: array.shape[2]]
        array = array[:, :, channel_indices]
    return Image.fromarray(array)


def convert_to_rgb(image: Image.Image, source_name: PathLike) -> Image.Image:
    """Return `image` as 8-bit RGB, with any transparency composited over white."""
    # Pillow opens 16-bit PGM files in its 32-bit mode, and its own conversion clips at 255.
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        values = np.asarray(image, dtype=np.float32) * (255 / 65535)
        image = Image.fromarray(values.round().astype(np.uint8))
    elif image.mode in ("I", "F"):
        problem = f"has 32-bit pixels (mode {image.mode}), whose value range is undefined"
        raise SigntreeError(source_name, problem, "Convert it to 8 or 16 bits per channel")
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, _OPAQUE_WHITE)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
