"""Runs the registered extractors on a file."""

from __future__ import annotations

from dataclasses import dataclass

from signtree.core.errors import SigntreeError
from signtree.core.extras import require_extra
from signtree.telemetry.extractors import EXTRACTORS, SourceFile
from signtree.telemetry.track import MAX_TIMESTAMP_S, Fix


@dataclass(frozen=True)
class Extraction:
    """The fixes of one file, in file order. `error` says why the rest of it is unreadable."""

    format_name: str
    fixes: list[Fix]
    error: SigntreeError | None


def extract_fixes(source: SourceFile) -> Extraction:
    """Return the fixes of the first extractor that finds a position in `source`.

    Raises:
        SigntreeError: The file cannot be opened, or the `video` extra is not installed.
    """
    require_extra("video", source.path)
    first_error = None
    for extractor in EXTRACTORS:
        fixes: list[Fix] = []
        error = None
        try:
            if extractor.matches(source):
                fixes.extend(fix for fix in extractor.read_fixes(source) if fix.has_position)
        except SigntreeError as caught:
            error = caught
        except OSError as caught:
            problem = str(caught.strerror).lower()
            raise SigntreeError(source.path, problem, "Check the path") from caught
        if fixes:
            return Extraction(extractor.name, _convert_to_utc(fixes), error)
        first_error = first_error or error
    return Extraction("", [], first_error)


def _convert_to_utc(fixes: list[Fix]) -> list[Fix]:
    """Shift local times by the first fix's zone. A camera keeps its zone within one file."""
    local_fixes = (
        fix for fix in fixes if fix.is_camera_time and 0 < fix.timestamp_s < MAX_TIMESTAMP_S
    )
    if (first := next(local_fixes, None)) is None:
        return fixes
    from signtree.telemetry.timezones import find_utc_offset

    offset_s = find_utc_offset(first.longitude, first.latitude, first.timestamp_s)
    return [
        fix._replace(timestamp_s=fix.timestamp_s - offset_s) if fix.is_camera_time else fix
        for fix in fixes
    ]
