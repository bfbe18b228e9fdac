"""Crop a detector's false positives from GTSDB's frames, as non-signs for classifier training.

GTSDB labels only GTSRB's classes, so proposals that may be other signs are skipped.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

import signtree
from signtree.datasets.source import read_dataset
from signtree.geometry.boxes import (
    box_intersection_batch,
    get_box_areas,
    get_longer_sides,
)
from signtree.inference.proposals import ProposalDetector, Proposals
from signtree.media.frames import Frame
from signtree.media.images import read_image
from signtree.models.archive import read_model

GTSRB_CLASS_COUNT = 43
# GTSDB labels every sign of its classes from this size up.
MIN_LABELLED_SIDE_PX = 20


def select_hard_negatives(
    proposals: Proposals, probabilities: np.ndarray, sign_boxes: np.ndarray
) -> np.ndarray:
    """Return the indices of the proposals that are not signs, but that the classifier accepts."""
    areas = get_box_areas(proposals.boxes)
    intersections = box_intersection_batch(proposals.boxes, sign_boxes)
    avoids_labels = (intersections < 0.05 * areas[:, None]).all(axis=1)
    gtsrb_confidence = probabilities[:, :GTSRB_CLASS_COUNT].max(axis=1)
    is_large = get_longer_sides(proposals.boxes) >= MIN_LABELLED_SIDE_PX
    would_be_labelled = (gtsrb_confidence > 0.6) & is_large
    max_score = np.where(probabilities.max(axis=1) > 0.9, 0.36, 0.48)
    has_low_score = proposals.scores < max_score
    is_hard = probabilities.sum(axis=1) > 0.15
    return np.flatnonzero(avoids_labels & is_hard & (would_be_labelled | has_low_score))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path)
    parser.add_argument("detector")
    parser.add_argument("classifier", help="a model whose first classes are GTSRB's")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    dataset = read_dataset(args.frames, "train")
    classifier = signtree.load(args.classifier)
    detector = ProposalDetector.from_archive(read_model(args.detector, "detect"), 1)
    for path, box_indices in dataset.group_by_image().items():
        image = read_image(path)
        # Gamma correction imitates cameras that render shadows brighter.
        brightened = image.point(lambda value: 255 * (value / 255) ** 0.6)
        for suffix, frame in {"a": Frame(image), "b": Frame(brightened)}.items():
            proposals = detector(frame)
            crops = [frame.crop_sign(box) for box in proposals.boxes]
            probabilities = classifier.probabilities(crops)
            for index in select_hard_negatives(
                proposals, probabilities, dataset.boxes[box_indices]
            ):
                output_path = args.out / f"{Path(path).stem}{suffix}{index}.png"
                crops[index].save(output_path, compress_level=1)


if __name__ == "__main__":
    main()
