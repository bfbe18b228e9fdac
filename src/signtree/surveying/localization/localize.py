"""The steps of localization, in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from signtree.core.arrays import IntArray
from signtree.geometry.cameras import CameraHints
from signtree.inventory.records import Position
from signtree.surveying.camera import Camera
from signtree.surveying.localization.bundle_adjustment import calibrate_camera
from signtree.surveying.localization.calibration import Calibration
from signtree.surveying.localization.duplicates import find_duplicate_tracks
from signtree.surveying.localization.groups import TrackGroups
from signtree.surveying.localization.linking import link_detections, merge_chain
from signtree.surveying.localization.observations import Observations
from signtree.surveying.localization.parallax import detect_moving_sign, estimate_time_lapse_factor
from signtree.surveying.localization.pixel_association import (
    join_continuous_tracks,
    join_interrupted_tracks,
    join_returning_tracks,
)
from signtree.surveying.localization.pixel_track import PixelTrack
from signtree.surveying.localization.positions import (
    SignLocation,
    locate_at_camera,
    locate_from_fit,
)
from signtree.surveying.localization.priors import Hypothesis, list_hypotheses
from signtree.surveying.localization.triangulation import SignFit
from signtree.surveying.localization.truncation import (
    count_unexplained_tracks,
    remove_truncated_boxes,
)
from signtree.surveying.localization.world_association import (
    CandidatePair,
    fit_groups,
    join_consistent_groups,
    list_candidate_pairs,
    list_tentative_signs,
)
from signtree.surveying.motion.trajectory import TrajectoryEstimate

# After more driving than this, the same box may belong to the next sign.
_MAX_RETURN_TRAVEL_M = 20.0
# Smaller boxes all lie near the vanishing point, whichever sign they show.
_MIN_RETURN_HEIGHT_PX = 20


@dataclass(frozen=True)
class LocalizationResult:
    """What is known of one track. Tracks with one `group` are one sign and share every field.

    Attributes:
        group: Counts from 0. None if the track gives no record.
        facing_deg: The compass direction that the sign's face points in.
        lateral_offset_m: How far the sign is to the right of the camera's path, looking along
            the road towards its face.
        is_truncated: The frame's edge cuts every box. `group` is then None.
    """

    group: int | None
    position: Position | None = None
    facing_deg: float | None = None
    lateral_offset_m: float = 0.0
    is_moving: bool = False
    is_truncated: bool = False


@dataclass(frozen=True)
class RecordingLocalization:
    """The outcome for one recording.

    Attributes:
        results: One per track.
        calibration: None if no track has a position and a heading.
        time_lapse_factor: A rough estimate, if the signs show that the footage is a time-lapse.
            No track has a position then.
    """

    results: list[LocalizationResult] = field(default_factory=list)
    calibration: Calibration | None = None
    messages: tuple[str, ...] = ()
    time_lapse_factor: float | None = None


def localize_tracks(
    tracks: Sequence[PixelTrack],
    estimate: TrajectoryEstimate | None,
    camera: Camera,
    hints: CameraHints,
) -> RecordingLocalization:
    """Calibrate the camera, group the tracks of one recording into signs, and position those.

    Args:
        tracks: In any order.
        estimate: None if the recording has no GPS; tracks are then grouped in pixel space.
        camera: Values that the user gave, which stay fixed.
        hints: Priors from the files' metadata.
    """
    complete_tracks = {
        index: track
        for index, track in enumerate(map(remove_truncated_boxes, tracks))
        if len(track.times_s)
    }
    chains = link_detections(complete_tracks)
    chain_indices = {index: number for number, chain in enumerate(chains) for index in chain}
    merged = [merge_chain([complete_tracks[index] for index in chain]) for chain in chains]
    originals = find_duplicate_tracks(merged)
    # A canonical order makes the results independent of the order of `tracks`.
    indices = sorted(
        (index for index in range(len(merged)) if index not in originals),
        key=lambda index: (merged[index].times_s[0], *merged[index].boxes[0]),
    )
    is_photos = all(len(track.times_s) == 1 for track in tracks)
    groups = TrackGroups([merged[index] for index in indices], is_photos)
    join_continuous_tracks(groups)
    if estimate is None or not indices:
        join_interrupted_tracks(groups, lambda first, second: True)
        localization = RecordingLocalization(_list_results(groups, {}, set()))
    else:
        localization = _localize_groups(groups, estimate, camera, hints)

    by_chain = dict(zip(indices, localization.results, strict=True))
    results = [LocalizationResult(None, is_truncated=True)] * len(tracks)
    for index, chain_index in chain_indices.items():
        results[index] = by_chain[originals.get(chain_index, chain_index)]
    messages = localization.messages
    truncated = [track for index, track in enumerate(tracks) if index not in complete_tracks]
    if count := count_unexplained_tracks(truncated, groups.tracks):
        noun = "detection" if count == 1 else "detections"
        messages += (f"No record was made of {count} {noun} that the frame's edge cuts",)
    return replace(localization, results=results, messages=messages)


def _localize_groups(
    groups: TrackGroups, estimate: TrajectoryEstimate, camera: Camera, hints: CameraHints
) -> RecordingLocalization:
    observations = Observations(groups.tracks, estimate)
    image_size = Counter(track.image_size for track in groups.tracks).most_common(1)[0][0]
    hypotheses = list_hypotheses(camera, hints, estimate, np.array(image_size, dtype=float))
    prior = hypotheses[0].prior
    if factor := estimate_time_lapse_factor(observations, observations.rows, prior):
        join_interrupted_tracks(groups, lambda first, second: True)
        message = (
            f"Signs approach roughly {factor:.0f} times faster than the GPS track allows, so no "
            "positions were computed. For a time-lapse, give its rate with --time-scale"
        )
        return RecordingLocalization(_list_results(groups, {}, set()), None, (message,), factor)

    pairs = list_candidate_pairs(groups, observations, estimate.trajectory)
    nearby = {
        (first, second)
        for first, second, travel_m in pairs
        if travel_m < _MAX_RETURN_TRAVEL_M
        and observations.heights_px[observations.rows[second][0]] > _MIN_RETURN_HEIGHT_PX
    }
    join_returning_tracks(groups, lambda first, second: (first, second) in nearby)
    moving_ids = _group_moving_tracks(groups, observations, prior)
    calibration, fits = _solve_static_signs(groups, observations, pairs, hypotheses, moving_ids)
    valid_fits = {group_id: fit for group_id, fit in fits.items() if fit.is_plausible}
    locations = {}
    for group_id, members in groups.members.items():
        if group_id in valid_fits:
            locations[group_id] = locate_from_fit(observations, fits[group_id], camera.gps_error)
        else:
            rows = np.concatenate([observations.located_rows[index] for index in members])
            locations[group_id] = locate_at_camera(
                observations, rows, calibration, camera.gps_error
            )
    messages = []
    if failure_count := len(fits) - len(valid_fits):
        messages.append(
            f"The motion of {failure_count} of {len(fits)} signs in the image contradicts the GPS "
            "track or the camera's settings; they have the camera's position"
        )
    results = _list_results(groups, locations, moving_ids)
    return RecordingLocalization(results, calibration if fits else None, tuple(messages))


def _group_moving_tracks(
    groups: TrackGroups, observations: Observations, calibration: Calibration
) -> set[int]:
    """Join the tracks that have no static geometry, and return the ids of the moving groups."""

    def check_moving(group_id: int) -> bool:
        rows = observations.get_group_rows(groups.members[group_id])
        return detect_moving_sign(observations, rows, calibration)

    moving_tracks = {
        i for each in filter(check_moving, groups.members) for i in groups.members[each]
    }
    has_geometry = [
        len(rows) > 0 and index not in moving_tracks for index, rows in enumerate(observations.rows)
    ]
    join_interrupted_tracks(groups, lambda a, b: not (has_geometry[a] and has_geometry[b]))
    return set(filter(check_moving, {groups.group_ids[index] for index in moving_tracks}))


def _solve_static_signs(
    groups: TrackGroups,
    observations: Observations,
    pairs: list[CandidatePair],
    hypotheses: list[Hypothesis],
    moving_ids: set[int],
) -> tuple[Calibration, dict[int, SignFit]]:
    """Alternate between calibration and association, and return the fit of each static group."""
    tentative_signs = list(list_tentative_signs(groups, observations, pairs))
    for _ in range(2):
        rows: dict[int, IntArray] = {
            group_id: group_rows
            for group_id, members in groups.members.items()
            if group_id not in moving_ids
            if len(group_rows := observations.get_group_rows(members))
        }
        signs = [*rows.values(), *tentative_signs]
        calibration, hypotheses = calibrate_camera(observations, signs, hypotheses)
        fits = fit_groups(groups, list(rows), observations, calibration)
        join_consistent_groups(groups, fits, pairs, observations, calibration)
        if len(fits) == len(rows) and not tentative_signs:
            break
        tentative_signs = []
    return calibration, fits


def _list_results(
    groups: TrackGroups, locations: dict[int, SignLocation], moving_ids: set[int]
) -> list[LocalizationResult]:
    """Return one result per track of `groups`."""
    results = {
        group_id: LocalizationResult(
            number,
            **vars(locations.get(group_id, SignLocation())),
            is_moving=group_id in moving_ids,
        )
        for number, group_id in enumerate(dict.fromkeys(groups.group_ids))
    }
    return [results[group_id] for group_id in groups.group_ids]
