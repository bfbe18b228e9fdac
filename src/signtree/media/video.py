"""Video decoding and encoding, through PyAV."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.codec.hwaccel import HWAccel
from av.video.reformatter import VideoReformatter

from signtree.core.arrays import ByteArray
from signtree.core.atomic import atomic_write
from signtree.core.errors import SigntreeError
from signtree.core.forking import ForkGuard
from signtree.core.timestamps import format_timestamp
from signtree.media.frame_skipping import FrameSkipper
from signtree.media.frames import Frame
from signtree.media.hardware_decoding import select_accelerator
from signtree.media.planar_frame import SCALER_OPTIONS, PlanarFrame, convert_frame_to_rgb

# The allowlist excludes playlist formats, which make FFmpeg open other files and URLs.
_CONTAINER_FORMATS = "mov,matroska,avi,mpegts,mpeg,asf,flv"
# PyAV before 19 raises on a tag that is not UTF-8. Version 19 removed the argument.
TAG_OPTIONS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)
_MAX_FRAME_PIXELS = 8192 * 8192
_DEFAULT_FPS = 30
# The stated duration may exceed the last timestamp, for example if the audio is longer.
_DURATION_TOLERANCE_S = 0.5
_SQUARE_PIXELS = Fraction(1)
_OUTPUT_TIME_BASE = Fraction(1, 90_000)
_CORRUPTION_REMEDY = "Copy it again, or repair it with a video tool"


class _ThreadState(threading.local):
    """One reformatter per thread: creating one takes longer than converting a frame."""

    def __init__(self) -> None:
        self.reformatter = VideoReformatter()


_thread_state = _ThreadState()


@dataclass(frozen=True)
class VideoFrame:
    """A `SourceFrame` that is decoded, but not yet converted to RGB."""

    index: int
    time_s: float
    progress: float
    decoded: av.VideoFrame

    def read(self) -> Frame:
        """Convert to upright RGB. This is slow enough to belong in a worker thread."""
        pixels = convert_frame_to_rgb(self.decoded, _thread_state.reformatter)
        return Frame(np.rot90(pixels, round(self.decoded.rotation / 90)))

    def read_lazily(self) -> Frame:
        """Like `read`, but convert only the regions that are used, if the pixel format allows."""
        return (
            PlanarFrame(self.decoded) if PlanarFrame.supports_frame(self.decoded) else self.read()
        )


@contextmanager
def open_container(
    path: str, formats: str = _CONTAINER_FORMATS, accelerator: HWAccel | None = None
) -> Iterator[av.container.InputContainer]:
    """Open a file in one of FFmpeg's `formats`. Errors inside the block become `SigntreeError`."""
    options = {"format_whitelist": formats}
    try:
        # FFmpeg gets a file object, so that it never parses the name as a URL.
        with (
            open(path, "rb") as file,
            av.open(file, "r", options=options, hwaccel=accelerator, **TAG_OPTIONS) as container,
        ):
            yield container
    except av.FFmpegError as error:
        problem = f"is cut off, damaged or no video ({error.strerror})"
        raise SigntreeError(path, problem, _CORRUPTION_REMEDY) from error
    except OSError as error:
        raise SigntreeError(path, str(error.strerror).lower(), "Check the path") from error


@contextmanager
def open_video(
    path: str, accelerator: HWAccel | None = None
) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    """Like `open_container`, and also select the main video stream."""
    with open_container(path, accelerator=accelerator) as container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or not stream.codec_context:
            raise SigntreeError(path, "has no decodable video stream", "Convert it to H.264")
        yield container, stream


def get_video_duration(container: av.container.InputContainer, stream: av.VideoStream) -> float:
    """Return the duration of `stream` in seconds as the file states it, or 0 if it does not."""
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    # Matroska stores each stream's end time in a tag, as HH:MM:SS.fraction.
    tag = stream.metadata.get("DURATION", "")
    if tag.count(":") == 2:
        hours, minutes, seconds = tag.split(":")
        if (hours + minutes + seconds).replace(".", "", 1).isdecimal():
            end_time_s = 3600 * float(hours) + 60 * float(minutes) + float(seconds)
            return end_time_s - float((stream.start_time or 0) * (stream.time_base or 0))
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0


