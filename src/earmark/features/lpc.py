"""Linear prediction cepstral coefficients (LPCC), by the autocorrelation method."""

import numpy as np

from earmark.array_types import Float32Array
from earmark.features.mfcc import POWER_FLOOR
from earmark.features.spectrum import build_hann_window

# This fraction of white noise is added, so that a pure tone has a stable predictor.
_WHITE_NOISE_CORRECTION = 1e-6


def compute_lpcc(frames: Float32Array, *, order: int) -> Float32Array:
    """Compute cepstral coefficients 1 to `order` of each Hann-windowed frame.

    Parameters
    ----------
    frames : float32 array, shape (frame_count, frame_length)
    order : int
        The order of the predictor.

    Returns
    -------
    float32 array, shape (frame_count, order)
    """
    length = frames.shape[1]
    windowed = frames * build_hann_window(length).astype(np.float64)
    autocorrelation = np.column_stack(
        [np.vecdot(windowed[:, lag:], windowed[:, : length - lag]) for lag in range(order + 1)]
    )
    autocorrelation[:, 0] = autocorrelation[:, 0] * (1 + _WHITE_NOISE_CORRECTION) + POWER_FLOOR
    lags = np.arange(order)
    toeplitz = autocorrelation[:, abs(lags - lags[:, None])]
    predictor = np.linalg.solve(toeplitz, autocorrelation[:, 1:, None])[..., 0]
    cepstra = predictor.copy()
    for n in range(1, order):
        cepstra[:, n] += (cepstra[:, :n] * predictor[:, n - 1 :: -1]) @ (lags[:n] + 1) / (n + 1)
    return cepstra.astype(np.float32)
