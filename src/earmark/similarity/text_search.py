"""Rank events by a text, alone or with examples.

An event is scored by the CLAP model's embedding if it has one, and otherwise by the built-in
distilled network's. Each one's cosines are mapped to the scale of the scores by example, so that
the same verdicts apply, and a library can be searched while its model is being backfilled.
"""

import string
from collections.abc import Iterator

import numpy as np

from earmark.array_types import FloatArray
from earmark.errors import UsageError
from earmark.similarity.base import Match, ModelMethod, Query, SearchMethod, TextQuery
from earmark.similarity.default import DefaultSearch
from earmark.similarity.default.method import compute_length_factors
from earmark.similarity.default.non_max_suppression import select_top_matches
from earmark.similarity.default.scoring import FACTORS, Scoring, get_batch_vectors
from earmark.similarity.description import DescriptionBatch
from earmark.similarity.fingerprint import rerank_exact_matches
from earmark.similarity.neural.analyzer import MODEL_EMBEDDING
from earmark.similarity.semantic.vocabulary import STOP_WORDS, embed_text
lazy from earmark.pretrained.encoder import PretrainedEncoder

MAX_TEXT_LENGTH = 1000
_LEARNED_EMBEDDING = "learned"
#: The cosines from which a hit is `related` and `very close`, by embedding.
COSINE_THRESHOLDS = {MODEL_EMBEDDING: (0.44, 0.55), _LEARNED_EMBEDDING: (0.34, 0.48)}
# The score of a cosine of 0, as in `map_cosine_to_score`.
_ORTHOGONAL_SCORE = 0.25


def encode_text(method: SearchMethod, text: str) -> TextQuery:
    """Encode `text` for the embeddings that `method` stores."""
    if not isinstance(method, DefaultSearch):
        raise UsageError(f"a search by text needs the default method, not method={method.name!r}")
    if not text.strip():
        raise UsageError('the text is empty; describe a sound, such as "glass breaking"')
    if len(text) > MAX_TEXT_LENGTH:
        raise UsageError(f"the text has {len(text)} characters; the limit is {MAX_TEXT_LENGTH}")
    keywords = tuple(_iter_keywords(text))
    vector, unknown_words = embed_text(text)
    vectors = {} if vector is None else {_LEARNED_EMBEDDING: vector}
    if not (isinstance(method, ModelMethod) and method.model.supports_text):
        return TextQuery(vectors, unknown_words, keywords)
    encoder = PretrainedEncoder(method.model)
    vectors = {MODEL_EMBEDDING: encoder.embed_text(text)} | vectors
    return TextQuery(vectors, (), keywords, encoder.is_calibrated)


def rank_by_text(method: SearchMethod, query: Query, batch: DescriptionBatch) -> list[Match]:
    """Return the best matches for `query.text`, which counts as much as all its examples."""
    assert isinstance(method, DefaultSearch)
    assert query.text is not None
    text = query.text
    scoring = method.scoring
    scores = compute_text_scores(text, batch, scoring)
    factors, is_related = {"text": scores}, scores >= scoring.related_threshold
    if text.matches_keywords:
        # A name is independent evidence, which by itself makes a file just `related`.
        remainder = (1 - scoring.related_threshold) * (1 - scores) / (1 - _ORTHOGONAL_SCORE)
        factors["name"] = np.ones_like(scores)
        scores = np.maximum(1 - remainder, scoring.related_threshold)
    if query.examples:
        options = query.score_options
        pairs = [scoring.compute_factors(each, batch, options.focus) for each in query.examples]
        terms = np.mean([pair.factors for pair in pairs], axis=0)
        factors |= zip(FACTORS, terms.T, strict=True)
        scores = (scores + scoring.combine_factors(terms, options)) / 2
        is_related = scores >= scoring.related_threshold
    factors["length"] = compute_length_factors(batch)
    relevances = scores * factors["length"]
    if query.negative_examples:
        factors["unlike"] = method.compute_negative_factors(query, batch, scores)
        relevances *= factors["unlike"]

    # Within a file that only its name makes related, the sound still selects the time range.
    sort_keys = relevances + 1e-6 * factors["text"]
    matches = [
        Match(
            int(batch.item_indices[event]),
            start=float(batch.sounds[event, 0]),
            end=float(batch.sounds[event, 1]),
            score=float(scores[event]),
            factors={name: float(values[event]) for name, values in factors.items()},
            aspects={},
            verdict=scoring.get_verdict(scores[event]) if text.is_calibrated else None,
            more=more_count if text.is_calibrated else 0,
            relevance=float(relevances[event]),
        )
        for event, more_count in select_top_matches(sort_keys, is_related, query, batch)
    ]
    return rerank_exact_matches(query, batch, matches) if query.examples else matches


def compute_text_scores(text: TextQuery, batch: DescriptionBatch, scoring: Scoring) -> FloatArray:
    """Score each event by the first of `text.vectors` whose embedding it has, and otherwise 0."""
    embeddings, scores = get_batch_vectors(batch, None).embeddings, np.zeros(len(batch.sounds))
    anchors = (0, _ORTHOGONAL_SCORE, scoring.related_threshold, scoring.very_close_threshold, 1)
    for name, vector in reversed(list(text.vectors.items())):
        if name in embeddings and embeddings[name].shape[1] == len(vector):
            cosines = np.vecdot(embeddings[name], vector)
            mapped = np.interp(cosines, (-1, 0, *COSINE_THRESHOLDS[name], 1), anchors)
            scores = np.where(embeddings[name].any(axis=1), mapped, scores)
    return scores


def _iter_keywords(text: str) -> Iterator[str]:
    """Yield the content words, without the characters that are operators in a keyword query."""
    for token in text.replace("*", " ").split():
        word = token.lstrip(string.punctuation).rstrip(".,;:!?\"')")
        if word and word.lower() not in STOP_WORDS:
            yield word
