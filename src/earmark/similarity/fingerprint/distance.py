"""The distance between two global descriptors: 0 if identical, and below 1 for copies.

It is a sum of differences, each divided by the limit at which it alone would reach 1. Each limit
lies between the error that codecs cause and the difference from the nearest other recording, as
`benchmarks/recordings.py` measures them.
"""

from functools import cache

import numpy as np

from earmark.array_types import Array, Float32Array, FloatArray, IntArray
from earmark.jit.decorator import kernel
from earmark.similarity.fingerprint.global_descriptor import (
    BAND_COUNT,
    BASS,
    CONTRAST,
    DETAIL,
    DETAIL_BAND_COUNT,
    DETAIL_BAND_RANGE,
    DETAIL_SLICE_RANGE,
    ENVELOPE,
    EPSILON,
    FIRST_DETAIL_BAND,
    MODULATION,
    PURITY,
    SLICE_COUNT,
    SPREAD,
    STEPS_PER_DB,
    STEPS_PER_OCTAVE,
    compute_detail_weights,
)

# Below this contrast, as in a synthesized note, the detail bits are unreliable. Their weight falls,
# and the spread and the spectrum get the tighter low-contrast limits.
_FULL_CONTRAST = 80.0
# Between these purities a sound becomes a tone or a sweep. Its detail bits are not distinctive,
# but codecs preserve its duration and strongest bands almost exactly, so those get tonal limits.
_MIN_TONAL_PURITY, _FULL_TONAL_PURITY = 30.0, 50.0
# In steps beyond the tolerance for rounding and codecs: `_SPREAD_TOLERANCE`, or 1 for the bass.
_SPREAD_LIMIT, _LOW_CONTRAST_SPREAD_LIMIT, _TONAL_SPREAD_LIMIT, _BASS_LIMIT = 22.0, 5.1, 1.5, 2.2
_SPREAD_TOLERANCE = 3
# In mean dB. The spectrum term covers the bands that both sounds have, since a codec or a low
# sample rate may drop some; the peaks term covers the bands that are strong in either.
_SPECTRUM_LIMIT, _LOW_CONTRAST_SPECTRUM_LIMIT, _PEAKS_LIMIT, _ENVELOPE_LIMIT = 3.1, 1.5, 7.3, 3.1
_TONAL_LIMIT = 0.85
# In dB beyond the tolerance.
_MODULATION_LIMIT, _MODULATION_TOLERANCE = 3.0, 2.5
# A bit error rate.
_DETAIL_LIMIT = 0.365

# In dB. An element's weight falls linearly to 0 at an attenuation of its range. A codec may distort
# a few elements, so each difference is clipped at its cap.
_SPECTRUM_RANGE, _PEAKS_RANGE, _TONAL_RANGE, _ENVELOPE_RANGE = 63.75, 35.0, 10.0, 40.0
_SPECTRUM_CAP, _PEAKS_CAP, _ENVELOPE_CAP = 3.0, 12.0, 6.0

_PROJECTION_SIZE = 64


def compute_distances(
    data: Array, a_offsets: IntArray, b_offsets: IntArray, *, limit: float = 1.0
) -> FloatArray:
    """Compute the distance of the descriptors at bytes `a_offsets[i]` and `b_offsets[i]` of `data`.

    A result above `limit` is only a lower bound.
    """
    distances = np.empty(len(a_offsets))
    _compute_distances(data, a_offsets, b_offsets, limit, distances)
    return distances


