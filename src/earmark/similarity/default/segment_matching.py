"""Solve the segment assignment of many pairs of events in one kernel call."""

from typing import NamedTuple

import numpy as np

from earmark.array_types import Array, Float32Array, FloatArray, IntArray
from earmark.jit.decorator import kernel
from earmark.similarity.assignment import (
    UNMATCHED,
    Workspace,
    count_ordered_matches,
    create_workspace,
    solve_assignment,
)
from earmark.similarity.default.embedding import SEGMENT_BLOCK
from earmark.similarity.default.segmentation import MAX_SEGMENTS
from earmark.similarity.description import INT8_SCALE, Description, DescriptionBatch

# The cost of a difference in relative position, so that among equally similar segments those at
# the same position are assigned. It affects the assignment, not the reported edge weights.
_POSITION_PENALTY = 0.4
# A matched segment's coverage weight rises linearly from 0 to 1 between these cosines.
_MIN_MATCH_COSINE, _FULL_MATCH_COSINE = 0.1, 0.6
# The order factor counts the edges from this cosine up, out of at least half of all edges.
_MIN_ORDER_COSINE = 0.4
_WIDTH = SEGMENT_BLOCK.width


class SegmentAssignments(NamedTuple):
    """The segment assignments of n pairs of events, and the factors derived from them."""

    #: (n,): the mean cosine of the matched segments.
    cosines: FloatArray
    #: (n,): the fraction of the well matched segments that have the same order in both events.
    order: FloatArray
    #: (n,): the fraction of both events' duration that is well matched.
    interference: FloatArray
    #: (n, MAX_SEGMENTS): each query segment's reference segment or `UNMATCHED`, and their cosine.
    assignment: IntArray
    edge_cosines: FloatArray


class _Segments(NamedTuple):
    members: IntArray
    features: Array
    times: Float32Array


def match_segments(
    query: Description, query_events: IntArray, batch: DescriptionBatch
) -> SegmentAssignments:
    """Match event `i` of `batch` with event `query_events[i]` of `query`, for every `i`."""
    if min(query.features.shape[1], batch.features.shape[1]) < _WIDTH:
        raise ValueError(f"segment features need {_WIDTH} columns")
    n, shape = len(query_events), (len(query_events), MAX_SEGMENTS)
    result = SegmentAssignments(
        np.empty(n), np.empty(n), np.empty(n), np.full(shape, UNMATCHED), np.zeros(shape)
    )
    _match_pairs(
        _copy_segments(query, query.members[query_events]),
        _copy_segments(batch, batch.members),
        np.empty((2, MAX_SEGMENTS, MAX_SEGMENTS), np.float32),
        create_workspace(MAX_SEGMENTS),
        result,
    )
    return result


def _copy_segments(source: Description | DescriptionBatch, members: IntArray) -> _Segments:
    # Copies have one layout and are writable, so the kernel is compiled only once.
    return _Segments(members.astype(np.int64), source.features.copy(), source.segments.copy())


@kernel
def _match_pairs(
    a: _Segments,
    b: _Segments,
    scratch: Float32Array,
    workspace: Workspace,
    result: SegmentAssignments,
) -> None:
    cosines, weights = scratch[0], scratch[1]
    for n in range(len(b.members)):
        u, p = a.members[n, 0], a.members[n, 1] - a.members[n, 0]
        v, q = b.members[n, 0], b.members[n, 1] - b.members[n, 0]
        for i in range(p):
            for j in range(q):
                distance = np.int32(0)
                for k in range(_WIDTH):
                    delta = np.int16(a.features[u + i, k]) - np.int16(b.features[v + j, k])
                    distance = np.int32(distance + np.int32(delta) * np.int32(delta))
                # For unit vectors this equals their product, and it is exactly 1 for equal ones.
                cosines[i, j] = 1 - distance / (2 * INT8_SCALE**2)
                displacement = abs((i + 0.5) / p - (j + 0.5) / q)
                weights[i, j] = cosines[i, j] - _POSITION_PENALTY * displacement
        solve_assignment(weights, p, q, workspace)

        cosine_sum, covered_seconds, strong_count = 0.0, 0.0, 0
        for i in range(p):
            j = result.assignment[n, i] = workspace.assignment[i]
            if j != UNMATCHED:
                result.edge_cosines[n, i] = cosines[i, j]
                cosine_sum += cosines[i, j]
                if cosines[i, j] >= _MIN_ORDER_COSINE:
                    strong_count += 1
                else:
                    workspace.assignment[i] = UNMATCHED
                seconds = a.times[u + i, 1] - a.times[u + i, 0]
                seconds += b.times[v + j, 1] - b.times[v + j, 0]
                excess = max(cosines[i, j] - _MIN_MATCH_COSINE, 0)
                coverage = min(excess / (_FULL_MATCH_COSINE - _MIN_MATCH_COSINE), 1)
                covered_seconds += seconds * coverage
        total_seconds = (
            a.times[u + p - 1, 1] - a.times[u, 0] + b.times[v + q - 1, 1] - b.times[v, 0]
        )
        result.cosines[n] = cosine_sum / min(p, q)
        result.order[n] = count_ordered_matches(p, workspace) / max(strong_count, min(p, q) / 2)
        result.interference[n] = min(covered_seconds / max(total_seconds, 1e-9), 1)
