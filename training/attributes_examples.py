"""Training examples for the attribute networks: excerpts and loops of music, and other audio."""

import subprocess
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import soxr
from attributes_music import BAR_COUNT, RATE, Piece
from scipy import signal

# Gains of the drums, bass, chords and melody, with the weight of each arrangement.
_ARRANGEMENTS = {
    (1, 1, 1, 1): 6, (1, 1, 1, 0): 2, (1, 0, 0, 0): 3, (1, 1, 0, 0): 0.7, (0, 1, 1, 1): 1.5,
    (0, 0, 1, 0): 1.5, (0, 0, 1, 1): 1, (0, 1, 0, 0): 0.7, (0, 0, 0, 1): 0.7,
}  # fmt: skip
_LOOP_BAR_WEIGHTS = {1: 0.6, 2: 2.2, 4: 6, 8: 1.2}
_SYLLABLES = [
    onset + rhyme for onset in "bdfgklmnprstvw" for rhyme in ("a", "ee", "on", "is", "ur")
]


class Example(NamedTuple):
    """Audio at `RATE`, with its labels. Audio that is not music has none."""

    samples: np.ndarray
    duration: float
    bpm: float | None = None
    #: The length in beats of an exact loop, or 0.
    beat_count: int = 0
    #: (tonic, is_minor), for music with pitched instruments.
    key: tuple[int, bool] | None = None


def _choose_key(rng, weights):
    probabilities = np.array(list(weights.values()))
    return list(weights)[rng.choice(len(weights), p=probabilities / probabilities.sum())]


def _generate_noise(rng, sample_count):
    noise = rng.standard_normal(sample_count, np.float32)
    noise = signal.lfilter([1], [1, -rng.choice([0, 0.7, 0.95, 0.995])], noise)
    return noise / noise.std()


def _apply_effects(rng, samples):
    """Random equalization, reverberation, saturation and noise."""
    samples = samples / (samples.std() + 1e-9)
    if rng.random() < 0.4:
        kind = rng.choice(["lowpass", "highpass"])
        hz = np.exp(rng.uniform(*np.log((300, 4000) if kind == "lowpass" else (60, 1000))))
        samples = signal.lfilter(*signal.butter(rng.integers(1, 3), hz, kind, fs=RATE), samples)
    if rng.random() < 0.2:
        decay = np.exp(-np.linspace(0, 6, int(rng.uniform(0.3, 2.5) * RATE)))
        response = (rng.standard_normal(len(decay)) * decay).astype(np.float32)
        wet = signal.oaconvolve(samples.astype(np.float32), response)[: len(samples)]
        samples = samples + wet * samples.std() / (wet.std() + 1e-9) * rng.uniform(0.2, 2)
    if rng.random() < 0.3:
        samples = np.tanh(samples / (samples.std() + 1e-9) * rng.uniform(0.3, 1.5))
    if rng.random() < 0.3:
        noise = _generate_noise(rng, len(samples))
        samples = samples + noise * samples.std() * 10 ** rng.uniform(-2.5, -0.7)
    return (0.1 * samples).astype(np.float32)


def _round_duration(rng, seconds):
    rate = rng.choice([22_050, 44_100, 48_000])
    return round(seconds * rate) / rate


def generate_music_example(rng, piece: Piece, stems: np.ndarray, speech: np.ndarray) -> Example:
    """A loop or an excerpt of `piece`, in a random arrangement and at a random speed."""
    is_loop = rng.random() < 0.55
    is_band = not is_loop and rng.random() < 0.4
    arrangement = (1, 1, 1, 1) if is_band else _choose_key(rng, _ARRANGEMENTS)
    gains = (np.array(arrangement) * 10 ** rng.normal(0, 0.22, 4)).astype(np.float32)
    # Without drums, the same notes are usually counted at a slower tempo.
    semitones = rng.choice([-2, -1, 0, 0, 1, 2] if arrangement[0] else [-7, -5, -4, -2, 0, 1])
    bpm = piece.bpm * 2 ** (semitones / 12)
    bpm = bpm if 60 <= bpm <= 208 else piece.bpm
    bpm = round(bpm, 0 if rng.random() < 0.88 else 2)
    bar_length, beat_count = piece.bar_seconds * RATE, 0
    if is_loop:
        bar_count, beats_per_bar = _choose_key(rng, _LOOP_BAR_WEIGHTS), piece.beats_per_bar
        first_bar = rng.choice(range(0, BAR_COUNT - bar_count + 1, 4 if rng.random() < 0.7 else 1))
        if bar_count == 4 and rng.random() < 0.07:  # an odd metre
            beats_per_bar -= rng.choice([0.25, 0.5, 1.5] if beats_per_bar > 3 else [0.5])
        length = round(bar_length * beats_per_bar / piece.beats_per_bar)
        firsts = [round(bar * bar_length) for bar in range(first_bar, first_bar + bar_count)]
        latency = rng.integers(0, 64)  # FluidSynth starts notes up to 64 samples late
        mix = np.concatenate([gains @ stems[:, first + latency :][:, :length] for first in firsts])
        beat_count = round(bar_count * beats_per_bar)
    else:
        length = int(np.exp(rng.uniform(np.log(4), np.log(50))) * RATE)
        first = 0 if rng.random() < 0.3 else rng.integers(max(1, stems.shape[1] - length))
        mix = gains @ stems[:, first : first + length]
        if rng.random() < 0.4:  # like a singer, it has onsets off the grid
            voice = np.resize(np.roll(speech, rng.integers(len(speech)))[: len(mix)], len(mix))
            mix += voice * mix.std() / (voice.std() + 1e-9) * rng.uniform(0.2, 0.9)
    samples = soxr.resample(mix, bpm, piece.bpm, "QQ")
    if is_loop:
        seconds = 60 * beat_count / bpm * (1 + (rng.random() < 0.12) * rng.normal(0, 2e-4))
    elif rng.random() < 0.35:
        seconds = len(samples) // RATE
    else:
        seconds = len(samples) / RATE - rng.uniform(0, 0.1)
    key = None
    if any(arrangement[1:]):
        key = (piece.tonic + round(12 * np.log2(bpm / piece.bpm))) % 12, piece.mode == "minor"
    samples = _apply_effects(rng, samples[: round(seconds * RATE)])
    return Example(samples, _round_duration(rng, seconds), bpm, beat_count, key)


