"""The input of localization: one sign's boxes in consecutive frames."""

from __future__ import annotations

from dataclasses import dataclass

from signtree.core.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class PixelTrack:
    """A track from the pixel tracker, or a single detection in a photo.

    Attributes:
        times_s: Increasing recording times, shape (n,), with n at least 1.
        boxes: One box per time, shape (n, 4).
        image_size: Width and height of the upright frame.
        class_key: The most probable class, also when `is_labelled` is False.
        appearance: `compute_appearance` of the best crop.
        other_class_keys: What some of its boxes were read as.
    """

    times_s: FloatArray
    boxes: FloatArray
    image_size: tuple[int, int]
    class_key: str
    is_labelled: bool
    confidence: float
    score: float
    appearance: FloatArray | None = None
    other_class_keys: frozenset[str] = frozenset()
