"""The front end and the ranking shared by the methods that Peng et al. (2006) compare.

Each treats a file as one event, uses the same 13 frame features, and scores every item of a batch.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from earmark.analysis.pipeline import Pipeline
from earmark.array_types import AudioBlocks, Float32Array, FloatArray
from earmark.errors import UsageError
from earmark.features.mfcc import POWER_FLOOR, compute_mean_power, compute_mfcc
from earmark.features.spectrum import iter_frames
from earmark.similarity.base import Comparison, Match, Query
from earmark.similarity.description import Description, DescriptionBatch
from earmark.similarity.score_options import ScoreOptions

SAMPLE_RATE, FRAME_LENGTH, HOP_LENGTH = 22_050, 512, 384
MEL_BAND_COUNT, MFCC_COUNT = 40, 12
FEATURE_COUNT = 1 + MFCC_COUNT


def iter_frame_features(blocks: AudioBlocks) -> Iterator[Float32Array]:
    """Yield log energy and 12 MFCC, all in bels, in batches of shape (frame_count, 13)."""
    for batch in iter_frames(blocks, frame_length=FRAME_LENGTH, hop_length=HOP_LENGTH):
        energy = np.log10(np.maximum(compute_mean_power(batch), POWER_FLOOR))
        mfcc = compute_mfcc(
            batch, rate=SAMPLE_RATE, band_count=MEL_BAND_COUNT, coefficient_count=MFCC_COUNT
        )
        yield np.column_stack([energy, mfcc])


def make_clip_description(
    *, edges: FloatArray, vector: FloatArray, features: FloatArray
) -> Description:
    """Build the description of one event whose segments lie between `edges`, in seconds."""
    return Description(
        sounds=edges[None, [0, -1]],
        vectors=vector[None].astype(np.float32),
        members=np.array([[0, len(features)]], np.int64),
        segments=np.column_stack([edges[:-1], edges[1:]]),
        features=features.astype(np.float32),
    )


class WholeClipMethod(ABC):
    """A search method whose hits are whole files."""

    name: str
    version = "1"
    compatible_versions = ()
    uses_fingerprint = False
    factors: ClassVar[tuple[str, ...]] = ("acoustic",)

    @abstractmethod
    def extract_description(self, pipeline: Pipeline, *, query: bool = False) -> Description:
        """Describe the audio as one event."""

    @abstractmethod
    def compute_scores(
        self, example: Description, batch: DescriptionBatch, options: ScoreOptions, *, top: int
    ) -> FloatArray:
        """Return each item's score and then its factors, shape (item_count, 1 + factor_count).

        The row of an item that is not among the `top` best may be left at zero.
        """

    def _reject_options(self, options: ScoreOptions) -> None:
        if options.focus or options.order or options.interference:
            raise UsageError(
                f"method={self.name!r} has no focus and no weights to set; use the default method"
            )

    def compute_index_vectors(self, description: Description) -> dict[str, FloatArray]:
        """These methods have no vector index: every item is scored."""
        return {}

    def compute_query_vectors(
        self, example: Description, *, focus: str | None = None
    ) -> dict[str, FloatArray]:
        return {}

    def rank_candidates(self, query: Query, batch: DescriptionBatch) -> list[Match]:
        """Return the best files. A file's score s is its mean score over the examples.

        With negative examples it becomes s * s / (s + n), where n is its highest score among them.
        """
        excluded = [item for item, start, _ in query.excluded if start <= batch.sounds[item, 1]]
        has_one_example = len(query.examples) == 1 and not query.negative_examples
        top = query.top + len(excluded) if has_one_example else len(batch.items)
        positive_tables, negative_tables = (
            [self.compute_scores(e, batch, query.score_options, top=top) for e in examples]
            for examples in (query.examples, query.negative_examples)
        )
        table = np.mean(positive_tables, axis=0)
        scores = table[:, 0]
        if negative_tables:
            total = scores + np.max(negative_tables, axis=0)[:, 0]
            scores *= scores / np.maximum(total, np.finfo(float).tiny)

        eligible = np.delete(np.arange(len(scores)), excluded)
        if 0 < query.top < len(eligible):
            cutoff = np.partition(scores[eligible], -query.top)[-query.top]
            eligible = eligible[scores[eligible] >= cutoff]
        best = eligible[np.argsort(-scores[eligible], kind="stable")[: query.top]]
        rows = zip(best.tolist(), batch.sounds[best].tolist(), table[best].tolist(), strict=True)
        return [
            Match(item, start, end, score, dict(zip(self.factors, factors, strict=True)), {})
            for item, (start, end), (score, *factors) in rows
        ]

    def compare_descriptions(
        self, query: Description, reference: Description, score_options: ScoreOptions
    ) -> Comparison:
        """Score `query` against the whole of `reference`."""
        batch = DescriptionBatch.from_descriptions([reference])
        [match] = self.rank_candidates(Query([query], score_options=score_options), batch)
        return Comparison(match.score, match.factors)
