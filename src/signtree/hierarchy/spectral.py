"""Spectral clustering (Ng, Jordan and Weiss, 2002), and an estimate of the cluster count."""

from __future__ import annotations

import numpy as np

from signtree.core.arrays import FloatArray, IntArray

_MAX_ITERATIONS = 100
_MIN_DIVISOR = 1e-12


def cluster_spectrally(affinity: FloatArray, cluster_count: int) -> IntArray:
    """Run k-means on the L2-normalized rows of the leading eigenvectors.

    Args:
        affinity: Symmetric non-negative matrix, shape (item_count, item_count).
        cluster_count: Number of clusters and of eigenvectors, from 1 to `item_count`.

    Returns:
        A cluster label for each item.
    """
    from sklearn.cluster import KMeans

    embedding = _compute_eigenvectors(affinity)[:, :cluster_count]
    norms = np.linalg.norm(embedding, axis=1, keepdims=True)
    kmeans = KMeans(cluster_count, n_init=20, random_state=0)
    return np.asarray(kmeans.fit_predict(embedding / np.maximum(norms, _MIN_DIVISOR)))


def estimate_cluster_count(
    affinity: FloatArray, max_count: int, sharpness: float, epsilon: float
) -> int:
    """Estimate the number of clusters (Sanguinetti, Laidler and Lawrence, 2005).

    With too few eigenvectors, the clusters that they do not describe lie near the origin.
    Eigenvectors are therefore added until a center initialized there gets no items.

    Args:
        affinity: Symmetric non-negative matrix, shape (item_count, item_count).
        max_count: Upper limit of the result.
        sharpness: Weight of radial distances, and reciprocal weight of transverse ones.
        epsilon: Squared norm up to which a center uses the Euclidean distance instead.

    Returns:
        The number of clusters, from 2 to `max_count`.
    """
    eigenvectors = _compute_eigenvectors(affinity)
    max_count = min(max_count, len(affinity))
    center_indices = _select_initial_centers(eigenvectors[:, :2])
    for cluster_count in range(2, max_count):
        embedding = eigenvectors[:, :cluster_count]
        centers = np.vstack([embedding[center_indices], np.zeros(cluster_count)])
        cluster_labels, centers = _run_elongated_kmeans(embedding, centers, sharpness, epsilon)
        origin_label = len(centers) - 1
        if origin_label not in cluster_labels:
            return cluster_count
        center_distances = np.linalg.norm(embedding[:, None] - centers, axis=2)
        center_indices = center_distances.argmin(axis=0).tolist()
    return max_count


def _compute_eigenvectors(affinity: FloatArray) -> FloatArray:
    """Return the normalized affinity's eigenvectors as columns, by descending eigenvalue."""
    scale = np.maximum(affinity.sum(axis=1), _MIN_DIVISOR) ** -0.5
    _, eigenvectors = np.linalg.eigh(affinity * np.outer(scale, scale))
    return eigenvectors[:, ::-1]


def _select_initial_centers(points: FloatArray) -> list[int]:
    """Return the indices of the 2-D point of largest norm, and of the farthest from its line."""
    first_index = int(np.argmax(np.linalg.norm(points, axis=1)))
    x, y = points[first_index]
    # The smallest dot product would select a point at the origin, which has no direction.
    line_distances = np.abs(points @ [-y, x])
    return [first_index, int(np.argmax(line_distances))]


def _run_elongated_kmeans(
    points: FloatArray, initial_centers: FloatArray, sharpness: float, epsilon: float
) -> tuple[IntArray, FloatArray]:
    """Return cluster labels and centers, for clusters elongated along rays from the origin."""
    centers = initial_centers.copy()
    cluster_labels = np.full(len(points), -1)
    for _ in range(_MAX_ITERATIONS):
        # Every distance here is squared, with shape (point_count, center_count).
        offsets = points[:, None] - centers
        squared_norms = (centers**2).sum(axis=1)
        euclidean = (offsets**2).sum(axis=2)
        radial = (offsets * centers).sum(axis=2) ** 2 / np.maximum(squared_norms, epsilon)
        elongated = (euclidean - radial) / sharpness + sharpness * radial
        nearest = np.where(squared_norms > epsilon, elongated, euclidean).argmin(axis=1)
        if np.array_equal(nearest, cluster_labels):
            break
        cluster_labels = nearest
        for label in np.unique(cluster_labels):
            centers[label] = points[cluster_labels == label].mean(axis=0)
    return cluster_labels, centers
