"""Confusion matrices, and the affinities, distances and group overlap derived from them.

Equation numbers are those of Sengar, Rameshan and Ponkumar (2020).
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from signtree.core.arrays import BoolArray, FloatArray, IntArray


def compute_soft_confusion(probabilities: FloatArray, labels: IntArray) -> FloatArray:
    """Average the predicted probabilities within each true class, which balances the classes.

    Args:
        probabilities: Predictions, shape (image_count, class_count).
        labels: The true class index of each image.

    Returns:
        A matrix of shape (class_count, class_count) whose rows sum to 1. A class without
        images gets its row of the identity matrix.
    """
    return accumulate_soft_confusion([(probabilities, labels)], probabilities.shape[1])


def accumulate_soft_confusion(
    chunks: Iterable[tuple[FloatArray, IntArray]], class_count: int
) -> FloatArray:
    """Return `compute_soft_confusion` of (probabilities, labels) chunks, holding one at a time."""
    confusion = np.zeros((class_count, class_count))
    for probabilities, labels in chunks:
        np.add.at(confusion, labels, probabilities)
    confusion += np.diag(confusion.sum(axis=1) == 0)
    return np.asarray(confusion / confusion.sum(axis=1, keepdims=True))


def compute_hard_confusion(probabilities: FloatArray, labels: IntArray) -> FloatArray:
    """Count the top-1 predictions within each true class.

    Args:
        probabilities: Predictions, shape (image_count, class_count).
        labels: The true class index of each image.

    Returns:
        The row-normalized confusion matrix, shape (class_count, class_count).
    """
    one_hot = probabilities == probabilities.max(axis=1, keepdims=True)
    return compute_soft_confusion(one_hot, labels)


def compute_class_affinity(confusion: FloatArray) -> FloatArray:
    """Return the symmetric part of the row-normalized matrix `confusion`."""
    return (confusion + confusion.T) / 2


def compute_class_distances(confusion: FloatArray) -> FloatArray:
    """Return equation 1's matrix: 1 between classes never confused, 0 on the diagonal."""
    distances = 1 - compute_class_affinity(confusion)
    np.fill_diagonal(distances, 0)
    return distances


def add_overlapping_classes(
    confusion: FloatArray, membership: BoolArray, threshold: float
) -> BoolArray:
    """Add each class to the groups that receive much of its probability (equations 4 and 5).

    Args:
        confusion: Soft confusion matrix, shape (class_count, class_count).
        membership: Disjoint groups, shape (group_count, class_count).
        threshold: The minimum mean probability that a group must receive.

    Returns:
        The overlapping membership matrix. Every class stays in its own group.
    """
    likelihoods = membership @ confusion.T
    return np.asarray(membership | (likelihoods >= threshold))
