"""The frame-level features of one event. All of them are invariant to gain."""

import numpy as np

from earmark.array_types import Float32Array, FloatArray
from earmark.features import harmonicity
from earmark.features.mfcc import build_dct_basis
from earmark.jit.decorator import kernel
from earmark.similarity.default.frontend import BAND_WIDTHS, MEL_BAND_COUNT, FrameFeatures

# The columns of `compute_frame_features`.
#: The DCT of the log spectrum, and of the fourth-root spectrum, which emphasizes peaks.
CEPSTRUM, ROOT_CEPSTRUM = slice(0, 16), slice(16, 32)
#: The log power in four subbands, and in total.
LEVELS = slice(32, 37)
#: The columns of `features.harmonicity`.
HARMONICITY = slice(37, 54)
#: Amplitude modulation: second differences of the levels at six lags, then rises and falls.
MODULATION = slice(54, 94)
#: Absolute differences of the cepstrum, and of the pitch features, at two lags.
CEPSTRAL_DELTA, PITCH_DELTA = slice(94, 126), slice(126, 132)
#: Soft histograms of the fundamental and of the peak frequency, in half octaves.
PITCH_HISTOGRAM = slice(132, 160)
COLUMN_COUNT = 160

_SUBBAND_MASKS = np.digitize(np.arange(MEL_BAND_COUNT), (6, 17, 29))[:, None] == np.arange(4)
_LEVEL_WEIGHTS = np.column_stack([_SUBBAND_MASKS * BAND_WIDTHS[:, None], BAND_WIDTHS])
_EPSILON = np.float32(1e-30)
# Relative to the peak, mel bands have a floor of -60 dB and levels one of -50 dB.
_BAND_FLOOR, _LEVEL_FLOOR = np.float32(1e-6), np.float32(1e-5)
# A subband this far below its frame's power holds only codec and resampler artifacts.
_MASKING_THRESHOLD = np.float32(1e-4)
_MIN_LOG2_HZ, _BINS_PER_OCTAVE, _PITCH_BIN_COUNT = np.log2(50), 2, 14

# Column offsets, since a kernel cannot read a global slice.
_LEVELS, _HARMONICITY, _MODULATION = LEVELS.start, HARMONICITY.start, MODULATION.start
_CEPSTRAL_DELTA, _PITCH_DELTA = CEPSTRAL_DELTA.start, PITCH_DELTA.start
_PITCH_HISTOGRAM, _SALIENCE = PITCH_HISTOGRAM.start, _HARMONICITY + harmonicity.SALIENCE


def compute_frame_features(event: FrameFeatures) -> Float32Array:
    """Return the features of one event, shape (frame_count, COLUMN_COUNT)."""
    peak = event.power.max() + _EPSILON
    basis = build_dct_basis(band_count=MEL_BAND_COUNT, coefficient_count=16)
    bands = event.mel * (1 / (event.mel.max() + _EPSILON)) + _BAND_FLOOR
    fractions = event.mel * BAND_WIDTHS / (event.power + peak * _BAND_FLOOR)[:, None]
    subband_power = event.mel @ _LEVEL_WEIGHTS / peak

    features = np.zeros((len(bands), COLUMN_COUNT), np.float32)
    features[:, CEPSTRUM] = np.log(bands, out=bands) @ basis
    features[:, ROOT_CEPSTRUM] = np.sqrt(np.sqrt(fractions, out=fractions), out=fractions) @ basis
    features[:, LEVELS] = np.log(subband_power + _LEVEL_FLOOR)
    features[:, HARMONICITY] = event.harmonicity
    _fill_derived_features(subband_power, features)
    return features


@kernel
def _fill_derived_features(subband_power: FloatArray, features: Float32Array) -> None:
    """Attenuate the harmonicity of masked subbands, and fill the columns from `MODULATION` on."""
    last = len(features) - 1
    for t in range(last + 1):
        for band in range(4):
            power, total = subband_power[t, band], subband_power[t, 4]
            audibility = power / (power + _MASKING_THRESHOLD * total + _BAND_FLOOR)
            for k in range(3):
                features[t, _HARMONICITY + 4 * k + band] *= audibility

        for scale in range(6):
            before, after = max(t - (1 << scale), 0), min(t + (1 << scale), last)
            for band in range(5):
                rise = features[t, _LEVELS + band] - features[before, _LEVELS + band]
                fall = features[t, _LEVELS + band] - features[after, _LEVELS + band]
                features[t, _MODULATION + 5 * scale + band] = abs(rise + fall)
                if scale == 1:
                    features[t, _MODULATION + 30 + band] = max(rise, 0)
                    features[t, _MODULATION + 35 + band] = max(fall, 0)

        for scale in range(2):
            before = max(t - 1 - 4 * scale, 0)
            for k in range(16):
                delta = abs(features[t, k] - features[before, k])
                features[t, _CEPSTRAL_DELTA + 16 * scale + k] = delta
            for k in range(3):
                delta = abs(features[t, _SALIENCE + k] - features[before, _SALIENCE + k])
                # A large jump is more often a pitch tracking error than a change in the sound.
                features[t, _PITCH_DELTA + 3 * scale + k] = min(delta, 0.4)

        for k in range(np.uint64(_MODULATION), np.uint64(_PITCH_HISTOGRAM)):
            features[t, k] = np.sqrt(features[t, k])

        for histogram in range(2):
            position = (features[t, _SALIENCE + 1 + histogram] - _MIN_LOG2_HZ) * _BINS_PER_OCTAVE
            position = min(max(position, 0), _PITCH_BIN_COUNT - 1.001)
            column = _PITCH_HISTOGRAM + _PITCH_BIN_COUNT * histogram + int(position)
            weight = features[t, _SALIENCE] ** 2
            features[t, column] = weight * (1 + int(position) - position)
            features[t, column + 1] = weight * (position - int(position))
