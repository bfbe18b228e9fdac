"""Composes the pipeline stages of a model."""

from __future__ import annotations

from dataclasses import replace

from signtree.core.parallel import resolve_thread_count
from signtree.core.paths import PathLike
from signtree.geometry.crop_filter import CropFilter
from signtree.inference.cascade import CascadeClassifier
from signtree.inference.classification import ClassificationPipeline
from signtree.inference.classifier import Classifier
from signtree.inference.decoding import PredictionDecoder
from signtree.inference.devices import CPU, Device
from signtree.inference.pipeline import DetectionPipeline
from signtree.inference.plates.attachment import PlateMatcher
from signtree.inference.proposals import LazyProposalDetector
from signtree.inference.values.reader import ValueReader
from signtree.media.preprocessing import CropPreprocessor
from signtree.models.archive import ModelArchive
from signtree.models.manifest import Precision
from signtree.models.registry import (
    DEFAULT_FINDER,
    DEFAULT_READER,
    find_country_model,
    list_bundled_models,
)


def create_classifier(
    archive: ModelArchive,
    threads: int | None = None,
    precision: Precision | None = None,
    *,
    crop_filter: CropFilter | None = None,
    upscaler: PathLike | None = None,
    finder: PathLike = DEFAULT_FINDER,
    device: Device = CPU,
) -> Classifier:
    """Build the classification and detection pipelines, which share their stages.

    Args:
        archive: A classifier's model file.
        threads: The maximum number of threads, or None for all cores.
        precision: The precision of the graphs, or None for the model's default.
        crop_filter: Withholds labels. Its aspect range is replaced by the model's.
        upscaler: A super-resolution model for small crops.
        finder: The proposal model, which is read on the first detection.
        device: Where the finder and the classifier run.
    """
    manifest = archive.manifest
    calibration = manifest.calibration
    threads = resolve_thread_count(threads)
    cascade = CascadeClassifier(archive, precision, threads, device)
    preprocessor = _create_preprocessor(cascade.graph.input_size, upscaler)
    crop_filter = replace(crop_filter or CropFilter(), aspect_range=calibration.aspects)
    decoder = PredictionDecoder(
        manifest.classes,
        manifest.tree,
        calibration.threshold,
        crop_filter,
        _has_known_numerals(archive),
    )
    value_reader = ValueReader(manifest.classes, DEFAULT_READER)
    classification = ClassificationPipeline(preprocessor, cascade, decoder, threads, value_reader)
    detector = DetectionPipeline(
        LazyProposalDetector(finder, threads, device),
        preprocessor,
        cascade,
        decoder,
        value_reader,
        PlateMatcher(manifest.classes),
    )
    return Classifier(manifest, classification, detector)


def _has_known_numerals(archive: ModelArchive) -> bool:
    """Return whether the model is bundled, or has the official codes of a bundled country."""
    if archive.path in list_bundled_models().values():
        return True
    prefixes = {each.code.partition(":")[0] for each in archive.manifest.classes if each.code}
    return any(map(find_country_model, prefixes))


def _create_preprocessor(input_size: int, upscaler: PathLike | None) -> CropPreprocessor:
    if upscaler is None:
        return CropPreprocessor(input_size)
    from signtree.inference.upscaler import Upscaler

    return CropPreprocessor(input_size, Upscaler(upscaler))
