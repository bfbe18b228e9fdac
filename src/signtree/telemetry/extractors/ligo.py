"""`LIGOGPSINFO` packets in the transport streams of Pruveeo and similar dashcams.

The vendor publishes no specification. The layout is the one that ExifTool documents.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from signtree.core.timestamps import parse_timestamp
from signtree.telemetry.extractors.base import KNOT_MPS, Extractor, SourceFile
from signtree.telemetry.track import Fix

LIGO_SIGNATURE = b"LIGOGPSINFO\0"
_RECORD_OFFSET = 20
_NUMBER = rb"(\d{1,5}(?:\.\d{1,12})?)"
_TEXT = re.compile(
    rb"(\d{4}/\d\d/\d\d \d\d:\d\d:\d\d) +([NS]):-?%b +([EW]):-?%b +%b(?:.{0,60} A:%b)?"
    % ((_NUMBER,) * 4),
    re.DOTALL,
)
# A control byte's top three bits select a group of output bytes. Each mask gives the control
# bits that complete the next input byte, and None stands for a space.
_GROUP_MASKS = {
    0: (0x13,),
    2: (None, 0x01, 0x06, 0x18),
    3: (0x03, None, 0x04, 0x18),
    4: (0x03, 0x0C, None, 0x10),
    5: (0x01, 0x06, 0x18, None),
    6: (0x01, 0x02, 0x0C, 0x30),
    7: (0x01, 0x02, 0x0C, 0x30),
}
# Packets of this size swap and scale the parts of latitude and longitude below 10 degrees.
_SCRAMBLED_PACKET_BYTES = 200
_SCRAMBLE_SCALE = 1.524855137


class LigoExtractor(Extractor):
    name = "LIGO GPS"

    def matches(self, source: SourceFile) -> bool:
        return source.is_transport_stream

    def read_fixes(self, source: SourceFile) -> Iterator[Fix]:
        from signtree.telemetry.demux import read_transport_stream_data

        for packet in read_transport_stream_data(source.path):
            if not packet.payload.startswith(LIGO_SIGNATURE):
                return
            if not (match := _TEXT.search(_unpack_text(packet.payload[_RECORD_OFFSET:]))):
                continue
            latitude = float(match[3])
            longitude = float(match[5])
            if len(packet.payload) == _SCRAMBLED_PACKET_BYTES:
                latitude, longitude = (
                    latitude // 10 * 10 + longitude % 10 * _SCRAMBLE_SCALE,
                    longitude // 10 * 10 + latitude % 10 * _SCRAMBLE_SCALE,
                )
            yield Fix(
                parse_timestamp(match[1].decode()) or math.nan,
                -longitude if match[4] == b"W" else longitude,
                -latitude if match[2] == b"S" else latitude,
                float(match[6]) * KNOT_MPS,
                float(match[7] or math.nan),
                packet.media_time_s,
                is_camera_time=True,
            )


def _unpack_text(record: bytes) -> bytes:
    if not record.startswith(b"####"):
        return record
    packed = iter(record[8 : 8 + int.from_bytes(record[4:8], "little")])
    text = bytearray()
    for control in packed:
        group = control >> 5
        for mask in _GROUP_MASKS.get(group, ()):
            if mask is None:
                text += b" "
            else:
                text.append((next(packed, 0) ^ (0x20 if group else 0)) | control & mask)
    return bytes(text)
