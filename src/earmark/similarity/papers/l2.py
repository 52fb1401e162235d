"""The Euclidean distance between the means and standard deviations of two files' frames."""

import numpy as np

from earmark.array_types import FloatArray
from earmark.similarity.papers.base import MFCC_COUNT
from earmark.similarity.papers.moments import MomentMethod

# A score depends on its pair alone, so vectors are standardized by fixed scales in bels, not by a
# library's statistics. The scale of a cepstral coefficient decays with its index.
_DECAY = np.arange(1, MFCC_COUNT + 1) ** -0.8
_MEAN_SCALES, _STD_SCALES = np.append(1.2, 5 * _DECAY), np.append(0.6, 1.25 * _DECAY)
FEATURE_SCALES = np.concatenate([_MEAN_SCALES, _STD_SCALES])


class L2(MomentMethod):
    """Scores 1 / (1 + d), where d is the root mean square difference of standardized vectors."""

    name = "l2"

    def compute_vector(self, mean: FloatArray, covariance: FloatArray) -> FloatArray:
        vector: FloatArray = np.concatenate([mean, np.sqrt(covariance.diagonal())]) / FEATURE_SCALES
        return vector

    def compute_similarity(self, vector: FloatArray, vectors: FloatArray) -> FloatArray:
        distances: FloatArray = np.sqrt(np.square(vectors - vector).mean(axis=1))
        return 1 / (1 + distances)
