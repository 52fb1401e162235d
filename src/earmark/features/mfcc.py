"""Mel-frequency cepstral coefficients (MFCC)."""

from functools import cache

import numpy as np

from earmark.array_types import Float32Array
from earmark.features.spectrum import build_mel_filterbank, compute_power_spectra

#: The lower limit of power before its logarithm is taken.
POWER_FLOOR = 1e-10


@cache
def build_dct_basis(*, band_count: int, coefficient_count: int) -> Float32Array:
    """Build the first vectors of the orthonormal DCT-II, shape (band_count, coefficient_count)."""
    angles = np.outer(np.arange(band_count) + 0.5, np.arange(coefficient_count))
    angles = angles * np.pi / band_count
    basis: Float32Array = (np.sqrt(2 / band_count) * np.cos(angles)).astype(np.float32)
    basis[:, 0] /= np.sqrt(2)
    return basis


def compute_mfcc(
    frames: Float32Array, *, rate: int, band_count: int, coefficient_count: int
) -> Float32Array:
    """Compute coefficients 1 to `coefficient_count`. Coefficient 0, the level, is omitted.

    Parameters
    ----------
    frames : float32 array, shape (frame_count, frame_length)
    rate : int
        Sample rate in Hz.
    band_count : int
        Mel bands.
    coefficient_count : int

    Returns
    -------
    float32 array, shape (frame_count, coefficient_count)
        The DCT of the mel power in bels: a tenth of librosa's values.
    """
    filters = build_mel_filterbank(rate=rate, frame_length=frames.shape[1], band_count=band_count)
    levels = np.log10(np.maximum(compute_power_spectra(frames) @ filters, POWER_FLOOR))
    basis = build_dct_basis(band_count=band_count, coefficient_count=coefficient_count + 1)
    coefficients: Float32Array = levels @ basis[:, 1:]
    return coefficients


def compute_mean_power(frames: Float32Array) -> Float32Array:
    """Compute the mean square of each row of `frames`, shape (frame_count, frame_length)."""
    power: Float32Array = np.einsum("ij,ij->i", frames, frames) / frames.shape[1]
    return power
