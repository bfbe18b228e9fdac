"""Dashcams with a Novatek processor, such as Viofo's, in MP4 and in transport streams."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime

from signtree.core.timestamps import to_unix_seconds
from signtree.telemetry.extractors.base import KNOT_MPS, Extractor, SourceFile, TimedPacket
from signtree.telemetry.extractors.ligo import LIGO_SIGNATURE
from signtree.telemetry.extractors.nmea import parse_rmc_sentences
from signtree.telemetry.mp4 import read_box
from signtree.telemetry.track import Fix

# Hour, minute, second, year, month and day; status; latitude, longitude, speed and course.
# The record's offset in its block depends on the model and the firmware.
_RECORD = re.compile(rb"((?:.\0\0\0){3}..\0\0(?:.\0\0\0){2})A([NS])([EW]).(.{16})", re.DOTALL)
_BLOCK_PREFIX_BYTES = 1024


class NovatekExtractor(Extractor):
    name = "Novatek"

    def matches(self, source: SourceFile) -> bool:
        return source.is_mp4 or source.is_transport_stream

    def read_fixes(self, source: SourceFile) -> Iterator[Fix]:
        from signtree.telemetry.demux import read_transport_stream_data

        packets: Iterable[TimedPacket] = (
            _read_indexed_blocks(source)
            if source.is_mp4
            else read_transport_stream_data(source.path)
        )
        for packet in packets:
            if packet.payload.startswith(LIGO_SIGNATURE):
                return
            # Some firmware stores scrambled NMEA text in transport streams.
            is_text = source.is_mp4 and b"RMC," in packet.payload
            for fix in (parse_rmc_sentences if is_text else _parse_record)(packet.payload):
                yield fix._replace(media_time_s=packet.media_time_s)


def _read_indexed_blocks(source: SourceFile) -> Iterator[TimedPacket]:
    """Yield the `freeGPS` blocks that the `gps ` box lists by offset and size."""
    index = read_box(source.path, b"moov", b"gps ")[8:]
    entries = list(struct.iter_unpack(">2I", index[: len(index) // 8 * 8]))
    # There is one block per second, except in a time-lapse.
    is_per_second = not source.duration_s or abs(len(entries) - source.duration_s) <= max(
        2, 0.2 * source.duration_s
    )
    with open(source.path, "rb") as file:
        for number, (offset, size) in enumerate(entries):
            interval_s = 1.0 if is_per_second else source.duration_s / len(entries)
            file.seek(offset)
            block = file.read(min(size, _BLOCK_PREFIX_BYTES))
            if block[4:12] == b"freeGPS ":
                yield TimedPacket(block, number * interval_s, interval_s)


def _parse_record(block: bytes) -> Iterator[Fix]:
    if not (match := _RECORD.search(block[:_BLOCK_PREFIX_BYTES])):
        return
    hour, minute, second, year, month, day = struct.unpack("<6I", match[1])
    latitude, longitude, speed_knots, course_deg = struct.unpack("<4f", match[4])
    with suppress(ValueError):
        moment = datetime(year if year >= 2000 else year + 2000, month, day, hour, minute, second)
        yield Fix(
            to_unix_seconds(moment),
            _to_degrees(longitude) * (-1 if match[3] == b"W" else 1),
            _to_degrees(latitude) * (-1 if match[2] == b"S" else 1),
            speed_knots * KNOT_MPS,
            course_deg,
        )


def _to_degrees(degrees_minutes: float) -> float:
    """Convert `dddmm.mmmm`. Firmware that encrypts positions leaves zeros or invalid minutes."""
    degrees, minutes = divmod(abs(degrees_minutes), 100)
    return degrees + minutes / 60 if degrees_minutes and minutes < 60 else math.nan
