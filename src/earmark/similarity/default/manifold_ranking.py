"""Manifold ranking (Zhou et al., "Ranking on Data Manifolds", 2003).

Sounds of one class form chains and clusters that a pairwise score misses. So each event is linked
to its nearest neighbours, and the best scores diffuse along the edges. Hubs, the events that are
near to very many others, are discounted by their local density (Conneau et al., 2018).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from earmark.array_types import Float32Array, FloatArray, IntArray
from earmark.jit.decorator import kernel

# An event has one neighbour for this many events of the graph, within these limits.
_EVENTS_PER_NEIGHBOUR, _MIN_NEIGHBOURS, _MAX_NEIGHBOURS = 12, 4, 24
_SEED_COUNT = 6
_STEP_COUNT = 16
# The weight of an event's density against its cosine as a neighbour, and its score as a seed.
_NEIGHBOUR_DENSITY_WEIGHT, _SEED_DENSITY_WEIGHT = 0.5, 0.25
# Compresses the diffused mass, which falls steeply with the distance from the seeds.
_EXPONENT = 0.75
_ROWS_PER_BATCH = 256


class KnnGraph(NamedTuple):
    """A k-nearest-neighbour graph with symmetrically normalized weights."""

    #: (event_count, k): the neighbours of each event, and the weights of the edges to them.
    neighbours: IntArray
    weights: FloatArray
    #: (event_count,): each event's mean cosine with its k nearest events.
    densities: FloatArray


def build_knn_graph(
    event_count: int, compute_rows: Callable[[IntArray], Float32Array]
) -> KnnGraph | None:
    """Build the graph, or return None if there are too few events for neighbourhoods.

    `compute_rows` maps event indices to their cosines with all events.
    """
    k = min(event_count // _EVENTS_PER_NEIGHBOUR, _MAX_NEIGHBOURS)
    if k < _MIN_NEIGHBOURS:
        return None
    # The density correction reorders an event's nearest candidates.
    nearest, cosines = np.empty((event_count, 3 * k), np.int64), np.empty((event_count, 3 * k))
    for start in range(0, event_count, _ROWS_PER_BATCH):
        indices = np.arange(start, min(start + _ROWS_PER_BATCH, event_count))
        rows = compute_rows(indices)
        np.fill_diagonal(rows[:, start:], -2)
        nearest[indices] = np.argpartition(rows, -3 * k)[:, -3 * k :]
        cosines[indices] = np.take_along_axis(rows, nearest[indices], axis=1)
    densities = np.partition(cosines, -k)[:, -k:].mean(axis=1)
    cosines -= _NEIGHBOUR_DENSITY_WEIGHT * densities[nearest]
    columns = np.argpartition(cosines, -k - 1)[:, -k - 1 :]
    neighbours = np.take_along_axis(nearest, columns, axis=1)
    weights = np.take_along_axis(cosines, columns, axis=1)
    # An edge's weight is its margin over neighbour k + 1, which is in column 0.
    weights -= weights[:, :1].copy()
    weights /= weights.sum(axis=1, keepdims=True) + 1e-9
    in_degrees = np.bincount(neighbours.ravel(), weights.ravel(), event_count)
    degrees = weights.sum(axis=1) + in_degrees + 1e-9
    weights /= np.sqrt(degrees[:, None] * degrees[neighbours])
    return KnnGraph(neighbours, weights.astype(np.float32), densities)


def diffuse_scores(graph: KnnGraph, scores: FloatArray) -> FloatArray:
    """Return how much of the best `scores` reaches each event, from 0 to 1."""
    scores = scores - _SEED_DENSITY_WEIGHT * graph.densities
    states = np.zeros((_STEP_COUNT, len(scores)), np.float32)
    states[0] = np.maximum(scores - np.partition(scores, -_SEED_COUNT)[-_SEED_COUNT], 0)
    _propagate_states(graph.neighbours, graph.weights, states)
    mass = states.sum(axis=0, dtype=np.float64)
    # If the best scores tie, there are no seeds and the graph says nothing.
    return (mass / mass.max()) ** _EXPONENT if mass.any() else np.ones(len(mass))


@kernel
def _propagate_states(neighbours: IntArray, weights: FloatArray, states: FloatArray) -> None:
    """Fill each row of `states` from the previous one, along every edge in both directions."""
    for step in range(1, len(states)):
        previous, current = states[step - 1], states[step]
        for i in range(len(neighbours)):
            total, outgoing = np.float32(0), previous[i]
            for k in range(neighbours.shape[1]):
                j = np.uint64(neighbours[i, k])
                total += weights[i, k] * previous[j]
                current[j] += weights[i, k] * outgoing
            current[i] += total
