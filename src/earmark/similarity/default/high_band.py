"""Content above the front end's 7.6 kHz, up to each file's Nyquist frequency.

An event's descriptor is its energy distribution over one low band and sixth-octave high bands. Two
distributions are compared by their Bhattacharyya coefficient, over the bands that both sample rates
can hold, so a downsampled copy of an ordinary sound loses nothing.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.array_types import Array, Float32Array, FloatArray, IntArray
from earmark.features.spectrum import compute_power_spectra
from earmark.jit.decorator import kernel
from earmark.similarity.default.frontend import HIGH_HZ
from earmark.similarity.description import INT8_SCALE

BAND_COUNT = 28
# The columns of a descriptor: the fourth root of each band's energy fraction, the number of bands
# below the Nyquist frequency, and the duty cycle, pulse rate and sweep direction of the high bands.
_BANDS, _BAND_LIMIT, _TEMPORAL = slice(0, BAND_COUNT), BAND_COUNT, slice(BAND_COUNT + 1, None)
WIDTH = BAND_COUNT + 4

# Band 0 holds everything below its centre, and the last band everything above its own.
_CENTRES = HIGH_HZ * 2 ** ((np.arange(BAND_COUNT) - 0.5) / 6)
# Hearing falls off above 11 kHz, and lossy codecs discard most of that range.
_GAINS = (10 ** (np.interp(_CENTRES, (11e3, 16e3), (0, -12)) / 10)).astype(np.float32)
# Ultrasonic energy above its stationary floor is amplified, so that calls count beside wind noise.
_ULTRASONIC_GAINS = np.interp(_CENTRES, (20e3, 26e3), (0, 10)).astype(np.float32)
# Over this range of log10 fractions, from none to fully, the energy in some bands is negligible.
_NEGLIGIBLE_RANGE = (-1.5, -3.0)
# The cosine that two events lose if they have no band in common.
_MISMATCH_PENALTY = 0.3
#: The weight of the high bands for an event that has nothing in the low band.
DOMINANT_WEIGHT = 0.7
# Short chunks get overlapping frames, and long ones at ordinary rates only every other frame.
_TARGET_FRAME_COUNT, _FRAMES_PER_BATCH = 300, 1024


@dataclass(frozen=True, slots=True)
class HighBandEncoder:
    """An `EventEncoder` for audio at the file's own `sample_rate`."""

    sample_rate: int

    def embed_events(self, samples: Float32Array, spans: FloatArray) -> Float32Array:
        rate = self.sample_rate
        descriptors = np.zeros((len(spans), WIDTH), np.float32)
        band_limit = max(1, int(np.searchsorted(_CENTRES, rate / 2 * 2 ** (-1 / 6))))
        descriptors[:, _BAND_LIMIT] = band_limit / INT8_SCALE
        if rate <= 2 * _CENTRES[1]:
            descriptors[:, 0] = 1
            return descriptors
        power, hop_length = _compute_band_power(samples, rate)
        for descriptor, (start, end) in zip(descriptors, spans * (rate / hop_length), strict=True):
            frames = power[min(int(start), len(power) - 1) : int(end) + 2]
            energy = frames.mean(axis=0)
            if rate > 48_000:
                energy += _ULTRASONIC_GAINS / _GAINS * (energy - 2 * np.median(frames, 0)).clip(0)
            energy = energy * _GAINS + 1e-30
            descriptor[_BANDS] = (energy / energy.sum()) ** 0.25
            if _get_negligibility(energy[0] / energy.sum()):
                descriptor[_TEMPORAL] = _compute_temporal_features(frames[:, 1:], rate / hop_length)
        return descriptors


class HighBands(NamedTuple):
    """Stored descriptors, prepared for comparison. A missing one has a `band_limits` of 0."""

    #: (event_count, BAND_COUNT): the square root of each band's energy fraction.
    amplitudes: Float32Array
    #: (event_count, BAND_COUNT): the energy fraction in the bands up to and including each.
    cumulative_energy: Float32Array
    band_limits: IntArray
    #: (event_count,): from 0 for an ordinary sound to 1 for one with nothing in the low band.
    dominance: Float32Array
    temporal: Float32Array

    @classmethod
    def from_descriptors(cls, descriptors: Array) -> HighBands:
        amplitudes = np.square(descriptors[:, _BANDS], dtype=np.float32)
        amplitudes /= np.sqrt(np.vecdot(amplitudes, amplitudes))[:, None] + np.float32(1e-9)
        energy = np.cumsum(np.square(amplitudes), axis=1)
        band_limits = descriptors[:, _BAND_LIMIT].clip(0, BAND_COUNT).astype(np.int64)
        dominance = (_get_negligibility(energy[:, 0]) * (band_limits > 0)).astype(np.float32)
        temporal = (descriptors[:, _TEMPORAL] / INT8_SCALE).astype(np.float32)
        return cls(amplitudes, energy, band_limits, dominance, temporal)


