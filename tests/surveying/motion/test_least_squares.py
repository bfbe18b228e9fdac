import numpy as np
import pytest

from signtree.surveying.motion.least_squares import ChainProblem


@pytest.mark.parametrize("node_count", [2, 3, 4, 7, 16, 33])
def test_chain_solution_equals_dense_least_squares(node_count):
    rng = np.random.default_rng(node_count)
    state_size = 3
    problem = ChainProblem(node_count, state_size)
    rows = []
    right_side = []
    for nodes in [None] * 7 + [rng.integers(node_count - 1, size=2 * node_count)]:
        indices = np.arange(node_count - 1) if nodes is None else nodes
        coefficients = rng.normal(size=(2 * state_size, len(indices)))
        targets = rng.normal(size=len(indices))
        sigmas = rng.uniform(0.5, 2, len(indices))
        problem.add_equations(dict(enumerate(coefficients)), targets, sigmas, nodes)
        for node, terms, sigma in zip(indices, coefficients.T, sigmas, strict=True):
            padding = (node * state_size, (node_count - node - 2) * state_size)
            rows.append(np.pad(terms / sigma, padding))
        right_side.extend(targets / sigmas)

    means, covariances = problem.solve_states()

    matrix = np.array(rows)
    expected = np.linalg.inv(matrix.T @ matrix)
    np.testing.assert_allclose(means.ravel(), expected @ matrix.T @ right_side, atol=1e-8)
    blocks = expected.reshape(node_count, state_size, node_count, state_size)
    np.testing.assert_allclose(covariances, np.einsum("ninj->nij", blocks), atol=1e-8)
