"""Align two waveforms to a fraction of a sample by normalized cross-correlation."""

from functools import cache

import numpy as np
from numpy import fft

from earmark.array_types import Float32Array, FloatArray
from earmark.similarity.verification.stream import SampleStream

_CHUNK_SECONDS = 4
# The correlation is accumulated over this much non-silent audio, or the longer time if it is weak.
_MIN_SECONDS, _MAX_SECONDS = 3, 60
# Silence included. The caller buffers what the search reads.
_MAX_SEARCH_SECONDS = 600
_MIN_CORRELATION = 0.5
_SILENCE = 1e-4
# Pre-emphasis sharpens the correlation peak, which bass would otherwise widen.
_PRE_EMPHASIS = np.float32(0.95)
# A high tone's strongest sampled peak can be a period away from the true one.
_PEAK_COUNT = 8
_SINC_RADIUS, _UPSAMPLING_FACTOR = 32, 32


def estimate_lag(
    a: SampleStream, b: SampleStream, *, sample_rate: int, initial_lag: int, search_radius: int
) -> float:
    """Return the lag at which sample `i` of `a` best matches sample `i + lag` of `b`.

    The result is within about `search_radius` samples of `initial_lag`.
    """
    radius = search_radius + _SINC_RADIUS
    b_energy = np.zeros(2 * radius + 1)
    by_channel = np.zeros((1, len(b_energy)))
    a_energy, audible_count, start = 0.0, 0, 0
    max_length = _MAX_SEARCH_SECONDS * sample_rate
    while (stop := a.get_length(min(start + _CHUNK_SECONDS * sample_rate, max_length))) > start:
        samples = a.read(start - 1, stop)
        audible_count += int(np.count_nonzero(np.abs(samples).max(axis=0) > _SILENCE))
        x = _apply_pre_emphasis(samples)
        y = _apply_pre_emphasis(
            b.read(start + initial_lag - radius - 1, stop + initial_lag + radius)
        )
        size = get_fft_length(y.shape[1])
        cross_spectrum = fft.rfft(x, size).conj() * fft.rfft(y, size)
        by_channel = by_channel + fft.irfft(cross_spectrum, size)[:, : len(b_energy)]
        cumulative = np.cumulative_sum((y * y).sum(axis=0), dtype=float, include_initial=True)
        b_energy += cumulative[x.shape[1] :] - cumulative[: len(b_energy)]
        a_energy += float(np.vdot(x, x))
        start = stop
        correlation = _sum_channels(by_channel)
        is_strong = (correlation**2 > _MIN_CORRELATION**2 * a_energy * b_energy).any()
        if audible_count > (_MIN_SECONDS if is_strong else _MAX_SECONDS) * sample_rate:
            break
    # The floor keeps a lag at which `b` is nearly silent from winning.
    scale = 1 / np.sqrt(b_energy + 0.01 * b_energy.max() + 1e-30)
    return initial_lag - radius + _locate_peak(_sum_channels(by_channel), scale)


def get_fft_length(min_length: int) -> int:
    """Return the smallest length of at least `min_length` that is 4, 5 or 6 times a power of 2."""
    return min(factor << (-(-min_length // factor) - 1).bit_length() for factor in (4, 5, 6))


def _sum_channels(correlations: FloatArray) -> FloatArray:
    """Sum the rows with equal signs at their joint peak, so that an inverted one cannot cancel."""
    peak = np.abs(correlations).sum(axis=0).argmax()
    total: FloatArray = np.sign(correlations[:, peak]) @ correlations
    return total


def _apply_pre_emphasis(samples: Float32Array) -> Float32Array:
    return samples[:, 1:] - _PRE_EMPHASIS * samples[:, :-1]


def _locate_peak(correlation: FloatArray, scale: FloatArray) -> float:
    """Return the fractional index at which `abs(correlation) * scale` is largest."""
    scores = (np.abs(correlation) * scale)[_SINC_RADIUS:-_SINC_RADIUS]
    padded = np.pad(scores, 1)
    peaks = np.flatnonzero((scores >= padded[:-2]) & (scores >= padded[2:]))
    peaks = peaks[np.argsort(-scores[peaks], kind="stable")[:_PEAK_COUNT]] + _SINC_RADIUS
    neighborhoods = correlation[peaks[:, None] + np.arange(-_SINC_RADIUS, _SINC_RADIUS + 1)]
    upsampled = np.abs(neighborhoods @ _build_interpolator()) * scale[peaks, None]
    peak, step = np.unravel_index(upsampled[:, 1:-1].argmax(), upsampled[:, 1:-1].shape)
    before, at, after = upsampled[peak, step : step + 3]
    vertex = np.clip((after - before) / (2 * (2 * at - before - after) + 1e-30), -1, 1)
    return float(peaks[peak] + (step + 1 + vertex) / _UPSAMPLING_FACTOR - 1)


@cache
def _build_interpolator() -> FloatArray:
    """Build the windowed-sinc matrix from samples around a peak to offsets from -1 to 1."""
    offsets = np.linspace(-1, 1, 2 * _UPSAMPLING_FACTOR + 1)
    distances = np.arange(-_SINC_RADIUS, _SINC_RADIUS + 1)[:, None] - offsets
    matrix: FloatArray = (
        np.sinc(distances) * np.cos(np.pi * distances / (2 * _SINC_RADIUS + 2)) ** 4
    )
    return matrix
