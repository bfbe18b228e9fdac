"""Conversion of detections and finished tracks to the inventory's observations."""

from __future__ import annotations

import io
import os

import numpy as np
from PIL import Image

from signtree.core.arrays import ByteArray, FloatArray
from signtree.geometry.boxes import get_box_centers, get_box_sizes
from signtree.inference.detections import Detection
from signtree.inventory.records import Observation, ObservationImages, Reading, SignPlate
from signtree.media.frames import Frame
from signtree.surveying.localization import PixelTrack, compute_appearance

_MAX_CROP_SIDE_PX = 192
_FRAME_SIDE_PX = 960
# An identity switch: after a gap, a much smaller box, many box heights away.
_MIN_SWITCH_GAP_S = 0.5
_MIN_SWITCH_STEP_HEIGHTS = 5
_MAX_SWITCH_HEIGHT_RATIO = 0.7


def build_observation(
    detection: Detection,
    *,
    class_key: str,
    is_unlisted: bool,
    path: str,
    frame: Frame,
    crop: ByteArray,
    time_s: float,
    trajectory: FloatArray,
) -> Observation:
    """Return the observation whose best view is `detection`, in `frame` at media time `time_s`.

    `trajectory` has rows of a media time and a box. `is_unlisted` means that `class_key` stands for
    a number that the model has no class for.
    """
    confidence = (detection.value_confidence if is_unlisted else None) or detection.confidence
    plates = tuple(
        SignPlate(each.code, each.text, each.box, each.name, each.value, each.unit)
        for each in detection.plates
    )
    value_confidence = round(detection.value_confidence or 1.0, 4)
    return Observation(
        class_key=class_key,
        is_labelled=detection.label is not None or is_unlisted,
        confidence=round(confidence, 4),
        score=round(detection.score, 4),
        source=get_source_name(path),
        best_time_s=time_s,
        box=detection.box,
        frame_size=frame.size,
        has_plate=bool(detection.plates),
        reading=Reading(
            detection.value, value_confidence, detection.text, plates, detection.sign_type
        ),
        trajectory=trajectory.astype("<f8").tobytes(),
        appearance=compute_appearance(crop).astype("<f4").tobytes(),
    )


def get_source_name(path: str) -> str:
    """Return the file's name alone: inventories get shared, and paths can be private."""
    return os.path.basename(path).encode(errors="replace").decode()


def build_pixel_track(observation: Observation, offset_s: float, time_scale: float) -> PixelTrack:
    """Return the observation in recording time, given its file's offset in the recording."""
    trajectory = _remove_identity_switches(observation.decode_trajectory(), observation.best_time_s)
    return PixelTrack(
        times_s=offset_s + time_scale * trajectory[:, 0],
        boxes=trajectory[:, 1:],
        image_size=observation.frame_size,
        class_key=observation.class_key,
        is_labelled=observation.is_labelled,
        confidence=observation.confidence,
        score=observation.score,
        appearance=np.frombuffer(observation.appearance, dtype="<f4"),
    )


def _remove_identity_switches(trajectory: FloatArray, best_time_s: float) -> FloatArray:
    """Return the rows around the best view, up to where the tracker changed to another object.

    After a gap, the track of a sign that has passed can continue with a distant one of its class.
    """
    if len(trajectory) < 3:
        return trajectory
    intervals_s = np.diff(trajectory[:, 0])
    heights_px = get_box_sizes(trajectory[:, 1:])[:, 1]
    steps_px = np.linalg.norm(np.diff(get_box_centers(trajectory[:, 1:]), axis=0), axis=1)
    is_switch = (
        (intervals_s > max(_MIN_SWITCH_GAP_S, 2.5 * float(np.median(intervals_s))))
        & (steps_px > _MIN_SWITCH_STEP_HEIGHTS * heights_px[:-1])
        & (heights_px[1:] < _MAX_SWITCH_HEIGHT_RATIO * heights_px[:-1])
    )
    segment_ids = np.append(0, is_switch.cumsum())
    best_index = np.abs(trajectory[:, 0] - best_time_s).argmin()
    return np.asarray(trajectory[segment_ids == segment_ids[best_index]])


def encode_images(crop: Image.Image, frame: Frame) -> ObservationImages:
    """Return the crop as PNG and the frame as a small JPEG, both without metadata."""
    crop_file = io.BytesIO()
    crop.thumbnail((_MAX_CROP_SIDE_PX, _MAX_CROP_SIDE_PX))
    crop.save(crop_file, "PNG", compress_level=1)
    frame_file = io.BytesIO()
    reduction = round(max(frame.size) / _FRAME_SIDE_PX) or 1
    scene = Image.fromarray(frame.reduce_region(0, 0, *frame.size, reduction))
    scene.save(frame_file, "JPEG", quality=70, comment="")
    return ObservationImages(crop_file.getvalue(), frame_file.getvalue())
