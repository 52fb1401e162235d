"""Estimate a tempo from onset strength, and from the length of a loop.

Candidates are the peaks of a comb filter on the autocorrelation, and the tempos at which the file
is a whole number of beats long. A network scores each against the hypothesis of no tempo, from the
autocorrelation of each band at fractions and multiples of the beat.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from earmark.array_types import Float32Array, FloatArray, IntArray
from earmark.features.onset_strength import CHANNEL_COUNT, get_hop_length
from earmark.features.perceptron import compute_softmax, load_perceptron
from earmark.jit.decorator import kernel

MIN_BPM, MAX_BPM = 55.0, 210.0
MIN_SECONDS, MAX_LOOP_SECONDS = 1.0, 64.0
#: A tempo is reported if it has this probability, together with its double and its half.
MIN_CONFIDENCE = 0.5

_BPM_GRID = np.geomspace(MIN_BPM, MAX_BPM, 700)
_PEAK_COUNT = 12
_COMB_BEATS = np.array([1, 2, 3, 4, 6, 8, 12, 16], float)
_REFINEMENT_BEATS = np.arange(1.0, 65)
_REFINEMENT_RATIOS = np.linspace(0.996, 1.004, 81)
_LAG_BEATS = np.array([1 / 8, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 1, 1.5, 2, 3, 4, 5, 6, 8])
_HARMONICS = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4])
# Longer lags than this fraction of the file have too few products to estimate a correlation.
_MAX_LAG_FRACTION = 0.8
_LOCAL_MEAN_RADIUS, _TEMPOGRAM_LAGS, _TEMPOGRAM_LENGTH = 24, 256, 1024
_LENGTH_FEATURE_COUNT = 17


class TempoEstimate(NamedTuple):
    """A tempo in beats per minute."""

    bpm: float
    #: The probability that `bpm`, its double or its half is correct.
    confidence: float
    #: The length of the file in beats, if that is a whole number and fixed the tempo.
    beat_count: int | None


class Periodicity(NamedTuple):
    """The onset strength, prepared for measuring at any period."""

    #: (CHANNEL_COUNT, frame_count), with zero local mean and unit variance.
    envelopes: Float32Array
    #: (CHANNEL_COUNT + 1, lag_count). The last row correlates the bass with the other bands.
    correlations: Float32Array
    #: (2 * CHANNEL_COUNT,): each channel's log relative level and its coefficient of variation.
    statistics: Float32Array
    frames_per_minute: float


class TempoCandidates(NamedTuple):
    """Tempo hypotheses, one a row."""

    bpms: FloatArray
    #: The length of the file in beats, or 0 for a peak of the comb filter.
    beat_counts: IntArray
    features: Float32Array


def estimate_tempo(
    onset_strength: Float32Array, *, rate: int, duration: float | None = None
) -> TempoEstimate | None:
    """Estimate the tempo of music.

    Parameters
    ----------
    onset_strength : float32 array, shape (frame_count, CHANNEL_COUNT)
        From `compute_onset_strength`.
    rate : int
        The sample rate that `compute_onset_strength` was given.
    duration : float, optional
        The exact length of the file in seconds. Without it, the file is not considered a loop.

    Returns
    -------
    TempoEstimate or None
        None if no tempo reaches `MIN_CONFIDENCE`.
    """
    if len(onset_strength) * get_hop_length(rate) < MIN_SECONDS * rate:
        return None
    periodicity = compute_periodicity(onset_strength, rate=rate)
    bpms, beat_counts, features = build_candidates(periodicity, duration)
    if not len(bpms):
        return None
    logits = load_perceptron("tempo").compute_logits(features)[:, 0]
    probabilities = compute_softmax(np.append(logits, 0))[:-1]
    log_priors = _compute_log_priors(bpms, is_loop=bool(beat_counts[logits.argmax()]))
    probabilities = probabilities.sum() * compute_softmax(logits + log_priors)
    octaves = np.log2(bpms[:, None] / bpms)
    is_same, is_octave = np.abs(octaves) < 0.014, np.abs(octaves - octaves.round()) < 0.014
    group = (is_same @ probabilities).argmax()
    best = (probabilities * is_same[group]).argmax()
    if (confidence := float(is_octave[best] @ probabilities)) < MIN_CONFIDENCE:
        return None
    if beat_counts[best]:
        return TempoEstimate(_round_bpm(bpms[best], 2), confidence, int(beat_counts[best]))
    return TempoEstimate(_round_bpm(_refine_bpm(periodicity, bpms[best]), 1), confidence, None)


def compute_periodicity(onset_strength: Float32Array, *, rate: int) -> Periodicity:
    """Normalize and autocorrelate `onset_strength`, which is from audio at `rate` Hz."""
    envelopes, statistics = _normalize_envelopes(onset_strength)
    frame_count = len(onset_strength)
    lag_count = min(int(_MAX_LAG_FRACTION * frame_count), 4096)
    length = -(-(frame_count + lag_count) // (step := 1 << lag_count.bit_length() - 1)) * step
    spectra = np.fft.rfft(envelopes, length, norm="ortho")
    products = np.vstack([spectra * spectra.conj(), spectra[-2] * spectra[-1].conj()]).real
    correlations = np.fft.irfft(products, length)[:, :lag_count]
    correlations *= length / np.arange(frame_count, frame_count - lag_count, -1, dtype=np.float32)
    frames_per_minute = 60 * rate / get_hop_length(rate)
    return Periodicity(envelopes, correlations.copy(), statistics, frames_per_minute)


def build_candidates(periodicity: Periodicity, duration: float | None) -> TempoCandidates:
    """List the tempo hypotheses with their network inputs. `duration` is as in `estimate_tempo`."""
    envelopes, correlations, statistics, frames_per_minute = periodicity
    autocorrelation = correlations[:CHANNEL_COUNT].mean(axis=0)
    comb = _apply_comb(autocorrelation, frames_per_minute / _BPM_GRID, _COMB_BEATS)
    peaks = 1 + np.flatnonzero((comb[1:-1] > comb[:-2]) & (comb[1:-1] >= comb[2:]))
    bpms = _BPM_GRID[peaks[np.argsort(-comb[peaks])[:_PEAK_COUNT]]]
    beat_counts = np.zeros(len(bpms), np.int64)
    if duration is not None and duration <= MAX_LOOP_SECONDS:
        counts = range(max(2, int(duration * MIN_BPM / 60) + 1), int(duration * MAX_BPM / 60) + 1)
        whole_counts = np.array([n for n in counts if n <= 20 or n % 4 == 0 or n == 30], np.int64)
        bpms = np.concatenate([bpms, 60 * whole_counts / duration])
        beat_counts = np.concatenate([beat_counts, whole_counts])
    periods = frames_per_minute / bpms
    tapered = correlations[:, :_TEMPOGRAM_LAGS] * _build_taper()[: correlations.shape[1]]
    tempogram = np.fft.irfft(tapered, _TEMPOGRAM_LENGTH, norm="forward")
    seconds = envelopes.shape[1] * 60 / frames_per_minute
    scores = _apply_comb(autocorrelation, periods, _COMB_BEATS)
    octave = np.log2(bpms / 120)
    context = np.append(statistics, [np.log(min(seconds, 20.0)), comb.max()])
    columns = [
        _interpolate_rows(correlations, periods[:, None] * _LAG_BEATS),
        np.arcsinh(_interpolate_rows(tempogram, _TEMPOGRAM_LENGTH / periods[:, None] * _HARMONICS)),
        np.array([octave, octave**2, scores, scores - comb.max()]).T,
        np.broadcast_to(context, (len(bpms), len(context))),
        _compute_length_features(envelopes.mean(axis=0), periods, beat_counts, duration or 0.0),
    ]
    return TempoCandidates(bpms, beat_counts, np.concatenate(columns, axis=1, dtype=np.float32))


def _compute_log_priors(bpms: FloatArray, *, is_loop: bool) -> FloatArray:
    """Correct for the difference between real tempos and those of the generated training data.

    Authors of loops count an ambiguous beat slower, and songs are seldom at either extreme.
    """
    octaves = np.log2(bpms / 115)
    log_priors: FloatArray = -2 * octaves if is_loop else -4 * octaves**2
    return log_priors


def _round_bpm(bpm: float, decimal_count: int) -> float:
    """Round `bpm`, and to a whole number if that is within the precision of an estimate."""
    return float(round(bpm, 0 if abs(bpm - round(bpm)) < 0.1 else decimal_count))


def _refine_bpm(periodicity: Periodicity, bpm: float) -> float:
    bpms = bpm * _REFINEMENT_RATIOS
    autocorrelation = periodicity.correlations[:CHANNEL_COUNT].mean(axis=0)
    comb = _apply_comb(autocorrelation, periodicity.frames_per_minute / bpms, _REFINEMENT_BEATS)
    return float(bpms[comb.argmax()])


@cache
def _build_taper() -> Float32Array:
    return np.hanning(2 * _TEMPOGRAM_LAGS + 1)[_TEMPOGRAM_LAGS:-1].astype(np.float32)


@kernel
def _normalize_envelopes(strength: Float32Array) -> tuple[Float32Array, Float32Array]:
    """`Periodicity.envelopes` and `Periodicity.statistics`."""
    frame_count = len(strength)
    envelopes = np.empty((CHANNEL_COUNT, frame_count), np.float32)
    statistics = np.empty(2 * CHANNEL_COUNT, np.float32)
    sums = np.zeros(frame_count + 1)
    for channel in range(CHANNEL_COUNT):
        for frame in range(frame_count):
            sums[frame + 1] = sums[frame] + strength[frame, channel]
        mean, variance = sums[frame_count] / frame_count + 1e-12, 0.0
        for frame in range(frame_count):
            first = max(frame - _LOCAL_MEAN_RADIUS, 0)
            stop = min(frame + _LOCAL_MEAN_RADIUS + 1, frame_count)
            # A triangular window, so that the result barely depends on where a frame falls.
            smoothed = sums[min(frame + 2, stop)] - sums[max(frame - 1, 0)]
            smoothed = (smoothed + strength[frame, channel]) / 4
            value = (smoothed - (sums[stop] - sums[first]) / (stop - first)) / mean
            envelopes[channel, frame] = value
            variance += value * value / frame_count
        for frame in range(frame_count):
            envelopes[channel, frame] /= np.sqrt(variance) + 1e-6
        statistics[channel] = np.log(mean)
        statistics[CHANNEL_COUNT + channel] = np.log(np.sqrt(variance) + 0.05)
    # Levels are relative to a band of the same compression, so that the gain cancels.
    root_level, magnitude_level = statistics[2], statistics[5]
    for channel in range(CHANNEL_COUNT):
        level = statistics[channel] - (root_level if channel < 4 else magnitude_level)
        statistics[channel] = min(max(level, -4.0), 4.0)
    return envelopes, statistics


@kernel
def _interpolate(values: Float32Array, position: float) -> float:
    """`values` at a fractional index, or 0 past the end."""
    index = int(position)
    if index + 1 >= len(values):
        return 0.0
    return float(values[index] + (position - index) * (values[index + 1] - values[index]))


@kernel
def _interpolate_rows(rows: Float32Array, positions: FloatArray) -> Float32Array:
    """Every row at the `positions` of each candidate: shape (candidates, rows * positions)."""
    candidate_count, position_count = positions.shape
    values = np.empty((candidate_count, len(rows) * position_count), np.float32)
    for row_index in range(len(rows)):
        row = rows[row_index]
        for candidate in range(candidate_count):
            for index in range(position_count):
                value = _interpolate(row, positions[candidate, index])
                values[candidate, row_index * position_count + index] = value
    return values


@kernel
def _apply_comb(
    autocorrelation: Float32Array, periods: FloatArray, multiples: FloatArray
) -> FloatArray:
    """The mean autocorrelation at the `multiples` of each period that are within its length."""
    scores = np.zeros(len(periods))
    for index in range(len(periods)):
        total, count = 0.0, 0
        for multiple in multiples:
            if multiple * periods[index] < len(autocorrelation) - 1:
                total += _interpolate(autocorrelation, multiple * periods[index])
                count += 1
        scores[index] = total / (count + 0.5)
    return scores


@kernel
def _compute_length_features(
    envelope: Float32Array, periods: FloatArray, beat_counts: IntArray, duration: float
) -> Float32Array:
    """The evidence that the file is a loop of each candidate's `beat_counts`."""
    features = np.zeros((len(periods), _LENGTH_FEATURE_COUNT), np.float32)
    # A length such as 5.0 s is a whole number of beats at many whole tempos, by coincidence.
    is_round = abs(10 * duration - round(10 * duration)) < 1e-3
    for index in range(len(periods)):
        count, row = beat_counts[index], features[index]
        row[0] = is_round
        if count == 0:
            continue
        error_seconds = abs(duration - 60 * count / round(60 * count / duration))
        exactness = min(max(-2.5 - np.log10(error_seconds + 1e-9), 0.0), 2.0)
        row[1] = 1
        row[2 + is_round] = exactness
        for power in range(2, 7):
            row[2 + power] = count == 1 << power
        row[9], row[10], row[11] = count % 6 == 0, count % 4 == 0, count % 2
        # The mean onset strength at each sixteenth note of the beat, counted from the start.
        for step in range(4 * count):
            row[12 + step % 4] += _interpolate(envelope, step * periods[index] / 4) / count
        drift_beats = 1.0
        for peak in range(len(periods)):
            if beat_counts[peak] == 0:
                drift_beats = min(drift_beats, count * abs(periods[peak] / periods[index] - 1))
        row[16] = np.log(drift_beats + 0.02)
    return features
