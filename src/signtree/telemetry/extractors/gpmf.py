"""GoPro Metadata Format, as specified at https://github.com/gopro/gpmf-parser."""

from __future__ import annotations

import math
import statistics
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from signtree.core.timestamps import to_unix_seconds
from signtree.telemetry.extractors.base import Extractor, SourceFile, TimedPacket
from signtree.telemetry.mp4 import read_box
from signtree.telemetry.track import Fix

_STRUCT_CODES = str.maketrans("lLjJsS", "iIqQhH")
_NUMERIC_TYPES = frozenset("bBdfjJlLsS")
_YEAR_2000_S = 946_684_800
_MIN_FIX_DIMENSIONS = 2
# A receiver that has just lost its fix reports a 3D fix with a dilution of precision of 99.99.
_MAX_DILUTION = 20.0


class _Entry(NamedTuple):
    type_code: str
    payload: bytes


_Stream = dict[bytes, _Entry]


class GpmfExtractor(Extractor):
    """Reads the `gpmd` track of a video, or a raw dump of that track."""

    name = "GoPro GPMF"

    def matches(self, source: SourceFile) -> bool:
        return source.is_mp4 or source.header.startswith(b"DEVC")

    def read_fixes(self, source: SourceFile) -> Iterator[Fix]:
        from signtree.telemetry.demux import read_mp4_track

        packets: Iterable[TimedPacket]
        if source.is_mp4:
            packets = read_mp4_track(source.path, b"gpmd")
        else:
            packets = [TimedPacket(Path(source.path).read_bytes(), math.nan, math.nan)]
        gps9_fixes: list[Fix] = []
        gps5_blocks: list[list[Fix]] = []
        drone_fixes: list[Fix] = []
        boot_time_s = math.nan
        for packet in packets:
            for stream in _parse_streams(packet.payload):
                with suppress(KeyError, ValueError, IndexError, struct.error):
                    if b"GPS9" in stream:
                        gps9_fixes += _parse_gps9(stream, packet)
                    elif b"GPS5" in stream:
                        gps5_blocks.append(_parse_gps5(stream, packet))
                    elif b"SYST" in stream:
                        uptime_s, timestamp_s = _parse_samples(stream, b"SYST")[0]
                        boot_time_s = timestamp_s - uptime_s
                    elif b"GPRI" in stream:
                        drone_fixes += _parse_gpri(stream, packet)
        # The HERO11 writes both, and GPS9 has a time and a fix status for every sample.
        yield from (
            gps9_fixes
            or _interpolate_timestamps([block for block in gps5_blocks if block])
            or [fix._replace(timestamp_s=fix.timestamp_s + boot_time_s) for fix in drone_fixes]
        )


def read_gopro_settings(path: str) -> dict[str, str | float]:
    """Return the text and float settings in a GoPro video's header, by their four-letter key."""
    settings: dict[str, str | float] = {}
    for _, device in _parse_entries(read_box(path, b"moov", b"udta", b"GPMF")):
        for key, entry in _parse_entries(device.payload):
            if entry.type_code == "f" and len(entry.payload) == 4:
                value = struct.unpack(">f", entry.payload)[0]
            else:
                value = entry.payload.rstrip(b"\0").decode("latin-1")
            settings.setdefault(key.decode("latin-1"), value)
    return settings


def _parse_entries(payload: bytes) -> Iterator[tuple[bytes, _Entry]]:
    offset = 0
    while offset + 8 <= len(payload):
        key, type_code, sample_size, sample_count = struct.unpack_from(">4sBBH", payload, offset)
        size = sample_size * sample_count
        yield key, _Entry(chr(type_code), payload[offset + 8 : offset + 8 + size])
        offset += 8 + size + -size % 4


def _parse_streams(payload: bytes) -> Iterator[_Stream]:
    for device_key, device in _parse_entries(payload):
        if device_key == b"DEVC":
            for key, stream in _parse_entries(device.payload):
                if key == b"STRM":
                    yield dict(_parse_entries(stream.payload))


