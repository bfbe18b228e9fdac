"""Tracks from the single detections of photos that follow each other closely."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from signtree.surveying.localization.continuity import (
    MAX_EXTRAPOLATION_S,
    VELOCITY_BOX_COUNT,
    compute_displacement_error,
    compute_prediction_error,
)
from signtree.surveying.localization.pixel_track import PixelTrack

# Up to this interval, a box without a velocity is linked by proximity.
_MAX_FRAME_INTERVAL_S = 0.35
_MAX_SPEED_WIDTHS_PER_S = 0.4
# Up to this interval, an unchanged box is linked, if it stays for enough photos: a sticker on the
# vehicle ahead, or a sign during a stop.
_MAX_STATIC_INTERVAL_S = 3.0
_MIN_STATIC_COUNT = 5
# Halves the tolerance.
_STRICT_FACTOR = 2.0


def link_detections(tracks: Mapping[int, PixelTrack]) -> list[list[int]]:
    """Partition the keys of `tracks` into chains. A track of several boxes stays alone."""
    chains = [[index] for index, track in tracks.items() if len(track.times_s) > 1]
    singles = sorted(
        (index for index, track in tracks.items() if len(track.times_s) == 1),
        key=lambda index: (tracks[index].times_s[0], *tracks[index].boxes[0]),
    )
    active: list[list[int]] = []
    for time_s, photo in groupby(singles, key=lambda index: float(tracks[index].times_s[0])):
        unmatched = dict.fromkeys(photo)
        active = [c for c in active if time_s - tracks[c[-1]].times_s[0] <= _MAX_STATIC_INTERVAL_S]
        tails = [_concatenate_tracks([tracks[i] for i in c[-VELOCITY_BOX_COUNT:]]) for c in active]
        candidates = sorted(
            (time_s - tail.times_s[-1] + error, chain_index, index)
            for chain_index, tail in enumerate(tails)
            for index in unmatched
            if (error := _compute_link_error(tail, tracks[index])) < 1
        )
        for _, chain_index, index in candidates:
            if index in unmatched and tracks[active[chain_index][-1]].times_s[0] < time_s:
                active[chain_index].append(index)
                del unmatched[index]
        new_chains = [[index] for index in unmatched]
        active += new_chains
        chains += new_chains
    return [segment for chain in chains for segment in _split_short_chain(tracks, chain)]


def merge_chain(tracks: Sequence[PixelTrack]) -> PixelTrack:
    """Return one track, with the class that most of the box area votes for."""
    weights = [track.confidence * (track.boxes[0, 3] - track.boxes[0, 1]) ** 2 for track in tracks]
    votes: dict[str, float] = defaultdict(float)
    for track, weight in zip(tracks, weights, strict=True):
        votes[track.class_key] += weight
    best = max(range(len(tracks)), key=lambda i: (votes[tracks[i].class_key], weights[i]))
    merged = _concatenate_tracks(tracks)
    return replace(
        tracks[best], times_s=merged.times_s, boxes=merged.boxes, other_class_keys=frozenset(votes)
    )


def _concatenate_tracks(tracks: Sequence[PixelTrack]) -> PixelTrack:
    times_s = np.concatenate([track.times_s for track in tracks])
    return replace(tracks[-1], times_s=times_s, boxes=np.concatenate([t.boxes for t in tracks]))


def _compute_link_error(tail: PixelTrack, detection: PixelTrack) -> float:
    time_s = detection.times_s[0]
    box = detection.boxes[0]
    interval_s = time_s - tail.times_s[-1]
    is_same_class = tail.class_key == detection.class_key
    if tail.image_size != detection.image_size:
        return math.inf
    if interval_s <= MAX_EXTRAPOLATION_S and len(tail.times_s) > 1:
        error = compute_prediction_error(tail.times_s, tail.boxes, time_s, box)
        return error if is_same_class else _STRICT_FACTOR * error
    if not is_same_class:
        return math.inf
    if interval_s <= _MAX_FRAME_INTERVAL_S:
        margin_px = _MAX_SPEED_WIDTHS_PER_S * tail.image_size[0] * interval_s
        return compute_displacement_error(tail.boxes[-1], box, margin_px)
    return _STRICT_FACTOR * compute_displacement_error(tail.boxes[-1], box)


def _split_short_chain(tracks: Mapping[int, PixelTrack], chain: list[int]) -> list[list[int]]:
    """Undo the links across long intervals, unless there are too many to be a coincidence."""
    if len(chain) >= _MIN_STATIC_COUNT:
        return [chain]
    intervals_s = np.diff([tracks[index].times_s[0] for index in chain])
    segments = np.split(np.array(chain), np.flatnonzero(intervals_s > MAX_EXTRAPOLATION_S) + 1)
    return [segment.tolist() for segment in segments]
