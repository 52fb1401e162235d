"""Maximum-weight assignment of two segment sequences, and its longest increasing subsequence.

The kernels allocate nothing, so other kernels can call them once for each candidate. Create one
`Workspace` in Python for each thread, and pass it down.
"""

from typing import NamedTuple

import numpy as np

from earmark.array_types import FloatArray, IntArray
from earmark.jit.decorator import kernel

UNMATCHED = -1


class Workspace(NamedTuple):
    """The last assignment that was solved, and the solver's scratch arrays."""

    #: For each row of the weight matrix, its column or `UNMATCHED`.
    assignment: IntArray
    floats: FloatArray
    integers: IntArray


# The rows of `Workspace.floats` and `Workspace.integers`. The smaller side of the bipartite graph
# is called left and the larger right. Row `_WEIGHTS + left` holds the edge weights of `left`.
_LEFT_DUAL, _RIGHT_DUAL, _UNVISITED_DUAL, _DISTANCE, _VISIT_DISTANCE, _WEIGHTS = range(6)
_RIGHT_OF, _LEFT_OF, _PREDECESSOR, _VISITED, _TAILS = range(5)


def create_workspace(size: int) -> Workspace:
    """Allocate a workspace for weight matrices of up to `size` rows and columns."""
    return Workspace(
        np.empty(size, np.int64),
        np.empty((_WEIGHTS + size, size)),
        np.empty((_TAILS + 1, size), np.int64),
    )


@kernel
def solve_assignment(weights: FloatArray, p: int, q: int, workspace: Workspace) -> float:
    """Return the maximum total weight of min(p, q) vertex-disjoint edges of `weights[:p, :q]`.

    `weights` is C-ordered float32 of any sign. The edges are written to
    `workspace.assignment[:p]`. This is the Hungarian method by shortest augmenting paths, with a
    greedy initialization.
    """
    assignment, floats, integers = workspace
    left_count, right_count = min(p, q), max(p, q)
    for right in range(right_count):
        max_weight = -np.inf
        for left in range(left_count):
            weight = weights[left, right] if p <= q else weights[right, left]
            floats[_WEIGHTS + left, right] = weight
            max_weight = max(max_weight, weight)
        # Column reduction avoids conflicts, but an unmatched vertex must have a dual of 0.
        floats[_RIGHT_DUAL, right] = max_weight if p == q else 0.0
        integers[_LEFT_OF, right] = UNMATCHED

    for left in range(left_count):
        max_reduced, best_right = -np.inf, 0
        for right in range(right_count):
            reduced = floats[_WEIGHTS + left, right] - floats[_RIGHT_DUAL, right]
            best_right = right if reduced > max_reduced else best_right
            max_reduced = max(max_reduced, reduced)
        floats[_LEFT_DUAL, left] = max_reduced
        integers[_RIGHT_OF, left] = UNMATCHED
        if integers[_LEFT_OF, best_right] == UNMATCHED:
            integers[_LEFT_OF, best_right] = left
            integers[_RIGHT_OF, left] = best_right

    for left in range(left_count):
        if integers[_RIGHT_OF, left] == UNMATCHED:
            _augment_path(left, right_count, floats, integers)

    total = 0.0
    for row in range(p):
        assignment[row] = integers[_RIGHT_OF if p <= q else _LEFT_OF, row]
        if assignment[row] != UNMATCHED:
            total += weights[row, assignment[row]]
    return total


@kernel
def _augment_path(root: int, right_count: int, floats: FloatArray, integers: IntArray) -> None:
    """Match the left vertex `root` along the shortest augmenting path (Dijkstra's algorithm)."""
    for right in range(right_count):
        floats[_UNVISITED_DUAL, right] = floats[_RIGHT_DUAL, right]
        floats[_DISTANCE, right] = np.inf

    left, visit_count, distance, nearest = root, 0, 0.0, 0
    while left != UNMATCHED:
        base = distance + floats[_LEFT_DUAL, left]
        distance = np.inf
        for right in range(right_count):
            current = floats[_DISTANCE, right]
            relaxed = base + floats[_UNVISITED_DUAL, right] - floats[_WEIGHTS + left, right]
            # Arithmetic replaces a branch that the processor could not predict.
            predecessor = integers[_PREDECESSOR, right]
            integers[_PREDECESSOR, right] = predecessor + (left - predecessor) * (relaxed < current)
            current = min(current, relaxed)
            floats[_DISTANCE, right] = current
            nearest = right if current < distance else nearest
            distance = min(distance, current)
        if distance == np.inf:  # the weights are not finite
            return
        floats[_UNVISITED_DUAL, nearest] = floats[_DISTANCE, nearest] = np.inf
        floats[_VISIT_DISTANCE, visit_count], integers[_VISITED, visit_count] = distance, nearest
        visit_count += 1
        left = integers[_LEFT_OF, nearest]

    floats[_LEFT_DUAL, root] -= distance
    for visit in range(visit_count - 1):
        right, delta = integers[_VISITED, visit], distance - floats[_VISIT_DISTANCE, visit]
        floats[_RIGHT_DUAL, right] += delta
        floats[_LEFT_DUAL, integers[_LEFT_OF, right]] -= delta

    while nearest != UNMATCHED:
        left = integers[_PREDECESSOR, nearest]
        integers[_LEFT_OF, nearest] = left
        integers[_RIGHT_OF, left], nearest = nearest, integers[_RIGHT_OF, left]


@kernel
def count_ordered_matches(p: int, workspace: Workspace) -> int:
    """Return the length of the longest increasing subsequence of `workspace.assignment[:p]`.

    That is the largest number of edges that do not cross. `UNMATCHED` entries are skipped.
    """
    assignment, _, integers = workspace
    length = 0
    for row in range(p):
        column = assignment[row]
        if column != UNMATCHED:
            index = 0
            for tail in range(length):
                index += integers[_TAILS, tail] < column
            integers[_TAILS, index] = column
            length = max(length, index + 1)
    return length
