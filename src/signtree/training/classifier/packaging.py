"""Exporting a calibrated classifier, choosing its default precision, and verifying the file."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.torch
from msgspec import structs
from torch import Tensor

from signtree.core.arrays import BoolArray, ByteArray
from signtree.core.errors import SigntreeError
from signtree.inference.cascade import CascadeClassifier
from signtree.inference.factory import create_classifier
from signtree.inference.session import CHUNK_SIZE
from signtree.models.archive import MEMORY_MEMBER, WEIGHTS_MEMBER, ModelArchive, read_model
from signtree.models.manifest import FIRST_PASS_ROLE, ROLES, GraphEntry, GraphMetrics, Precision
from signtree.training.classifier.batches import LabelledCrops
from signtree.training.classifier.calibration import predict_top_class
from signtree.training.classifier.data import PreparedData
from signtree.training.classifier.feature_memory import compute_head_features, encode_features
from signtree.training.classifier.model import CalibratedModel
from signtree.training.engine.devices import enable_autocast
from signtree.training.export.artifacts import ExportedNetwork
from signtree.training.export.graphs import build_classifier_graph
from signtree.training.export.quantization import build_precision_variants
from signtree.training.networks.utilities import serialize_weights

# INT8 becomes the default precision if it meets both limits.
_MIN_INT8_SPEEDUP = 1.1
_MAX_INT8_ACCURACY_DROP = 0.001
_PRECISIONS: tuple[Precision, ...] = ("float", "int8")
_TIMING_ROUNDS = 10
_MAX_EXPORT_PROBABILITY_ERROR = 0.02


def build_archive_members(
    model: CalibratedModel, samples: LabelledCrops
) -> tuple[tuple[GraphEntry, ...], dict[str, bytes]]:
    """Export every network of `model`.

    Args:
        model: The trained model.
        samples: Augmented training samples, for the quantization ranges and the replay memory.

    Returns:
        The manifest's graph entries, and the archive's members by name.
    """
    size_px = samples.crops.shape[1]
    entries = []
    graph_members = {}
    weights: dict[str, Tensor] = {}
    memory: dict[str, Tensor] = {}
    for exported in _export_networks(model, samples):
        weights.update(exported.weights)
        memory.update(exported.memory)
        for precision, graph in exported.graphs.items():
            name = exported.get_member_name(precision)
            entries.append(GraphEntry(name, exported.role, precision, size_px, exported.group))
            graph_members[name] = graph
    members = {
        WEIGHTS_MEMBER: serialize_weights(weights),
        MEMORY_MEMBER: safetensors.torch.save(memory),
        **graph_members,
    }
    return tuple(entries), members


def _export_networks(model: CalibratedModel, samples: LabelledCrops) -> Iterator[ExportedNetwork]:
    crops = samples.crops
    size_px = crops.shape[1]
    flat = model.flat
    shared_conv_count = model.experts.shared_conv_count if model.experts else None
    graph = build_classifier_graph(
        flat.network, size_px, model.class_count, flat.temperature, shared_conv_count
    )
    weights = flat.network.state_dict()
    with enable_autocast(weights["head.bias"].device):
        memory = encode_features("", compute_head_features(flat.network, crops))
    yield ExportedNetwork(
        ROLES["classify"], build_precision_variants(graph, crops), weights=weights, memory=memory
    )
    if model.experts:
        yield from model.experts.export_networks(samples)
    if model.first_pass:
        graph = build_classifier_graph(
            model.first_pass.network, size_px, model.class_count, model.first_pass.temperature
        )
        yield ExportedNetwork(FIRST_PASS_ROLE, build_precision_variants(graph, crops))


def measure_precisions(
    archive: ModelArchive, calibration_set: LabelledCrops, prepared: PreparedData, threads: int
) -> ModelArchive:
    """Return `archive` with each precision's metrics, and the better precision as its default.

    `calibration_set` starts with the real and the synthetic validation set. The metrics cover
    only those; the choice of precision uses all samples.
    """
    manifest = archive.manifest
    real = slice(len(prepared.validation))
    synthetic = slice(real.stop, real.stop + len(prepared.synthetic_validation))
    classifiers = {
        precision: CascadeClassifier(archive, precision, threads) for precision in _PRECISIONS
    }
    throughputs = _measure_throughputs(classifiers, calibration_set.crops)
    accuracies = {}
    graph_metrics = {}
    for precision, classifier in classifiers.items():
        predictions, confidences = predict_top_class(
            classifier, calibration_set.crops, len(manifest.classes)
        )
        is_correct = predictions == calibration_set.labels
        is_accepted = confidences >= manifest.calibration.threshold
        accuracies[precision] = is_correct.mean()
        graph_metrics[precision] = GraphMetrics(
            validation_accuracy=_compute_true_fraction(is_correct[real]),
            validation_coverage=_compute_true_fraction(is_accepted[real]),
            crops_per_second=round(throughputs[precision]),
            synthetic_accuracy=_compute_true_fraction(is_correct[synthetic]),
        )
    is_int8_faster = throughputs["int8"] > _MIN_INT8_SPEEDUP * throughputs["float"]
    is_int8_accurate = accuracies["int8"] >= accuracies["float"] - _MAX_INT8_ACCURACY_DROP
    manifest = structs.replace(
        manifest,
        metrics=structs.replace(manifest.metrics, graphs=graph_metrics),
        precision="int8" if is_int8_faster and is_int8_accurate else "float",
    )
    return replace(archive, manifest=manifest)


def _compute_true_fraction(mask: BoolArray) -> float | None:
    return float(mask.mean()) if len(mask) else None


def _measure_throughputs(
    classifiers: dict[Precision, CascadeClassifier], crops: ByteArray
) -> dict[Precision, float]:
    """Return crops per second on one core: the best of several interleaved rounds."""
    chunk = crops[np.linspace(0, len(crops) - 1, CHUNK_SIZE, dtype=int)]
    throughputs = dict.fromkeys(classifiers, 0.0)
    for _ in range(_TIMING_ROUNDS):
        for precision, classifier in classifiers.items():
            start_time_s = time.perf_counter()
            classifier(chunk)
            duration_s = time.perf_counter() - start_time_s
            throughputs[precision] = max(throughputs[precision], CHUNK_SIZE / duration_s)
    return throughputs


def verify_saved_model(path: Path, model: CalibratedModel, crops: ByteArray, threads: int) -> None:
    """Check that the file at `path` gives the same probabilities for `crops` as `model`.

    Raises:
        SigntreeError: The probabilities differ.
    """
    saved_probabilities = create_classifier(read_model(path), threads, "float").probabilities(crops)
    errors = np.abs(saved_probabilities - model(crops)).max(axis=1)
    # A quantile, because rounding can flip the early exit of a crop near a threshold.
    error = float(np.quantile(errors, 0.99))
    if not error < _MAX_EXPORT_PROBABILITY_ERROR:
        raise SigntreeError(
            "the saved model",
            f"differs from the trained network by {error:.3f} in probability",
            "Report this with your ONNX Runtime version; the checkpoint is kept",
        )
