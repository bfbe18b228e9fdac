"""`PlanarFrame`: a decoded video frame whose regions are converted to RGB on demand."""

from __future__ import annotations

import math
import re
from functools import cached_property
from typing import Any, cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from signtree.core.arrays import ByteArray
from signtree.media.frames import Frame

_PLANAR_FORMAT = re.compile(r"yuvj?4(20|22|44)p(1[02]le)?|nv12|p010le")
# Their second plane interleaves both chroma components, and p010le fills the high bits.
_SEMI_PLANAR_FORMATS = ("nv12", "p010le")
# A multiple of every chroma subsampling factor, and of the width of libswscale's SIMD code.
_ALIGNMENT_PX = 16
# FFmpeg's AVCOL_RANGE_JPEG.
_FULL_RANGE_TAG = 2
# From version 17, PyAV scales on a thread pool of each reformatter, which a forked child lacks.
SCALER_OPTIONS: dict[str, Any] = {"threads": 1} if int(av.__version__.split(".")[0]) >= 17 else {}


class PlanarFrame(Frame):
    """Has the pixels of `VideoFrame.read`, at a cost that is proportional to the region read."""

    def __init__(self, decoded: av.VideoFrame) -> None:
        self._decoded = decoded
        self._quarter_turns = round(decoded.rotation / 90) % 4
        stored_size = (decoded.width, decoded.height)
        self.size = stored_size[::-1] if self._quarter_turns % 2 else stored_size
        # A sign's crops lie within its search region or its window, and so need no new conversion.
        self._converted_regions: list[tuple[int, int, ByteArray]] = []

    @staticmethod
    def supports_frame(decoded: av.VideoFrame) -> bool:
        is_even = decoded.width % 2 == 0 and decoded.height % 2 == 0
        is_planar = bool(_PLANAR_FORMAT.fullmatch(decoded.format.name))
        return is_even and is_planar and all(plane.line_size > 0 for plane in decoded.planes)

    def to_image(self) -> Image.Image:
        return self.crop_image(0, 0, *self.size)

    def get_region(self, left: int, top: int, right: int, bottom: int) -> ByteArray:
        for x, y, pixels in self._converted_regions:
            if (
                x <= left
                and y <= top
                and right - x <= pixels.shape[1]
                and bottom - y <= len(pixels)
            ):
                return pixels[top - y : bottom - y, left - x : right - x]
        pixels = self._convert_region(left, top, right, bottom, 1)
        self._converted_regions.append((left, top, pixels))
        return pixels

    def reduce_region(self, left: int, top: int, right: int, bottom: int, factor: int) -> ByteArray:
        if factor == 1:
            return self.get_region(left, top, right, bottom)
        return self._convert_region(left, top, right, bottom, factor)

    def sample_gray(self, step: int) -> ByteArray:
        upright = np.rot90(self._planes[0][..., 0], self._quarter_turns)
        luma = upright[step // 2 :: step, step // 2 :: step]
        pixel_format = self._decoded.format
        bit_count = 16 if pixel_format.name == "p010le" else pixel_format.components[0].bits
        return (luma >> (bit_count - 8) if bit_count > 8 else luma).astype(np.uint8)

    @cached_property
    def _planes(self) -> list[NDArray[Any]]:
        return _view_planes(self._decoded)

    def crop_image(self, left: int, top: int, right: int, bottom: int) -> Image.Image:
        return Image.fromarray(self.get_region(left, top, right, bottom))

    def _convert_region(
        self, left: int, top: int, right: int, bottom: int, factor: int
    ) -> ByteArray:
        width, height = self.size
        # Rounding the size down keeps the origin exact under every rotation.
        right -= (right - left) % factor
        bottom -= (bottom - top) % factor
        for _ in range(self._quarter_turns):
            left, top, right, bottom = height - bottom, left, height - top, right
            width, height = height, width
        pixels = self._convert_stored_region(left, top, right, bottom, factor)
        return np.rot90(pixels, self._quarter_turns) if self._quarter_turns else pixels

    def _convert_stored_region(
        self, left: int, top: int, right: int, bottom: int, factor: int
    ) -> ByteArray:
        decoded = self._decoded
        # Each output pixel is the mean of at most 2 x 2 samples, however large `factor` is.
        step = factor // 2 if factor % 2 == 0 else 1
        # The origin must not split a chroma sample. A reduced region may be off by one pixel.
        x_offset = left % 2 if factor == 1 else 0
        y_offset = top % 2 if factor == 1 else 0
        width = (right - left) // factor + x_offset
        height = (bottom - top) // factor + y_offset
        output_width = _ALIGNMENT_PX * max(math.ceil(width / _ALIGNMENT_PX), 1)
        output_height = max(height + height % 2, 2)
        region = av.VideoFrame(
            output_width * factor // step, output_height * factor // step, decoded.format.name
        )
        region.colorspace = decoded.colorspace
        region.color_range = decoded.color_range
        for source, target in zip(self._planes, _view_planes(region), strict=True):
            row = (top - y_offset) * source.shape[0] // decoded.height
            column = (left - x_offset) * source.shape[1] // decoded.width
            samples = source[row::step, column::step][: target.shape[0], : target.shape[1]]
            row_count, column_count, _ = samples.shape
            target[:row_count, :column_count] = samples
            # Beyond the frame's edge, the scaler would otherwise read uninitialized memory.
            target[:row_count, column_count:] = samples[:, -1:]
            target[row_count:] = target[row_count - 1]
        pixels = convert_frame_to_rgb(region, VideoReformatter(), (output_width, output_height))
        return pixels[y_offset:height, x_offset:width]


def convert_frame_to_rgb(
    frame: av.VideoFrame, reformatter: VideoReformatter, size: tuple[int, int] | None = None
) -> ByteArray:
    """Return the pixels in their stored orientation, reduced to `size` if that is given."""
    width, height = size or (frame.width, frame.height)
    is_full_range = frame.color_range == _FULL_RANGE_TAG or frame.format.name.startswith("yuvj")
    # PyAV 15 applies the frame's matrix only if the target's differs, and its range only if passed.
    converted = reformatter.reformat(
        frame,
        width,
        height,
        "rgb24",
        dst_colorspace="DEFAULT",
        interpolation="AREA",
        src_color_range="JPEG" if is_full_range else None,
        **SCALER_OPTIONS,
    )
    return cast(ByteArray, converted.to_ndarray())


def _view_planes(frame: av.VideoFrame) -> list[NDArray[Any]]:
    """Return each plane's samples without a copy, shape (height, width, component_count)."""
    sample_type = np.dtype("u1" if frame.format.components[0].bits == 8 else "<u2")
    is_semi_planar = frame.format.name in _SEMI_PLANAR_FORMATS
    views: list[NDArray[Any]] = []
    for index, plane in enumerate(frame.planes):
        component_count = 2 if index and is_semi_planar else 1
        shape = (plane.height, plane.width, component_count)
        strides = (plane.line_size, component_count * sample_type.itemsize, sample_type.itemsize)
        views.append(np.ndarray(shape, sample_type, cast(bytes, plane), strides=strides))
    return views
