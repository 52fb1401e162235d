"""Pool an event's frame-level features over time: for each aspect, and for each segment."""

from typing import NamedTuple

import numpy as np

from earmark.array_types import Float32Array, IntArray
from earmark.features import harmonicity
from earmark.similarity.default.envelope import compute_duration_features, compute_rhythm_features
from earmark.similarity.default.frame_features import (
    CEPSTRAL_DELTA,
    CEPSTRUM,
    HARMONICITY,
    LEVELS,
    MODULATION,
    PITCH_DELTA,
    PITCH_HISTOGRAM,
    ROOT_CEPSTRUM,
    compute_frame_features,
)
from earmark.similarity.default.frontend import FrameFeatures
from earmark.similarity.default.segmentation import find_boundaries

# Frames are weighted by their power to this exponent, which approximates loudness.
_LOUDNESS_EXPONENT = np.float32(0.3)
_POWER_FLOOR = np.float32(1e-6)

# Column groups of the frame-level features.
_SPECTRUM = slice(CEPSTRUM.start, ROOT_CEPSTRUM.stop)
_PITCH = slice(HARMONICITY.start + harmonicity.SALIENCE, HARMONICITY.start + harmonicity.KURTOSIS)
_PEAKINESS = slice(HARMONICITY.start, HARMONICITY.start + harmonicity.PEAKINESS.stop)
_TEXTURE = np.r_[HARMONICITY.start : _PITCH.start + 1, _PITCH.stop : MODULATION.stop]
_COARSE_SPECTRUM = np.r_[0:10, ROOT_CEPSTRUM.start : ROOT_CEPSTRUM.start + 12, LEVELS]

# The frequencies of the temporal DCT. Coefficient 0 is the mean, which is computed apart.
_DCT_FREQUENCIES = (np.pi * np.arange(1, 6, dtype=np.float32))[:, None]


class PooledFeatures(NamedTuple):
    """The inputs of the embedding networks for one event."""

    #: One vector for each embedding block, by its name.
    event_features: dict[str, Float32Array]
    #: One row for each segment.
    segment_features: Float32Array
    #: The first frame index of each segment, then the frame count.
    boundaries: IntArray


def pool_features(event: FrameFeatures) -> PooledFeatures:
    """Compute the pooled statistics of an event of one or more frames."""
    features = compute_frame_features(event)
    power = event.power / (event.power.max() + np.float32(1e-30)) + _POWER_FLOOR
    loudness = power**_LOUDNESS_EXPONENT
    weights = loudness / loudness.sum()
    # Time is warped to [0, 1] by cumulative loudness, so that a quiet tail takes little of it.
    warped_time = np.cumsum(weights) - weights / 2

    mean, power_mean = weights @ features, power @ features / power.sum()
    features -= mean
    dct = (np.cos(_DCT_FREQUENCIES * warped_time) * weights) @ features
    std = np.sqrt(weights @ np.square(features))
    rhythm = compute_rhythm_features(np.sqrt(power))
    event_features = {
        "timbre": [mean[_SPECTRUM], std[_SPECTRUM], power_mean[_SPECTRUM], mean[_PEAKINESS]],
        "pitch": [
            mean[_PITCH], std[_PITCH], power_mean[_PITCH], dct[0, _PITCH], mean[PITCH_DELTA],
            np.sqrt(mean[PITCH_HISTOGRAM]),
        ],
        "envelope": [
            compute_duration_features(power, loudness), rhythm, dct[:, LEVELS].ravel(), std[LEVELS],
        ],
        "texture": [
            mean[_TEXTURE], std[_TEXTURE], power_mean[_TEXTURE], mean[CEPSTRAL_DELTA], rhythm,
        ],
        "movement": [dct[:, _COARSE_SPECTRUM].ravel(), mean[_SPECTRUM]],
    }  # fmt: skip

    boundaries = find_boundaries(features[:, CEPSTRUM], weights)
    indices = np.arange(len(features))
    frame_weights = (
        (indices >= boundaries[:-1, None]) & (indices < boundaries[1:, None])
    ) * weights
    segment_weights = frame_weights.sum(axis=1, keepdims=True)
    offsets = frame_weights @ features / segment_weights
    log_lengths = np.log(boundaries[1:] - boundaries[:-1])[:, None]
    segment_features = [offsets + mean, offsets[:, : LEVELS.stop], segment_weights, log_lengths]
    return PooledFeatures(
        {name: np.concatenate(rows, dtype=np.float32) for name, rows in event_features.items()},
        np.concatenate(segment_features, axis=1, dtype=np.float32),
        boundaries,
    )
