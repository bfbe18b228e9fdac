"""Joining track fragments by their boxes alone, which needs no trajectory."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterator

from signtree.surveying.localization.continuity import (
    MAX_EXTRAPOLATION_S,
    compute_expansion_error,
    compute_extrapolation_error,
    compute_return_error,
)
from signtree.surveying.localization.groups import TrackGroups
from signtree.surveying.localization.pixel_track import PixelTrack

_MAX_SUCCESSOR_COUNT = 32
_MAX_CLASS_COST = 8.0
_MAX_STATIC_GAP_S = 120.0


def join_continuous_tracks(groups: TrackGroups) -> None:
    """Join tracks that continue each other within a few frames."""
    _join_best_pairs(groups, MAX_EXTRAPOLATION_S, compute_extrapolation_error)


def join_interrupted_tracks(groups: TrackGroups, is_eligible: Callable[[int, int], bool]) -> None:
    """Join tracks across longer gaps, for the pairs of track indices that `is_eligible` accepts."""
    _join_best_pairs(groups, _MAX_STATIC_GAP_S, compute_expansion_error, is_eligible)


def join_returning_tracks(groups: TrackGroups, is_eligible: Callable[[int, int], bool]) -> None:
    """Join tracks that resume at the pixels where they ended, as after a stop or reversing."""
    _join_best_pairs(groups, math.inf, compute_return_error, is_eligible)


def list_successors(groups: TrackGroups, max_gap_s: float) -> Iterator[tuple[int, int]]:
    """Yield each track's index with those of the next few tracks that start after it ends."""
    tracks = groups.tracks
    order = sorted(range(len(tracks)), key=lambda index: tracks[index].times_s[0])
    starts_s = [tracks[index].times_s[0] for index in order]
    for index, track in enumerate(tracks):
        first = bisect.bisect(starts_s, track.times_s[-1])
        last = bisect.bisect(starts_s, track.times_s[-1] + max_gap_s)
        for successor in order[first : min(last, first + _MAX_SUCCESSOR_COUNT)]:
            yield index, successor


def _join_best_pairs(
    groups: TrackGroups,
    max_gap_s: float,
    compute_error: Callable[[PixelTrack, PixelTrack], float],
    is_eligible: Callable[[int, int], bool] = lambda first, second: True,
) -> None:
    """Link each track to at most one successor, where `compute_error` is below 1."""
    candidates = []
    for first, second in list_successors(groups, max_gap_s):
        if is_eligible(first, second):
            earlier, later = groups.tracks[first], groups.tracks[second]
            if (error := compute_error(earlier, later)) < 1:
                gap_s = later.times_s[0] - earlier.times_s[-1]
                is_other_class = earlier.class_key != later.class_key
                candidates.append((is_other_class, gap_s, error, first, second))
    for *_, first, second in sorted(candidates):
        first_id, second_id = groups.group_ids[first], groups.group_ids[second]
        is_open = groups.members[first_id][-1] == first and groups.members[second_id][0] == second
        if is_open and groups.compute_join_cost(first_id, second_id) < _MAX_CLASS_COST:
            groups.join_groups(first_id, second_id)
