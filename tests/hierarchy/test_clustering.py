import numpy as np
import pytest

from signtree import Grouping, SignClass
from signtree.hierarchy.confusion import (
    add_overlapping_classes,
    compute_class_distances,
    compute_hard_confusion,
)
from signtree.hierarchy.learn import find_tree
from signtree.hierarchy.spectral import cluster_spectrally, estimate_cluster_count
from signtree.taxonomy.tree import check_tree


def make_classes(class_count):
    return [SignClass(str(index), str(index)) for index in range(class_count)]


def make_block_confusion(block_labels, rng, within_block=0.5, between_blocks=0.03):
    """Return a confusion matrix with these error rates within and between the blocks."""
    same_block = block_labels[:, None] == block_labels
    noise = rng.uniform(0.3, 1, same_block.shape)
    components = [
        (within_block, noise * same_block),
        (between_blocks, noise * ~same_block),
        (1 - within_block - between_blocks, np.eye(len(block_labels))),
    ]
    return sum(weight * matrix / matrix.sum(axis=1, keepdims=True) for weight, matrix in components)


def compute_gaussian_affinity(complex_points):
    squared_distances = np.abs(complex_points[:, None] - complex_points) ** 2
    return np.exp(-squared_distances / 0.05)


def convert_groups_to_sets(groups):
    return {frozenset(map(int, group.classes)) for group in groups}


def convert_labels_to_sets(labels):
    return {frozenset(np.flatnonzero(labels == label).tolist()) for label in set(labels)}


@pytest.mark.parametrize("ring_count", [2, 3, 4])
def test_spectral_clustering_counts_and_separates_concentric_rings(ring_count):
    rng = np.random.default_rng(0)
    ring_sizes = 60 * np.arange(1, ring_count + 1)
    ring_labels = np.repeat(np.arange(ring_count), ring_sizes)
    angles = np.concatenate([np.linspace(0, 2 * np.pi, size, False) for size in ring_sizes])
    radii = 1 + ring_labels + rng.normal(0, 0.04, len(ring_labels))
    affinity = compute_gaussian_affinity(radii * np.exp(1j * angles))
    assert estimate_cluster_count(affinity, 15, 0.2, 1e-4) == ring_count
    cluster_labels = cluster_spectrally(affinity, ring_count)
    assert convert_labels_to_sets(cluster_labels) == convert_labels_to_sets(ring_labels)


@pytest.mark.parametrize("seed", range(10))
def test_cluster_count_is_three_on_sanguinettis_circles_with_default_settings(seed):
    noise = np.random.default_rng(seed).normal(0, 0.1, 100)
    directions = np.exp(2j * np.pi * np.arange(100) / 100)
    points = np.concatenate([(radius + noise) * directions for radius in (1, 2, 3)])
    settings = Grouping()
    cluster_count = estimate_cluster_count(
        compute_gaussian_affinity(points),
        settings.most_groups,
        settings.sharpness,
        settings.epsilon,
    )
    assert cluster_count == 3


def test_paper_method_finds_disconnected_blocks():
    block_labels = np.repeat(np.arange(3), [5, 9, 7])
    confusion = make_block_confusion(block_labels, np.random.default_rng(0), between_blocks=0)
    tree, _ = find_tree(confusion, make_classes(21), Grouping(method="paper", depth=1))
    assert convert_groups_to_sets(tree) == convert_labels_to_sets(block_labels)


@pytest.mark.parametrize("seed", range(8))
def test_default_method_finds_connected_blocks(seed):
    rng = np.random.default_rng(seed)
    block_count = int(rng.integers(2, 6))
    block_sizes = rng.integers(5, 12, block_count)
    block_labels = rng.permutation(np.repeat(np.arange(block_count), block_sizes))
    confusion = make_block_confusion(block_labels, rng)
    tree, note = find_tree(confusion, make_classes(len(block_labels)), Grouping())
    assert note is None
    assert not any(group.groups for group in tree)
    assert convert_groups_to_sets(tree) == convert_labels_to_sets(block_labels)


