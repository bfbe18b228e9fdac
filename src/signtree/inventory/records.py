"""The record types of an inventory. Field names of the structs are stored as JSON keys."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET, Struct, UnsetType

from signtree.core.arrays import FloatArray

Review = Literal["confirmed", "relabelled", "deleted"]
Status = Literal["present", "missing"]
Box = tuple[float, float, float, float]

_FULL_QUALITY_HEIGHT_PX = 64


@dataclass(frozen=True)
class Position:
    """A WGS 84 position.

    Attributes:
        longitude: Degrees east.
        latitude: Degrees north.
        method: "triangulated", "size", "camera" or "manual".
        uncertainty: The standard error in metres.
    """

    longitude: float
    latitude: float
    method: str
    uncertainty: float


@dataclass(frozen=True)
class SignPlate:
    """A supplementary plate of a `Sign`. It is unread if it has no `code`, `text` or `name`.

    Attributes:
        code: The plate's official code, or None.
        text: The text on it, or None.
        box: Its box in the frame of the sign's best view, or None if another view showed it.
        name: The name of its class, or None.
        value: The number on it, or None.
        unit: The unit of `value`. Without a value, it means that the plate's number is unread.
    """

    code: str | None
    text: str | None
    box: tuple[float, float, float, float] | None = None
    name: str | None = None
    value: float | None = None
    unit: str | None = None


class Reading(Struct, frozen=True, omit_defaults=True):
    """What was read on and below a sign, beyond its class.

    `sign_type` is the type that the model is confident of, even where it abstains on the class.
    """

    value: float | None = None
    value_confidence: float = 1.0
    text: str | None = None
    plates: tuple[SignPlate, ...] = ()
    sign_type: str | None = None


class Observation(Struct, frozen=True):
    """One pixel track in a video file, or one detection in a photo.

    Attributes:
        class_key: The most probable class, as a key of the inventory's classes.
        is_labelled: Whether the model committed to that class.
        confidence: The probability of that class.
        score: The detection score.
        source: The media file's name.
        best_time_s: The media time of the best view.
        box: The box in the best view.
        frame_size: The frame's width and height.
        has_plate: Whether a supplementary plate seems to be below the sign.
        trajectory: Little-endian float64 rows of a media time and a box; empty from format 1.
        appearance: A little-endian float32 feature vector of the crop, empty likewise.
        reading: Its value, text and plates.
    """

    class_key: str
    is_labelled: bool
    confidence: float
    score: float
    source: str
    best_time_s: float
    box: Box
    frame_size: tuple[int, int]
    has_plate: bool = False
    trajectory: bytes = b""
    appearance: bytes = b""
    reading: Reading = Reading()

    @property
    def quality(self) -> float:
        """The weight of this observation's class vote."""
        height_px = min(self.box[3] - self.box[1], _FULL_QUALITY_HEIGHT_PX)
        return (self.confidence + 1e-6) * self.score * height_px

    def decode_trajectory(self) -> FloatArray:
        """Return `trajectory` as an array of shape (count, 5)."""
        return np.frombuffer(self.trajectory, dtype="<f8").reshape(-1, 5)


class ObservationImages(NamedTuple):
    """The best view's crop as PNG, and its frame as a small JPEG."""

    crop: bytes
    frame: bytes


@dataclass(frozen=True)
class StoredObservation:
    """An observation and its row. `is_pinned` means that a person set `sign_id`."""

    id: int
    sign_id: int | None
    has_images: bool
    observation: Observation
    is_pinned: bool = False


class Localization(Struct, frozen=True):
    """Where one sign stands, according to one recording.

    Attributes:
        first_time_s: The recording time at which it came into view.
        last_time_s: The recording time at which it left the view.
        position: Its position, or None without GPS.
        facing_deg: The compass direction that its face looks in.
        lateral_offset_m: Its distance to the right of the camera's line of sight.
        is_moving: Whether it moves with the traffic.
    """

    first_time_s: float
    last_time_s: float
    position: Position | None
    facing_deg: float | None
    lateral_offset_m: float
    is_moving: bool


class SignPass(Struct, frozen=True):
    """One sign, passed once: the votes of its observations, and their joint localization.

    `above_observation_id` shows the sign that is directly above it on the same pole.
    """

    observation_id: int
    quality: float
    class_key: str
    is_labelled: bool
    confidence: float
    has_plate: bool
    localization: Localization
    reading: Reading = Reading()
    above_observation_id: int | None = None


class SignOverrides(Struct, frozen=True, omit_defaults=True):
    """The fields of a sign that a person has set. The others are `UNSET`."""

    lon_lat: tuple[float, float] | UnsetType = UNSET
    facing_deg: float | UnsetType | None = UNSET
    value: float | UnsetType | None = UNSET
    plates: tuple[SignPlate, ...] | UnsetType = UNSET


