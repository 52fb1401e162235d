import librosa
import numpy as np
import pytest

from earmark.features.mfcc import compute_mfcc
from earmark.features.spectrum import iter_frames

RATE = 22_050


@pytest.mark.parametrize(
    ("frame_length", "hop_length", "band_count", "coefficient_count"),
    [(512, 384, 40, 12), (4410, 2205, 80, 25)],
)
def test_compute_mfcc_matches_librosa_in_bels(
    frame_length, hop_length, band_count, coefficient_count
):
    time = np.arange(RATE) / RATE
    noise = np.random.default_rng(0).normal(0, 0.01, RATE)
    samples = (np.sin(2 * np.pi * 2000 * time**2) / 2 + noise).astype(np.float32)
    batches = iter_frames([samples], frame_length=frame_length, hop_length=hop_length)
    actual = np.concatenate(
        [
            compute_mfcc(
                batch, rate=RATE, band_count=band_count, coefficient_count=coefficient_count
            )
            for batch in batches
        ]
    )
    mel = librosa.feature.melspectrogram(
        y=samples, sr=RATE, n_fft=frame_length, hop_length=hop_length, n_mels=band_count
    )
    expected = librosa.feature.mfcc(
        S=librosa.power_to_db(mel, top_db=None), n_mfcc=coefficient_count + 1
    )
    np.testing.assert_allclose(10 * actual, expected[1:].T, atol=0.01)


def test_compute_mfcc_is_zero_for_silence():
    silence = np.zeros((2, 512), np.float32)
    np.testing.assert_allclose(
        compute_mfcc(silence, rate=RATE, band_count=40, coefficient_count=12), 0, atol=1e-4
    )
