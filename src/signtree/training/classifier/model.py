"""The trained classifier in PyTorch: the reference that its exported graphs must match."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from signtree.core.arrays import ByteArray, FloatArray
from signtree.inference.cascade import blend_probabilities, can_exit_early
from signtree.training.classifier.calibration import TemperatureScaledNetwork
from signtree.training.experts.stage import ExpertStage


@dataclass(frozen=True)
class CalibratedModel:
    """A cascade of calibrated networks.

    Attributes:
        flat: The main network.
        class_count: The number of known classes, without the outliers.
        experts: Refines the main network's probabilities in a hierarchical model.
        first_pass: A small network that runs before the main one.
        early_exit_threshold: The confidence above which `first_pass`'s prediction is final.
        first_pass_weight: The weight of `first_pass` in any other prediction.
    """

    flat: TemperatureScaledNetwork
    class_count: int
    experts: ExpertStage | None = None
    first_pass: TemperatureScaledNetwork | None = None
    early_exit_threshold: float = 1
    first_pass_weight: float = 0

    def __call__(self, crops: ByteArray) -> FloatArray:
        """Return the class probabilities, shape (crop_count, class_count)."""
        classes = np.s_[:, : self.class_count]
        probabilities = self.flat(crops)
        if self.experts:
            probabilities[classes] = self.experts.refine_probabilities(
                probabilities[classes], crops
            )
        if self.first_pass:
            first = self.first_pass(crops)
            exits_early = can_exit_early(first[classes], self.early_exit_threshold)
            blended = blend_probabilities(first, probabilities, self.first_pass_weight)
            probabilities = np.where(exits_early[:, None], first, blended)
        return probabilities[classes]
