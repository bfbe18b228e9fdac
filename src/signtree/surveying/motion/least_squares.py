"""Linear least squares over a chain of states: a Kalman smoother without a loop over time."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from signtree.core.arrays import FloatArray, IntArray


class ChainProblem:
    """Accumulates the block-tridiagonal normal equations of `node_count` states."""

    def __init__(self, node_count: int, state_size: int) -> None:
        self._state_size = state_size
        self._diagonal = np.zeros((node_count, state_size, state_size))
        self._upper = np.zeros((node_count - 1, state_size, state_size))
        self._right_side = np.zeros((node_count, state_size, 1))

    def add_equations(
        self,
        terms: Mapping[int, FloatArray | float],
        targets: FloatArray | float,
        sigmas: FloatArray | float,
        nodes: IntArray | None = None,
    ) -> None:
        """Add one equation `sum(coefficient * variable) = target` for each of `nodes`.

        Args:
            terms: The coefficient of each variable. A key below the state size indexes the
                node's state, and a higher one the next node's.
            targets: The right-hand sides.
            sigmas: Their standard errors. An infinite one disables its equation.
            nodes: Node indices, which may repeat; by default every node but the last.
        """
        node_count = len(self._diagonal)
        weights = np.broadcast_to(sigmas, node_count - 1 if nodes is None else len(nodes)) ** -2.0

        def sum_by_node(values: FloatArray) -> FloatArray:
            if nodes is None:
                return values
            return np.asarray(np.bincount(nodes, values, node_count - 1), dtype=float)

        for first, first_coefficients in terms.items():
            row_offset, row = divmod(first, self._state_size)
            rows = slice(row_offset, node_count - 1 + row_offset)
            weighted = weights * first_coefficients
            self._right_side[rows, row, 0] += sum_by_node(weighted * targets)
            for second, second_coefficients in terms.items():
                column_offset, column = divmod(second, self._state_size)
                if column_offset >= row_offset:
                    blocks = self._upper if column_offset > row_offset else self._diagonal[rows]
                    blocks[:, row, column] += sum_by_node(weighted * second_coefficients)

    def solve_states(self) -> tuple[FloatArray, FloatArray]:
        """Return each node's mean and marginal covariance."""
        means, covariances, _ = _reduce_cyclically(self._diagonal, self._upper, self._right_side)
        return means[..., 0], covariances


def _reduce_cyclically(
    diagonal: FloatArray, upper: FloatArray, right_side: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the solution, and the diagonal and upper blocks of the matrix's inverse.

    Eliminating every odd node leaves a system of the same form and half the size.
    """
    node_count, size = diagonal.shape[:2]
    if node_count == 1:
        covariances = np.linalg.inv(diagonal)
        return covariances @ right_side, covariances, upper
    odd_count = node_count // 2
    inner_count = (node_count - 1) // 2

    def pad_to_odd_count(blocks: FloatArray) -> FloatArray:
        """Append zeros for a last odd node that has no right neighbour."""
        return np.concatenate([blocks, np.zeros((odd_count - inner_count, *blocks.shape[1:]))])

    to_odd = upper[::2]
    from_odd = pad_to_odd_count(upper[1::2])
    inverses = np.linalg.inv(diagonal[1::2])
    offsets = inverses @ right_side[1::2]
    left_gains = -inverses @ _transpose_blocks(to_odd)
    right_gains = -inverses @ from_odd
    even_diagonal = diagonal[::2].copy()
    even_diagonal[:odd_count] += to_odd @ left_gains
    even_diagonal[1:] += (_transpose_blocks(from_odd) @ right_gains)[:inner_count]
    even_right_side = right_side[::2].copy()
    even_right_side[:odd_count] -= to_odd @ offsets
    even_right_side[1:] -= (_transpose_blocks(from_odd) @ offsets)[:inner_count]
    even_means, even_covariances, even_cross = _reduce_cyclically(
        even_diagonal, (to_odd @ right_gains)[:inner_count], even_right_side
    )

    cross = pad_to_odd_count(even_cross)
    with_left = left_gains @ even_covariances[:odd_count] + right_gains @ _transpose_blocks(cross)
    with_right = left_gains @ cross + right_gains @ pad_to_odd_count(even_covariances[1:])
    means = np.empty((node_count, size, 1))
    means[::2] = even_means
    means[1::2] = (
        offsets
        + left_gains @ even_means[:odd_count]
        + right_gains @ pad_to_odd_count(even_means[1:])
    )
    covariances = np.empty_like(diagonal)
    covariances[::2] = even_covariances
    covariances[1::2] = (
        inverses
        + with_left @ _transpose_blocks(left_gains)
        + with_right @ _transpose_blocks(right_gains)
    )
    cross_covariances = np.empty_like(upper)
    cross_covariances[::2] = _transpose_blocks(with_left)
    cross_covariances[1::2] = with_right[:inner_count]
    return means, covariances, cross_covariances


def _transpose_blocks(blocks: FloatArray) -> FloatArray:
    return blocks.swapaxes(1, 2)