def synthesize_speech(rng, voice_count: int) -> np.ndarray:
    """Nonsense sentences in several of eSpeak's voices, concatenated."""
    parts = []
    for _ in range(voice_count):
        words = ["".join(rng.choice(_SYLLABLES, rng.integers(1, 4))) for _ in range(40)]
        text = " ".join(word + rng.choice(["", ",", "."], p=[0.8, 0.1, 0.1]) for word in words)
        voice = rng.choice(["en", "de", "fr", "es"]) + rng.choice(["+m1", "+m3", "+f2", "+f4"])
        options = ["-v", voice, "-s", str(rng.integers(110, 220)), "-p", str(rng.integers(20, 80))]
        command = ["espeak-ng", "--stdout", *options, text]
        wav = subprocess.run(command, check=True, capture_output=True).stdout
        parts.append(soxr.resample(np.frombuffer(wav[44:], np.int16) / 2**15, 22_050, RATE))
    return np.concatenate(parts).astype(np.float32)


def _iter_event_times(rng, seconds) -> Iterator[float]:
    """Random events, or repeated ones like footsteps, barks, an engine or a clock."""
    period = np.exp(rng.uniform(np.log(0.06), np.log(1.6)))
    jitter = rng.choice([0.002, 0.04, 0.1, 0.3, 0.8], p=[0.15, 0.2, 0.25, 0.2, 0.2])
    if jitter < 0.01 and rng.random() < 0.5:
        period = rng.choice([0.2, 0.25, 0.4, 0.5, 1, 1])
    time = rng.uniform(0, period)
    while time < seconds:
        yield time
        time += period * np.exp(rng.normal(0, jitter))


def _synthesize_modulated_note(rng, sample_count):
    """One sustained note, whose vibrato and tremolo are periodic but are no beat."""
    time = np.arange(sample_count, dtype=np.float32) / RATE
    modulation = np.sin(2 * np.pi * rng.uniform(3, 8) * time + np.sin(rng.uniform(0.5, 3) * time))
    hz = np.exp(rng.uniform(np.log(50), np.log(1200)) + rng.uniform(0, 0.02) * modulation)
    phase = (2 * np.pi * (np.cumsum(hz, dtype=float) / RATE % 1)).astype(np.float32)
    partials = (
        rng.uniform(0.2, 1) / k * np.sin(k * phase) * (1 + rng.normal(0, 0.25) * modulation)
        for k in range(1, 7)
    )
    return sum(partials) * np.minimum(1, np.minimum(time, time[::-1]) / rng.uniform(0.01, 0.7))


def generate_other_example(rng, clips: list[np.ndarray], speech: np.ndarray) -> Example:
    """Audio with no beat and no key, made from `clips`, `speech` and noise."""
    seconds = np.exp(rng.uniform(np.log(1.1), np.log(30)))
    kind = rng.choice(
        ["clip", "speech", "events", "noise", "note"], p=[0.25, 0.08, 0.45, 0.12, 0.1]
    )
    if kind == "clip":
        while len(clip := clips[rng.integers(len(clips))]) < 1.5 * RATE:
            pass
        clip = soxr.resample(clip[: 30 * RATE], rng.uniform(0.8, 1.25), 1, "QQ")
        seconds = min(len(clip) / RATE - rng.uniform(0, 0.01), 2 * seconds)
    bpm, beat_count = None, 0
    if rng.random() < 0.4:
        seconds = max(1, int(seconds))
    elif rng.random() < 0.15:  # an ambience or effect loop, whose length is the only evidence
        loop_bpm, loop_beat_count = round(110 * np.exp(rng.normal(0, 0.25))), rng.choice([8, 16])
        if 60 <= loop_bpm <= 200 and 60 * loop_beat_count / loop_bpm <= seconds:
            bpm, beat_count, seconds = loop_bpm, loop_beat_count, 60 * loop_beat_count / loop_bpm
    samples = np.zeros(round(seconds * RATE), np.float32)
    if kind == "clip":
        samples = clip[: len(samples)]
    elif kind == "speech":
        samples = speech[rng.integers(len(speech) - len(samples)) :][: len(samples)]
    elif kind == "note":
        samples = _synthesize_modulated_note(rng, len(samples))
    elif kind == "noise":
        knots = rng.normal(0, rng.uniform(0, 1), int(seconds * rng.uniform(0.3, 8)) + 2)
        levels = np.interp(np.linspace(0, len(knots) - 1, len(samples)), range(len(knots)), knots)
        samples = _generate_noise(rng, len(samples)) * np.exp(levels)
    else:
        events = [clips[index][: 2 * RATE] for index in rng.integers(len(clips), size=3)]
        events = events[: rng.choice([1, 1, 1, 2, 3])]
        deviation = rng.uniform(0, 0.6)
        for time in _iter_event_times(rng, seconds):
            event, target = events[rng.integers(len(events))], samples[round(time * RATE) :]
            gain = np.exp(rng.normal(0, deviation)) / (np.abs(event).max() + 1e-9)
            target[: len(event)] += gain * event[: len(target)]
    return Example(_apply_effects(rng, samples), _round_duration(rng, seconds), bpm, beat_count)
