"""Normalization and dimensionality reduction of embeddings."""

from functools import cache

import numpy as np

from earmark.array_types import Array, Float32Array, FloatArray


def normalize_rows(rows: Array) -> Float32Array:
    """Scale each row to unit length. Rows of zeros stay zero."""
    normalized = rows.astype(np.float32)
    normalized /= np.maximum(np.sqrt(np.vecdot(normalized, normalized)), 1e-20)[..., None]
    return normalized


def project_randomly(rows: FloatArray, dimension: int) -> Float32Array:
    """Project onto `dimension` fixed random orthogonal directions, which nearly keeps angles."""
    projected: Float32Array = rows.astype(np.float32) @ _create_basis(rows.shape[-1], dimension)
    return projected


@cache
def _create_basis(input_dimension: int, output_dimension: int) -> Float32Array:
    # Unlike that of `default_rng`, this stream is the same in every version of NumPy.
    gaussian = np.random.RandomState(0).standard_normal((input_dimension, output_dimension))
    left, _, right = np.linalg.svd(gaussian, full_matrices=False)
    return np.asarray(left @ right, np.float32)
