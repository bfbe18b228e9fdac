"""Exports the computation that inference runs as one ONNX graph."""

from __future__ import annotations

from signtree.core.extras import require_extra
from signtree.inference.cascade import MIN_FIRST_PASS_PROBABILITY, CascadeClassifier
from signtree.inference.experts import EPSILON
from signtree.models.archive import ModelArchive
from signtree.models.manifest import Precision


def export_model_graph(archive: ModelArchive, precision: Precision | None) -> bytes:
    """Return the content of an `.onnx` file for a model of any task.

    A classifier's prototypes, first pass and experts are fused into it, and its labels are in the
    metadata.
    """
    entry = archive.get_graph(precision)
    if archive.manifest.task != "classify":
        return archive.members[entry.member]
    require_extra("tools", "export")
    from signtree.models.onnx.fusion import fuse_experts, fuse_first_pass
    from signtree.models.onnx.metadata import set_classifier_metadata
    from signtree.models.onnx.parsing import parse_graph
    from signtree.models.onnx.prototype_head import append_prototype_head

    # Loading the cascade rejects the same archives that `classify` rejects.
    cascade = CascadeClassifier(archive, precision, threads=1)
    model = parse_graph(archive, entry)
    if cascade.head:
        append_prototype_head(model, cascade.head.prototypes)
    if ensemble := cascade.ensemble:
        expert_entries = archive.get_expert_graphs(entry.precision)
        fuse_experts(
            model,
            {index: parse_graph(archive, expert) for index, expert in expert_entries.items()},
            ensemble.membership,
            min_weight=ensemble.min_weight,
            early_exit_threshold=ensemble.early_exit_threshold,
            epsilon=EPSILON,
        )
    if first_pass := archive.get_first_pass_graph(entry.precision):
        first_pass_model = parse_graph(archive, first_pass)
        if cascade.head:
            append_prototype_head(first_pass_model, cascade.head.prototypes)
        model = fuse_first_pass(
            model,
            first_pass_model,
            early_exit_threshold=cascade.early_exit_threshold,
            weight=cascade.first_pass_weight,
            min_probability=MIN_FIRST_PASS_PROBABILITY,
        )
    set_classifier_metadata(model, archive.manifest, entry)
    return bytes(model.SerializeToString())
