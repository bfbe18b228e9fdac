"""Fuses a cascade's graphs into one."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from onnx import ModelProto

from signtree.core.arrays import BoolArray
from signtree.models.manifest import FEATURES_NAME, INPUT_NAME, OUTPUT_NAMES
from signtree.models.onnx.builder import GraphBuilder
from signtree.models.onnx.expressions import ExpressionGraph, Tensor


def fuse_experts(
    model: ModelProto,
    experts: Mapping[int, ModelProto],
    membership: BoolArray,
    *,
    min_weight: float,
    early_exit_threshold: float,
    epsilon: float,
) -> None:
    """Extend `model` in place with the computation of `ExpertEnsemble.combine_probabilities`.

    Args:
        model: The flat classifier's graph, with the shared features as its third output.
        experts: The expert graphs by group index.
        membership: Shape (group_count, class_count).
        min_weight: The group weight below which an expert is not used.
        early_exit_threshold: The confidence above which the flat classifier's result is final.
        epsilon: Added to each divisor.
    """
    builder = GraphBuilder(model, "join")
    add_node = builder.add_node
    add_constant = builder.add_constant

    def add_row_sum(values: str) -> str:
        return add_node("ReduceSum", values, add_constant([1], np.int64))

    def add_division(dividend: str, divisor: str) -> str:
        return add_node("Div", dividend, add_node("Add", divisor, add_constant(epsilon)))

    flat = builder.detach_output(OUTPUT_NAMES[0])
    total_mass = add_row_sum(add_node("MatMul", flat, add_constant(membership.T)))
    terms = []
    for group_index, class_mask in enumerate(membership):
        masked = add_node("Mul", flat, add_constant(class_mask))
        weight = add_division(add_row_sum(masked), total_mass)
        conditional = add_division(masked, add_row_sum(masked))
        if group_index in experts:
            prefix = f"expert{group_index}."
            (expert_output,) = builder.inline_graph(experts[group_index], prefix, FEATURES_NAME)
            scatter_matrix = add_constant(np.eye(len(class_mask))[class_mask])
            scattered = add_node("MatMul", expert_output, scatter_matrix)
            is_skipped = add_node("Less", weight, add_constant(min_weight))
            conditional = builder.add_select(is_skipped, conditional, scattered)
        terms.append(add_node("Mul", weight, conditional))
    confidence = add_node("ReduceMax", flat, axes=[1])
    exits_early = add_node("Greater", confidence, add_constant(early_exit_threshold))
    combined = add_node("Mul", add_node("Sum", *terms), add_row_sum(flat))
    builder.bind_output(builder.add_select(exits_early, flat, combined), OUTPUT_NAMES[0])
    del model.graph.output[len(OUTPUT_NAMES) :]


def fuse_first_pass(
    model: ModelProto,
    first_pass: ModelProto,
    *,
    early_exit_threshold: float,
    weight: float,
    min_probability: float,
) -> ModelProto:
    """Return a graph that runs `first_pass`, and `model` only on the crops that do not exit.

    `weight` and `min_probability` apply to `first_pass`, as in `blend_probabilities`.
    """
    graph = ExpressionGraph(model)
    graph.model.graph.input.extend(model.graph.input)
    crops = Tensor(graph, INPUT_NAME)
    first_outputs = graph.inline_model(first_pass, crops)
    remaining_mask = ~(first_outputs[0].reduce_max(1) > float(early_exit_threshold))

    def run_main_stages() -> list[Tensor]:
        indices = remaining_mask.find_nonzero()
        main_outputs = graph.inline_model(model, crops.gather_slices(indices))
        if weight:
            products = [
                first.gather_slices(indices).maximum(min_probability) ** weight
                * main ** (1 - weight)
                for first, main in zip(first_outputs, main_outputs, strict=True)
            ]
            totals = graph.concatenate_tensors(products, axis=1).reduce_sum(1, keepdims=True)
            main_outputs = [product / totals for product in products]
        pairs = zip(first_outputs, main_outputs, strict=True)
        return [first.replace_rows(indices, main) for first, main in pairs]

    # The networks fail on an empty batch.
    outputs = graph.add_if(remaining_mask.reduce_any(), run_main_stages, *first_outputs)
    for value_info, output in zip(model.graph.output, outputs, strict=True):
        width = value_info.type.tensor_type.shape.dim[1].dim_value
        graph.add_output(value_info.name, output, np.float32, ["count", width])
    return graph.model
