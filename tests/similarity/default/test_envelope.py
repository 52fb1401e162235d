from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from earmark.similarity.default.envelope import (
    AUTOCORRELATION_LENGTH,
    ENERGY_QUANTILES,
    MODULATION_BAND_EDGES,
    PERIOD_BAND_EDGES,
    POWER_THRESHOLDS,
    compute_duration_features,
    compute_rhythm_features,
)

SEEDS, FRAME_COUNTS = st.integers(0, 99), st.integers(1, 1500)


def make_random_power(seed, frame_count):
    return 10 ** np.random.default_rng(seed).uniform(-6, 0, frame_count).astype(np.float32)


@given(SEEDS, FRAME_COUNTS)
def test_compute_duration_features_matches_naive(seed, frame_count):
    power = make_random_power(seed, frame_count)
    energy, loudness = np.cumsum(power), power**0.3
    indices = np.searchsorted(energy, np.float32(ENERGY_QUANTILES) * energy[-1])
    counts = frame_count, loudness.sum(), energy[-1], power.argmax(), indices[1], *np.diff(indices)
    expected = np.log1p([*counts, *(np.sum(power > threshold) for threshold in POWER_THRESHOLDS)])
    assert compute_duration_features(power, loudness) == pytest.approx(expected, abs=1e-4)


@given(SEEDS, FRAME_COUNTS)
@example(0, AUTOCORRELATION_LENGTH)
def test_compute_rhythm_features_matches_fft(seed, frame_count):
    amplitude, length = np.sqrt(make_random_power(seed, frame_count)), AUTOCORRELATION_LENGTH
    envelope = amplitude[:length].astype(float)
    onsets = np.diff(envelope, prepend=envelope[0]).clip(0)
    envelope_spectrum, onset_spectrum = (
        np.abs(np.fft.rfft(series - series.mean(), length)) ** 2 for series in (envelope, onsets)
    )
    correlation = np.fft.irfft(onset_spectrum)
    periodicity = [
        correlation[a:b].max() / (correlation[0] + 1e-4) for a, b in pairwise(PERIOD_BAND_EDGES)
    ]
    band_power = [
        envelope_spectrum[a:b].sum() / (envelope @ envelope * length) + 1e-4
        for a, b in pairwise(MODULATION_BAND_EDGES)
    ]
    expected = [*periodicity, *np.log(band_power)]
    assert compute_rhythm_features(amplitude) == pytest.approx(expected, abs=1e-3)


def test_compute_rhythm_features_peaks_at_the_period_of_a_pulse_train():
    features = compute_rhythm_features((np.arange(300) % 30 == 1).astype(np.float32))
    periodicity = dict(zip(pairwise(PERIOD_BAND_EDGES), features, strict=False))
    assert periodicity[24, 48] > 0.8
    assert periodicity[12, 24] < 0.1
