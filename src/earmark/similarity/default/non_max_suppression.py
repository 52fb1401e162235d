"""Select the hits among a batch's events, which may overlap each other and the query."""

from bisect import bisect
from collections import Counter, defaultdict

import numpy as np

from earmark.array_types import Array, FloatArray
from earmark.similarity.base import Query
from earmark.similarity.description import DescriptionBatch


def build_eligibility_mask(query: Query, batch: DescriptionBatch) -> Array:
    """Return whether each event lies outside all of `query.excluded`."""
    mask = np.ones(len(batch.sounds), bool)
    starts, ends = batch.sounds.T
    for item_index, start, end in query.excluded:
        mask &= (batch.item_indices != item_index) | (ends <= start) | (starts >= end)
    return mask


def select_top_matches(
    ranking_scores: FloatArray, is_related: Array, query: Query, batch: DescriptionBatch
) -> list[tuple[int, int]]:
    """Return (event index, more count) of the best events that do not overlap, best first.

    The more count is the number of further `is_related` events in the same item.
    """
    order = np.argsort(-ranking_scores, kind="stable")
    order = order[build_eligibility_mask(query, batch)[order]]
    spans: dict[int, list[tuple[float, float]]] = defaultdict(list)
    hit_counts: Counter[int] = Counter()
    more_counts: Counter[int] = Counter()
    selected: list[tuple[int, int]] = []
    columns = order, batch.item_indices[order], batch.sounds[order], is_related[order]
    for event, item, (start, end), related in zip(*(c.tolist() for c in columns), strict=True):
        has_capacity = len(selected) < query.top and hit_counts[item] < query.per_file
        is_counted = has_capacity or (related and hit_counts[item])
        if is_counted and _insert_if_disjoint(spans[item], start, end):
            if has_capacity:
                hit_counts[item] += 1
                selected.append((event, item))
            else:
                more_counts[item] += 1
    return [(event, more_counts[item]) for event, item in selected]


def _insert_if_disjoint(spans: list[tuple[float, float]], start: float, end: float) -> bool:
    """Insert (start, end) into the sorted `spans` and return True, unless it overlaps one."""
    index = bisect(spans, (start, end))
    neighbours = spans[max(index - 1, 0) : index + 1]
    if any(start < other_end and other_start < end for other_start, other_end in neighbours):
        return False
    spans.insert(index, (start, end))
    return True
