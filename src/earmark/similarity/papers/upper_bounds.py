"""Upper bounds on the weight and the order of an optimal assignment, for many graphs at once.

Non-negative dual variables u and v with u_i + v_j >= w_ij sum to at least the optimum. A greedy
assignment weighs at most the optimum. So the slacks u_i + v_j - w_ij of the optimal edges sum to at
most the gap between the two. Let each edge count 1 - PENALTY slack / gap: the optimal edges lose at
most PENALTY in all, so the number in order is at most the heaviest increasing chain plus PENALTY.

The graphs lie along the last axis and no loop branches, so the loops compile to SIMD instructions.
With `max` instead of `fmax` they would compile to masked stores, which are slow on AMD's AVX2.
"""

import numpy as np

from earmark.array_types import FloatArray, IntArray
from earmark.jit.decorator import kernel

#: Iterations of the dual updates. More give tighter bounds, at a cost.
ITERATION_COUNT = 5
PENALTY = 0.9
# Tolerances for float32 rounding: of a total weight, per vertex, and of a chain's length.
_WEIGHT_TOLERANCE, _CHAIN_TOLERANCE = 1e-6, 0.05


def compute_upper_bounds(weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Bound each optimal assignment's total weight, and its number of edges in order.

    `weights` is non-negative float32 of shape (p, q, graph_count).
    """
    if weights.shape[0] > weights.shape[1]:
        weights = np.ascontiguousarray(weights.transpose(1, 0, 2))
    p, q, graph_count = weights.shape
    u, v, chains, scratch = (np.zeros((n, graph_count), np.float32) for n in (p, q, q + 1, 2))
    for relaxation in [0.5] * (ITERATION_COUNT - 1) + [0.0]:
        _update_duals(weights, v, u, False, relaxation, scratch)
        _update_duals(weights, u, v, True, relaxation, scratch)
    max_weight = (u.sum(axis=0) + v.sum(axis=0)) * (1 + _WEIGHT_TOLERANCE * (p + q)) + 1e-30
    greedy_weight = np.zeros(graph_count, np.float32)
    _assign_greedily(weights, np.argsort(-u.sum(axis=1)), v.copy(), greedy_weight, scratch)
    _fill_chain_table(weights, u, v, PENALTY / (max_weight - greedy_weight), chains, scratch)
    return max_weight, np.floor(chains[q] + PENALTY + _CHAIN_TOLERANCE).clip(max=p)


@kernel
def _update_duals(
    weights: FloatArray,
    opposite_duals: FloatArray,
    duals: FloatArray,
    by_column: bool,
    relaxation: float,
    scratch: FloatArray,
) -> None:
    """Set each dual to its largest reduced weight, moved by `relaxation` to the second largest."""
    second, fraction = scratch[0], np.float32(relaxation)
    for vertex in range(len(duals)):
        best = duals[vertex]
        for n in range(len(best)):
            best[n] = second[n] = 0
        for other in range(len(opposite_duals)):
            edge = weights[other, vertex] if by_column else weights[vertex, other]
            dual = opposite_duals[other]
            for n in range(len(best)):
                reduced = edge[n] - dual[n]
                second[n] = np.fmax(second[n], np.fmin(best[n], reduced))
                best[n] = np.fmax(best[n], reduced)
        for n in range(len(best)):
            best[n] += fraction * (second[n] - best[n])


@kernel
def _assign_greedily(
    weights: FloatArray, rows: IntArray, duals: FloatArray, totals: FloatArray, scratch: FloatArray
) -> None:
    """Assign each of `rows` the free column of largest reduced weight. Overwrites `duals`."""
    best, infinity = scratch[0], np.float32(np.inf)
    for row in rows:
        for n in range(len(best)):
            best[n] = -infinity
        for column in range(len(duals)):
            edge, dual = weights[row, column], duals[column]
            for n in range(len(best)):
                best[n] = np.fmax(best[n], edge[n] - dual[n])
        for column in range(len(duals)):
            edge, dual = weights[row, column], duals[column]
            for n in range(len(best)):
                weight, cost, target = edge[n], dual[n], best[n]
                is_best = weight - cost >= target
                totals[n] += weight if is_best else np.float32(0)
                dual[n], best[n] = infinity if is_best else cost, infinity if is_best else target


@kernel
def _fill_chain_table(
    weights: FloatArray,
    u: FloatArray,
    v: FloatArray,
    rates: FloatArray,
    chains: FloatArray,
    scratch: FloatArray,
) -> None:
    """Evaluate equation 4 row by row, where an edge counts 1 - rate * slack."""
    values = scratch[0]
    for row in range(len(u)):
        # From right to left, so that the diagonal neighbour is still that of the previous row.
        for column in range(len(v) - 1, -1, -1):
            edge, diagonal, cell = weights[row, column], chains[column], chains[column + 1]
            for n in range(len(rates)):
                values[n] = np.float32(1) - rates[n] * (u[row, n] + v[column, n] - edge[n])
            for n in range(len(rates)):
                cell[n] = np.fmax(cell[n], diagonal[n] + values[n])
        for column in range(len(v)):
            left, cell = chains[column], chains[column + 1]
            for n in range(len(rates)):
                cell[n] = np.fmax(cell[n], left[n])
