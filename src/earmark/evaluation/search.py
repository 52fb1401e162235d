"""Evaluate search: each clip queries the others, and those with its label are relevant.

Clips of the query's own group, such as one recording or one speaker, are removed from its ranking.
A clip with no relevant item is not a query.
"""

import math
import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from earmark.array_types import IntArray
from earmark.audio.source import Source
from earmark.errors import UsageError
from earmark.evaluation import ranking
from earmark.evaluation.labels import read_labels
from earmark.evaluation.results import Curve, Evaluation, InputId
from earmark.evaluation.runner import (
    analyze_inputs,
    check_inputs,
    get_input_ids,
    make_progress_callback,
    name_user_results,
    resolve_method_names,
)
from earmark.parallel.worker_pool import ProgressCallback
from earmark.pretrained.model_spec import ModelName, resolve_model
from earmark.similarity.all_pairs import score_items
from earmark.similarity.api import extract_query_and_reference
from earmark.similarity.base import ModelMethod, Query, SearchMethod, prepare_method
from earmark.similarity.description import DescriptionBatch
from earmark.similarity.registry import MethodLike, get_search_method, list_search_methods
from earmark.similarity.score_options import ScoreOptions


def evaluate_search(
    clips: str | os.PathLike[str] | Sequence[Source] | None = None,
    *,
    labels: Iterable[Hashable] | None = None,
    groups: Iterable[Hashable] | None = None,
    method: MethodLike | Sequence[MethodLike] | None = None,
    model: ModelName | None = None,
    scores: ArrayLike | Mapping[str, ArrayLike] | None = None,
    focus: str | None = None,
    order: float | None = None,
    interference: float | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> dict[str, Evaluation]:
    """Compute P@1, mAP, AR, ANMRR, and precision and recall by rank.

    Parameters
    ----------
    clips : str, path, or sequence of paths and Audio, optional
        A CSV file of `path,label,group`, or the n clips that `labels` refer to.
    labels, groups : iterable of hashable, optional
        The label and the source group of each clip. A group of None is unique.
    method : str, callable, SearchMethod, or a sequence of them, optional
        Methods as `describe` takes them, or "all". The default is "default", or no method if there
        are `scores`.
    model : str or path, optional
        A pretrained model to combine with the default method.
    scores : array_like, shape (n, n), or mapping of str to such arrays, optional
        The caller's own scores, higher for more similar, with clip `i` as the query in row `i`.
        They need no audio. Among tied scores, irrelevant clips rank first.
    focus, order, interference
        As in `compare`.
    jobs : int, optional
        The number of workers. The default is one for each core.
    progress : callable, optional
        Called with the number of completed steps and their total.

    Returns
    -------
    dict of str to Evaluation
        The result of each method and of each score matrix, by name.
    """
    has_user_results = scores is not None and model is None
    methods = _resolve_methods(method, model, has_user_results)
    score_options = ScoreOptions(focus, order, interference)
    if isinstance(clips, str | os.PathLike):
        if labels is not None or groups is not None:
            raise UsageError("give labels and groups in a CSV file or as lists, not both")
        clips, labels, groups = read_labels(clips)
    if labels is None:
        raise UsageError("give a CSV file of labels, or labels= with one for each sound")
    truth = _GroundTruth.from_labels(list(labels), None if groups is None else list(groups))
    check_inputs(clips, len(truth.labels), required=bool(methods))
    input_ids = get_input_ids(clips, len(truth.labels))
    user_ranks = {
        name: _rank_by_scores(matrix, truth)
        for name, matrix in name_user_results(scores, methods).items()
    }

    advance = make_progress_callback(progress, len(methods) * (len(input_ids) + len(truth.queries)))
    results = {}
    for name, instance in methods.items():
        ranks, failures = _rank_by_method(
            instance, score_options, clips or [], truth, jobs, advance
        )
        results[name] = _compute_metrics(name, ranks, truth, input_ids, failures)
    for name, ranks in user_ranks.items():
        results[name] = _compute_metrics(name, ranks, truth, input_ids, {})
    return results


def _resolve_methods(
    method: MethodLike | Sequence[MethodLike] | None,
    model: ModelName | None,
    has_user_results: bool,
) -> dict[str, SearchMethod]:
    """Return the methods by the names of their results. `model` extends the default method."""
    requested = (
        [] if method is None else list(method) if isinstance(method, list | tuple) else [method]
    )
    names = resolve_method_names(
        [each for each in requested if isinstance(each, str)] if requested else None,
        list_search_methods(),
        has_user_results=has_user_results,
    )
    methods = {name: get_search_method(name) for name in names}
    for each in requested:
        if not isinstance(each, str):
            instance = get_search_method(cast(MethodLike, each))
            if methods.setdefault(instance.name, instance) is not instance:
                raise UsageError(
                    f"two methods have the name {instance.name!r}; rename one with "
                    "earmark.EmbeddingMethod(function, name=...)"
                )
    if model is not None:
        name = "default" if "default" in methods else next(iter(methods))
        if name != "default":
            raise UsageError(f"a model requires the default method, not method={name!r}")
        methods[name] = get_search_method(name, resolve_model(model))
    return methods


@dataclass(frozen=True, slots=True, eq=False)
class _GroundTruth:
    """Labels and groups as integer codes, the query clips, and each one's relevant count."""

    labels: IntArray
    groups: IntArray
    queries: list[int]
    relevant_counts: list[int]

    @classmethod
    def from_labels(
        cls, labels: Sequence[Hashable], groups: Sequence[Hashable] | None
    ) -> _GroundTruth:
        groups = [None] * len(labels) if groups is None else groups
        if len(groups) != len(labels):
            raise UsageError(f"there are {len(labels)} labels, but {len(groups)} groups")
        groups = [object() if group is None else group for group in groups]
        pairs = list(zip(labels, groups, strict=True))
        label_counts, pair_counts = Counter(labels), Counter(pairs)
        counts = [label_counts[label] - pair_counts[label, group] for label, group in pairs]
        if not any(counts):
            raise UsageError("no query has a relevant clip: no label occurs in two groups")
        queries = np.flatnonzero(counts).tolist()
        codes = _encode_categories(labels), _encode_categories(groups)
        return cls(*codes, queries, [counts[query] for query in queries])

    def find_relevant_ranks(self, query: int, hits: IntArray) -> IntArray:
        """Return the ranks of the relevant clips in `hits`, without the query's group."""
        others = hits[self.groups[hits] != self.groups[query]]
        return 1 + np.flatnonzero(self.labels[others] == self.labels[query])


def _encode_categories(values: Sequence[Hashable]) -> IntArray:
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(value, len(codes)) for value in values])


