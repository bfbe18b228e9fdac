"""Removes files that repeat other footage: copies, proxy videos and thumbnails."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageOps

from signtree.core.arrays import FloatArray
from signtree.core.errors import SigntreeError
from signtree.media.images import open_image_header
from signtree.surveying.recordings.files import Clip, Photo
from signtree.surveying.recordings.naming import (
    are_adjacent,
    get_capture_name,
    has_derivative_name,
    parse_chapter,
)

Skipped = list[tuple[str, str]]

_MAX_THUMBNAIL_SIDE_PX = 640
_PROXY_TOLERANCE_S = 1.5
# Two encodings of one image differ by less than this at 32x32, in gray levels.
_MAX_PIXEL_DIFFERENCE = 12
# Bounds the comparisons in a burst of photos with one timestamp.
_MAX_COMPARISON_COUNT = 30


def remove_duplicate_clips(clips: Sequence[Clip], skipped: Skipped) -> list[Clip]:
    """Return `clips` without copies and proxies, which go to `skipped`."""
    originals: dict[str, Clip] = {}
    for clip in sorted(clips, key=_rank_copy):
        original = originals.setdefault(clip.content_id, clip)
        if original is not clip:
            skipped.append((clip.path, f"copy of {original.path}"))
            originals[clip.content_id] = _inherit_gps(original, clip)
    index: defaultdict[Hashable, list[str]] = defaultdict(list)
    for clip in originals.values():
        for key in _get_clip_keys(clip):
            index[key].append(clip.content_id)
    for clip in [clip for clip in originals.values() if has_derivative_name(clip.path)]:
        related = (originals.get(id_) for key in _get_clip_keys(clip) for id_ in index[key])
        source = next((other for other in related if other and _is_proxy(clip, other)), None)
        if source:
            skipped.append((clip.path, f"low-resolution proxy of {source.path}"))
            originals[source.content_id] = _inherit_gps(source, clip)
            del originals[clip.content_id]
    return list(originals.values())


def remove_duplicate_photos(
    photos: Sequence[Photo], clips: Iterable[Clip], skipped: Skipped
) -> list[Photo]:
    """Return `photos` without copies and thumbnails, which go to `skipped`."""
    videos = {get_capture_name(clip.path): clip for clip in clips}
    index: defaultdict[Hashable, list[Photo]] = defaultdict(list)
    originals = []
    for photo in sorted(photos, key=_rank_photo):
        capture_name = get_capture_name(photo.path)
        keys: list[Hashable] = [("content", photo.content_id), ("name", capture_name)]
        if photo.geotag.timestamp_s is not None:
            keys.append(("time", photo.geotag.timestamp_s))
        related = (other for key in keys for other in index[key][-_MAX_COMPARISON_COUNT:])
        reason = next(filter(None, (_explain_duplicate(photo, other) for other in related)), None)
        video = videos.get(capture_name)
        if not reason and video and _is_video_thumbnail(photo, video):
            reason = f"thumbnail of {video.path}"
        if reason:
            skipped.append((photo.path, reason))
            continue
        originals.append(photo)
        for key in keys:
            index[key].append(photo)
    return originals


def _rank_copy(clip: Clip) -> tuple[object, ...]:
    """Complete copies come first, then those with GPS, then those with a camera's own name."""
    has_gps = bool(clip.log_path or clip.telemetry)
    is_renamed = not (parse_chapter(clip.path) or clip.channel)
    return -clip.byte_count, not has_gps, is_renamed, len(clip.path), clip.path


def _rank_photo(photo: Photo) -> tuple[object, ...]:
    geotag = photo.geotag
    missing_tags = (geotag.lon_lat is None, geotag.timestamp_s is None)
    return -max(photo.size), missing_tags, len(photo.path), photo.path


def _inherit_gps(original: Clip, duplicate: Clip) -> Clip:
    return replace(
        original,
        log_path=original.log_path or duplicate.log_path,
        telemetry=original.telemetry or duplicate.telemetry,
    )


def _get_clip_keys(clip: Clip) -> list[Hashable]:
    clock = clip.metadata.clock
    return [get_capture_name(clip.path), *([round(clock.timestamp_s)] if clock else [])]


def _is_proxy(clip: Clip, source: Clip) -> bool:
    if clip.content_id == source.content_id or clip.channel != source.channel:
        return False
    if abs(clip.metadata.duration_s - source.metadata.duration_s) > _PROXY_TOLERANCE_S:
        return False
    # Chapters share a timestamp and nearly share a duration.
    chapters = {parse_chapter(clip.path), parse_chapter(source.path)} - {None}
    clocks = (clip.metadata.clock, source.metadata.clock)
    is_simultaneous = clocks[0] and clocks[1] and clocks[0].timestamp_s == clocks[1].timestamp_s
    if len(chapters) > 1 or not (is_simultaneous or are_adjacent(clip.path, source.path)):
        return False
    return not has_derivative_name(source.path) and max(clip.size) <= max(source.size)


def _is_video_thumbnail(photo: Photo, video: Clip) -> bool:
    is_beside = os.path.splitext(photo.path)[0] == os.path.splitext(video.path)[0]
    is_small = max(photo.size) <= _MAX_THUMBNAIL_SIDE_PX
    return has_derivative_name(photo.path) or (is_beside and is_small)


def _explain_duplicate(photo: Photo, other: Photo) -> str | None:
    """Return why `photo` adds nothing to `other`, which is at least as large, or None."""
    has_other_time = photo.geotag.timestamp_s not in (None, other.geotag.timestamp_s)
    if photo.content_id == other.content_id:
        has_other_position = photo.geotag.lon_lat not in (None, other.geotag.lon_lat)
        return None if has_other_time or has_other_position else f"copy of {other.path}"
    if photo.channel != other.channel:
        return None
    is_smaller = max(photo.size) < max(other.size)
    is_marked = has_derivative_name(photo.path) and not has_derivative_name(other.path)
    has_same_name = get_capture_name(photo.path) == get_capture_name(other.path)
    # A marked thumbnail may be cropped, so its pixels are not compared.
    is_related = has_same_name and are_adjacent(photo.path, other.path) and not has_other_time
    if is_smaller and is_marked and is_related:
        return f"thumbnail of {other.path}"
    # As in IMG_0001.HEIC and IMG_0001.JPG.
    is_other_format = os.path.splitext(photo.path)[0] == os.path.splitext(other.path)[0]
    # An image editor may give a thumbnail the time at which it was made.
    is_time_plausible = not has_other_time or (is_marked and has_same_name)
    if (is_smaller or is_other_format) and is_time_plausible and _show_same_image(photo, other):
        return f"{'thumbnail' if is_smaller else 'copy'} of {other.path}"
    return None


def _show_same_image(photo: Photo, other: Photo) -> bool:
    try:
        difference = _read_miniature(photo.path) - _read_miniature(other.path)
    except SigntreeError:
        # The scan reports a file that cannot be decoded.
        return False
    return bool(np.abs(difference).max() <= _MAX_PIXEL_DIFFERENCE)


def _read_miniature(path: str) -> FloatArray:
    with open_image_header(path) as image:
        image.draft("L", (256, 256))
        gray = ImageOps.exif_transpose(image).convert("L")
        return np.asarray(gray.resize((32, 32), Image.Resampling.BILINEAR), dtype=float)
