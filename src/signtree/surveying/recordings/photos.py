"""Orders photos into runs, and gives each run its GPS track and its clock."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.core.paths import natural_sort_key
from signtree.geometry.geodesy import lon_lat_to_enu
from signtree.surveying.recordings.context import DiscoveryContext
from signtree.surveying.recordings.files import Photo
from signtree.surveying.recordings.naming import get_camera_directory
from signtree.surveying.recordings.recording import MediaFile, Recording
from signtree.telemetry.clock import (
    CameraClock,
    ClockCandidate,
    ClockHypothesis,
    list_hypotheses,
    rank_hypotheses,
)
from signtree.telemetry.logs import LogCollection
from signtree.telemetry.track import Fix, GpsTrack, build_track

# After a longer pause, no sign is followed from one photo to the next.
_MAX_PAUSE_S = 10.0
# Photos without times get the times of a drive at this speed through their geotags.
_NOMINAL_SPEED_MPS = 10.0
_MIN_NOMINAL_INTERVAL_S = 0.1
_MIN_STUCK_PHOTO_COUNT = 3
# A clock hypothesis is right if it puts the photos this near their own geotags.
_MAX_GEOTAG_DISTANCE_M = 100.0


@dataclass(frozen=True)
class _Run:
    """Consecutive photos. `times_s` is the camera's clock, or nominal if `clock` is None."""

    photos: Sequence[Photo]
    times_s: FloatArray
    clock: CameraClock | None

    @property
    def is_position_stuck(self) -> bool:
        positions = [photo.geotag.lon_lat for photo in self.photos if photo.geotag.lon_lat]
        return len(positions) >= _MIN_STUCK_PHOTO_COUNT and len(set(positions)) == 1


def add_photo_recordings(photos: Sequence[Photo], context: DiscoveryContext) -> None:
    """Add a recording or a failure to `context.result` for each run of `photos`."""
    cameras: defaultdict[Hashable, list[Photo]] = defaultdict(list)
    for photo in sorted(photos, key=lambda photo: natural_sort_key(photo.path)):
        cameras[get_camera_directory(photo.path), photo.channel, photo.size].append(photo)
    for camera_photos in cameras.values():
        runs = [*_split_timed(camera_photos), *_split_untimed(camera_photos)]
        logs = [_select_logs(run, context) for run in runs]
        rankings = rank_hypotheses(
            [_list_hypotheses(*pair, context) for pair in zip(runs, logs, strict=True)]
        )
        for run, run_logs, ranking in zip(runs, logs, rankings, strict=True):
            is_stray = not ranking and any(rankings)
            if recording := _locate_run(run, run_logs, ranking, is_stray, context):
                compass_deg = _compute_compass(run, recording)
                context.result.recordings.append(replace(recording, compass_deg=compass_deg))


def _split_timed(photos: Sequence[Photo]) -> Iterator[_Run]:
    timed = [photo for photo in photos if photo.geotag.timestamp_s is not None]
    if not timed:
        return
    times_s = np.array([photo.geotag.timestamp_s for photo in timed])
    zones_s = np.array([photo.geotag.zone_s for photo in timed], dtype=float)
    has_zone = np.isfinite(zones_s)
    if has_zone.any():
        # Photos without a fix have no GPS time. They take the zone of the next one that has.
        camera_times_s = times_s + np.nan_to_num(zones_s)
        known = np.flatnonzero(has_zone)[np.argsort(camera_times_s[has_zone], kind="stable")]
        following = np.searchsorted(camera_times_s[known], camera_times_s).clip(max=len(known) - 1)
        times_s = np.where(has_zone, times_s, times_s - zones_s[known[following]])
    order = np.argsort(times_s, kind="stable")
    is_utc = True if has_zone.any() else None
    for run in _split_at_pauses([timed[i] for i in order], _spread_equal_times(times_s[order])):
        yield replace(run, clock=CameraClock(float(run.times_s[0]), "EXIF time", is_utc, False))


def _split_untimed(photos: Sequence[Photo]) -> Iterator[_Run]:
    untimed = [photo for photo in photos if photo.geotag.timestamp_s is None]
    # With neither a time nor a position, nothing says that two photos are related.
    yield from (_Run([photo], np.zeros(1), None) for photo in untimed if not photo.geotag.lon_lat)
    if geotagged := [photo for photo in untimed if photo.geotag.lon_lat]:
        lon_lat = np.array([photo.geotag.lon_lat for photo in geotagged])
        steps_m = np.hypot(*lon_lat_to_enu(lon_lat[1:], lon_lat[:-1]).T)
        intervals_s = np.maximum(steps_m / _NOMINAL_SPEED_MPS, _MIN_NOMINAL_INTERVAL_S)
        yield from _split_at_pauses(geotagged, np.append(0, intervals_s.cumsum()))


def _spread_equal_times(times_s: FloatArray) -> FloatArray:
    """Spread the photos that a clock of whole seconds gives one time over that second."""
    _, firsts, groups, counts = np.unique(times_s, True, True, True)
    steps_s = np.minimum(np.diff(times_s[firsts], append=np.inf), 1) / counts
    return np.asarray(times_s + (np.arange(len(times_s)) - firsts[groups]) * steps_s[groups])


