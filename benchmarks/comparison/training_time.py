"""The shortest wall time in which each model reaches 99% accuracy on GTSRB's test set."""

from __future__ import annotations

import json
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from common import SIGNTREE_COMMAND, Table, create_symlink
from comparison.harness import ComparisonHarness

import signtree
from signtree.datasets.source import read_dataset
from signtree.datasets.splits import sample_validation_mask

TARGET_ACCURACY = 0.99
SIGNTREE_BUDGETS_MIN = (0.75, 1, 1.25, 1.5, 2, 2.5, 3, 4, 5)
SIGNTREE = "signtree `fast`"
HOG = "HOG and LDA"
VGG = "VGG-8"
TIMM_MODELS = {
    "ResNet-18": "resnet18.a1_in1k",
    "MobileNetV3-Small": "mobilenetv3_small_100.lamb_in1k",
}
RECIPES = {SIGNTREE: "fast", VGG: "vgg8"}


@dataclass(frozen=True)
class TrainingRun:
    """One trained model. HOG has no ONNX graph, so no model file, `epochs` or `accuracy`."""

    directory: Path
    duration_s: float
    epochs: float | None = None
    accuracy: float | None = None

    @property
    def model_path(self) -> Path:
        return self.directory / "model.signtree"


def link_image_folder(harness: ComparisonHarness) -> Path:
    """Link the images of signtree's training split into one directory per class."""
    directory = harness.output_directory / "classes"
    if directory.exists():
        return directory
    dataset = read_dataset(harness.gtsrb, "train")
    rng = np.random.default_rng(0)
    is_validation = sample_validation_mask(dataset.labels, dataset.track_ids, 0.1, rng)
    for index, path in enumerate(map(Path, dataset.paths)):
        if not is_validation[index]:
            class_id = dataset.classes[dataset.labels[index]].id
            create_symlink(directory / "train" / class_id / f"{index}{path.suffix}", path)
    return directory


def wrap_baseline(directory: Path, metadata: dict) -> None:
    classes_path = directory / "classes.csv"
    class_rows = "".join(f"{class_id},class {class_id}\n" for class_id in metadata["class_ids"])
    classes_path.write_text("id,name\n" + class_rows)
    signtree.wrap(
        directory / "model.onnx",
        classes_path,
        directory / "model.signtree",
        mean=metadata["mean"],
        deviation=metadata["std"],
        size=metadata["size"],
        overwrite=True,
    )


def train_model(harness: ComparisonHarness, name: str, minutes: float, directory: Path) -> dict:
    """Train one model, and return the measured fields of its `TrainingRun`."""
    directory.mkdir(exist_ok=True)
    model_path = directory / "model.signtree"
    if name in RECIPES:
        options = ["--recipe", RECIPES[name], "--init", "none", "--minutes", minutes, "--overwrite"]
        command = [*SIGNTREE_COMMAND, "train", harness.gtsrb, "--out", model_path, *options]
        duration_s = harness.run_command(*command)
        epochs = signtree.info(model_path).training.epochs
    else:
        script, *arguments = ("hog",) if name == HOG else ("timm_classifier", TIMM_MODELS[name])
        dataset = link_image_folder(harness)
        command = harness.build_baseline_command(script, *arguments, dataset, directory, minutes)
        duration_s = harness.run_command(*command)
        if name == HOG:
            return {"duration_s": duration_s}
        metadata = json.loads((directory / "metadata.json").read_text())
        wrap_baseline(directory, metadata)
        epochs = metadata["epochs"]
    accuracy = signtree.evaluate(harness.gtsrb, model_path).accuracy
    return {"duration_s": duration_s, "epochs": epochs, "accuracy": accuracy}


def find_shortest_run(
    harness: ComparisonHarness, name: str, budgets_min: Sequence[float]
) -> TrainingRun:
    """Bisect for the shortest budget that reaches `TARGET_ACCURACY`, or else use the longest."""

    def get_run(minutes: float) -> TrainingRun:
        directory = harness.output_directory / f"{name.split()[0].lower()}-{minutes:g}"
        train = partial(train_model, harness, name, minutes, directory)
        return TrainingRun(directory, **harness.load_or_compute(directory.name, train))

    if name == HOG:
        return get_run(0)
    index = bisect_left(
        budgets_min, TARGET_ACCURACY, key=lambda minutes: get_run(minutes).accuracy or 0
    )
    return get_run(budgets_min[min(index, len(budgets_min) - 1)])


def train_all_models(harness: ComparisonHarness) -> dict[str, TrainingRun]:
    runs = {SIGNTREE: find_shortest_run(harness, SIGNTREE, SIGNTREE_BUDGETS_MIN)}
    for name in (*TIMM_MODELS, VGG):
        runs[name] = find_shortest_run(harness, name, sorted(harness.baseline_budgets_min))
    return runs


def measure_training_time(harness: ComparisonHarness) -> Table:
    runs = train_all_models(harness)
    table = [["model", "wall time", "epochs", "accuracy", "time relative to signtree"]]
    for name, run in runs.items():
        ratio = f"{run.duration_s / runs[SIGNTREE].duration_s:.1f}x"
        if run.accuracy < TARGET_ACCURACY:
            ratio = f"not reached at {ratio}"
        metrics = [f"{run.duration_s:.0f} s", f"{run.epochs:.1f}", f"{run.accuracy:.2%}"]
        table.append([name, *metrics, ratio])
    return table
