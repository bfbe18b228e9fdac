"""Temperature scaling, the rejection threshold, and expected calibration error."""

from __future__ import annotations

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray, IntArray

# Below 0.5 a prediction is more likely wrong than correct. The upper limit exists because a few
# dozen validation signs may all be easy, while crops from other cameras are not.
THRESHOLD_RANGE = (0.5, 0.7)
_CONFIDENCE_BIN_COUNT = 15


def log_softmax(logits: FloatArray) -> FloatArray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def softmax(logits: FloatArray) -> FloatArray:
    return np.exp(log_softmax(logits))


def fit_temperature(logits: FloatArray, labels: IntArray) -> float:
    """Return the divisor of `logits`, shape (sample_count, output_count), with the lowest NLL.

    The labels are smoothed as in Platt scaling, because a validation set without errors would
    otherwise drive every confidence to 1.
    """
    smoothing = 1 / (len(labels) + 2)

    def compute_loss(temperature: float) -> float:
        log_probabilities = log_softmax(logits / temperature)
        label_term = log_probabilities[np.arange(len(labels)), labels].mean()
        return -float((1 - smoothing) * label_term + smoothing * log_probabilities.mean())

    return float(min(np.geomspace(0.2, 5, 81).tolist(), key=compute_loss))


def choose_threshold(confidences: FloatArray, coverage: float) -> float:
    """Return the confidence that a fraction `coverage` reaches, clipped to `THRESHOLD_RANGE`."""
    return float(np.clip(float(np.quantile(confidences, 1 - coverage)), *THRESHOLD_RANGE))


def compute_calibration_error(confidences: FloatArray, correct_mask: BoolArray) -> float:
    """Return the expected calibration error (ECE) over 15 equal-width bins."""
    gaps = np.bincount(assign_confidence_bins(confidences), weights=confidences - correct_mask)
    return float(np.abs(gaps).sum() / len(correct_mask))


def assign_confidence_bins(confidences: FloatArray) -> IntArray:
    bin_indices = (confidences * _CONFIDENCE_BIN_COUNT).astype(int)
    return np.asarray(np.minimum(bin_indices, _CONFIDENCE_BIN_COUNT - 1))
