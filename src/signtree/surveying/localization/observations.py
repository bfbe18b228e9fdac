"""Boxes paired with camera poses, and their fixed-size batches for the solver."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray, IntArray
from signtree.geometry.boxes import get_box_sizes
from signtree.geometry.geodesy import lon_lat_to_enu
from signtree.surveying.localization.pixel_track import PixelTrack
from signtree.surveying.motion.trajectory import TrajectoryEstimate

# Errors of neighbouring frames are correlated, so more views per sign add little.
MAX_VIEW_COUNT = 14


class Observations:
    """One row per box of a recording, with the pose at its time.

    Attributes:
        rows: For each track, its rows that have a position and a heading.
        located_rows: For each track, its rows that have a position.
        variance_scales: The factor on each box's pixel noise; above 1 for outliers.
    """

    def __init__(self, tracks: Sequence[PixelTrack], estimate: TrajectoryEstimate) -> None:
        box_counts = [len(track.times_s) for track in tracks]
        self.times_s = np.concatenate([track.times_s for track in tracks])
        self.boxes = np.concatenate([track.boxes for track in tracks])
        self.heights_px = get_box_sizes(self.boxes)[:, 1]
        self.image_sizes = np.repeat([t.image_size for t in tracks], box_counts, 0).astype(float)
        self.poses = estimate.trajectory.get_poses(self.times_s)
        self.clock_sigma_s = estimate.clock_sigma_s
        self.variance_scales = np.ones(len(self.times_s))
        has_position = np.isfinite(self.poses.lon_lat[:, 0])
        has_heading = np.isfinite(self.poses.headings_deg)
        all_rows = np.split(np.arange(len(self.times_s)), np.cumsum(box_counts)[:-1])
        self.located_rows = [rows[has_position[rows]] for rows in all_rows]
        self.rows = [rows[has_heading[rows]] for rows in self.located_rows]

    def get_group_rows(self, track_indices: Sequence[int]) -> IntArray:
        """Return the `rows` of several tracks, in order of time."""
        rows = np.concatenate([self.rows[index] for index in track_indices])
        return rows[np.argsort(self.times_s[rows], kind="stable")]

    def select_views(self, rows: IntArray, count: int = MAX_VIEW_COUNT) -> IntArray:
        """Return at most `count` of `rows`, evenly spaced in parallax rather than in time."""
        if len(rows) <= count:
            return rows
        lon_lat = self.poses.lon_lat[rows]
        steps_m = np.hypot(*lon_lat_to_enu(lon_lat[1:], lon_lat[:-1]).T)
        steps = steps_m * self.heights_px[rows[1:]]
        # A step is capped so that a long occlusion does not take the views of the frames seen.
        steps = np.minimum(steps, steps.sum() / count)
        progress = np.append(0, np.cumsum(steps + 0.2 * steps.mean() + 1e-9))
        targets = np.linspace(0, progress[-1], count)
        indices = np.interp(targets, progress, np.arange(len(rows))).round().astype(int)
        return np.asarray(rows[np.unique(indices)])


@dataclass(frozen=True, eq=False)
class ViewBatch:
    """The views of several signs, padded to shape (sign_count, view_count, ...).

    Attributes:
        rows: Indices into `observations`. Padding repeats a sign's last view.
        is_valid: False for padding.
        origins: Each sign's local origin (longitude, latitude): the camera at its largest box.
        positions_m: The GPS antenna, east and north of the origin.
        forward: Unit vectors of the vehicle's heading, east and north.
    """

    observations: Observations
    rows: IntArray
    is_valid: BoolArray
    origins: FloatArray
    positions_m: FloatArray
    forward: FloatArray
    boxes: FloatArray
    image_sizes: FloatArray


def make_view_batch(observations: Observations, views: Sequence[IntArray]) -> ViewBatch:
    """Return the batch for `views`, which holds one non-empty array of rows per sign."""
    view_counts = np.array([len(rows) for rows in views])[:, None]
    columns = np.arange(view_counts.max())
    starts = np.cumsum(view_counts)[:, None] - view_counts
    rows = np.concatenate(views)[starts + np.minimum(columns, view_counts - 1)]
    nearest = rows[np.arange(len(rows)), observations.heights_px[rows].argmax(axis=1)]
    origins = observations.poses.lon_lat[nearest]
    headings = np.radians(observations.poses.headings_deg[rows])
    return ViewBatch(
        observations=observations,
        rows=rows,
        is_valid=columns < view_counts,
        origins=origins,
        positions_m=lon_lat_to_enu(observations.poses.lon_lat[rows], origins[:, None]),
        forward=np.stack([np.sin(headings), np.cos(headings)], axis=-1),
        boxes=observations.boxes[rows],
        image_sizes=observations.image_sizes[rows],
    )
