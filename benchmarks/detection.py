"""Compute AP50 on GTSDB for each of the benchmark's three sign categories."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import print_markdown_table

import signtree
from signtree.core.progress import ignore_progress
from signtree.datasets.source import read_dataset
from signtree.evaluation.class_mapping import match_classes
from signtree.evaluation.detection import DetectionResults, LabelledBoxes, compute_average_precision
from signtree.evaluation.frame_detections import detect_dataset

CLASS_IDS_BY_CATEGORY = {
    "prohibitory": [*range(6), 7, 8, 9, 10, 15, 16],
    "danger": [11, *range(18, 32)],
    "mandatory": list(range(33, 41)),
}
CATEGORY_COUNT = len(CLASS_IDS_BY_CATEGORY)
BOOTSTRAP_SAMPLE_COUNT = 200


def map_classes_to_categories(
    results: DetectionResults, model: signtree.Classifier
) -> DetectionResults:
    """Replace class indices with category indices; `CATEGORY_COUNT` stands for any other sign."""
    category_by_id = {
        str(class_id): category
        for category, class_ids in enumerate(CLASS_IDS_BY_CATEGORY.values())
        for class_id in class_ids
    }
    categories = np.array([category_by_id.get(item.id, CATEGORY_COUNT) for item in model.classes])
    ground_truth = replace(
        results.ground_truth, class_indices=categories[results.ground_truth.class_indices]
    )
    detections = replace(
        results.detections, class_indices=categories[results.detections.class_indices]
    )
    return replace(results, ground_truth=ground_truth, detections=detections)


def select_frames(
    boxes: LabelledBoxes, frame_indices: np.ndarray
) -> tuple[LabelledBoxes, np.ndarray]:
    """Return the boxes in `frame_indices`, which may repeat, and their indices in `boxes`."""
    sample_indices, box_indices = np.nonzero(frame_indices[:, None] == boxes.frame_indices)
    selected = LabelledBoxes(
        sample_indices, boxes.boxes[box_indices], boxes.class_indices[box_indices]
    )
    return selected, box_indices


def compute_category_ap50(results: DetectionResults, frame_indices: np.ndarray) -> list[float]:
    ground_truth, _ = select_frames(results.ground_truth, frame_indices)
    detections, detection_indices = select_frames(results.detections, frame_indices)
    scores = results.scores[detection_indices]
    values = []
    for category in range(CATEGORY_COUNT):
        targets = ground_truth.select_mask(ground_truth.class_indices == category)
        _, ap50 = compute_average_precision(targets, detections, scores, len(frame_indices))
        values.append(ap50)
    return values


def format_row(name: str, sign_count: int, ap50: float, bootstrap: np.ndarray) -> list[str]:
    low, high = np.quantile(bootstrap, [0.025, 0.975])
    return [name, str(sign_count), f"{ap50:.1%}", f"{low:.1%} to {high:.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path, help="a directory of GTSDB frames with its gt.txt")
    parser.add_argument("--model", default="de")
    parser.add_argument("--finder", default="finder")
    args = parser.parse_args()
    model = signtree.load(args.model, finder=args.finder)
    dataset = read_dataset(args.frames, "test")
    class_mapping = match_classes(dataset, model.classes)
    results, _ = detect_dataset(dataset, class_mapping, model, ignore_progress)
    results = map_classes_to_categories(results, model)

    frame_count = len(results.paths)
    ap50 = np.array(compute_category_ap50(results, np.arange(frame_count)))
    rng = np.random.default_rng(0)
    samples = [rng.integers(frame_count, size=frame_count) for _ in range(BOOTSTRAP_SAMPLE_COUNT)]
    bootstrap = np.array([compute_category_ap50(results, sample) for sample in samples])
    sign_counts = np.bincount(results.ground_truth.class_indices)[:CATEGORY_COUNT]

    table = [["category", "signs", "AP50", "95% interval, bootstrap over frames"]]
    for index, name in enumerate(CLASS_IDS_BY_CATEGORY):
        table.append(format_row(name, sign_counts[index], ap50[index], bootstrap[:, index]))
    table.append(format_row("mean", sign_counts.sum(), ap50.mean(), bootstrap.mean(axis=1)))
    print_markdown_table(table)


if __name__ == "__main__":
    main()
