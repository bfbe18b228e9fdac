"""FIT activity files of bicycle computers and watches."""

from __future__ import annotations

import math
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from signtree.core.errors import SigntreeError
from signtree.core.timestamps import to_unix_seconds
from signtree.telemetry.extractors.base import Extractor, SourceFile
from signtree.telemetry.track import Fix

_DEGREES_PER_SEMICIRCLE = 180 / 2**31


class FitExtractor(Extractor):
    name = "FIT"

    def matches(self, source: SourceFile) -> bool:
        return source.header[8:12] == b".FIT"

    def read_fixes(self, source: SourceFile) -> Iterator[Fix]:
        import fitdecode

        try:
            with fitdecode.FitReader(
                source.path,
                check_crc=fitdecode.CrcCheck.DISABLED,
                error_handling=fitdecode.ErrorHandling.IGNORE,
            ) as reader:
                for frame in reader:
                    if frame.frame_type == fitdecode.FIT_FRAME_DATA and frame.name == "record":
                        yield from _parse_record({field.name: field.value for field in frame})
        # fitdecode reports corrupt definitions through many unrelated exception types.
        except Exception as error:
            problem = f"is not a valid FIT file ({error})"
            raise SigntreeError(source.path, problem, "Export it again") from error


def _parse_record(fields: dict[str, Any]) -> Iterator[Fix]:
    longitude, latitude, speed_mps = (
        value if isinstance(value := fields.get(name), int | float) else math.nan
        for name in ("position_long", "position_lat", "enhanced_speed")
    )
    if isinstance(timestamp := fields.get("timestamp"), datetime):
        yield Fix(
            to_unix_seconds(timestamp),
            longitude * _DEGREES_PER_SEMICIRCLE,
            latitude * _DEGREES_PER_SEMICIRCLE,
            speed_mps,
        )
