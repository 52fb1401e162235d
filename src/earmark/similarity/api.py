"""`describe`, `compare`, `pairwise` and `embed`, for files and arrays without a library."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from earmark.analysis.pipeline import open_pipeline
from earmark.array_types import Float32Array, FloatArray
from earmark.audio.source import Audio, Source, check_source, prefix_errors_with_path
from earmark.errors import EarmarkError, UsageError
from earmark.parallel.worker_pool import map_ordered
from earmark.pretrained.model_spec import ModelName, resolve_model
from earmark.pretrained.vectors import normalize_rows
from earmark.similarity.all_pairs import score_items
from earmark.similarity.base import (
    Comparison,
    Match,
    ModelMethod,
    Query,
    SearchMethod,
    prepare_method,
)
from earmark.similarity.default import DefaultSearch
from earmark.similarity.description import Description, DescriptionBatch
from earmark.similarity.fingerprint.analyzer import FingerprintAnalyzer
from earmark.similarity.fingerprint.reranking import SAME_RECORDING, rerank_exact_matches
from earmark.similarity.registry import MethodLike, get_search_method
from earmark.similarity.score_options import ScoreOptions
from earmark.similarity.verification.match_verifier import MatchVerifier
from earmark.similarity.verification.verifier import Segment
from earmark.time_span import check_time_range

# Below this many sources, starting worker processes takes longer than the analysis.
_MIN_PARALLEL_SOURCES = 64


def describe(
    source: Source, *, method: MethodLike = "default", model: ModelName | None = None
) -> Description:
    """Extract the features that a search method stores for a sound.

    Parameters
    ----------
    source : str, path or Audio
        The audio file, or samples in memory.
    method : str, callable or SearchMethod
        "default", "peng2006", "l2", "kl", "gu2004" or an installed plugin; a function from samples
        to a vector, as `EmbeddingMethod` takes it; or an object with the `SearchMethod` protocol.
    model : str or path, optional
        The name or directory of a pretrained model to combine with the default method.

    Returns
    -------
    Description
        Events, segments and their features. Times are seconds in `source`.
    """
    with prefix_errors_with_path(source):
        return extract_description(source, get_search_method(method, resolve_model(model)))


def compare(
    a: Source,
    b: Source,
    *,
    method: MethodLike = "default",
    model: ModelName | None = None,
    focus: str | None = None,
    order: float | None = None,
    interference: float | None = None,
    a_span: tuple[float, float | None] | None = None,
    b_span: tuple[float, float | None] | None = None,
) -> Comparison:
    """Score the query `a` against the most similar time range of `b`.

    Parameters
    ----------
    a, b : str, path or Audio
        The query and the reference.
    method, model
        As in `describe`.
    focus : {"timbre", "pitch", "envelope", "texture"}, optional
        The aspect that dominates the score.
    order, interference : float, optional
        The weights of those factors: each at least 0, and at most 1 together.
    a_span, b_span : (start, end), optional
        The time range of each source to analyze, in seconds. An `end` of None is the end of
        the source.

    Returns
    -------
    Comparison
        The score, its factors and the matched segments. Times are seconds in the whole source.
    """
    score_options = ScoreOptions(focus, order, interference)
    search_method = get_search_method(method, resolve_model(model))
    (a_start, a_end), (b_start, b_end) = a_span or (0.0, None), b_span or (0.0, None)
    with prefix_errors_with_path(a):
        query = extract_description(a, search_method, query=True, start=a_start, end=a_end)
    with prefix_errors_with_path(b):
        reference = extract_description(b, search_method, start=b_start, end=b_end)
    verifier = MatchVerifier(Segment(a, a_start, a_end), lambda _: Segment(b, b_start, b_end))
    comparison = _compare_verified(search_method, query, reference, score_options, verifier)
    matches = [
        replace(match, a=_shift_span(match.a, a_start), b=_shift_span(match.b, b_start))
        for match in comparison.matches
    ]
    return replace(comparison, matches=tuple(matches))


def pairwise(
    sources: Sequence[Source],
    *,
    method: MethodLike = "default",
    model: ModelName | None = None,
    focus: str | None = None,
    order: float | None = None,
    interference: float | None = None,
    jobs: int | None = None,
) -> FloatArray:
    """Score every source against every source.

    Parameters
    ----------
    sources : sequence of str, path or Audio
        The n sounds.
    method, model, focus, order, interference
        As in `compare`.
    jobs : int, optional
        The number of worker processes. The default is one for each core.

    Returns
    -------
    ndarray, shape (n, n)
        Scores in [0, 1]. Row `i` has `sources[i]` as the query.
    """
    score_options = ScoreOptions(focus, order, interference)
    search_method = get_search_method(method, resolve_model(model))
    sources = _list_sources(sources)
    pairs = _map_sources(extract_query_and_reference, sources, search_method, jobs)
    if not pairs:
        return np.zeros((0, 0))
    batch = DescriptionBatch.from_descriptions([reference for _, reference in pairs])

    def score_row(index: int) -> FloatArray:
        verifier = MatchVerifier(Segment(sources[index]), lambda item: Segment(sources[item]))
        query = Query(
            [pairs[index][0]],
            # The diagonal is known, and verifying it would decode every file twice more.
            excluded=[(index, 0.0, math.inf)] if search_method.uses_fingerprint else (),
            score_options=score_options,
            verifier=verifier,
        )
        scores = score_items(scorer, query, batch).scores
        if search_method.uses_fingerprint:
            scores[index] = 1
        return scores

    # Scores do not depend on the order of hits, so the graph is not built.
    scorer = search_method
    if isinstance(scorer, DefaultSearch):
        scorer = replace(scorer, uses_context=False)
    with ThreadPoolExecutor(jobs or os.process_cpu_count()) as executor:
        return np.array(list(executor.map(score_row, range(len(pairs)))))


def embed(
    sources: Sequence[Source],
    *,
    method: MethodLike = "default",
    model: ModelName | None = None,
    jobs: int | None = None,
) -> Float32Array:
    """Compute one vector for each source.

    Parameters
    ----------
    sources : sequence of str, path or Audio
        The n sounds.
    method, model, jobs
        As in `pairwise`.

    Returns
    -------
    ndarray of float32, shape (n, d)
        For the default method these are unit rows, whose cosines approximate its ranking.
        A file with several events gets their mean.
    """
    search_method = get_search_method(method, resolve_model(model))
    descriptions = _map_sources(extract_description, _list_sources(sources), search_method, jobs)
    return pool_descriptions(search_method, descriptions)


def pool_descriptions(method: SearchMethod, descriptions: Sequence[Description]) -> Float32Array:
    """Return the row of `embed` for each description. A missing embedding has zero columns."""
    if not descriptions:
        return np.zeros((0, 0), np.float32)
    batch = DescriptionBatch.from_descriptions(descriptions)
    offsets = np.searchsorted(batch.item_indices, np.arange(len(descriptions)))
    rows: FloatArray = batch.vectors.astype(np.float32)
    if (scoring := getattr(method, "scoring", None)) is None:
        sums = np.add.reduceat(rows, offsets)
        return np.asarray(sums / np.bincount(batch.item_indices)[:, None], np.float32)
    rows = normalize_rows(np.add.reduceat(rows, offsets))
    for name, weight, _ in scoring.embedding_weights:
        if name in batch.embeddings:
            block = normalize_rows(
                np.add.reduceat(batch.embeddings[name], offsets, dtype=np.float32)
            )
            rows = np.hstack([rows * (1 - weight) ** 0.5, block * weight**0.5])
    return normalize_rows(rows)


def extract_description(
    source: Source,
    method: SearchMethod,
    *,
    query: bool = False,
    start: float = 0.0,
    end: float | None = None,
) -> Description:
    """Analyze `source` from `start` to `end` seconds. The result's times count from `start`."""
    check_time_range(start, end)
    with open_pipeline(source, start, end) as pipeline:
        if not method.uses_fingerprint:
            return method.extract_description(pipeline, query=query)
        finish_fingerprint = FingerprintAnalyzer(query=query).attach(pipeline)
        description = method.extract_description(pipeline, query=query)
        return replace(description, fingerprint=finish_fingerprint().arrays["fingerprint"])


