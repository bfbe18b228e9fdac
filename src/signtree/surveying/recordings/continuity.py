"""Recognizes the parts of a split video, which all keep the whole video's timestamp."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.core.errors import SigntreeError
from signtree.core.paths import natural_sort_key
from signtree.surveying.recordings.files import Clip
from signtree.surveying.recordings.naming import get_name_pattern, parse_chapter

_MINIATURE_SIZE = (48, 27)
# A part's first frame is this much nearer to the last frame before it than to that part's first.
_MAX_DIFFERENCE_RATIO = 0.5


def link_split_clips(clips: Sequence[Clip]) -> list[Clip]:
    """Set `previous_id` where a clip shares a timestamp with another and continues its image.

    Simultaneous cameras also share a timestamp, so only the frames tell the two cases apart.
    """
    groups: defaultdict[Hashable, list[Clip]] = defaultdict(list)
    for clip in sorted(clips, key=lambda clip: natural_sort_key(clip.path)):
        if clip.metadata.clock and not clip.telemetry and not parse_chapter(clip.path):
            timestamp_s = clip.metadata.clock.timestamp_s
            groups[clip.camera_key, get_name_pattern(clip.path), timestamp_s].append(clip)
    previous_ids = {
        clip.content_id: previous.content_id
        for group in groups.values()
        for previous, clip in pairwise(group)
        if _is_continuous(previous, clip)
    }
    return [replace(clip, previous_id=previous_ids.get(clip.content_id)) for clip in clips]


def _is_continuous(previous: Clip, clip: Clip) -> bool:
    try:
        first = _read_miniature(clip, is_last=False)
        from_start, from_end = (
            np.abs(first - _read_miniature(previous, is_last)).mean() for is_last in (False, True)
        )
    except SigntreeError:
        # The scan reports a file that cannot be decoded.
        return False
    return bool(from_end < _MAX_DIFFERENCE_RATIO * from_start)


def _read_miniature(clip: Clip, is_last: bool) -> FloatArray:
    """Return the first or the last frame in gray, or NaN if there is none."""
    from signtree.media.planar_frame import SCALER_OPTIONS
    from signtree.media.video import open_video

    with open_video(clip.path) as (container, stream):
        if is_last and stream.time_base:
            end = (stream.start_time or 0) + int(clip.metadata.duration_s / stream.time_base)
            container.seek(end, stream=stream)
        frames = container.decode(stream)
        frame = next(iter(deque(frames, maxlen=1) if is_last else frames), None)
        if frame is None:
            return np.full(1, np.nan)
        miniature = frame.reformat(*_MINIATURE_SIZE, "gray", interpolation="AREA", **SCALER_OPTIONS)
        return np.asarray(miniature.to_ndarray(), dtype=float)
