"""Vector quantization and whitening of one song's frames."""

import numpy as np

from earmark.array_types import FloatArray, IntArray

MAX_ITERATIONS = 50
#: Lloyd's iteration stops once it lowers the error by less than this fraction.
TOLERANCE = 1e-3
#: Added to each variance, so that the covariance of a stationary signal is invertible.
RIDGE = 1e-6


def quantize_vectors(points: FloatArray, size: int) -> tuple[IntArray, float]:
    """Return each point's codeword in a k-means codebook of `size`, and the mean squared error.

    `points` is (n, d). Initialization is k-means++ with a fixed seed, so the result is repeatable.
    """
    points = points - points.mean(axis=0)
    norms, rng = np.square(points).sum(axis=1), np.random.default_rng(0)
    seed_indices, squared_distances = [int(rng.integers(len(points)))], np.full(len(points), np.inf)
    while len(seed_indices) < min(size, len(points)):
        last = seed_indices[-1]
        squared_distances = np.minimum(
            squared_distances, np.maximum(norms - 2 * (points @ points[last]) + norms[last], 0)
        )
        totals = squared_distances.cumsum()
        seed_indices.append(int(totals.searchsorted(rng.random() * totals[-1])))

    centroids, error = points[seed_indices], np.inf
    for _ in range(MAX_ITERATIONS):
        distances = points @ (-2 * centroids.T)
        distances += np.square(centroids).sum(axis=1)
        codes = distances.argmin(axis=1)
        previous_error, error = (
            error,
            float(np.square(points - centroids[codes]).sum() / len(points)),
        )
        if error >= previous_error * (1 - TOLERANCE):
            break
        counts = np.bincount(codes, minlength=len(centroids))[:, None]
        sums = np.column_stack([np.bincount(codes, column, len(centroids)) for column in points.T])
        np.divide(sums, counts, out=centroids, where=counts > 0)
    return codes, error


def whiten_vectors(points: FloatArray) -> FloatArray:
    """Transform `points`, (n, d), so that Euclidean distance equals Mahalanobis distance."""
    centered = points - points.mean(axis=0)
    variances, axes = np.linalg.eigh(centered.T @ centered / len(points))
    whitened: FloatArray = centered @ (axes / np.sqrt(variances + RIDGE))
    return whitened
