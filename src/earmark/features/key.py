"""Estimate a musical key from chroma, and decide whether audio is tonal at all.

A logistic regression sees the mean and covariance of the chroma, transposed to each tonic in turn,
and scores that tonic as major and as minor. It therefore has no preference among the twelve tonics.
Songs and loops have separate weights, since the first chord says far more about a loop.
"""

from functools import cache

import numpy as np

from earmark.array_types import Float32Array, FloatArray, IntArray
from earmark.features.perceptron import compute_softmax, load_perceptron, load_weights
from earmark.jit.decorator import kernel
from earmark.music_theory import Key

#: A key is reported if its tonic has this probability.
MIN_CONFIDENCE = 0.3
#: Audio is tonal if the tonality network gives it this probability.
MIN_TONALITY = 0.6

_MIN_SONG_SECONDS = 45.0
_CHROMA_ORIGIN = 9  # chroma bin 0 is A
_OPENING_SECONDS, _INTRO_SECONDS, _ENDING_SECONDS = 1.0, 4.5, 7.0
_ZONE_EDGES = (38, 92, 146, 200, 236)  # log-frequency bins: 55, 156, 440, 1245 and 2489 Hz
_ZONE_FEATURE_COUNT = 5


def estimate_key(chroma: Float32Array, *, hop_seconds: float) -> str | None:
    """Estimate the key of tonal music.

    Parameters
    ----------
    chroma : float32 array, shape (frame_count, 24)
        From `compute_chroma`.
    hop_seconds : float
        The time between frames.

    Returns
    -------
    str or None
        A name such as "Bb major", or None if no tonic reaches `MIN_CONFIDENCE`.
    """
    if chroma.max(initial=0) < 1e-3:
        return None
    name = "song_key" if len(chroma) * hop_seconds >= _MIN_SONG_SECONDS else "loop_key"
    logits = compute_key_features(chroma, hop_seconds) @ load_weights()[name]
    probabilities = compute_softmax(logits)
    index = int(probabilities.sum(axis=1).argmax())
    if probabilities[index].sum() < MIN_CONFIDENCE:
        return None
    return Key((index + _CHROMA_ORIGIN) % 12, is_minor=bool(logits[index].argmax())).name


def compute_key_features(chroma: Float32Array, hop_seconds: float) -> Float32Array:
    """The regression's input for each tonic from A: shape (12, feature_count)."""
    roots = np.sqrt(chroma[chroma.max(axis=1) >= 1e-3]).reshape(-1, 2, 12)
    roots /= np.sqrt(np.vecdot(roots, roots))[..., None] + 0.1 * roots.mean()
    frames = roots.reshape(-1, 24)
    mean = frames.mean(axis=0)
    deviations = frames - mean
    opening, intro, ending = (
        max(1, round(seconds / hop_seconds))
        for seconds in (_OPENING_SECONDS, _INTRO_SECONDS, _ENDING_SECONDS)
    )
    rows = [
        5 * (mean - mean.mean()),
        1.5 * deviations[:opening].mean(axis=0),
        1.5 * deviations[:intro].mean(axis=0),
        1.5 * deviations[-ending:].mean(axis=0),
        deviations.T @ deviations * np.float32(15 / len(frames)),
    ]
    features: Float32Array = np.vstack(rows, dtype=np.float32).ravel()[_build_transpositions()]
    return features


@cache
def _build_transpositions() -> IntArray:
    """For each tonic, indices into four chroma vectors and the upper triangle of a covariance."""
    rotations = (np.arange(12)[:, None] + np.arange(12)) % 12
    bins = np.hstack([rotations, 12 + rotations])
    rows, columns = np.triu_indices(24)
    vectors = [24 * vector + bins for vector in range(4)]
    return np.hstack([*vectors, 24 * (4 + bins[:, rows]) + bins[:, columns]])


def is_tonal(spectra: Float32Array) -> bool:
    """Whether `spectra`, from `compute_log_frequency_spectra`, hold several tempered pitches."""
    if len(spectra) < 3:
        return False
    [logit] = load_perceptron("tonality").compute_logits(compute_tonality_features(spectra))
    return bool(logit > np.log(MIN_TONALITY / (1 - MIN_TONALITY)))


def compute_tonality_features(spectra: Float32Array) -> Float32Array:
    """The tonality network's input: statistics of the spectral peaks in four frequency zones."""
    zone_sums, profile = _accumulate_peaks(spectra)
    magnitude, height, square, lagged, tuned = (zone_sums + 1e-12).T
    # The three bins of a semitone, summed over all pitch classes, give the tuning.
    by_tuning = profile.reshape(12, 3).sum(axis=0) + 1e-12
    pitch_classes = np.sort(profile.reshape(12, 3)[:, by_tuning.argmax()]) / by_tuning.max()
    columns = [
        np.sqrt(magnitude / magnitude.sum()),
        3 * height / magnitude,
        lagged / square,
        tuned / height,
        3 * np.sort(by_tuning) / by_tuning.sum(),
        3 * pitch_classes,
        [np.log(min(len(spectra), 60)) - 3],
    ]
    return np.concatenate(columns, dtype=np.float32)


@kernel
def _accumulate_peaks(spectra: Float32Array) -> tuple[FloatArray, FloatArray]:
    """Sums over the peak heights of each zone, and the heights folded into one octave."""
    zone_sums, profile = np.zeros((len(_ZONE_EDGES) - 1, _ZONE_FEATURE_COUNT)), np.zeros(36)
    previous = np.zeros(spectra.shape[1])
    for zone in range(len(zone_sums)):
        sums, by_tuning = zone_sums[zone], np.zeros(3)
        # Below 440 Hz, the analysis window makes a partial wider than a semitone.
        radius = max(2, 6 - 3 * zone)
        for frame in range(len(spectra)):
            row = spectra[frame]
            for index in range(_ZONE_EDGES[zone], _ZONE_EDGES[zone + 1]):
                height = max(row[index] - max(row[index - radius], row[index + radius]), 0.0)
                sums[0] += row[index]
                sums[1] += height
                sums[2] += height * height
                sums[3] += height * previous[index]
                previous[index] = height
                by_tuning[index % 3] += height
                profile[index % 36] += height
        first, second, third = by_tuning[0], by_tuning[1], by_tuning[2]
        sums[4] = np.hypot(first - (second + third) / 2, (second - third) * np.sqrt(0.75))
    return zone_sums, profile
