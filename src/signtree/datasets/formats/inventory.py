"""An inventory as a dataset: the crops of the signs that a person confirmed or relabelled."""

from __future__ import annotations

import io
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec import structs
from PIL import Image

from signtree.core.errors import SigntreeError
from signtree.datasets.dataset import Dataset, Sample
from signtree.datasets.formats.file_index import FileIndex
from signtree.datasets.formats.layout import SplitReaders
from signtree.datasets.track_ids import factorize_keys
from signtree.inventory.database import is_database
from signtree.inventory.inventory import Inventory
from signtree.media.images import read_image


def detect_dataset(index: FileIndex) -> bool:
    return index.selected_file is not None and is_database(index.selected_file)


def read_splits(index: FileIndex) -> SplitReaders:
    assert index.selected_file is not None
    return {None: partial(_read_reviewed_signs, index.selected_file)}


def _read_reviewed_signs(inventory_path: Path) -> Dataset:
    """Return one sample per observation and one track per sign. The crops stay in memory."""
    with Inventory(inventory_path) as inventory:
        stored_classes = inventory.classes()
        crops = inventory.reviewed_crops()
    if not crops:
        problem = "has no confirmed or relabelled sign"
        raise SigntreeError(inventory_path, problem, "Review it with `signtree serve`")

    class_by_key = {class_key: stored_classes[class_key] for _, class_key, _ in crops}
    id_counts = Counter(sign_class.id for sign_class in class_by_key.values())
    for class_key, sign_class in class_by_key.items():
        # Two models may have given one id to different classes.
        if id_counts[sign_class.id] > 1:
            class_by_key[class_key] = structs.replace(sign_class, id=class_key)

    samples = []
    image_loaders = {}
    observation_counts: Counter[int] = Counter()
    for sign_id, class_key, png in crops:
        observation_counts[sign_id] += 1
        # This path identifies the crop in reports and exclusion lists. No such file exists.
        path = str(inventory_path / f"sign{sign_id:d}_{observation_counts[sign_id]}.png")
        samples.append(Sample(path, class_by_key[class_key].id))
        image_loaders[path] = partial(_decode_crop, png, path)

    dataset = Dataset.from_samples(inventory_path, samples)
    class_by_id = {sign_class.id: sign_class for sign_class in class_by_key.values()}
    return replace(
        dataset,
        classes=tuple(class_by_id[sign_class.id] for sign_class in dataset.classes),
        track_ids=factorize_keys(sign_id for sign_id, _, _ in crops),
        image_loaders=image_loaders,
    )


def _decode_crop(png: bytes, path: str) -> Image.Image:
    try:
        return read_image(Image.open(io.BytesIO(png), formats=["PNG"]))
    except (OSError, ValueError, Image.DecompressionBombError, SigntreeError) as error:
        raise SigntreeError(path, "is damaged", "Survey its recording again") from error
