"""Positions in subtitle text, embedded or in a SubRip file, as DJI and dashcams write them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from signtree.core.timestamps import parse_timestamp
from signtree.telemetry.extractors.base import Extractor, SourceFile
from signtree.telemetry.extractors.nmea import parse_rmc_sentences
from signtree.telemetry.track import Fix

_SUBRIP_CUE = re.compile(rb"\d:\d\d:\d\d[,.]\d{1,3} --> \d")
_DEGREES = r"[-+]?\d{1,3}\.\d{3,15}"
_LATITUDE = rf"(?P<latitude>{_DEGREES})"
_LONGITUDE = rf"(?P<longitude>{_DEGREES})"
_POSITION_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # [latitude: 51.0] [longtitude: 10.0], or Lat:51.0 Lon:10.0
        rf"\blat(?:itude)?\W{{0,4}}?{_LATITUDE}\W{{0,4}}(?P<ns>[NS]\b)?\W{{1,6}}"
        rf"lon\w{{0,7}}\W{{0,4}}?{_LONGITUDE}(?:\W{{0,3}}(?P<ew>[EW])\b(?![.:]))?",
        # DJI's Matrice series, which ends with the altitude: GPS(51.0,10.0,0.0M)
        rf"GPS ?\({_LATITUDE}, ?{_LONGITUDE}, ?[-\d.]{{1,10}}M\)",
        # Other DJI cameras, which end with the satellite count: GPS (10.0, 51.0, 18)
        rf"GPS ?\({_LONGITUDE}, ?{_LATITUDE}",
        # N51.0 E10.0
        rf"\b(?P<ns>[NS])[: ]?{_LATITUDE}\W{{1,4}}(?P<ew>[EW])[: ]?{_LONGITUDE}",
        # 51.0N 10.0E
        rf"(?<![\d.]){_LATITUDE}\W{{0,3}}(?P<ns>[NS])\W{{1,4}}{_LONGITUDE}\W{{0,3}}(?P<ew>[EW])\b",
    )
]
_DATE_TIME = re.compile(r"(\d{4})[-./](\d\d?)[-./](\d\d?)[ T](\d\d:\d\d:\d\d(?:[.,]\d{1,6})?)")
# DJI repeats the last fix on every frame until the receiver has a new one.
_REPEAT_INTERVAL_S = 1.0
# A subtitle track with no position in this many cues is ordinary text.
_MAX_CUES_WITHOUT_POSITION = 20_000


class SubtitleExtractor(Extractor):
    name = "subtitles"

    def matches(self, source: SourceFile) -> bool:
        return source.is_mp4 or source.is_matroska or bool(_SUBRIP_CUE.search(source.text_header))

    def read_fixes(self, source: SourceFile) -> Iterator[Fix]:
        from signtree.telemetry.demux import read_subtitles

        previous = None
        packets = read_subtitles(source.path, is_subrip=not source.is_container)
        for index, packet in enumerate(packets):
            if previous is None and index > _MAX_CUES_WITHOUT_POSITION:
                return
            # MP4 puts the text's length, in two bytes, before it.
            if (fix := _parse_cue(packet.payload[2 if source.is_mp4 else 0 :])) is None:
                continue
            fix = fix._replace(media_time_s=packet.media_time_s)
            if previous is None or not _is_repeat(fix, previous):
                previous = fix
                yield fix


def _is_repeat(fix: Fix, previous: Fix) -> bool:
    is_same_position = (fix.longitude, fix.latitude) == (previous.longitude, previous.latitude)
    return is_same_position and fix.media_time_s - previous.media_time_s < _REPEAT_INTERVAL_S


def _parse_cue(payload: bytes) -> Fix | None:
    if b"RMC," in payload:
        return next(parse_rmc_sentences(payload), None)
    text = payload.decode("utf-8", "replace")
    match = next(filter(None, (pattern.search(text) for pattern in _POSITION_PATTERNS)), None)
    if match is None:
        return None
    fields = match.groupdict()
    longitude, latitude = (
        -abs(float(fields[axis])) if fields.get(side) in negative else float(fields[axis])
        for axis, side, negative in (
            ("longitude", "ew", ("W", "w")),
            ("latitude", "ns", ("S", "s")),
        )
    )
    timestamp_s = None
    if moment := _DATE_TIME.search(text):
        year, month, day, time_of_day = moment.groups()
        timestamp_s = parse_timestamp(f"{year}-{month:0>2}-{day:0>2} {time_of_day}")
    return Fix(timestamp_s or math.nan, longitude, latitude, is_camera_time=True)