def _parse_samples(stream: _Stream, key: bytes, width: int = 1) -> list[list[float]]:
    """Return the samples of `key`, divided by the stream's scale. `width` is for plain types."""
    entry = stream[key]
    is_struct = entry.type_code == "?"
    layout = (
        stream[b"TYPE"].payload.rstrip(b"\0").decode() if is_struct else entry.type_code * width
    )
    scales = [
        scale for (scale,) in _unpack_values(stream[b"SCAL"].type_code, stream[b"SCAL"].payload)
    ]
    if len(scales) == 1:
        scales *= len(layout)
    return [
        [value / scale if scale else math.nan for value, scale in zip(sample, scales, strict=True)]
        for sample in _unpack_values(layout, entry.payload)
    ]


def _unpack_values(layout: str, payload: bytes) -> list[tuple[float, ...]]:
    if not _NUMERIC_TYPES.issuperset(layout):
        raise ValueError(f"layout {layout!r} is not numeric")
    return list(struct.iter_unpack(">" + layout.translate(_STRUCT_CODES), payload))


def _get_media_time(packet: TimedPacket, index: int, sample_count: int) -> float:
    return packet.media_time_s + packet.duration_s * index / sample_count


def _parse_gps9(stream: _Stream, packet: TimedPacket) -> Iterator[Fix]:
    samples = _parse_samples(stream, b"GPS9")
    for index, sample in enumerate(samples):
        latitude, longitude, _, speed_mps, _, days, seconds, dilution, dimensions = sample
        if dimensions >= _MIN_FIX_DIMENSIONS and dilution <= _MAX_DILUTION:
            timestamp_s = _YEAR_2000_S + days * 86_400 + seconds
            media_time_s = _get_media_time(packet, index, len(samples))
            yield Fix(timestamp_s, longitude, latitude, speed_mps, media_time_s=media_time_s)


def _parse_gps5(stream: _Stream, packet: TimedPacket) -> list[Fix]:
    """Return one block of fixes. All have the block's timestamp, which is that of the first."""
    dimensions = int.from_bytes(stream[b"GPSF"].payload, "big")
    dilution = int.from_bytes(stream.get(b"GPSP", _Entry("S", b"")).payload[:2], "big") / 100
    if dimensions < _MIN_FIX_DIMENSIONS or dilution > _MAX_DILUTION:
        return []
    moment = datetime.strptime(stream[b"GPSU"].payload.decode(), "%y%m%d%H%M%S.%f")
    samples = _parse_samples(stream, b"GPS5", width=5)
    return [
        Fix(
            to_unix_seconds(moment),
            longitude,
            latitude,
            speed_mps,
            media_time_s=_get_media_time(packet, index, len(samples)),
        )
        for index, (latitude, longitude, _, speed_mps, _) in enumerate(samples)
    ]


def _interpolate_timestamps(blocks: list[list[Fix]]) -> list[Fix]:
    """Spread the samples of each GPS5 block over the time until the next block."""
    if not blocks:
        return []
    spans_s = [later[0].timestamp_s - block[0].timestamp_s for block, later in pairwise(blocks)]
    intervals_s = [span_s / len(block) for block, span_s in zip(blocks, spans_s, strict=False)]
    # A block lasts about a second, which is all that is known about a single one.
    typical_s = statistics.median_low(intervals_s or [1 / len(blocks[0])])
    fixes = []
    for block, interval_s in zip(blocks, [*intervals_s, typical_s], strict=False):
        # A longer interval spans blocks that had no fix.
        step_s = interval_s if 0 < interval_s < 1.5 * typical_s else typical_s
        fixes += [
            fix._replace(timestamp_s=fix.timestamp_s + index * step_s)
            for index, fix in enumerate(block)
        ]
    return fixes


def _parse_gpri(stream: _Stream, packet: TimedPacket) -> Iterator[Fix]:
    """Yield the Karma drone's fixes, whose timestamps are seconds since it booted."""
    samples = _parse_samples(stream, b"GPRI")
    for index, (uptime_s, latitude, longitude, *_, dimensions, _) in enumerate(samples):
        if dimensions >= _MIN_FIX_DIMENSIONS:
            media_time_s = _get_media_time(packet, index, len(samples))
            yield Fix(uptime_s, longitude, latitude, media_time_s=media_time_s)
