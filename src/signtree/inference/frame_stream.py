"""Runs the detection pipeline over a frame source in worker threads, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import ByteArray
from signtree.core.parallel import threaded_map_with_concurrency
from signtree.inference.detections import Detections
from signtree.inference.pipeline import DetectionPipeline
from signtree.media.frames import Frame
from signtree.media.sources import SourceFrame


@dataclass(frozen=True)
class DetectedFrame:
    """One frame and its detections."""

    source: SourceFrame
    frame: Frame
    detections: Detections

    def extract_crops(self) -> list[ByteArray]:
        """Return a copy of each detection's crop, with the margin that the classifier saw."""
        return [np.array(self.frame.crop_sign(box)) for box in self.detections.boxes]


def detect_frames(
    detector: DetectionPipeline,
    source_frames: Iterable[SourceFrame],
    min_score: float,
    threads: int,
    *,
    start_index: int = 0,
    on_skip: Callable[[SourceFrame], None] | None = None,
) -> Iterator[DetectedFrame]:
    """Yield the detections of each readable frame, in order and in constant memory.

    Args:
        detector: The detection pipeline.
        source_frames: A `FrameSource`, or a subset of its frames.
        min_score: The minimum detection score.
        threads: The number of worker threads.
        start_index: Frames with a lower index are skipped without being read.
        on_skip: Called in the consumer's thread, in order, with each skipped or unreadable frame.
    """

    def process_frame(source: SourceFrame, is_concurrent: bool) -> DetectedFrame | SourceFrame:
        frame = source.read() if source.index >= start_index else None
        if frame is None:
            return source
        detections = detector.detect_signs(frame, min_score, single_thread=is_concurrent)
        return DetectedFrame(source, frame, detections)

    for result in threaded_map_with_concurrency(process_frame, source_frames, threads):
        if isinstance(result, DetectedFrame):
            yield result
        elif on_skip:
            on_skip(result)
