"""Evaluate training from templates, and `add-sign`, on GTSRB's test set.

Every model starts from random weights. Run the same command again to resume.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np
from common import (
    Table,
    create_progress_printer,
    create_symlink,
    format_training_duration,
    print_markdown_table,
)

import signtree
from signtree.datasets.source import read_dataset
from signtree.training.recipes.loader import load_recipe

# These cover the sign shapes and colours, and were fixed before any result was seen.
TEMPLATE_ONLY_IDS = ("3", "8", "10", "14", "20", "23", "28", "31", "36", "41")
UNSEEN_IDS = TEMPLATE_ONLY_IDS[::2]


class TemplateExperiment:
    """Trains each model for `epoch_fraction` of its recipe's epochs, and caches it."""

    def __init__(
        self, gtsrb: Path, templates: Path, output_directory: Path, epoch_fraction: float
    ) -> None:
        self.gtsrb = gtsrb
        self.templates = templates
        self.output_directory = output_directory
        self.epoch_fraction = epoch_fraction
        test_set = read_dataset(gtsrb, "test")
        self.test_paths = test_set.paths
        self.test_ids = np.array([test_set.classes[label].id for label in test_set.labels])

    def train_model(
        self, name: str, photos: Path | None, templates: Path, recipe: str = "fast"
    ) -> Path:
        model_path = self.output_directory / f"{name}.signtree"
        if not model_path.exists():
            signtree.train(
                photos,
                model_path,
                drawings=templates,
                recipe=recipe,
                init=None,
                epochs=load_recipe(recipe).epochs * self.epoch_fraction,
                on_progress=create_progress_printer(name),
            )
        return model_path

    def link_photos(self, excluded_ids: Collection[str]) -> Path:
        directory = self.output_directory / f"photos-without-{len(excluded_ids)}"
        dataset = read_dataset(self.gtsrb, "train")
        for path, label in zip(map(Path, dataset.paths), dataset.labels, strict=True):
            class_id = dataset.classes[label].id
            if class_id not in excluded_ids:
                create_symlink(directory / class_id / path.name, path)
        return directory

    def link_templates(self, excluded_ids: Collection[str]) -> Path:
        directory = self.output_directory / f"templates-without-{len(excluded_ids)}"
        for path in self.templates.glob("*.svg"):
            if path.stem not in excluded_ids:
                create_symlink(directory / path.name, path)
        return directory

    def predict_test_set(self, model_path: Path) -> tuple[np.ndarray, np.ndarray]:
        """Return whether each top-1 prediction is correct, and its confidence."""
        predictions = signtree.load(model_path).classify(self.test_paths)
        predicted_ids = np.array([prediction.best_guess for prediction in predictions])
        confidences = np.array([prediction.confidence for prediction in predictions])
        return predicted_ids == self.test_ids, confidences


def measure_accuracy(experiment: TemplateExperiment, recipe: str, use_photos: bool) -> Table:
    name = f"{recipe}-with-photos" if use_photos else f"{recipe}-templates-only"
    photos = experiment.gtsrb if use_photos else None
    model_path = experiment.train_model(name, photos, experiment.templates, recipe)
    result = signtree.evaluate(experiment.gtsrb, model_path)
    metrics = (result.accuracy, result.coverage, result.calibration_error)
    return [
        ["accuracy", "coverage", "calibration error", "training"],
        [*(f"{metric:.2%}" for metric in metrics), format_training_duration(model_path)],
    ]


def measure_template_only_classes(experiment: TemplateExperiment) -> Table:
    photos = experiment.link_photos(excluded_ids=TEMPLATE_ONLY_IDS)
    model_path = experiment.train_model("ten-template-only", photos, experiment.templates)
    correct, _ = experiment.predict_test_set(model_path)
    is_template_only = np.isin(experiment.test_ids, TEMPLATE_ONLY_IDS)
    recalls = [correct[experiment.test_ids == class_id].mean() for class_id in TEMPLATE_ONLY_IDS]
    return [
        ["classes with photos", "template-only classes", f"classes {', '.join(TEMPLATE_ONLY_IDS)}"],
        [
            f"{correct[~is_template_only].mean():.2%}",
            f"{correct[is_template_only].mean():.2%}",
            ", ".join(f"{recall:.0%}" for recall in recalls),
        ],
    ]


def measure_add_sign(experiment: TemplateExperiment) -> Table:
    photos = experiment.link_photos(excluded_ids=UNSEEN_IDS)
    templates = experiment.link_templates(excluded_ids=UNSEEN_IDS)
    base_model = experiment.train_model("five-unseen", photos, templates)
    correct_before, confidences = experiment.predict_test_set(base_model)
    is_known = ~np.isin(experiment.test_ids, UNSEEN_IDS)
    thresholds = [signtree.load(base_model).threshold, np.quantile(confidences[is_known], 0.02)]

    def format_rejection_rates(mask: np.ndarray) -> list[str]:
        return [f"{np.mean(confidences[mask] < threshold):.1%}" for threshold in thresholds]

    table = [["class", "rejected", "rejected at 98% coverage", "recall", "old classes", "time"]]
    for class_id in UNSEEN_IDS:
        model_path = experiment.output_directory / f"added-{class_id}.signtree"
        template = experiment.templates / f"{class_id}.svg"
        start_s = time.perf_counter()
        signtree.add_sign([template], class_id, model_path, model=base_model, overwrite=True)
        duration_s = time.perf_counter() - start_s
        correct_after, _ = experiment.predict_test_set(model_path)
        is_added = experiment.test_ids == class_id
        change_points = 100 * (correct_after[is_known].mean() - correct_before[is_known].mean())
        table.append(
            [
                class_id,
                *format_rejection_rates(is_added),
                f"{correct_after[is_added].mean():.1%}",
                f"{change_points:+.2f}",
                f"{duration_s:.0f} s",
            ]
        )
    table.append(["all five", *format_rejection_rates(~is_known), "", "", ""])
    table.append(["known signs", *format_rejection_rates(is_known), "", "", ""])
    return table


TABLES = {
    "drawings_only": partial(measure_accuracy, recipe="fast", use_photos=False),
    "withheld": measure_template_only_classes,
    "add_sign": measure_add_sign,
    "best_drawings_only": partial(measure_accuracy, recipe="best", use_photos=False),
    "best_with_photos": partial(measure_accuracy, recipe="best", use_photos=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gtsrb", type=Path)
    parser.add_argument("templates", type=Path, help="holds <class>.svg for GTSRB's 43 classes")
    parser.add_argument("--out", type=Path, default=Path("runs/drawings"))
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--length", type=float, default=1, help="fraction of each recipe's epochs")
    args = parser.parse_args()
    experiment = TemplateExperiment(args.gtsrb, args.templates, args.out, args.length)
    for name in args.tables:
        print_markdown_table(TABLES[name](experiment), args.out / f"{name}.md")


if __name__ == "__main__":
    main()
