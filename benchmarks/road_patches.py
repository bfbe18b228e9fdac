"""Extract background patches, which overlap no labelled sign, from GTSDB's frames.

A third are random, a third have the strongest edges, and a third have the most red or blue
(lights, logos, street furniture). --fooling adds the hard negatives of a model.
"""

from __future__ import annotations

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

import signtree
from signtree.core.arrays import FloatArray, IntArray
from signtree.media.images import read_image
from signtree.media.preprocessing import resize_square

CANDIDATE_COUNT = 600


def read_boxes_by_frame(annotation_path: Path) -> dict[int, list[list[int]]]:
    boxes_by_frame = defaultdict(list)
    for name, *box, _ in csv.reader(annotation_path.read_text().splitlines(), delimiter=";"):
        boxes_by_frame[int(Path(name).stem)].append([int(value) for value in box])
    return boxes_by_frame


def sample_background_boxes(
    frame: Image.Image, sign_boxes: list[list[int]], rng: np.random.Generator
) -> IntArray:
    """Return random square boxes of 20 to 160 px that touch none of `sign_boxes`."""
    sides_px = 20 * 8 ** rng.random((CANDIDATE_COUNT, 1))
    top_left = rng.random((CANDIDATE_COUNT, 2)) * (frame.size - sides_px)
    boxes = np.hstack([top_left, top_left + sides_px]).astype(int)
    for sign_box in sign_boxes:
        overlaps = (boxes[:, :2] <= sign_box[2:]).all(1) & (boxes[:, 2:] >= sign_box[:2]).all(1)
        boxes = boxes[~overlaps]
    return boxes


def compute_edge_strength(thumbnails: FloatArray) -> FloatArray:
    gradients = (np.abs(np.diff(thumbnails, axis=axis)) for axis in (1, 2))
    return np.asarray(sum(gradient.mean(axis=(1, 2, 3)) for gradient in gradients))


def compute_sign_color_score(thumbnails: FloatArray) -> FloatArray:
    """Return how red or blue each 16x16 thumbnail's centre is, relative to the whole."""
    red, green, blue = np.moveaxis(thumbnails, 3, 0)
    chroma = np.maximum(red - green, blue - green).clip(0) / (green + 30)
    return 2 * chroma[:, 3:13, 3:13].mean(axis=(1, 2)) - chroma.mean(axis=(1, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path, help="a directory of GTSDB frames with its gt.txt")
    parser.add_argument("first", type=int, help="the first frame number")
    parser.add_argument("last", type=int, help="the last frame number, inclusive")
    parser.add_argument("out", type=Path)
    parser.add_argument("--each", type=int, default=8, help="patches per criterion and frame")
    parser.add_argument("--fooling", metavar="MODEL", help="add this model's hard negatives")
    args = parser.parse_args()
    args.out.mkdir(parents=True)
    boxes_by_frame = read_boxes_by_frame(args.frames / "gt.txt")
    model = signtree.load(args.fooling) if args.fooling else None
    for frame_number in range(args.first, args.last + 1):
        frame = read_image(next(args.frames.glob(f"{frame_number:05d}.*")))
        rng = np.random.default_rng(frame_number)
        boxes = sample_background_boxes(frame, boxes_by_frame[frame_number], rng)
        patches = [frame.crop(tuple(box)) for box in boxes.tolist()]
        thumbnails = np.stack([resize_square(patch, 16) for patch in patches]).astype(np.float32)
        criteria = [
            np.arange(len(patches)),  # The candidates are in random order.
            compute_edge_strength(thumbnails),
            compute_sign_color_score(thumbnails),
        ]
        if model:
            criteria.append(model.probabilities(patches).max(axis=1))
        selected = {index for scores in criteria for index in scores.argsort()[-args.each :]}
        for index in selected:
            patches[index].save(args.out / f"{frame_number:05d}-{index}.png", compress_level=1)


if __name__ == "__main__":
    main()
