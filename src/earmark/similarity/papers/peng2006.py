"""Peng, Ngo, Fang, Chen and Xiao (2006): audio similarity by graph modelling and matching.

A clip is segmented at its change points. The score of two clips combines the optimal matching of
their segments (OM), the fraction of it that is in order (DP) and the matched fraction (IF).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from earmark.analysis.pipeline import Pipeline
from earmark.array_types import FloatArray, IntArray
from earmark.errors import UsageError
from earmark.features.sample_counter import SampleCounter
from earmark.jit.decorator import kernel
from earmark.similarity.assignment import (
    UNMATCHED,
    Workspace,
    count_ordered_matches,
    create_workspace,
    solve_assignment,
)
from earmark.similarity.base import Comparison, SegmentMatch
from earmark.similarity.description import Description, DescriptionBatch
from earmark.similarity.papers.base import (
    HOP_LENGTH,
    SAMPLE_RATE,
    WholeClipMethod,
    iter_frame_features,
    make_clip_description,
)
from earmark.similarity.papers.bic import find_change_points
from earmark.similarity.papers.upper_bounds import compute_upper_bounds
from earmark.similarity.score_options import ScoreOptions

ORDER_WEIGHT = INTERFERENCE_WEIGHT = 0.3
#: The assignment takes cubic time, so a long file keeps only its strongest change points.
MAX_SEGMENTS = 500
#: Segmentation holds every frame in memory: 11 MB an hour.
MAX_HOURS = 6

# Items are scored in groups of about this many edges, which fit in the processor's cache.
_EDGES_PER_GROUP = 1 << 16
# This many items are solved before the upper bounds prune any.
_INITIAL_SOLVE_COUNT = 128
# Added to the upper bounds, so that rounding cannot prune an item that ties for a rank.
_BOUND_TOLERANCE = 1e-6


class Peng2006(WholeClipMethod):
    """The method as published."""

    name = "peng2006"
    factors = ("acoustic", "order", "interference")

    def extract_description(self, pipeline: Pipeline, *, query: bool = False) -> Description:
        """Describe each segment by its mean frame."""
        blocks = pipeline.iter_blocks_at(SAMPLE_RATE)
        counter = SampleCounter(blocks, rate=SAMPLE_RATE, max_hours=MAX_HOURS)
        features = np.concatenate(list(iter_frame_features(counter)))
        starts = np.concatenate([[0], find_change_points(features, max_count=MAX_SEGMENTS - 1)])
        sums = np.add.reduceat(features, starts, dtype=np.float64)
        # A change point lies midway between the centres of two frames.
        start_times = np.maximum(starts - 0.5, 0) * HOP_LENGTH / SAMPLE_RATE
        return make_clip_description(
            edges=np.append(start_times, counter.seconds),
            vector=sums.sum(axis=0) / len(features),
            features=sums / np.diff(starts, append=len(features))[:, None],
        )

    def compute_scores(
        self, example: Description, batch: DescriptionBatch, options: ScoreOptions, *, top: int
    ) -> FloatArray:
        """Evaluate equation 7 and its three terms, pruning items that cannot reach the `top`."""
        if options.focus:
            raise UsageError(f"method={self.name!r} has no focus to set; use the default method")
        alphas = np.array(
            options.resolve_weights(order=ORDER_WEIGHT, interference=INTERFERENCE_WEIGHT)
        )
        table, pending = np.zeros((len(batch.items), 4)), np.arange(len(batch.items))
        solve_count = max(_INITIAL_SOLVE_COUNT, 4 * top)
        if len(pending) > 2 * solve_count:
            bounds = np.zeros(len(pending))
            for items, weights in _iter_graph_groups(example, batch, pending):
                factors = _compute_factors(*compute_upper_bounds(weights), *weights.shape[:2])
                bounds[items] = alphas @ factors
            # Solve the items with the highest bounds, until the rest cannot reach the top.
            while len(pending) > solve_count:
                pending = pending[np.argpartition(-bounds[pending], solve_count)]
                _score_items(table, example, batch, pending[:solve_count], alphas)
                cutoff, pending = np.sort(table[:, 0])[-top], pending[solve_count:]
                pending = pending[bounds[pending] >= cutoff - _BOUND_TOLERANCE]
                solve_count *= 2
        _score_items(table, example, batch, pending, alphas)
        return table

    def compare_descriptions(
        self, query: Description, reference: Description, score_options: ScoreOptions
    ) -> Comparison:
        """Score `query` against `reference`, and list the matched segments."""
        weights = compute_edge_weights(query.features, reference.features)
        p, q = weights.shape
        workspace = create_workspace(max(p, q))
        solve_assignment(weights, p, q, workspace)
        query_spans, reference_spans = query.segments.tolist(), reference.segments.tolist()
        matches = tuple(
            SegmentMatch(tuple(query_spans[i]), tuple(reference_spans[j]), float(weights[i, j]))
            for i, j in enumerate(workspace.assignment[:p])
            if j != UNMATCHED
        )
        comparison = super().compare_descriptions(query, reference, score_options)
        return replace(comparison, matches=matches)


def compute_edge_weights(a: FloatArray, b: FloatArray) -> FloatArray:
    """Equations 1 and 2, exp(-distance / 2), for segments (p, 13) and (q, 13): shape (p, q)."""
    weights = np.zeros((len(a), len(b)), np.float32)
    _add_squared_distances(np.array(a, np.float32), np.array(b.T, np.float32, order="C"), weights)
    np.sqrt(weights, out=weights)
    weights *= -0.5
    return np.exp(weights, out=weights)


@kernel
def _add_squared_distances(rows: FloatArray, columns: FloatArray, sums: FloatArray) -> None:
    for row in range(len(rows)):
        for feature in range(len(columns)):
            value = rows[row, feature]
            for column in range(columns.shape[1]):
                difference = columns[feature, column] - value
                sums[row, column] += difference * difference


def _iter_graph_groups(
    example: Description, batch: DescriptionBatch, items: IntArray
) -> Iterator[tuple[IntArray, FloatArray]]:
    """Yield groups of items with q segments each, and their weights, shape (p, q, item_count)."""
    p, segment_counts = len(example.features), batch.members[items, 1] - batch.members[items, 0]
    for q in np.flatnonzero(np.bincount(segment_counts)).tolist():
        same_size, group_size = items[segment_counts == q], max(1, _EDGES_PER_GROUP // (p * q))
        for start in range(0, len(same_size), group_size):
            group = same_size[start : start + group_size]
            segments = (batch.members[group, 0] + np.arange(q)[:, None]).ravel()
            weights = compute_edge_weights(example.features, batch.features.take(segments, axis=0))
            yield group, weights.reshape(p, q, len(group))


def _compute_factors(totals: FloatArray, ordered_counts: FloatArray, p: int, q: int) -> FloatArray:
    """Equations 3, 5 and 6, from each assignment's weight and ordered edges: (3, item_count)."""
    return np.array(
        [totals / max(p, q), ordered_counts / p, np.full(len(totals), 2 * min(p, q) / (p + q))]
    )


def _score_items(
    table: FloatArray,
    example: Description,
    batch: DescriptionBatch,
    items: IntArray,
    alphas: FloatArray,
) -> None:
    """Solve the assignments of `items`, and write their scores and factors to `table`."""
    for group, weights in _iter_graph_groups(example, batch, items):
        p, q, item_count = weights.shape
        totals, ordered_counts = np.empty((2, item_count))
        scratch, workspace = np.empty((p, q), np.float32), create_workspace(max(p, q))
        _solve_graphs(weights, totals, ordered_counts, scratch, workspace)
        factors = _compute_factors(totals, ordered_counts, p, q)
        table[group, 0] = np.minimum((alphas[:, None] * factors).sum(axis=0), 1)
        table[group, 1:] = factors.T


@kernel
def _solve_graphs(
    weights: FloatArray,
    totals: FloatArray,
    ordered_counts: FloatArray,
    scratch: FloatArray,
    workspace: Workspace,
) -> None:
    p, q, item_count = weights.shape
    for item in range(item_count):
        for row in range(p):
            for column in range(q):
                scratch[row, column] = weights[row, column, item]
        totals[item] = solve_assignment(scratch, p, q, workspace)
        ordered_counts[item] = count_ordered_matches(p, workspace)
