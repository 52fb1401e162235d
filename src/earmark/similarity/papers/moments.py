"""The baselines that keep only the mean and the covariance of a file's frames."""

from abc import abstractmethod

import numpy as np

from earmark.analysis.pipeline import Pipeline
from earmark.array_types import FloatArray
from earmark.features.sample_counter import SampleCounter
from earmark.similarity.description import Description, DescriptionBatch
from earmark.similarity.papers.base import (
    FEATURE_COUNT,
    SAMPLE_RATE,
    WholeClipMethod,
    iter_frame_features,
    make_clip_description,
)
from earmark.similarity.score_options import ScoreOptions

#: Added to each variance, in square bels, so that a stationary sound's covariance has full rank.
RIDGE = 1e-3


class MomentMethod(WholeClipMethod):
    """A method that compares one vector for each file, computed from its first two moments."""

    @abstractmethod
    def compute_vector(self, mean: FloatArray, covariance: FloatArray) -> FloatArray:
        """Reduce a mean, shape (13,), and a covariance, shape (13, 13), to the stored vector."""

    @abstractmethod
    def compute_similarity(self, vector: FloatArray, vectors: FloatArray) -> FloatArray:
        """Return the similarity of `vector` to each row of `vectors`, in [0, 1]."""

    def extract_description(self, pipeline: Pipeline, *, query: bool = False) -> Description:
        """Describe audio of any length, in constant memory."""
        counter = SampleCounter(pipeline.iter_blocks_at(SAMPLE_RATE), rate=SAMPLE_RATE)
        frame_count, sums = 0, np.zeros(FEATURE_COUNT)
        products = np.zeros((FEATURE_COUNT, FEATURE_COUNT))
        for batch in iter_frame_features(counter):
            features = batch.astype(np.float64)
            frame_count += len(batch)
            sums += features.sum(axis=0)
            products += features.T @ features
        mean = sums / frame_count
        covariance = products / frame_count - np.outer(mean, mean) + RIDGE * np.eye(FEATURE_COUNT)
        return make_clip_description(
            edges=np.array([0, counter.seconds]),
            vector=self.compute_vector(mean, covariance),
            features=mean[None],
        )

    def compute_scores(
        self, example: Description, batch: DescriptionBatch, options: ScoreOptions, *, top: int
    ) -> FloatArray:
        """Return each item's score twice, since the acoustic factor is the only one."""
        self._reject_options(options)
        scores = self.compute_similarity(example.vectors[0].astype(np.float64), batch.vectors)
        return np.column_stack([scores, scores]).clip(0, 1)
