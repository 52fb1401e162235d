"""Compare songs as wholes.

Each event of one song is matched with its nearest event in the other. The score comes from the
mean fused cosine of these matches in both directions: the symmetric Chamfer similarity.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earmark.array_types import FloatArray
from earmark.similarity.base import Match, Query
from earmark.similarity.default.fusion import EmbeddingWeight, EventVectors, compute_cosines
from earmark.similarity.default.scoring import Scoring, map_cosine_to_score
from earmark.similarity.description import Description, DescriptionBatch
from earmark.similarity.fingerprint import MAX_SIMILARITY_SCORE

# With more events a song would find nearer matches by chance, so each uses at most this many.
_MAX_EVENTS = 48
# A song loses this multiple of the margin by which it is closer to a negative example.
_NEGATIVE_PENALTY = 3

#: The weights and the verdict thresholds for songs, without and with a CLAP embedding. About
#: 1% of the pairs from different albums are very close, and 10% related.
SONG_SCORING = Scoring(very_close_threshold=0.85, related_threshold=0.81)
CLAP_SONG_SCORING = Scoring(
    (*SONG_SCORING.embedding_weights, EmbeddingWeight("model", 0.6)),
    very_close_threshold=0.76,
    related_threshold=0.69,
)


class SongRange(NamedTuple):
    """A song: a time range, in seconds, of one item of a batch."""

    item_index: int
    start: float
    end: float


def embed_song(
    description: Description, start: float = 0.0, end: float = math.inf, *, focus: str | None = None
) -> EventVectors:
    """Select evenly spaced events between `start` and `end`. There may be none."""
    midpoints = description.sounds.mean(axis=1)
    events = np.flatnonzero((start <= midpoints) & (midpoints < end))
    events = events[np.linspace(0, len(events) - 1, min(len(events), _MAX_EVENTS), dtype=int)]
    return EventVectors.from_description(description, focus).select_events(events)


def score_songs(
    query: EventVectors, songs: Sequence[EventVectors], scoring: Scoring, focus: str | None = None
) -> FloatArray:
    """Score each of `songs` against `query`, in [0, 1]. Each needs at least one event."""
    similarities = np.empty(len(songs))
    for index, song in enumerate(songs):
        cosines = compute_cosines(query, song, scoring.embedding_weights, focus)
        similarities[index] = (cosines.max(axis=0).mean() + cosines.max(axis=1).mean()) / 2
    return map_cosine_to_score(similarities)


def rank_songs(
    query: Query, batch: DescriptionBatch, ranges: Sequence[SongRange], scoring: Scoring
) -> list[Match]:
    """Return a match for each of `ranges` that has an event, best first."""
    focus = query.score_options.focus
    embedded = {
        song: embed_song(batch.items[song.item_index], song.start, song.end, focus=focus)
        for song in ranges
    }
    embedded = {song: vectors for song, vectors in embedded.items() if len(vectors.builtin)}

    def score_example(example: Description) -> FloatArray:
        return score_songs(
            embed_song(example, focus=focus), list(embedded.values()), scoring, focus
        )

    scores = np.minimum(
        np.mean(list(map(score_example, query.examples)), axis=0), MAX_SIMILARITY_SCORE
    )
    margins = np.max([0 * scores, *(score_example(e) - scores for e in query.negative_examples)], 0)
    relevances = scores * np.exp(-_NEGATIVE_PENALTY * margins / np.maximum(scores, 0.1))
    matches = [
        Match(
            *song, score, {"acoustic": score}, {}, scoring.get_verdict(score), relevance=relevance
        )
        for song, score, relevance in zip(
            embedded, scores.tolist(), relevances.tolist(), strict=True
        )
    ]
    return [matches[index] for index in np.argsort(-relevances, kind="stable")]