@kernel
def adjust_cosines(cosines: Float32Array, a: HighBands, b: HighBands, penalty_scale: float) -> None:
    """Correct the cosine of each event of `a` with each of `b` for their high bands, in place."""
    amplitudes_a, energy_a, limits_a, dominance_a, temporal_a = a
    amplitudes_b, energy_b, limits_b, dominance_b, temporal_b = b
    for i in range(cosines.shape[0]):
        for j in range(cosines.shape[1]):
            dominance = max(dominance_a[i], dominance_b[j])
            weight, limit = DOMINANT_WEIGHT * dominance, min(limits_a[i], limits_b[j])
            if limit == 0:
                # The other features say little about an event that has nothing in the low band.
                cosines[i, j] *= 1 - weight / 2
                continue
            overlap = np.float32(0)
            if limits_a[i] == limits_b[j]:
                for band in range(BAND_COUNT):
                    overlap += amplitudes_a[i, band] * amplitudes_b[j, band]
            else:
                for band in range(limit):
                    overlap += amplitudes_a[i, band] * amplitudes_b[j, band]
                # The floor keeps an event wholly above the other's Nyquist frequency unmatched.
                energy = max(energy_a[i, limit - 1], 0.01) * max(energy_b[j, limit - 1], 0.01)
                overlap /= np.float32(np.sqrt(energy))
            if dominance > 0:
                distance = 0.0
                for column in range(temporal_a.shape[1]):
                    distance += (temporal_a[i, column] - temporal_b[j, column]) ** 2
                overlap *= np.float32(np.exp(-distance * min(dominance_a[i], dominance_b[j])))
                # Here the bands are most of the evidence, so a partial overlap counts for less.
                overlap **= np.float32(1 + dominance)
            penalty = (_MISMATCH_PENALTY * penalty_scale + weight) * max(0.0, 1 - overlap - 1e-5)
            cosines[i, j] += weight * (1 - cosines[i, j]) - penalty


def _get_negligibility(fractions: FloatArray | float) -> FloatArray:
    start, end = _NEGLIGIBLE_RANGE
    return np.clip((np.log10(fractions + 1e-12) - start) / (end - start), 0, 1)


def _compute_band_power(samples: Float32Array, rate: int) -> tuple[Float32Array, int]:
    """Return the power of each band in frames centred `hop_length` apart, and that hop length."""
    frame_length = 256 if rate <= 100_000 else 512
    max_hop_length = 512 if rate <= 48_000 else 256
    hop_length = min(max(len(samples) // _TARGET_FRAME_COUNT, 128), max_hop_length)
    frames = sliding_window_view(np.pad(samples, frame_length // 2), frame_length)[::hop_length]
    filterbank = _build_filterbank(rate, frame_length)
    batches = [
        compute_power_spectra(frames[start : start + _FRAMES_PER_BATCH]) @ filterbank
        for start in range(0, len(frames), _FRAMES_PER_BATCH)
    ]
    return np.concatenate(batches), hop_length


@cache
def _build_filterbank(rate: int, frame_length: int) -> Float32Array:
    """Return triangular filters that sum to 1 in each bin, shape (bin_count, BAND_COUNT)."""
    frequencies = np.fft.rfftfreq(frame_length, 1 / rate)
    filters = [np.interp(frequencies, _CENTRES, peak) for peak in np.eye(BAND_COUNT)]
    return np.array(filters, np.float32).T.copy()


def _compute_temporal_features(power: Float32Array, frame_rate: float) -> FloatArray:
    """Return the log duty cycle, the log pulse rate and the sweep direction, each in [-1, 1]."""
    total = power.sum(axis=1) + 1e-30
    is_active = total >= 0.03 * total.max()
    pulse_count = 1 + np.count_nonzero(is_active[1:] & ~is_active[:-1])
    centroid_steps = np.diff(power @ np.arange(power.shape[1]) / total)
    steps = centroid_steps[is_active[1:] & is_active[:-1]]
    direction = steps.sum() / (np.abs(steps).sum() + 0.02 * len(steps) + 1e-9)
    features = (
        np.log10(is_active.mean()) / 2.5,
        np.log10(pulse_count * frame_rate / len(total)) / 2.5,
        direction / 2,
    )
    return np.array(features).clip(-1, 1)
