import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.optimize import linear_sum_assignment

from earmark.similarity.assignment import (
    UNMATCHED,
    count_ordered_matches,
    create_workspace,
    solve_assignment,
)

WORKSPACE = create_workspace(40)
SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=12)


def assert_optimal(weights):
    p, q = weights.shape
    total = solve_assignment(weights, p, q, WORKSPACE)
    edges = [(i, j) for i, j in enumerate(WORKSPACE.assignment[:p]) if j != UNMATCHED]
    assert len({j for _, j in edges}) == len(edges) == min(p, q)
    assert total == pytest.approx(sum(float(weights[edge]) for edge in edges))
    expected = weights[linear_sum_assignment(weights, maximize=True)].sum(dtype=float)
    assert total == pytest.approx(expected, abs=1e-9)


@given(arrays(np.float32, SHAPES, elements=st.floats(-1, 1, width=32)))
def test_solve_assignment_matches_scipy_with_ties(weights):
    assert_optimal(weights)


def test_solve_assignment_matches_scipy_on_random_graphs():
    rng = np.random.default_rng(0)
    for p, q in rng.integers(1, 41, (300, 2)):
        assert_optimal(rng.random((p, q), np.float32))
        assert_optimal(rng.random((p, p), np.float32) ** 8)


def test_solve_assignment_reads_only_the_given_submatrix():
    weights = np.full((5, 5), 9, np.float32)
    weights[:2, :3] = [[0, 1, 0], [0, 3, 1]]
    assert solve_assignment(weights, 2, 3, WORKSPACE) == 3
    assert list(WORKSPACE.assignment[:2]) == [0, 1]


def test_solve_assignment_matches_equal_segments_in_order():
    solve_assignment(np.ones((6, 6), np.float32), 6, 6, WORKSPACE)
    assert count_ordered_matches(6, WORKSPACE) == 6


def test_solve_assignment_terminates_on_nan():
    assert np.isnan(solve_assignment(np.full((3, 3), np.nan, np.float32), 3, 3, WORKSPACE))


@given(st.permutations([*range(9), UNMATCHED, UNMATCHED]))
def test_count_ordered_matches_equals_the_dynamic_program(assignment):
    p, q = len(assignment), 9
    table = np.zeros((p + 1, q + 1), int)
    for i in range(1, p + 1):
        for j in range(1, q + 1):
            if assignment[i - 1] == j - 1:
                table[i, j] = table[i - 1, j - 1] + 1
            else:
                table[i, j] = max(table[i, j - 1], table[i - 1, j])
    WORKSPACE.assignment[:p] = assignment
    assert count_ordered_matches(p, WORKSPACE) == table[p, q]