def _split_at_pauses(photos: Sequence[Photo], times_s: FloatArray) -> Iterator[_Run]:
    pauses = np.flatnonzero(np.diff(times_s) > _MAX_PAUSE_S) + 1
    for indices in np.split(np.arange(len(photos)), pauses):
        yield _Run(photos[indices[0] : indices[-1] + 1], times_s[indices], None)


def _select_logs(run: _Run, context: DiscoveryContext) -> LogCollection | None:
    """The order is `--track`, the geotags, and the logs on the card."""
    has_geotags = any(photo.geotag.lon_lat for photo in run.photos) and not run.is_position_stuck
    return context.explicit_logs or (None if has_geotags or not run.clock else context.card_logs)


def _list_hypotheses(
    run: _Run, logs: LogCollection | None, context: DiscoveryContext
) -> list[ClockHypothesis]:
    if not run.clock or not logs:
        return []
    duration_s = float(run.times_s[-1] - run.times_s[0])
    hypotheses = list_hypotheses(run.clock, 0, duration_s, logs.track, context.time_offset_s)
    confirmed = [each for each in hypotheses if _matches_geotags(run, logs.track, each.candidate)]
    return confirmed or hypotheses


def _matches_geotags(run: _Run, track: GpsTrack, candidate: ClockCandidate) -> bool:
    indices = [index for index, photo in enumerate(run.photos) if photo.geotag.lon_lat]
    if not indices:
        return False
    times_s = candidate.start_utc_s + run.times_s[indices] - run.times_s[0]
    geotags = np.array([run.photos[index].geotag.lon_lat for index in indices])
    distances_m = np.hypot(*lon_lat_to_enu(geotags, track.get_nearest_lon_lat(times_s)).T)
    return bool(
        np.median(np.where(track.is_covered(times_s), distances_m, np.inf)) < _MAX_GEOTAG_DISTANCE_M
    )


def _locate_run(
    run: _Run,
    logs: LogCollection | None,
    ranking: list[ClockHypothesis],
    is_stray: bool,
    context: DiscoveryContext,
) -> Recording | None:
    recording = Recording(
        name=run.photos[0].path,
        kind="photos",
        files=tuple(
            MediaFile(photo.path, offset_s, 0.0, photo.content_id)
            for photo, offset_s in zip(
                run.photos, (run.times_s - run.times_s[0]).tolist(), strict=True
            )
        ),
        has_timestamps=run.clock is not None,
        camera_hints=run.photos[0].camera_hints,
    )
    geotagged = _attach_geotags(recording, run, context.time_offset_s)
    if not logs:
        return geotagged
    stamped = geotagged.clock_candidates if run.clock else ()
    candidates = [hypothesis.candidate for hypothesis in ranking] or [
        replace(candidate, is_exact=False) for candidate in stamped
    ]
    if located := context.attach_logs(recording, logs, candidates):
        return located
    start_s = stamped[0].start_utc_s if stamped else None
    error = context.build_mismatch_error(recording, logs, start_s, is_stray)
    if logs is not context.explicit_logs:
        return replace(geotagged, messages=(*geotagged.messages, str(error)))
    context.result.failures.append(error)
    return geotagged if geotagged.track else None


def _attach_geotags(recording: Recording, run: _Run, time_offset_s: float) -> Recording:
    start_s = run.clock.timestamp_s + time_offset_s if run.clock else 0.0
    fixes = [
        Fix(start_s + file.offset_s, *photo.geotag.lon_lat)
        for photo, file in zip(run.photos, recording.files, strict=True)
        if photo.geotag.lon_lat
    ]
    track = build_track(fixes, "EXIF geotags")
    count = len(run.photos)
    messages = []
    if count == 1 and not fixes:
        messages.append(f"{recording.name} has no position")
    elif len(fixes) < count:
        missing_count = count - len(fixes)
        messages.append(
            f"{missing_count:,} of {count:,} photos have no position ({recording.name})"
        )
    description = "EXIF time" if run.clock else "none: the photos are ordered by name"
    candidate = ClockCandidate(start_s, description, is_exact=track is not None)
    return replace(
        recording,
        track=track,
        clock_candidates=(candidate,) if run.clock or track else (),
        messages=tuple(messages),
    )


def _compute_compass(run: _Run, recording: Recording) -> FloatArray | None:
    """Return each photo's direction from true north, or None if no photo has one."""
    directions_deg = np.array([photo.geotag.direction_deg for photo in run.photos], dtype=float)
    is_magnetic = np.array([photo.geotag.is_magnetic for photo in run.photos])
    if is_magnetic.any():
        declination_deg = math.nan
        if recording.track:
            from signtree.telemetry.declination import compute_declination

            start_s = recording.clock_candidates[0].start_utc_s
            longitude, latitude = recording.track.get_nearest_lon_lat(start_s).tolist()
            declination_deg = compute_declination(
                longitude, latitude, start_s if run.clock else None
            )
        directions_deg[is_magnetic] += declination_deg
    return directions_deg % 360 if np.isfinite(directions_deg).any() else None
