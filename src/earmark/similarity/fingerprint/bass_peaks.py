"""Low-frequency spectral peaks, which mel bands are too wide to resolve.

Without them, synthesized bass notes a semitone apart would have the same global descriptor.
"""

import numpy as np

from earmark.array_types import Array, Float32Array
from earmark.features.spectrum import build_hann_window

PEAK_COUNT = 3

# A frame of 0.5 s at 16 kHz, decimated by 4, has bins about 2 Hz wide.
_SAMPLE_RATE, _FRAME_LENGTH, _DECIMATION_FACTOR = 16_000, 8192, 4
_MIN_BIN, _MAX_BIN = 13, 200
# About five steps a semitone, so that `_MAX_BIN` still fits in a byte.
_STEPS_PER_OCTAVE = 63
# The strongest peak counts only if its bin holds this fraction of the power.
_MIN_POWER_FRACTION = 0.05


def find_bass_peaks(samples: Float32Array, center_seconds: float) -> Array:
    """Find the strongest peaks from 25 to 390 Hz around `center_seconds`, strongest first.

    Returns `PEAK_COUNT` log-frequency steps as uint8. All are 0 if no peak is prominent.
    """
    peaks = np.zeros(PEAK_COUNT, np.uint8)
    start = round(center_seconds * _SAMPLE_RATE) - _FRAME_LENGTH // 2
    available = samples[max(0, start) : max(0, start + _FRAME_LENGTH)]
    frame = np.zeros(_FRAME_LENGTH, np.float32)
    frame[max(0, -start) :][: len(available)] = available
    decimated = frame.reshape(-1, _DECIMATION_FACTOR) @ np.ones(_DECIMATION_FACTOR, np.float32)
    windowed = decimated * build_hann_window(len(decimated))
    spectrum = np.abs(np.fft.rfft(windowed, norm="forward")).astype(float) + 1e-20

    bass = spectrum[_MIN_BIN - 1 : _MAX_BIN + 1]
    bins = _MIN_BIN + np.flatnonzero((bass[1:-1] > bass[:-2]) & (bass[1:-1] >= bass[2:]))
    bins = bins[np.argsort(-spectrum[bins], kind="stable")[:PEAK_COUNT]]
    if len(bins) and spectrum[bins[0]] ** 2 >= _MIN_POWER_FRACTION * (spectrum @ spectrum):
        below, peak, above = np.log(spectrum[bins + np.arange(-1, 2)[:, None]])
        interpolated = bins + (above - below) / (2 * (2 * peak - below - above) + 1e-20)
        peaks[: len(bins)] = 4 + _STEPS_PER_OCTAVE * np.log2(interpolated / _MIN_BIN) + 0.5
    return peaks
