import numpy as np
import pytest
from synthesis import RATE, make_chirp, make_noise, make_time_axis, make_tone

import earmark
from earmark.similarity.default.fusion import EmbeddingWeight, EventVectors, compute_cosines
from earmark.similarity.default.speech import compute_speech_probability
from earmark.similarity.description import Description, DescriptionBatch

WEIGHTS = EmbeddingWeight("learned", 0.4), EmbeddingWeight("model", 0.5, 0.8)


def make_description(seed, event_count, names):
    rng = np.random.default_rng(seed)
    spans = np.zeros((event_count, 2))
    vectors = [rng.integers(-40, 40, (event_count, 128), np.int8) for _ in range(1 + len(names))]
    embeddings = dict(zip(names, vectors[1:], strict=True))
    return Description(spans, vectors[0], spans.astype(int), spans, spans, embeddings=embeddings)


def compute_naive_cosine(a, i, b, j, speech):
    def compute_row_cosine(x, y):
        return x[i] @ y[j].astype(float) / np.linalg.norm(x[i]) / np.linalg.norm(y[j])

    cosine = compute_row_cosine(a.vectors, b.vectors)
    movement = compute_row_cosine(a.vectors[:, 96:], b.vectors[:, 96:])
    cosine += 0.5 * speech * (movement - cosine)
    for name, weight, speech_weight in WEIGHTS:
        is_present = name in a.embeddings and name in b.embeddings
        target = 0.85 * cosine
        if is_present:
            target = compute_row_cosine(a.embeddings[name], b.embeddings[name])
        weight = speech * speech_weight + (1 - speech) * weight
        cosine = (1 - weight) * cosine + weight * target
    return cosine


@pytest.mark.parametrize("query_names", [(), ("learned",), ("learned", "model")])
@pytest.mark.parametrize("reproducible", [False, True])
def test_compute_cosines_matches_naive_with_missing_embeddings(query_names, reproducible):
    query = make_description(0, 3, query_names)
    all_names = [(), ("learned",), ("model",), ("learned", "model")]
    items = [make_description(seed, 1, names) for seed, names in enumerate(all_names, 1)]
    a = EventVectors.from_description(query, None)._replace(speech=np.float32([0, 0.5, 1]))
    b = EventVectors.from_description(DescriptionBatch.from_descriptions(items), None)
    b = b._replace(speech=np.float32([1, 0, 0.5, 1]))
    expected = [
        [
            compute_naive_cosine(query, i, item, 0, a.speech[i] * b.speech[j])
            for j, item in enumerate(items)
        ]
        for i in range(3)
    ]
    cosines = compute_cosines(a, b, WEIGHTS, None, reproducible=reproducible)
    assert cosines == pytest.approx(np.array(expected), abs=1e-5)


def make_word(seed):
    """Synthesize a fricative, then a diphthong with a falling pitch, by formant synthesis."""
    rng = np.random.default_rng(seed)
    t = make_time_axis(0.4)
    pitch = rng.uniform(110, 200) * (1.1 - t / 1.5)
    phase = 2 * np.pi * np.cumsum(pitch) / RATE
    formants = [
        np.interp(t, (0.05, 0.35), ends) for ends in ((750, 350), (1150, 2100), (2500, 2800))
    ]
    vowel = sum(
        np.sin(k * phase) / k * sum(1 / (1 + ((k * pitch - hz) / 70) ** 2) for hz in formants)
        for k in range(1, 28)
    )
    vowel *= np.interp(t, (0, 0.03, 0.25, 0.4), (0, 1, 0.7, 0))
    fricative = np.diff(make_noise(0.12, seed=seed), 2) * np.hanning(round(0.12 * RATE) - 2) / 20
    return np.r_[fricative, vowel].astype(np.float32)


def test_compute_speech_probability_separates_words_from_other_sounds():
    def compute_probability(samples):
        return compute_speech_probability(earmark.describe(earmark.Audio(samples, RATE)).vectors)[0]

    others = make_tone(150), make_tone(440, decay=5), make_noise(decay=9), make_chirp()
    assert min(compute_probability(make_word(seed)) for seed in range(4)) > 0.6
    assert max(map(compute_probability, others)) < 0.3
