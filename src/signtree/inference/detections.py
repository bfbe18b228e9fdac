"""Detection results: as arrays inside the pipeline, and as decoded objects for callers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray, IntArray
from signtree.inference.decoding import Prediction


@dataclass(frozen=True)
class Detections:
    """The undecoded detections of one frame.

    Attributes:
        boxes: Shape (count, 4).
        scores: Shape (count,).
        probabilities: The class probabilities followed by the outliers', one row per box.
        readings: The value reader's output per box, all zero where it did not run; or None.
        plates: For each box, the plates below it or None. Empty if no box has any.
    """

    boxes: FloatArray
    scores: FloatArray
    probabilities: FloatArray
    readings: FloatArray | None = None
    plates: Sequence[Detections | None] = ()

    def select_rows(self, selection: BoolArray | IntArray) -> Detections:
        """Return the detections that a mask or an index array selects."""
        return Detections(
            self.boxes[selection],
            self.scores[selection],
            self.probabilities[selection],
            None if self.readings is None else self.readings[selection],
            [self.plates[index] for index in np.arange(len(self.plates))[selection]]
            if self.plates
            else (),
        )

    def get_reading(self, index: int) -> FloatArray | None:
        """Return the reading of one box, or None if the value reader skipped it."""
        if self.readings is None or not self.readings[index].any():
            return None
        return np.asarray(self.readings[index])

    def get_plates(self, index: int) -> Detections | None:
        return self.plates[index] if self.plates else None


@dataclass(frozen=True)
class Plate:
    """A supplementary plate below a sign. It is unread if it has neither a `label` nor a `text`.

    Attributes:
        code: The plate's official code, or None if it has none or the model abstains.
        text: Its lines of text, joined by spaces. None if it has none, or without the `ocr` extra.
        box: `x1, y1, x2, y2` in pixels, in the same frame as the sign's box.
        label: The id of its class, or None if the model abstains.
        name: The English name of its class, or None if the model abstains.
        value: The number on a plate whose class carries one, or None.
        unit: The unit of `value`. Without a value, it means that the plate's number is unread.
    """

    code: str | None
    text: str | None
    box: tuple[float, float, float, float]
    label: str | None = None
    name: str | None = None
    value: float | None = None
    unit: str | None = None

    @property
    def verdict(self) -> str:
        """The plate as display text: "Lorries", "Distance 100 m", '"7-18 h"' or "unread plate"."""
        if self.value is not None:
            return f"{self.name or 'plate'} {self.value:g} {self.unit}"
        quoted_text = self.text and f'"{self.text}"'
        return " ".join(filter(None, [self.name, quoted_text])) or "unread plate"


@dataclass(frozen=True)
class Detection(Prediction):
    """A sign in a frame: a `Prediction` with a bounding box.

    Attributes:
        box: `x1, y1, x2, y2` in pixels of the upright image, ends exclusive.
        score: The detection score from 0 to 1, which combines the finder's and the classifier's.
        plates: The supplementary plates below the sign, from top to bottom.
        text: The name on a town entrance sign. None for other signs, or without the `ocr` extra.
    """

    box: tuple[float, float, float, float]
    score: float
    plates: tuple[Plate, ...] = field(default=(), kw_only=True)
    text: str | None = field(default=None, kw_only=True)

    @property
    def caption(self) -> str:
        """The `verdict`, followed by the town's name and the plates."""
        sign = f'{self.verdict} "{self.text}"' if self.text else self.verdict
        return " + ".join([sign, *(plate.verdict for plate in self.plates)])
