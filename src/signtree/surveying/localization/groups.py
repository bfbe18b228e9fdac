"""A partition of a recording's tracks into physical signs."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

from signtree.surveying.localization.appearance import compute_class_cost
from signtree.surveying.localization.pixel_track import PixelTrack

# For groups whose classes differ, although both were at times read as the same one.
_SHARED_READING_COST = 1.0


class TrackGroups:
    """Disjoint sets of track indices, in none of which two tracks were in view together.

    Attributes:
        members: For each group, by its id, its track indices in order of time.
        group_ids: For each track, the id of its group.
    """

    def __init__(self, tracks: Sequence[PixelTrack], is_photos: bool) -> None:
        """A video track is in view from its first box to its last; one of photos, at its boxes."""
        self.tracks = tracks
        self.members = {index: [index] for index in range(len(tracks))}
        self.group_ids = list(range(len(tracks)))
        self._starts_s = [float(track.times_s[0]) for track in tracks]
        self._ends_s = [float(track.times_s[-1]) for track in tracks]
        self._qualities = [
            (track.is_labelled, float((track.boxes[:, 3] - track.boxes[:, 1]).max()))
            for track in tracks
        ]
        self._photo_times_s = [set(track.times_s.tolist()) for track in tracks] if is_photos else []
        self._class_keys = [track.other_class_keys | {track.class_key} for track in tracks]
        self._representatives = list(range(len(tracks)))

    def compute_join_cost(self, first_id: int, second_id: int) -> float:
        """Return the class cost of two groups; infinity if they are one or were seen together."""
        if first_id == second_id or self._overlap_in_time(first_id, second_id):
            return float("inf")
        first, second = (self.tracks[self._representatives[i]] for i in (first_id, second_id))
        cost = compute_class_cost(first, second)
        if self._class_keys[first_id].isdisjoint(self._class_keys[second_id]):
            return cost
        return min(cost, _SHARED_READING_COST)

    def join_groups(self, first_id: int, second_id: int) -> int:
        """Merge two groups, and return the id that remains."""
        source_id, target_id = sorted((first_id, second_id), key=lambda i: len(self.members[i]))
        for index in self.members.pop(source_id):
            bisect.insort(self.members[target_id], index, key=self._starts_s.__getitem__)
            self.group_ids[index] = target_id
        if self._photo_times_s:
            self._photo_times_s[target_id] |= self._photo_times_s[source_id]
        self._class_keys[target_id] |= self._class_keys[source_id]
        candidates = (self._representatives[source_id], self._representatives[target_id])
        self._representatives[target_id] = max(candidates, key=self._qualities.__getitem__)
        return target_id

    def _overlap_in_time(self, first_id: int, second_id: int) -> bool:
        if self._photo_times_s:
            return not self._photo_times_s[first_id].isdisjoint(self._photo_times_s[second_id])
        smaller, larger = sorted((self.members[first_id], self.members[second_id]), key=len)
        for index in smaller:
            count = bisect.bisect(larger, self._ends_s[index], key=self._starts_s.__getitem__)
            if count and self._ends_s[larger[count - 1]] >= self._starts_s[index]:
                return True
        return False
