"""Describe where two files differ, as ranges of time and of frequency."""

import numpy as np

from earmark.array_types import Array, FloatArray

# Ranges that are closer than this are merged.
_MAX_GAP_SECONDS = 0.5


def format_time_ranges(
    differs: Array, start: float, step_seconds: float, *, min_seconds: float = 0.0
) -> list[str]:
    """Format the runs of true in `differs`, whose first element starts at `start` seconds."""
    indices = np.flatnonzero(differs)
    runs = np.split(indices, np.flatnonzero(np.diff(indices) * step_seconds > _MAX_GAP_SECONDS) + 1)
    return [
        "-".join(_format_time(start + index * step_seconds) for index in (run[0], run[-1] + 1))
        for run in runs
        if len(run) * step_seconds > min_seconds
    ]


def format_frequency_range(differs: Array, is_audible: Array, band_edges: FloatArray) -> list[str]:
    """Format the range of the bands that differ, unless it spans most of the audible bands."""
    if not differs.any():
        return []
    first, last = np.flatnonzero(differs)[[0, -1]]
    if is_audible[first : last + 1].sum() > 0.7 * is_audible.sum():
        return []
    low, high = (f"{band_edges[index] / 1000:.3g}" for index in (first, last + 1))
    if not is_audible[last + 1 :].any():
        return [f"above {low} kHz"]
    return [f"{low}-{high} kHz" if first else f"below {high} kHz"]


def _format_time(seconds: float) -> str:
    minutes, tenths = divmod(round(max(0.0, seconds) * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"
