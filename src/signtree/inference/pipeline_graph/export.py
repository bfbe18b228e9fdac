"""Composes the stages into one graph from a frame to its detections."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np
import onnx
import onnx.version_converter
from numpy.typing import NDArray

from signtree.inference.export import export_model_graph
from signtree.inference.factory import create_classifier
from signtree.inference.pipeline import DetectionPipeline
from signtree.inference.pipeline_graph.backing_boards import add_inner_boxes, add_row_selection
from signtree.inference.pipeline_graph.crops import add_crops
from signtree.inference.pipeline_graph.plates import add_column_mask, add_plate_removal
from signtree.inference.pipeline_graph.proposals import add_candidates, add_weighted_nms
from signtree.inference.pipeline_graph.refinement import add_refinement
from signtree.inference.pipeline_graph.scoring import (
    add_keep_mask,
    add_sign_scores,
    add_size_factors,
)
from signtree.inference.pipeline_graph.values import add_readings, add_reconciliation
from signtree.inference.plates.attachment import MIN_PROPOSAL_SCORE
from signtree.inference.session import Session
from signtree.inference.values.reader import MIN_KNOWN_PROBABILITY, MIN_NUMERIC_PROBABILITY
from signtree.models.archive import ModelArchive, read_model
from signtree.models.manifest import INPUT_NAME, Precision
from signtree.models.onnx.builder import OPSET_VERSION
from signtree.models.onnx.expressions import ExpressionGraph, Tensor, get_opset_version
from signtree.models.onnx.parsing import parse_graph
from signtree.models.registry import DEFAULT_READER
from signtree.taxonomy.classes import OUTLIERS

# The outputs for a frame without signs, which also define their names, dtypes and shapes.
_EMPTY_OUTPUTS: dict[str, NDArray[Any]] = {
    "boxes": np.empty((0, 4), np.float32),
    "scores": np.empty(0, np.float32),
    "class_indices": np.empty(0, np.int64),
    "confidences": np.empty(0, np.float32),
    "values": np.empty(0, np.float32),
}
_CROP_METADATA_KEYS = ("input_size", "outliers", "resize")


def export_pipeline_graph(
    archive: ModelArchive, finder: ModelArchive, precision: Precision | None, min_score: float
) -> bytes:
    """Return the content of an `.onnx` file that computes what `detect` does for one frame.

    Args:
        archive: The classifier's model file.
        finder: The proposal detector's model file.
        precision: The precision of all networks, or None for each one's default.
        min_score: The minimum detection score.
    """
    finder_entry = finder.get_graph(precision)
    # Loading rejects the same graphs that `detect` rejects.
    Session(finder.members[finder_entry.member], finder.path)
    detector = create_classifier(archive, 1, precision).detector
    classifier = onnx.load_model_from_string(export_model_graph(archive, precision))
    # Only a wrapped network can have another opset than signtree's own graphs.
    if get_opset_version(classifier) < OPSET_VERSION:
        classifier = onnx.version_converter.convert_version(classifier, OPSET_VERSION)

    graph = ExpressionGraph(classifier)
    frame = graph.add_input(INPUT_NAME, np.uint8, [1, "height", "width", 3])
    finder_graph = parse_graph(finder, finder_entry)
    calibration = finder.manifest.calibration
    boxes, scores = add_candidates(frame, finder_graph, calibration.threshold)
    no_proposals = (_EMPTY_OUTPUTS["boxes"], _EMPTY_OUTPUTS["scores"])
    # The networks and some reductions fail on empty tensors.
    boxes, scores = graph.add_if(
        (scores >= min_score).reduce_any(),
        lambda: _add_selection(
            *add_weighted_nms(boxes, scores, min(min_score, MIN_PROPOSAL_SCORE)), min_score
        ),
        *no_proposals,
    )
    boxes, scores = graph.add_if(
        boxes.get_size(0) > 0,
        lambda: _add_selection(
            *add_refinement(frame, boxes, scores, finder_graph, calibration), min_score
        ),
        *no_proposals,
    )

    def detect_signs() -> list[Tensor]:
        input_size = detector.preprocessor.size
        rows = _add_classification(
            frame, boxes, classifier, input_size, finder_graph, calibration.refinement_side_px
        )
        return _add_detections(scores * add_size_factors(boxes), *rows, detector, min_score)

    outputs = graph.add_if(boxes.get_size(0) > 0, detect_signs, *_EMPTY_OUTPUTS.values())
    for (name, empty), output in zip(_EMPTY_OUTPUTS.items(), outputs, strict=True):
        graph.add_output(name, output, empty.dtype, ["count", *empty.shape[1:]])
    _set_metadata(graph.model, classifier, min_score)
    return bytes(graph.model.SerializeToString())


def _add_selection(boxes: Tensor, scores: Tensor, min_score: float) -> list[Tensor]:
    """Return the proposals that reach `min_score`, and the weaker ones below them."""
    ramped_scores = scores * add_size_factors(boxes)
    keep_mask = ramped_scores >= min_score
    is_below = (add_column_mask(boxes) & keep_mask.insert_axis(1)).reduce_any(0)
    indices = (keep_mask | (is_below & (ramped_scores >= MIN_PROPOSAL_SCORE))).find_nonzero()
    return [boxes.gather_slices(indices), scores.gather_slices(indices)]


def _add_classification(
    frame: Tensor,
    boxes: Tensor,
    classifier: onnx.ModelProto,
    input_size: int,
    finder: onnx.ModelProto,
    refinement_side_px: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the final boxes, their crops, and their class and outlier probabilities."""
    has_sign = None
    if refinement_side_px:
        boxes, has_sign = add_inner_boxes(frame, boxes, finder, refinement_side_px)
    crops = add_crops(frame, boxes, input_size)
    class_probabilities, outliers = frame.graph.inline_model(classifier, crops)
    if has_sign is not None:
        rows = add_row_selection(has_sign, class_probabilities, outliers)
        boxes, crops, class_probabilities, outliers = (
            each.gather_slices(rows) for each in (boxes, crops, class_probabilities, outliers)
        )
    return boxes, crops, class_probabilities, outliers


