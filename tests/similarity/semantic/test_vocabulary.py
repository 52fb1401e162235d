import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from earmark.similarity.semantic.taxonomy import load_taxonomy
from earmark.similarity.semantic.vocabulary import embed_text, load_vocabulary, stem_word


def compute_cosine(first, second):
    return embed_text(first).vector @ embed_text(second).vector


@pytest.mark.parametrize(
    ("text", "term"),
    [
        ("GLASS  Breaking!", "glass breaking"),
        ("the sound of breaking glasses", "glass break"),
        ("hi hat", "hi-hat"),
        ("hi_hat", "hi-hat"),
        ("café", "cafe"),
        ("helicopters", "helicopter"),
        ("drum and bass", "drum and bass"),
        ("bass drums", "bass drum"),
        ("crow", "crow"),
    ],
)
def test_embed_text_finds_term(text, term):
    vocabulary = load_vocabulary()
    expected = vocabulary.vectors[vocabulary.terms.index(term)]
    vector, unknown_words = embed_text(text)
    assert unknown_words == ()
    np.testing.assert_allclose(vector, expected / np.linalg.norm(expected), atol=1e-6)


def test_embed_text_combines_terms():
    text = "a dog barking in heavy rain"
    assert min(compute_cosine(text, "dog barking"), compute_cosine(text, "heavy rain")) > 0.5
    assert compute_cosine(text, "piano") < 0.2


def test_embed_text_names_unknown_words():
    vector, unknown_words = embed_text("Zorblax dog zorblax दिल")
    assert unknown_words == ("zorblax", "दिल")
    np.testing.assert_array_equal(vector, embed_text("dog").vector)
    assert embed_text("the zorblax") == (None, ("zorblax",))
    assert embed_text("?!") == (None, ())


def test_embed_text_knows_every_category():
    names = [name for definition in load_taxonomy().values() for name in definition[:2]]
    assert len(names) > 400
    assert [name for name in names if embed_text(name).unknown_words] == []


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text(max_size=30))
def test_embed_text_returns_unit_vector_for_any_suffix(suffix):
    assert np.linalg.norm(embed_text(f"thunder {suffix}").vector) == pytest.approx(1)


@pytest.mark.parametrize(
    "words",
    ["tap taps tapping", "tape tapes taped", "cry cries cried crying", "crash crashes crashed"],
)
def test_stem_word_merges_inflections(words):
    assert len(set(map(stem_word, words.split()))) == 1


@pytest.mark.parametrize("words", ["tap tape", "string strong", "bass base", "ring red"])
def test_stem_word_separates_words(words):
    assert len(set(map(stem_word, words.split()))) == 2
