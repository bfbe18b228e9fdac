"""Finds the footage and the logs below the user's paths, and assembles the recordings."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache

from signtree.core.errors import SigntreeError
from signtree.core.paths import PathLike, natural_sort_key, to_path_list
from signtree.core.timestamps import parse_timestamp
from signtree.media.discovery import list_directory, walk_files
from signtree.media.frames import VIDEO_SUFFIXES, is_video
from signtree.media.images import IMAGE_SUFFIXES
from signtree.surveying.recordings.context import DiscoveryContext
from signtree.surveying.recordings.duplicates import remove_duplicate_clips, remove_duplicate_photos
from signtree.surveying.recordings.files import Clip, Photo, probe_clip, probe_photo
from signtree.surveying.recordings.grouping import share_telemetry
from signtree.surveying.recordings.photos import add_photo_recordings
from signtree.surveying.recordings.recording import Discovery
from signtree.surveying.recordings.videos import add_video_recordings
from signtree.telemetry.logs import GENERIC_LOG_SUFFIXES, LOG_SUFFIXES, LogCollection, is_log
from signtree.telemetry.track import MAX_TIMESTAMP_S

_UNSTITCHED_SUFFIXES = (".360", ".insp", ".insv")
_FOOTAGE_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | set(_UNSTITCHED_SUFFIXES)
_LOG_SUFFIXES = (*LOG_SUFFIXES, *GENERIC_LOG_SUFFIXES)
_SUBTITLE_SUFFIXES = (".srt",)
_MAX_TIME_OFFSET_S = 100 * 365 * 86_400
_MAX_TIME_SCALE = 100_000


def discover_recordings(
    paths: Iterable[PathLike],
    *,
    track_paths: Iterable[PathLike] = (),
    time_offset_s: float = 0.0,
    start: str | None = None,
    time_scale: float | None = None,
) -> Discovery:
    """Assemble the videos and photos at `paths` into recordings, without scanning any video.

    Args:
        paths: Videos, photos, and directories that are searched for them and for GPS logs.
        track_paths: GPS logs or directories of them, which override every other position.
        time_offset_s: Seconds to add to the footage's clock.
        start: The ISO 8601 time of the first frame, if the footage is one video.
        time_scale: Real seconds per playback second of every video.

    Returns:
        The recordings in order of name. An unusable file is in `failures` and stops no other.

    Raises:
        SigntreeError: An option is invalid, or no log in `track_paths` is readable.
    """
    if not abs(time_offset_s) < _MAX_TIME_OFFSET_S:
        raise SigntreeError("--time-offset", f"is {time_offset_s}", "Give it in seconds")
    if time_scale is not None and not 1 / _MAX_TIME_SCALE <= time_scale <= _MAX_TIME_SCALE:
        remedy = "Give the real seconds per second of video, such as 10"
        raise SigntreeError("--time-scale", f"is {time_scale}", remedy)
    context = DiscoveryContext(time_offset_s, _parse_start(start), time_scale)
    result = context.result
    context.explicit_logs = _read_explicit_logs(to_path_list(track_paths), context)
    footage_paths, context.card_log_paths = _list_files(to_path_list(paths), result)
    clips, photos = _probe_files(footage_paths, result)
    clips = share_telemetry(remove_duplicate_clips(clips, result.skipped))
    photos = remove_duplicate_photos(photos, clips, result.skipped)
    add_video_recordings(_remove_live_photo_clips(clips, photos, result), context)
    add_photo_recordings(photos, context)
    result.recordings.sort(key=lambda recording: natural_sort_key(recording.name))
    return result


def _parse_start(start: str | None) -> float | None:
    if not start:
        return None
    start_utc_s = parse_timestamp(start)
    if start_utc_s is None or not 0 <= start_utc_s < MAX_TIMESTAMP_S:
        raise SigntreeError("--start", f"is {start!r}", "Write it as 2024-05-31T14:03:20+02:00")
    return start_utc_s


def _read_explicit_logs(paths: Sequence[str], context: DiscoveryContext) -> LogCollection | None:
    log_paths = []
    for path in paths:
        if not os.path.isdir(path):
            log_paths.append(path)
        elif found := list(filter(is_log, _walk_directory(path, _LOG_SUFFIXES, context.result))):
            log_paths += found
        else:
            remedy = "Give a directory of GPX, NMEA or FIT files"
            context.result.failures.append(SigntreeError(path, "holds no GPS log", remedy))
    logs = context.read_logs(log_paths)
    if paths and not logs:
        raise context.result.failures[0]
    return logs


def _walk_directory(directory: str, suffixes: Collection[str], result: Discovery) -> Iterator[str]:
    for found in walk_files(directory, suffixes):
        if isinstance(found, SigntreeError):
            result.failures.append(found)
        else:
            yield found


def _list_files(paths: Iterable[str], result: Discovery) -> tuple[list[str], list[str]]:
    """Return the paths of the footage and of the logs, each file once."""
    footage: dict[str, str] = {}
    log_paths = []
    for path in paths:
        is_directory = os.path.isdir(path)
        has_footage = False
        suffixes = _FOOTAGE_SUFFIXES | set(_LOG_SUFFIXES)
        for file_path in _walk_directory(path, suffixes, result) if is_directory else [path]:
            if file_path.lower().endswith(_LOG_SUFFIXES) and is_log(file_path):
                log_paths.append(file_path)
            elif not is_directory or not file_path.lower().endswith(_LOG_SUFFIXES):
                has_footage = True
                footage.setdefault(os.path.realpath(file_path), file_path)
        if is_directory and not has_footage:
            remedy = "Give a directory of videos or photos"
            result.failures.append(SigntreeError(path, "holds no video and no photo", remedy))
    return list(footage.values()), log_paths


def _probe_files(paths: Iterable[str], result: Discovery) -> tuple[list[Clip], list[Photo]]:
    @cache
    def list_sidecars(directory: str) -> dict[str, str]:
        try:
            names = list_directory(directory or ".", (*_LOG_SUFFIXES, *_SUBTITLE_SUFFIXES))[1]
        except SigntreeError:
            # The video's own error is the one to report.
            return {}
        return {name.casefold(): os.path.join(directory, name) for name in names}

    def find_sidecars(path: str, suffixes: Sequence[str]) -> Iterator[str]:
        directory, stem = os.path.split(os.path.splitext(path)[0])
        names = (stem.casefold() + suffix for suffix in suffixes)
        return filter(None, map(list_sidecars(directory).get, names))

    clips = []
    photos = []
    for path in paths:
        try:
            if path.lower().endswith(_UNSTITCHED_SUFFIXES):
                remedy = "Export it as equirectangular footage with the camera's app"
                raise SigntreeError(path, "is unstitched 360-degree footage", remedy)
            if is_video(path):
                log_path = next(filter(is_log, find_sidecars(path, _LOG_SUFFIXES)), None)
                subtitle_path = next(find_sidecars(path, _SUBTITLE_SUFFIXES), None)
                clips.append(probe_clip(path, log_path, subtitle_path))
            else:
                photos.append(probe_photo(path))
        except SigntreeError as error:
            result.failures.append(error)
    return clips, photos


def _remove_live_photo_clips(
    clips: Sequence[Clip], photos: Sequence[Photo], result: Discovery
) -> list[Clip]:
    photo_paths = {os.path.splitext(photo.path)[0]: photo.path for photo in photos}
    videos = []
    for clip in clips:
        photo_path = photo_paths.get(os.path.splitext(clip.path)[0])
        if photo_path and clip.metadata.is_live_photo:
            result.skipped.append((clip.path, f"Live Photo clip of {photo_path}"))
        else:
            videos.append(clip)
    return videos
