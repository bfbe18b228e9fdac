"""Runs the detection pipeline on callers' images, with one `Found` per image."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from signtree.core.arrays import FloatArray
from signtree.core.errors import SigntreeError
from signtree.inference.detections import Detection
from signtree.inference.found import Found
from signtree.inference.pipeline import DetectionPipeline
from signtree.media.frames import Frame


def build_found(frame: Frame, path: str | None, signs: list[Detection]) -> Found:
    """Keep a copy of an in-memory frame, because a camera loop may reuse its buffer."""
    return Found(path, frame.size, signs, image=None if path else frame.to_image().copy())


def classify_frame_boxes(
    pipeline: DetectionPipeline, frame: Frame, path: str | None, boxes: ArrayLike, top: int
) -> Found:
    """Return one detection per box, with the score that `boxes` has for it, or else 1."""
    box_array = _validate_boxes(getattr(boxes, "xyxy", boxes), frame.size)
    scores = getattr(boxes, "confidence", None)
    signs = []
    for index, box in enumerate(box_array):
        detections = pipeline.classify_boxes(frame, box[None])
        (sign,) = pipeline.decode_detections(detections, path, top, frame)
        signs.append(sign if scores is None else replace(sign, score=float(scores[index])))
    return build_found(frame, path, signs)


def _validate_boxes(boxes: ArrayLike, frame_size: tuple[int, int]) -> FloatArray:
    """Return `boxes` clipped to the frame."""
    remedy = "Pass rows of x1, y1, x2, y2 in pixels, or a supervision.Detections"
    try:
        array = np.asarray(boxes, dtype=float)
    except (TypeError, ValueError) as error:
        raise SigntreeError("boxes", f"is no array of numbers ({error})", remedy) from error
    if array.size and (array.ndim not in (1, 2) or array.shape[-1] != 4):
        raise SigntreeError("boxes", f"has the shape {array.shape}", remedy)
    array = array.reshape(-1, 4)
    clipped = array.clip(0, np.tile(frame_size, 2))
    is_valid = (clipped[:, 2:] - clipped[:, :2] > 1).all(axis=1)
    if not is_valid.all():
        problem = f"has {array[is_valid.argmin()].tolist()}, which is empty in {frame_size} pixels"
        raise SigntreeError("boxes", problem, remedy)
    return np.asarray(clipped)
