"""The components of the default summary method, against slow reference implementations."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from song_synthesis import RATE, synthesize_song

from earmark.structure.default.beat_tracking import find_bar_positions, track_beats
from earmark.structure.default.decoding import Segment, decode_chorus, decode_sections
from earmark.structure.default.frontend import extract_song_features
from earmark.structure.default.input_features import compute_graph_features
from earmark.structure.default.key_normalization import detect_modulations
from earmark.structure.default.network import CHORUS, LABELS
from earmark.structure.default.recurrence import WARP_PENALTY, smooth_diagonals
from earmark.structure.default.semi_markov import Marginals, Potentials, compute_marginals
from earmark.structure.default.time_grid import CHROMA_HOP_SECONDS, compute_moving_average

SEEDS = st.integers(0, 1000)


def enumerate_sequences(start, frame_count, max_length, label_count):
    """Yield every division of the frames from `start` into (start, stop, label) sections."""
    if start == frame_count:
        yield []
    stops = range(start + 1, min(start + max_length, frame_count) + 1)
    for stop, label in product(stops, range(label_count)):
        for rest in enumerate_sequences(stop, frame_count, max_length, label_count):
            yield [(start, stop, label), *rest]


@given(SEEDS, st.integers(1, 6), st.integers(1, 4))
def test_compute_marginals_matches_enumeration(seed, frame_count, max_length):
    rng = np.random.default_rng(seed)
    first, last, interior = rng.normal(size=(3, frame_count, 2))
    lengths, transitions = rng.normal(size=(2, max_length)), rng.normal(size=(2, 2))
    starts, labels = np.zeros((2, frame_count, 2))
    segments, total = np.zeros((frame_count, max_length)), 0.0
    for sequence in enumerate_sequences(0, frame_count, max_length, 2):
        score = sum(transitions[a[2], b[2]] for a, b in pairwise(sequence))
        for start, stop, label in sequence:
            score += first[start, label] + last[stop - 1, label] + lengths[label, stop - start - 1]
            score += interior[start:stop, label].sum()
        total += (weight := np.exp(score))
        for start, stop, label in sequence:
            starts[start, label] += weight
            labels[start:stop, label] += weight
            segments[start, stop - start - 1] += weight * label
    actual = compute_marginals(Potentials(first, last, interior, lengths, transitions), 1)
    for values, expected in zip(actual, (starts, labels, segments), strict=True):
        np.testing.assert_allclose(values, expected / total, atol=1e-4)


def test_compute_marginals_does_not_overflow_on_long_song():
    first, last, interior = np.zeros((3, 2000, 2))
    first[::20, 1] = 60
    lengths = np.zeros((2, 176))
    lengths[:, :7] = -np.inf
    marginals = compute_marginals(Potentials(first, last, interior, lengths, np.zeros((2, 2))), 1)
    np.testing.assert_allclose(marginals.starts[::20, 1], 1, atol=1e-6)


def test_decode_chorus_maximizes_expected_f_instead_of_probability():
    probabilities = np.zeros((300, 176), np.float32)
    probabilities[10, 39] = 0.4
    probabilities[200, [48, 49, 50]] = 0.3
    chorus, expected_f = decode_chorus(probabilities)
    assert chorus == Segment(200, 250, CHORUS)
    assert expected_f == pytest.approx(0.9, abs=0.01)


def test_decode_sections_keeps_chorus_whole_and_can_exclude_it():
    starts, labels = np.zeros((2, 120, len(LABELS)))
    starts[[0, 39, 41, 60, 100], 1] = 1, 0.3, 0.4, 0.9, 0.1
    labels[:, 1], labels[40:, CHORUS] = 0.4, 0.6
    marginals, chorus = Marginals(starts, labels, None), Segment(50, 80, CHORUS)
    expected = [(0, 40, 1), (40, 50, CHORUS), chorus, (80, 120, CHORUS)]
    assert decode_sections(marginals, chorus) == expected
    assert decode_sections(marginals, None) == [(0, 40, 1), (40, 60, 1), (60, 120, 1)]


def compute_reference_averages(similarity, rate):
    """Compute the moving average of the past of each pair of frames, cell by cell."""
    means = {}
    for i, j in np.ndindex(similarity.shape):
        warped = max(means.get((i - 1, j - 2), 0), means.get((i - 1, j), 0))
        previous = max(means.get((i - 1, j - 1), 0), warped - WARP_PENALTY * rate)
        means[i, j] = rate * similarity[i, j] + (1 - rate) * previous
    return np.reshape(list(means.values()), similarity.shape)


@given(SEEDS, st.integers(1, 8))
def test_smooth_diagonals_matches_reference(seed, node_count):
    rng = np.random.default_rng(seed)
    similarity = rng.uniform(-1, 1, (2 * node_count, 2 * node_count)).astype(np.float32)
    targets = rng.integers(2 * node_count, size=(node_count, 3))
    past = np.pad(compute_reference_averages(similarity, 0.2), ((0, 0), (1, 0)))[::2, :-1]
    future = compute_reference_averages(similarity[::-1, ::-1], 0.2)[::-1, ::-1][1::2]
    for direction, expected in ((1, past), (-1, future)):
        dense, sparse = np.empty_like(past, np.float32), np.empty((node_count, 3), np.float32)
        smooth_diagonals(similarity, 0.2, direction, targets[:0], dense)
        smooth_diagonals(similarity, 0.2, direction, targets, sparse)
        np.testing.assert_allclose(dense, expected, atol=1e-5)
        np.testing.assert_allclose(sparse, np.take_along_axis(expected, targets, 1), atol=1e-5)


@given(SEEDS, st.integers(-9, 3), st.integers(1, 9))
def test_compute_moving_average_matches_slice_means(seed, start, size):
    series = np.random.default_rng(seed).random(12)
    padded = np.pad(series, 12, "edge")
    expected = [padded[12 + t + start :][:size].mean() for t in range(12)]
    actual = compute_moving_average(series, start, start + size)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@given(SEEDS, st.floats(20, 60))
def test_track_beats_ignores_weaker_off_beats_and_bridges_gap(seed, period):
    envelope = np.random.default_rng(seed).normal(0, 0.05, round(40 * period))
    expected = np.round((np.arange(40) + 0.2) * period).astype(int)
    envelope[np.delete(expected, [20, 21])] = 3
    envelope[expected + round(period / 2)] = 1.5
    np.testing.assert_allclose(track_beats(envelope, period), expected, atol=2)


def test_find_bar_positions_follows_irregular_bar():
    expected = [2, 3, *[0, 1, 2, 3] * 8, 0, 1, *[0, 1, 2, 3] * 8]
    positions, _ = find_bar_positions(np.where(np.array(expected) == 0, 2.0, -0.5), 4)
    downbeats = np.flatnonzero(np.array(expected) == 0)
    np.testing.assert_array_equal(np.flatnonzero(positions == 0), downbeats)


@pytest.mark.parametrize("semitones", [0, 1, 2, 5])
def test_detect_modulations_finds_time_and_interval(semitones):
    song = synthesize_song("IVCVCC", last_key=semitones)
    chroma = extract_song_features(song.samples).chroma
    keys = detect_modulations(np.sqrt(chroma[: len(chroma) // 4 * 4]))
    change = round(song.choruses[-1].start / CHROMA_HOP_SECONDS)
    assert set(keys[: change - 20]) == {0}
    assert set(keys[change + 20 :]) == {semitones}


def test_compute_graph_features_is_invariant_to_transposition():
    chroma = extract_song_features(synthesize_song().samples[: 100 * RATE]).chroma[:500]
    transposed = np.roll(chroma.reshape(-1, 2, 12), 5, axis=2).reshape(-1, 24)
    (original, _), (shifted, _) = map(compute_graph_features, (chroma, transposed))
    np.testing.assert_allclose(original.nodes, shifted.nodes, atol=0.01)
