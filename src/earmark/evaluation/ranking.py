"""Retrieval metrics of one ranking.

`ranks` holds the ranks of the relevant items that were returned, from 1 and ascending. `wanted` is
the number of relevant items, returned or not (MPEG-7's NG), and `most_wanted` its maximum over all
queries (GTM). AR and ANMRR, the means of `window_recall` and `nmrr` over the queries, are those of
the MPEG-7 core experiments that Peng et al. (2006) cite.
"""

import numpy as np

from earmark.array_types import FloatArray, IntArray

#: A relevant item outside the window counts as if its rank were this multiple of the window.
LATE_PENALTY = 1.25


def precision_by_rank(ranks: IntArray, *, depth: int) -> FloatArray:
    """For k from 1 to `depth`, the fraction of the top k that is relevant."""
    cutoffs = np.arange(1, depth + 1)
    return np.searchsorted(ranks, cutoffs, side="right") / cutoffs


def recall_by_rank(ranks: IntArray, wanted: int, *, depth: int) -> FloatArray:
    """For k from 1 to `depth`, the fraction of the relevant items that is in the top k."""
    return np.searchsorted(ranks, np.arange(1, depth + 1), side="right") / wanted


def average_precision(ranks: IntArray, wanted: int) -> float:
    """The mean of the precision at each relevant item, which is 0 if it was not returned."""
    return float((np.arange(1, len(ranks) + 1) / ranks).sum() / wanted)


def window(wanted: int, *, most_wanted: int) -> int:
    """MPEG-7's K: the number of top ranks that count."""
    return min(4 * wanted, 2 * most_wanted)


def window_recall(ranks: IntArray, wanted: int, *, most_wanted: int) -> float:
    """The fraction of the relevant items that is inside the `window`."""
    return float((ranks <= window(wanted, most_wanted=most_wanted)).sum() / wanted)


def nmrr(ranks: IntArray, wanted: int, *, most_wanted: int) -> float:
    """Normalized modified retrieval rank: 0 at best, and 1 with nothing inside the `window`."""
    cutoff = window(wanted, most_wanted=most_wanted)
    inside, late_rank, ideal_rank = ranks[ranks <= cutoff], LATE_PENALTY * cutoff, (1 + wanted) / 2
    mean_rank = (inside.sum() + late_rank * (wanted - len(inside))) / wanted
    return float((mean_rank - ideal_rank) / (late_rank - ideal_rank))
