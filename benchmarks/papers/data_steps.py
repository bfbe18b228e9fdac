"""The hierarchical paper's Table 4: crop filters, and super-resolution of small crops."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
from common import Table
from papers.runner import ExperimentRunner
from PIL import Image

import signtree
from signtree.core.atomic import atomic_directory
from signtree.datasets.source import read_dataset
from signtree.inference.upscaler import Upscaler
from signtree.media.images import read_image
from signtree.media.preprocessing import SMALL_CROP_SIDE_PX
from signtree.training.recipes.loader import load_recipe

Upscale = Callable[[Image.Image], Image.Image]
# Returns None for a crop to leave out.
CropTransform = Callable[[Image.Image], Image.Image | None]

PUBLISHED_ACCURACIES = {
    "none": "92.1, 93.3%",
    "shape": "92.4, 93.8%",
    "size": "96.1, 96.9%",
    "both": "96.7, 97.5%",
}
SCALE_FACTOR = 4
# Only crops of at least this side are downsampled, which leaves them 12 px or more.
MIN_LARGE_SIDE_PX = 48


def measure_filters(runner: ExperimentRunner) -> Table:
    """Evaluate a flat and a hierarchical `fast` under each filter, on clean and damaged crops."""
    epochs = load_recipe("fast").epochs * runner.epoch_fraction
    flat_path = runner.train_model("filters", "fast", 0.75, epochs=epochs)
    experts_path = runner.add_experts("filters-experts", "fast", 0.25, flat_path)
    damage = partial(_damage_crop, rng=np.random.default_rng(0))
    damaged = _write_transformed(runner.data, "test", runner.output_directory / "damaged", damage)

    table = [["test crops", "filter", "coverage", "flat", "hierarchical", "paper"]]
    for label, data in {"unchanged": runner.data, "cut and downsampled": damaged}.items():
        flat_scores = signtree.evaluate(data, flat_path, precision="float").filters
        expert_scores = signtree.evaluate(data, experts_path, precision="float").filters
        for flat, hierarchical in zip(flat_scores, expert_scores, strict=True):
            fractions = (flat.coverage, flat.accuracy, hierarchical.accuracy)
            cells = [f"{fraction:.2%}" for fraction in fractions]
            table.append([label, flat.filter, *cells, PUBLISHED_ACCURACIES[flat.filter]])
    return table


def measure_upscaling(runner: ExperimentRunner) -> Table:
    """Train and evaluate `fast` on crops enlarged by bicubic interpolation or an upscaler."""
    content_path = _train_upscaler(runner, "content", adversarial_fraction=0, epochs=6)
    srgan_path = _train_upscaler(
        runner, "srgan", adversarial_fraction=1, epochs=2, init=content_path
    )
    methods = {
        "bicubic": partial(_resize_bicubic, factor=SCALE_FACTOR),
        "content": Upscaler(content_path),
        "srgan": Upscaler(srgan_path),
    }
    table = [["method", "PSNR", "accuracy, downsampled", "accuracy, small", "validation accuracy"]]
    for name, upscale in methods.items():
        table.append([name, *_measure_upscaling_method(runner, name, upscale)])
    return table


def _measure_upscaling_method(runner: ExperimentRunner, name: str, upscale: Upscale) -> list[str]:
    def restore_large(crop: Image.Image) -> Image.Image | None:
        if min(crop.size) < MIN_LARGE_SIDE_PX:
            return None
        return upscale(_resize_bicubic(_trim_crop(crop), 1 / SCALE_FACTOR))

    def upscale_small(crop: Image.Image) -> Image.Image | None:
        return upscale(crop) if max(crop.size) < SMALL_CROP_SIDE_PX else None

    directory = runner.output_directory / f"upscaled-{name}"
    training_data = _write_transformed(
        runner.data,
        "train",
        directory / "train",
        lambda crop: upscale_small(crop) or restore_large(crop),
    )
    epochs = load_recipe("fast").epochs * runner.epoch_fraction
    model_path = replace(runner, data=training_data).train_model(
        directory.name, "fast", 1 / 6, epochs=epochs
    )

    accuracies = []
    for subset, transform in {"restored": restore_large, "small": upscale_small}.items():
        test_data = _write_transformed(runner.data, "test", directory / subset, transform)
        accuracies.append(signtree.evaluate(test_data, model_path, precision="float").accuracy)
    accuracies.append(signtree.info(model_path).metrics.graphs["float"].validation_accuracy)

    psnrs_db = []
    for path in read_dataset(runner.data, "test").paths:
        crop = read_image(path)
        if restored := restore_large(crop):
            residuals = np.asarray(restored, dtype=float) - np.asarray(_trim_crop(crop))
            psnrs_db.append(10 * np.log10(255**2 / np.mean(residuals**2)))
    return [f"{mean(psnrs_db):.2f} dB", *(f"{accuracy:.2%}" for accuracy in accuracies)]


def _train_upscaler(
    runner: ExperimentRunner,
    name: str,
    adversarial_fraction: float,
    epochs: float,
    init: Path | None = None,
) -> Path:
    text = f"[upscaling]\nadversarial_share = {adversarial_fraction}\n"
    recipe = runner.write_file(f"{name}.toml", text)
    return runner.train_model(name, recipe, 1 / 4, epochs=epochs, init=init, task="upscale")


def _damage_crop(crop: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Cut a side off with probability 0.25, and downsample to 8-20 px with probability 0.5."""
    if rng.random() < 0.25:
        box = [0, 0, *crop.size]
        edge_index = int(rng.integers(4))
        cut_px = crop.size[edge_index % 2] * rng.uniform(0.15, 0.45)
        box[edge_index] += cut_px if edge_index < 2 else -cut_px
        crop = crop.crop(tuple(map(round, box)))
    if rng.random() < 0.5:
        side_px = int(rng.integers(8, 21))
        crop.thumbnail((side_px, side_px))
    return crop


def _trim_crop(crop: Image.Image) -> Image.Image:
    """Trim both sides to multiples of `SCALE_FACTOR`."""
    width, height = (side - side % SCALE_FACTOR for side in crop.size)
    return crop.crop((0, 0, width, height))


def _resize_bicubic(crop: Image.Image, factor: float) -> Image.Image:
    return crop.resize([round(side * factor) for side in crop.size], Image.Resampling.BICUBIC)


def _write_transformed(
    data: Path, split: str, output_directory: Path, transform: CropTransform
) -> Path:
    """Write a split's transformed crops as class directories, unless they exist."""
    if output_directory.exists():
        return output_directory
    dataset = read_dataset(data, split)
    with atomic_directory(output_directory) as temporary_directory:
        for path, label in zip(dataset.paths, dataset.labels, strict=True):
            if crop := transform(read_image(path)):
                class_directory = temporary_directory / dataset.classes[label].id
                class_directory.mkdir(exist_ok=True)
                crop.save(class_directory / f"{Path(path).stem}.ppm")
    return output_directory
