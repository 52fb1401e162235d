"""The default search method.

Extraction: frontend -> event_detection -> frame_features -> segmentation -> pooling -> embedding.
Ranking: fusion and segment_matching -> scoring -> manifold_ranking -> non_max_suppression.
Fingerprint matches are then ranked first.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from earmark.analysis.pipeline import Pipeline
from earmark.array_types import FloatArray, IntArray
from earmark.pretrained.vectors import normalize_rows
from earmark.similarity.assignment import UNMATCHED
from earmark.similarity.base import Comparison, Match, Query, SegmentMatch
from earmark.similarity.default.embedding import EVENT_BLOCKS
from earmark.similarity.default.extraction import extract_description
from earmark.similarity.default.fusion import (
    FOCUS_WEIGHT,
    MOVEMENT_COLUMNS,
    MOVEMENT_WEIGHT,
    EventVectors,
    compute_cosines,
    get_column_scales,
)
from earmark.similarity.default.high_band import DOMINANT_WEIGHT, HighBandEncoder, HighBands
from earmark.similarity.default.manifold_ranking import KnnGraph, build_knn_graph, diffuse_scores
from earmark.similarity.default.non_max_suppression import (
    build_eligibility_mask,
    select_top_matches,
)
from earmark.similarity.default.scoring import (
    FACTORS,
    Scoring,
    get_batch_vectors,
    map_cosine_to_score,
)
from earmark.similarity.description import Description, DescriptionBatch
from earmark.similarity.event_embeddings import EventEncoder, get_query_stride
from earmark.similarity.fingerprint import rerank_exact_matches
from earmark.similarity.score_options import ScoreOptions
from earmark.similarity.semantic.network import DistilledEncoder

# A batch of up to this many events has one graph for all queries. A larger or a prefiltered one
# gets a local graph of the query's best events, few of them from one file.
_MAX_GLOBAL_GRAPH_EVENTS = 2_500
_LOCAL_GRAPH_EVENTS, _LOCAL_GRAPH_EVENTS_PER_FILE = 256, 4
# The context factor of an event that the diffusion does not reach. A local graph is less reliable.
_GLOBAL_CONTEXT_FLOOR, _LOCAL_CONTEXT_FLOOR = 0.05, 0.3
# The best of a file's n events scores higher by chance, so it loses this fraction for each unit of
# ln n, up to a limit that keeps events findable in recordings of hours.
_LENGTH_PENALTY, _MAX_PENALIZED_EVENTS = 0.032, 256
# An event loses this multiple of the margin by which it is closer to a negative example. A penalty
# on the similarity itself would also punish what that example has in common with the query.
_NEGATIVE_PENALTY = 3
# Over this range of scores the context and length factors rise to 1, so that a near copy leads.
_NEAR_COPY_RANGE = (0.92, 0.97)


class Ranking(NamedTuple):
    """The values that order a batch's n events for one query, each of shape (n,)."""

    scores: FloatArray
    #: The terms of `scores`, then the multipliers that turn them into `relevances`.
    factors: dict[str, FloatArray]
    relevances: FloatArray
    #: The primary example's nearest event.
    nearest: IntArray


