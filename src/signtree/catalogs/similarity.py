"""How similar a catalog's classes are to the encoder: ambiguous pairs, and groups."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from signtree.core.arrays import FloatArray, IntArray
from signtree.evaluation.calibration import softmax
from signtree.hierarchy.learn import MAX_CLUSTERED_CLASSES, build_single_group, find_tree
from signtree.hierarchy.settings import Grouping
from signtree.inference.prototype_head import PrototypeHead
from signtree.models.prototypes import Prototypes
from signtree.taxonomy.classes import OUTLIERS, SignClass
from signtree.taxonomy.tree import Tree

# Two classes are ambiguous if even a clean image of one gives it less than these odds.
_MIN_ODDS = 4
# The length of a degraded crop's embedding, at which the similar classes get some probability.
_GROUPING_SCALE = 12
# An outlier prototype this similar to a new class's stands for the same sign. Unrelated signs have
# a median cosine of 0.84 in the bundled encoder.
_SAME_SIGN_COSINE = 0.93
_CHUNK_SIZE = 1024


def compute_class_logits(head: PrototypeHead, embeddings: FloatArray) -> FloatArray:
    """Return the logits of the classes only, shape (embedding_count, class_count)."""
    logits = head.compute_logits(embeddings, np.zeros((len(embeddings), len(OUTLIERS)), np.float32))
    return logits[:, : head.prototypes.class_count]


def find_ambiguous_pairs(
    prototypes: Prototypes, embeddings: FloatArray, labels: IntArray
) -> list[tuple[int, int]]:
    """Return the sorted pairs of class indices that the encoder cannot tell apart.

    Args:
        prototypes: The catalog.
        embeddings: The embeddings of clean images.
        labels: Their class indices.
    """
    head = PrototypeHead(prototypes)
    pairs = set()
    for start in range(0, len(labels), _CHUNK_SIZE):
        chunk_labels = labels[start : start + _CHUNK_SIZE]
        logits = compute_class_logits(head, embeddings[start : start + _CHUNK_SIZE])
        margins = np.take_along_axis(logits, chunk_labels[:, None], axis=1) - logits
        for row_index, rival in np.argwhere(margins < math.log(_MIN_ODDS)).tolist():
            label = int(chunk_labels[row_index])
            if label != rival:
                pairs.add((min(label, rival), max(label, rival)))
    return sorted(pairs)


def drop_conflicting_outliers(prototypes: Prototypes, first_new_label: int) -> Prototypes:
    """Drop the outlier prototypes that would reject the classes from `first_new_label` on."""
    is_outlier = prototypes.labels >= prototypes.class_count
    new_vectors = prototypes.vectors[(prototypes.labels >= first_new_label) & ~is_outlier]
    is_similar = (prototypes.vectors @ new_vectors.T > _SAME_SIGN_COSINE).any(axis=1)
    return prototypes.select_mask(~(is_outlier & is_similar))


def compute_class_similarities(prototypes: Prototypes, directions: FloatArray) -> FloatArray:
    """Return the class probabilities of a degraded crop for each unit vector of `directions`."""
    logits = compute_class_logits(PrototypeHead(prototypes), directions * _GROUPING_SCALE)
    return softmax(logits * prototypes.temperature)


def derive_tree(prototypes: Prototypes, classes: Sequence[SignClass]) -> Tree:
    """Cluster the classes by the similarity of their prototypes."""
    if len(classes) > MAX_CLUSTERED_CLASSES:
        return build_single_group(classes)
    _, first_indices = np.unique(prototypes.labels, return_index=True)
    directions = prototypes.vectors[first_indices[: len(classes)]]
    return find_tree(compute_class_similarities(prototypes, directions), classes, Grouping())[0]
