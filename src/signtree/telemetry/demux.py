"""Reads the data and subtitle packets of a video, without its frames."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator

import av
import av.stream
from av.subtitles.stream import SubtitleStream

from signtree.media.video import open_container
from signtree.telemetry.extractors.base import TimedPacket
from signtree.telemetry.mp4 import read_boxes

_SAMPLE_DESCRIPTION = (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd")
# A transport stream has no index. If this much of it holds no data packet, the rest is not read.
_MAX_SEARCH_S = 10.0


def read_mp4_track(path: str, sample_format: bytes) -> Iterator[TimedPacket]:
    """Yield the packets of the first track whose sample entry is `sample_format`."""
    # PyAV has no codec tag for data streams. FFmpeg makes one stream per track, in order.
    formats = [description[12:16] for description in read_boxes(path, *_SAMPLE_DESCRIPTION)]
    if sample_format in formats:
        index = formats.index(sample_format)
        with open_container(path) as container:
            yield from _read_stream(container, lambda stream: stream.index == index)


def read_subtitles(path: str, is_subrip: bool = False) -> Iterator[TimedPacket]:
    """Yield the packets of every subtitle stream of a video or a SubRip file."""
    with open_container(path, "srt") if is_subrip else open_container(path) as container:
        yield from _read_stream(container, lambda stream: isinstance(stream, SubtitleStream))


def read_transport_stream_data(path: str) -> Iterator[TimedPacket]:
    """Yield the packets that are neither video nor audio, timed by the video packet before."""
    with open_container(path) as container:
        video = container.streams.best("video")
        # Reading `type` crashes PyAV 15 if the stream's type is unknown.
        media_types = (av.VideoStream, av.AudioStream)
        others = [stream for stream in container.streams if not isinstance(stream, media_types)]
        if video is None or not others:
            return
        # The parser delays video packets, so packets are ordered by their byte offsets.
        pending: deque[tuple[int, bytes]] = deque()
        media_time_s = 0.0
        first_timestamp = None
        has_data = False
        for packet in container.demux([video, *others]):
            if not packet.size:
                continue
            if packet.stream_index != video.index:
                has_data = True
                pending.append((packet.pos or 0, bytes(packet)))
            elif packet.dts is not None and packet.time_base:
                while pending and pending[0][0] < (packet.pos or math.inf):
                    yield TimedPacket(pending.popleft()[1], media_time_s, 0.0)
                first_timestamp = packet.dts if first_timestamp is None else first_timestamp
                media_time_s = float((packet.dts - first_timestamp) * packet.time_base)
                if media_time_s > _MAX_SEARCH_S and not has_data:
                    return
        yield from (TimedPacket(payload, media_time_s, 0.0) for _, payload in pending)


def _read_stream(
    container: av.container.InputContainer, is_selected: Callable[[av.stream.Stream], bool]
) -> Iterator[TimedPacket]:
    selected = [stream for stream in container.streams if is_selected(stream)]
    if not selected:
        return
    video = container.streams.best("video")
    first_frame_s = float((video.start_time or 0) * (video.time_base or 0)) if video else 0.0
    # FFmpeg seeks past the samples of discarded streams. PyAV before 17.1 reads them all.
    if hasattr(av.stream, "Discard"):
        for stream in container.streams:
            if not is_selected(stream):
                stream.discard = av.stream.Discard.all
    for packet in container.demux(tuple(selected)):
        if packet.size and packet.pts is not None and packet.time_base:
            media_time_s = float(packet.pts * packet.time_base) - first_frame_s
            duration_s = float((packet.duration or 0) * packet.time_base)
            yield TimedPacket(bytes(packet), media_time_s, duration_s)
