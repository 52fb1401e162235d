import tracemalloc
from dataclasses import dataclass
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthesis import make_chirp, make_noise, make_silence, make_tone

from earmark.analysis.pipeline import Pipeline
from earmark.similarity.default import DefaultSearch, frame_features
from earmark.similarity.default.extraction import extract_description, extract_event_embeddings
from earmark.similarity.default.frontend import SAMPLE_RATE as RATE
from earmark.similarity.default.frontend import FrameFeatures, extract_frames
from earmark.similarity.default.segmentation import MAX_SEGMENTS, find_boundaries
from earmark.similarity.description import Description
from earmark.similarity.event_embeddings import (
    MAX_QUERY_EVENTS,
    EventEmbeddings,
    attach_embeddings,
    get_query_stride,
)

METHOD = DefaultSearch()


def make_pipeline(blocks):
    """Return a pipeline whose decoder yields exactly the mono `blocks`."""
    reader = SimpleNamespace(rate=RATE, iter_blocks=lambda *_: (block[None] for block in blocks))
    return Pipeline(reader)


def describe_signals(*signals, query=False):
    return METHOD.extract_description(make_pipeline([np.concatenate(signals)]), query=query)


def compute_cosine(a, b):
    first, second = (METHOD.compute_index_vectors(each)["default"][0] for each in (a, b))
    return float(first @ second)


def make_phrase():
    signals = make_tone(330, 0.4, RATE, decay=3), make_chirp(rate=RATE), make_noise(0.3, RATE)
    return np.concatenate(signals)


@dataclass
class PeakEncoder:
    """Embeds each event as its peak amplitude."""

    sample_rate: int = 8000
    event_count: int = 0

    def embed_events(self, samples, spans):
        self.event_count += len(spans)
        ranges = np.rint(spans * self.sample_rate).astype(int)
        return np.array([[np.abs(samples[start:stop]).max()] for start, stop in ranges])


def make_beeps(amplitudes):
    """Yield one block of 2 s for each amplitude, with a sine in its first half second."""
    sine = np.sin(np.arange(RATE // 2) * 0.2).astype(np.float32) * np.hanning(RATE // 2)
    for amplitude in amplitudes:
        yield np.r_[amplitude * sine, make_silence(1.5, RATE)].astype(np.float32)


def test_extract_description_stores_a_clip_as_one_event_in_under_900_bytes():
    description = describe_signals(make_noise(5, RATE))
    assert description.sounds.tolist() == [[0, 5]]
    assert sum(array.nbytes for array in description.to_arrays().values()) <= 900


@pytest.mark.parametrize("gain", [1e-3, 1000])
def test_extract_description_is_invariant_to_gain(gain):
    phrase = make_phrase()
    assert compute_cosine(describe_signals(phrase), describe_signals(phrase * gain)) > 0.999


@pytest.mark.parametrize("seconds", [0.0123, 1, 100])
def test_extract_description_trims_surrounding_silence(seconds):
    silence = make_silence(seconds, RATE)
    padded = describe_signals(silence, make_phrase(), silence)
    assert padded.sounds == pytest.approx(np.array([[seconds, seconds + 1.2]]), abs=0.03)
    assert compute_cosine(describe_signals(make_phrase()), padded) > 0.97


@pytest.mark.parametrize("block_length", [100, 4097])
def test_extract_description_is_invariant_to_block_length(block_length):
    # The DC offset is estimated from the first block, so that block is silent.
    samples = np.r_[make_silence(0.3, RATE), make_phrase()]
    blocks = np.split(samples, range(block_length, len(samples), block_length))
    description = METHOD.extract_description(make_pipeline(blocks))
    assert compute_cosine(description, describe_signals(samples)) > 0.9999


@pytest.mark.parametrize("noise_gain", [0, 1e-4])
@pytest.mark.parametrize("gap", [0.5, 20])
def test_detect_events_splits_at_silence(gap, noise_gain):
    tones = [make_tone(200 + 50 * n, 0.5, RATE, decay=4) / (1 + n) for n in range(12)]
    samples = np.concatenate([np.r_[tone, make_silence(gap, RATE)] for tone in tones])
    samples += make_noise(len(samples) / RATE, RATE) * noise_gain
    expected = np.arange(12)[:, None] * (0.5 + gap) + np.array([0, 0.5])
    assert describe_signals(samples).sounds == pytest.approx(expected, abs=0.04)


def test_detect_events_splits_a_short_reference_but_not_a_short_query():
    signals = make_tone(rate=RATE), make_silence(1, RATE), make_noise(rate=RATE)
    expected = np.array([[0, 0.5], [0, 2], [1.5, 2]])
    assert describe_signals(*signals).sounds == pytest.approx(expected, abs=0.03)
    assert describe_signals(*signals, query=True).sounds.tolist() == [[0, 2]]


def test_detect_events_drops_the_decay_of_a_long_event():
    t = np.arange(12 * RATE) / RATE
    beating = 1 + 0.15 * np.sin(2 * np.pi * 0.7 * t)
    cymbal = make_noise(12, RATE) * (np.exp(-3 * t) + 0.03 * np.exp(-0.15 * t) * beating)
    spans = describe_signals(cymbal.astype(np.float32)).sounds
    assert spans[:, 1].max() > 10
    assert spans[:, 0].max() < 0.1


def test_detect_events_keeps_a_quiet_steady_sound_after_a_loud_one():
    spans = describe_signals(make_noise(4, RATE), make_tone(300, 14, RATE) / 100).sounds
    windows = spans[np.isclose(spans[:, 1] - spans[:, 0], 3, atol=0.05)]
    assert np.diff(windows[:, 0]).max() < 1.6
    assert windows[-1, 1] == 18


def test_detect_events_covers_continuous_audio():
    spans = describe_signals(make_noise(200, RATE)).sounds
    assert (spans[0, 0], spans[-1, 1]) == (0, 200)
    assert (spans[1:, 0] <= spans[:-1, 1]).all()


@pytest.mark.slow
def test_extract_description_uses_constant_memory():
    def measure_peak_bytes(minutes):
        blocks = (make_noise(10, RATE, seed=n) for n in range(6 * minutes))
        tracemalloc.start()
        METHOD.extract_description(make_pipeline(blocks))
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    describe_signals(make_phrase())
    assert measure_peak_bytes(20) < 1.5 * measure_peak_bytes(4)


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1e-9, 1e-3, 1, 1e6]), st.integers(1, 70_000)),
        min_size=1,
        max_size=4,
    ).filter(lambda sections: any(gain >= 1 and length > 1 for gain, length in sections))
)
def test_extract_description_tiles_each_event_with_segments(sections):
    samples = np.concatenate([make_noise(length / RATE, RATE) * gain for gain, length in sections])
    with np.errstate(invalid="raise", divide="raise", over="raise"):
        description = describe_signals(samples)
    norms = np.linalg.norm(METHOD.compute_index_vectors(description)["default"], axis=1)
    assert len(norms) > 0
    assert norms == pytest.approx(1)
    for (start, end), members in zip(description.sounds, description.members, strict=True):
        segments = description.segments[slice(*members)]
        assert 0 <= start <= end <= np.float32(len(samples) / RATE)
        assert [start, *segments[:, 1]] == [*segments[:, 0], end]


