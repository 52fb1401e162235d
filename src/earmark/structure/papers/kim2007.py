"""Kim, Kim and Kim (2007): music summarization by multi-level vector quantization.

Each frame gets a codeword at several codebook sizes. The summary is the window whose codewords
agree best, frame by frame, with those of a later window.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from numbers import Integral
from typing import ClassVar

import numpy as np

from earmark.array_types import AudioBlocks, FloatArray
from earmark.errors import UsageError
from earmark.structure.base import LengthRange, StructureResult
from earmark.structure.papers.base import AUTO_LENGTH, RATE, PaperFeatures, seconds_to_frames
from earmark.structure.papers.lag_search import FrameSimilarity
from earmark.structure.papers.vector_quantization import RIDGE, quantize_vectors, whiten_vectors

MEASURES = ("dsm", "csm", "mahalanobis")
MAX_LEVELS, MAX_CODEWORDS = 10, 1024


@dataclass(frozen=True, slots=True)
class Kim2007:
    """The method as published; the defaults are the paper's best."""

    name: ClassVar[str] = "kim2007"
    rate: ClassVar[int] = RATE

    measure: str = "dsm"
    #: The sizes of the codebooks. The measure `mahalanobis` uses none.
    levels: tuple[int, ...] = (8, 16)

    def __post_init__(self) -> None:
        if self.measure not in MEASURES:
            raise UsageError(
                f"invalid measure={self.measure!r}; expected one of {', '.join(MEASURES)}"
            )
        are_sizes_valid = all(
            isinstance(n, Integral) and 2 <= int(n) <= MAX_CODEWORDS for n in self.levels
        )
        if not (are_sizes_valid and 1 <= len(self.levels) <= MAX_LEVELS):
            raise UsageError(
                f"invalid levels={list(self.levels)}; expected 1 to {MAX_LEVELS} codebook sizes "
                f"from 2 to {MAX_CODEWORDS}, such as 8,16"
            )

    def summarize(
        self, blocks: AudioBlocks, *, length: LengthRange | None, top: int = 1
    ) -> StructureResult:
        """Select a preview of mono audio at `rate`. The repeats are the best pair of windows."""
        return self.summarize_features(PaperFeatures.extract(blocks), length=length, top=top)

    def summarize_features(
        self, song: PaperFeatures, *, length: LengthRange | None, top: int = 1
    ) -> StructureResult:
        """Run `summarize` on features that are already extracted."""
        length, features = length or AUTO_LENGTH, song.features
        min_frames, max_frames = (
            seconds_to_frames(length.min_seconds),
            seconds_to_frames(length.max_seconds),
        )
        if len(features) <= 2 * min_frames:  # too short for two windows: reduce the window length
            min_frames = max_frames = max(1, len(features) // 3)
        windows = rank_windows(self.build_similarity(features), min_frames, max_frames)
        if (best := next(windows, None)) is None:
            whole = song.frames_to_span(0, len(features))
            return song.build_result([whole], repeats=[], confidence=0.0, length=length, top=top)
        first, count, lag = best
        return song.build_result(
            (song.frames_to_span(start, size) for start, size, _ in chain([best], windows)),
            repeats=[song.frames_to_span(first, count), song.frames_to_span(first + lag, count)],
            confidence=_compute_concordance(whiten_vectors(features), first, count, lag),
            length=length,
            top=top,
        )

    def build_similarity(self, features: FloatArray) -> FrameSimilarity:
        """Equations 4 to 6, for a song's features of shape (frames, d)."""
        levels = (1,) if self.measure == "mahalanobis" else self.levels
        codes, errors = zip(*(quantize_vectors(features, size) for size in levels), strict=True)
        precisions = 1 / np.maximum(errors, RIDGE)
        coordinates = features[:, :0] if self.measure == "csm" else whiten_vectors(features)
        return FrameSimilarity(
            np.array(codes, np.int32),
            (precisions + precisions.max()).astype(np.float32),
            np.array(coordinates.T, np.float32, order="C"),
        )


def rank_windows(
    similarity: FrameSimilarity, min_frames: int, max_frames: int
) -> Iterator[tuple[int, int, int]]:
    """Equations 2, 7 and 8: each window's first frame, its frames and its lag, best first."""
    scores, lags = similarity.find_best_repeats(min_frames, max_frames)
    for first in np.argsort(-scores, kind="stable").tolist():
        lag = int(lags[first])
        terms = similarity.compute_diagonal(lag)[first : first + min(max_frames, lag - 1)]
        # Trim frames of zero similarity from both ends, down to `min_frames`.
        max_trim = len(terms) - min_frames
        head_trim = min(max_trim, int((terms > 0).argmax()))
        tail_trim = min(max_trim - head_trim, int((terms[::-1] > 0).argmax()))
        yield first + head_trim, len(terms) - head_trim - tail_trim, lag


def _compute_concordance(points: FloatArray, first: int, count: int, lag: int) -> float:
    """Compute the concordance of a window's frames with those of its repeat, in [0, 1]."""
    a, b = (points[start : start + count] for start in (first, first + lag))
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    # `count` is a lower bound on the variance, so that a stationary tone scores 0.
    return max(0.0, float(2 * np.vdot(a, b) / max(np.vdot(a, a) + np.vdot(b, b), count)))
