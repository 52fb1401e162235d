"""Synthetic loops and notes with a known tempo, key and pitch."""

import numpy as np

from earmark.synthesis.instruments import (
    RATE,
    synthesize_hat,
    synthesize_kick,
    synthesize_note,
    synthesize_snare,
)

# The root and the third of each bar's chord, in semitones: I-IV-V-I and i-iv-V-i.
_PROGRESSIONS = {
    "major": [(0, 4), (5, 4), (7, 4), (0, 4)],
    "minor": [(0, 3), (5, 3), (7, 4), (0, 3)],
}


def make_loop(bpm, *, tonic=None, mode="major", bar_count=4, seed=0):
    """A drum loop at `RATE` Hz, with bass and chords if the pitch class `tonic` is given."""
    rng, beat_seconds = np.random.default_rng(seed), 60 / bpm
    kick, snare, hat = synthesize_kick(rng), synthesize_snare(rng), synthesize_hat(rng)
    mix = np.zeros(round(4 * bar_count * beat_seconds * RATE))

    def add_sound(samples, beat, gain):
        target = mix[round(beat * beat_seconds * RATE) :][: len(samples)]
        target += gain * samples[: len(target)]

    for beat in range(4 * bar_count):
        add_sound(snare if beat % 2 else kick, beat, 0.3)
        add_sound(hat, beat, 0.1)
        add_sound(hat, beat + 0.5, 0.07)
        if tonic is not None:
            root, third = _PROGRESSIONS[mode][beat // 4 % 4]
            for interval in (-12, 12, 12 + third, 19):
                note = synthesize_note(48 + tonic + root + interval, beat_seconds, partial_count=4)
                add_sound(note, beat, 0.08)
    return mix.astype(np.float32)


def make_note(pitch, seconds=1.0, *, partial_count=4):
    """A decaying note at `RATE` Hz. `pitch` is a fractional MIDI note."""
    note = synthesize_note(pitch, seconds, partial_count=partial_count)
    return (0.3 * note * np.exp(-np.linspace(0, 3, len(note)))).astype(np.float32)
