"""Camera Motion Metadata, Google's format for Street View cameras."""

from __future__ import annotations

import math
import struct
import time
from collections.abc import Iterator

from signtree.telemetry.extractors.base import Extractor, SourceFile, TimedPacket
from signtree.telemetry.track import Fix

_MINIMAL_GPS_TYPE = 5
_GPS_TYPE = 6
_PAYLOAD_SIZES = {0: 12, 1: 8, 2: 12, 3: 12, 4: 12, _MINIMAL_GPS_TYPE: 24, _GPS_TYPE: 56, 7: 12}
# 6 January 1980, less the 18 leap seconds by which GPS time has led UTC since 2017.
_GPS_EPOCH_S = 315_964_800 - 18


class CammExtractor(Extractor):
    name = "CAMM"

    def matches(self, source: SourceFile) -> bool:
        return source.is_mp4

    def read_fixes(self, source: SourceFile) -> Iterator[Fix]:
        from signtree.telemetry.demux import read_mp4_track

        reference_s = source.creation_time_s or time.time()
        for packet in read_mp4_track(source.path, b"camm"):
            yield from _parse_packet(packet, reference_s)


def _parse_packet(packet: TimedPacket, reference_s: float) -> Iterator[Fix]:
    offset = 0
    while offset + 4 <= len(packet.payload):
        (record_type,) = struct.unpack_from("<2xH", packet.payload, offset)
        size = _PAYLOAD_SIZES.get(record_type)
        if size is None or offset + 4 + size > len(packet.payload):
            return
        if record_type == _MINIMAL_GPS_TYPE:
            latitude, longitude = struct.unpack_from("<2d", packet.payload, offset + 4)
            yield Fix(math.nan, longitude, latitude, media_time_s=packet.media_time_s)
        elif record_type == _GPS_TYPE:
            seconds, fix_type, latitude, longitude, east_mps, north_mps = struct.unpack_from(
                "<di2d12x2f", packet.payload, offset + 4
            )
            # Cameras that measure no velocity write zeros.
            speed_mps = math.hypot(east_mps, north_mps) or math.nan
            course_deg = math.degrees(math.atan2(east_mps, north_mps)) % 360
            if fix_type > 0:
                yield Fix(
                    _to_unix_time(seconds, reference_s),
                    longitude,
                    latitude,
                    speed_mps,
                    course_deg if speed_mps > 0 else math.nan,
                    packet.media_time_s,
                )
        offset += 4 + size


def _to_unix_time(seconds: float, reference_s: float) -> float:
    """The specification counts from the GPS epoch, but many cameras count from 1970."""
    if not seconds > 0:
        return math.nan
    return min(seconds, seconds + _GPS_EPOCH_S, key=lambda value: abs(value - reference_s))
