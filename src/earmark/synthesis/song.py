"""A synthetic two-minute song with two verses, a bridge and three choruses."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from earmark.array_types import FloatArray
from earmark.synthesis.instruments import (
    RATE,
    synthesize_hat,
    synthesize_kick,
    synthesize_note,
    synthesize_snare,
)
from earmark.time_span import Span

BEAT_SECONDS = 0.5
_BAR_SECONDS = 4 * BEAT_SECONDS
_SCALE = np.array([0, 2, 4, 5, 7, 9, 11])


class Section(NamedTuple):
    """The chord of each bar, as a degree of C major, and the section's gain."""

    chords: tuple[int, ...]
    gain: float


INTRO = Section((0, 0, 5, 5), 0.35)
VERSE = Section((5, 5, 1, 1, 5, 5, 2, 2), 0.55)
BRIDGE = Section((1, 2, 1, 6), 0.45)
CHORUS = Section((3, 4, 0, 5, 3, 0, 4, 0), 1.0)
FORM = (INTRO, VERSE, CHORUS, VERSE, CHORUS, BRIDGE, CHORUS, INTRO)


def synthesize_song(rng: Generator) -> tuple[FloatArray, list[Span]]:
    """Return the samples at `RATE` Hz, and the time range of each chorus."""
    starts = np.cumsum([0, *(len(section.chords) * _BAR_SECONDS for section in FORM)]).tolist()
    mix = np.zeros(round((starts[-1] + 1) * RATE))
    kick, snare, hat = synthesize_kick(rng), synthesize_snare(rng), synthesize_hat(rng)
    chorus_melody = rng.integers(0, 3, 4 * len(CHORUS.chords))

    def add_sound(samples: FloatArray, time: float, gain: float) -> None:
        mix[round(time * RATE) :][: len(samples)] += gain * samples

    for section, start in zip(FORM, starts, strict=False):
        # Only the chorus repeats its melody.
        melody = chorus_melody if section is CHORUS else rng.integers(0, 3, len(chorus_melody))
        gain = section.gain
        for bar, degree in enumerate(section.chords):
            triad = 60 + _SCALE[(degree + np.array([0, 2, 4])) % 7]
            for pitch in triad:
                chord_note = synthesize_note(pitch, _BAR_SECONDS, partial_count=3)
                add_sound(chord_note, start + bar * _BAR_SECONDS, 0.07 * gain)
            bass_note = synthesize_note(triad[0] - 24, BEAT_SECONDS, partial_count=3)
            for beat in range(4 * bar, 4 * bar + 4):
                time, pitch = start + beat * BEAT_SECONDS, triad[melody[beat]] + 12
                add_sound(bass_note, time, 0.16 * gain)
                add_sound(synthesize_note(pitch, BEAT_SECONDS, partial_count=5), time, 0.12 * gain)
                add_sound(snare if beat % 2 else kick, time, 0.25 * gain**2)
                add_sound(hat, time + BEAT_SECONDS / 2, 0.12 * gain)
    spans = zip(FORM, starts, starts[1:], strict=False)
    return mix, [Span(start, end) for section, start, end in spans if section is CHORUS]
