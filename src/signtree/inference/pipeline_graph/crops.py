"""`Frame.crop_sign` and `resize_square` as graph nodes.

ONNX's Resize is not antialiased before opset 18, and RoiAlign samples differently from Pillow. So
Pillow's filter is applied as two matrix products. They repeat its fixed-point arithmetic, which
float64 holds exactly: one gray level can change an INT8 network's choice between close classes.
"""

from __future__ import annotations

import numpy as np

from signtree.inference.pipeline_graph.boxes import add_box_sizes
from signtree.inference.pipeline_graph.proposals import add_frame_size
from signtree.media.frames import Frame
from signtree.models.onnx.expressions import Tensor

_FIXED_POINT_ONE = 2**22


def add_crops(frame: Tensor, boxes: Tensor, size_px: int) -> Tensor:
    """Return the uint8 crops of one or more boxes, shape (box_count, size_px, size_px, 3)."""
    margins = add_box_sizes(boxes) * ((Frame.CROP_SCALE - 1) / 2)
    starts = (boxes.slice_axis(0, 2) - margins).maximum(0.0)
    ends = (boxes.slice_axis(2, 4) + margins).minimum(add_frame_size(frame))
    return add_resized_regions(frame, starts, ends.apply_operator("Ceil"), size_px)


def add_resized_regions(frame: Tensor, starts: Tensor, ends: Tensor, size_px: int) -> Tensor:
    """Return the regions between one or more pairs of corners, each resized to a square."""
    starts = starts.cast_dtype(np.int64)
    ends = ends.cast_dtype(np.int64)

    def build_crop(index: Tensor) -> list[Tensor]:
        region = frame.apply_operator(
            "Slice", starts.gather_slices(index), ends.gather_slices(index), [2, 1]
        )
        return [
            frame.graph.add_constant(True),
            add_resize(region, size_px).apply_operator("Squeeze", [0]),
        ]

    (crops,) = frame.graph.add_loop(starts.get_size(0), build_crop)
    return crops.reshape_tensor([-1, size_px, size_px, 3])


def add_resize(images: Tensor, size_px: int) -> Tensor:
    """Resize uint8 images of shape (count, height, width, 3) like Pillow's `BILINEAR`."""
    pixels = images.permute_axes(0, 3, 1, 2).cast_dtype(np.float64)
    pixels = _add_rounding(
        pixels @ _add_filter(images.get_size(2), size_px, input_axis=0)
    ).cast_dtype(np.float64)
    pixels = _add_rounding(_add_filter(images.get_size(1), size_px, input_axis=1) @ pixels)
    return pixels.cast_dtype(np.uint8).permute_axes(0, 2, 3, 1)


def _add_filter(input_size: Tensor, output_size: int, input_axis: int) -> Tensor:
    """Return the fixed-point weights of a triangle filter, with the inputs along `input_axis`.

    The other orientation cannot be a Transpose: ONNX Runtime 1.24 would fuse that into a
    FusedMatMul, which it does not implement for float64.
    """
    # In units of 1 / (2 * output_size) input pixels, all positions are integers.
    input_centers = input_size.graph.add_node("Range", 1, 2 * input_size, 2) * output_size
    output_centers = input_size * np.arange(1, 2 * output_size, 2)
    distances = (
        input_centers.insert_axis(1 - input_axis) - output_centers.insert_axis(input_axis)
    ).apply_operator("Abs")
    weights = (2 * input_size.maximum(output_size) - distances).maximum(0)
    totals = weights.reduce_sum(input_axis, keepdims=True)
    return ((weights * (2 * _FIXED_POINT_ONE) + totals) / (2 * totals)).cast_dtype(np.float64)


def _add_rounding(fixed_point_values: Tensor) -> Tensor:
    return (fixed_point_values.cast_dtype(np.int64) + _FIXED_POINT_ONE // 2) / _FIXED_POINT_ONE
