"""The crops of a training set that a model was not trained on."""

from __future__ import annotations

import logging
from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import ByteArray, IntArray
from signtree.core.errors import SigntreeError
from signtree.core.paths import PathLike
from signtree.core.progress import ProgressCallback
from signtree.datasets.source import read_training_set
from signtree.datasets.splits import load_split
from signtree.evaluation.class_mapping import match_classes
from signtree.models.archive import ModelArchive
from signtree.taxonomy.classes import SignClass

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class HeldOutCrops:
    """Labelled crops at a model's input size.

    Attributes:
        crops: RGB crops, shape (crop_count, size, size, 3).
        labels: Each crop's index into `classes`.
        classes: The model's classes that have a crop.
        class_indices: The index of each of `classes` in the model.
        failures: A message for each unreadable image.
    """

    crops: ByteArray
    labels: IntArray
    classes: tuple[SignClass, ...]
    class_indices: IntArray
    failures: tuple[str, ...]

    def select_sharpest_crops(self) -> dict[str, ByteArray]:
        """Return, by class id, the crop with the largest mean gradient in its central half."""
        margin_px = self.crops.shape[1] // 4
        centers = self.crops[:, margin_px:-margin_px, margin_px:-margin_px, 1].astype(np.float32)
        sharpness = np.abs(np.diff(centers, axis=2)).mean(axis=(1, 2))
        # In ascending order, so that each class keeps its last and sharpest entry.
        return {
            self.classes[self.labels[index]].id: self.crops[index]
            for index in np.argsort(sharpness)
        }


def load_held_out_crops(
    data: PathLike, archive: ModelArchive, thread_count: int, on_progress: ProgressCallback
) -> HeldOutCrops:
    """Repeat a model's validation split on `data`, and decode the crops that it held out.

    A class without validation signs contributes all of its crops, and so does every class
    of a dataset that the model was not trained on.

    Args:
        data: A labelled dataset. Its test split is not read.
        archive: The classifier, whose manifest records the split's fraction and seed.
        thread_count: The number of decoding threads.
        on_progress: Receives the progress of decoding.

    Returns:
        The crops whose classes the model has.

    Raises:
        SigntreeError: `data` cannot be read, or has none of the model's classes.
    """
    training = archive.manifest.training
    dataset, predefined_mask = read_training_set(data)
    model_indices = match_classes(dataset, archive.manifest.classes)
    if (model_indices < 0).all():
        raise SigntreeError(data, "has none of the model's classes", "Give other data")
    for warning in dataset.warnings:
        logger.warning("%s", warning)

    input_size = archive.get_graph().input_size
    fraction = training.recipe.get("validation", 0)
    split = load_split(
        dataset, predefined_mask, input_size, fraction, training.seed, thread_count, on_progress
    )
    model_labels = model_indices[split.dataset.labels]
    validation_mask = split.validation_mask
    stored_counts = (training.data.get("training_images"), training.data.get("validation_images"))
    validation_count = int(validation_mask.sum())
    is_training_data = stored_counts == (len(validation_mask) - validation_count, validation_count)

    keep_mask = model_labels >= 0
    if predefined_mask is not None or is_training_data:
        keep_mask &= validation_mask | ~np.isin(model_labels, model_labels[validation_mask])
    class_indices, labels = np.unique(model_labels[keep_mask], return_inverse=True)
    return HeldOutCrops(
        crops=split.crops.pixels[keep_mask],
        labels=labels,
        classes=tuple(archive.manifest.classes[index] for index in class_indices),
        class_indices=class_indices,
        failures=tuple(map(str, dataset.failures + split.crops.failures)),
    )
