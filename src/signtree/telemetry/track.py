"""A sequence of GPS fixes, and the time that it covers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray, IntArray
from signtree.geometry.geodesy import lon_lat_to_enu

# The position is unknown between two fixes that are further apart than both of these.
MAX_GAP_S = 10.0
_MAX_GAP_M = 30.0
# A log ends up to one fix interval before the footage does.
_EDGE_TOLERANCE_S = 1.0
_COVERAGE_SAMPLE_COUNT = 200
# 1 January 2200. Later timestamps are corrupt.
MAX_TIMESTAMP_S = 7_258_118_400


class Fix(NamedTuple):
    """One position as an extractor reads it. NaN marks a value that the source lacks.

    Attributes:
        media_time_s: Seconds from the first frame of the video that holds the fix.
        is_camera_time: `timestamp_s` is the camera's local time, not the satellites' UTC.
    """

    timestamp_s: float
    longitude: float
    latitude: float
    speed_mps: float = math.nan
    course_deg: float = math.nan
    media_time_s: float = math.nan
    is_camera_time: bool = False

    @property
    def has_position(self) -> bool:
        """False for out-of-range values, and for the zeros of a receiver without a fix."""
        is_in_range = abs(self.longitude) <= 180 and abs(self.latitude) <= 90
        return is_in_range and bool(self.longitude or self.latitude)


@dataclass(frozen=True, eq=False)
class GpsTrack:
    """Valid, unsmoothed fixes in strictly increasing order of time.

    Attributes:
        timestamps_s: UTC seconds since 1970, shape (n,).
        lon_lat: WGS 84 degrees, shape (n, 2).
        source: The origin of the fixes, for the survey summary.
        speeds_mps: The receiver's ground speed, NaN for a fix without one.
        courses_deg: The receiver's course, clockwise from true north, NaN for a fix without one.
    """

    timestamps_s: FloatArray
    lon_lat: FloatArray
    source: str
    speeds_mps: FloatArray | None = None
    courses_deg: FloatArray | None = None

    @property
    def start_s(self) -> float:
        return float(self.timestamps_s[0])

    @property
    def end_s(self) -> float:
        return float(self.timestamps_s[-1])

    def select_interval(self, start_s: float, end_s: float) -> GpsTrack:
        """Return the fixes from `start_s` to `end_s`, and the next one on either side."""
        first, last = np.searchsorted(self.timestamps_s, [start_s, end_s])
        return _from_table(self._to_table(slice(max(first - 1, 0), last + 1)), self.source)

    def get_nearest_lon_lat(self, timestamps_s: FloatArray | float) -> FloatArray:
        """Return the position of the fix that is nearest in time to each timestamp."""
        before, after = self._find_neighbors(timestamps_s)
        midpoints_s = (self.timestamps_s[before] + self.timestamps_s[after]) / 2
        return np.asarray(self.lon_lat[np.where(timestamps_s < midpoints_s, before, after)])

    def is_covered(self, timestamps_s: FloatArray, max_gap_s: float = MAX_GAP_S) -> BoolArray:
        """Return whether each timestamp is near a fix, or in a gap that can be interpolated."""
        before, after = self._find_neighbors(timestamps_s)
        since_s = timestamps_s - self.timestamps_s[before]
        until_s = self.timestamps_s[after] - timestamps_s
        steps_m = np.hypot(*lon_lat_to_enu(self.lon_lat[after], self.lon_lat[before]).T)
        is_short_gap = (since_s + until_s <= max_gap_s) | (steps_m <= _MAX_GAP_M)
        is_near_fix = np.minimum(np.abs(since_s), np.abs(until_s)) <= _EDGE_TOLERANCE_S
        return np.asarray(is_near_fix | ((before != after) & is_short_gap))

    def compute_coverage(
        self, start_s: float, duration_s: float, max_gap_s: float = MAX_GAP_S
    ) -> float:
        """Return the covered fraction of the `duration_s` seconds from `start_s`."""
        samples_s = np.linspace(start_s, start_s + duration_s, _COVERAGE_SAMPLE_COUNT)
        return float(self.is_covered(samples_s, max_gap_s).mean())

    def _find_neighbors(self, timestamps_s: FloatArray | float) -> tuple[IntArray, IntArray]:
        after = np.searchsorted(self.timestamps_s, timestamps_s)
        return np.maximum(after - 1, 0), np.minimum(after, len(self.timestamps_s) - 1)

    def _to_table(self, rows: slice | BoolArray) -> FloatArray:
        timestamps_s = self.timestamps_s[rows]
        optional_columns = [
            np.full(len(timestamps_s), np.nan) if column is None else column[rows]
            for column in (self.speeds_mps, self.courses_deg)
        ]
        return np.column_stack([timestamps_s, self.lon_lat[rows], *optional_columns])


def build_track(fixes: Iterable[Fix], source: str) -> GpsTrack | None:
    """Return the fixes that have a position and a timestamp, or None if there are none."""
    rows = [fix[:5] for fix in fixes if fix.has_position and 0 <= fix.timestamp_s < MAX_TIMESTAMP_S]
    return _from_table(np.array(rows, dtype=float), source) if rows else None


def merge_tracks(tracks: Sequence[GpsTrack], source: str) -> GpsTrack:
    """Join `tracks` into one. Where they overlap, the one with the most fixes is used.

    Interleaving two receivers would add their disagreement to the track as noise.
    """
    ranked = sorted(tracks, key=lambda track: (-len(track.timestamps_s), track.start_s))
    starts_s = np.array([track.start_s for track in ranked])
    ends_s = np.array([track.end_s for track in ranked])
    tables = []
    for index, track in enumerate(ranked):
        is_new = np.ones(len(track.timestamps_s), dtype=bool)
        overlaps = (starts_s[:index] <= track.end_s) & (ends_s[:index] >= track.start_s)
        for other in (ranked[other_index] for other_index in np.flatnonzero(overlaps)):
            before, after = other._find_neighbors(track.timestamps_s)
            gaps_s = other.timestamps_s[after] - other.timestamps_s[before]
            is_new &= (before == after) | (gaps_s > MAX_GAP_S)
        tables.append(track._to_table(is_new))
    return _from_table(np.concatenate(tables), source)


def _from_table(table: FloatArray, source: str) -> GpsTrack:
    table = table[np.unique(table[:, 0], return_index=True)[1]]
    speeds_mps, courses_deg = (
        np.where(np.isfinite(column), column, np.nan) if np.isfinite(column).any() else None
        for column in table.T[3:]
    )
    return GpsTrack(table[:, 0].copy(), table[:, 1:3], source, speeds_mps, courses_deg)
