"""Writes every split of a dataset in another format."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from signtree.core.atomic import atomic_directory, validate_new_directory
from signtree.core.errors import SigntreeError
from signtree.core.progress import ProgressCallback
from signtree.datasets.dataset import Dataset
from signtree.datasets.formats.registry import DatasetWriter
from signtree.datasets.formats.writing import WriteJob
from signtree.datasets.source import DatasetSource

logger = logging.getLogger(__name__)

_DIRECTORY_NAME_BY_SPLIT = {None: "", "train": "train", "validation": "val", "test": "test"}


@dataclass(frozen=True)
class Converted:
    """The result of `convert`.

    Attributes:
        path: The output directory.
        signs: The number of labelled signs written.
        classes: The number of classes.
        failures: A message for each image or annotation that could not be converted.
    """

    path: Path
    signs: int
    classes: int
    failures: tuple[str, ...]


def convert_dataset(
    source: DatasetSource,
    write: DatasetWriter,
    output_directory: Path,
    threads: int,
    on_progress: ProgressCallback,
) -> Converted:
    """Fill the new or empty `output_directory` atomically with what `write` makes of `source`."""
    validate_new_directory(output_directory, [source.path])
    with atomic_directory(output_directory) as temporary_directory:
        datasets = {_DIRECTORY_NAME_BY_SPLIT[split]: source.read(split) for split in source.splits}
        split_by_path = _map_paths_to_splits(datasets)
        dataset = reduce(Dataset.concatenate, datasets.values())
        for warning in dataset.warnings:
            logger.warning(warning)
        errors = write(WriteJob(dataset, split_by_path, temporary_directory, threads, on_progress))
    failed_paths = {error.source for error in errors}
    return Converted(
        path=output_directory,
        signs=sum(path not in failed_paths for path in dataset.paths),
        classes=len(dataset.classes),
        failures=tuple(map(str, (*dataset.failures, *errors))),
    )


def _map_paths_to_splits(datasets: Mapping[str, Dataset]) -> dict[str, str]:
    split_by_path: dict[str, str] = {}
    for split, dataset in datasets.items():
        for path in (*dataset.paths, *dataset.empty_frames):
            if split_by_path.setdefault(path, split) != split:
                problem = f"is in both {split_by_path[path]} and {split}"
                raise SigntreeError(path, problem, "Keep it in one split")
    return split_by_path