def _rank_by_scores(scores: ArrayLike, truth: _GroundTruth) -> list[IntArray]:
    matrix, count = np.asarray(scores), len(truth.labels)
    if matrix.shape != (count, count) or matrix.dtype.kind not in "fiub":
        raise UsageError(
            f"scores must be numbers of shape ({count}, {count}), "
            f"not {matrix.dtype} of shape {matrix.shape}"
        )
    ranks = []
    for query in truth.queries:
        row = matrix[query].astype(np.float64)
        for clip in np.flatnonzero(np.isnan(row) & (truth.groups != truth.groups[query])):
            raise UsageError(f"the score in row {query}, column {clip} is not a number")
        hits = np.lexsort((truth.labels == truth.labels[query], -row))
        ranks.append(truth.find_relevant_ranks(query, hits))
    return ranks


def _rank_by_method(
    method: SearchMethod,
    score_options: ScoreOptions,
    clips: Sequence[Source],
    truth: _GroundTruth,
    jobs: int | None,
    advance: Callable[[], None],
) -> tuple[list[IntArray], dict[InputId, str]]:
    """Rank as a library of these clips would, since a method's order may depend on the batch."""
    task = partial(extract_query_and_reference, method=method)
    pairs, failures = analyze_inputs(
        task,
        clips,
        jobs=jobs or prepare_method(method),
        advance=advance,
        uses_model=isinstance(method, ModelMethod),
    )
    ids = get_input_ids(clips, len(clips))
    clip_indices = sorted(pairs, key=lambda n: "" if isinstance(ids[n], int) else str(ids[n]))
    batch = DescriptionBatch.from_descriptions([pairs[clip][1] for clip in clip_indices])
    item_indices = {clip: item for item, clip in enumerate(clip_indices)}

    def rank_clip(clip: int) -> IntArray:
        hits = np.empty(0, int)
        if clip in pairs:
            excluded = [(item_indices[clip], 0.0, math.inf)]
            query = Query([pairs[clip][0]], excluded=excluded, score_options=score_options)
            hits = np.array(clip_indices)[score_items(method, query, batch).order]
        return truth.find_relevant_ranks(clip, hits)

    ranks = []
    with ThreadPoolExecutor(jobs or os.cpu_count()) as executor:
        for query_ranks in executor.map(rank_clip, truth.queries):
            ranks.append(query_ranks)
            advance()
    return ranks, failures


def _compute_metrics(
    method: str,
    ranks: Sequence[IntArray],
    truth: _GroundTruth,
    input_ids: Sequence[InputId],
    failures: Mapping[InputId, str],
) -> Evaluation:
    max_relevant, depth = max(truth.relevant_counts), len(input_ids) - 1
    pairs = list(zip(ranks, truth.relevant_counts, strict=True))
    per_query = {
        "p_at_1": [ranking.precision_by_rank(row, depth=1)[0] for row in ranks],
        "map": [ranking.average_precision(*pair) for pair in pairs],
        "ar": [ranking.window_recall(*pair, most_wanted=max_relevant) for pair in pairs],
        "anmrr": [ranking.nmrr(*pair, most_wanted=max_relevant) for pair in pairs],
    }
    cutoffs, zeros = np.arange(1.0, depth + 1), np.zeros(depth)
    sums = {
        "precision": sum((ranking.precision_by_rank(row, depth=depth) for row in ranks), zeros),
        "recall": sum((ranking.recall_by_rank(*pair, depth=depth) for pair in pairs), zeros),
    }
    return Evaluation(
        method,
        tuple(input_ids[query] for query in truth.queries),
        {name: np.array(values) for name, values in per_query.items()},
        {name: Curve("rank", cutoffs, total / len(ranks)) for name, total in sums.items()},
        failures,
    )
