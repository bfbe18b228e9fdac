"""Compare the time of `detect` and `survey` with that of decoding alone, at dashcam bit rates.

CPU time is measured on one thread, and wall time on all cores, which must be idle.

The frames of SOURCE are encoded at 30 frames per second in each format. The files stay in `--out`,
and are reused.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from timeit import timeit
from typing import NamedTuple

import av
import numpy as np
from common import Table, print_markdown_table
from PIL import ImageOps
from road import Drive, write_gpx

import signtree
from signtree.core.arrays import FloatArray
from signtree.core.atomic import atomic_write
from signtree.core.parallel import resolve_thread_count
from signtree.core.timestamps import format_timestamp

FRAME_RATE_HZ = 30
START_UTC_S = 1_700_000_000
_NOISE_LEVELS = 3


class VideoFormat(NamedTuple):
    size: tuple[int, int]
    bit_rate_mbps: int
    encoder: str


FORMATS = {
    "1080p-h264": VideoFormat((1920, 1080), 16, "libx264"),
    "1080p-hevc": VideoFormat((1920, 1080), 16, "libx265"),
    "4k-h264": VideoFormat((3840, 2160), 50, "libx264"),
    "4k-hevc": VideoFormat((3840, 2160), 50, "libx265"),
}
# Like the dashcams and GoPros of the test data: CABAC, deblocking, and only I and P frames. Each is
# a reference frame, so none can be skipped.
_ENCODER_OPTIONS = {
    "libx264": {"preset": "superfast", "bf": "0", "g": "30"},
    "libx265": {"preset": "ultrafast", "x265-params": "bframes=0:keyint=30:log-level=error"},
}


def encode_video(source: Path, target: Path, video_format: VideoFormat, frame_count: int) -> None:
    """Crop and scale the first frames of `source` to the format, and add sensor noise."""
    rng = np.random.default_rng(0)
    width, height = video_format.size
    with (
        av.open(source) as source_container,
        atomic_write(target) as temporary_path,
        av.open(temporary_path, "w", format="mp4") as container,
    ):
        container.metadata["creation_time"] = format_timestamp(START_UTC_S)
        options = _ENCODER_OPTIONS[video_format.encoder]
        stream = container.add_stream(video_format.encoder, FRAME_RATE_HZ, options=options)
        stream.width, stream.height = video_format.size
        stream.bit_rate = video_format.bit_rate_mbps * 10**6
        for decoded in islice(source_container.decode(video=0), frame_count):
            crop_height = min(decoded.height, decoded.width * height // width)
            image = ImageOps.fit(decoded.to_image(), (crop_height * width // height, crop_height))
            planes = av.VideoFrame.from_image(image).reformat(width, height, "yuv420p").to_ndarray()
            luma = planes[:height]
            noise = rng.integers(0, _NOISE_LEVELS + 1, luma.shape, np.uint8)
            luma[:] = np.maximum(luma, _NOISE_LEVELS) - noise
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())


def decode_video(path: Path, threads: int) -> int:
    """Decode every frame, convert none, and return their number."""
    with av.open(path) as container:
        decoder = container.streams.video[0].codec_context
        decoder.thread_type = "AUTO"
        decoder.thread_count = threads
        return sum(1 for _ in container.decode(video=0))


def survey_video(path: Path, duration_s: float, threads: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        log_path = Path(directory, "track.gpx")
        times_s = np.arange(-2, duration_s + 2)
        write_gpx(log_path, START_UTC_S + times_s, Drive([], 0, START_UTC_S).get_fixes(times_s))
        inventory_path = Path(directory, "signs.db")
        signtree.survey(path, inventory_path, model="de", track=log_path, threads=threads)


def measure_durations_s(
    path: Path, duration_s: float, threads: int, clock: Callable[[], float], round_count: int
) -> FloatArray:
    """Return each round's time for decoding, `detect` and `survey`, which alternate."""
    model = signtree.load(threads=threads)
    jobs = [
        lambda: decode_video(path, threads),
        lambda: list(signtree.detect(path, model)),
        lambda: survey_video(path, duration_s, threads),
    ]
    return np.array(
        [[timeit(job, "gc.enable()", clock, 1) for job in jobs] for _ in range(round_count)]
    )


def measure_video(path: Path, round_count: int) -> list[str]:
    """Return a table row of medians."""
    core_count = resolve_thread_count(None)
    duration_s = decode_video(path, core_count) / FRAME_RATE_HZ
    cpu_times_s = measure_durations_s(path, duration_s, 1, time.process_time, round_count)
    wall_times_s = measure_durations_s(path, duration_s, core_count, time.perf_counter, round_count)
    ratios = np.median(cpu_times_s[:, 1:] / cpu_times_s[:, :1], axis=0)
    speeds = duration_s / np.median(wall_times_s, axis=0)
    return [
        path.stem,
        f"{path.stat().st_size * 8e-6 / duration_s:.0f}",
        f"{np.median(cpu_times_s[:, 0]) / duration_s:.2f}",
        *(f"{ratio:.2f}" for ratio in ratios),
        ", ".join(f"{speed:.1f}x" for speed in speeds),
    ]


def measure_tracker_latency(path: Path) -> Table:
    tracker = signtree.Tracker(signtree.load())
    latencies_ms = []
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for frame in container.decode(video=0):
            pixels = frame.to_ndarray(format="rgb24")
            start_s = time.perf_counter()
            tracker.update(pixels, frame.time)
            latencies_ms.append(1000 * (time.perf_counter() - start_s))
    quantiles = [f"{value:.0f} ms" for value in np.quantile(latencies_ms, [0.5, 0.99])]
    return [["`Tracker.update`", "median", "99th percentile"], [path.stem, *quantiles]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a video of a drive")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--frames", type=int, default=300, help="the maximum number to encode")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--latency", action="store_true", help="also time `Tracker.update`")
    parser.add_argument("--out", type=Path, default=Path("runs/video-speed"))
    args = parser.parse_args()
    paths = [args.out / f"{args.source.stem}-{name}.mp4" for name in args.formats]
    for path, name in zip(paths, args.formats, strict=True):
        if not path.exists():
            encode_video(args.source, path, FORMATS[name], args.frames)
    # Imports happen once per process, however long the footage is.
    survey_video(paths[0], args.frames / FRAME_RATE_HZ, threads=1)
    header = ["video", "Mbit/s", "decoding, CPU s per s", "`detect` over it", "`survey` over it"]
    header.append("speed over real time: decoding, `detect`, `survey`")
    print_markdown_table([header, *(measure_video(path, args.rounds) for path in paths)])
    if args.latency:
        print_markdown_table(measure_tracker_latency(paths[0]))


if __name__ == "__main__":
    main()
