"""Waveform peaks and a display spectrogram of a time range.

Each takes one pass, in memory that depends on `width` and not on the duration.
"""

import math
from dataclasses import dataclass

import numpy as np

from earmark.array_types import Float32Array, IntArray
from earmark.audio.decoder import open_audio
from earmark.audio.preprocessing import iter_mono_blocks
from earmark.audio.source import Source
from earmark.errors import AudioError, UsageError
from earmark.features.spectrum import (
    build_mel_filterbank,
    compute_mel_edges,
    compute_power_spectra,
    iter_frames,
)
from earmark.time_span import check_time_range

MAX_WIDTH, MAX_BANDS = 20_000, 256
#: The dynamic range of a spectrogram, in dB.
RANGE_DB = 80.0
_RATE, _FRAME_LENGTH, _LOW_HZ = 32_000, 1024, 30.0


@dataclass(frozen=True, slots=True, eq=False)
class Waveform:
    """The minimum and maximum sample of any channel, in evenly spaced columns."""

    start: float
    #: The end of the decoded audio, which may precede the requested end.
    end: float
    #: (width,) each, with full scale 1.
    lows: Float32Array
    highs: Float32Array


@dataclass(frozen=True, slots=True, eq=False)
class Spectrogram:
    """The peak power in mel bands, in evenly spaced columns."""

    start: float
    end: float
    #: (band_count, width), lowest band first: dB relative to the maximum, down to `-RANGE_DB`.
    levels: Float32Array
    #: (band_count,): the centre frequencies in Hz.
    frequencies: Float32Array


def compute_waveform_peaks(
    source: Source, *, start: float = 0.0, end: float | None = None, width: int = 1000
) -> Waveform:
    """Compute the extremes of the samples in each column.

    Parameters
    ----------
    source : path or Audio
    start, end : float
        The time range in seconds. `end` defaults to the end of the audio.
    width : int
        The number of columns, at most `MAX_WIDTH`.

    Returns
    -------
    Waveform
    """
    pool = _StreamingMaxPool(start, end, width)
    with open_audio(source) as reader:
        reader.allow_inexact_seek = True
        for block in reader.iter_blocks(start, end):
            channels = np.ascontiguousarray(block)
            pool.add_values(np.stack([-channels.min(axis=0), channels.max(axis=0)]))
    negated_lows, highs = pool.compute_columns()
    return Waveform(start, reader.position, -negated_lows, highs)


def compute_display_spectrogram(
    source: Source,
    *,
    start: float = 0.0,
    end: float | None = None,
    width: int = 600,
    band_count: int = 128,
) -> Spectrogram:
    """Compute a mel spectrogram from 30 Hz to 16 kHz.

    Parameters
    ----------
    source, start, end, width
        As for `compute_waveform_peaks`.
    band_count : int
        The number of mel bands, at most `MAX_BANDS`.

    Returns
    -------
    Spectrogram
    """
    if not 1 <= band_count <= MAX_BANDS:
        raise UsageError(f"invalid {band_count=}; expected 1 to {MAX_BANDS}")
    pool = _StreamingMaxPool(start, end, width)
    filters = build_mel_filterbank(
        rate=_RATE, frame_length=_FRAME_LENGTH, band_count=band_count, low_hz=_LOW_HZ
    )
    with open_audio(source) as reader:
        reader.allow_inexact_seek = True
        seconds = min(end or math.inf, reader.header_duration or math.inf) - start
        hop_length = int(np.clip(seconds * _RATE / width, 32, _FRAME_LENGTH // 2))
        blocks = iter_mono_blocks(reader, rate=_RATE, start=start, end=end)
        for frames in iter_frames(blocks, frame_length=_FRAME_LENGTH, hop_length=hop_length):
            pool.add_values((compute_power_spectra(frames) @ filters).T)
    decibels = 10 * np.log10(np.maximum(pool.compute_columns(), np.float32(1e-30)))
    levels = np.maximum(decibels - decibels.max(), -RANGE_DB)
    centres = compute_mel_edges(band_count, _LOW_HZ, _RATE / 2)[1:-1].astype(np.float32)
    return Spectrogram(start, reader.position, levels, centres)


class _StreamingMaxPool:
    """Max-pools a stream of (row_count, n) arrays of unknown total length into `width` columns.

    It keeps the maxima of windows, and doubles the window length whenever there are too many.
    """

    def __init__(self, start: float, end: float | None, width: int) -> None:
        if not 1 <= width <= MAX_WIDTH:
            raise UsageError(f"invalid {width=}; expected 1 to {MAX_WIDTH}")
        check_time_range(start, end)
        self._start, self._width = start, width
        self._maxima: list[Float32Array] = []
        self._window_length, self._value_count = 1, 0

    def add_values(self, values: Float32Array) -> None:
        total_count = self._value_count + values.shape[1]
        while total_count > 16 * self._width * self._window_length:
            self._window_length *= 2
            if self._maxima:
                maxima = np.concatenate(self._maxima, axis=1)
                self._maxima = [_pool_maxima(maxima, np.arange(0, maxima.shape[1], 2))]
        # The first few values may complete the last window.
        remainder = -self._value_count % self._window_length
        if remainder:
            last = self._maxima[-1][:, -1]
            np.maximum(last, values[:, :remainder].max(axis=1), out=last)
        if values.shape[1] > remainder:
            offsets = np.arange(remainder, values.shape[1], self._window_length)
            self._maxima.append(_pool_maxima(values, offsets))
        self._value_count = total_count

    def compute_columns(self) -> Float32Array:
        if not self._maxima:
            raise AudioError(f"no audio after {self._start:g} s")
        offsets = np.arange(self._width) * self._value_count // (self._width * self._window_length)
        return _pool_maxima(np.concatenate(self._maxima, axis=1), offsets)


def _pool_maxima(values: Float32Array, offsets: IntArray) -> Float32Array:
    maxima: Float32Array = np.maximum.reduceat(values, offsets, axis=1)
    return maxima
