"""Fitting one more output to the linear head of a frozen network."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

# The total loss weights of the positives and of the synthetic negatives. The replay memory's is 1.
_POSITIVE_WEIGHT = 0.045
_NEGATIVE_WEIGHT = 0.02
# Penalties on the weight vector's norm, and on the new logit's variance within known classes.
_L2_PENALTY = 1e-5
_VARIANCE_PENALTY = 3e-3
# The maximum fraction of the known signs in the replay memory that the new output may win. A
# duplicate of a known class therefore gets a low recall, by which it is detected.
_MAX_FORGETTING_RATE = 0.001


@dataclass(frozen=True)
class LinearHead:
    """A network's last layer. Its first `class_count` outputs are classes, the rest outliers."""

    weight: Tensor
    bias: Tensor
    class_count: int
    temperature: float

    def __call__(self, features: Tensor) -> Tensor:
        """Return the calibrated logits."""
        return functional.linear(features, self.weight, self.bias) / self.temperature

    def append_class(self, positives: Tensor, memory: Tensor, negatives: Tensor) -> LinearHead:
        """Return the head with one more class. The existing outputs are unchanged.

        Args:
            positives: Features of the new class.
            memory: Features of the original training data, from the replay memory.
            negatives: Features of unknown signs that resemble the new class.
        """
        weight, bias = self._fit_output(positives, memory, negatives)
        bias -= self._compute_bias_correction(memory, memory @ weight + bias)
        return LinearHead(
            self._insert_output(self.weight, weight),
            self._insert_output(self.bias, bias),
            self.class_count + 1,
            self.temperature,
        )

    def _fit_output(
        self, positives: Tensor, memory: Tensor, negatives: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the weight and bias from a logistic regression against the existing outputs."""
        subsets = [(positives, _POSITIVE_WEIGHT), (memory, 1.0), (negatives, _NEGATIVE_WEIGHT)]
        features = torch.cat([subset for subset, _ in subsets])
        sample_weights = torch.cat(
            [torch.full([len(subset)], weight / max(len(subset), 1)) for subset, weight in subsets]
        )
        competing_logits = self(features).logsumexp(dim=1)
        targets = (torch.arange(len(features)) < len(positives)).float()
        # The features are standardized, so that the same penalties suit every network family.
        mean = features.mean(dim=0)
        std = features.std() + 1e-6
        inputs = torch.cat([(features - mean) / std, torch.ones(len(features), 1)], dim=1)
        covariance = self._compute_within_class_covariance(memory) / std**2
        coefficients = torch.zeros(inputs.shape[1], requires_grad=True)
        optimizer = torch.optim.LBFGS([coefficients], max_iter=200, line_search_fn="strong_wolfe")

        def compute_loss() -> Tensor:
            optimizer.zero_grad()
            cross_entropy = functional.binary_cross_entropy_with_logits(
                inputs @ coefficients - competing_logits, targets, sample_weights, reduction="sum"
            )
            weight = coefficients[:-1]
            variance_penalty = _VARIANCE_PENALTY * weight @ covariance @ weight
            penalty = variance_penalty + _L2_PENALTY * weight @ weight
            loss = (cross_entropy + penalty) / _POSITIVE_WEIGHT
            loss.backward()
            return loss

        optimizer.step(compute_loss)
        weight = coefficients.detach()[:-1] / std
        return weight, coefficients.detach()[-1] - mean @ weight

    def _compute_within_class_covariance(self, memory: Tensor) -> Tensor:
        """Return the covariance of nuisance factors such as lighting and blur, by pseudo-label."""
        one_hot = functional.one_hot(self(memory).argmax(dim=1), len(self.bias)).float()
        class_means = one_hot.T @ memory / one_hot.sum(dim=0).clamp(min=1)[:, None]
        residuals = memory - one_hot @ class_means
        return residuals.T @ residuals / max(len(residuals), 1)

    def _compute_bias_correction(self, memory: Tensor, new_logits: Tensor) -> float:
        """Return how far the new logit must drop to meet `_MAX_FORGETTING_RATE`."""
        old_logits = self(memory)
        is_known_sign = old_logits.softmax(dim=1)[:, : self.class_count].amax(dim=1) > 0.5
        margins = (new_logits - old_logits.amax(dim=1))[is_known_sign]
        if not len(margins):
            return 0.0
        return max(0.0, float(margins.quantile(1 - _MAX_FORGETTING_RATE)))

    def _insert_output(self, parameter: Tensor, calibrated_row: Tensor) -> Tensor:
        """Insert a row between the classes and the outliers."""
        row = calibrated_row[None] * self.temperature
        return torch.cat([parameter[: self.class_count], row, parameter[self.class_count :]])