@dataclass(frozen=True)
class DefaultSearch:
    """Scores events by fused embeddings and matched segments, and orders them on a k-NN graph."""

    name: ClassVar[str] = "default"
    version: ClassVar[str] = "5"
    #: Version 4 has the same built-in vectors, and no `Description.embeddings`.
    compatible_versions: ClassVar[tuple[str, ...]] = ("4",)
    uses_fingerprint: ClassVar[bool] = True

    scoring: Scoring = field(default_factory=Scoring)
    uses_context: bool = True

    def get_encoders(self, sample_rate: int) -> dict[str, EventEncoder]:
        """Return the encoders of `Description.embeddings`, for a file of `sample_rate` Hz."""
        return {"learned": DistilledEncoder(), "high_band": HighBandEncoder(sample_rate)}

    def extract_description(self, pipeline: Pipeline, *, query: bool = False) -> Description:
        return extract_description(pipeline, self.get_encoders(pipeline.reader.rate), query=query)

    def compute_index_vectors(self, description: Description) -> dict[str, FloatArray]:
        vectors = {"default": description.vectors} | {
            name: description.embeddings[name]
            for name, _, _ in self.scoring.embedding_weights
            if name in description.embeddings
        }
        if "high_band" in description.embeddings:
            # Only the few events that have nothing in the low band need this index.
            bands = HighBands.from_descriptors(description.embeddings["high_band"])
            if bands.dominance.any():
                vectors["high_band"] = bands.amplitudes[bands.dominance > 0]
        return {name: normalize_rows(rows) for name, rows in vectors.items()}

    def compute_query_vectors(
        self, example: Description, *, focus: str | None = None
    ) -> dict[str, FloatArray]:
        events = np.arange(0, len(example.sounds), get_query_stride(len(example.sounds)))
        vectors = EventVectors.from_description(example, focus).select_events(events)
        # Stored vectors have no focus, so the query's are scaled for both sides.
        builtin = normalize_rows(vectors.builtin * get_column_scales(focus))
        scale = 1 - FOCUS_WEIGHT if focus else 1
        movement_weights = scale * MOVEMENT_WEIGHT.speech_weight * vectors.speech[:, None]
        builtin *= 1 - movement_weights
        # In a stored vector, each of the n blocks has a norm of 1 / sqrt(n).
        movement = vectors.embeddings["movement"] * len(EVENT_BLOCKS) ** 0.5
        builtin[:, MOVEMENT_COLUMNS] += movement_weights * movement
        blends: list[tuple[str, FloatArray, FloatArray]] = [
            (name, vectors.embeddings[name], scale * np.interp(vectors.speech, (0, 1), weights))
            for name, *weights in self.scoring.embedding_weights
            if name in vectors.embeddings
        ]
        if (bands := vectors.high_bands).dominance.any():
            blends.append(("high_band", bands.amplitudes, DOMINANT_WEIGHT * bands.dominance))
        weighted: dict[str, FloatArray] = {"default": builtin}
        for name, unit_rows, weight in blends:
            weighted = {key: value * (1 - weight[:, None]) for key, value in weighted.items()}
            weighted[name] = unit_rows * weight[:, None]
        return weighted

    def rank_events(self, query: Query, batch: DescriptionBatch) -> Ranking:
        """Score every event of `batch`, and compute its relevance."""
        options = query.score_options
        pairs = [self.scoring.compute_factors(e, batch, options.focus) for e in query.examples]
        terms = np.mean([pair.factors for pair in pairs], axis=0)
        scores = self.scoring.combine_factors(terms, options)
        min_multipliers = np.interp(scores, _NEAR_COPY_RANGE, (0, 1))
        multipliers = {"length": np.maximum(compute_length_factors(batch), min_multipliers)}
        if query.negative_examples:
            multipliers["unlike"] = self.compute_negative_factors(query, batch, scores)
        relevances = scores * np.prod(list(multipliers.values()), axis=0)
        context = self._compute_context(query, batch, relevances) if self.uses_context else None
        if context is not None:
            multipliers["context"] = np.maximum(context, min_multipliers)
            relevances *= multipliers["context"]
        factors = dict(zip(FACTORS, terms.T, strict=True)) | multipliers
        return Ranking(scores, factors, relevances, pairs[0].nearest)

    def rank_candidates(self, query: Query, batch: DescriptionBatch) -> list[Match]:
        scoring, focus = self.scoring, query.score_options.focus
        scores, factors, relevances, nearest = self.rank_events(query, batch)
        selected = select_top_matches(relevances, scores >= scoring.related_threshold, query, batch)
        events = np.array([event for event, _ in selected], int)
        aspects = scoring.compute_aspect_scores(
            EventVectors.from_description(query.examples[0], focus),
            nearest[events],
            get_batch_vectors(batch, focus).select_events(events),
        )
        factor_rows = np.column_stack([values[events] for values in factors.values()])
        columns = (
            array[events] for array in (batch.item_indices, batch.sounds, scores, relevances)
        )
        rows = zip(*(c.tolist() for c in (*columns, factor_rows)), aspects, selected, strict=True)
        matches = [
            Match(
                *(item, start, end, score, dict(zip(factors, row, strict=True)), aspect_scores),
                *(scoring.get_verdict(score), more_count, relevance),
            )
            for item, (start, end), score, relevance, row, aspect_scores, (_, more_count) in rows
        ]
        return rerank_exact_matches(query, batch, matches, aspects=scoring.get_aspect_names())

    def compare_descriptions(
        self, query: Description, reference: Description, score_options: ScoreOptions
    ) -> Comparison:
        batch = DescriptionBatch.from_descriptions([reference])
        request = Query([query], top=1, score_options=score_options)
        [best] = replace(self, uses_context=False).rank_candidates(request, batch)
        is_fingerprint_match = best.relevance in (None, 1)
        if is_fingerprint_match and len(reference.sounds) > 1:
            matches = _align_segments(query, reference, best)
        else:
            matches = self._match_segments(query, batch, best, score_options.focus)
        factors = {name: best.factors[name] for name in FACTORS}
        return Comparison(best.score, factors, tuple(matches), best.aspects, best.verdict)

    def compute_negative_factors(
        self, query: Query, batch: DescriptionBatch, scores: FloatArray
    ) -> FloatArray:
        """Return each event's multiplier, below 1 if it is closer to a negative example."""
        margins, options = np.zeros(len(scores)), query.score_options
        for example in query.negative_examples:
            terms = self.scoring.compute_factors(example, batch, options.focus).factors
            margins = np.maximum(margins, self.scoring.combine_factors(terms, options) - scores)
        factors: FloatArray = np.exp(-_NEGATIVE_PENALTY * margins / np.maximum(scores, 0.1))
        return factors

    def _compute_context(
        self, query: Query, batch: DescriptionBatch, relevances: FloatArray
    ) -> FloatArray | None:
        """Return each event's context factor, or None if the batch is too small for a graph."""
        focus = query.score_options.focus
        vectors = get_batch_vectors(batch, focus)
        if len(relevances) <= _MAX_GLOBAL_GRAPH_EVENTS and not batch.is_prefiltered:
            if (key := (self.scoring, focus)) not in batch.cache:
                batch.cache[key] = self._build_graph(vectors, focus)
            events: IntArray = np.arange(len(relevances))
            graph, floor = batch.cache[key], _GLOBAL_CONTEXT_FLOOR
        else:
            events, floor = _select_local_events(batch, relevances), _LOCAL_CONTEXT_FLOOR
            graph = self._build_graph(vectors.select_events(events), focus)
        if graph is None:
            return None
        seed_scores = np.where(build_eligibility_mask(query, batch), relevances, -1)
        context = np.full(len(relevances), floor)
        context[events] += (1 - floor) * diffuse_scores(graph, seed_scores[events])
        return context

    def _build_graph(self, vectors: EventVectors, focus: str | None) -> KnnGraph | None:
        weights = self.scoring.embedding_weights
        return build_knn_graph(
            len(vectors.builtin),
            lambda rows: compute_cosines(
                vectors.select_events(rows), vectors, weights, focus, reproducible=False
            ),
        )

    def _match_segments(
        self, query: Description, batch: DescriptionBatch, match: Match, focus: str | None
    ) -> Iterator[SegmentMatch]:
        """Yield the segment assignment of the event that is nearest to the span of `match`."""
        _, nearest, assignments = self.scoring.compute_factors(query, batch, focus)
        event = np.abs(batch.sounds - (match.start, match.end)).sum(axis=1).argmin()
        query_spans = query.segments[slice(*query.members[nearest[event]])].tolist()
        reference_spans = batch.segments[slice(*batch.members[event])].tolist()
        weights = map_cosine_to_score(assignments.edge_cosines[event]).tolist()
        for i, j in enumerate(assignments.assignment[event]):
            if j != UNMATCHED:
                yield SegmentMatch(tuple(query_spans[i]), tuple(reference_spans[j]), weights[i])


