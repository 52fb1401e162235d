"""The score of a pair of events, which depends on nothing else."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earmark.array_types import Float32Array, FloatArray, IntArray
from earmark.pretrained.vectors import normalize_rows
from earmark.similarity.default.embedding import EVENT_BLOCKS
from earmark.similarity.default.fusion import (
    FOCUS_WEIGHT,
    EmbeddingWeight,
    EventVectors,
    compute_cosines,
)
from earmark.similarity.default.high_band import adjust_cosines
from earmark.similarity.default.segment_matching import SegmentAssignments, match_segments
from earmark.similarity.description import Description, DescriptionBatch
from earmark.similarity.event_embeddings import get_query_stride
from earmark.similarity.fingerprint import MAX_SIMILARITY_SCORE
from earmark.similarity.score_options import ScoreOptions

FACTORS = ("acoustic", "order", "interference")


class PairFactors(NamedTuple):
    """The comparison of one example with each of a batch's n events."""

    #: (n, 3), in the order of `FACTORS`.
    factors: FloatArray
    #: (n,): the example's nearest event, whose segments were matched.
    nearest: IntArray
    assignments: SegmentAssignments


@dataclass(frozen=True, slots=True)
class Scoring:
    """The weights of a score, and the thresholds of its verdicts."""

    #: The embeddings that are blended into the cosine of the built-in vectors, in this order.
    embedding_weights: tuple[EmbeddingWeight, ...] = (EmbeddingWeight("learned", 0.45),)
    #: The weight of the matched segments in the acoustic factor. The fused cosine has the rest.
    segment_weight: float = 0.2
    order: float = 0.03
    interference: float = 0.03
    very_close_threshold: float = 0.80
    related_threshold: float = 0.65

    def compute_factors(
        self, example: Description, batch: DescriptionBatch, focus: str | None
    ) -> PairFactors:
        """Compare `example` with every event of `batch`."""
        events = np.arange(0, len(example.sounds), get_query_stride(len(example.sounds)))
        vectors = EventVectors.from_description(example, focus).select_events(events)
        cosines = compute_cosines(
            vectors, get_batch_vectors(batch, focus), self.embedding_weights, focus
        )
        nearest, fused = events[cosines.argmax(axis=0)], cosines.max(axis=0)
        if len(events) > 1:
            # A long query favours files that have a close event for each of its own.
            offsets = np.searchsorted(batch.item_indices, np.arange(len(batch.items)))
            coverage = np.maximum.reduceat(cosines, offsets, axis=1).mean(axis=0)
            fused += (coverage[batch.item_indices] - fused) * (1 - 1 / len(events))
        assignments = match_segments(example, nearest, batch)
        segment_weight = self.segment_weight * (1 - FOCUS_WEIGHT if focus else 1)
        acoustic = map_cosine_to_score(fused + (assignments.cosines - fused) * segment_weight)
        factors = np.column_stack([acoustic, assignments.order, assignments.interference])
        return PairFactors(factors, nearest, assignments)

    def combine_factors(self, factors: FloatArray, options: ScoreOptions) -> FloatArray:
        """Return the weighted sum of each row of `factors`."""
        weights = options.resolve_weights(order=self.order, interference=self.interference)
        scores: FloatArray = np.minimum(np.vecdot(factors, np.array(weights)), MAX_SIMILARITY_SCORE)
        return scores

    def compute_aspect_scores(
        self, a: EventVectors, indices: IntArray, b: EventVectors
    ) -> list[dict[str, float]]:
        """Score event `indices[i]` of `a` against event `i` of `b` in the aspects of both."""
        paired, aspects, start = a.select_events(indices), {}, 0
        for name, width in EVENT_BLOCKS:
            x, y = (normalize_rows(side.builtin[:, start : start + width]) for side in (paired, b))
            aspects[name], start = np.vecdot(x, y), start + width
        events, rows = np.unique(indices, return_inverse=True)
        timbre = np.tile(aspects["timbre"], (len(events), 1))
        adjust_cosines(timbre, a.select_events(events).high_bands, b.high_bands, 2.0)
        aspects["timbre"] = timbre[rows, np.arange(len(rows))]
        for name, _, _ in self.embedding_weights:
            if name in a.embeddings and name in b.embeddings:
                x, y = paired.embeddings[name], b.embeddings[name]
                if x.shape == y.shape:
                    aspects[name] = np.where(x.any(1) & y.any(1), np.vecdot(x, y), np.nan)
        table = map_cosine_to_score(np.column_stack(list(aspects.values()))).tolist()
        # A NaN, which differs from itself, marks a missing embedding.
        return [
            {name: value for name, value in zip(aspects, row, strict=True) if value == value}
            for row in table
        ]

    def get_aspect_names(self) -> list[str]:
        """Return the keys of `compute_aspect_scores`, if no embedding is missing."""
        return [block.name for block in EVENT_BLOCKS] + [w.name for w in self.embedding_weights]

    def get_verdict(self, score: float) -> str:
        """Return the verdict for the score of two different recordings."""
        if score >= self.very_close_threshold:
            return "very close"
        return "related" if score >= self.related_threshold else "distant"


def get_batch_vectors(batch: DescriptionBatch, focus: str | None) -> EventVectors:
    """Return the vectors of the events of `batch`, which caches them."""
    if (key := (EventVectors, focus)) not in batch.cache:
        batch.cache[key] = EventVectors.from_description(batch, focus)
    vectors: EventVectors = batch.cache[key]
    return vectors


def map_cosine_to_score(cosines: FloatArray | Float32Array) -> FloatArray:
    """Map cosines to [0, 1], where orthogonal vectors score 0.25."""
    scores: FloatArray = np.square((1 + cosines.clip(-1, 1)) / 2)
    return scores
