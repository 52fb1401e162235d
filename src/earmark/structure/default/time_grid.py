"""The three time resolutions of the default method, and operations on frame series."""

import numpy as np

from earmark.array_types import Array, Float32Array, FloatArray, IntArray

#: Hop between chroma frames.
CHROMA_HOP_SECONDS = 8192 / 44100
#: Hop between output frames: the resolution of self-similarity and of section boundaries.
OUTPUT_HOP_SECONDS = 2 * CHROMA_HOP_SECONDS
#: Hop between network frames: the nodes of the recurrence graph.
NETWORK_HOP_SECONDS = 2 * OUTPUT_HOP_SECONDS


def upsample_indices(indices: IntArray) -> IntArray:
    """Convert frame indices to those of the next finer resolution, two for each."""
    return np.ravel(2 * indices[:, None] + [0, 1])


def pool_frames(series: FloatArray, factor: int) -> Float32Array:
    """Average consecutive groups of `factor` rows. `factor` must divide the row count."""
    groups = series.reshape(-1, factor, *series.shape[1:])
    means: Float32Array = groups.mean(axis=1, dtype=np.float32)
    return means


def compute_moving_average(series: Array, start: int, stop: int) -> Float32Array:
    """For each row `t`, average `series[t + start : t + stop]`, with edge padding."""
    rows = np.arange(start - 1, len(series) + stop - 1).clip(0, len(series) - 1)
    sums = series[rows].cumsum(axis=0, dtype=np.float64)
    return np.asarray((sums[stop - start :] - sums[: start - stop]) / (stop - start), np.float32)


def normalize_rows(rows: FloatArray) -> Float32Array:
    """Scale each row to unit L2 norm. Zero rows stay zero."""
    return np.asarray(rows / np.sqrt(np.square(rows).sum(axis=1, keepdims=True) + 1e-6), np.float32)


def standardize_columns(columns: FloatArray) -> Float32Array:
    """Convert each column to z-scores, clipped to [-4, 4]."""
    centered = columns - columns.mean(axis=0)
    return np.asarray((centered / (centered.std(axis=0) + 1e-3)).clip(-4, 4), np.float32)
