"""Score every item of a batch for one query, without building a `Match` for each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from earmark.array_types import FloatArray, IntArray
from earmark.similarity.base import Query, SearchMethod
from earmark.similarity.description import DescriptionBatch
from earmark.similarity.fingerprint.reranking import VARIANT, rerank_exact_matches


class ItemScores(NamedTuple):
    """The result of one query for the items of a batch."""

    #: (item_count,): the score of each item's best time range.
    scores: FloatArray
    #: The item indices, in the order of `rank_candidates`.
    order: IntArray


def score_items(method: SearchMethod, query: Query, batch: DescriptionBatch) -> ItemScores:
    """Rank all items of `batch`. `query.excluded` may hold only whole items."""
    query = replace(query, top=len(batch.items), per_file=1)
    if (rank_events := getattr(method, "rank_events", None)) is None:
        matches = method.rank_candidates(query, batch)
        scores, order = np.zeros(len(batch.items)), np.array([m.item_index for m in matches], int)
        scores[order] = [match.score for match in matches]
        return ItemScores(scores, order)
    ranking = rank_events(query, batch)
    offsets = np.searchsorted(batch.item_indices, np.arange(len(batch.items)))
    scores, relevances = (
        np.maximum.reduceat(x, offsets) for x in (ranking.scores, ranking.relevances)
    )
    exact_matches = rerank_exact_matches(query, batch, [])
    for rank, match in enumerate(exact_matches):
        relevances[match.item_index] = 1 + len(exact_matches) - rank
        if match.verdict != VARIANT:
            scores[match.item_index] = match.score
    relevances[[item for item, _, _ in query.excluded]] = -1
    order = np.argsort(-relevances, kind="stable")
    return ItemScores(scores, order[relevances[order] >= 0])
