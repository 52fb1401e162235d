"""The search for each window's best later repeat: equations 3 to 5 and 9 of Kim et al. (2007).

A window and its repeat lie on one diagonal of the matrix of frame similarities, so a running sum
along each diagonal scores any window by one subtraction, and the matrix is never held. No
similarity is negative, so of a range of lengths only the longest that fits need be scored.
"""

import math
from dataclasses import dataclass

import numpy as np

from earmark.array_types import FloatArray, IntArray
from earmark.jit.decorator import kernel

#: An exact repeat has distance 0; without this lower bound, one such frame would dominate.
MIN_DISTANCE = 1.0


@dataclass(frozen=True, slots=True, eq=False)
class FrameSimilarity:
    """The summed weights of the levels at which two frames share a codeword, over their distance.

    With no coordinates every distance is `MIN_DISTANCE`, so only the codewords count.
    """

    #: (levels, frames), int32.
    codes: IntArray
    #: (levels,), float32.
    weights: FloatArray
    #: (d, frames), float32 in C order.
    coordinates: FloatArray

    def compute_diagonal(self, lag: int) -> FloatArray:
        """Compute the similarity of each frame to the one `lag` later."""
        terms, squares = np.empty((2, self.codes.shape[1] - lag), np.float32)
        _compute_diagonal(self.codes, self.weights, self.coordinates, lag, terms, squares)
        return terms  # type: ignore[no-any-return]

    def find_best_repeats(self, min_frames: int, max_frames: int) -> tuple[FloatArray, IntArray]:
        """For the window at each frame, find the score and the lag of its best repeat.

        A window has `min_frames` to `max_frames` frames, and the lag exceeds its length.
        Only the frames at which such a pair fits are listed.
        """
        count = self.codes.shape[1]
        start_count = max(0, count - 2 * min_frames)
        scores, lags = np.full(start_count, -1.0), np.zeros(start_count, np.int64)
        terms, squares = np.empty((2, count), np.float32)
        # Single-precision terms add up without rounding in double precision, so ties stay ties.
        sums = np.zeros(count + 1)
        arrays = self.codes, self.weights, self.coordinates
        _search_lags(
            *arrays, min_frames, min(max_frames, count), scores, lags, terms, squares, sums
        )
        return scores, lags


@kernel
def _compute_diagonal(
    codes: IntArray,
    weights: FloatArray,
    coordinates: FloatArray,
    lag: int,
    terms: FloatArray,
    squares: FloatArray,
) -> None:
    count, shift = np.uint64(codes.shape[1] - lag), np.uint64(lag)
    for frame in range(count):
        terms[frame] = squares[frame] = 0
    for level in range(len(codes)):
        weight, code = weights[level], codes[level]
        for frame in range(count):
            terms[frame] += weight if code[frame] == code[frame + shift] else np.float32(0)
    for axis in range(len(coordinates)):
        values = coordinates[axis]
        for frame in range(count):
            difference = values[frame] - values[frame + shift]
            squares[frame] += difference * difference
    for frame in range(count):
        terms[frame] /= math.sqrt(max(squares[frame], np.float32(MIN_DISTANCE**2)))


@kernel
def _search_lags(
    codes: IntArray,
    weights: FloatArray,
    coordinates: FloatArray,
    min_frames: int,
    max_frames: int,
    scores: FloatArray,
    lags: IntArray,
    terms: FloatArray,
    squares: FloatArray,
    sums: FloatArray,
) -> None:
    for lag in range(min_frames + 1, codes.shape[1] - min_frames + 1):
        _compute_diagonal(codes, weights, coordinates, lag, terms, squares)
        count, total = codes.shape[1] - lag, 0.0
        for frame in range(count):
            total += terms[frame]
            sums[frame + 1] = total
        size = min(max_frames, lag - 1)
        for first in range(count - min_frames + 1):
            score = sums[np.uint64(min(first + size, count))] - sums[first]
            if score > scores[first]:
                scores[first], lags[first] = score, lag
