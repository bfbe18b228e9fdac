"""Relates a camera's clock to a GPS track's UTC."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from signtree.core.errors import SigntreeError
from signtree.core.timestamps import format_timestamp
from signtree.telemetry.track import GpsTrack

ZONE_STEP_S = 900
MAX_ZONE_OFFSET_S = 14 * 3600
# A tunnel does not count against a clock hypothesis. A night between two logs does.
_MAX_GAP_S = 120.0
# Prior penalties, in units of the fraction of the footage that the track covers.
_UNUSUAL_PENALTY = 0.25
_CONTRADICTED_PENALTY = 1.0
_MAJORITY = 0.5
_FULL_COVERAGE = 0.9


@dataclass(frozen=True)
class ClockCandidate:
    """One hypothesis for the UTC time of a recording's first frame.

    Attributes:
        start_utc_s: Seconds since 1970.
        description: The source and the assumption, for the survey summary.
        is_exact: The time is from embedded GPS, geotags or `--start`, and is never shifted.
    """

    start_utc_s: float
    description: str
    is_exact: bool


@dataclass(frozen=True)
class CameraClock:
    """A timestamp that a camera wrote, and what its metadata says about the meaning.

    Attributes:
        source: The tag that holds the timestamp, for messages.
        is_utc: True for UTC, False if the camera usually writes local time, None if unknown.
        marks_end: The timestamp is that of the file's last frame. None if unknown.
    """

    timestamp_s: float
    source: str
    is_utc: bool | None = None
    marks_end: bool | None = None


@dataclass(frozen=True)
class ClockHypothesis:
    """One reading of a `CameraClock`, and the fraction of the footage that it puts on the track."""

    candidate: ClockCandidate
    is_local: bool
    marks_end: bool
    penalty: float
    coverage: float


def list_hypotheses(
    clock: CameraClock, first_file_s: float, duration_s: float, track: GpsTrack, offset_s: float
) -> list[ClockHypothesis]:
    """Return the readings of `clock`: as UTC or local time, and as a start or an end.

    Args:
        clock: The timestamp of the recording's first file.
        first_file_s: That file's real duration, or 0 for a photo.
        duration_s: The recording's real duration.
        track: The log that should cover the recording.
        offset_s: The user's `--time-offset`. If it is not 0, it replaces the time zone.
    """
    zones = {0.0: _UNUSUAL_PENALTY if clock.is_utc is False and not offset_s else 0.0}
    if not clock.is_utc and not offset_s:
        from signtree.telemetry.timezones import find_utc_offset

        longitude, latitude = track.get_nearest_lon_lat(clock.timestamp_s).tolist()
        zone_s = find_utc_offset(longitude, latitude, clock.timestamp_s)
        zones[zone_s] = _UNUSUAL_PENALTY if zone_s and clock.is_utc is None else 0.0
    edges = {False: 0.0}
    if first_file_s and clock.marks_end is not False:
        # An offset from the user already says where the footage starts.
        edges[True] = _CONTRADICTED_PENALTY if offset_s else _UNUSUAL_PENALTY
    if first_file_s and clock.marks_end and not _is_end_correction(offset_s, first_file_s):
        edges = {True: 0.0, False: _UNUSUAL_PENALTY if offset_s else _CONTRADICTED_PENALTY}
    hypotheses = []
    for zone_s, zone_penalty in zones.items():
        for marks_end, edge_penalty in edges.items():
            start_utc_s = clock.timestamp_s + offset_s - zone_s - marks_end * first_file_s
            description = _describe_reading(clock, zone_s, marks_end, offset_s, first_file_s > 0)
            hypotheses.append(
                ClockHypothesis(
                    ClockCandidate(start_utc_s, description, is_exact=False),
                    is_local=zone_s != 0,
                    marks_end=marks_end,
                    penalty=zone_penalty + edge_penalty,
                    coverage=track.compute_coverage(start_utc_s, duration_s, _MAX_GAP_S),
                )
            )
    return hypotheses


def rank_hypotheses(series: Sequence[Sequence[ClockHypothesis]]) -> list[list[ClockHypothesis]]:
    """Return the plausible hypotheses of each recording in `series`, best first.

    The recordings are from one camera, so a reading that fits the others ranks higher, and one
    that only fits a stray file by chance is dropped.
    """
    support: defaultdict[tuple[bool, bool], float] = defaultdict(float)
    for hypotheses in series:
        for hypothesis in hypotheses:
            support[hypothesis.is_local, hypothesis.marks_end] += hypothesis.coverage
    best_support = max(support.values(), default=0) or 1.0

    def get_support(hypothesis: ClockHypothesis) -> float:
        return support[hypothesis.is_local, hypothesis.marks_end] / best_support

    rankings = []
    for hypotheses in series:
        # The expected reading needs any overlap. An unusual one must fit most of the footage.
        plausible = [
            hypothesis
            for hypothesis in hypotheses
            if hypothesis.coverage > (_MAJORITY if hypothesis.penalty else 0)
            and (not hypothesis.penalty or get_support(hypothesis) >= _MAJORITY)
        ]
        plausible.sort(key=lambda hypothesis: hypothesis.penalty - get_support(hypothesis))
        if plausible and plausible[0].coverage > _MAJORITY:
            # A log that covers all of the footage under the best reading decides against one
            # under which it does not.
            is_decided = plausible[0].coverage > _FULL_COVERAGE
            min_coverage = _FULL_COVERAGE if is_decided else _MAJORITY
            plausible = [each for each in plausible if each.coverage > min_coverage]
        consistent = [each for each in plausible if each.penalty < _CONTRADICTED_PENALTY]
        rankings.append(consistent or plausible)
    return rankings


def find_fitting_zone(track: GpsTrack, start_s: float, duration_s: float) -> int | None:
    """Return the smallest time zone correction that puts the footage on `track`, if any does."""
    corrections_s = sorted(
        range(-MAX_ZONE_OFFSET_S, MAX_ZONE_OFFSET_S + 1, ZONE_STEP_S),
        key=lambda seconds: (seconds % 3600 > 0, abs(seconds)),
    )
    fitting = (s for s in corrections_s if track.compute_coverage(start_s + s, duration_s) > 0.9)
    return next(fitting, None)


def build_mismatch_error(
    path: str, start_s: float, duration_s: float, track: GpsTrack, offset_s: float
) -> SigntreeError:
    """Return the error that gives both time ranges, and the `--time-offset` that would fit."""
    correction_s = find_fitting_zone(track, start_s, duration_s)
    if correction_s is None:
        fitting_offset_s = offset_s + track.start_s - start_s
        remedy = f"--time-offset {fitting_offset_s:.10g} would make both start together"
    elif fitting_offset_s := offset_s + correction_s:
        zone = f"If the camera writes local time as UTC ({-fitting_offset_s / 3600:+.3g} h)"
        remedy = f"{zone}, pass --time-offset {fitting_offset_s:.10g}"
    else:
        remedy = "They fit without --time-offset"
    problem = (
        f"runs from {format_timestamp(start_s)} to {format_timestamp(start_s + duration_s)}, but "
        f"{track.source} from {format_timestamp(track.start_s)} to {format_timestamp(track.end_s)}"
    )
    return SigntreeError(path, problem, remedy)


def _is_end_correction(offset_s: float, first_file_s: float) -> bool:
    """Return whether `offset_s` already moves an end timestamp to the file's start."""
    return offset_s < 0 and abs(offset_s + first_file_s) < first_file_s / 2


def _describe_reading(
    clock: CameraClock, zone_s: float, marks_end: bool, offset_s: float, is_video: bool
) -> str:
    readings = []
    if is_video and (marks_end or clock.marks_end is not False):
        readings.append("the end of the file" if marks_end else "the start of the file")
    if zone_s:
        readings.append(f"local time (UTC{zone_s / 3600:+g})")
    elif not clock.is_utc and not offset_s:
        readings.append("UTC")
    description = f"{clock.source}, taken as {', in '.join(readings)}" if readings else clock.source
    return f"{description}, with --time-offset {offset_s:.10g}" if offset_s else description