class VideoReader:
    """The `FrameSource` of a video file.

    Args:
        path: The file.
        threads: The number of decoder threads.
        get_min_fps: Returns the current rate beyond which non-reference frames may be left out,
            or None if none may. They keep their index.

    Attributes:
        errors: After iteration, any damage to the file.
        sample_aspect_ratio: From the first frame on, the display width / height of a pixel of the
            upright frames. It differs from 1 in anamorphic video.
    """

    def __init__(
        self, path: str, threads: int, get_min_fps: Callable[[], float | None] = lambda: None
    ) -> None:
        self.path = path
        self.errors: list[SigntreeError] = []
        self.sample_aspect_ratio = _SQUARE_PIXELS
        self._threads = threads
        self._get_min_fps = get_min_fps

    def __iter__(self) -> Iterator[VideoFrame]:
        next_index = 0
        # The selection reads the first frames, which a named pipe would not give again.
        if os.path.isfile(self.path) and (accelerator := select_accelerator(self._decode_file)):
            # After any failure the software decoder continues, and judges whether there is damage.
            with suppress(SigntreeError):
                for frame in self._decode_file(accelerator):
                    next_index = frame.index + 1
                    yield frame
                return
        try:
            yield from (frame for frame in self._decode_file(None) if frame.index >= next_index)
        except SigntreeError as error:
            self.errors.append(error)

    def _decode_file(self, accelerator: HWAccel | None) -> Iterator[VideoFrame]:
        with open_video(self.path, accelerator) as (container, stream):
            yield from self.decode_frames(container, stream, stop_at_damage=accelerator is not None)

    def decode_frames(
        self,
        container: av.container.InputContainer,
        stream: av.VideoStream,
        stop_at_damage: bool = False,
    ) -> Iterator[VideoFrame]:
        """Yield the frames of an open stream, then raise a `SigntreeError` if it is damaged."""
        decoder = stream.codec_context
        decoder.options = {"max_pixels": str(_MAX_FRAME_PIXELS)}
        decoder.thread_type = "AUTO"
        decoder.thread_count = self._threads
        _fork_guard = ForkGuard(decoder)
        duration_s = get_video_duration(container, stream)
        clock = _MonotonicClock(1 / float(stream.guessed_rate or _DEFAULT_FPS))
        skipper = FrameSkipper(container, stream)
        frame_count = 0
        is_corrupt = False
        for packet in container.demux(stream):
            skipper.prepare_decoder(packet, self._get_min_fps())
            try:
                decoded_frames = packet.decode()
            except av.InvalidDataError:
                decoded_frames = []
                is_corrupt = True
            is_corrupt |= packet.is_corrupt or any(each.is_corrupt for each in decoded_frames)
            if is_corrupt and stop_at_damage:
                break
            for decoded in decoded_frames:
                assert isinstance(decoded, av.VideoFrame)
                skipped_count = skipper.count_skipped_frames(decoded)
                if frame_count:
                    frame_count += skipped_count
                else:
                    self.sample_aspect_ratio = _get_upright_aspect_ratio(stream, decoded)
                time_s = clock.advance_to(decoded.time)
                progress = min(time_s / duration_s, 1) if duration_s else 0
                yield VideoFrame(frame_count, time_s, progress, decoded)
                frame_count += 1

        ends_early = clock.time_s + clock.frame_interval_s + _DURATION_TOLERANCE_S < duration_s
        if not frame_count:
            problem = "has no frame that can be decoded"
        elif ends_early and frame_count < (stream.frames or np.inf):
            problem = f"is cut off after {clock.time_s:.2f} of its {duration_s:.2f} seconds"
        elif is_corrupt:
            problem = f"is damaged or cut off: {frame_count:,} frames could be read"
        else:
            return
        raise SigntreeError(self.path, problem, _CORRUPTION_REMEDY)


def _get_upright_aspect_ratio(stream: av.VideoStream, decoded: av.VideoFrame) -> Fraction:
    stated_ratio = stream.sample_aspect_ratio or _SQUARE_PIXELS
    ratio = Fraction(stated_ratio.numerator, stated_ratio.denominator)
    return 1 / ratio if round(decoded.rotation / 90) % 2 else ratio


class _MonotonicClock:
    """Converts presentation timestamps to non-decreasing seconds since the first frame."""

    def __init__(self, frame_interval_s: float) -> None:
        self.frame_interval_s = frame_interval_s
        self.time_s = -frame_interval_s
        self._origin_s: float | None = None

    def advance_to(self, timestamp_s: float | None) -> float:
        """Return the time of the next frame, which may have no timestamp."""
        if timestamp_s is None:
            self.time_s += self.frame_interval_s
            return self.time_s
        # In concatenated recordings the timestamps restart.
        if self._origin_s is None or timestamp_s - self._origin_s < self.time_s:
            self._origin_s = timestamp_s - (self.time_s + self.frame_interval_s)
        self.time_s = timestamp_s - self._origin_s
        return self.time_s


class VideoWriter:
    """Encodes H.264 in yuv420p, which browsers play, with each frame's own timestamp."""

    def __init__(
        self, container: av.container.OutputContainer, threads: int, sample_aspect_ratio: Fraction
    ) -> None:
        self._container = container
        self._last_pts = -1
        self._reformatter = VideoReformatter()
        self._stream = container.add_stream("libx264", options={"preset": "veryfast"})
        self._stream.time_base = _OUTPUT_TIME_BASE
        self._encoder = self._stream.codec_context
        self._encoder.pix_fmt = "yuv420p"
        self._encoder.thread_count = threads
        self._fork_guard = ForkGuard(self._encoder)
        self._encoder.time_base = _OUTPUT_TIME_BASE
        if sample_aspect_ratio != _SQUARE_PIXELS:
            self._encoder.sample_aspect_ratio = sample_aspect_ratio

    def write(self, pixels: ByteArray, time_s: float) -> None:
        """Encode an RGB frame. The first frame sets the video's size."""
        encoder = self._encoder
        if self._last_pts < 0:
            # yuv420p needs even dimensions.
            encoder.height, encoder.width = (max(side // 2 * 2, 2) for side in pixels.shape[:2])
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
        frame = self._reformatter.reformat(
            frame, encoder.width, encoder.height, "yuv420p", **SCALER_OPTIONS
        )
        self._last_pts = max(round(time_s / _OUTPUT_TIME_BASE), self._last_pts + 1)
        frame.pts = self._last_pts
        frame.time_base = _OUTPUT_TIME_BASE
        self._container.mux(self._stream.encode(frame))

    def flush(self) -> None:
        self._container.mux(self._stream.encode())


@contextmanager
def open_video_writer(
    path: Path,
    threads: int,
    start: float | None = None,
    sample_aspect_ratio: Fraction = _SQUARE_PIXELS,
) -> Iterator[VideoWriter]:
    """Write an MP4 file atomically. `start` is its creation time, in Unix seconds."""
    with (
        atomic_write(path) as temporary_path,
        av.open(
            f"file:{temporary_path}", "w", format="mp4", options={"movflags": "faststart"}
        ) as container,
    ):
        if start is not None:
            container.metadata["creation_time"] = format_timestamp(start)
        writer = VideoWriter(container, threads, sample_aspect_ratio)
        yield writer
        writer.flush()
