"""GPX track points."""

from __future__ import annotations

import math
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.parsers import expat

from signtree.core.errors import SigntreeError
from signtree.core.timestamps import parse_timestamp
from signtree.telemetry.extractors.base import Extractor, SourceFile
from signtree.telemetry.track import Fix

_ROOT_TAG = re.compile(rb"<(?:\w{1,40}:)?gpx[\s>]")


class GpxExtractor(Extractor):
    """Streams the file, so an invalid point or a truncated end loses no other point."""

    name = "GPX"

    def matches(self, source: SourceFile) -> bool:
        return not source.is_container and bool(_ROOT_TAG.search(source.text_header))

    def read_fixes(self, source: SourceFile) -> Iterator[Fix]:
        handler = _TrackPointHandler()
        # Only ASCII values are read, and no byte is invalid in Latin-1. A byte order mark wins.
        parser = expat.ParserCreate("iso-8859-1")
        parser.buffer_text = True
        parser.StartElementHandler = handler.start_element
        parser.EndElementHandler = handler.end_element
        parser.CharacterDataHandler = handler.text_chunks.append
        try:
            parser.Parse(Path(source.path).read_bytes().removeprefix(BOM_UTF8).lstrip(), True)
        except expat.ExpatError as error:
            yield from handler.fixes
            problem = f"is not valid GPX ({error})"
            raise SigntreeError(source.path, problem, "Export it again") from error
        yield from handler.fixes


class _TrackPointHandler:
    def __init__(self) -> None:
        self.fixes: list[Fix] = []
        self.text_chunks: list[str] = []
        self._open_tags: list[str] = []
        self._values: dict[str, str] = {}

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        self._open_tags.append(name.rpartition(":")[2])
        self.text_chunks.clear()
        if self._open_tags[-1] == "trkpt":
            self._values = {key.rpartition(":")[2]: text for key, text in attributes.items()}

    def end_element(self, name: str) -> None:
        tag = self._open_tags.pop()
        if self._open_tags[-1:] == ["trkpt"]:
            self._values[tag] = "".join(self.text_chunks).strip()
        elif tag == "trkpt" and self._values.get("fix") != "none":
            timestamp_s = parse_timestamp(self._values.get("time", ""))
            if timestamp_s is not None:
                longitude, latitude, speed_mps, course_deg = (
                    _parse_decimal(self._values.get(key, ""))
                    for key in ("lon", "lat", "speed", "course")
                )
                self.fixes.append(Fix(timestamp_s, longitude, latitude, speed_mps, course_deg))
        self.text_chunks.clear()


def _parse_decimal(text: str) -> float:
    # Some apps format numbers with the phone's decimal comma.
    with suppress(ValueError):
        return float(text.replace(",", "."))
    return math.nan
