"""`inference.values` as graph nodes: the reader, and its revision of the class probabilities."""

from __future__ import annotations

import math

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.inference.pipeline_graph.crops import add_resize
from signtree.inference.values import encoding, reconciliation
from signtree.inference.values.encoding import DIGIT_COUNT, PRINTED_UNITS, UNIT_ROW
from signtree.inference.values.reader import (
    CONFIRMATION_PROBABILITY,
    SINGLE_VIEW_CONFIDENCE,
    ZOOM_MARGINS,
)
from signtree.inference.values.reconciliation import EPSILON, MIN_CLASS_CONFIDENCE, ValueReconciler
from signtree.models.archive import ModelArchive
from signtree.models.onnx.expressions import Tensor
from signtree.models.onnx.parsing import parse_graph

_METERS_BY_UNIT = {"m": 1.0, "km": 1000.0, "ft": 0.3048}


def add_readings(
    crops: Tensor, class_probabilities: Tensor, reader: ModelArchive, reconciler: ValueReconciler
) -> Tensor:
    """Mirrors `ValueReader.read_crops` for one or more crops, all of which need reading."""
    graph = crops.graph
    main = reader.get_graph()
    first_pass = reader.get_first_pass_graph(main.precision) or main
    inputs = add_resize(crops, main.input_size)
    (readings,) = graph.inline_model(parse_graph(reader, first_pass), inputs)
    top_classes = class_probabilities.find_argmax(1)
    likelihoods = _add_likelihoods(readings, top_classes.look_up(reconciler.targets))
    is_unsure = class_probabilities.reduce_max(1) < MIN_CLASS_CONFIDENCE
    is_open = ~top_classes.look_up(reconciler.has_value) | (likelihoods < CONFIRMATION_PROBABILITY)
    is_open |= is_unsure

    def run_main_network() -> list[Tensor]:
        indices = is_open.find_nonzero()
        main_inputs = inputs.gather_slices(indices)
        (whole,) = graph.inline_model(parse_graph(reader, main), main_inputs)
        classes = top_classes.gather_slices(indices)
        likelihoods = _add_likelihoods(whole, classes.look_up(reconciler.targets))
        has_value = classes.look_up(reconciler.has_value)
        is_settled = has_value & (likelihoods >= reconciliation.MIN_VALUE_CONFIDENCE)
        is_settled |= ~has_value & (_add_confidences(whole) >= SINGLE_VIEW_CONFIDENCE)
        is_settled &= ~is_unsure.gather_slices(indices)
        means = _add_zoomed_views(main_inputs, whole, reader)
        main_readings = is_settled.insert_axis(1).insert_axis(2).select_values(whole, means)
        return [readings.replace_rows(indices, main_readings)]

    return graph.add_if(is_open.reduce_any(), run_main_network, readings)[0]


def _add_zoomed_views(inputs: Tensor, whole: Tensor, reader: ModelArchive) -> Tensor:
    """Mirrors the function of this name in `values.reader`."""
    main = reader.get_graph()

    def add_speed_mask(readings: Tensor) -> Tensor:
        unit_indices = readings.gather_slices(UNIT_ROW, axis=1).find_argmax(1)
        return unit_indices.equals(reconciliation.SPEED_INDEX).insert_axis(1).insert_axis(2)

    weight_sums = _add_view_weights(whole)
    weighted_sums = whole * weight_sums
    for margin in ZOOM_MARGINS:
        start = round(margin * main.input_size)
        stop = main.input_size - start
        centers = inputs.slice_axis(start, stop, axis=1).slice_axis(start, stop, axis=2)
        (view,) = inputs.graph.inline_model(
            parse_graph(reader, main), add_resize(centers, main.input_size)
        )
        drops_unit = add_speed_mask(view) & ~add_speed_mask(whole)
        weights = drops_unit.select_values(0.0, _add_view_weights(view))
        weighted_sums += view * weights
        weight_sums += weights
    return weighted_sums / weight_sums


