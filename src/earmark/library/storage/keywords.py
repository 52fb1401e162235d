"""Tokens and queries for the FTS5 index of names, directories and tags.

Tokenization is done here, since FTS5's own would stem prefixes and split at combining marks.
"""

import re
import unicodedata
from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple

lazy from snowballstemmer.english_stemmer import EnglishStemmer

from earmark.errors import UsageError

MAX_QUERY_WORDS = 64

# Scripts whose words are not separated by spaces: Thai, kana, Han and Hangul.
_UNSPACED = "[\u0e01-\u0e30\u0e32\u0e33\u0e40-\u0e46\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3]"
_SHARP = r"(?<=(?<![A-Za-z])[A-Ga-g]#)"
# The boundaries inside "DOORWood", "doorSlam2", "F#m" or a word of an unspaced script.
_PART_BOUNDARY = re.compile(
    r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\d)(?=\D)|(?<=\D)(?=\d)"
    rf"|{_SHARP}|(?={_UNSPACED})|(?<={_UNSPACED})(?=[A-Za-z])"
)
# A number sign is part of a word only after a note's letter.
_NUMBER_SIGN = re.compile(r"(?<![A-Ga-g])#|(?<=[A-Za-z][a-g])#|(?<=[A-Z][A-G])#")
_ACCENT = re.compile("[\u0300-\u036f]")
# Letters that Unicode does not decompose into a base letter and an accent.
_BASE_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i"}
    | {"æ": "ae", "œ": "oe", "þ": "th", "♯": "#", "♭": "b"}
)
# A compound with only one known part splits if both parts have at least this many letters.
_MIN_UNKNOWN_PART_LENGTH = 4


class KeywordQuery(NamedTuple):
    """FTS5 expressions for the files to keep and for those to drop; empty for no condition."""

    included: str
    excluded: str


class _SeparatorTable(dict[int, int]):
    """A table for `str.translate` that turns all but letters, marks and digits into spaces."""

    def __missing__(self, code_point: int) -> int:
        character = chr(code_point)
        is_kept = unicodedata.category(character)[0] in "LMN" or character in "#♯♭"
        return self.setdefault(code_point, code_point if is_kept else ord(" "))


_SEPARATORS = _SeparatorTable()


def fold_text(text: str) -> str:
    """Remove case and accents from `text`."""
    folded = unicodedata.normalize("NFKD", text.encode(errors="replace").decode()).casefold()
    return unicodedata.normalize("NFC", _ACCENT.sub("", folded).translate(_BASE_LETTERS))


def tokenize_text(text: str) -> str:
    """Return the tokens to index: the stems of all parts in order, then every other form."""
    words = _split_words(text)
    stems = [*map(_stem_word, _split_parts(word)) for word in words]
    forms = [*_get_forms(word) for word in words]
    return " ".join([*stems, *sorted(set(forms) - set(stems))])


def parse_keyword_query(text: str) -> KeywordQuery:
    """Parse words that must all occur. A leading `-` excludes, and a final `*` is a prefix."""
    included: list[tuple[str, bool]] = []
    excluded: list[list[tuple[str, bool]]] = []
    for chunk in text.split():
        *prefixes, rest = chunk.split("*")
        terms = [*_split_terms(prefix, is_prefix=True) for prefix in prefixes]
        terms += _split_terms(rest, is_prefix=False)
        if chunk.startswith("-") and terms:
            excluded.append(terms)
        else:
            included += terms
    word_count = len(included) + sum(map(len, excluded))
    if not 0 < word_count <= MAX_QUERY_WORDS:
        raise UsageError(f"match has {word_count} words; expected 1 to {MAX_QUERY_WORDS}")
    exclusions = [f"({_build_conjunction(terms)})" for terms in excluded]
    return KeywordQuery(_build_conjunction(included), " OR ".join(exclusions))


def _split_terms(text: str, *, is_prefix: bool) -> list[tuple[str, bool]]:
    words = _split_words(text)
    return [(word, is_prefix and number == len(words)) for number, word in enumerate(words, 1)]


def _build_conjunction(terms: list[tuple[str, bool]]) -> str:
    """Require each term: alone, or joined to a neighbour as in "bassdrum"."""
    alternatives = [_build_phrases(*term) for term in terms]
    for index in range(1, len(terms)):
        (first, is_first_prefix), (second, is_prefix) = terms[index - 1 : index + 1]
        if not is_first_prefix and (first + second).isalpha():
            compound = _build_phrases(first + second, is_prefix)[0]
            alternatives[index - 1].append(compound)
            alternatives[index].append(compound)
    return " AND ".join(f"({' OR '.join(phrases)})" for phrases in alternatives)


def _build_phrases(word: str, is_prefix: bool) -> list[str]:
    """Return FTS5 phrases for `word` as one token, and as the sequence of its parts."""
    phrases = []
    for *parts, last in ([fold_text(word)], _split_parts(word)):
        stems = [*map(_stem_word, parts), last if is_prefix else _stem_word(last)]
        phrases.append(f'"{" ".join(stems)}"' + "*" * is_prefix)
    return phrases


def _split_words(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).translate(_SEPARATORS).replace("♯", "#")
    return [word for word in _NUMBER_SIGN.sub(" ", text).split() if fold_text(word).strip()]


@lru_cache(1 << 16)
def _split_parts(word: str) -> tuple[str, ...]:
    parts = fold_text(_PART_BOUNDARY.sub(" ", word)).split()
    return tuple(*_split_compound(part) for part in parts)


@lru_cache(1 << 16)
def _get_forms(word: str) -> frozenset[str]:
    """Return the unstemmed parts, which prefixes match, and the unsplit runs of letters."""
    runs = [*fold_text(_PART_BOUNDARY.sub(" ", word)).split(), *re.split(r"\d+", fold_text(word))]
    return frozenset(filter(None, [*_split_parts(word), *runs, *map(_stem_word, runs)]))


def _split_compound(word: str) -> list[str]:
    """Split "hihat" and "doorknob", but not "train" or "bassoon"."""
    lexicon = _load_lexicon()
    if word.isascii() and word.isalpha() and word not in lexicon:
        for index in range(2, min(len(word) - 1, 16)):
            head, tail = word[:index], word[index:]
            is_head_known = head in lexicon
            is_tail_known = tail in lexicon or tail.removesuffix("s") in lexicon
            is_long = min(len(head), len(tail)) >= _MIN_UNKNOWN_PART_LENGTH
            if (is_head_known and is_tail_known) or (is_long and (is_head_known or is_tail_known)):
                return [head, *_split_compound(tail)] if len(word) < 64 else [word]
    return [word]


@lru_cache(1)
def _load_lexicon() -> frozenset[str]:
    return frozenset(files(__package__).joinpath("lexicon.txt").read_text("ascii").split())


@lru_cache(1 << 16)
def _stem_word(word: str) -> str:
    # A stemmer holds state, so threads cannot share one.
    return str(EnglishStemmer().stemWord(word)) if word.isascii() and word.isalpha() else word