def test_default_method_finds_nested_blocks():
    rng = np.random.default_rng(0)
    fine_labels = np.arange(24) // 4
    coarse_labels = fine_labels // 2
    coarse_confusion = make_block_confusion(coarse_labels, rng, 0.9, 0.01)
    fine_confusion = make_block_confusion(fine_labels, rng, 0.9, 0)
    confusion = 0.45 * coarse_confusion + 0.55 * fine_confusion
    tree, _ = find_tree(confusion, make_classes(24), Grouping())
    subgroups = [subgroup for group in tree for subgroup in group.groups]
    assert convert_groups_to_sets(tree) == convert_labels_to_sets(coarse_labels)
    assert convert_groups_to_sets(subgroups) == convert_labels_to_sets(fine_labels)


@pytest.mark.parametrize("method", ["sturdy", "paper"])
def test_fixed_group_count_spends_no_group_on_a_rarely_confused_class(method):
    block_labels = np.repeat(np.arange(3), [5, 9, 7])
    confusion = make_block_confusion(block_labels, np.random.default_rng(0))
    for index in (0, 5):
        confusion[index] *= 1e-3
        confusion[:, index] *= 1e-3
        confusion[index, index] = 1
    settings = Grouping(method=method, depth=1, group_count=3)
    tree, _ = find_tree(confusion, make_classes(21), settings)
    assert convert_groups_to_sets(tree) == convert_labels_to_sets(block_labels)


@pytest.mark.parametrize(("group_count", "expected"), [(1, 1), (2, 2), (5, 5), (99, 12)])
def test_fixed_group_count_overrides_the_structure_up_to_the_class_count(group_count, expected):
    confusion = make_block_confusion(np.arange(12) // 4, np.random.default_rng(0))
    tree, _ = find_tree(confusion, make_classes(12), Grouping(group_count=group_count))
    assert len(tree) == expected


@pytest.mark.parametrize("method", ["sturdy", "paper"])
@pytest.mark.parametrize(
    ("confusion", "reason"),
    [(np.full((2, 2), 0.5), "too few"), (np.eye(9), "no classes are confused")],
)
def test_indivisible_classes_form_one_group_with_a_note(method, confusion, reason):
    (group,), note = find_tree(confusion, make_classes(len(confusion)), Grouping(method=method))
    assert len(group.classes) == len(confusion)
    assert reason in note


@pytest.mark.parametrize("method", ["sturdy", "paper"])
@pytest.mark.parametrize("group_count", [0, 3])
@pytest.mark.parametrize("class_count", [5, 12, 43, 400])
def test_sparse_confusion_gives_a_valid_tree(method, group_count, class_count):
    rng = np.random.default_rng(class_count)
    error_mask = rng.random((class_count, class_count)) < 1 / class_count
    confusion = np.eye(class_count) + 0.1 * error_mask
    classes = make_classes(class_count)
    settings = Grouping(method=method, depth=3, group_count=group_count)
    tree, _ = find_tree(confusion, classes, settings)
    check_tree(tree, classes, "tree")
    assert sum(len(group.classes) for group in tree) == class_count


def test_confusion_and_distance_matrices_match_a_worked_example():
    probabilities = np.array([[0.9, 0.1, 0], [0.4, 0.6, 0], [0, 1, 0]])
    confusion = compute_hard_confusion(probabilities, np.array([0, 0, 1]))
    assert confusion.tolist() == [[0.5, 0.5, 0], [0, 1, 0], [0, 0, 1]]
    assert compute_class_distances(confusion).tolist() == [[0, 0.75, 1], [0.75, 0, 1], [1, 1, 0]]


def test_overlap_adds_classes_above_the_threshold_and_keeps_their_own_group():
    confusion = np.array([[0.97, 0, 0.03], [0, 0.99, 0.01], [0.5, 0.5, 0]])
    membership = np.array([[True, True, False], [False, False, True]])
    overlapping = add_overlapping_classes(confusion, membership, 0.02)
    assert overlapping.tolist() == [[True, True, True], [True, False, True]]
