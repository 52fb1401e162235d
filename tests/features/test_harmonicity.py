import numpy as np
import pytest
from synthesis import make_noise, make_tone

from earmark.features import harmonicity
from earmark.features.harmonicity import HarmonicityExtractor
from earmark.features.spectrum import compute_power_spectra, iter_frames

RATE, FRAME_LENGTH, HOP_LENGTH = 16_000, 512, 320


def extract_features(samples, batch_size=1000):
    rows = np.concatenate(
        list(iter_frames([samples], frame_length=FRAME_LENGTH, hop_length=HOP_LENGTH))
    )
    extractor = HarmonicityExtractor(rate=RATE, frame_length=FRAME_LENGTH, hop_length=HOP_LENGTH)
    batches = np.split(rows, range(batch_size, len(rows), batch_size))
    return np.concatenate(
        [extractor.extract_features(frames, compute_power_spectra(frames)) for frames in batches]
    )


def extract_median_features(samples):
    return np.median(extract_features(samples), axis=0)


@pytest.mark.parametrize("hz", [110, 196, 440, 988])
def test_extract_features_finds_pitch_and_peak_within_a_semitone(hz):
    actual = extract_median_features(make_tone(hz, rate=RATE))[
        [harmonicity.PITCH, harmonicity.PEAK_FREQUENCY]
    ]
    assert actual == pytest.approx(np.log2(hz), abs=1 / 12)


def test_extract_features_separates_tone_from_noise():
    tone_features, noise_features = (
        extract_median_features(make_tone(rate=RATE)),
        extract_median_features(make_noise(rate=RATE)),
    )
    for column in (
        harmonicity.PEAKINESS.start,
        harmonicity.LONG_LAG_CORRELATION.start,
        harmonicity.SALIENCE,
    ):
        assert tone_features[column] > noise_features[column] + 0.2


def test_extract_features_kurtosis_matches_definition():
    samples = make_noise(rate=RATE) ** 3
    centre = samples[5 * HOP_LENGTH - HOP_LENGTH // 2 :][: HOP_LENGTH + 1].astype(float)
    expected = [np.mean(x**4) / np.mean(x**2) ** 2 for x in (centre[:-1], np.diff(centre))]
    actual = extract_features(samples)[5, [harmonicity.KURTOSIS, harmonicity.DERIVATIVE_KURTOSIS]]
    assert actual == pytest.approx(np.log(expected), rel=1e-4)


def test_extract_features_short_lag_correlation_matches_definition():
    samples = make_tone(rate=RATE) + make_noise(rate=RATE)
    roots = (
        compute_power_spectra(
            next(iter_frames([samples], frame_length=FRAME_LENGTH, hop_length=HOP_LENGTH))
        ).astype(float)
        ** 0.25
    )
    residuals = roots[:, 16:48] - (roots[:, 14:46] + roots[:, 18:50]) / 2
    current, lagged = residuals[10], residuals[8]
    expected = current @ lagged / np.linalg.norm(current) / np.linalg.norm(lagged)
    assert extract_features(samples)[10, harmonicity.SHORT_LAG_CORRELATION][1] == pytest.approx(
        expected, abs=1e-4
    )


def test_extract_features_is_invariant_to_gain_and_batch_size():
    samples = make_tone(rate=RATE) + make_noise(rate=RATE)
    assert extract_features(samples / 256, batch_size=3) == pytest.approx(
        extract_features(samples), abs=1e-3
    )


def test_extract_features_is_finite_for_silence():
    assert np.isfinite(extract_features(np.zeros(RATE, np.float32))).all()
