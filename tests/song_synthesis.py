"""Synthesized pop songs whose form is known: bass, chords, a melody and drums."""

from dataclasses import dataclass

import numpy as np

from earmark.time_span import Span

RATE = 11_025
#: Intro, verse, chorus, bridge and outro.
DEFAULT_FORM = "IVCVCBCO"
#: The amplitude of everything but the chorus.
VERSE_LEVEL = 0.7
_BAR_COUNTS = {"I": 4, "O": 4}
_MAJOR = np.array([0, 2, 4, 5, 7, 9, 11])


@dataclass(frozen=True)
class SyntheticSong:
    samples: np.ndarray
    sections: list[tuple[str, Span]]
    beats: np.ndarray

    @property
    def choruses(self):
        return [span for letter, span in self.sections if letter == "C"]


def synthesize_song(
    form=DEFAULT_FORM, *, seed=0, drift=0.0, last_key=0, exact=False, one_loop=False
):
    """A song with a section for each letter of `form`; "_" is a minute of silence.

    The tempo rises by the fraction `drift` over the song, and from the last chorus on the key is
    `last_key` semitones higher. `exact` repeats sections sample for sample, where otherwise the
    verses' melodies vary. With `one_loop`, all sections have the same chords.
    """
    rng = np.random.default_rng(seed)
    key, beat = rng.integers(12), 60 / rng.uniform(92, 128)
    parts, sections, beats, time = [], [], [], 0
    for section_index, letter in enumerate(form):
        section_start, section_rng = time, np.random.default_rng([seed, ord(letter)])
        performance_rng = section_rng if exact else rng
        chords = (np.random.default_rng(seed) if one_loop else section_rng).integers(6, size=8)
        melody = section_rng.integers(7, 15, size=(8, 8))
        if letter == "V" and not exact:
            melody = np.where(
                rng.random(melody.shape) < 0.3, rng.integers(7, 15, melody.shape), melody
            )
        if letter == "_":
            parts.append(np.zeros(60 * RATE))
            time += 60 * RATE
            continue
        tonic = 48 + key + (last_key if section_index >= form.rfind("C") else 0)
        bar_count = _BAR_COUNTS.get(letter, 8)
        for beat_index in range(4 * bar_count):
            length = round(
                RATE * beat / (1 + drift * (section_index + beat_index / 4 / bar_count) / len(form))
            )
            notes = [] if letter in "IO" else melody.reshape(-1, 2)[beat_index]
            samples = _synthesize_beat(
                length, tonic, chords[beat_index // 4], notes, beat_index, performance_rng
            )
            parts.append(samples * (1.0 if letter == "C" else VERSE_LEVEL))
            beats.append(time / RATE)
            time += length
        sections.append((letter, Span(section_start / RATE, time / RATE)))
    return SyntheticSong(np.concatenate(parts).astype(np.float32) / 8, sections, np.array(beats))


def _synthesize_beat(length, tonic, chord, notes, beat_index, rng):
    t = np.arange(length, dtype=np.float32) / RATE
    samples = _synthesize_note(t, tonic - 12, chord, rng)
    for degree in (chord, chord + 2, chord + 4):
        samples += 0.4 * _synthesize_note(t, tonic, degree, rng)
    for part, degree in zip(np.array_split(samples, 2), notes, strict=False):
        part += 0.8 * _synthesize_note(t[: len(part)], tonic, degree, rng)
    drum = rng.normal(size=length) if beat_index % 2 else 2 * np.sin(30 * np.sqrt(300 * t))
    return samples + drum * np.exp(-30 * t) + rng.normal(0, 0.02, length)


def _synthesize_note(t, tonic, degree, rng):
    hz = 440 * 2 ** (float(tonic + 12 * (degree // 7) + _MAJOR[degree % 7] - 69) / 12)
    partials = sum(rng.uniform(0.6, 1) / k * np.sin(2 * np.pi * hz * k * t) for k in (1, 2, 3, 4))
    return partials * np.exp(-2 * t) * np.minimum(1, 200 * np.minimum(t, t[::-1]))
