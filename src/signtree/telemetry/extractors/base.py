"""The interface of a GPS extractor, and the file that it reads."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

from signtree.telemetry.track import Fix

KNOT_MPS = 1852 / 3600
_HEADER_BYTES = 65_536


class TimedPacket(NamedTuple):
    """The payload of a data or subtitle packet, and its time from the first frame."""

    payload: bytes
    media_time_s: float
    duration_s: float


@dataclass(frozen=True)
class SourceFile:
    """A log, a photo or a video that may hold GPS fixes.

    Attributes:
        creation_time_s: A video's own timestamp, if it has one.
        duration_s: A video's duration, or 0.
    """

    path: str
    creation_time_s: float | None = None
    duration_s: float = 0.0

    @cached_property
    def header(self) -> bytes:
        with open(self.path, "rb") as file:
            return file.read(_HEADER_BYTES)

    @cached_property
    def text_header(self) -> bytes:
        """The header without NUL bytes, in which ASCII text also matches if it is UTF-16."""
        return self.header.replace(b"\0", b"")

    @property
    def is_mp4(self) -> bool:
        return self.header[4:8] in (b"ftyp", b"moov", b"mdat", b"free", b"wide", b"skip")

    @property
    def is_matroska(self) -> bool:
        return self.header.startswith(b"\x1a\x45\xdf\xa3")

    @property
    def is_transport_stream(self) -> bool:
        return self.header[: 4 * 188 : 188] == b"GGGG"

    @property
    def is_container(self) -> bool:
        return self.is_mp4 or self.is_matroska or self.is_transport_stream


class Extractor(ABC):
    """Reads one GPS format. `name` is the format's name in messages."""

    name: ClassVar[str]

    @abstractmethod
    def matches(self, source: SourceFile) -> bool:
        """Return whether the header of `source` allows this format."""

    @abstractmethod
    def read_fixes(self, source: SourceFile) -> Iterator[Fix]:
        """Yield the points for which the receiver reports a fix, or nothing for another format.

        Raises:
            SigntreeError: The rest of the file is unreadable. Fixes yielded so far are valid.
        """
