"""Greedy modularity clustering (Clauset, Newman and Moore, 2004)."""

from __future__ import annotations

import numpy as np

from signtree.core.arrays import FloatArray, IntArray


def detect_communities(affinity: FloatArray) -> IntArray:
    """Cluster items by merging the best pair of clusters until no merge raises the modularity.

    Args:
        affinity: Symmetric non-negative matrix, shape (item_count, item_count).

    Returns:
        A cluster label for each item. The labels are not consecutive.
    """
    gains = _compute_modularity_matrix(affinity)
    np.fill_diagonal(gains, -np.inf)
    cluster_labels = np.arange(len(affinity))
    for _ in range(len(affinity) - 1):
        target, source = np.unravel_index(gains.argmax(), gains.shape)
        if gains[target, source] <= 0:
            break
        gains[target] += gains[source]
        gains[:, target] = gains[target]
        gains[source] = -np.inf
        gains[:, source] = -np.inf
        cluster_labels[cluster_labels == source] = target
    return cluster_labels


def compute_modularity(affinity: FloatArray, cluster_labels: IntArray) -> float:
    """Measure how much more affinity lies within clusters than in a random graph.

    Args:
        affinity: Symmetric non-negative matrix, shape (item_count, item_count).
        cluster_labels: A cluster label for each item.

    Returns:
        The modularity: 0 for a single cluster, and at most 1.
    """
    same_cluster = cluster_labels[:, None] == cluster_labels
    return float(_compute_modularity_matrix(affinity)[same_cluster].sum())


def _compute_modularity_matrix(affinity: FloatArray) -> FloatArray:
    observed = affinity / affinity.sum()
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0))
    return np.asarray(observed - expected)
