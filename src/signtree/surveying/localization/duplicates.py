"""Simultaneous tracks on one sign: a second box, or a misread detection that no link took."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from signtree.core.interpolation import interpolate_rows
from signtree.geometry.boxes import box_iou_batch
from signtree.surveying.localization.pixel_track import PixelTrack

_MIN_IOU = 0.25
_SAMPLE_COUNT = 9


def find_duplicate_tracks(tracks: Sequence[PixelTrack]) -> dict[int, int]:
    """Map each track that lies on a longer one to that one, which is no duplicate."""
    originals: dict[int, int] = {}
    active: list[int] = []
    for index in sorted(range(len(tracks)), key=lambda index: tracks[index].times_s[0]):
        start_s = tracks[index].times_s[0]
        active = [i for i in active if tracks[i].times_s[-1] >= start_s and i not in originals]
        for other in active:
            shorter, longer = sorted((index, other), key=lambda i: len(tracks[i].times_s))
            if index not in originals and _check_coincidence(tracks[shorter], tracks[longer]):
                originals[shorter] = longer
        active.append(index)
    for index in originals:
        while originals[index] in originals:
            originals[index] = originals[originals[index]]
    return originals


def _check_coincidence(shorter: PixelTrack, longer: PixelTrack) -> bool:
    # Two boxes in one frame are two signs, unless they persist and are of one class.
    is_repeated = shorter.class_key == longer.class_key and len(shorter.times_s) > 1
    is_in_gaps = len(shorter.times_s) == 1 and shorter.times_s[0] not in longer.times_s
    if not (is_repeated or is_in_gaps):
        return False
    samples = np.linspace(0, len(shorter.times_s) - 1, _SAMPLE_COUNT).round().astype(int)
    times_s = shorter.times_s[samples]
    boxes = interpolate_rows(times_s, longer.times_s, longer.boxes)
    is_simultaneous = (times_s >= longer.times_s[0]) & (times_s <= longer.times_s[-1])
    ious = box_iou_batch(shorter.boxes[samples], boxes).diagonal() * is_simultaneous
    return bool(np.median(ious) > _MIN_IOU)
