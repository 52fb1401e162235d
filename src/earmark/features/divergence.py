"""Kullback-Leibler divergence between Gaussians with diagonal covariance."""

import numpy as np

from earmark.array_types import FloatArray


def compute_symmetric_kl(a: FloatArray, b: FloatArray) -> FloatArray:
    """Compute KL(a, b) + KL(b, a).

    Parameters
    ----------
    a, b : float arrays, shape (..., 2 * dimension_count)
        The means, then the variances. The leading axes broadcast.

    Returns
    -------
    float array, shape (...)
        Nats.
    """
    half = a.shape[-1] // 2
    squared_difference = np.square(a[..., :half] - b[..., :half])
    variance_a, variance_b = a[..., half:], b[..., half:]
    ratio_a = (variance_a + squared_difference) / variance_b
    ratio_b = (variance_b + squared_difference) / variance_a
    divergence: FloatArray = (ratio_a + ratio_b - 2).sum(-1)
    return divergence / 2
