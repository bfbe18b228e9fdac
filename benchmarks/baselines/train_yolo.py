"""Fine-tune YOLO11n from its COCO weights as a class-agnostic sign detector, for a fixed time."""

import argparse
import hashlib
import os
import tempfile
import time
from pathlib import Path

# Disables Ultralytics' downloads, update checks and telemetry.
os.environ["YOLO_OFFLINE"] = "true"
os.environ["YOLO_AUTOINSTALL"] = "false"

import torch
from ultralytics import YOLO
from ultralytics.data.base import BaseDataset
from ultralytics.utils.torch_utils import strip_optimizer

COCO_WEIGHTS_SHA256 = "0ebbc80d4a7680d14987a577cd21342b65ecfd94632bd9a8da63ae6417644ee1"
TILE_SIZE_PX = 448
LEARNING_RATE = 0.001
WARMUP_FRACTION = 0.05


def load_coco_model(weights_path):
    """Load the pickle at `weights_path`, if it is the file that Ultralytics released."""
    digest = hashlib.sha256(weights_path.read_bytes()).hexdigest()
    if digest != COCO_WEIGHTS_SHA256:
        raise SystemExit(f"{weights_path} has SHA-256 {digest}, expected {COCO_WEIGHTS_SHA256}")
    return YOLO(weights_path)


def load_native_tile(dataset, index, *_args, **_kwargs):
    """Replace `BaseDataset.load_image`, which enlarges an image that is smaller than a tile.

    Most training images are small regions around the signs. Enlarging them would remove the
    smallest signs from the training data.
    """
    left, top, right, bottom = dataset.labels[index]["tile"]
    tile = dataset._load_source(index)[top:bottom, left:right].copy()
    return tile, tile.shape[:2], tile.shape[:2]


def set_learning_rate(trainer):
    """Warm up and decay by time. Ultralytics does so by epoch, and a CPU may complete only one."""
    used_fraction = (time.time() - trainer.train_time_start) / (3600 * trainer.args.time)
    factor = min(used_fraction / WARMUP_FRACTION, max(1 - used_fraction, 0))
    for group in trainer.optimizer.param_groups:
        group["lr"] = LEARNING_RATE * factor


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path, help="the frames directory from finder_data.py")
    parser.add_argument("weights", type=Path, help="yolo11n.pt")
    parser.add_argument("output", type=Path, help="a .pt file, rewritten after every epoch")
    parser.add_argument("--seconds", type=float, default=1400)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--workers", type=int, default=0)
    args = parser.parse_args()

    BaseDataset.load_image = load_native_tile
    model = load_coco_model(args.weights)
    model.add_callback("on_model_save", lambda trainer: strip_optimizer(trainer.last, args.output))
    model.add_callback("on_train_batch_start", set_learning_rate)
    with tempfile.TemporaryDirectory() as run_directory:
        model.train(
            data=args.frames.resolve() / "data.yaml",
            project=run_directory,
            time=args.seconds / 3600,
            batch=args.batch_size,
            nbs=args.batch_size,
            workers=args.workers,
            cache="ram",
            imgsz=TILE_SIZE_PX,
            tile=True,
            scale=(0.5, 1.8),
            close_mosaic=0,
            optimizer="AdamW",
            warmup_epochs=0,
            amp="bf16" if torch.cuda.is_available() else False,
            deterministic=False,
            val=False,
            plots=False,
        )


if __name__ == "__main__":
    main()
