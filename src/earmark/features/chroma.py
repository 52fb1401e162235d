"""Bass and treble chroma: the strength of each of the twelve pitch classes.

The method follows NNLS chroma (Mauch and Dixon, 2010): a spectrum at three bins a semitone is
tuned, whitened and decomposed into harmonic note templates. A few multiplicative updates
approximate the non-negative least squares solution.
"""

from functools import cache

import numpy as np

from earmark.array_types import Float32Array, IntArray
from earmark.jit.decorator import kernel

_NOTE_COUNT = 84  # from A0, so pitch class 0 is A
_LOWEST_HZ = 27.5
_BINS_PER_NOTE = 3
_BIN_COUNT = (_NOTE_COUNT + 1) * _BINS_PER_NOTE + 1  # with two bins of padding at each end
_BASS_NOTE_COUNT = 37
_WHITENING_BIN_COUNT = 19
_HARMONIC_COUNT, _HARMONIC_DECAY = 20, 0.7
_UPDATE_COUNT = 6
_EPSILON = np.float32(1e-9)


def compute_log_frequency_spectra(power: Float32Array, *, rate: int) -> Float32Array:
    """Convert power spectra to magnitudes at three bins a semitone.

    Parameters
    ----------
    power : float32 array, shape (frame_count, frame_length // 2 + 1)
    rate : int
        Sample rate in Hz.

    Returns
    -------
    float32 array, shape (frame_count, 256)
        Bin 2 is A0, at 27.5 Hz.
    """
    filters, supports = _build_log_frequency_filterbank(rate, 2 * (power.shape[1] - 1))
    spectra = np.empty((len(power), _BIN_COUNT), np.float32)
    _apply_filters(np.sqrt(power), filters, supports, spectra)
    return spectra


@kernel
def _apply_filters(
    magnitudes: Float32Array, filters: Float32Array, supports: IntArray, out: Float32Array
) -> None:
    """`magnitudes @ filters.T`, for filters that are zero outside their `supports`."""
    for band in range(len(filters)):
        first, stop = supports[band, 0], supports[band, 1]
        weights = filters[band, first:stop]
        for frame in range(len(out)):
            values, total = magnitudes[frame, first:stop], np.float32(0)
            for index in range(len(weights)):
                total += weights[index] * values[index]
            out[frame, band] = total


def compute_chroma(spectra: Float32Array) -> Float32Array:
    """Compute chroma, which does not depend on the level of a frame.

    Parameters
    ----------
    spectra : float32 array, shape (frame_count, 256)
        From `compute_log_frequency_spectra`. All frames share one tuning estimate.

    Returns
    -------
    float32 array, shape (frame_count, 24)
        Twelve bass bins, then twelve treble bins, each starting at A.
    """
    notes = _solve_note_activations(_whiten_spectra(_correct_tuning(spectra)))
    return notes @ _build_chroma_map()


def _correct_tuning(spectra: Float32Array) -> Float32Array:
    """Interpolate the bins so that notes fall on every third one, from bin 1."""
    phases = np.exp(2j * np.pi * (np.arange(_BIN_COUNT) - 2) / _BINS_PER_NOTE)
    curvature = np.maximum(2 * spectra[:, 1:-1] - spectra[:, :-2] - spectra[:, 2:], 0).sum(axis=0)
    offset = np.angle(curvature @ phases[1:-1]) / (2 * np.pi) * _BINS_PER_NOTE
    positions = np.arange(_NOTE_COUNT * _BINS_PER_NOTE) + 1 + offset
    interpolation = np.maximum(1 - np.abs(np.arange(_BIN_COUNT)[:, None] - positions), 0)
    tuned: Float32Array = spectra @ interpolation.astype(np.float32)
    return tuned


def _whiten_spectra(spectra: Float32Array) -> Float32Array:
    """Each bin's excess over the local mean, in local standard deviations."""
    excess = spectra - spectra @ _build_smoothing_matrix()
    deviation = np.sqrt(np.square(excess) @ _build_smoothing_matrix())
    return np.asarray(np.maximum(excess, 0) / (deviation + _EPSILON), np.float32)


def _solve_note_activations(spectra: Float32Array) -> Float32Array:
    templates = _build_note_templates()
    gram = templates.T @ templates
    projections = spectra @ templates
    # A note needs energy at its own fundamental, not only at its harmonics.
    fundamentals = sum(spectra[:, offset::_BINS_PER_NOTE] for offset in range(_BINS_PER_NOTE))
    notes = np.asarray(fundamentals + _EPSILON, np.float32)
    for _ in range(_UPDATE_COUNT):
        notes *= projections / (notes @ gram + _EPSILON)
        np.maximum(notes, _EPSILON, out=notes)  # denormal numbers are slow
    return notes


@cache
def _build_log_frequency_filterbank(rate: int, frame_length: int) -> tuple[Float32Array, IntArray]:
    """Gaussian filters of equal area, one a row, and the range of nonzero columns of each."""
    centres = _LOWEST_HZ * 2 ** ((np.arange(_BIN_COUNT)[:, None] - 2) / (12 * _BINS_PER_NOTE))
    widths = np.hypot(centres * (2 ** (1 / (12 * _BINS_PER_NOTE)) - 1), rate / frame_length)
    distances = np.abs(np.fft.rfftfreq(frame_length, 1 / rate) - centres) / widths
    is_inside = distances < 1.2
    filters = is_inside * np.exp(-0.5 * np.square(distances / 0.36)) / widths
    firsts = is_inside.argmax(axis=1)
    return filters.astype(np.float32), np.column_stack([firsts, firsts + is_inside.sum(axis=1)])


@cache
def _build_smoothing_matrix() -> Float32Array:
    bins = np.arange(_NOTE_COUNT * _BINS_PER_NOTE)
    distances = (bins[:, None] - bins) / (_WHITENING_BIN_COUNT // 2)
    weights = np.where(np.abs(distances) <= 1, 0.54 + 0.46 * np.cos(np.pi * distances), 0)
    return np.asarray(weights / weights.sum(axis=0), np.float32)


@cache
def _build_note_templates() -> Float32Array:
    """The spectrum of each note with its harmonics, shape (bin_count, note_count)."""
    harmonics = np.arange(_HARMONIC_COUNT)
    peaks = 1 + _BINS_PER_NOTE * (np.arange(_NOTE_COUNT)[:, None] + 12 * np.log2(harmonics + 1))
    distances = (np.arange(_NOTE_COUNT * _BINS_PER_NOTE)[:, None, None] - peaks) / 1.5
    shapes = np.where(np.abs(distances) < 1, 0.5 + 0.5 * np.cos(np.pi * distances), 0)
    return np.asarray(shapes @ _HARMONIC_DECAY**harmonics, np.float32)


@cache
def _build_chroma_map() -> Float32Array:
    """Weights from notes to bass and treble pitch classes, shape (note_count, 24)."""
    notes = np.arange(_NOTE_COUNT)
    bass = np.sin(np.pi * np.minimum((notes + 0.5) / _BASS_NOTE_COUNT, 1)) ** 2
    treble = np.sin(np.pi * (notes + 0.5) / _NOTE_COUNT) ** 2
    classes = np.eye(12)[notes % 12]
    return np.hstack([classes * bass[:, None], classes * treble[:, None]]).astype(np.float32)
