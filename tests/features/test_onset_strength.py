import numpy as np
from synthesis import make_chirp, make_noise

from earmark.features.onset_strength import compute_onset_strength
from earmark.features.spectrum import compute_power_spectra, iter_frames

RATE = 8000


def test_compute_onset_strength_matches_literal_flux_across_batches():
    samples = make_noise(20, RATE) + make_chirp(seconds=20, rate=RATE)
    frames = np.concatenate(list(iter_frames([samples], frame_length=256, hop_length=128)))
    magnitudes = np.sqrt(compute_power_spectra(frames))

    def compute_flux(values, edges):
        rises = np.maximum(values[2:] - np.maximum(values[1:-1], values[:-2]), 0)
        return np.add.reduceat(rises[:, :128], edges, axis=1)

    expected = np.hstack(
        [compute_flux(np.sqrt(magnitudes), [0, 5, 16, 48]), compute_flux(magnitudes, [0, 5])]
    )
    actual = compute_onset_strength(np.array_split(samples, 7), rate=RATE)
    np.testing.assert_allclose(actual[2:-2], expected[:-2], rtol=1e-3, atol=1e-4)
