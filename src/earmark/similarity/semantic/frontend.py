"""The distilled network's input: a log-mel spectrogram relative to its own peak."""

import numpy as np

from earmark.array_types import Float32Array
from earmark.features.spectrum import build_mel_filterbank, compute_power_spectra, iter_frames

SAMPLE_RATE, FFT_SIZE, HOP_LENGTH, BAND_COUNT = 32_000, 640, 400, 64
DYNAMIC_RANGE_DB = 80


def create_mel_filters() -> Float32Array:
    """Return the filter bank, shape (FFT_SIZE / 2 + 1, BAND_COUNT)."""
    return build_mel_filterbank(
        rate=SAMPLE_RATE, frame_length=FFT_SIZE, band_count=BAND_COUNT, low_hz=20, high_hz=14_000
    )


def compute_levels(samples: Float32Array) -> Float32Array:
    """Compute the network's input.

    Parameters
    ----------
    samples : ndarray, shape (sample_count,)
        Mono audio at `SAMPLE_RATE`, at any gain.

    Returns
    -------
    ndarray, shape (1 + sample_count // HOP_LENGTH, BAND_COUNT)
        Mel levels that are linear in dB: 1 at the peak, and 0 from `DYNAMIC_RANGE_DB` below it.
    """
    batches = iter_frames([samples], frame_length=FFT_SIZE, hop_length=HOP_LENGTH)
    power = np.concatenate([compute_power_spectra(x) @ create_mel_filters() for x in batches])
    floor = max(float(power.max()) * 10 ** (-DYNAMIC_RANGE_DB / 10), 1e-30)
    levels: Float32Array = np.log(np.maximum(power / floor, 1))
    levels *= 10 / DYNAMIC_RANGE_DB / np.log(10)
    return levels
