"""Dominant feature vectors, after Gu, Lu, Cai, Zhang and Yang (2004): a reconstruction.

With eigenvalues a, b and eigenvectors u, v of two covariances, the score is the sum of
a_i b_j (u_i . v_j)^2 over the leading pairs, divided by |a| |b|. That equals the cosine between
the low-rank approximations of the two covariances, which is how it is computed.
"""

import numpy as np

from earmark.array_types import FloatArray
from earmark.similarity.papers.moments import MomentMethod

COMPONENT_COUNT = 6


class Gu2004(MomentMethod):
    """Compares the principal components of two files' frames."""

    name = "gu2004"

    def compute_vector(self, mean: FloatArray, covariance: FloatArray) -> FloatArray:
        values, vectors = np.linalg.eigh(covariance)
        values, vectors = values[-COMPONENT_COUNT:], vectors[:, -COMPONENT_COUNT:]
        low_rank: FloatArray = (vectors * values) @ vectors.T / np.linalg.norm(values)
        return low_rank.ravel()

    def compute_similarity(self, vector: FloatArray, vectors: FloatArray) -> FloatArray:
        # The cosine of unit vectors, in a form that is exactly 1 for equal vectors.
        cosines: FloatArray = 1 - np.square(vectors - vector).sum(axis=1) / 2
        return cosines
