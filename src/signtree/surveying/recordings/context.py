"""The user's options and the GPS logs, shared by every recording."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from signtree.core.errors import SigntreeError, format_truncated_list
from signtree.surveying.recordings.recording import Discovery, Recording
from signtree.telemetry.clock import ClockCandidate, build_mismatch_error, find_fitting_zone
from signtree.telemetry.logs import GpsLog, LogCollection, read_log

# The track extends this far beyond a recording, for the search for a clock error.
_TRACK_MARGIN_S = 300.0
_FULL_COVERAGE = 0.98


@dataclass
class DiscoveryContext:
    """Options, logs that are read once and on demand, and the result so far.

    Attributes:
        card_log_paths: The logs that were found in the footage's directories.
        explicit_logs: The logs of `--track`.
    """

    time_offset_s: float
    start_utc_s: float | None
    time_scale: float | None
    card_log_paths: Sequence[str] = ()
    explicit_logs: LogCollection | None = None
    result: Discovery = field(default_factory=Discovery)
    _logs: dict[str, GpsLog | None] = field(default_factory=dict)

    @cached_property
    def card_logs(self) -> LogCollection | None:
        return self.read_logs(self.card_log_paths, is_required=False)

    def read_logs(self, paths: Iterable[str], is_required: bool = True) -> LogCollection | None:
        """Return the readable logs. An unreadable one is a failure if required, else skipped."""
        logs = []
        for path in dict.fromkeys(paths):
            if path not in self._logs:
                self._logs[path] = None
                try:
                    self._logs[path] = read_log(path)
                except SigntreeError as error:
                    if is_required:
                        self.result.failures.append(error)
                    else:
                        self.result.skipped.append((path, error.problem))
            logs.append(self._logs[path])
        readable = [log for log in logs if log]
        return LogCollection(readable) if readable else None

    def attach_logs(
        self, recording: Recording, logs: LogCollection, candidates: Sequence[ClockCandidate]
    ) -> Recording | None:
        """Return `recording` on the track of `logs`, or None if no candidate puts it there."""
        if not candidates:
            return None
        start_s = candidates[0].start_utc_s
        duration_s = recording.duration_s
        coverage = logs.track.compute_coverage(start_s, duration_s)
        # A slight overlap is a coincidence if another time zone fits. A gap may be a tunnel.
        if not coverage and not logs.select_logs(start_s, start_s + duration_s):
            return None
        is_doubtful = coverage <= 0.5 and not candidates[0].is_exact
        if is_doubtful and find_fitting_zone(logs.track, start_s, duration_s) is not None:
            return None
        starts_s = [candidate.start_utc_s for candidate in candidates]
        track = logs.crop_track(min(starts_s), max(starts_s) + duration_s, _TRACK_MARGIN_S)
        messages = [
            message
            for log in logs.select_logs(min(starts_s), max(starts_s) + duration_s)
            for message in log.messages
        ]
        if coverage < _FULL_COVERAGE:
            middles_s = np.array([f.offset_s + f.duration_s / 2 for f in recording.files])
            is_covered = track.is_covered(start_s + middles_s)
            uncovered = [
                f.path for f, flag in zip(recording.files, is_covered, strict=True) if not flag
            ]
            names = f" ({format_truncated_list(uncovered, 3)})" if uncovered else ""
            messages.append(
                f"{track.source} covers {coverage:.0%} of {recording.name}; "
                f"the rest{names if len(recording.files) > 1 else ''} gets no position"
            )
        return replace(
            recording,
            track=track,
            clock_candidates=tuple(candidates),
            messages=(*recording.messages, *messages),
        )

    def build_mismatch_error(
        self, recording: Recording, logs: LogCollection, start_s: float | None, is_stray: bool
    ) -> SigntreeError:
        """Return the error for a recording that `logs` do not cover.

        `is_stray` says that the camera's other recordings fit, so no offset is advised.
        """
        if start_s is None:
            problem = f"does not say when it was taken, so {logs.track.source} cannot place it"
            remedy = "For a video, give its first moment with --start"
            return SigntreeError(recording.name, problem, remedy)
        error = build_mismatch_error(
            recording.name, start_s, recording.duration_s, logs.track, self.time_offset_s
        )
        if not is_stray:
            return error
        remedy = (
            "The camera's other files fit the log: remove this one, or add its log with --track"
        )
        return SigntreeError(error.source, error.problem, remedy)
