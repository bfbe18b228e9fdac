"""Probes an external ONNX classifier and packages it as a model archive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from signtree.core.atomic import atomic_write
from signtree.core.errors import SigntreeError
from signtree.inference.session import Session, read_graph_file
from signtree.models.archive import MAX_BYTES, write_model
from signtree.models.manifest import Calibration, GraphEntry, Manifest, Metrics, TrainingRecord
from signtree.models.onnx.wrapper import build_wrapper_graph, resolve_input_size
from signtree.taxonomy.classes import SignClass
from signtree.taxonomy.tree import Group

_PROBE_BATCH_SIZE = 3


@dataclass(frozen=True)
class WrappedGraph:
    """A serialized graph with signtree's input and outputs around an external classifier."""

    content: bytes
    input_size: int
    class_count: int


def wrap_external_graph(
    path: Path, requested_size: int | None, mean: Sequence[float], deviation: Sequence[float]
) -> WrappedGraph:
    """Wrap the classifier at `path`. A test run shows its class count and if it returns logits."""
    try:
        external = onnx.load_model_from_string(read_graph_file(path, MAX_BYTES // 2))
    except DecodeError as error:
        raise SigntreeError(path, "is not an ONNX file", "Export it again") from error
    session = Session(_serialize_for_probe(external), path)
    input_size = resolve_input_size(external, requested_size, path)
    probe_shape = (_PROBE_BATCH_SIZE, 3, input_size, input_size)
    scores = session(np.random.default_rng(0).normal(size=probe_shape).astype(np.float32))[0]
    if scores.shape[:-1] != (_PROBE_BATCH_SIZE,) or scores.dtype != np.float32:
        problem = f"returns {scores.dtype} of shape {scores.shape} for an input of {probe_shape}"
        raise SigntreeError(path, problem, "Give a classifier with one float32 row per image")
    class_count = scores.shape[1]
    wrapper = build_wrapper_graph(
        external,
        input_size=input_size,
        class_count=class_count,
        mean=mean,
        deviation=deviation,
        returns_logits=scores.min() < 0 or not np.allclose(scores.sum(axis=1), 1, atol=0.01),
    )
    return WrappedGraph(wrapper, input_size, class_count)


def write_wrapped_model(
    path: Path, graph: WrappedGraph, classes: tuple[SignClass, ...], threshold: float
) -> None:
    """Write `graph` as a model archive without a recipe or trainable weights."""
    entry = GraphEntry("classifier.float.onnx", "classifier", "float", graph.input_size, None)
    manifest = Manifest(
        classes=classes,
        tree=(Group("all signs", tuple(sign_class.id for sign_class in classes)),),
        graphs=(entry,),
        precision="float",
        calibration=Calibration(temperature=1, threshold=threshold, sure=1),
        training=TrainingRecord(
            recipe={}, init=None, seed=0, data_fingerprint="", data={}, epochs=0, seconds=0
        ),
        metrics=Metrics(parameters=0, multiply_adds=0, graphs={}, history=()),
    )
    with atomic_write(path) as temporary_path:
        write_model(temporary_path, manifest, {entry.member: graph.content})


def _serialize_for_probe(external: onnx.ModelProto) -> bytes:
    """Drop the metadata and prefix the names, as wrapping does.

    `Session` would take a name or metadata key "location" for a reference to external data.
    """
    renamed = onnx.compose.add_prefix(external, "probe.")
    del renamed.metadata_props[:]
    return bytes(renamed.SerializeToString())