def add_reconciliation(
    class_probabilities: Tensor,
    unknown_probabilities: Tensor,
    readings: Tensor,
    reconciler: ValueReconciler,
) -> tuple[Tensor, Tensor]:
    """Mirrors `ValueReconciler.reconcile_rows`.

    Returns:
        The revised class probabilities, and each measured number in the unit of the revised top
        class, or NaN.
    """
    digits = readings.slice_axis(0, DIGIT_COUNT, axis=1).find_argmax(2)
    unit_probabilities = readings.gather_slices(UNIT_ROW, axis=1)
    unit_indices = unit_probabilities.slice_axis(1, len(PRINTED_UNITS)).find_argmax(1) + 1
    targets = readings.graph.concatenate_tensors([digits, unit_indices.insert_axis(1)], 1)
    confidences = _add_likelihoods(readings, targets)
    top_classes = class_probabilities.find_argmax(1)
    printed_unit_sums = (
        class_probabilities * reconciler.needs_printed_unit.astype(float)
    ).reduce_sum(1)
    max_sums = reconciliation.MAX_PRINTED_UNIT_FRACTION * class_probabilities.reduce_sum(1)
    other_units = unit_probabilities.slice_axis(
        reconciliation.SPEED_INDEX + 1, encoding.READING_SHAPE[1]
    ).reduce_sum(1)
    has_other_unit = other_units >= reconciliation.MAX_OTHER_UNIT_PROBABILITY
    expects_unit = printed_unit_sums > max_sums
    lacks_unit = (expects_unit | has_other_unit) & unit_indices.equals(reconciliation.SPEED_INDEX)
    top_targets = top_classes.look_up(reconciler.targets)
    has_value = top_classes.look_up(reconciler.has_value)
    is_confirmed = has_value & targets.equals(top_targets).reduce_all(1)
    is_confident = (confidences >= reconciliation.MIN_VALUE_CONFIDENCE) & ~lacks_unit
    is_confident &= ~has_value | (confidences >= reconciliation.MIN_SELECTING_CONFIDENCE)
    is_reported = has_value & (class_probabilities.reduce_max(1) >= float(reconciler.threshold))
    has_same_digits = digits.equals(top_targets.slice_axis(0, DIGIT_COUNT, axis=1)).reduce_all(1)
    is_overruling = has_value & ~has_same_digits
    is_confident &= ~is_overruling | (confidences >= reconciliation.MIN_OVERRULING_CONFIDENCE)
    is_settled = is_confirmed & is_reported

    revised = class_probabilities
    if reconciler.trusts_abstention:
        unreadable = unit_probabilities.gather_slices(
            PRINTED_UNITS.index(encoding.UNREADABLE), axis=1
        )
        likelihoods = _add_likelihoods(readings, top_targets)
        factors = likelihoods / (reconciliation.VETO_RATIO * confidences.maximum(unreadable))
        is_unsure = class_probabilities.reduce_max(1) < MIN_CLASS_CONFIDENCE
        is_unsupported = likelihoods < reconciliation.MIN_SUPPORTING_LIKELIHOOD
        factors = (is_unsure & is_unsupported).select_values(0.0, factors)
        is_speed = top_targets.gather_slices(UNIT_ROW, axis=1).equals(reconciliation.SPEED_INDEX)
        factors = (is_speed & has_other_unit).select_values(0.0, factors)
        in_family = (
            top_classes.look_up(reconciler.families).insert_axis(1).equals(reconciler.families)
        )
        is_reportable = class_probabilities.reduce_sum(1) >= reconciler.threshold
        is_vetoed = (has_value & is_reportable & ~is_confident).insert_axis(1) & in_family
        revised *= is_vetoed.select_values(
            factors.clip_values(reconciler.residual_factor, 1.0).insert_axis(1), 1.0
        )

    unit_mask = unit_indices.look_up(reconciler.unit_masks)
    family_indices = np.unique(reconciler.families, return_inverse=True)[1]
    unit_families = np.eye(family_indices.max() + 1)[family_indices[reconciler.has_unit]]
    membership = readings.graph.add_constant(unit_families[:, unit_families.any(axis=0)])
    matching = unit_mask.select_values(class_probabilities, 0.0)
    family_sums = matching.gather_slices(np.flatnonzero(reconciler.has_unit), axis=1) @ membership
    min_sums = reconciliation.MIN_FAMILY_FRACTION * family_sums.reduce_sum(1)
    refuted = (family_sums.reduce_max(1) >= min_sums).select_values(
        (1 - reconciliation.UNKNOWN_SIGN_LIKELIHOOD) * unknown_probabilities, 0.0
    )
    posteriors = class_probabilities / (1.0 - refuted.insert_axis(1))
    assigned, kinds = _add_assignment(posteriors, targets, unit_mask, reconciler)
    is_assigned = is_confident & ~is_settled
    revised = is_assigned.insert_axis(1).select_values(assigned, revised)
    is_measured = is_assigned & unit_mask.pick_columns(kinds.find_argmax(1))
    scales = unit_indices.look_up(_compute_unit_scales(reconciler)).pick_columns(
        revised.find_argmax(1)
    )
    return revised, is_measured.select_values(_add_numbers(digits, unit_indices) * scales, math.nan)


