"""Key phrases, after Logan and Chu (2000): a reconstruction.

Each second is a Gaussian of its frames. The two closest clusters, by symmetric KL divergence,
merge until none are close. The summary begins with the longest run of the largest cluster.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from earmark.array_types import AudioBlocks, FloatArray, IntArray
from earmark.features.divergence import compute_symmetric_kl
from earmark.structure.base import LengthRange, StructureResult
from earmark.structure.papers.base import AUTO_LENGTH, FRAMES_PER_SECOND, RATE, PaperFeatures

#: Clusters further apart than this, in nats a feature, stay apart.
MAX_DIVERGENCE = 1.0
#: Added to each variance, in square bels: an estimate from ten frames is unreliable.
RIDGE = 1e-2


@dataclass(frozen=True, slots=True)
class Logan2000:
    """Its repeats are the cluster's runs of at least half the longest one's length."""

    name: ClassVar[str] = "logan2000"
    rate: ClassVar[int] = RATE

    def summarize(
        self, blocks: AudioBlocks, *, length: LengthRange | None, top: int = 1
    ) -> StructureResult:
        """Select a preview of mono audio at `rate`."""
        song = PaperFeatures.extract(blocks)
        clusters = cluster_seconds(song.features)
        run_starts = np.flatnonzero(np.diff(clusters, prepend=-1))
        sizes, run_clusters = np.diff(run_starts, append=len(clusters)), clusters[run_starts]
        order = np.lexsort((-sizes, run_clusters, -np.bincount(clusters)[run_clusters]))
        runs = [
            song.frames_to_span(first * FRAMES_PER_SECOND, size * FRAMES_PER_SECOND)
            for first, size in zip(run_starts.tolist(), sizes.tolist(), strict=True)
        ]
        best = order[0]
        repeats = np.flatnonzero((run_clusters == run_clusters[best]) & (2 * sizes >= sizes[best]))
        return song.build_result(
            (runs[run] for run in order),
            repeats=[runs[run] for run in repeats],
            confidence=float(1 - sizes[best] / sizes[repeats].sum()),
            length=length or AUTO_LENGTH,
            top=top,
        )


def cluster_seconds(features: FloatArray) -> IntArray:
    """Label each second of `features`, (frames, d), with the first second of its cluster."""
    # A cluster is its count, sums and sums of squares, so that merging is adding.
    powers = np.column_stack([np.ones(len(features)), features, np.square(features)])
    sums = np.add.reduceat(powers, np.arange(0, len(features), FRAMES_PER_SECOND))
    gaussians, clusters = _compute_gaussians(sums), np.arange(len(sums))
    distances = np.array([compute_symmetric_kl(gaussian, gaussians) for gaussian in gaussians])
    np.fill_diagonal(distances, np.inf)
    nearest = distances.min(axis=1)
    while nearest.min() <= MAX_DIVERGENCE * features.shape[1]:
        row = int(nearest.argmin())
        kept, merged = sorted([row, int(distances[row].argmin())])
        stale = (distances[[kept, merged]].min(axis=0) == nearest) & (nearest < np.inf)
        clusters[clusters == merged] = kept
        sums[kept] += sums[merged]
        gaussians[kept] = _compute_gaussians(sums[kept])
        others = np.setdiff1d(clusters, kept)
        distances[merged] = distances[:, merged] = np.inf
        distances[kept, others] = compute_symmetric_kl(gaussians[kept], gaussians[others])
        distances[:, kept] = distances[kept]
        nearest = np.minimum(nearest, distances[kept])
        nearest[stale] = distances[stale].min(axis=1)
    return clusters


def _compute_gaussians(sums: FloatArray) -> FloatArray:
    means, squares = np.split(sums[..., 1:] / sums[..., :1], 2, axis=-1)
    return np.concatenate([means, squares - np.square(means) + RIDGE], axis=-1)
