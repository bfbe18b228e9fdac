"""Time `audit --no-labels` against image decoding alone, and count the leaks that it finds.

The datasets are GTSRB, and random perspective warps of its crops with 200 planted duplicates.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from functools import lru_cache
from pathlib import Path

import numpy as np
from common import print_markdown_table
from PIL import Image, ImageEnhance

import signtree
from signtree.datasets.source import DatasetSource, read_dataset
from signtree.media.discovery import find_files
from signtree.media.images import read_image

DUPLICATE_COUNT = 200


def warp_randomly(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    corners = np.array([0, 0, 0, 1, 1, 1, 1, 0]) + rng.uniform(-0.12, 0.12, 8)
    quad = (corners * np.tile(image.size, 4)).tolist()
    return image.transform(image.size, Image.Transform.QUAD, quad, Image.Resampling.BILINEAR)


def create_near_duplicate(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    size = [round(side * rng.uniform(0.8, 1.6)) for side in image.size]
    return ImageEnhance.Brightness(image.resize(size)).enhance(rng.uniform(0.8, 1.1))


def write_leaky_dataset(gtsrb: Path, output_directory: Path, image_count: int) -> None:
    """Write `image_count` warped crops to `train`, and duplicates of some of them to `test`."""
    dataset = read_dataset(gtsrb, "train")
    rng = np.random.default_rng(0)
    read_cached_image = lru_cache(maxsize=1)(read_image)
    for split in ("train", "test"):
        for label in range(len(dataset.classes)):
            (output_directory / split / str(label)).mkdir(parents=True)
    for index in range(image_count):
        source_index = index * len(dataset) // image_count
        class_name = str(dataset.labels[source_index])
        image = warp_randomly(read_cached_image(dataset.paths[source_index]), rng)
        image.save(output_directory / "train" / class_name / f"v{index}.png", compress_level=1)
        if index % (image_count // DUPLICATE_COUNT) == 0:
            duplicate = create_near_duplicate(image, rng)
            duplicate.save(output_directory / "test" / class_name / f"c{index}.jpg", quality=85)


def measure_audit(name: str, directory: Path, image_paths: list[str]) -> list[str]:
    start_s = time.process_time()
    for path in image_paths:
        read_image(path)
    decode_s = time.process_time() - start_s
    start_s = time.process_time()
    audit = signtree.audit(directory, labels=False, threads=1)
    audit_s = time.process_time() - start_s
    return [
        name,
        f"{audit.images:,}",
        f"{decode_s:.1f} s",
        f"{audit_s:.1f} s ({audit_s / decode_s:.2f}x)",
        str(len(audit.by_kind.get("leak", []))),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gtsrb", type=Path)
    parser.add_argument("--sizes", type=int, nargs="*", default=[40_000, 400_000])
    args = parser.parse_args()
    source = DatasetSource(args.gtsrb)
    gtsrb_paths = [path for split in source.splits for path in source.read(split).paths]
    table = [["dataset", "images", "decoding", "audit", "leaks found"]]
    table.append(measure_audit("GTSRB", args.gtsrb, gtsrb_paths))
    for image_count in args.sizes:
        with tempfile.TemporaryDirectory() as directory:
            write_leaky_dataset(args.gtsrb, Path(directory), image_count)
            image_paths = list(find_files(directory))
            table.append(measure_audit("warped crops", Path(directory), image_paths))
    print_markdown_table(table)


if __name__ == "__main__":
    main()
