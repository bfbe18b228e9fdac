"""What a video's header says about its clock, its capture rate and its lens."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av

from signtree.core.timestamps import parse_timestamp
from signtree.geometry.cameras import CameraHints
from signtree.media.video import get_video_duration, open_video
from signtree.telemetry.clock import MAX_ZONE_OFFSET_S, ZONE_STEP_S, CameraClock
from signtree.telemetry.extractors.gpmf import read_gopro_settings
from signtree.telemetry.mp4 import read_boxes
from signtree.telemetry.track import MAX_TIMESTAMP_S

_APPLE_DATE_TAG = "com.apple.quicktime.creationdate"
# As in 20260601_120000, 2026_0601_120000 and 2026-06-01_12-00-00.
_NAME_TIME = re.compile(
    r"(?<!\d)(20\d\d)[-_]?(\d\d)[-_]?(\d\d)[-_ T]?(\d\d)[-_.]?(\d\d)[-_.]?(\d\d)"
)
# A camera names a file up to this long before or after it writes the timestamp.
_NAME_TOLERANCE_S = 3.0
_GOPRO_RATE = re.compile(r"(\d{1,3})X|([1-9]\d?)_(\d{1,4})SEC")
_TRACK = (b"moov", b"trak")


@dataclass(frozen=True)
class VideoMetadata:
    """A video's header values.

    Attributes:
        duration_s: Playback seconds.
        time_scale: Real seconds per playback second, if the header states it.
        is_time_lapse: The header marks a time-lapse, with or without its rate.
        is_live_photo: The video is the short clip that an iPhone stores beside a photo.
        is_unstitched: The frames hold the raw images of a 360-degree camera's two lenses.
    """

    size: tuple[int, int]
    duration_s: float
    frame_rate: float
    has_audio: bool
    clock: CameraClock | None
    time_scale: float | None
    is_time_lapse: bool
    is_live_photo: bool
    is_unstitched: bool
    camera_hints: CameraHints


def read_video_metadata(path: str) -> VideoMetadata:
    """Read the header of the video at `path`.

    Raises:
        SigntreeError: The file is unreadable, or has no video stream.
    """
    with open_video(path) as (container, stream):
        # FFmpeg joins the values of a repeated tag with semicolons.
        tags = {
            key.lower(): text.split(";")[0]
            for key, text in (stream.metadata | container.metadata).items()
        }
        duration_s = get_video_duration(container, stream) or (
            (container.duration or 0) / av.time_base
        )
        size = (stream.codec_context.width, stream.codec_context.height)
        frame_rate = float(stream.average_rate or stream.guessed_rate or 0)
        has_audio = bool(container.streams.audio)
        gopro = read_gopro_settings(path)
        is_spherical = _has_spherical_box(path)
    # A GoPro keeps its last time-lapse setting in the header of videos with sound too.
    gopro_rate = "" if has_audio else str(gopro.get("RATE", ""))
    time_scale = _parse_gopro_rate(gopro_rate, frame_rate) or _parse_capture_rate(tags, frame_rate)
    is_apple_time_lapse = "lapse" in tags.get("com.apple.photos.capturemode", "").lower()
    is_unstitched = gopro.get("PRJT") in ("FSFB", "EACO") and not is_spherical
    return VideoMetadata(
        size=size,
        duration_s=duration_s,
        frame_rate=frame_rate,
        has_audio=has_audio,
        clock=_read_clock(path, tags, gopro, duration_s * (time_scale or 1)),
        time_scale=time_scale,
        is_time_lapse=(time_scale or 1) > 1 or gopro_rate == "AUTO" or is_apple_time_lapse,
        is_live_photo="com.apple.quicktime.content.identifier" in tags and duration_s < 5,
        is_unstitched=is_unstitched,
        camera_hints=(
            CameraHints() if is_unstitched else _get_camera_hints(tags, gopro, size, is_spherical)
        ),
    )


def _read_clock(
    path: str, tags: Mapping[str, str], gopro: Mapping[str, str | float], duration_s: float
) -> CameraClock | None:
    # Unlike creation_time, Apple's tag has a zone and is not rewritten by an export.
    if (timestamp_s := _parse_time(tags.get(_APPLE_DATE_TAG, ""))) is not None:
        return CameraClock(timestamp_s, _APPLE_DATE_TAG, is_utc=True, marks_end=False)
    name_time_s = None
    if match := _NAME_TIME.search(Path(path).stem):
        name_time_s = _parse_time("{}-{}-{} {}:{}:{}".format(*match.groups()))
    if (timestamp_s := _parse_time(tags.get("creation_time", ""))) is None:
        if name_time_s is None:
            return None
        return CameraClock(name_time_s, "the file name's time", is_utc=False, marks_end=False)
    is_utc: bool | None = None
    marks_end: bool | None = None
    handler = tags.get("handler_name", "").lower()
    if _is_android(tags):
        is_utc, marks_end = True, True
    elif "pittasoft" in handler:
        marks_end = True
    elif gopro or "gopro" in handler:
        # Models that store their time zone may write UTC.
        is_utc, marks_end = None if "TZON" in gopro else False, False
    if name_time_s is not None:
        # A file's name gives its start, in some time zone.
        is_start = _is_zone_offset(timestamp_s - name_time_s)
        if is_start != _is_zone_offset(timestamp_s - duration_s - name_time_s):
            marks_end = not is_start
    return CameraClock(timestamp_s, "creation_time", is_utc, marks_end)


def _parse_time(text: str) -> float | None:
    timestamp_s = parse_timestamp(text)
    return timestamp_s if timestamp_s is not None and 0 < timestamp_s < MAX_TIMESTAMP_S else None


def _is_zone_offset(seconds: float) -> bool:
    is_whole_step = abs(math.remainder(seconds, ZONE_STEP_S)) <= _NAME_TOLERANCE_S
    return is_whole_step and abs(seconds) <= MAX_ZONE_OFFSET_S + _NAME_TOLERANCE_S


def _is_android(tags: Mapping[str, str]) -> bool:
    return any(key.startswith("com.android.") for key in tags)


def _parse_gopro_rate(rate: str, frame_rate: float) -> float | None:
    """Parse a TimeWarp speed (`10X`), or a time-lapse's frames per interval (`2_1SEC`)."""
    if not (match := _GOPRO_RATE.fullmatch(rate)):
        return None
    speed, frame_count, interval_s = match.groups()
    return (float(speed) if speed else frame_rate * int(interval_s) / int(frame_count)) or None


