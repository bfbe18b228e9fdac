"""Writing synthetic signs as a data set with one directory per class."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from signtree.core.arrays import ByteArray
from signtree.core.errors import SigntreeError
from signtree.core.parallel import iter_chunks, threaded_map
from signtree.core.progress import Progress, ProgressCallback
from signtree.datasets.catalog import Catalog
from signtree.datasets.class_table import write_classes
from signtree.datasets.templates import resize_templates
from signtree.reports.contact_sheet import draw_contact_sheet
from signtree.training.augment.conversion import to_float_images, to_uint8_images
from signtree.training.augment.random import TensorRandom
from signtree.training.engine.devices import CPU, limit_torch_threads
from signtree.training.recipes.augmentation import SynthesisConfig
from signtree.training.synthesis.backgrounds import sample_background_patches
from signtree.training.synthesis.procedural_backgrounds import generate_backgrounds
from signtree.training.synthesis.rendering import render_signs

logger = logging.getLogger(__name__)

_CONTACT_SHEET_NAME = "contact-sheet.png"
_BATCH_SIZE = 64
_PREVIEWS_PER_CLASS = 12
_PROCEDURAL_BACKGROUND_COUNT = 2000


@dataclass(frozen=True)
class SynthesisSummary:
    """The result of `SyntheticDatasetWriter.write`.

    Attributes:
        contact_sheet_name: The contact sheet's file name in the output directory.
        image_count: The number of images written, over all classes and splits.
        failures: An error for each unreadable background photo.
    """

    contact_sheet_name: str
    image_count: int
    failures: tuple[SigntreeError, ...]


class SyntheticDatasetWriter:
    """Renders a catalog's classes. The images depend on the seed, not on the thread count.

    Args:
        catalog: The classes and their templates. Its warnings are logged.
        background_directory: Photos to cut backgrounds from, or None for procedural backgrounds.
        config: The augmentation.
        size_px: The images' side.
        seed: The random seed.
        threads: The number of classes rendered concurrently.
    """

    def __init__(
        self,
        catalog: Catalog,
        background_directory: Path | None,
        config: SynthesisConfig,
        size_px: int,
        seed: int,
        threads: int,
    ) -> None:
        for warning in catalog.warnings:
            logger.warning("%s", warning)
        self._catalog = catalog
        self._config = config
        self._size_px = size_px
        self._seed = seed
        self._threads = threads
        rng = np.random.default_rng(seed)
        backgrounds, self._failures = sample_background_patches(
            background_directory, size_px, threads, rng
        )
        if background_directory is None:
            backgrounds = generate_backgrounds(_PROCEDURAL_BACKGROUND_COUNT, backgrounds, rng)
        self._backgrounds = backgrounds

    def write(
        self, output_directory: Path, images_per_class: int, on_progress: ProgressCallback
    ) -> SynthesisSummary:
        """Write `train/`, a tenth as many images to `val/`, `classes.csv` and a contact sheet."""
        classes = self._catalog.classes
        split_sizes = {"train": images_per_class, "val": math.ceil(images_per_class / 10)}
        previews = {}
        with limit_torch_threads(1):
            results = threaded_map(
                lambda label: self._write_class(label, output_directory, split_sizes),
                range(len(classes)),
                self._threads,
            )
            for sign, class_previews in zip(classes, results, strict=True):
                previews[sign.id] = class_previews
                on_progress(Progress("synthesising", len(previews) / len(classes)))
        write_classes(output_directory / "classes.csv", classes)
        draw_contact_sheet(previews, output_directory / _CONTACT_SHEET_NAME)
        image_count = sum(split_sizes.values()) * len(classes)
        return SynthesisSummary(_CONTACT_SHEET_NAME, image_count, self._failures)

    def _write_class(
        self, label: int, output_directory: Path, split_sizes: Mapping[str, int]
    ) -> list[ByteArray]:
        """Write one class's images, and return its first template and its first few images."""
        rng = np.random.default_rng([self._seed, label])
        templates = self._catalog.templates[self._catalog.labels == label]
        templates = resize_templates(templates, self._size_px * 7 // 5)
        previews = [templates[0]]
        for split, count in split_sizes.items():
            class_directory = output_directory / split / self._catalog.classes[label].id
            class_directory.mkdir(parents=True)
            for indices in iter_chunks(range(count), _BATCH_SIZE):
                images = self._render_images(templates, len(indices), rng)
                for index, image in zip(indices, images, strict=True):
                    path = class_directory / f"{index:06d}.png"
                    Image.fromarray(image).save(path, compress_level=1)
                previews += list(images[: _PREVIEWS_PER_CLASS + 1 - len(previews)].copy())
        return previews

    def _render_images(
        self, templates: ByteArray, count: int, rng: np.random.Generator
    ) -> ByteArray:
        signs = _sample_float_images(templates, count, rng)
        backgrounds = _sample_float_images(self._backgrounds, count, rng)
        random = TensorRandom(rng, CPU)
        return to_uint8_images(render_signs(signs, backgrounds, self._config, random))


def _sample_float_images(images: ByteArray, count: int, rng: np.random.Generator) -> torch.Tensor:
    return to_float_images(torch.from_numpy(images[rng.integers(len(images), size=count)]))