def compute_length_factors(batch: DescriptionBatch) -> FloatArray:
    """Return each event's multiplier for the number of events in its file: 1 for a short clip."""
    event_counts = np.bincount(batch.item_indices).clip(1, _MAX_PENALIZED_EVENTS)
    factors: FloatArray = (1 - _LENGTH_PENALTY * np.log(event_counts))[batch.item_indices]
    return factors


def _select_local_events(batch: DescriptionBatch, relevances: FloatArray) -> IntArray:
    """Return the indices of the best events, ascending, with a limit for each file."""
    by_item = np.lexsort((-relevances, batch.item_indices))
    ranks = np.arange(len(by_item)) - np.searchsorted(batch.item_indices, batch.item_indices)
    limit = max(_LOCAL_GRAPH_EVENTS_PER_FILE, _LOCAL_GRAPH_EVENTS // len(batch.items))
    events = by_item[ranks < limit]
    return np.sort(events[np.argsort(-relevances[events], kind="stable")[:_LOCAL_GRAPH_EVENTS]])


def _align_segments(
    query: Description, reference: Description, match: Match
) -> Iterator[SegmentMatch]:
    """Yield the whole query as consecutive segments, each with its time in the same recording."""
    # A match starts at 0 if the query has more leading silence than the reference.
    offset = match.start or min(0.0, float(reference.sounds[0, 0] - query.sounds[0, 0]))
    position = max(0.0, -offset)
    for start, end in query.segments.tolist():
        if (start := max(start, position)) < (end := min(end, match.end - offset)):
            yield SegmentMatch((start, end), (start + offset, end + offset), match.score)
            position = end
