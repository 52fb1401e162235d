"""Temporal, spectral and cepstral features, after Xu, Zhu and Tian (2002): a reconstruction.

Frames are clustered by the Mahalanobis distance of their MFCC, LPC cepstra and zero crossings.
The summary is the window that holds most frames of the largest cluster.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from earmark.array_types import AudioBlocks, Float32Array
from earmark.features.lpc import compute_lpcc
from earmark.structure.base import LengthRange, StructureResult
from earmark.structure.papers.base import (
    AUTO_LENGTH,
    RATE,
    PaperFeatures,
    compute_cepstra,
    seconds_to_frames,
)
from earmark.structure.papers.vector_quantization import quantize_vectors, whiten_vectors

CLUSTERS, LPC_ORDER = 8, 12


@dataclass(frozen=True, slots=True)
class Xu2002:
    """It detects no repeats, and uses the minimum of a length range."""

    name: ClassVar[str] = "xu2002"
    rate: ClassVar[int] = RATE

    def summarize(
        self, blocks: AudioBlocks, *, length: LengthRange | None, top: int = 1
    ) -> StructureResult:
        """Select a preview of mono audio at `rate`."""
        song, length = PaperFeatures.extract(blocks, compute_frame_features), length or AUTO_LENGTH
        clusters, _ = quantize_vectors(whiten_vectors(song.features), CLUSTERS)
        is_member = clusters == np.bincount(clusters).argmax()
        size, cumulative = (
            min(seconds_to_frames(length.min_seconds), len(is_member)),
            np.cumsum(np.r_[0, is_member]),
        )
        fractions = (cumulative[size:] - cumulative[:-size]) / size
        order = np.argsort(-fractions, kind="stable").tolist()
        return song.build_result(
            (song.frames_to_span(first, size) for first in order),
            repeats=[song.frames_to_span(order[0], size)],
            confidence=max(0.0, float(fractions.max() - is_member.mean())),
            length=length,
            top=top,
        )


def compute_frame_features(batch: Float32Array) -> Float32Array:
    """Compute 25 MFCC, 12 LPC cepstra and the zero-crossing rate."""
    crossings = np.diff(batch < 0).mean(axis=1, dtype=np.float32)
    return np.column_stack(
        [compute_cepstra(batch), compute_lpcc(batch, order=LPC_ORDER), crossings]
    )
