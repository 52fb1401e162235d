"""Synthetic recordings with enough detail to be identified, and their fingerprints."""

import numpy as np
import soxr
from synthesis import make_noise, make_time_axis

from earmark import Audio
from earmark.analysis.pipeline import open_pipeline
from earmark.similarity.default.frontend import SAMPLE_RATE
from earmark.similarity.description import Description
from earmark.similarity.fingerprint.analyzer import FingerprintAnalyzer


def make_music(seconds, seed=0):
    """Random notes over noise, never repeating."""
    rng, t = np.random.default_rng(seed), make_time_axis(0.4, SAMPLE_RATE)
    samples = 0.1 * make_noise(seconds + 0.4, SAMPLE_RATE, seed=seed)
    for start in rng.integers(round(seconds * SAMPLE_RATE), size=round(seconds * 8)):
        hz = 110 * 2 ** (rng.integers(36) / 12)
        note = sum(np.sin(2 * np.pi * hz * k * t) / k for k in range(1, 7)) * np.exp(-12 * t)
        samples[start : start + len(t)] += 0.1 * note
    return samples[: round(seconds * SAMPLE_RATE)]


def make_drum_hit(seed, seconds=0.4):
    """A drum hit: a fixed resonance, plus noise that depends on `seed`."""
    t = make_time_axis(seconds, SAMPLE_RATE)
    resonance = 0.3 * np.sin(2 * np.pi * 190 * t) * np.exp(-6 * t / seconds)
    return (resonance + make_noise(seconds, SAMPLE_RATE, seed=seed, decay=6 / seconds)).astype(
        np.float32
    )


def make_bass_note(semitone, harmonics):
    t, hz = make_time_axis(1, SAMPLE_RATE), 41.2 * 2 ** (semitone / 12)
    wave = sum(np.sin(2 * np.pi * hz * k * t) / k for k in range(1, harmonics + 1))
    return (0.3 * wave * np.exp(-3 * t) * np.minimum(1, 200 * np.minimum(t, 1 - t))).astype("f4")


def extract_fingerprint(source, *, query=False):
    """The fingerprint of a file, or of samples at `SAMPLE_RATE`."""
    source = Audio(source, SAMPLE_RATE) if isinstance(source, np.ndarray) else source
    with open_pipeline(source) as pipeline:
        return FingerprintAnalyzer(query=query).attach(pipeline)().arrays["fingerprint"]


def wrap_fingerprint(fingerprint):
    """A description with this fingerprint and one empty event."""
    empty = np.zeros((1, 2), np.int32)
    return Description(empty, empty, empty, empty, empty, fingerprint)


def make_stereo_music(seconds, seed=0):
    """Stereo at 44.1 kHz: two partly panned voices, over noise that fills the whole band."""
    voices = soxr.resample(
        np.stack([make_music(seconds, seed), make_music(seconds, seed + 100)], 1),
        SAMPLE_RATE,
        44_100,
    )
    noise = [make_noise(len(voices) / 44_100, 44_100, seed=seed + side) / 10 for side in (1, 2)]
    return (np.array([[0.8, 0.2], [0.3, 0.7]]) @ voices.T + noise).astype(np.float32)
