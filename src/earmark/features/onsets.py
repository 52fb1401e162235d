"""Snap a time to the nearest beat, from the energy onsets around it."""

import numpy as np

from earmark.array_types import Float32Array, FloatArray

_CONTEXT_SECONDS = 5.0
_MIN_PERIOD_SECONDS, _MAX_PERIOD_SECONDS = 0.3, 0.9
# Onsets within the radius are weighted by a Gaussian of their distance from the requested time.
_SEARCH_RADIUS_SECONDS, _PROXIMITY_SIGMA_SECONDS = 0.6, 0.25
_RISE_HOP_COUNT = 4
# The comb filter has this many teeth on each side.
_COMB_BEAT_COUNT = 3


def compute_onset_powers(frames: Float32Array, *, hop_length: int) -> Float32Array:
    """Compute the energy of each hop, and of its first difference, which emphasizes the treble.

    Parameters
    ----------
    frames : float32 array
        Consecutive samples. `frames.size` is a multiple of `hop_length`.
    hop_length : int
        Samples in a hop.

    Returns
    -------
    float32 array, shape (frames.size // hop_length, 2)
    """
    hops = frames.reshape(-1, hop_length)
    power = np.einsum("ij,ij->i", hops, hops)
    differences = hops[:, 1:] - hops[:, :-1]
    return np.column_stack([power, np.einsum("ij,ij->i", differences, differences)])


def snap_to_beat(
    powers: Float32Array, time: float, *, bounds: tuple[float, float], hop_seconds: float
) -> float:
    """Find a strong onset near `time` that recurs at the local beat period.

    Parameters
    ----------
    powers : float32 array, shape (hop_count, 2)
        From `compute_onset_powers`.
    time : float
        Seconds.
    bounds : (float, float)
        The earliest and latest result, in seconds.
    hop_seconds : float
        The time between rows of `powers`.

    Returns
    -------
    float
        The onset's time in seconds, or `time` clipped to `bounds` if there is no onset.
    """
    earliest, latest = bounds
    time = min(max(time, earliest), latest)
    first = max(0, round((time - _CONTEXT_SECONDS) / hop_seconds))
    stop = round((time + _CONTEXT_SECONDS) / hop_seconds)
    onsets = _compute_amplitude_rises(powers[first:stop], is_file_start=first == 0)
    times = (first + np.arange(len(onsets))) * hop_seconds
    weights = np.exp(-0.5 * np.square((times - time) / _PROXIMITY_SIGMA_SECONDS))
    is_in_bounds = (earliest <= times) & (times <= latest)
    weights *= (np.abs(times - time) <= _SEARCH_RADIUS_SECONDS) & is_in_bounds
    if not (onsets * weights).any():
        return time
    return float(times[(onsets * _apply_beat_comb(onsets, hop_seconds) * weights).argmax()])


def _compute_amplitude_rises(powers: FloatArray, *, is_file_start: bool) -> FloatArray:
    """The squared increase in amplitude across the start of each hop."""
    if len(powers) < 2 * _RISE_HOP_COUNT:
        return np.zeros(0)
    padded = np.pad(powers, ((_RISE_HOP_COUNT, 0), (0, 0)), "constant" if is_file_start else "edge")
    sums = np.vstack([[0, 0], padded.cumsum(axis=0, dtype=np.float64)])
    amplitudes = np.sqrt(sums[_RISE_HOP_COUNT:] - sums[:-_RISE_HOP_COUNT])
    rises = np.maximum(amplitudes[_RISE_HOP_COUNT:] - amplitudes[:-_RISE_HOP_COUNT], 0)
    onsets: FloatArray = np.square(rises / (amplitudes.mean(axis=0) + 1e-12)).sum(axis=1)
    return onsets


def _apply_beat_comb(onsets: FloatArray, hop_seconds: float) -> FloatArray:
    """For each hop, the sum of the onsets at whole beat periods before and after it."""
    padding = round(_COMB_BEAT_COUNT * _MAX_PERIOD_SECONDS / hop_seconds)
    fft_length = 1 << (len(onsets) + padding).bit_length()
    spectrum = np.fft.rfft(np.sqrt(onsets), fft_length)
    periods = np.arange(
        round(_MIN_PERIOD_SECONDS / hop_seconds), round(_MAX_PERIOD_SECONDS / hop_seconds)
    )
    period = periods[np.fft.irfft(np.square(np.abs(spectrum)))[periods].argmax()]
    comb = np.zeros(fft_length)
    comb[period * np.arange(-_COMB_BEAT_COUNT, _COMB_BEAT_COUNT + 1)] = 1
    return np.fft.irfft(spectrum * np.fft.rfft(comb))[: len(onsets)]
