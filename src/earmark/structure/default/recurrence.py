"""The recurrence graph: edges from each network frame to the times at which it repeats."""

from dataclasses import dataclass

import numpy as np

from earmark.array_types import Float32Array, FloatArray, IntArray
from earmark.jit.decorator import kernel
from earmark.structure.default.time_grid import (
    OUTPUT_HOP_SECONDS,
    compute_moving_average,
    normalize_rows,
)

EDGES_PER_NODE = 8
#: Seconds over which similarity is smoothed along the diagonals, backward and forward in time.
TIME_CONSTANTS = (1.2, 4.0, 12.0)
#: Cost of moving to an adjacent diagonal, in output frames of perfect similarity.
WARP_PENALTY = 0.5
# Minimum distance of a repeat from its source and from the next repeat, in output frames.
_MIN_SEPARATION = 9
# Half-width of the band around the main diagonal that is set to zero, in output frames.
_DIAGONAL_RADIUS = 3
# Half-width of the moving average that the high-pass view subtracts, in chroma frames.
_HIGH_PASS_RADIUS = 4


@dataclass(frozen=True, slots=True)
class RecurrenceGraph:
    """One node for each network frame, each with `EDGES_PER_NODE` edges, strongest first."""

    #: (nodes, edges): the output frame that matches the center of the node.
    targets: IntArray
    #: (nodes, edges): 0 where the song is too short for that many edges, otherwise 1.
    valid_mask: FloatArray
    #: (nodes, edges, views, 2, time constants): similarity before and after each edge.
    similarities: Float32Array
    #: (nodes, output frames): smoothed similarity of what precedes two times, and what follows.
    past: Float32Array
    future: Float32Array

    @property
    def lags(self) -> FloatArray:
        """Seconds from each node to its targets, shape (nodes, edges)."""
        centers = 2 * np.arange(len(self.targets))[:, None] + 1
        return np.asarray(OUTPUT_HOP_SECONDS * (self.targets - centers))


def build_recurrence_graph(chroma: FloatArray) -> RecurrenceGraph:
    """Build the graph of key-normalized `chroma`, shape (4 * nodes, 24)."""
    matrices = [_compute_self_similarity(view) for view in _compute_views(chroma)]
    mean_matrix = np.asarray(sum(matrices) / len(matrices), np.float32)
    rates = [OUTPUT_HOP_SECONDS / seconds for seconds in TIME_CONSTANTS]
    past, future = np.empty((2, len(mean_matrix) // 2, len(mean_matrix)), np.float32)
    no_targets = np.empty((0, 0), np.int64)
    smooth_diagonals(mean_matrix, rates[1], 1, no_targets, past)
    smooth_diagonals(mean_matrix, rates[1], -1, no_targets, future)
    targets, valid_mask = _pick_peaks(past + future)
    similarities = np.empty((len(matrices), 2, len(rates), *targets.shape), np.float32)
    for view, side, scale in np.ndindex(similarities.shape[:3]):
        out = similarities[view, side, scale]
        smooth_diagonals(matrices[view], rates[scale], 1 - 2 * side, targets, out)
    return RecurrenceGraph(targets, valid_mask, similarities.transpose(3, 4, 0, 1, 2), past, future)


def _compute_views(chroma: FloatArray) -> list[FloatArray]:
    """Compute bass, treble and two proxies of the melody, which verses vary more than choruses.

    The proxies are the high-passed treble, and the treble's residual after regression on the bass.
    """
    bass, treble = np.hsplit(chroma - chroma.mean(axis=0), 2)
    high_passed = treble - compute_moving_average(treble, -_HIGH_PASS_RADIUS, _HIGH_PASS_RADIUS + 1)
    predictors = np.hstack([bass, compute_moving_average(bass, -3, 4)])
    ridge = np.eye(24, dtype=np.float32)
    coefficients = np.linalg.solve(predictors.T @ predictors + ridge, predictors.T @ treble)
    return [bass, treble, high_passed, treble - predictors @ coefficients]


def _compute_self_similarity(view: FloatArray) -> Float32Array:
    """Compute cosines between output frames, as the maximum over offsets of 0 and 1 chroma frame.

    The offset catches repeats whose lag falls between two output frames.
    """
    view = view - view.mean(axis=1, keepdims=True)
    pairs = normalize_rows(np.hstack([view, np.vstack([view[1:], view[-1:]])]))
    aligned, offset = pairs[::2].copy(), pairs[1::2].copy()
    similarity: Float32Array = aligned @ offset.T
    np.maximum(similarity, aligned @ aligned.T.copy(), out=similarity)
    # A path that warps away from the main diagonal would otherwise score as a repeat.
    rows = np.arange(len(similarity))[:, None]
    band = rows + np.arange(-_DIAGONAL_RADIUS, _DIAGONAL_RADIUS + 1)
    similarity[rows, band.clip(0, len(rows) - 1)] = 0
    return similarity


def _pick_peaks(scores: Float32Array) -> tuple[IntArray, FloatArray]:
    """Pick each row's highest peaks by non-maximum suppression, away from the row's own time."""
    node_count, frame_count = scores.shape
    rows, offsets = np.arange(node_count)[:, None], np.arange(1 - _MIN_SEPARATION, _MIN_SEPARATION)
    targets = np.empty((node_count, EDGES_PER_NODE), np.int64)
    valid_mask = np.empty((node_count, EDGES_PER_NODE), np.float32)
    peaks = 2 * rows + 1
    for edge in range(EDGES_PER_NODE):
        scores[rows, (peaks + offsets).clip(0, frame_count - 1)] = -np.inf
        peaks = scores.argmax(axis=1, keepdims=True)
        targets[:, edge], valid_mask[:, edge] = peaks[:, 0], np.isfinite(scores[rows, peaks][:, 0])
    return targets, valid_mask


@kernel
def smooth_diagonals(
    similarity: Float32Array, rate: float, direction: int, targets: IntArray, out: Float32Array
) -> None:
    """Compute exponential moving averages along the diagonals, warping to follow tempo drift.

    `direction` 1 averages what precedes the center of each node, and -1 what follows it. Row `n`
    of `out` receives the averages at columns `targets[n]`, or at all columns if `targets` is empty.
    """
    size = len(similarity)
    gain, decay, penalty = np.float32(rate), np.float32(1 - rate), np.float32(WARP_PENALTY * rate)
    old, new = np.zeros(size + 4, np.float32), np.zeros(size + 4, np.float32)
    for step in range(size):
        frame = step if direction == 1 else size - 1 - step
        row, previous = similarity[frame], old[1 - direction :]
        for column in range(size):
            warped = max(previous[column], previous[column + 2]) - penalty
            new[column + 2] = gain * row[column] + decay * max(previous[column + 1], warped)
        old, new = new, old
        if step % 2 == 0:
            for index in range(out.shape[1]):
                column = targets[frame // 2, index] if len(targets) else index
                out[frame // 2, index] = old[column + 2 - (direction == 1)]
