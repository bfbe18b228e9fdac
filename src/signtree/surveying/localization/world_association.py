"""Joining tracks whose rays and box sizes fit one static sign."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from signtree.core.arrays import FloatArray, IntArray
from signtree.geometry.geodesy import lon_lat_to_enu
from signtree.surveying.localization.calibration import Calibration
from signtree.surveying.localization.groups import TrackGroups
from signtree.surveying.localization.observations import MAX_VIEW_COUNT, Observations
from signtree.surveying.localization.pixel_association import list_successors
from signtree.surveying.localization.triangulation import SignFit, fit_signs
from signtree.surveying.motion.trajectory import Trajectory

# Tracks with more driving between them are separate passes, which the inventory associates.
_MAX_TRAVEL_M = 150.0
_MAX_TENTATIVE_TRAVEL_M = 40.0
# The increase in chi-square up to which two groups are joined: 99.8% at 4 degrees of freedom.
_GATE = 17.0
_MAX_FACING_DIFFERENCE_DEG = 135
_MAX_PARTNER_COUNT = 4
# Between fragments of one class, a misfit is more often the trajectory's error than two signs.
_FRAGMENT_WEIGHT = 0.3
_MAX_FRAGMENT_CLASS_COST = 1.5
_MIN_FRAGMENT_VIEW_COUNT = 3


class CandidatePair(NamedTuple):
    """Two track indices in order of time, and the distance driven between the tracks."""

    first: int
    second: int
    travel_m: float


def list_candidate_pairs(
    groups: TrackGroups, observations: Observations, trajectory: Trajectory
) -> list[CandidatePair]:
    """Return the pairs of tracks with poses that are close enough to show one sign."""
    odometer_m = _compute_odometer_m(trajectory)
    starts_m, ends_m = (
        np.interp([track.times_s[end] for track in groups.tracks], trajectory.times_s, odometer_m)
        for end in (0, -1)
    )
    return [
        CandidatePair(first, second, travel_m)
        for first, second in list_successors(groups, math.inf)
        if len(observations.rows[first]) and len(observations.rows[second])
        if (travel_m := starts_m[second] - ends_m[first]) < _MAX_TRAVEL_M
    ]


def _compute_odometer_m(trajectory: Trajectory) -> FloatArray:
    lon_lat = trajectory.samples.lon_lat
    is_known = np.isfinite(lon_lat).all(axis=1)
    steps_m = np.zeros(len(lon_lat))
    known = lon_lat[is_known]
    steps_m[np.flatnonzero(is_known)[1:]] = np.hypot(*lon_lat_to_enu(known[1:], known[:-1]).T)
    return np.cumsum(steps_m)


def list_tentative_signs(
    groups: TrackGroups, observations: Observations, pairs: list[CandidatePair]
) -> Iterator[IntArray]:
    """Yield the rows of single detections that match by class alone, to calibrate sparse photos."""
    # Detections of one class in one photo, from left to right.
    peers: dict[tuple[float, str], list[int]] = defaultdict(list)
    for index, track in sorted(enumerate(groups.tracks), key=lambda item: item[1].boxes[0, 0]):
        if len(track.times_s) == 1:
            peers[track.times_s[0], track.class_key].append(index)
    signatures = {
        index: (class_key, len(indices), rank)
        for (_, class_key), indices in peers.items()
        for rank, index in enumerate(indices)
    }
    matched = set()
    for first, second, travel_m in pairs:
        is_match = first in signatures and signatures[first] == signatures.get(second)
        if is_match and first not in matched and travel_m < _MAX_TENTATIVE_TRAVEL_M:
            matched.add(first)
            yield observations.get_group_rows([first, second])


def fit_groups(
    groups: TrackGroups, group_ids: list[int], observations: Observations, calibration: Calibration
) -> dict[int, SignFit]:
    """Return the fit of each group in `group_ids`, all of which have observation rows."""
    views = [
        observations.select_views(observations.get_group_rows(groups.members[group_id]))
        for group_id in group_ids
    ]
    fits = fit_signs(observations, views, calibration, detect_outliers=True)
    return dict(zip(group_ids, fits, strict=True))


def join_consistent_groups(
    groups: TrackGroups,
    fits: dict[int, SignFit],
    pairs: list[CandidatePair],
    observations: Observations,
    calibration: Calibration,
) -> None:
    """Agglomerate the groups in `fits`, best pairs first, and keep `fits` up to date."""
    changed = set(fits)
    costs: dict[tuple[int, int], float] = {}
    while changed:
        group_pairs = {
            (min(ids), max(ids))
            for ids in ((groups.group_ids[a], groups.group_ids[b]) for a, b, _ in pairs)
            if ids[0] in fits and ids[1] in fits and not changed.isdisjoint(ids)
        }
        costs |= _compute_join_costs(groups, fits, sorted(group_pairs), observations, calibration)
        joined: set[int] = set()
        changed = set()
        deferred: set[int] = set()
        for pair in sorted(costs, key=costs.__getitem__):
            # A group whose best partner was just taken waits for the costs of the next round.
            if joined.isdisjoint(pair) and (deferred.isdisjoint(pair) or costs[pair] < _GATE / 4):
                joined.update(pair)
                changed.add(groups.join_groups(*pair))
            deferred.update(pair)
        costs = {pair: cost for pair, cost in costs.items() if joined.isdisjoint(pair)}
        for group_id in joined:
            del fits[group_id]
        fits |= fit_groups(groups, sorted(changed), observations, calibration)


def _compute_join_costs(
    groups: TrackGroups,
    fits: dict[int, SignFit],
    pairs: list[tuple[int, int]],
    observations: Observations,
    calibration: Calibration,
) -> dict[tuple[int, int], float]:
    """Return the pairs within the gate, with the class cost plus the increase in chi-square."""
    ranked = sorted(
        (class_cost + _compute_separation(fits[pair[0]], fits[pair[1]]), class_cost, pair)
        for pair in pairs
        if (class_cost := groups.compute_join_cost(*pair)) < _GATE
    )
    partner_counts: Counter[int] = Counter()
    class_costs = {}
    for cost, class_cost, pair in ranked:
        if math.isfinite(cost) and min(partner_counts[i] for i in pair) < _MAX_PARTNER_COUNT:
            partner_counts.update(pair)
            class_costs[pair] = class_cost
    views = {
        group_id: _select_inlier_views(observations, fits[group_id]) for group_id in partner_counts
    }
    joint_views = [np.concatenate([views[first], views[second]]) for first, second in class_costs]
    all_fits = fit_signs(
        observations, [*views.values(), *joint_views], calibration, detect_outliers=False
    )
    separate_costs = {i: fit.marginal_cost for i, fit in zip(views, all_fits, strict=False)}
    costs = {}
    for (pair, class_cost), fit in zip(class_costs.items(), all_fits[len(views) :], strict=True):
        increase = fit.marginal_cost - sum(separate_costs[group_id] for group_id in pair)
        times_s = [observations.times_s[fits[group_id].views] for group_id in pair]
        is_likely = class_cost < _MAX_FRAGMENT_CLASS_COST and _check_fragments(*times_s)
        cost = class_cost + increase * (_FRAGMENT_WEIGHT if is_likely else 1)
        if cost < _GATE and fit.is_plausible:
            costs[pair] = cost
    return costs


def _check_fragments(first_times_s: FloatArray, second_times_s: FloatArray) -> bool:
    """Return whether two groups are both well observed, or one fills a gap in the other."""
    is_interleaved = first_times_s[0] < second_times_s[-1] and second_times_s[0] < first_times_s[-1]
    return (
        is_interleaved or min(len(first_times_s), len(second_times_s)) >= _MIN_FRAGMENT_VIEW_COUNT
    )


def _select_inlier_views(observations: Observations, fit: SignFit) -> IntArray:
    scales = observations.variance_scales[fit.views]
    return observations.select_views(fit.views[scales <= np.median(scales)], MAX_VIEW_COUNT // 2)


def _compute_separation(first: SignFit, second: SignFit) -> float:
    """Return a generous squared distance between two fits; infinity if they cannot be one sign."""
    if first.facing @ second.facing < math.cos(math.radians(_MAX_FACING_DIFFERENCE_DEG)):
        return math.inf
    offset_m = lon_lat_to_enu(second.origin, first.origin) + second.state[:2] - first.state[:2]
    sigma_m = math.sqrt(abs(np.trace((first.covariance + second.covariance)[:2, :2])))
    separation = float(offset_m @ offset_m) / sigma_m**2
    return separation if separation < 2 * _GATE else math.inf
