"""Decide whether the encodings of two aligned files explain their cross-spectrum.

Two lossless files must have the same waveform. A lossy codec adds noise below a masking threshold
and may substitute noise above 4 kHz, so a pair with a lossy file must have the same levels in
every band, and the same waveform below 4 kHz. Each limit lies between what codecs cause and what
the edits of `benchmarks/recordings.py` cause.
"""

import numpy as np

from earmark.array_types import Array, FloatArray
from earmark.similarity.verification.audio_format import AudioFormat
from earmark.similarity.verification.cross_spectrum import CrossSpectrum
from earmark.similarity.verification.ranges import format_frequency_range, format_time_ranges

# Limits for two lossless files, as a ratio of residual power to masked signal power.
_MAX_LOSSLESS_RESIDUAL = 10 ** (-28 / 10)
# Limits for a pair with a lossy file. Pairs of values apply below and above `_WAVEFORM_LIMIT_HZ`.
_WAVEFORM_LIMIT_HZ = 4100
_MAX_RESIDUAL, _MAX_BAND_RESIDUAL = 10 ** (-5.5 / 10), 10 ** (-3 / 10)
_MAX_CELL_LEVEL_DB, _MAX_SPECTRUM_DB = (2.4, 3.8), (1.5, 2.1)
_MAX_ENVELOPE_DB = 1.4
# The level limits shrink to half as the pair's typical residual falls between these ratios in dB.
_TYPICAL_RESIDUAL_DB, _LEVEL_LIMIT_SCALES = (-26, -16), (0.5, 1.0)
# A passage is an outlier if its three worst bands exceed their usual residual by this ratio.
_MAX_OUTLIER_RATIO, _OUTLIER_FLOOR, _MIN_OUTLIER_CELLS = 2.5, 0.03, 40
# Codecs sometimes drop one band for a moment, where an edit changes several.
_SINGLE_BAND_SCALE = 2.2
_BASS_LIMIT_HZ, _MAX_BASS_RESIDUAL = 1000, 10 ** (-15 / 10)
_MAX_ECHO_RATIO, _MAX_NONLINEAR_RATIO = 10 ** (-21 / 10), 10 ** (-28 / 10)

# The masking threshold, relative to the masker: by band above and below it, in all bands, and in
# adjacent cells and channels.
_UPWARD_MASKING, _DOWNWARD_MASKING, _BROADBAND_MASKING, _ADJACENT_MASKING = 0.1, 0.03, 1e-5, 0.03
# Relative to the loudest cell, for a lossless and a lossy pair.
_LOSSLESS_FLOOR, _LOSSY_FLOOR = 1e-9, 3e-7
# Audio at the ends counts as silence below this power relative to the peak sample's: -47 dB.
_TRIM_THRESHOLD = 2e-5
# The band that both formats hold must have this fraction of each file's power.
_MIN_COMPARED_FRACTION = 0.01
# Files are related if this fraction of their audible cells has this correlation.
_MIN_CORRELATION, _MIN_CORRELATED_FRACTION = 0.7, 0.25
_EPSILON = 1e-30


