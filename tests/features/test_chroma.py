import numpy as np
import pytest
from synthesis import make_silence, make_tone

from earmark.features import chroma as module
from earmark.features.chroma import compute_chroma, compute_log_frequency_spectra
from earmark.features.spectrum import compute_power_spectra, iter_frames

RATE = 11_025
A, C, E = 0, 3, 7


def extract_chroma(samples):
    batches = iter_frames([samples], frame_length=4096, hop_length=2048)
    return compute_chroma(
        np.vstack(
            [compute_log_frequency_spectra(compute_power_spectra(b), rate=RATE) for b in batches]
        )
    )


def make_a_minor_over_e(cents=0.0):
    return sum(make_tone(hz * 2 ** (cents / 1200), 2, RATE) for hz in (82.41, 440, 523.25, 659.26))


@pytest.mark.parametrize("cents", [0, -40, 35])
def test_compute_chroma_separates_bass_and_chord_in_any_tuning(cents):
    bass, treble = np.split(extract_chroma(make_a_minor_over_e(cents))[2:-2].mean(axis=0), 2)
    assert bass.argmax() == E
    assert set(np.argsort(treble)[-3:]) == {A, C, E}


def test_compute_chroma_is_gain_invariant():
    chord = make_a_minor_over_e() + np.random.default_rng(0).normal(0, 0.01, 2 * RATE).astype("f")
    np.testing.assert_allclose(extract_chroma(chord / 300), extract_chroma(chord), atol=0.01)


def test_compute_chroma_is_zero_for_silence():
    assert extract_chroma(make_silence(1, RATE)).max() < 1e-6


def test_compute_log_frequency_spectra_matches_dense_product():
    power = np.random.default_rng(0).random((5, 2049), np.float32)
    filters, _ = module._build_log_frequency_filterbank(RATE, 4096)
    expected = np.sqrt(power) @ filters.T
    np.testing.assert_allclose(compute_log_frequency_spectra(power, rate=RATE), expected, rtol=1e-4)
