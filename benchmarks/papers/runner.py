"""Training and scoring for the papers' tables, with every model and score cached on disk."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any, TypeVar

import msgspec
from common import create_progress_printer

import signtree
from signtree.core.atomic import atomic_write

Result = TypeVar("Result")


class Score(msgspec.Struct):
    """A model's accuracy and mean per-class recall on the test split, and its training record."""

    accuracy: float
    mean_recall: float
    validation_accuracy: float
    epochs: float
    training_time_s: float
    groups: tuple[signtree.Group, ...]


@dataclass(frozen=True)
class ExperimentRunner:
    """The settings that all runs of one table share.

    Attributes:
        data: The data set, with a training and a test split.
        output_directory: Where models, generated recipes and scores are cached.
        seeds: One run per seed; the seed also selects the validation signs.
        minutes: The table's training time budget, or None for no limit.
        epoch_fraction: The fraction of their epochs that all recipes but `pcnn`'s train for.
        templates: The directory of `<class id>.svg` files, for runs with synthesis.
        threads: The CPU threads of a run, or None for all cores.
    """

    data: Path
    output_directory: Path
    seeds: tuple[int, ...]
    minutes: float | None = None
    epoch_fraction: float = 1
    templates: Path | None = None
    threads: int | None = None

    def train_model(
        self, name: str, recipe: str | Path, time_fraction: float, **options: Any
    ) -> Path:
        """Train a model unless its file exists.

        Args:
            name: The model's file stem.
            recipe: A built-in recipe's name, or a TOML file.
            time_fraction: The fraction of `minutes` that this run may take.
            **options: Further arguments of `signtree.train`. `init` defaults to random weights.

        Returns:
            The path of the model file.
        """
        model_path = self.output_directory / f"{name}.signtree"
        if not model_path.exists():
            signtree.train(
                self.data,
                model_path,
                recipe=recipe,
                minutes=None if self.minutes is None else self.minutes * time_fraction,
                threads=self.threads,
                on_progress=create_progress_printer(name),
                **{"init": None, **options},
            )
        return model_path

    def add_experts(
        self,
        name: str,
        recipe: str | Path,
        time_fraction: float,
        flat_path: Path,
        hierarchy: str | Path = "auto",
    ) -> Path:
        """Train experts on the frozen model `flat_path`, as `train_model` trains a model."""
        seed = signtree.info(flat_path).training.seed
        return self.train_model(
            name, recipe, time_fraction, epochs=0, seed=seed, init=flat_path, hierarchy=hierarchy
        )

    def score_model(self, model_path: Path) -> Score:
        """Evaluate the model's float graph, so that quantization affects no comparison."""

        def compute_score() -> Score:
            manifest = signtree.info(model_path)
            evaluation = signtree.evaluate(
                self.data, model_path, precision="float", threads=self.threads
            )
            return Score(
                accuracy=evaluation.accuracy,
                mean_recall=mean(entry.recall for entry in evaluation.classes if entry.images),
                validation_accuracy=manifest.metrics.graphs["float"].validation_accuracy,
                epochs=manifest.training.epochs,
                training_time_s=manifest.training.seconds,
                groups=manifest.tree,
            )

        return self.load_or_compute(model_path.stem, Score, compute_score)

    def load_or_compute(
        self, name: str, result_type: type[Result], compute: Callable[[], Result]
    ) -> Result:
        """Return the result cached as `<name>.json`, calling `compute` if there is none."""
        path = self.output_directory / f"{name}.json"
        if not path.exists():
            content = msgspec.json.encode(compute())
            with atomic_write(path) as temporary_path:
                temporary_path.write_bytes(content)
        return msgspec.json.decode(path.read_bytes(), type=result_type)

    def write_file(self, file_name: str, text: str) -> Path:
        """Write a recipe or a tree into the output directory, and return its path."""
        path = self.output_directory / file_name
        with atomic_write(path) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
        return path


def format_by_seed(fractions: Iterable[float]) -> str:
    """Return the mean as a percentage, followed by each seed's value if there are several."""
    values = list(fractions)
    if len(values) == 1:
        return f"{values[0]:.2%}"
    by_seed = ", ".join(f"{100 * value:.2f}" for value in values)
    return f"{mean(values):.2%} ({by_seed})"
