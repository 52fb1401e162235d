"""Frame-level features that mel bands lose: spectral peakiness, pitch salience and kurtosis.

The spectral residual of a bin is the fourth root of its power, minus the mean of that at the bins
two below and two above.
"""

from functools import cache

import numpy as np

from earmark.array_types import Float32Array, IntArray
from earmark.jit.decorator import kernel

#: The columns of `HarmonicityExtractor.extract_features`. These have one for each of four subbands:
#: the residual's relative size, and its correlation with that of two and of four frames before.
PEAKINESS, SHORT_LAG_CORRELATION, LONG_LAG_CORRELATION = slice(0, 4), slice(4, 8), slice(8, 12)
SALIENCE, PITCH, PEAK_FREQUENCY, KURTOSIS, DERIVATIVE_KURTOSIS = range(12, 17)
COLUMN_COUNT = 17

_SUBBAND_EDGES_HZ = (0, 500, 1500, 3500, 7500)
_SHORT_LAG, _LONG_LAG = 2, 4
_LOG_PITCHES = np.linspace(np.log2(70), np.log2(1400), 64, dtype=np.float32)
_MAX_HARMONIC_HZ = 3000
_EPSILON = np.float32(1e-30)


class HarmonicityExtractor:
    """Extracts features from consecutive batches of frames. None depends on the gain."""

    def __init__(self, *, rate: int, frame_length: int, hop_length: int) -> None:
        self._hop_length, self._hz_per_bin = hop_length, rate / frame_length
        self._edges = np.round(np.array(_SUBBAND_EDGES_HZ) / self._hz_per_bin).astype(np.int64)
        self._templates = _build_harmonic_templates(self._hz_per_bin)
        self._history = np.zeros((_LONG_LAG, self._edges[-1]), np.float32)

    def extract_features(self, frames: Float32Array, power: Float32Array) -> Float32Array:
        """Extract the features of the next batch.

        Parameters
        ----------
        frames : float32 array, shape (frame_count, frame_length)
        power : float32 array, shape (frame_count, frame_length // 2 + 1)
            The power spectra of `frames`.

        Returns
        -------
        float32 array, shape (frame_count, COLUMN_COUNT)
            Frequencies are log2 of Hz, and kurtoses are natural logarithms.
        """
        out = np.empty((len(power), COLUMN_COUNT), np.float32)
        residuals = np.empty((_LONG_LAG + len(power), self._edges[-1]), np.float32)
        residuals[:_LONG_LAG] = self._history
        roots = power.copy()
        _compute_residual_features(roots, self._edges, residuals, out)
        self._history = residuals[-_LONG_LAG:]

        low_residuals = residuals[_LONG_LAG:, : len(self._templates)]
        scores = low_residuals @ self._templates
        best, norms = scores.argmax(axis=1), np.sqrt(np.vecdot(low_residuals, low_residuals))
        out[:, SALIENCE] = scores[np.arange(len(scores)), best] / (norms + _EPSILON)
        out[:, PITCH] = _LOG_PITCHES[best]

        first = (frames.shape[1] - self._hop_length) // 2
        centres = frames[:, first : first + self._hop_length + 1].copy()
        _compute_peak_features(roots, roots.argmax(axis=1), self._hz_per_bin, centres, out)
        return out


@cache
def _build_harmonic_templates(hz_per_bin: float) -> Float32Array:
    """The unit-norm residual of a decaying harmonic series, shape (bin_count, pitch_count)."""
    bins = np.arange(-2, round(_MAX_HARMONIC_HZ / hz_per_bin) + 2)[:, None]
    spacing = 2**_LOG_PITCHES / hz_per_bin
    harmonic = np.maximum(np.round(bins / spacing), 1)
    # A partial's width combines the window's main lobe and the step between pitches.
    distances = (bins - harmonic * spacing) / np.hypot(1.2, 0.02 * bins)
    peaks = np.exp(-(distances**2) / 2) / harmonic**0.7
    templates = peaks[2:-2] - (peaks[:-4] + peaks[4:]) / 2
    return np.asarray(templates / np.linalg.norm(templates, axis=0), np.float32)


@kernel
def _compute_residual_features(
    roots: Float32Array, edges: IntArray, residuals: Float32Array, out: Float32Array
) -> None:
    """Fill `residuals` and the subband columns of `out`.

    `roots` holds the power on entry, and its fourth root on return.
    """
    for t in range(len(roots)):
        root, current = roots[t], residuals[t + _LONG_LAG]
        short_lagged, long_lagged = residuals[t + _LONG_LAG - _SHORT_LAG], residuals[t]
        for k in range(len(root)):
            root[k] = np.sqrt(np.sqrt(root[k]))
        current[0] = root[0] - root[2]
        current[1] = root[1] - root[3]
        for k in range(len(current) - 2):
            current[k + 2] = root[k + 2] - np.float32(0.5) * (root[k] + root[k + 4])
        for subband in range(4):
            total = energy = short_energy = long_energy = short_product = long_product = _EPSILON
            # Unsigned indices need no wraparound check, so the loop is vectorized.
            for k in range(np.uint64(edges[subband]), np.uint64(edges[subband + 1])):
                total += root[k] * root[k]
                energy += current[k] * current[k]
                short_energy += short_lagged[k] * short_lagged[k]
                long_energy += long_lagged[k] * long_lagged[k]
                short_product += current[k] * short_lagged[k]
                long_product += current[k] * long_lagged[k]
            out[t, subband] = np.sqrt(energy / total)
            out[t, 4 + subband] = short_product / (np.sqrt(energy) * np.sqrt(short_energy))
            out[t, 8 + subband] = long_product / (np.sqrt(energy) * np.sqrt(long_energy))


@kernel
def _compute_peak_features(
    roots: Float32Array,
    peak_bins: IntArray,
    hz_per_bin: float,
    centres: Float32Array,
    out: Float32Array,
) -> None:
    """Fill the peak frequency, and the kurtosis of each frame's centre and of its derivative."""
    for t in range(len(roots)):
        k = min(max(peak_bins[t], 1), roots.shape[1] - 2)
        below, peak, above = roots[t, k - 1] ** 2, roots[t, k] ** 2, roots[t, k + 1] ** 2
        offset = 1.5 * (above - below) / (below + peak + above + _EPSILON)
        out[t, PEAK_FREQUENCY] = np.log2(max(k + offset, 0.5) * hz_per_bin)
        samples, count = centres[t], centres.shape[1] - 1
        squares = fourths = slope_squares = slope_fourths = 0.0
        for i in range(count):
            square = np.float64(samples[i]) ** 2
            slope_square = np.float64(samples[i + 1] - samples[i]) ** 2
            squares += square
            fourths += square * square
            slope_squares += slope_square
            slope_fourths += slope_square * slope_square
        out[t, KURTOSIS] = np.log((count * fourths + 3e-90) / (squares**2 + 1e-90))
        out[t, DERIVATIVE_KURTOSIS] = np.log(
            (count * slope_fourths + 3e-90) / (slope_squares**2 + 1e-90)
        )
