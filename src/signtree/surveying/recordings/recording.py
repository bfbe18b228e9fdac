"""The result of discovery."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from signtree.core.arrays import FloatArray
from signtree.core.errors import SigntreeError
from signtree.geometry.cameras import CameraHints
from signtree.telemetry.clock import ClockCandidate
from signtree.telemetry.track import GpsTrack


@dataclass(frozen=True)
class MediaFile:
    """A clip or a photo within a recording.

    Attributes:
        offset_s: Real seconds from the recording's first frame to this file's first frame.
        duration_s: Real seconds, so the playback duration times `time_scale`. 0 for a photo.
        content_id: The result of `compute_content_id`.
    """

    path: str
    offset_s: float
    duration_s: float
    content_id: str


@dataclass(frozen=True, eq=False)
class Recording:
    """Continuous footage from one camera: the clips of a video, or a run of photos.

    Attributes:
        name: The first file's path.
        time_scale: Real seconds per playback second.
        has_timestamps: False if nothing dates the footage. Its clock is then nominal, and so
            are the offsets of photos.
        clock_candidates: Best first. There is at least one if `track` is set.
        compass_deg: Each photo's direction from true north, NaN for a photo without one.
        messages: What was assumed, and what could not be determined.
    """

    name: str
    kind: Literal["video", "photos"]
    files: tuple[MediaFile, ...]
    time_scale: float = 1.0
    has_timestamps: bool = True
    track: GpsTrack | None = None
    clock_candidates: tuple[ClockCandidate, ...] = ()
    compass_deg: FloatArray | None = None
    camera_hints: CameraHints = field(default_factory=CameraHints)
    messages: tuple[str, ...] = ()

    @property
    def duration_s(self) -> float:
        """Real seconds from the first frame to the last."""
        return max(file.offset_s + file.duration_s for file in self.files)


@dataclass
class Discovery:
    """Recordings, the files that add nothing to them, and the errors that a user can correct.

    Attributes:
        skipped: The path and the reason for each proxy, thumbnail and copy.
    """

    recordings: list[Recording] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    failures: list[SigntreeError] = field(default_factory=list)
