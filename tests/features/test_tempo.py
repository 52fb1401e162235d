import numpy as np
import pytest
from music_synthesis import RATE, make_loop
from synthesis import make_noise

from earmark.features.onset_strength import compute_onset_strength
from earmark.features.tempo import compute_periodicity, estimate_tempo


def estimate_file_tempo(samples):
    onset_strength = compute_onset_strength([samples], rate=RATE)
    return estimate_tempo(onset_strength, rate=RATE, duration=len(samples) / RATE)


@pytest.mark.parametrize("bpm", [85, 97.5, 124, 140])
def test_estimate_tempo_takes_a_loops_exact_tempo_from_its_length(bpm):
    estimate = estimate_file_tempo(make_loop(bpm, tonic=2))
    assert (estimate.bpm, estimate.beat_count) == (bpm, 16)


@pytest.mark.parametrize("bpm", [91.3, 128])
def test_estimate_tempo_measures_an_excerpt_of_any_length(bpm):
    estimate = estimate_file_tempo(make_loop(bpm, tonic=2, bar_count=16)[3333 : 25 * RATE - 999])
    assert estimate.bpm == pytest.approx(bpm, abs=0.11)
    assert estimate.beat_count is None


@pytest.mark.parametrize("seconds", [0.5, 1.01, 5, 8, 70])
def test_estimate_tempo_is_none_for_noise(seconds):
    assert estimate_file_tempo(make_noise(seconds)) is None


def test_compute_periodicity_matches_literal_autocorrelation():
    strength = np.random.default_rng(0).exponential(size=(333, 6)).astype(np.float32)
    envelopes, correlations, *_ = compute_periodicity(strength, rate=8000)
    smoothed = np.convolve(strength[:, 0], [0.25, 0.5, 0.25], "same")
    detrended = smoothed - np.convolve(strength[:, 0], np.ones(49) / 49, "same")
    assert np.corrcoef(envelopes[0, 24:-24], detrended[24:-24])[0, 1] == pytest.approx(1)
    expected = [(envelopes[:, lag:] * envelopes[:, : 333 - lag]).mean(axis=1) for lag in range(266)]
    np.testing.assert_allclose(correlations[:6], np.transpose(expected), atol=1e-4)
