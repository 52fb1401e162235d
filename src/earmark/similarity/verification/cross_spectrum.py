"""Power and cross-power of two aligned waveforms, in cells of time, channel and frequency."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import fft
from numpy.lib.stride_tricks import sliding_window_view

from earmark.array_types import Array, Float32Array, FloatArray
from earmark.similarity.verification.distortion import DistortionMeter
from earmark.similarity.verification.stream import SampleStream

_FRAME_SECONDS = 0.023
_FRAMES_PER_CELL = 4
_CHUNK_SAMPLES = 1 << 17
_LINEAR_EDGES_HZ = (0, 110, 240, 370, 500)
_BANDS_PER_OCTAVE = 3


class CrossSpectrum(NamedTuple):
    """Mean power in cells of shape (time, channel, band), where a full-scale sine has 0.5."""

    a_power: Float32Array
    b_power: Float32Array
    #: The real part of the cross-power: the mean product of the two signals in the cell.
    cross_power: Float32Array
    #: (band + 1,), in Hz.
    band_edges: FloatArray
    #: The start of the first cell in seconds of `a`, and the length of a cell.
    start: float
    cell_seconds: float
    #: The highest sample magnitude of each signal.
    a_peak: float
    b_peak: float
    #: See `DistortionMeter`.
    echo_ratio: float
    nonlinear_ratio: float


def compute_cross_spectrum(
    a: SampleStream,
    b: SampleStream,
    *,
    sample_rate: int,
    lag: float,
    band_limit: float,
    excerpt: tuple[int, int] | None,
) -> CrossSpectrum:
    """Compare sample `i` of `a` with sample `i + lag` of `b`, until both have ended.

    The last band holds all frequencies above `band_limit` Hz. With `excerpt`, only that range
    of samples of `a` is compared.
    """
    frame_length = 1 << round(math.log2(_FRAME_SECONDS * sample_rate))
    hop_length, whole_lag = frame_length // 2, round(lag)
    cell_length = _FRAMES_PER_CELL * hop_length
    band_edges, band_matrix = _build_bands(sample_rate, frame_length, band_limit)
    delay = np.exp(2j * np.pi * (lag - whole_lag) * fft.rfftfreq(frame_length)).astype(np.complex64)
    first = start = (excerpt[0] if excerpt else min(0, -whole_lag)) - hop_length
    cells, a_peak, b_peak = [], 0.0, 0.0
    meter = DistortionMeter()
    while True:
        limit = start + max(cell_length, _CHUNK_SAMPLES) + hop_length
        if excerpt:
            end = min(limit, excerpt[1])
        else:
            end = max(a.get_length(limit), b.get_length(limit + whole_lag) - whole_lag)
        if end <= start:
            break
        cell_count = min(math.ceil((end - start) / cell_length), (limit - start) // cell_length)
        stop = start + cell_count * cell_length
        x = a.read(start, stop + hop_length)
        y = b.read(start + whole_lag, stop + hop_length + whole_lag)
        if excerpt:
            indices = np.arange(start, stop + hop_length)
            fade = np.clip(
                np.minimum(indices - excerpt[0], excerpt[1] - indices) / hop_length, 0, 1
            )
            x *= fade
            y *= fade
        a_peak, b_peak = max(a_peak, float(np.abs(x).max())), max(b_peak, float(np.abs(y).max()))
        meter.add_samples(x, y)
        a_stft, b_stft = _compute_stft(x, frame_length), _compute_stft(y, frame_length)
        b_stft *= delay
        meter.add_spectra(a_stft, b_stft)
        shape = (len(x), cell_count, _FRAMES_PER_CELL, -1)
        x, y = (stft.view(np.float32).reshape(shape) for stft in (a_stft, b_stft))
        pairs = ((x, x), (y, y), (x, y))
        cells.append([np.einsum("ctfk,ctfk->tck", *pair) @ band_matrix for pair in pairs])
        start = stop
    a_power, b_power, cross_power = np.concatenate(cells, axis=1)
    return CrossSpectrum(
        *(a_power, b_power, cross_power, band_edges),
        *((first + hop_length / 2) / sample_rate, cell_length / sample_rate, a_peak, b_peak),
        *(meter.echo_ratio, meter.nonlinear_ratio),
    )


def _compute_stft(samples: Float32Array, frame_length: int) -> Array:
    """Return (channel, frame, bin) spectra of half-overlapping Hann frames, without their DC."""
    frames = sliding_window_view(samples, frame_length, axis=1)[:, :: frame_length // 2]
    window = np.hanning(frame_length + 1)[:-1].astype(np.float32)
    spectra: Array = fft.rfft(frames * window)
    # The Hann window leaks a constant into bin 1 only.
    spectra[..., 1] += spectra[..., 0] / 2
    spectra[..., 0] = 0
    return spectra


@lru_cache(64)
def _build_bands(
    sample_rate: int, frame_length: int, band_limit: float
) -> tuple[FloatArray, Float32Array]:
    """Build band edges, and the matrix from interleaved real and imaginary parts to bands."""
    octaves = np.arange(1, 12 * _BANDS_PER_OCTAVE) / _BANDS_PER_OCTAVE
    edges = np.concatenate([_LINEAR_EDGES_HZ, _LINEAR_EDGES_HZ[-1] * 2**octaves])
    edges = np.append(edges[edges < 0.92 * band_limit], [band_limit, sample_rate / 2])
    bands = np.searchsorted(edges[:-1], fft.rfftfreq(frame_length, 1 / sample_rate), "right") - 1
    # Parseval's theorem for one-sided spectra; the mean square of a Hann window is 3/8.
    scale = 2 / (3 / 8 * frame_length**2 * _FRAMES_PER_CELL)
    return edges, scale * np.eye(len(edges) - 1, dtype=np.float32)[bands.repeat(2)]