@kernel
def _compute_distances(
    data: Array, a_offsets: IntArray, b_offsets: IntArray, limit: float, distances: FloatArray
) -> None:
    for pair in range(len(distances)):
        a, b = data[a_offsets[pair] :], data[b_offsets[pair] :]
        contrast = min(1.0, min(a[CONTRAST], b[CONTRAST]) / _FULL_CONTRAST)
        purity = max(0.0, min(a[PURITY], b[PURITY]) - _MIN_TONAL_PURITY)
        tonal_weight = min(1.0, purity / (_FULL_TONAL_PURITY - _MIN_TONAL_PURITY))
        steps = max(0.0, abs(np.float64(a[SPREAD]) - b[SPREAD]) - _SPREAD_TOLERANCE)
        total = steps * (contrast / _SPREAD_LIMIT + (1 - contrast) / _LOW_CONTRAST_SPREAD_LIMIT)
        total += steps * tonal_weight / _TONAL_SPREAD_LIMIT

        if a[BASS] and b[BASS]:
            # The strongest peak of each must be among the other's peaks.
            a_to_b = b_to_a = np.inf
            for index in range(BASS, MODULATION):
                a_to_b = min(a_to_b, abs(np.float64(a[BASS]) - b[index]))
                b_to_a = min(b_to_a, abs(np.float64(b[BASS]) - a[index]))
            total += max(0.0, max(a_to_b, b_to_a) - 1) / _BASS_LIMIT

        if a[MODULATION] and b[MODULATION]:
            steps = 0.0
            for index in range(MODULATION, DETAIL):
                steps = max(steps, abs(np.float64(a[index]) - b[index]))
            total += max(0.0, steps / STEPS_PER_DB - _MODULATION_TOLERANCE) / _MODULATION_LIMIT

        spectrum, envelope = a[:BAND_COUNT], a[ENVELOPE:SPREAD]
        if total < limit:
            error = _compute_level_error(spectrum, b, _SPECTRUM_RANGE, _SPECTRUM_CAP, 0.0)
            scale = contrast / _SPECTRUM_LIMIT + (1 - contrast) / _LOW_CONTRAST_SPECTRUM_LIMIT
            total += error * scale
            total += _compute_level_error(spectrum, b, _PEAKS_RANGE, _PEAKS_CAP, 1.0) / _PEAKS_LIMIT
        if total < limit:
            error = _compute_level_error(
                envelope, b[ENVELOPE:], _ENVELOPE_RANGE, _ENVELOPE_CAP, 0.0
            )
            total += error / _ENVELOPE_LIMIT
            error = _compute_level_error(spectrum, b, _TONAL_RANGE, _PEAKS_CAP, 1.0)
            total += tonal_weight * error / _TONAL_LIMIT
        if total < limit:
            error, total_weight = 0.0, EPSILON
            for slice_index in range(SLICE_COUNT - 1):
                i = ENVELOPE + slice_index
                slice_weight = max(0.0, DETAIL_SLICE_RANGE - max(a[i], a[i + 1], b[i], b[i + 1]))
                for bit in range(DETAIL_BAND_COUNT):
                    i = FIRST_DETAIL_BAND + bit
                    weight = slice_weight * (
                        DETAIL_BAND_RANGE - max(a[i], a[i + 1], b[i], b[i + 1])
                    )
                    i = DETAIL + (slice_index * DETAIL_BAND_COUNT + bit) // 8
                    error += weight * ((a[i] ^ b[i]) >> (bit % 8) & 1)
                    total_weight += weight
            total += contrast * error / total_weight / _DETAIL_LIMIT
        distances[pair] = total


@kernel
def _compute_level_error(
    a: Array, b: Array, range_db: float, cap_db: float, use_stronger: float
) -> float:
    """Compute the weighted mean absolute difference in dB of `a` and `b[: len(a)]`, less a gain.

    An element is weighted by the weaker of its two levels, or the stronger if `use_stronger` is 1.
    """
    gain = absolute_error = 0.0
    for _ in range(3):
        total_weight, signed_error, absolute_error = EPSILON, 0.0, 0.0
        for index in range(len(a)):
            a_db, b_db = a[index] / STEPS_PER_DB, b[index] / STEPS_PER_DB
            weight = max(0.0, range_db - max(a_db, b_db) + use_stronger * abs(a_db - b_db))
            difference = min(max(a_db - b_db - gain, -cap_db), cap_db)
            total_weight += weight
            signed_error += weight * difference
            absolute_error += weight * abs(difference)
        gain += signed_error / total_weight
        absolute_error /= total_weight
    return absolute_error


def project_descriptors(descriptors: Array) -> Array:
    """Project shape (n, SIZE) to int8 vectors (n, 64) that are close if the distance is small."""
    attenuation_db = descriptors[:, :SPREAD] / np.float32(STEPS_PER_DB)
    bands = np.maximum(0, 1 - attenuation_db[:, :ENVELOPE] / _SPECTRUM_RANGE)
    slices = np.maximum(0, 1 - attenuation_db[:, ENVELOPE:] / _ENVELOPE_RANGE)
    octaves = descriptors[:, SPREAD, None] / np.float32(STEPS_PER_OCTAVE)
    contrast = np.minimum(1, descriptors[:, CONTRAST, None] / np.float32(_FULL_CONTRAST))
    signs = np.unpackbits(descriptors[:, DETAIL:], axis=1, bitorder="little") - np.float32(0.5)
    detail = contrast * signs * compute_detail_weights(descriptors)
    # Each block is roughly centered, so that the projection fits in int8.
    features = np.hstack([bands**2 - 0.4, slices**2 - 0.5, octaves - 2, detail])
    return np.clip(features @ _build_projection(), -127, 127).astype(np.int8)


@cache
def _build_projection() -> Float32Array:
    block_sizes = [BAND_COUNT, SLICE_COUNT, 1, (SLICE_COUNT - 1) * DETAIL_BAND_COUNT]
    gains = np.repeat([14, 7, 7, 1], block_sizes)
    directions = np.random.default_rng(0).standard_normal((len(gains), _PROJECTION_SIZE))
    projection: Float32Array = (directions * gains[:, None]).astype(np.float32)
    return projection
