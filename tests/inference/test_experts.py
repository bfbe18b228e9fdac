import numpy as np
import pytest

from signtree.inference.experts import ExpertEnsemble


def create_constant_expert(probabilities, calls):
    def run_expert(features):
        calls.append(features[:, 0].tolist())
        return np.tile(probabilities, (len(features), 1))

    return run_expert


def test_overlapping_experts_are_averaged_by_group_weight():
    membership = np.array([[True, True, False], [False, True, True]])
    ensemble = ExpertEnsemble(
        membership,
        {0: create_constant_expert([0.1, 0.9], []), 1: create_constant_expert([0.6, 0.4], [])},
        early_exit_threshold=1,
    )
    (combined,) = ensemble.combine_probabilities(np.array([[0.5, 0.25, 0.25]]), np.zeros((1, 1)))
    # The group masses are 0.75 and 0.5, which normalize to 0.6 and 0.4.
    assert combined == pytest.approx([0.6 * 0.1, 0.6 * 0.9 + 0.4 * 0.6, 0.4 * 0.4])


def test_expert_runs_only_on_crops_that_need_it():
    first_expert_calls = []
    second_expert_calls = []
    membership = np.array([[True, True, False, False], [False, False, True, True]])
    ensemble = ExpertEnsemble(
        membership,
        {
            0: create_constant_expert([1, 0], first_expert_calls),
            1: create_constant_expert([1, 0], second_expert_calls),
        },
        early_exit_threshold=0.99,
    )
    flat_probabilities = np.array(
        [[0.995, 0.005, 0, 0], [0.5, 0.45, 0.02, 0.03], [0.2, 0.2, 0.3, 0.3]]
    )
    combined = ensemble.combine_probabilities(flat_probabilities, np.arange(3.0)[:, None])
    assert (first_expert_calls, second_expert_calls) == ([[1, 2]], [[2]])
    assert np.allclose(combined, [flat_probabilities[0], [0.95, 0, 0.02, 0.03], [0.4, 0, 0.6, 0]])


@pytest.mark.parametrize("seed", range(10))
def test_combination_preserves_outlier_probability(seed):
    rng = np.random.default_rng(seed)
    membership = (rng.integers(3, size=9) == np.arange(3)[:, None]) | (rng.random((3, 9)) < 0.3)
    experts = {
        group_index: create_constant_expert(
            rng.dirichlet(np.ones(membership[group_index].sum())), []
        )
        for group_index in (0, 2)
    }
    flat_probabilities = rng.dirichlet(np.full(11, 0.3), 50)[:, :9]
    combined = ExpertEnsemble(membership, experts, 0.9).combine_probabilities(
        flat_probabilities, np.zeros((50, 1))
    )
    assert np.allclose(combined.sum(axis=1), flat_probabilities.sum(axis=1))