def extract_query_and_reference(
    source: Source, method: SearchMethod
) -> tuple[Description, Description]:
    """Describe `source` as a query, and as a library would store it."""
    with open_pipeline(source) as pipeline:
        analyzers = [FingerprintAnalyzer(query=True), FingerprintAnalyzer()]
        finishers = [each.attach(pipeline) for each in analyzers if method.uses_fingerprint]
        query = reference = method.extract_description(pipeline)
        if finishers:
            query, reference = (
                replace(reference, fingerprint=finish().arrays["fingerprint"])
                for finish in finishers
            )
    # A query differs from a reference only in having fewer events.
    if len(reference.sounds) > 1:
        query = extract_description(source, method, query=True)
    return query, reference


def _list_sources(sources: Sequence[Source]) -> list[Source]:
    if isinstance(sources, str | os.PathLike | Audio):
        raise UsageError("sources is one sound; expected a list of paths or earmark.Audio")
    listed = list(sources)
    for source in listed:
        check_source(source)
    return listed


def _map_sources[Result](
    function: Callable[..., Result], sources: list[Source], method: SearchMethod, jobs: int | None
) -> list[Result]:
    """Return `function(source, method=method)` for each source, or raise the first error."""
    task, uses_model = partial(function, method=method), isinstance(method, ModelMethod)
    outcomes = (
        map_ordered(task, sources, jobs=jobs or prepare_method(method), uses_model=uses_model)
        if len(sources) >= _MIN_PARALLEL_SOURCES
        else (*map_ordered(task, [source]) for source in sources)
    )
    results = []
    for source, outcome in outcomes:
        if isinstance(outcome, EarmarkError):
            with prefix_errors_with_path(source):
                raise outcome
        results.append(outcome)
    return results


def _compare_verified(
    method: SearchMethod,
    query: Description,
    reference: Description,
    score_options: ScoreOptions,
    verifier: MatchVerifier,
) -> Comparison:
    """Compare two descriptions, with the verdict that their decoded audio supports."""
    batch = DescriptionBatch.from_descriptions([reference])
    placeholder = Match(0, 0.0, 0.0, 0.0, {}, {})
    [best] = rerank_exact_matches(Query([query], top=1, verifier=verifier), batch, [placeholder])
    if best.verdict == SAME_RECORDING:
        comparison = method.compare_descriptions(query, reference, score_options)
        aspects = dict.fromkeys(comparison.aspects, best.score)
        return Comparison(best.score, best.factors, comparison.matches, aspects, best.verdict)
    # Without a fingerprint, the score is the similarity alone.
    query = replace(query, fingerprint=query.fingerprint[:0])
    comparison = method.compare_descriptions(query, reference, score_options)
    return replace(comparison, verdict=best.verdict or comparison.verdict)


def _shift_span(span: tuple[float, float], seconds: float) -> tuple[float, float]:
    return span[0] + seconds, span[1] + seconds
