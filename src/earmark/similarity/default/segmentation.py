"""Agglomerative segmentation of an event: merge adjacent blocks with similar spectra."""

import numpy as np

from earmark.array_types import Float32Array, IntArray
from earmark.jit.decorator import kernel

MAX_SEGMENTS = 8
# Merging starts from this many equal blocks, or fewer if a block would have under two frames.
_INITIAL_BLOCK_COUNT = 40


def find_boundaries(spectra: Float32Array, weights: Float32Array) -> IntArray:
    """Return each segment's first frame index, then the frame count. `weights` are positive."""
    block_count = min(_INITIAL_BLOCK_COUNT, max(1, len(spectra) // 2))
    boundaries = np.arange(block_count + 1) * len(spectra) // block_count
    sums = np.add.reduceat(spectra * weights[:, None], boundaries[:-1])
    start_blocks = np.arange(block_count + 1)
    _merge_blocks(sums, np.add.reduceat(weights, boundaries[:-1]), start_blocks)
    return boundaries[start_blocks[: min(block_count, MAX_SEGMENTS) + 1]]


@kernel
def _merge_blocks(sums: Float32Array, weights: Float32Array, start_blocks: IntArray) -> None:
    """Apply Ward's method to adjacent blocks, compacting the segment starts in `start_blocks`."""
    for segment_count in range(len(weights), MAX_SEGMENTS, -1):
        min_cost, best_index = np.inf, 1
        for i in range(1, segment_count):
            a, b = start_blocks[i - 1], start_blocks[i]
            cost = np.float32(0)
            for k in range(sums.shape[1]):
                difference = sums[a, k] / weights[a] - sums[b, k] / weights[b]
                cost += difference * difference
            cost *= weights[a] * weights[b] / (weights[a] + weights[b])
            if cost < min_cost:
                min_cost, best_index = cost, i
        a, b = start_blocks[best_index - 1], start_blocks[best_index]
        weights[a] += weights[b]
        for k in range(sums.shape[1]):
            sums[a, k] += sums[b, k]
        for i in range(best_index, segment_count):
            start_blocks[i] = start_blocks[i + 1]
