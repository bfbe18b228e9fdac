"""Probes each video and photo: everything that discovery needs, from one file alone."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from signtree.core.extras import require_extra
from signtree.geometry.cameras import CameraHints
from signtree.media.images import open_image_header
from signtree.surveying.recordings.content_id import compute_content_id
from signtree.surveying.recordings.naming import get_camera_directory, get_mount_yaw, parse_channel
from signtree.telemetry.embedded import EmbeddedTelemetry, read_embedded_telemetry
from signtree.telemetry.extractors import SourceFile
from signtree.telemetry.extractors.exif import Geotag, read_geotag

if TYPE_CHECKING:
    from signtree.telemetry.video_metadata import VideoMetadata

_GPANO_WIDTH = re.compile(rb"(CroppedAreaImage|FullPano)WidthPixels\W{1,3}(\d{1,9})")
# A 2:1 photo with a longer focal length (15 mm equivalent) is a crop, not a panorama.
_MAX_PANORAMA_FOCAL_LENGTH = 0.35


@dataclass(frozen=True, eq=False)
class Clip:
    """A video file.

    Attributes:
        log_path: Its GPS log of the same name.
        previous_id: The content id of the clip that it continues, if its frames show that.
    """

    path: str
    content_id: str
    byte_count: int
    channel: str | None
    metadata: VideoMetadata
    telemetry: EmbeddedTelemetry | None
    log_path: str | None
    previous_id: str | None = None

    @property
    def camera_key(self) -> Hashable:
        """A value that is equal for the clips of one camera."""
        return get_camera_directory(self.path), self.channel, self.size

    @property
    def size(self) -> tuple[int, int]:
        return self.metadata.size

    @property
    def camera_hints(self) -> CameraHints:
        return replace(self.metadata.camera_hints, mount_yaw_deg=get_mount_yaw(self.channel))


@dataclass(frozen=True, eq=False)
class Photo:
    """An image file. `size` is its stored width and height."""

    path: str
    content_id: str
    channel: str | None
    size: tuple[int, int]
    geotag: Geotag
    camera_hints: CameraHints


def probe_clip(path: str, log_path: str | None, subtitle_path: str | None) -> Clip:
    """Read a video's header, and the GPS in it or else in its SubRip file."""
    require_extra("video", path)
    from signtree.telemetry.video_metadata import read_video_metadata

    metadata = read_video_metadata(path)
    creation_time_s = metadata.clock.timestamp_s if metadata.clock else None
    telemetry = read_embedded_telemetry(SourceFile(path, creation_time_s, metadata.duration_s))
    if telemetry is None and subtitle_path:
        telemetry = read_embedded_telemetry(SourceFile(subtitle_path))
    return Clip(
        path=path,
        content_id=compute_content_id(path),
        byte_count=os.path.getsize(path),
        channel=parse_channel(path),
        metadata=metadata,
        telemetry=telemetry,
        log_path=log_path,
    )


def probe_photo(path: str) -> Photo:
    """Read a photo's EXIF and XMP."""
    geotag = read_geotag(path)
    with open_image_header(path) as image:
        size = image.size
        xmp = image.info.get("xmp") or b""
    channel = parse_channel(path)
    hints = CameraHints(
        focal_length_diagonals=geotag.focal_length_diagonals, mount_yaw_deg=get_mount_yaw(channel)
    )
    if _is_equirectangular(xmp if isinstance(xmp, bytes) else b"", size, geotag):
        hints = CameraHints(projection="equirectangular")
    return Photo(path, compute_content_id(path), channel, size, geotag, hints)


def _is_equirectangular(xmp: bytes, size: tuple[int, int], geotag: Geotag) -> bool:
    if b"ProjectionType" in xmp:
        is_full_circle = len({width for _, width in _GPANO_WIDTH.findall(xmp)}) <= 1
        return b"equirectangular" in xmp and is_full_circle
    is_wide_angle = (geotag.focal_length_diagonals or 0) < _MAX_PANORAMA_FOCAL_LENGTH
    return size[0] == 2 * size[1] and is_wide_angle
