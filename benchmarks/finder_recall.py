"""Measure class-agnostic recall, false positives and CPU time on the frames of four countries."""

from __future__ import annotations

import argparse
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from common import print_markdown_table
from finder_splits import MIN_SIDE_PX, MODEL_BY_DATASET, sample_frames

import signtree
from signtree.geometry.boxes import box_iou_batch, get_longer_sides
from signtree.inference.defaults import MIN_SCORE
from signtree.media.frames import Frame
from signtree.media.images import read_image

# The lower threshold is for loose labels: France's include a margin of about a fifth.
MATCH_IOUS = (0.5, 0.3)


@dataclass
class StageMetrics:
    """The results of one stage on one data set.

    An unmatched box may be a sign that the data set does not label, so their count is an upper
    bound on the false positives.
    """

    best_ious: list[float] = field(default_factory=list)
    unmatched_counts: list[int] = field(default_factory=list)
    cpu_times_s: list[float] = field(default_factory=list)

    def add_frame(self, labelled_boxes: np.ndarray, boxes: np.ndarray, cpu_time_s: float) -> None:
        ious = box_iou_batch(labelled_boxes, boxes)
        is_large = get_longer_sides(labelled_boxes) >= MIN_SIDE_PX
        self.best_ious += ious[is_large].max(axis=1, initial=0).tolist()
        self.unmatched_counts.append(int((ious.max(axis=0, initial=0) < min(MATCH_IOUS)).sum()))
        self.cpu_times_s.append(cpu_time_s)

    def format_cells(self) -> list[str]:
        return [
            *(f"{np.mean(np.array(self.best_ious) >= iou):.1%}" for iou in MATCH_IOUS),
            f"{np.mean(self.unmatched_counts):.2f}",
            f"{1000 * np.mean(self.cpu_times_s[1:]):.1f}",
        ]


def measure_frames(
    frames: list[tuple[Path, np.ndarray]], models: list[signtree.Classifier]
) -> list[tuple[StageMetrics, StageMetrics]]:
    """Return each model's metrics for its proposals and for its detections."""
    metrics = [(StageMetrics(), StageMetrics()) for _ in models]
    for path, labelled_boxes in frames:
        frame = Frame(np.asarray(read_image(path)))
        for model, (proposal_metrics, detection_metrics) in zip(models, metrics, strict=True):
            start_s = time.process_time()
            proposals = model.detector.proposal_detector(frame, MIN_SCORE, single_thread=True)
            middle_s = time.process_time()
            # The data sets label plates as signs of their own.
            detections = model.detector.detect_signs(
                frame, MIN_SCORE, single_thread=True, nest_plates=False
            )
            end_s = time.process_time()
            proposal_metrics.add_frame(labelled_boxes, proposals.boxes, middle_s - start_s)
            detection_metrics.add_frame(labelled_boxes, detections.boxes, end_s - middle_s)
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the parent directory of the data sets")
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--datasets", nargs="+", choices=MODEL_BY_DATASET, default=MODEL_BY_DATASET)
    parser.add_argument("--finders", nargs="+", default=["finder"])
    parser.add_argument("--model", help="replaces each country's model")
    parser.add_argument("--frames", type=int, default=250, help="the maximum per data set")
    args = parser.parse_args()

    metric_names = [
        *(f"recall at IoU {iou}" for iou in MATCH_IOUS),
        "unmatched per frame",
        "CPU ms",
    ]
    table = [["data", "frames", "signs", "finder", "stage", *metric_names]]
    for name in args.datasets:
        frames = list(sample_frames(args.data, name, args.split, args.frames).items())
        model_name = args.model or MODEL_BY_DATASET[name]
        models = [signtree.load(model_name, finder=finder, threads=1) for finder in args.finders]
        results = measure_frames(frames, models)
        for finder, stages in zip(args.finders, results, strict=True):
            for stage_name, metrics in zip(("proposals", model_name), stages, strict=True):
                counts = [str(len(frames)), str(len(metrics.best_ious))]
                table.append([name, *counts, finder, stage_name, *metrics.format_cells()])
    print_markdown_table(table)


if __name__ == "__main__":
    main()
