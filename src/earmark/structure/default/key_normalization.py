"""Transpose a whole song into one key, so that a chorus still repeats after a modulation."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.array_types import Float32Array, FloatArray, IntArray
from earmark.structure.default.time_grid import normalize_rows, pool_frames

_POOLING_FACTOR = 4
# In network frames: the length of the phrases that are compared, and the hop between queries.
_PHRASE_FRAMES, _QUERY_HOP = 10, 2
# In summed cosine similarity: the cost of a key change, and of each query outside the first key.
_CHANGE_PENALTY, _TRANSPOSITION_PENALTY = 1.2, 0.02
# Row `k` holds the column indices that transpose bass and treble chroma down by `k` semitones.
_TRANSPOSITIONS = (np.arange(24) + np.arange(12)[:, None]) % 12 + np.repeat([0, 12], 12)


def normalize_key(chroma: FloatArray) -> Float32Array:
    """Undo the modulations of `chroma`, shape (frames, 24)."""
    columns = _TRANSPOSITIONS[detect_modulations(chroma)]
    return np.asarray(np.take_along_axis(chroma, columns, axis=1), np.float32)


def detect_modulations(chroma: FloatArray) -> IntArray:
    """For each frame, find the semitones (0 to 11) by which it lies above the music it repeats."""
    pooled = pool_frames(chroma, _POOLING_FACTOR).reshape(-1, 2, 12)
    pooled = normalize_rows((pooled - pooled.mean(axis=2, keepdims=True)).reshape(-1, 24))
    if len(pooled) < 3 * _PHRASE_FRAMES:
        return np.zeros(len(chroma), int)
    phrases = sliding_window_view(pooled, _PHRASE_FRAMES, axis=0)
    starts = np.arange(_PHRASE_FRAMES, len(phrases), _QUERY_HOP)
    is_earlier = np.arange(len(phrases)) <= starts[:, None] - _PHRASE_FRAMES
    references, queries = phrases.reshape(len(phrases), -1), phrases[starts]
    similarities = [
        (queries[:, columns].reshape(len(starts), -1) @ references.T * is_earlier).max(axis=1)
        for columns in _TRANSPOSITIONS
    ]
    penalties = _TRANSPOSITION_PENALTY * (np.arange(12) > 0)
    path = _find_viterbi_path(np.transpose(similarities) / _PHRASE_FRAMES - penalties)
    midpoints = (starts + (_PHRASE_FRAMES + _QUERY_HOP) / 2) * _POOLING_FACTOR
    semitones: IntArray = path[np.searchsorted(midpoints[:-1], np.arange(len(chroma)))]
    return semitones


def _find_viterbi_path(scores: FloatArray) -> IntArray:
    """Find the best path through `scores`, shape (queries, 12), that starts in key 0."""
    totals = np.empty_like(scores)
    total = np.where(np.arange(12) == 0, 0, -np.inf)
    for index, score in enumerate(scores):
        total = totals[index] = np.maximum(total, total.max() - _CHANGE_PENALTY) + score
    path: IntArray = totals.argmax(axis=1)
    for index in range(len(scores) - 2, -1, -1):
        if totals[index, path[index + 1]] >= totals[index, path[index]] - _CHANGE_PENALTY:
            path[index] = path[index + 1]
    return path
