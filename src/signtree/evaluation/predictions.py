"""Runs classifiers on the crops of a dataset."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray, IntArray
from signtree.core.errors import format_truncated_list
from signtree.core.paths import PathLike
from signtree.core.progress import Progress, ProgressCallback, ignore_progress
from signtree.datasets.crops import load_dataset_crops
from signtree.datasets.dataset import Dataset
from signtree.evaluation.class_mapping import EXCLUDED, resolve_class_indices
from signtree.inference.classifier import Classifier

logger = logging.getLogger(__name__)

_CHUNK_SIZE = 2048


@dataclass(frozen=True)
class DatasetPredictions:
    """The outputs of one or more models on the same samples.

    Attributes:
        dataset: The readable samples.
        readable_mask: Which samples these are, among those that the class map keeps.
        sizes: Each crop's width and height.
        labels: Per model, each sample's class index in that model, or `UNKNOWN`.
        probabilities: Per model, shape (sample_count, class_count).
        failures: A message for each image or annotation that could not be read.
    """

    dataset: Dataset
    readable_mask: BoolArray
    sizes: FloatArray
    labels: list[IntArray]
    probabilities: list[FloatArray]
    failures: tuple[str, ...]


def predict_dataset(
    models: Sequence[Classifier],
    dataset: Dataset,
    class_map: PathLike | None,
    threads: int,
    on_progress: ProgressCallback,
) -> DatasetPredictions:
    """Run every model on the same samples, decoding them once per distinct preprocessor."""
    class_indices = [resolve_class_indices(model.classes, dataset, class_map) for model in models]
    is_mapped_class = class_indices[0] != EXCLUDED
    for warning in dataset.warnings:
        logger.warning(warning)
    if not is_mapped_class.all():
        unmapped_ids = (dataset.classes[label].id for label in np.flatnonzero(~is_mapped_class))
        unmapped = format_truncated_list(unmapped_ids)
        logger.warning("Left out classes that the class map does not list: %s", unmapped)
    dataset = dataset.select_mask(is_mapped_class[dataset.labels])

    failures = list(dataset.failures)
    mask_chunks = []
    size_chunks = []
    probability_chunks: list[list[FloatArray]] = [[] for _ in models]
    for start in range(0, len(dataset), _CHUNK_SIZE):
        end = min(start + _CHUNK_SIZE, len(dataset))
        chunk = dataset.select_indices(np.arange(start, end))
        crops_by_preprocessor = {
            preprocessor: load_dataset_crops(chunk, preprocessor, threads, ignore_progress)
            for preprocessor in {model.preprocessor for model in models}
        }
        crops = crops_by_preprocessor[models[0].preprocessor]
        mask_chunks.append(crops.readable_mask)
        size_chunks.append(crops.sizes)
        failures += crops.failures
        if crops.readable_mask.any():
            for model, model_chunks in zip(models, probability_chunks, strict=True):
                outputs = model.cascade(crops_by_preprocessor[model.preprocessor].pixels)
                model_chunks.append(outputs[:, : len(model.classes)])
        on_progress(Progress("evaluating", end / len(dataset)))
    if not probability_chunks[0]:
        raise failures[0]
    readable_mask = np.concatenate(mask_chunks)
    dataset = dataset.select_mask(readable_mask)
    return DatasetPredictions(
        dataset=dataset,
        readable_mask=readable_mask,
        sizes=np.concatenate(size_chunks),
        labels=[indices[dataset.labels] for indices in class_indices],
        probabilities=[np.concatenate(chunks) for chunks in probability_chunks],
        failures=tuple(dict.fromkeys(map(str, failures))),
    )
