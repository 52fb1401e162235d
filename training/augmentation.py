"""Positive sets of speech and of recordings, and the recording simulation for every view."""

import subprocess
from collections.abc import Iterator

import numpy as np
import soxr
from scipy import fft
from synth_patches import VIEW_COUNT
from synth_sources import LOG2_FREQUENCIES, apply_filter, interpolate_points, normalize_rms

from earmark.similarity.default.frontend import SAMPLE_RATE

ONSETS = "b d f g h j k l m n p r s t v w z S T D tS dZ st tr pl kr sp fl br".split()  # noqa: SIM905
VOWELS = "a E I 0 V U i: u: A: O: 3: eI aI OI oU aU A@ O@ i@".split()  # noqa: SIM905
CODAS = "b d f g k l m n p s t v z S T N tS st nt ks nd lz".split()  # noqa: SIM905
ACCENTS = "en-us en-gb en-gb-scotland en-gb-x-rp en-029 en-us-nyc en-gb-x-gbclan".split()  # noqa: SIM905
VOICES = [f"m{number}" for number in range(1, 8)] + [f"f{number}" for number in range(1, 6)]
VOICES += ["klatt", "klatt2", "klatt3", "klatt4", "Andy", "Annie", "Michael", "john", "linda"]


def synthesize_word_views(seed: int, count: int = 25) -> Iterator[list[np.ndarray]]:
    """Yield the views of `count` pseudowords, each in several voices of eSpeak NG."""
    rng = np.random.default_rng([3, seed])

    def sample_syllable(stress):
        onset, coda = rng.choice(ONSETS), rng.choice(CODAS)
        return (
            onset * (rng.random() < 0.85)
            + stress
            + rng.choice(VOWELS)
            + coda * (rng.random() < 0.55)
        )

    words = [
        sample_syllable("'") + sample_syllable("") * (rng.random() < 0.35) for _ in range(count)
    ]
    utterances = []
    while len(utterances) < VIEW_COUNT:
        text = "".join(
            f'[[{word}]] {rng.choice(list("..?!"))} <break time="1s"/>\n' for word in words
        )
        speaker = f"{rng.choice(ACCENTS)}+{rng.choice(VOICES)}"
        voice_options = ["-s", str(rng.integers(110, 230)), "-p", str(rng.integers(20, 80))]
        command = ["espeak-ng", "-m", "--stdout", "-v", speaker, *voice_options, text]
        wave = subprocess.run(command, capture_output=True, check=True).stdout
        samples = np.frombuffer(wave, np.int16, offset=44).astype(np.float32)
        active_indices = np.flatnonzero(np.abs(samples) > 30)
        runs = np.split(active_indices, np.flatnonzero(np.diff(active_indices) > 8000) + 1)
        if len(runs) == count:
            rate = 22_050 * rng.lognormal(0, 0.05)
            utterances.append(
                [soxr.resample(samples[run[0] : run[-1]], rate, SAMPLE_RATE, "LQ") for run in runs]
            )
    return map(list, zip(*utterances, strict=True))


def extract_recording_views(recording: np.ndarray, seed: int) -> list[np.ndarray]:
    """Return nearby excerpts of `recording`, resampled to similar speeds."""
    rng = np.random.default_rng([4, seed])
    speed, sample_count = rng.lognormal(0, 0.35), int(rng.uniform(1.5, 4) * SAMPLE_RATE)
    position, views = rng.integers(len(recording)), []
    for _ in range(VIEW_COUNT):
        start = int(
            np.clip(
                position + rng.normal(0, 2 * SAMPLE_RATE),
                0,
                max(0, len(recording) - 2 * sample_count),
            )
        )
        rate = SAMPLE_RATE * speed * rng.lognormal(0, 0.12)
        views.append(
            soxr.resample(recording[start : start + sample_count], rate, SAMPLE_RATE, "LQ")
        )
    return views


def simulate_recording(view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply random reverberation, saturation, background noise and equalization to `view`."""
    samples = normalize_rms(view[: 5 * SAMPLE_RATE])
    if rng.random() < 0.45:
        sample_count = int(SAMPLE_RATE * np.exp(rng.uniform(np.log(0.05), np.log(0.8))))
        impulse_response = rng.standard_normal(sample_count, np.float32) * np.exp(
            -7 * np.arange(sample_count, dtype="f") / sample_count
        )
        impulse_response *= 10 ** rng.uniform(-1.2, 0) / np.linalg.norm(impulse_response)
        impulse_response[0] = 1
        size = fft.next_fast_len(len(samples) + sample_count, real=True)
        samples = fft.irfft(fft.rfft(samples, size) * fft.rfft(impulse_response, size), size)
    if rng.random() < 0.15:
        samples = np.tanh(samples / np.abs(samples).max() * rng.uniform(1, 4))
    if rng.random() < 0.55:
        samples = np.pad(samples, (rng.exponential(0.1, 2) * SAMPLE_RATE).astype(int))
        slope = -rng.uniform(0, 7) * LOG2_FREQUENCIES + interpolate_points(
            rng.normal(0, 4, 8), len(LOG2_FREQUENCIES)
        )
        noise = normalize_rms(apply_filter(rng.standard_normal(len(samples), np.float32), slope))
        samples = samples + noise * np.abs(samples).max() * 10 ** rng.uniform(-3.5, -1.5)
    decibels = interpolate_points(rng.normal(0, 3, 12), len(LOG2_FREQUENCIES)) + rng.normal(
        0, 1.5
    ) * (LOG2_FREQUENCIES - 10)
    decibels -= 12 * np.maximum(0, rng.uniform(2, 8) - LOG2_FREQUENCIES)
    if rng.random() < 0.15:
        decibels -= 300 * np.maximum(0, LOG2_FREQUENCIES - rng.uniform(11.7, 12.6))
    return normalize_rms(apply_filter(samples, decibels))