def test_find_boundaries_splits_at_spectral_changes():
    signals = make_tone(220, 0.7, RATE), make_noise(0.4, RATE), make_tone(1500, 0.9, RATE)
    ends = describe_signals(*signals).segments[:, 1]
    assert max(np.abs(ends - change).min() for change in (0.7, 1.1)) < 0.06


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(1, 40))
def test_find_boundaries_matches_naive(seed, block_count):
    rng = np.random.default_rng(seed)
    spectra = rng.standard_normal((2 * block_count, 16), np.float32)
    weights = rng.random(2 * block_count, np.float32) + 0.1

    def compute_scatter(boundaries):
        segments = [(spectra[a:b].astype(float), weights[a:b]) for a, b in pairwise(boundaries)]
        return sum(w @ ((x - np.average(x, 0, w)) ** 2).sum(axis=1) for x, w in segments)

    expected = list(range(0, 2 * block_count + 1, 2))
    while len(expected) > MAX_SEGMENTS + 1:
        merges = (expected[:n] + expected[n + 1 :] for n in range(1, len(expected) - 1))
        expected = min(merges, key=compute_scatter)
    assert find_boundaries(spectra, weights).tolist() == expected


def test_compute_frame_features_deltas_match_naive():
    frames = FrameFeatures.concatenate(list(extract_frames([make_phrase()])))
    features, levels = frame_features.compute_frame_features(frames), frame_features.LEVELS

    def compute_delta(columns, lag):
        earlier = np.clip(np.arange(len(features)) - lag, 0, len(features) - 1)
        return features[:, columns] - features[earlier][:, columns]

    modulation = [
        abs(compute_delta(levels, 2**n) + compute_delta(levels, -(2**n))) for n in range(6)
    ]
    modulation += [np.maximum(compute_delta(levels, lag), 0) for lag in (2, -2)]
    deltas = [abs(compute_delta(frame_features.CEPSTRUM, lag)) for lag in (1, 5)]
    squares = features**2
    assert squares[:, frame_features.MODULATION] == pytest.approx(np.hstack(modulation), abs=1e-4)
    assert squares[:, frame_features.CEPSTRAL_DELTA] == pytest.approx(np.hstack(deltas), abs=1e-4)


def test_extract_event_embeddings_passes_each_event_its_samples_across_chunks():
    amplitudes = np.random.default_rng(0).uniform(0.1, 0.9, 100)
    spans, vectors = extract_event_embeddings(make_pipeline(make_beeps(amplitudes)), PeakEncoder())
    assert vectors[:, 0] / 127 == pytest.approx(amplitudes, abs=0.01)
    description = extract_description(make_pipeline(make_beeps(amplitudes)), {}, query=False)
    assert spans.tolist() == description.sounds.tolist()


def test_extract_event_embeddings_subsamples_a_long_query():
    encoder, pipeline = PeakEncoder(), make_pipeline(make_beeps([0.5] * 200))
    _, vectors = extract_event_embeddings(pipeline, encoder, query=True)
    selected = vectors[:: get_query_stride(200)]
    assert MAX_QUERY_EVENTS / 2 <= len(selected) <= MAX_QUERY_EVENTS
    assert selected.all()
    assert encoder.event_count < 3 * MAX_QUERY_EVENTS


def test_attach_embeddings_aligns_by_time_and_zeroes_unmatched_events():
    description = extract_description(make_pipeline(make_beeps([0.5] * 4)), {}, query=False)
    spans = np.array([[0, 0.5], [1, 1.5], [2, 9], [4.05, 4.5], [6, 6.5]])
    embeddings = EventEmbeddings(spans, np.arange(1, 6, dtype=np.int8)[:, None])
    attached = attach_embeddings(description, "model", embeddings)
    restored = Description.from_arrays(attached.to_arrays() | {"unknown": spans})
    assert restored.embeddings["model"].ravel().tolist() == [1, 0, 4, 5]
