"""Combines a flat classifier with per-group experts by probabilistic averaging (HD-CNN)."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray, IntArray

# Maps shared features to probabilities over the classes of one group.
Expert = Callable[[FloatArray], FloatArray]
EPSILON = 1e-12


class ExpertOutput(NamedTuple):
    """One expert's probabilities for one crop, and whether the final result uses them."""

    group_index: int
    class_indices: IntArray
    probabilities: FloatArray
    is_used: bool


def remap_expert_labels(class_mask: BoolArray, labels: IntArray) -> tuple[IntArray, IntArray]:
    """Return the indices of the labels in `class_mask`, and their expert output indices."""
    sample_indices = np.flatnonzero(class_mask[labels])
    output_index_by_class = np.cumsum(class_mask) - 1
    return sample_indices, output_index_by_class[labels[sample_indices]]


@dataclass(frozen=True)
class ExpertEnsemble:
    """The experts of a hierarchical model.

    The methods take the flat classifier's class probabilities, shape (crop_count, class_count).

    Attributes:
        membership: Shape (group_count, class_count), including the overlapping classes.
        experts: The experts by group index. A group may have none.
        early_exit_threshold: The flat classifier's confidence above which no expert runs.
    """

    membership: BoolArray
    experts: Mapping[int, Expert]
    early_exit_threshold: float

    @property
    def min_weight(self) -> float:
        """The group weight below which its expert does not run (Yan et al., 2015)."""
        return 1 / (6 * len(self.membership))

    def compute_group_weights(self, probabilities: FloatArray) -> FloatArray:
        """Return each group's normalized probability mass, shape (crop_count, group_count)."""
        masses = probabilities @ self.membership.T
        return np.asarray(masses / (masses.sum(axis=1, keepdims=True) + EPSILON))

    def select_experts(self, probabilities: FloatArray) -> BoolArray:
        """Return which experts each crop needs, shape (crop_count, group_count)."""
        is_uncertain = probabilities.max(axis=1, keepdims=True) <= self.early_exit_threshold
        has_weight = self.compute_group_weights(probabilities) >= self.min_weight
        return np.asarray(is_uncertain & has_weight)

    def run_all_experts(
        self, probabilities: FloatArray, features: FloatArray
    ) -> list[ExpertOutput]:
        """Run every expert on one crop. The arguments have no batch dimension."""
        selection = self.select_experts(probabilities[None])[0]
        return [
            ExpertOutput(
                group_index=index,
                class_indices=np.flatnonzero(self.membership[index]),
                probabilities=expert(features[None])[0],
                is_used=bool(selection[index]),
            )
            for index, expert in self.experts.items()
        ]

    def combine_probabilities(self, probabilities: FloatArray, features: FloatArray) -> FloatArray:
        """Return the experts' probabilities averaged by group weight, in the input's shape.

        For an expert that does not run, the flat probabilities within its group are used. Each
        row's sum is preserved, and with it the probability of the outliers.
        """
        uncertain_indices = np.flatnonzero(probabilities.max(axis=1) <= self.early_exit_threshold)
        if not len(uncertain_indices):
            return probabilities
        flat = probabilities[uncertain_indices]
        weights = self.compute_group_weights(flat)
        selection = self.select_experts(flat)
        average = np.zeros_like(flat)
        for group_index, class_mask in enumerate(self.membership):
            within_group = flat[:, class_mask]
            conditional = within_group / (within_group.sum(axis=1, keepdims=True) + EPSILON)
            crop_mask = selection[:, group_index]
            if group_index in self.experts and crop_mask.any():
                expert = self.experts[group_index]
                conditional[crop_mask] = expert(features[uncertain_indices[crop_mask]])
            average[:, class_mask] += weights[:, group_index, None] * conditional
        combined = probabilities.copy()
        combined[uncertain_indices] = average * flat.sum(axis=1, keepdims=True)
        return combined