class SpectralComparison:
    """The cells of a cross-spectrum, with `b` scaled to the gain of `a`."""

    def __init__(
        self, spectrum: CrossSpectrum, a_format: AudioFormat, b_format: AudioFormat
    ) -> None:
        self._spectrum, self._formats = spectrum, (a_format, b_format)
        self._is_lossless = a_format.is_lossless and b_format.is_lossless
        self._error_scale = max(a_format.error_scale, b_format.error_scale)
        gain = _estimate_power_gain(spectrum.a_power[..., :-1], spectrum.b_power[..., :-1])
        self._a, self._b = spectrum.a_power, spectrum.b_power / gain
        # Inverted polarity is a gain too.
        self._cross = spectrum.cross_power * np.sign(spectrum.cross_power.sum()) / gain**0.5
        self._residual = np.maximum(self._a + self._b - 2 * self._cross, 0)
        self._stronger, weaker = np.maximum(self._a, self._b), np.minimum(self._a, self._b)
        self._floor = self._compute_floor(weaker, gain)
        self._threshold = _compute_masking_threshold(weaker) + self._floor
        self._is_audible = self._stronger > self._threshold
        self._is_waveform_band = spectrum.band_edges[1:] <= _WAVEFORM_LIMIT_HZ
        self._is_waveform_band[-1] = False

    def is_related(self) -> bool:
        """Return whether enough of the two waveforms is correlated to be one recording."""
        is_correlated = np.abs(self._cross) > _MIN_CORRELATION * np.sqrt(self._a) * np.sqrt(self._b)
        weights = self._is_audible * self._stronger**0.25
        return bool((weights * is_correlated).sum() > _MIN_CORRELATED_FRACTION * weights.sum())

    def find_differences(self, time_offset: float) -> list[str]:
        """Describe the audible differences, adding `time_offset` to times of `a`."""
        spectrum = self._spectrum
        if self._is_lossless:
            masked_power = np.minimum(self._a, self._b) + self._threshold
            differs = self._residual > _MAX_LOSSLESS_RESIDUAL * masked_power + self._floor
        else:
            differs = self._find_waveform_differences() | self._find_level_differences()
        differs[..., -1] = self._find_out_of_band_differences()

        differs_at, differs_in = differs.any(axis=(1, 2)), differs.any(axis=(0, 1))
        descriptions = []
        if differs_at.any() and differs_at.sum() < self._is_audible.any(axis=(1, 2)).sum() / 2:
            start = spectrum.start + time_offset
            descriptions = format_time_ranges(differs_at, start, spectrum.cell_seconds)
        is_audible_band = self._is_audible.any(axis=(0, 1))
        is_audible_band[-1] = differs_in[-1]
        descriptions += format_frequency_range(differs_in, is_audible_band, spectrum.band_edges)
        if not descriptions and (differs_at.any() or self._is_processed()):
            return ["throughout"]
        return descriptions

    def _compute_floor(self, weaker: FloatArray, gain: float) -> FloatArray:
        """Compute the power below which a difference is noise or silence: (time, 1, band)."""
        spectrum, (a_format, b_format) = self._spectrum, self._formats
        relative_floor = _LOSSLESS_FLOOR if self._is_lossless else _LOSSY_FLOOR
        band_floor = (
            a_format.compute_noise_floor(spectrum.band_edges)
            + b_format.compute_noise_floor(spectrum.band_edges) / gain
            + relative_floor * self._stronger.sum(axis=2).max()
            + _EPSILON
        )
        floor = np.tile(band_floor.astype(np.float32), (len(weaker), 1, 1))
        shared = np.flatnonzero((weaker > band_floor).any(axis=(1, 2)))
        if len(shared):
            trim_floor = _TRIM_THRESHOLD * max(spectrum.a_peak**2, spectrum.b_peak**2 / gain)
            # A cut falls in the frames of two adjacent cells.
            floor[: shared[0] + 2] += trim_floor
            floor[max(shared[0] + 2, shared[-1] - 1) :] += trim_floor
        return floor

    def _find_waveform_differences(self) -> Array:
        """Test for a residual about as strong as the signal, or far above its usual strength."""
        ratios, audibility = self._compute_residual_ratios()
        ratios, audibility = ratios * self._is_waveform_band, audibility * self._is_waveform_band
        mean_ratios = ratios.sum(axis=2, keepdims=True) / (
            audibility.sum(axis=2, keepdims=True) + 1
        )
        differs = np.minimum(mean_ratios, ratios) > _MAX_RESIDUAL
        differs |= _smooth(ratios) > _MAX_BAND_RESIDUAL

        if len(ratios) >= _MIN_OUTLIER_CELLS:
            ratios, weights = _smooth(ratios.mean(axis=1)), audibility.mean(axis=1) + _EPSILON
            usual = np.quantile(ratios, 0.75, axis=0, weights=weights, method="inverted_cdf")
            excess = ratios / (usual + _OUTLIER_FLOOR) / (_MAX_OUTLIER_RATIO * self._error_scale**2)
            strongest = np.sort(excess, axis=1)[:, -3:].mean(axis=1, keepdims=True)
            differs |= (np.minimum(strongest, excess) > 1)[:, None]
        return np.asarray(differs)

    def _find_level_differences(self) -> Array:
        """Test the levels of the cells, of the long-term spectrum and of the envelope."""
        is_low = self._is_waveform_band
        ratios, audibility = self._compute_residual_ratios()
        limits = np.where(is_low, *_MAX_CELL_LEVEL_DB) * self._error_scale
        for bands in (is_low, ~is_low):
            if len(audible_ratios := ratios[..., bands][audibility[..., bands] > 0.5]):
                typical_db = 10 * np.log10(np.median(audible_ratios) + _EPSILON)
                limits[bands] *= np.interp(typical_db, _TYPICAL_RESIDUAL_DB, _LEVEL_LIMIT_SCALES)
        cells = [_smooth(x) for x in (self._a, self._b, self._threshold)]
        excess = _compute_level_difference(*cells) / limits
        is_multiband = (excess > 1).sum(axis=2, keepdims=True) > 1
        differs = excess > np.where(is_multiband, 1, _SINGLE_BAND_SCALE)

        spectrum_db = _compute_level_difference(*(x.sum(axis=0) for x in cells))
        envelope_db = _compute_level_difference(*(x[..., :-1].sum(axis=2) for x in cells))
        spectrum_excess = spectrum_db / np.where(is_low, *_MAX_SPECTRUM_DB)
        broad_excess = np.maximum(spectrum_excess, envelope_db[..., None] / _MAX_ENVELOPE_DB)
        return np.asarray(differs | (broad_excess > self._error_scale) & self._is_audible)

    def _compute_residual_ratios(self) -> tuple[FloatArray, FloatArray]:
        """Compute each cell's residual-to-signal ratio, and its audibility from 0 to 1."""
        stronger = _smooth(self._stronger)
        total = stronger + _smooth(self._threshold)
        return _smooth(self._residual) / total, stronger / total

    def _find_out_of_band_differences(self) -> Array:
        """Test the last band, where a lossy file may lack content but cannot have gained any."""
        a, b, threshold = (_smooth(x[..., -1]) for x in (self._a, self._b, self._threshold))
        differs = np.zeros(a.shape, bool)
        nyquist = self._spectrum.band_edges[-1]
        for power, own, other, other_format in (
            (self._a, a, b, self._formats[1]),
            (self._b, b, a, self._formats[0]),
        ):
            if power[..., :-1].sum() < _MIN_COMPARED_FRACTION * power.sum():
                differs |= own > threshold
            elif other_format.is_lossless and other_format.passband_hz >= nyquist:
                differs |= own > 4 * (other + threshold)
        return differs

    def _is_processed(self) -> bool:
        """Return whether the residual shows reverb or saturation."""
        total = self._stronger.sum() + self._floor.sum()
        band_residuals = self._residual.sum(axis=(0, 1)) / total
        # A codec's low-pass filter also removes more from transient peaks than from the rest.
        codec_ratio = band_residuals[:-1].sum() / 16 + band_residuals[-1] / 4
        is_bass = self._spectrum.band_edges[1:] <= _BASS_LIMIT_HZ
        return bool(
            band_residuals[is_bass].sum() > _MAX_BASS_RESIDUAL
            or self._spectrum.echo_ratio > _MAX_ECHO_RATIO
            or self._spectrum.nonlinear_ratio > max(_MAX_NONLINEAR_RATIO, codec_ratio)
        )