def _parse_capture_rate(tags: Mapping[str, str], frame_rate: float) -> float | None:
    with suppress(KeyError, ValueError, ZeroDivisionError):
        time_scale = frame_rate / float(tags["com.android.capture.fps"])
        # In low light, a real-time video has down to a third of its nominal frame rate.
        if 1.5 < time_scale < 1e6 or 1e-3 < time_scale < 0.3:
            return time_scale
    return None


def _has_spherical_box(path: str) -> bool:
    """Detect Spherical Video metadata: version 1 is XML, version 2 is in the sample entry."""
    descriptions = read_boxes(path, *_TRACK, b"mdia", b"minf", b"stbl", b"stsd")
    return any(b"equirectangular" in box for box in read_boxes(path, *_TRACK, b"uuid")) or any(
        b"sv3d" in box and b"equi" in box for box in descriptions
    )


def _get_camera_hints(
    tags: Mapping[str, str],
    gopro: Mapping[str, str | float],
    size: tuple[int, int],
    is_spherical: bool,
) -> CameraHints:
    # Phones with an 18:9 screen also record 2:1 frames.
    if is_spherical or (size[0] == 2 * size[1] and not _is_android(tags)):
        return CameraHints(projection="equirectangular")
    lens = gopro.get("VFOV")
    if not isinstance(lens, str) or not lens:
        return CameraHints()
    is_rectilinear = lens in ("L", "N")
    diagonal_deg = gopro.get("ZFOV")
    focal_length = None
    if isinstance(diagonal_deg, float) and 10 < diagonal_deg < 180:
        half_angle = math.radians(diagonal_deg) / 2
        focal_length = 0.5 / (math.tan(half_angle) if is_rectilinear else half_angle)
    projection = "pinhole" if is_rectilinear else "fisheye"
    return CameraHints(projection=projection, focal_length_diagonals=focal_length)
