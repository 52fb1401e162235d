import numpy as np
from scipy.linalg import solve_toeplitz
from scipy.signal import get_window, lfilter

from earmark.features.lpc import compute_lpcc


def test_compute_lpcc_matches_all_pole_cepstrum():
    frame = lfilter([1], [1, -1.1, 0.6], np.random.default_rng(0).normal(0, 0.1, 2048))
    windowed = frame * get_window("hann", 2048)
    autocorrelation = np.correlate(windowed, windowed, "full")[2047:][:13]
    response = np.fft.rfft(
        np.r_[1, -solve_toeplitz(autocorrelation[:12], autocorrelation[1:])], 4096
    )
    cepstrum = np.fft.irfft(-2 * np.log(np.abs(response)))
    actual = compute_lpcc(frame[None].astype(np.float32), order=12)
    np.testing.assert_allclose(actual[0], cepstrum[1:13], atol=1e-4)


def test_compute_lpcc_is_bounded_for_silence_and_pure_tone():
    batch = np.array([np.zeros(2048), np.sin(np.arange(2048) / 9)], np.float32)
    assert np.abs(compute_lpcc(batch, order=12)).max() < 12
