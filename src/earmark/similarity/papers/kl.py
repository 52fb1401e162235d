"""The symmetric Kullback-Leibler divergence between two files' diagonal Gaussians."""

import numpy as np

from earmark.array_types import FloatArray
from earmark.features.divergence import compute_symmetric_kl
from earmark.similarity.papers.base import FEATURE_COUNT
from earmark.similarity.papers.moments import MomentMethod


class KL(MomentMethod):
    """Scores 1 / (1 + d), where d is the divergence in nats per feature."""

    name = "kl"

    def compute_vector(self, mean: FloatArray, covariance: FloatArray) -> FloatArray:
        return np.concatenate([mean, covariance.diagonal()])

    def compute_similarity(self, vector: FloatArray, vectors: FloatArray) -> FloatArray:
        return 1 / (1 + compute_symmetric_kl(vector, vectors) / FEATURE_COUNT)
