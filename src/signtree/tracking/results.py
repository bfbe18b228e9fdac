"""The decoded results of tracking. The field names are also output fields."""

from __future__ import annotations

from dataclasses import dataclass, field

from signtree.core.arrays import ByteArray, FloatArray
from signtree.inference.detections import Detection
from signtree.media.frames import Frame


@dataclass(frozen=True)
class Sighting(Detection):
    """A tracked detection in one frame. Its class and score are the track's so far.

    Attributes:
        track: The track id.
        frame: The frame index.
        time: The frame's timestamp in seconds.
    """

    track: int
    frame: int
    time: float


@dataclass(frozen=True)
class Record(Sighting):
    """A finished track: one physical sign, classified by the weighted vote of its detections.

    `box`, `frame` and `time` are those of its best view.

    Attributes:
        first_time: The timestamp of the first detection, in seconds.
        last_time: The timestamp of the last detection, in seconds.
        sightings: The number of detections.
        crop: The best view's crop, as an RGB array.
        trail: The trajectory, as rows of `time, x1, y1, x2, y2`.
        scene: The best view's frame with `keep_frames`, else None.
    """

    first_time: float
    last_time: float
    sightings: int
    crop: ByteArray = field(repr=False, compare=False)
    trail: FloatArray = field(repr=False, compare=False)
    scene: Frame | None = field(repr=False, compare=False)


@dataclass(frozen=True)
class Update:
    """The tracker's result for one frame.

    Attributes:
        sightings: The tracked signs that are visible in this frame.
        records: The tracks that have just ended.
    """

    sightings: list[Sighting]
    records: list[Record]
