import numpy as np
import pytest

from earmark.features.key import compute_key_features, estimate_key
from earmark.music_theory import Key


def make_chroma(chords, repeat_count):
    """Two seconds of each (root, third) chord, in semitones above C, at four frames a second."""
    frames = np.full((len(chords), 24), 0.1, np.float32)
    for frame, (root, third) in zip(frames, chords, strict=True):
        frame[[(root + 3) % 12, *(12 + (root + 3 + step) % 12 for step in (0, third, 7))]] = 2
    return np.tile(frames.repeat(8, axis=0), (repeat_count, 1))


@pytest.mark.parametrize("repeat_count", [1, 20], ids=["loop", "song"])
@pytest.mark.parametrize("third", [3, 4])
def test_estimate_key_finds_every_tonic_of_a_cadence(third, repeat_count):
    for tonic in range(12):
        chords = [(tonic, third), (tonic + 5, third), (tonic + 7, 4), (tonic, third)]
        key = estimate_key(make_chroma(chords, repeat_count), hop_seconds=0.25)
        assert key == Key(tonic, third == 3).name


def test_estimate_key_is_none_for_silent_or_flat_chroma():
    for chroma in np.zeros((0, 24)), np.zeros((50, 24)), np.ones((50, 24)):
        assert estimate_key(chroma.astype(np.float32), hop_seconds=0.25) is None


def test_compute_key_features_is_equivariant_to_transposition():
    chroma = np.random.default_rng(0).random((40, 2, 12), np.float32)
    original, transposed = (
        compute_key_features(np.roll(chroma, step, axis=2).reshape(40, 24), 0.25) for step in (0, 5)
    )
    np.testing.assert_allclose(transposed, np.roll(original, 5, axis=0), atol=1e-5)
