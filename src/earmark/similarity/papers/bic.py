"""Change point detection by the Bayesian information criterion.

For N frames of d features split after frame i, with covariances S, S1 and S2, the gain is
N/2 ln|S| - i/2 ln|S1| - (N-i)/2 ln|S2| - PENALTY/2 (d + d(d+1)/2) ln N.
A window grows until a split has a positive gain, slides once it reaches `MAX_WINDOW`, and restarts
at each change point.
"""

import math

import numpy as np

from earmark.array_types import FloatArray, IntArray
from earmark.jit.decorator import kernel

PENALTY = 1.0
#: Added to each variance, so that the covariance of silence is not singular.
RIDGE = 1e-3
#: In frames. A full-rank covariance needs more frames than features.
MIN_SEGMENT, WINDOW_GROWTH, MAX_WINDOW = 16, 16, 256
#: Every nth split is tested. After a positive gain, the window grows once and all are tested.
COARSE_STEP = 4


def find_change_points(features: FloatArray, *, max_count: int) -> IntArray:
    """Return the frame indices of the `max_count` change points of highest gain, ascending.

    `features` has shape (frame_count, d).
    """
    size = features.shape[1] + 1
    gains, scratch = np.zeros(len(features)), np.empty((size, size))
    sums = np.zeros((MAX_WINDOW + WINDOW_GROWTH + 1, size, size))
    # With a constant feature first, one matrix of products holds the count and both moments.
    augmented = np.insert(features.astype(np.float32, copy=False), 0, 1, axis=1)
    _scan_windows(augmented, gains, sums, scratch)
    changes = np.flatnonzero(gains)
    return np.sort(changes[np.argsort(-gains[changes], kind="stable")[:max_count]])


@kernel
def _scan_windows(
    features: FloatArray, gains: FloatArray, sums: FloatArray, scratch: FloatArray
) -> None:
    """Write the gain of each change point to `gains`, at its frame index."""
    frame_count = len(features)
    start, end, step = 0, min(2 * MIN_SEGMENT, frame_count), COARSE_STEP
    while end - start >= 2 * MIN_SEGMENT:
        _accumulate_products(features, start, end, sums)
        split, gain = _find_best_split(sums, end - start, step, scratch)
        if gain > 0 and step == 1:
            start += split
            gains[start] = gain
            end, step = min(start + 2 * MIN_SEGMENT, frame_count), COARSE_STEP
        elif gain > 0:
            end, step = min(end + WINDOW_GROWTH, frame_count), 1
        elif end == frame_count:
            return
        else:
            end, step = min(end + WINDOW_GROWTH, frame_count), COARSE_STEP
            start = max(start, end - MAX_WINDOW)


@kernel
def _accumulate_products(features: FloatArray, start: int, end: int, sums: FloatArray) -> None:
    """Set `sums[n]` to the lower triangle of the sum of x x' over the window's first n frames."""
    for n in range(end - start):
        frame = features[start + n]
        for row in range(len(frame)):
            for column in range(row + 1):
                sums[n + 1, row, column] = (
                    sums[n, row, column] + np.float64(frame[row]) * frame[column]
                )


@kernel
def _find_best_split(
    sums: FloatArray, frame_count: int, step: int, scratch: FloatArray
) -> tuple[int, float]:
    """Return the split of highest gain in a window of `frame_count` frames, and that gain."""
    d = len(scratch) - 1
    penalty = PENALTY / 2 * (d + d * (d + 1) / 2) * math.log(frame_count)
    best_split, min_cost = 0, np.inf
    for split in range(MIN_SEGMENT, frame_count - MIN_SEGMENT + 1, step):
        cost = _compute_cost(sums[0], sums[split], scratch)
        cost += _compute_cost(sums[split], sums[frame_count], scratch)
        if cost < min_cost:
            best_split, min_cost = split, cost
    return best_split, _compute_cost(sums[0], sums[frame_count], scratch) - min_cost - penalty


@kernel
def _compute_cost(before: FloatArray, after: FloatArray, scratch: FloatArray) -> float:
    """Return n/2 ln|S| for the n frames between two prefix sums.

    Eliminating the constant feature leaves the covariance, whose pivots multiply to |S|.
    """
    size = len(scratch)
    frame_count: float = after[0, 0] - before[0, 0]
    for row in range(size):
        for column in range(row + 1):
            scratch[row, column] = (after[row, column] - before[row, column]) / frame_count
        scratch[row, row] += RIDGE if row else 0.0
    determinant = 1.0
    for pivot in range(size):
        determinant *= scratch[pivot, pivot]
        inverse = 1 / scratch[pivot, pivot]
        for row in range(pivot + 1, size):
            # The unused upper triangle holds this column as a row, which is contiguous.
            scratch[pivot, row] = scratch[row, pivot]
            factor = scratch[row, pivot] * inverse
            for column in range(np.uint64(pivot + 1), np.uint64(row + 1)):
                scratch[row, column] -= factor * scratch[pivot, column]
    return frame_count / 2 * math.log(determinant)
