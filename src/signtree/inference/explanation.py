"""Explains a prediction by the output of each cascade stage and a class activation map."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from signtree.core.arrays import FloatArray
from signtree.inference.cascade import CascadeTrace
from signtree.inference.classifier import Classifier
from signtree.inference.decoding import Prediction
from signtree.inference.factory import create_classifier
from signtree.models.archive import ModelArchive

_OUTLIER_NAMES = ("(not a sign)", "(unknown sign)")
_TOP_COUNT = 3


@dataclass(frozen=True)
class Stage:
    """The output of one stage of the classifier.

    Attributes:
        title: The name of the stage.
        top: The names and probabilities of its three most probable outputs.
    """

    title: str
    top: tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class Explanation:
    """The result of `explain`.

    Attributes:
        prediction: The prediction, as `Classifier.classify` gives it.
        stages: For each stage of the classifier, its `title` and its three `top` outputs.
        activation: The top class's activation map, or None for a wrapped model or a network that
            ends in hidden dense layers.
    """

    prediction: Prediction
    stages: tuple[Stage, ...]
    activation: FloatArray | None


def explain_crop(archive: ModelArchive, image: Image.Image, path: str | None) -> Explanation:
    """Classify `image`, which was read from `path`, and collect the intermediate results."""
    from signtree.inference.activation_map import compute_activation_map

    classifier = create_classifier(archive)
    crop = classifier.preprocessor(image)
    trace = classifier.cascade.trace_crop(crop)
    readings = classifier.detector.value_reader.read_crops(crop[None], trace.final[None])
    (prediction,) = classifier.decoder([path], trace.final[None], _TOP_COUNT, readings=readings)
    class_index = int(trace.final[: len(classifier.classes)].argmax())
    activation = compute_activation_map(archive, crop, class_index)
    return Explanation(prediction, tuple(_iter_stages(classifier, trace)), activation)


def _iter_stages(classifier: Classifier, trace: CascadeTrace) -> Iterator[Stage]:
    tree = classifier.tree
    names = [*(sign_class.name for sign_class in classifier.classes), *_OUTLIER_NAMES]
    if trace.first_pass is not None:
        outcome = "its answer stands" if trace.exits_early else "not sure enough"
        yield _build_stage(f"first pass ({outcome})", names, trace.first_pass)
    yield _build_stage("flat classifier", names, trace.flat)
    if len(tree) > 1:
        yield _build_stage("groups", [group.name for group in tree], trace.group_probabilities)
    for expert in trace.experts:
        title = f"expert: {tree[expert.group_index].name}"
        if not expert.is_used:
            title += " (not needed for this crop)"
        class_names = [names[index] for index in expert.class_indices]
        yield _build_stage(title, class_names, expert.probabilities)
    is_blended = trace.first_pass is not None and classifier.cascade.first_pass_weight > 0
    if trace.experts or is_blended:
        yield _build_stage("final answer", names, trace.final)


def _build_stage(title: str, names: Sequence[str], probabilities: FloatArray) -> Stage:
    top_indices = np.argsort(-probabilities)[:_TOP_COUNT]
    return Stage(title, tuple((names[index], float(probabilities[index])) for index in top_indices))
