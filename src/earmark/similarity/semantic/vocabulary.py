"""Text queries without a text model: a table of CLAP's embeddings of words and phrases.

A query is covered greedily by the longest terms of the table, whose weighted vectors are summed.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.array_types import Float32Array

VOCABULARY_PATH = Path(__file__).with_name("vocabulary.npz")
#: Words that say nothing about a sound, unless they are the whole query.
STOP_WORDS = frozenset(
    "a an and are as at audio being by effect effects for from fx in into is it its like of on "  # noqa: SIM905
    "onto or recording s sample samples sfx some somebody someone something sound sounding sounds "
    "that the this to very while with".split()
)
_MAX_TERM_WORDS = 4
# A plural, -ing or -ed suffix after a stem of at least three letters, one of them a vowel.
_INFLECTED = re.compile(r"((?=.{3})[^aeiouy]*[aeiouy].*?)(?<=...)(?:ings?|ed|(?<![su])s)")


class TextEmbedding(NamedTuple):
    """A query's unit vector, or None if no word of it is known, and its unknown words."""

    vector: Float32Array | None
    unknown_words: tuple[str, ...]


class Vocabulary:
    """Terms and their `vectors`, shape (term_count, 128), whose norms are their weights."""

    def __init__(self, terms: Sequence[str], vectors: Float32Array) -> None:
        self.terms, self.vectors = terms, vectors
        term_words = [_split_words(term) for term in terms]
        self._exact_indices = {words: index for index, words in enumerate(term_words)}
        # Of the terms with the same stems, the shortest is the least specific.
        by_length = sorted(range(len(terms)), key=lambda index: -len(terms[index]))
        self._stem_indices = {_get_stems(term_words[index]): index for index in by_length}

    def find_term(self, words: tuple[str, ...]) -> int | None:
        """Return the index of the term `words`, or of one that differs in order and inflection."""
        index = self._exact_indices.get(words)
        if index is None and STOP_WORDS.isdisjoint((words[0], words[-1])):
            return self._stem_indices.get(_get_stems(words))
        return index


@cache
def load_vocabulary() -> Vocabulary:
    """Load the shipped table."""
    with np.load(VOCABULARY_PATH) as arrays:
        terms = arrays["terms"].tobytes().decode().split("\n")
        return Vocabulary(terms, arrays["vectors"] * arrays["weights"].astype(np.float32)[:, None])


def embed_text(text: str) -> TextEmbedding:
    """Embed an English query in the space of the distilled network.

    Parameters
    ----------
    text : str
        Such as "glass breaking". Letter case, accents and punctuation are ignored.

    Returns
    -------
    TextEmbedding
        The vector of the known words, shape (128,), and the others in their order.
    """
    vocabulary, words = load_vocabulary(), _split_words(text)
    is_pending = [word not in STOP_WORDS for word in words]
    if not any(is_pending):
        is_pending = [True] * len(words)
    indices, is_matched = set(), [False] * len(words)
    for length in range(_MAX_TERM_WORDS, 0, -1):
        for start in range(len(words) - length + 1):
            span = slice(start, start + length)
            is_free = any(is_pending[span]) and not any(is_matched[span])
            if is_free and (index := vocabulary.find_term(words[span])) is not None:
                indices.add(index)
                is_matched[span], is_pending[span] = [True] * length, [False] * length
    unknown = dict.fromkeys(word for word, flag in zip(words, is_pending, strict=True) if flag)
    if not indices:
        return TextEmbedding(None, tuple(unknown))
    total = vocabulary.vectors[sorted(indices)].sum(axis=0)
    return TextEmbedding(total / np.linalg.norm(total), tuple(unknown))


def _split_words(text: str) -> tuple[str, ...]:
    unaccented = re.sub(
        r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", text.lower())
    )
    words = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in unaccented)
    return tuple(unicodedata.normalize("NFC", words).split())


def _get_stems(words: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(stem_word(word) for word in words if word not in STOP_WORDS))


@cache
def stem_word(word: str) -> str:
    """Map a word's inflections to one key: "tap" for "taps" and "tapping", "tape" for "taped"."""
    match = _INFLECTED.fullmatch(word)
    stem = match[1] if match else word
    if match and not word.endswith("s") and re.fullmatch(r"[^aeiou]*[aeiou][^aeiouwxy]", stem):
        return stem + "e"
    stem = re.sub(r"([bdgmnprt])\1$", r"\1", stem)
    if re.fullmatch(r"[^aeiou]*[aeiou][^aeiouwxy]e", stem):
        return stem
    return re.sub(r"(?:ie?|y)$", "y", stem).removesuffix("e")
