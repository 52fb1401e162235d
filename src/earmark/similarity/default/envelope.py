"""Duration and rhythm features of an event's power envelope."""

import numpy as np

from earmark.array_types import Float32Array
from earmark.jit.decorator import kernel

#: Durations are measured between these quantiles of the cumulative energy,
ENERGY_QUANTILES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
#: and above these fractions of the peak power.
POWER_THRESHOLDS = (0.3, 0.1, 1e-2, 1e-3, 1e-4)
#: The length of the circular autocorrelation, in frames.
AUTOCORRELATION_LENGTH = 1024
#: Octave bands of the onset period, in frames, and of the modulation frequency, in DFT bins.
PERIOD_BAND_EDGES = (3, 6, 12, 24, 48, 96, 256)
MODULATION_BAND_EDGES = (1, 8, 16, 32, 64, 128, 256, 513)

# A band's power is a weighted sum of the autocorrelation (Wiener-Khinchin), which saves an FFT.
_BIN_BANDS = np.digitize(np.arange(AUTOCORRELATION_LENGTH // 2 + 1), MODULATION_BAND_EDGES)
_BAND_MASKS = np.equal.outer(np.arange(1, len(MODULATION_BAND_EDGES)), _BIN_BANDS)
_BAND_WEIGHTS = np.array(
    [np.fft.fft(mask, AUTOCORRELATION_LENGTH).real for mask in _BAND_MASKS], np.float32
)


def compute_duration_features(power: Float32Array, loudness: Float32Array) -> Float32Array:
    """Return log frame counts: length, attack, time between quantiles and above thresholds."""
    frame_counts = np.zeros(4 + len(ENERGY_QUANTILES) + len(POWER_THRESHOLDS), np.float32)
    _count_frames(power, loudness, power.cumsum(), frame_counts)
    features: Float32Array = np.log1p(frame_counts)
    return features


def compute_rhythm_features(amplitude: Float32Array) -> Float32Array:
    """Return the onset periodicity by period band, and the log power by modulation band."""
    envelope = amplitude[:AUTOCORRELATION_LENGTH]
    onsets = np.zeros(len(envelope), np.float32)
    np.maximum(envelope[1:] - envelope[:-1], 0, out=onsets[1:])
    correlation = _compute_autocorrelation(onsets)
    periodicity = np.maximum.reduceat(correlation, PERIOD_BAND_EDGES)[:-1] / (correlation[0] + 1e-4)
    band_power = _BAND_WEIGHTS @ _compute_autocorrelation(envelope)
    band_power /= envelope @ envelope * AUTOCORRELATION_LENGTH
    return np.concatenate([periodicity, np.log(band_power + 1e-4)])


def _compute_autocorrelation(series: Float32Array) -> Float32Array:
    """Return the circular autocorrelation of the zero-mean, zero-padded `series`."""
    autocorrelation = np.zeros(AUTOCORRELATION_LENGTH, np.float32)
    _accumulate_autocorrelation(series - series.sum() / len(series), autocorrelation)
    return autocorrelation


@kernel
def _accumulate_autocorrelation(series: Float32Array, autocorrelation: Float32Array) -> None:
    for lag in range(len(series)):
        shifted, total = series[lag:], np.float32(0)
        for t in range(len(shifted)):
            total += series[t] * shifted[t]
        autocorrelation[lag] += total
        if lag:
            autocorrelation[-lag] += total


@kernel
def _count_frames(
    power: Float32Array, loudness: Float32Array, energy: Float32Array, counts: Float32Array
) -> None:
    peak_index = quantile = 0
    quantile_count = len(ENERGY_QUANTILES)
    for t in range(len(power)):
        counts[1] += loudness[t]
        peak_index = t if power[t] > power[peak_index] else peak_index
        while (
            quantile < quantile_count
            and energy[t] >= np.float32(ENERGY_QUANTILES[quantile]) * energy[-1]
        ):
            quantile += 1
        # The time to the second quantile, then the time from each quantile to the next.
        counts[4] += quantile < 2
        if 0 < quantile < quantile_count:
            counts[4 + quantile] += 1
        for index in range(len(POWER_THRESHOLDS)):
            counts[4 + quantile_count + index] += power[t] > np.float32(POWER_THRESHOLDS[index])
    counts[0], counts[2], counts[3] = len(power), energy[-1], peak_index
