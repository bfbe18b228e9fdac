"""BlackVue dashcams: NMEA sentences in a `free` box, each after the camera's clock."""

from __future__ import annotations

import re
from collections.abc import Iterator

from signtree.telemetry.extractors.base import Extractor, SourceFile
from signtree.telemetry.extractors.nmea import parse_rmc_sentences
from signtree.telemetry.mp4 import read_box
from signtree.telemetry.track import Fix

_LINE = re.compile(rb"\[(\d{1,15})\]([^[]*)")
_MAX_START_DELAY_MS = 180_000


class BlackVueExtractor(Extractor):
    name = "BlackVue"

    def matches(self, source: SourceFile) -> bool:
        return source.is_mp4

    def read_fixes(self, source: SourceFile) -> Iterator[Fix]:
        lines = _LINE.findall(read_box(source.path, b"free", b"gps "))
        if not lines:
            return
        # `sttm` is the first frame's time. The log starts later while the receiver boots.
        start_ms = int.from_bytes(read_box(source.path, b"free", b"sttm")[:8], "big")
        if abs(int(lines[0][0]) - start_ms) > _MAX_START_DELAY_MS:
            start_ms = int(lines[0][0])
        for camera_time_ms, sentence in lines:
            for fix in parse_rmc_sentences(sentence):
                yield fix._replace(media_time_s=(int(camera_time_ms) - start_ms) / 1000)
