import numpy as np
import pytest

from earmark.errors import UsageError
from earmark.similarity.semantic.classifier import load_classifier
from earmark.similarity.semantic.taxonomy import load_taxonomy, resolve_category
from earmark.similarity.semantic.vocabulary import embed_text


def get_names(categories):
    return [category.name for category in categories]


def embed_texts(*texts):
    return np.array([embed_text(text).vector for text in texts])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dog", ["dog"]),
        ("Dogs", ["dog"]),
        ("animals/dog", ["dog"]),
        ("anmldog", ["dog"]),
        ("hihat", ["hi-hat"]),
        ("glass_break", ["glass break"]),
        ("ANMLFarm", ["cow", "pig", "sheep"]),
    ],
)
def test_resolve_category_accepts_spellings(text, expected):
    assert resolve_category(text) == expected


def test_resolve_category_expands_group():
    assert resolve_category("drum")[:3] == ["drums", "kick", "snare"]


def test_resolve_category_selects_one_category_by_its_name():
    names = list(load_taxonomy())
    assert len(names) > 200
    assert [name for name in names if resolve_category(name) != [name]] == []


@pytest.mark.parametrize(("text", "hint"), [("violin", "'strings'"), ("thundr", "'thunder'")])
def test_resolve_category_suggests_names(text, hint):
    with pytest.raises(UsageError, match=f"unknown category='{text}'; did you mean {hint}"):
        resolve_category(text)


@pytest.mark.parametrize("encoder_name", ["distilled", "clap"])
def test_classify_event_reports_category_with_ucs(encoder_name):
    [vector] = embed_texts("dog barking")
    [category] = load_classifier(encoder_name).classify_event(np.rint(127 * vector))
    assert (category.name, category.group, category.ucs) == ("dog", "animals", "ANMLDog")
    assert 0.9 < category.confidence <= 1


def test_classify_event_abstains():
    classifier = load_classifier("distilled")
    vectors = np.random.default_rng(0).normal(size=(100, 128))
    assert sum(bool(classifier.classify_event(vector)) for vector in vectors) <= 5
    assert classifier.classify_event(np.zeros(128)) == ()


def test_classify_event_falls_back_to_group():
    vector = embed_texts("dog barking", "cat meowing", "sheep bleating", "cow mooing").sum(axis=0)
    classifier = load_classifier("distilled")
    # Remove the differences between the four, so that none of them is more probable.
    indices = [list(load_taxonomy()).index(name) for name in ("dog", "cat", "sheep", "cow")]
    prototypes = embed_texts("dog barking", "cat meowing", "sheep bleating", "cow mooing")
    for _ in range(50):
        probabilities = classifier.compute_probabilities(vector[None])[0, indices]
        vector = vector - 0.2 * (probabilities - probabilities.mean()) @ prototypes
    category = classifier.classify_event(vector)[0]
    assert (category.name, category.group, category.ucs) == ("animals", "animals", None)


def test_classify_file_uses_event_that_covers_clip():
    vectors = embed_texts("thunder", "dog barking", "thunder")
    spans = np.array([[0, 1], [0, 5], [2, 5]])
    assert get_names(load_classifier("distilled").classify_file(vectors, spans)) == ["dog"]


def test_classify_file_reports_main_sources_of_recording():
    vectors = embed_texts(*["dog barking"] * 10, *["thunder"] * 9, "doorbell")
    spans = 3.0 * np.arange(20)[:, None] + [0, 3]
    categories = load_classifier("distilled").classify_file(vectors, spans)
    assert sorted(get_names(categories)) == ["dog", "thunder"]
