"""NMEA 0183 logs. Only RMC sentences are read, because only they carry the date."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from pathlib import Path

from signtree.core.timestamps import to_unix_seconds
from signtree.telemetry.extractors.base import KNOT_MPS, Extractor, SourceFile
from signtree.telemetry.track import Fix

# Dashcams and Android's GnssLogger put their own clock before or after each sentence.
_RMC_SENTENCE = re.compile(rb"[A-Z]{2}RMC,[^*$;\r\n]{20,120}(?:\*[0-9A-Fa-f]{2})?")
_ANY_SENTENCE = re.compile(rb"\$[A-Z]{2}(?:RMC|GGA|GSV|GSA),")


class NmeaExtractor(Extractor):
    name = "NMEA"

    def matches(self, source: SourceFile) -> bool:
        is_named = source.path.lower().endswith((".nmea", ".nma"))
        return not source.is_container and (
            is_named or bool(_ANY_SENTENCE.search(source.text_header))
        )

    def read_fixes(self, source: SourceFile) -> Iterator[Fix]:
        return parse_rmc_sentences(Path(source.path).read_bytes().replace(b"\0", b""))


def parse_rmc_sentences(text: bytes) -> Iterator[Fix]:
    """Yield a fix for each valid RMC sentence in `text`. Serial noise corrupts some in any log."""
    import pynmea2

    for match in _RMC_SENTENCE.finditer(text):
        try:
            sentence = pynmea2.parse(match[0].decode("ascii").strip())
            is_complete = sentence.lat and sentence.lon and sentence.lat_dir and sentence.lon_dir
            if isinstance(sentence, pynmea2.RMC) and sentence.status == "A" and is_complete:
                speed_knots, course_deg = (
                    value if isinstance(value, float) else math.nan
                    for value in (sentence.spd_over_grnd, sentence.true_course)
                )
                yield Fix(
                    to_unix_seconds(sentence.datetime),
                    sentence.longitude,
                    sentence.latitude,
                    speed_knots * KNOT_MPS,
                    course_deg,
                )
        except (ValueError, TypeError, AttributeError, OverflowError):
            continue
