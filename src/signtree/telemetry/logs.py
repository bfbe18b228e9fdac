"""GPS logs: one file, or several that form one track."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from signtree.core.errors import SigntreeError, format_truncated_list
from signtree.telemetry.extraction import extract_fixes
from signtree.telemetry.extractors import EXTRACTORS, SourceFile
from signtree.telemetry.track import GpsTrack, build_track, merge_tracks

MAX_LOG_BYTES = 100_000_000
LOG_SUFFIXES = (".gpx", ".nmea", ".nma", ".fit", ".gps")
# A file with one of these suffixes is a log only if an extractor recognizes its header.
GENERIC_LOG_SUFFIXES = (".log", ".txt")


@dataclass(frozen=True)
class GpsLog:
    """One log. `track.source` is its path, and `messages` report an unreadable remainder."""

    track: GpsTrack
    messages: tuple[str, ...] = ()


def is_log(path: str) -> bool:
    """Return whether a file that was found in a directory is a GPS log."""
    if not path.lower().endswith(GENERIC_LOG_SUFFIXES):
        return path.lower().endswith(LOG_SUFFIXES)
    source = SourceFile(path)
    try:
        return os.path.isfile(path) and any(extractor.matches(source) for extractor in EXTRACTORS)
    except OSError:
        return False


def read_log(path: str | os.PathLike[str]) -> GpsLog:
    """Read the valid, timestamped fixes of a log in any registered format.

    Raises:
        SigntreeError: The file is unreadable, is over `MAX_LOG_BYTES`, or has no such fix.
    """
    source = SourceFile(os.fspath(path))
    if os.path.isfile(path) and os.path.getsize(path) > MAX_LOG_BYTES and not source.is_mp4:
        raise SigntreeError(path, f"is over {MAX_LOG_BYTES:,} bytes", "Cut it to the drive's hours")
    extraction = extract_fixes(source)
    track = build_track(extraction.fixes, source.path)
    if track is None:
        raise extraction.error or SigntreeError(
            path,
            "has no position with a date and a time",
            "Give a recorded GPX or FIT track, or an NMEA log with RMC sentences",
        )
    if extraction.error is None:
        return GpsLog(track)
    usage = f"only the {len(track.timestamps_s):,} fixes before the error are used"
    return GpsLog(track, (f"{source.path} {extraction.error.problem}; {usage}",))


@dataclass(frozen=True)
class LogCollection:
    """One or more logs, merged into one track."""

    logs: Sequence[GpsLog]

    @cached_property
    def track(self) -> GpsTrack:
        tracks = sorted((log.track for log in self.logs), key=lambda track: track.source)
        return merge_tracks(tracks, format_truncated_list((track.source for track in tracks), 3))

    def select_logs(self, start_s: float, end_s: float) -> list[GpsLog]:
        """Return the logs whose time range overlaps the one from `start_s` to `end_s`."""
        return [
            log for log in self.logs if log.track.start_s <= end_s and log.track.end_s >= start_s
        ]

    def crop_track(self, start_s: float, end_s: float, margin_s: float) -> GpsTrack:
        """Return the track for a time range and its margin, named after the logs in the range."""
        names = sorted(log.track.source for log in self.select_logs(start_s, end_s))
        track = self.track.select_interval(start_s - margin_s, end_s + margin_s)
        return replace(track, source=format_truncated_list(names, 3) or track.source)
