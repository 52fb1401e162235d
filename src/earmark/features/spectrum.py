"""Framing, power spectra and mel filter banks."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

from earmark.array_types import Array, AudioBlocks, Float32Array, FloatArray
from earmark.jit.decorator import kernel

# A batch of frames has about this many samples, so that it stays in the CPU cache.
_BATCH_SAMPLE_COUNT = 1 << 18

# Slaney's mel scale is linear up to 1 kHz and logarithmic above.
_BREAK_HZ, _BREAK_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27


def iter_frames(
    blocks: AudioBlocks, *, frame_length: int, hop_length: int
) -> Iterator[Float32Array]:
    """Split a stream into overlapping frames.

    Frame `t` is centred on sample `t * hop_length`, with zero padding at both ends, so `n` samples
    give `1 + n // hop_length` frames whatever the block sizes.

    Parameters
    ----------
    blocks : iterable of float32 arrays, shape (sample_count,)
    frame_length : int
        Samples in a frame: even, and at least `hop_length`.
    hop_length : int
        Samples between frames.

    Yields
    ------
    read-only float32 array, shape (frame_count, frame_length)
    """
    batch_size = max(1, _BATCH_SAMPLE_COUNT // frame_length)
    # Short blocks are accumulated first, since each batch costs a few dozen NumPy calls.
    min_buffered = max(frame_length, _BATCH_SAMPLE_COUNT // 2)
    padding = buffer = np.zeros(frame_length // 2, np.float32)
    stream = iter(blocks)
    block = next(stream, padding[:0])
    while True:
        next_block = next(stream, None)
        buffer = np.concatenate([buffer, block] + ([padding] if next_block is None else []))
        if len(buffer) >= (frame_length if next_block is None else min_buffered):
            shape = (1 + (len(buffer) - frame_length) // hop_length, frame_length)
            strides = (hop_length * buffer.itemsize, buffer.itemsize)
            frames = as_strided(buffer, shape, strides, writeable=False)
            for first in range(0, len(frames), batch_size):
                yield frames[first : first + batch_size]
            buffer = buffer[len(frames) * hop_length :]
        if next_block is None:
            return
        block = next_block


@cache
def build_hann_window(length: int) -> Float32Array:
    """Build the periodic Hann window of `length` samples."""
    return np.hanning(length + 1)[:-1].astype(np.float32)


def compute_power_spectra(frames: Float32Array) -> Float32Array:
    """Compute the squared magnitude spectrum of each Hann-windowed frame.

    Parameters
    ----------
    frames : float32 array, shape (frame_count, frame_length)

    Returns
    -------
    float32 array, shape (frame_count, frame_length // 2 + 1)
    """
    length = frames.shape[1]
    # Without `norm`, NumPy works in double precision and takes four times as long.
    spectra = np.fft.rfft(frames * (build_hann_window(length) * length), norm="forward")
    power = np.empty(spectra.shape, np.float32)
    _square_magnitudes(spectra.ravel(), power.ravel())
    return power


@kernel
def _square_magnitudes(values: Array, out: Float32Array) -> None:
    for index in range(len(out)):
        out[index] = values[index].real ** 2 + values[index].imag ** 2


def compute_mel_edges(band_count: int, low_hz: float, high_hz: float) -> FloatArray:
    """Compute the `band_count + 2` edges of mel filters in Hz. Band `b` peaks at edge `b + 1`."""
    hz = np.array([low_hz, high_hz], float)
    log_mels = _BREAK_MEL + np.log(np.maximum(hz, _BREAK_HZ) / _BREAK_HZ) / _LOG_STEP
    low_mel, high_mel = np.where(hz < _BREAK_HZ, hz * _BREAK_MEL / _BREAK_HZ, log_mels)
    mels = np.linspace(low_mel, high_mel, band_count + 2)
    exponential_hz = _BREAK_HZ * np.exp(_LOG_STEP * (mels - _BREAK_MEL))
    return np.where(mels < _BREAK_MEL, mels * _BREAK_HZ / _BREAK_MEL, exponential_hz)


@cache
def build_mel_filterbank(
    *,
    rate: int,
    frame_length: int,
    band_count: int,
    low_hz: float = 0.0,
    high_hz: float | None = None,
) -> Float32Array:
    """Build triangular mel filters of equal area, to be applied as `power @ filters`.

    Parameters
    ----------
    rate : int
        Sample rate in Hz.
    frame_length, band_count : int
    low_hz, high_hz : float
        The outer edges. `high_hz` defaults to the Nyquist frequency.

    Returns
    -------
    float32 array, shape (frame_length // 2 + 1, band_count)
    """
    edges = compute_mel_edges(band_count, low_hz, high_hz or rate / 2)
    hz = np.fft.rfftfreq(frame_length, 1 / rate)[:, None]
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.minimum((hz - left) / (centre - left), (right - hz) / (right - centre))
    filters: Float32Array = (np.maximum(triangles, 0) * 2 / (right - left)).astype(np.float32)
    return filters