def _add_confidences(readings: Tensor) -> Tensor:
    """Mirrors the joint probabilities of `decode_numbers`."""
    digit_probabilities = (
        readings.slice_axis(0, DIGIT_COUNT, axis=1).reduce_max(2).reduce_product(1)
    )
    unit_probabilities = (
        readings.gather_slices(UNIT_ROW, axis=1).slice_axis(1, len(PRINTED_UNITS)).reduce_max(1)
    )
    return digit_probabilities * unit_probabilities


def _add_view_weights(readings: Tensor) -> Tensor:
    """Mirrors `compute_view_weights`, in shape (count, 1, 1)."""
    powers = _add_confidences(readings) ** float(encoding.VIEW_WEIGHT_EXPONENT)
    return (powers + encoding.MIN_VIEW_WEIGHT).insert_axis(1).insert_axis(2)


def _add_likelihoods(readings: Tensor, targets: Tensor) -> Tensor:
    return readings.pick_columns(targets).reduce_product(1)


def _add_assignment(
    class_probabilities: Tensor, targets: Tensor, unit_mask: Tensor, reconciler: ValueReconciler
) -> tuple[Tensor, Tensor]:
    """Mirrors `ValueReconciler._assign_number`: returns the revised rows, and their kinds."""
    graph = targets.graph
    has_unit = graph.add_constant(reconciler.has_unit)
    totals = class_probabilities.reduce_sum(1, keepdims=True)
    kinds = (has_unit & ~unit_mask).select_values(0.0, class_probabilities)
    heir_probabilities = unit_mask.select_values(kinds, 0.0).reduce_sum(1, keepdims=True)
    inherited = kinds * (1.0 + (totals - kinds.reduce_sum(1, keepdims=True)) / heir_probabilities)
    inherits = unit_mask & (heir_probabilities >= reconciliation.MIN_HEIR_FRACTION * totals)
    kinds = inherits.select_values(inherited, kinds)

    # The classes without a unit share one family, whose sums are unused.
    families = np.where(reconciler.has_unit, reconciler.families, -1)
    unique_families, family_indices = np.unique(families, return_inverse=True)
    membership = graph.add_constant(np.eye(len(unique_families))[family_indices])

    def add_family_sums(values: Tensor) -> Tensor:
        return (values @ membership).gather_slices(family_indices, axis=1)

    has_same_number = targets.insert_axis(1).equals(reconciler.targets).reduce_all(2)
    weights = (unit_mask & (has_same_number | ~reconciler.has_value)).select_values(
        kinds + EPSILON, 0.0
    )
    fractions = weights / add_family_sums(weights).maximum(EPSILON)
    assigned = has_unit.select_values(add_family_sums(kinds) * fractions, kinds).clip_values(
        0.0, 1.0
    )
    unassigned_fractions = 1.0 - assigned.reduce_sum(1, keepdims=True) / totals
    residuals = reconciler.residual_factor * unassigned_fractions * class_probabilities
    return assigned.maximum(residuals), kinds


def _add_numbers(digits: Tensor, unit_indices: Tensor) -> Tensor:
    """Return the printed numbers. For feet, the two decimal positions hold the inches."""
    hundredths = (
        digits.cast_dtype(np.float32) * encoding.POSITION_WEIGHTS.astype(float)
    ).reduce_sum(1)
    inches = hundredths.apply_operator("Mod", 100.0, fmod=1)
    feet = (hundredths - inches) / 100.0 + inches / float(reconciliation.INCHES_PER_FOOT)
    return unit_indices.equals(PRINTED_UNITS.index("ft")).select_values(feet, hundredths / 100.0)


def _compute_unit_scales(reconciler: ValueReconciler) -> FloatArray:
    """Return the factor from each printed unit (row) to each class's unit; NaN if it has none."""
    printed_m = np.array([_METERS_BY_UNIT.get(unit, 1.0) for unit in PRINTED_UNITS])
    class_m = np.array([_METERS_BY_UNIT.get(each.unit or "", 1.0) for each in reconciler.classes])
    return np.where(reconciler.unit_masks, printed_m[:, None] / class_m, np.nan)