def _estimate_power_gain(a_power: FloatArray, b_power: FloatArray) -> float:
    """Estimate `b_power / a_power` by a weighted median, which ignores edited cells."""
    weights = np.sqrt(np.sqrt(a_power) * np.sqrt(b_power))
    is_used = weights > weights.max() / 1000
    if not is_used.any():
        return 1.0
    ratios = b_power[is_used].astype(float) / a_power[is_used]
    return float(np.quantile(ratios, 0.5, weights=weights[is_used], method="inverted_cdf"))


def _compute_masking_threshold(power: FloatArray) -> FloatArray:
    band_count = power.shape[2]
    distances = np.arange(band_count) - np.arange(band_count)[:, None]
    slopes = np.where(distances > 0, _UPWARD_MASKING, _DOWNWARD_MASKING)
    spreading = (distances != 0) * slopes ** np.abs(distances) / 2 + _BROADBAND_MASKING
    adjacent = np.maximum(np.maximum(*_get_neighbors(power)), power) + power.max(
        axis=1, keepdims=True
    )
    threshold: FloatArray = power @ spreading.astype(np.float32) + _ADJACENT_MASKING * adjacent
    return threshold


def _compute_level_difference(a: FloatArray, b: FloatArray, threshold: FloatArray) -> FloatArray:
    difference_db: FloatArray = np.abs(10 * np.log10((a + threshold) / (b + threshold)))
    return difference_db


def _smooth(cells: FloatArray) -> FloatArray:
    previous, following = _get_neighbors(cells)
    smoothed: FloatArray = (previous + cells + following) / 3
    return smoothed


def _get_neighbors(cells: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the previous and the next cell in time, which are 0 beyond the ends."""
    silence = np.zeros_like(cells[:1])
    return np.concatenate([silence, cells[:-1]]), np.concatenate([cells[1:], silence])
