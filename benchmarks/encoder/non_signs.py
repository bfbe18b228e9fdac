"""Background patches, and the bundled finder's false positives as non-signs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from encoder.encoding import encode_photo
from encoder.photos import read_vietnam_frames
from PIL import Image
from road_patches import read_boxes_by_frame

import signtree
from signtree.geometry.boxes import (
    box_intersection_batch,
    get_box_areas,
    get_longer_sides,
)
from signtree.inference.proposals import ProposalDetector
from signtree.media.discovery import list_images
from signtree.media.frames import Frame
from signtree.media.images import read_image
from signtree.models.archive import read_model
from signtree.training.encoder.corpus import CorpusShard

GTSDB_TRAINING_FRAMES = range(500)
MIN_PROPOSAL_SCORE = 0.06
MAX_PROPOSALS_PER_IMAGE = 14
MIN_SIDE_PX = 14
# Road frames hold unlabelled signs. A proposal there is a non-sign only below both limits.
MAX_ROAD_PROPOSAL_SCORE = 0.3
MAX_ROAD_SIGN_PROBABILITY = 0.5
VALIDATION_INTERVAL = 10


class Scene(NamedTuple):
    """An image with its labelled signs. `is_road` says whether it may hold unlabelled ones."""

    image: Image.Image
    sign_boxes: np.ndarray
    is_road: bool


def read_scenes(data_directory: Path) -> Iterator[Scene]:
    for path in list_images(data_directory / "backgrounds"):
        image = read_image(path)
        image.thumbnail((1280, 1280))
        yield Scene(image, np.empty((0, 4)), False)
    frame_directory = data_directory / "gtsdb" / "train"
    boxes_by_frame = read_boxes_by_frame(frame_directory / "gt.txt")
    for number in GTSDB_TRAINING_FRAMES:
        boxes = np.array(boxes_by_frame[number], dtype=float).reshape(-1, 4)
        yield Scene(read_image(frame_directory / f"{number:05d}.jpg"), boxes, True)
    vietnam_frames = read_vietnam_frames(data_directory / "vietnam", "train")
    for image, _, boxes in islice(vietnam_frames, 0, None, 5):
        yield Scene(image, boxes, True)


def sample_random_boxes(image: Image.Image, count: int, rng: np.random.Generator) -> np.ndarray:
    sides_px = np.minimum(24 * 8 ** rng.random((count, 1)), min(image.size))
    top_left = rng.random((count, 2)) * (image.size - sides_px)
    return np.hstack([top_left, top_left + sides_px])


def select_unlabelled_boxes(boxes: np.ndarray, sign_boxes: np.ndarray) -> np.ndarray:
    """Return the mask of the boxes that barely touch a labelled sign."""
    areas = get_box_areas(boxes)
    return (box_intersection_batch(boxes, sign_boxes) < 0.02 * areas[:, None]).all(axis=1)


def build_non_sign_shard(data_directory: Path) -> CorpusShard:
    detector = ProposalDetector.from_archive(read_model("finder", "detect"), 1)
    detector.threshold = MIN_PROPOSAL_SCORE
    classifier = signtree.load("convnet", threads=1)
    rng = np.random.default_rng(0)
    non_signs: dict[bool, list[bytes]] = {False: [], True: []}
    backgrounds = []
    for index, scene in enumerate(read_scenes(data_directory)):
        frame = Frame(scene.image)
        proposals = detector(frame)
        keep_mask = select_unlabelled_boxes(proposals.boxes, scene.sign_boxes)
        keep_mask &= get_longer_sides(proposals.boxes) >= MIN_SIDE_PX
        if scene.is_road:
            keep_mask &= proposals.scores < MAX_ROAD_PROPOSAL_SCORE
        boxes = proposals.boxes[keep_mask][:MAX_PROPOSALS_PER_IMAGE]
        crops = [frame.crop_sign(box) for box in boxes]
        if scene.is_road:
            is_sign = classifier.probabilities(crops).sum(axis=1) > MAX_ROAD_SIGN_PROBABILITY
            crops = [crop for crop, skipped in zip(crops, is_sign, strict=True) if not skipped]
        boxes = sample_random_boxes(scene.image, 8, rng)
        boxes = boxes[select_unlabelled_boxes(boxes, scene.sign_boxes)]
        patches = [encode_photo(frame.crop_sign(box), quality=80) for box in boxes]
        is_validation = index % VALIDATION_INTERVAL == 0
        non_signs[is_validation] += [encode_photo(crop, quality=85) for crop in crops]
        if is_validation:
            non_signs[True] += patches
        else:
            backgrounds += patches
    return CorpusShard(
        non_signs=tuple(non_signs[False]),
        validation_non_signs=tuple(non_signs[True]),
        backgrounds=tuple(backgrounds),
    )
