"""The detection job: detects signs in images and tracks them in videos."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from signtree.core.atomic import atomic_write
from signtree.core.errors import ErrorCallback, SigntreeError
from signtree.core.extras import require_extra
from signtree.core.parallel import threaded_map_with_concurrency
from signtree.core.paths import OutputNameAllocator, get_relative_output_path
from signtree.core.progress import Progress, ProgressCallback
from signtree.core.sharding import Shard
from signtree.inference.annotation import draw_detections
from signtree.inference.found import Found
from signtree.inference.pipeline import DetectionPipeline
from signtree.media.discovery import expand_path
from signtree.media.frames import VIDEO_SUFFIXES, is_video, read_frame
from signtree.media.images import IMAGE_SUFFIXES
from signtree.media.sources import subsample_frames
from signtree.tracking.pipeline import TrackingPipeline
from signtree.tracking.results import Record
from signtree.tracking.search_schedule import SearchScheduler

_ANNOTATED_JPEG_QUALITY = 92


class _InputFile(NamedTuple):
    """An image or video, and the relative path after which its outputs are named."""

    path: str
    output_name: Path


@dataclass(frozen=True)
class DetectionJob:
    """One call of `signtree.detect`, which documents the attributes."""

    detector: DetectionPipeline
    threads: int
    min_score: float
    top: int
    fps: float | None
    every_frame: bool
    annotation_directory: Path | None
    crop_directory: Path | None
    on_error: ErrorCallback
    on_progress: ProgressCallback

    def iter_results(self, input_paths: Sequence[str], shard: Shard) -> Iterator[Found]:
        """Yield the results of the files at or below `input_paths`, in order."""
        self.detector.load_finder()
        input_files = self._iter_input_files(input_paths, shard)
        for are_videos, files in groupby(input_files, lambda file: is_video(file.path)):
            if are_videos:
                for file in files:
                    yield from self._process_video(file)
                continue
            for result in threaded_map_with_concurrency(self._process_image, files, self.threads):
                if isinstance(result, SigntreeError):
                    self.on_error(result)
                else:
                    yield result

    def _iter_input_files(self, input_paths: Sequence[str], shard: Shard) -> Iterator[_InputFile]:
        allocate_name = OutputNameAllocator()
        writes_files = bool(self.annotation_directory or self.crop_directory)
        # Files whose output names collide go to the same shard, which can then disambiguate them.
        files = shard.select_groups(
            self._expand_paths(input_paths),
            key=lambda file: str(get_relative_output_path(*file, ".jpg")).casefold(),
        )
        for path, input_path in files:
            output_name = allocate_name(path, input_path, ".jpg") if writes_files else Path()
            yield _InputFile(path, output_name)

    def _expand_paths(self, input_paths: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yield each media file with the input path that it was found under."""
        for input_path in input_paths:
            for result in expand_path(input_path, IMAGE_SUFFIXES | VIDEO_SUFFIXES):
                if isinstance(result, SigntreeError):
                    self.on_error(result)
                else:
                    yield result, input_path

    def _process_image(self, file: _InputFile, is_concurrent: bool) -> Found | SigntreeError:
        try:
            frame = read_frame(file.path)
        except SigntreeError as error:
            return error
        detections = self.detector.detect_signs(frame, self.min_score, single_thread=is_concurrent)
        signs = self.detector.decode_detections(detections, file.path, self.top, frame)
        if self.crop_directory:
            # Rounded like `Detection.box`.
            for index, box in enumerate(detections.boxes.round(1)):
                crop = frame.crop_sign(box)
                save_crop(crop, self.crop_directory / file.output_name, index)
        if self.annotation_directory:
            image = frame.to_image()
            draw_detections(image, signs)
            with atomic_write(self.annotation_directory / file.output_name) as temporary_path:
                image.save(temporary_path, "JPEG", quality=_ANNOTATED_JPEG_QUALITY)
        return Found(file.path, frame.size, signs)

    def _process_video(self, file: _InputFile) -> Iterator[Found]:
        try:
            require_extra("video", file.path)
        except SigntreeError as error:
            self.on_error(error)
            return
        from signtree.media.video import VideoReader, open_video_writer

        pipeline = TrackingPipeline(
            self.detector, min_score=self.min_score, top=self.top, path=file.path
        )
        if self.every_frame or self.annotation_directory or self.fps or _is_time_lapse(file.path):
            reader = VideoReader(file.path, self.threads)
            results = pipeline.track_frames(subsample_frames(reader, self.fps), self.threads)
        else:
            scheduler = SearchScheduler()
            reader = VideoReader(file.path, self.threads, scheduler.get_min_decoded_fps)
            results = pipeline.track_frames_sparsely(reader, scheduler, self.threads)
        frame_size = (0, 0)
        writer = None
        with ExitStack() as stack:
            for detected, update in results:
                frame_size = detected.frame.size
                if self.annotation_directory:
                    # Opened at the first frame, so that an unreadable video leaves no file.
                    if writer is None:
                        path = self.annotation_directory / file.output_name.with_suffix(".mp4")
                        writer = stack.enter_context(
                            open_video_writer(
                                path, self.threads, sample_aspect_ratio=reader.sample_aspect_ratio
                            )
                        )
                    image = detected.frame.to_image()
                    draw_detections(image, update.sightings)
                    writer.write(np.asarray(image), detected.source.time_s)
                self.on_progress(Progress(os.path.basename(file.path), detected.source.progress))
                self._save_record_crops(update.records, file)
                signs = update.sightings if self.every_frame else update.records
                if signs:
                    yield Found(file.path, frame_size, signs)
        records = pipeline.finish()
        self._save_record_crops(records, file)
        if records and not self.every_frame:
            yield Found(file.path, frame_size, records)
        for read_error in reader.errors:
            self.on_error(read_error)

    def _save_record_crops(self, records: Sequence[Record], file: _InputFile) -> None:
        if self.crop_directory:
            for record in records:
                crop = Image.fromarray(record.crop)
                save_crop(crop, self.crop_directory / file.output_name, record.track)


def _is_time_lapse(path: str) -> bool:
    """Return whether the header says so. The reader reports a file that cannot be opened."""
    from signtree.telemetry.video_metadata import read_video_metadata

    try:
        # A named pipe can be read only once.
        return os.path.isfile(path) and read_video_metadata(path).is_time_lapse
    except SigntreeError:
        return False


def save_crop(crop: Image.Image, base_path: Path, index: int) -> None:
    with atomic_write(base_path.with_name(f"{base_path.stem}_{index}.png")) as temporary_path:
        crop.save(temporary_path, "PNG", compress_level=1)