def _add_detections(
    proposal_scores: Tensor,
    boxes: Tensor,
    crops: Tensor,
    class_probabilities: Tensor,
    outliers: Tensor,
    detector: DetectionPipeline,
    min_score: float,
) -> list[Tensor]:
    """Return the graph's outputs for one or more classified proposals."""
    probabilities = boxes.graph.concatenate_tensors([class_probabilities, outliers], 1)
    scores = proposal_scores * add_sign_scores(probabilities)
    keep_mask = add_keep_mask(boxes, scores, probabilities, min_score)
    plate_indices = detector.plate_matcher.plate_indices
    keep_mask = add_plate_removal(boxes, proposal_scores, probabilities, keep_mask, plate_indices)
    class_columns = _add_decoding(crops, class_probabilities, outliers, keep_mask, detector)
    order = scores.argsort_descending()
    indices = order.gather_slices(keep_mask.gather_slices(order).find_nonzero())
    return [column.gather_slices(indices) for column in (boxes, scores, *class_columns)]


def _add_decoding(
    crops: Tensor,
    class_probabilities: Tensor,
    outliers: Tensor,
    keep_mask: Tensor,
    detector: DetectionPipeline,
) -> list[Tensor]:
    """Read the numbers of the rows in `keep_mask`; return the classes, confidences and values."""
    reconciler = detector.decoder.reconciler
    numeric_indices = detector.value_reader.numeric_indices
    revised = class_probabilities
    numbers = crops.graph.add_node("Expand", math.nan, keep_mask.apply_operator("Shape"))
    if len(numeric_indices):
        numeric_probabilities = class_probabilities.gather_slices(
            numeric_indices, axis=1
        ).reduce_sum(1)
        known_probabilities = class_probabilities.reduce_sum(1).maximum(MIN_KNOWN_PROBABILITY)
        minimums = MIN_NUMERIC_PROBABILITY * known_probabilities
        read_mask = keep_mask & (numeric_probabilities >= minimums)

        def read_numbers() -> list[Tensor]:
            indices = read_mask.find_nonzero()
            rows = class_probabilities.gather_slices(indices)
            reader = read_model(DEFAULT_READER, "read")
            readings = add_readings(crops.gather_slices(indices), rows, reader, reconciler)
            unknown = outliers.gather_slices(OUTLIERS.index("unknown_sign"), axis=1)
            rows, row_numbers = add_reconciliation(
                rows, unknown.gather_slices(indices), readings, reconciler
            )
            return [revised.replace_rows(indices, rows), numbers.replace_rows(indices, row_numbers)]

        revised, numbers = crops.graph.add_if(
            read_mask.reduce_any(), read_numbers, revised, numbers
        )
    class_indices = revised.find_argmax(1)
    confidences = revised.reduce_max(1)
    # None becomes NaN.
    class_values = np.array([sign_class.value for sign_class in reconciler.classes], float)
    values = numbers.apply_operator("IsNaN").select_values(
        class_indices.look_up(class_values), numbers
    )
    has_label = confidences >= float(reconciler.threshold)
    return [class_indices, confidences, has_label.select_values(values, math.nan)]


def _set_metadata(model: onnx.ModelProto, classifier: onnx.ModelProto, min_score: float) -> None:
    metadata = {
        entry.key: entry.value
        for entry in classifier.metadata_props
        if entry.key not in _CROP_METADATA_KEYS
    }
    metadata["input"] = "RGB, uint8 from 0 to 255, shape (1, height, width, 3); any size"
    # For programs without a JSON parser.
    names = json.loads(metadata["names"])
    metadata["name_lines"] = "".join(" ".join(name.splitlines()) + "\n" for name in names)
    metadata["min_score"] = str(min_score)
    onnx.helper.set_model_props(model, metadata)
