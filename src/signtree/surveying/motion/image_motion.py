"""Sparse optical flow between a recording's frames, as the scan stores it."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from signtree.core.arrays import FloatArray

FEATURE_COUNT = 64
_FORMAT_VERSION = 1
_FLOW_STEPS_PER_PX = 32
_MISSING_FLOW = np.iinfo(np.int16).min


@dataclass(frozen=True, eq=False)
class ImageMotion:
    """One row per pair of frames. It assumes no camera model, so that it outlives a calibration.

    Attributes:
        intervals_s: The times of the pair's two frames, shape (n, 2).
        image_sizes: Width and height of the thumbnails, shape (n, 2).
        points_px: Features in the first thumbnail, whole pixels, shape (n, FEATURE_COUNT, 2).
        flows_px: Their displacement in the second thumbnail; NaN if not tracked.
    """

    intervals_s: FloatArray
    image_sizes: FloatArray
    points_px: FloatArray
    flows_px: FloatArray

    def __len__(self) -> int:
        return len(self.intervals_s)

    def select_rows(self, rows: slice | np.typing.NDArray[np.generic]) -> ImageMotion:
        return ImageMotion(*(getattr(self, field.name)[rows] for field in fields(self)))

    def to_bytes(self) -> bytes:
        is_missing = np.isnan(self.flows_px)
        flow_steps = np.where(is_missing, _MISSING_FLOW, self.flows_px * _FLOW_STEPS_PER_PX)
        buffer = io.BytesIO()
        np.savez_compressed(
            buffer,
            version=_FORMAT_VERSION,
            intervals_s=self.intervals_s,
            image_sizes=self.image_sizes.astype(np.uint16),
            points_px=self.points_px.astype(np.uint16),
            flow_steps=flow_steps.astype(np.int16),
        )
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> ImageMotion:
        with np.load(io.BytesIO(data)) as arrays:
            if arrays["version"] != _FORMAT_VERSION:
                raise ValueError(
                    f"image motion has format {arrays['version']}, expected {_FORMAT_VERSION}"
                )
            flow_steps = arrays["flow_steps"]
            flows_px = flow_steps.astype(np.float32) / _FLOW_STEPS_PER_PX
            flows_px[flow_steps == _MISSING_FLOW] = np.nan
            return cls(
                arrays["intervals_s"],
                arrays["image_sizes"].astype(np.float32),
                arrays["points_px"].astype(np.float32),
                flows_px,
            )


def quantize_flows(flows_px: FloatArray) -> FloatArray:
    """Round to the stored precision, so that a rerun from the inventory gives the same result."""
    return np.asarray(np.round(flows_px * _FLOW_STEPS_PER_PX) / _FLOW_STEPS_PER_PX)


def concatenate_motion(
    clips: Sequence[tuple[ImageMotion, float]], time_scale: float = 1.0
) -> ImageMotion:
    """Join the files of a recording, each given with the recording time of its first frame.

    `time_scale` is real seconds per second of media time.
    """
    no_features = np.zeros((0, FEATURE_COUNT, 2), np.float32)
    empty = ImageMotion(np.zeros((0, 2)), np.zeros((0, 2), np.float32), no_features, no_features)
    clips = [(empty, 0.0), *clips]
    return ImageMotion(
        np.concatenate([clip.intervals_s * time_scale + offset_s for clip, offset_s in clips]),
        np.concatenate([clip.image_sizes for clip, _ in clips]),
        np.concatenate([clip.points_px for clip, _ in clips]),
        np.concatenate([clip.flows_px for clip, _ in clips]),
    )