@dataclass(frozen=True)
class ReviewState:
    """What a person has said of a sign, all edits combined.

    Attributes:
        review: None if the edits only override fields.
        observation_id: The image that was reviewed or edited, or None for an added sign.
        is_added: Whether a person added the sign, which then exists without passes.
    """

    review: Review | None = None
    class_key: str | None = None
    observation_id: int | None = None
    is_permanent: bool = False
    is_added: bool = False
    overrides: SignOverrides = field(default_factory=SignOverrides)


class RecordingReport(Struct, frozen=True):
    """How one recording was localized.

    Attributes:
        name: The recording's name.
        file_count: The number of its video files or photos.
        distance_m: The distance that the camera travelled, or None without GPS.
        gps_source: Where the positions came from, or None.
        clock_source: Where the start time came from, or None.
        camera: The camera model that was used, or None.
        messages: What was assumed, corrected or could not be determined.
        models: The classifiers that named its signs, by bundled name or file name.
    """

    name: str
    file_count: int
    distance_m: float | None = None
    gps_source: str | None = None
    clock_source: str | None = None
    camera: str | None = None
    messages: tuple[str, ...] = ()
    models: tuple[str, ...] = ()


class RecordingData(Struct, frozen=True):
    """What is stored of a recording.

    Attributes:
        options_key: A hash of the survey's localization options.
        location_key: A hash of its files, clocks and GPS track.
        model_start_utc_s: The start time by which its countries were looked up, if the clock's
            first candidate proved wrong.
    """

    report: RecordingReport
    has_track: bool
    options_key: str | None = None
    location_key: str | None = None
    model_start_utc_s: float | None = None


@dataclass(frozen=True)
class Sign:
    """One physical sign.

    Attributes:
        id: The sign's id, which is stable across surveys.
        label: The class id, or None while neither the model nor a review has settled the class.
        code: The official code of that class, or None.
        name: The name of that class, or None.
        speed_limit: The speed limit that the sign starts, or None.
        best_guess: The most probable class's code, else its id.
        confidence: The model's confidence over all passes; 1 if a person chose the class.
        review: "confirmed", "relabelled", "deleted" or None.
        longitude: Degrees east in WGS 84, or None.
        latitude: Degrees north in WGS 84, or None.
        position_method: "triangulated", "size", "camera", "manual" or None.
        uncertainty: The position's standard error in metres.
        facing: The compass direction that its face looks in.
        moving: Whether it moves with the traffic, like a sticker on a lorry.
        plate_below: Whether a supplementary plate is below it.
        passes: How many times a camera passed it.
        time: The UTC time of its best view, in ISO 8601.
        source: The file name of its best view.
        second: The offset of its best view in that video or photo sequence.
        box: Its box in the best view.
        frame_size: The width and height of the best view's frame.
        sign_type: Its meaning in every country's terms, such as "give_way", or None.
        value: The number on it, or None if it has none or that could not be read.
        unit: The unit of `value`: "km/h", "mph", "t", "m", "ft" or "%". A unit without a value
            means that the number could not be read.
        text: The name on a town entrance sign, or None.
        plates: The supplementary plates below it, from top to bottom.
        country: The lower-case ISO 3166 code of the country that its class belongs to, or None.
        first_seen: The UTC time of its first pass, in ISO 8601, or None for undated footage.
        last_seen: The UTC time of its last pass.
        status: "present", or "missing" once later drives passed it without seeing it.
        replaced_by: The id of the sign that stands in the place of a missing one, or None.
        sign_above: The id of the sign directly above it on the same pole, or None.
        has_fixed_value: Whether its class, and so its code, implies `value`.
    """

    id: int
    label: str | None
    code: str | None
    name: str | None
    speed_limit: int | None
    best_guess: str
    confidence: float
    review: Review | None
    longitude: float | None
    latitude: float | None
    position_method: str | None
    uncertainty: float | None
    facing: float | None
    moving: bool
    plate_below: bool
    passes: int
    time: str | None
    source: str
    second: float
    box: tuple[float, float, float, float]
    frame_size: tuple[int, int]
    sign_type: str | None = None
    value: float | None = None
    unit: str | None = None
    text: str | None = None
    plates: tuple[SignPlate, ...] = ()
    country: str | None = None
    first_seen: str | None = None
    last_seen: str | None = None
    status: Status = "present"
    replaced_by: int | None = None
    sign_above: int | None = None
    has_fixed_value: bool = False

    @property
    def on_map(self) -> bool:
        """False if it is deleted, or is `moving` and unreviewed."""
        return self.review != "deleted" and (self.review is not None or not self.moving)


def encode_json(record: Struct) -> str:
    """Return the text of a `data` column."""
    return msgspec.json.encode(record).decode()
