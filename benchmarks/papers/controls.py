"""The hierarchy on signtree's own networks: experts against controls, and group predictions."""

from __future__ import annotations

import json
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from common import Table
from papers.runner import ExperimentRunner, format_by_seed
from PIL import Image, ImageFilter
from timing import measure_seconds_per_call

import signtree
from signtree.datasets.source import read_dataset
from signtree.media.images import read_image
from signtree.media.preprocessing import resize_square
from signtree.taxonomy.tree import walk_tree
from signtree.training.recipes.loader import load_recipe

# The fractions of one seed's time budget for a flat run, and for experts on top of it.
FLAT_TIME_FRACTION = 0.26
EXPERTS_TIME_FRACTION = 0.07
TIMING_STRIDE = 12


def measure_controls(recipe: str, runner: ExperimentRunner) -> Table:
    """Compare a recipe's hierarchical model with other uses of the same time and capacity."""
    paths = defaultdict(list)
    for seed in runner.seeds:
        for variant, path in _train_variants(runner, recipe, seed).items():
            paths[variant].append(path)

    models = {variant: signtree.load(paths[variant][0], precision="int8") for variant in paths}
    image_paths = read_dataset(runner.data, "test").paths[::TIMING_STRIDE]
    input_size = models["flat"].input_size
    crops = np.stack([resize_square(read_image(path), input_size) for path in image_paths])
    times_s = measure_seconds_per_call(
        {variant: partial(model.probabilities, crops) for variant, model in models.items()}
    )

    flat_error = sum(1 - runner.score_model(path).accuracy for path in paths["flat"])
    table = [[f"`{recipe}`", "test accuracy", "errors against flat", "time per crop"]]
    for variant, variant_paths in paths.items():
        accuracies = [runner.score_model(path).accuracy for path in variant_paths]
        error_change = sum(1 - accuracy for accuracy in accuracies) / flat_error - 1
        time_ratio = times_s[variant] / times_s["flat"]
        table.append(
            [variant, format_by_seed(accuracies), f"{error_change:+.0%}", f"{time_ratio:.2f}x"]
        )
    return table


def measure_group_predictions(runner: ExperimentRunner) -> Table:
    """Count how often the `gtsrb` model predicts only a group, on corrupted test crops."""
    model = signtree.load("gtsrb")
    class_ids_by_group = {group.name: group.classes for _, group in walk_tree(model.tree)}
    dataset = read_dataset(runner.data, "test")
    true_ids = [dataset.classes[label].id for label in dataset.labels]
    images = [Image.fromarray(resize_square(read_image(path), 48)) for path in dataset.paths]
    corruptions = {
        "downsampled to 12 px": lambda image: Image.fromarray(resize_square(image, 12)),
        "downsampled to 16 px": lambda image: Image.fromarray(resize_square(image, 16)),
        "blurred by 5% of the side": lambda image: image.filter(ImageFilter.GaussianBlur(2.4)),
    }
    table = [["test crops", "top-1 errors", "group only", "group correct", "errors avoided"]]
    for label, corrupt in corruptions.items():
        error_count = 0
        group_only_count = 0
        correct_group_count = 0
        avoided_count = 0
        for prediction, true_id in zip(model.classify(map(corrupt, images)), true_ids, strict=True):
            is_error = prediction.best_guess != true_id
            error_count += is_error
            if prediction.label is None and prediction.group:
                group_only_count += 1
                if true_id in class_ids_by_group[prediction.group]:
                    correct_group_count += 1
                    avoided_count += is_error
        precision = f"{correct_group_count / group_only_count:.1%}" if group_only_count else "-"
        table.append(
            [label, f"{error_count:,}", f"{group_only_count:,}", precision, f"{avoided_count:,}"]
        )
    return table


def _train_variants(runner: ExperimentRunner, recipe: str, seed: int) -> dict[str, Path]:
    name = f"{recipe}-{seed}"
    flat_fraction = FLAT_TIME_FRACTION / len(runner.seeds)
    experts_fraction = EXPERTS_TIME_FRACTION / len(runner.seeds)
    epochs = load_recipe(recipe).epochs * runner.epoch_fraction
    flat_path = runner.train_model(name, recipe, flat_fraction, epochs=epochs, seed=seed)
    experts_path = runner.add_experts(f"{name}-experts", recipe, experts_fraction, flat_path)

    tree_path = runner.write_file(f"{name}-random-tree.json", _shuffle_groups(experts_path, seed))
    random_path = runner.add_experts(
        f"{name}-random", recipe, experts_fraction, flat_path, tree_path
    )

    flat = runner.score_model(flat_path)
    time_ratio = runner.score_model(experts_path).training_time_s / flat.training_time_s
    longer_path = runner.train_model(
        f"{name}-long",
        recipe,
        flat_fraction + experts_fraction,
        epochs=flat.epochs * time_ratio,
        seed=seed,
    )

    wider_recipe = _write_wider_recipe(runner, recipe)
    wider_path = runner.train_model(
        f"{name}-wide", wider_recipe, flat_fraction, epochs=flat.epochs, seed=seed
    )
    return {
        "flat": flat_path,
        "hierarchical": experts_path,
        "random groups": random_path,
        "flat, trained as long": longer_path,
        "flat, an eighth wider": wider_path,
    }


def _write_wider_recipe(runner: ExperimentRunner, recipe: str) -> Path:
    """Widen every layer by an eighth, which costs about 1.3 times the multiply-adds."""
    layers = [[width * 9 // 8, stride] for width, stride in load_recipe(recipe).network.layers]
    text = f'base = "{recipe}"\n[network]\nlayers = {layers}\n'
    return runner.write_file(f"{recipe}-wide.toml", text)


def _shuffle_groups(model_path: Path, seed: int) -> str:
    """Return a JSON tree with the model's group sizes and randomly assigned classes."""
    manifest = signtree.info(model_path)
    class_ids = np.random.default_rng(seed).permutation([sign.id for sign in manifest.classes])
    boundaries = np.cumsum([len(group.classes) for group in manifest.tree])[:-1]
    groups = [
        {"name": str(index), "classes": group_ids.tolist()}
        for index, group_ids in enumerate(np.split(class_ids, boundaries))
    ]
    return json.dumps({"groups": groups})
