"""Generate music with a known tempo, metre and key, and render its stems with FluidSynth."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import mido
import numpy as np

RATE = 16_000
BAR_COUNT = 12
STEMS = ("drums", "bass", "chords", "melody")

_KICK, _SNARE, _HAT, _OPEN_HAT, _RIDE, _CRASH = 36, 38, 42, 46, 51, 49
_SCALES = {"major": (0, 2, 4, 5, 7, 9, 11), "minor": (0, 2, 3, 5, 7, 8, 10)}
# The probability of the chord on each scale degree.
_DEGREE_WEIGHTS = {"major": (8, 3, 2, 6, 6, 4, 0.1), "minor": (9, 0.6, 2.5, 4, 3.5, 5, 4)}
# General MIDI programs.
_BASS_PROGRAMS = (32, 33, 33, 34, 35, 36, 38, 39, 0)
_CHORD_PROGRAMS = (0, 0, 0, 1, 4, 5, 11, 16, 18, 24, 25, 25, 26, 27, 28, 29, 30, 46, 61, 81, 90)
_PAD_PROGRAMS = (48, 49, 50, 52, 88, 89, 91, 92, 95, 19)
_MELODY_PROGRAMS = (0, 4, 9, 11, 24, 27, 40, 53, 54, 56, 65, 68, 71, 73, 73, 80, 81, 82, 85)
_GAP_SECONDS = 2.0


class Style(NamedTuple):
    """A rhythmic idiom. Positions count steps from the start of a bar."""

    weight: float
    #: The median tempo, and the standard deviation of its logarithm.
    bpm: float
    log_deviation: float
    steps_per_beat: int
    #: The step sizes that hi-hats and accompaniment may use.
    strides: tuple[int, ...]
    kicks: tuple[int, ...]
    snares: tuple[int, ...]
    beats_per_bar: int = 4


STYLES = {
    "rock": Style(4, 132, 0.17, 4, (2, 2, 2, 2, 4), (0, 8), (4, 12)),
    "fast rock": Style(1, 172, 0.08, 4, (2, 2, 4), (0, 10), (4, 12)),
    "pop": Style(4, 103, 0.15, 4, (1, 1, 2, 2), (0,), (4, 12)),
    "ballad": Style(3, 77, 0.12, 4, (1, 2, 2), (0, 8), (4, 12)),
    "house": Style(3, 126, 0.07, 4, (1, 2), (0, 4, 8, 12), (4, 12)),
    "hip-hop": Style(2, 90, 0.09, 4, (1, 2), (0, 10), (4, 12)),
    "half-time": Style(0.5, 140, 0.06, 4, (1, 2), (0,), (8,)),
    "drum and bass": Style(0.5, 172, 0.03, 4, (1, 2, 2), (0, 10), (4, 12)),
    "latin": Style(1, 112, 0.16, 4, (1, 2), (0, 6, 8, 14), (3, 6, 12)),
    "shuffle": Style(1.3, 118, 0.22, 3, (1, 2, 2), (0, 6), (3, 9)),
    "waltz": Style(0.7, 115, 0.24, 4, (2, 2, 4), (0,), (4, 8), 3),
    "five": Style(0.25, 105, 0.2, 4, (1, 2), (0, 10), (6, 16), 5),
}


class Note(NamedTuple):
    """A MIDI note, with its times in beats."""

    channel: int
    pitch: int
    start: float
    length: float
    velocity: float


class Piece(NamedTuple):
    """`BAR_COUNT` bars of music, in phrases of four."""

    bpm: float
    beats_per_bar: int
    #: The pitch class, with C = 0.
    tonic: int
    mode: str
    programs: dict[int, int]
    notes: dict[str, list[Note]]

    @property
    def bar_seconds(self) -> float:
        return self.beats_per_bar * 60 / self.bpm


def _choose(rng, options, weights=None):
    probabilities = None if weights is None else np.divide(weights, np.sum(weights))
    return options[rng.choice(len(options), p=probabilities)]


def _draw_rhythm(rng, style, stride, density):
    """Sorted steps of one bar. Metrically strong steps are the most probable."""
    steps = np.arange(style.beats_per_bar * style.steps_per_beat)
    phase = steps % style.steps_per_beat
    if style.steps_per_beat == 3:
        salience = np.array([1, 0.4 * (stride == 1), 0.6])[phase]
    else:
        salience = np.array([1, 0.45, 0.8, 0.55])[phase] * (steps % stride == 0)
    salience[0] = 2.5
    return steps[rng.random(len(steps)) < density * salience]


def _compose_drums(rng, style, stride) -> Iterator[Note]:
    step_count = style.beats_per_bar * style.steps_per_beat
    snare = _choose(rng, (_SNARE, 40, 39, 37, 54), (5, 3, 1.5, 1.5, 0.4))
    cymbal = _choose(rng, (_HAT, _RIDE, 70, 44, _OPEN_HAT), (7, 1.5, 1, 1, 0.6))
    cymbal_level, offbeat_level = rng.uniform(0.4, 0.9), rng.uniform(0.55, 1.15)
    kick_stride = stride if style.bpm < 115 else max(stride, 2)
    kicks = [{*style.kicks, *_draw_rhythm(rng, style, kick_stride, 0.25)} for _ in range(2)]
    if len(style.kicks) < 4:
        kicks = [steps - set(style.snares) for steps in kicks]
    ghost_notes = _draw_rhythm(rng, style, stride, _choose(rng, (0, 0, 0.25)))
    cymbals = _draw_rhythm(rng, style, _choose(rng, style.strides), _choose(rng, (9, 9, 9, 1)))
    percussion = [
        (rng.integers(54, 77), _draw_rhythm(rng, style, stride, rng.uniform(0.2, 1.2)))
        for _ in range(_choose(rng, (0, 0, 1, 2, 3)))
    ]
    has_open_hats, has_snare = rng.random() < 0.25, rng.random() < 0.92
    for bar in range(4):
        hits = [(_KICK, step, 1) for step in kicks[bar % 2]]
        hits += [(snare, step, 1) for step in style.snares if has_snare]
        hits += [(snare, step, 0.4) for step in ghost_notes if step]
        for step in cymbals:
            phase = step % style.steps_per_beat
            pitch = _OPEN_HAT if has_open_hats and phase == 2 else cymbal
            hits.append((pitch, step, cymbal_level * (offbeat_level if phase else 1)))
        hits += [(pitch, step, 0.65) for pitch, steps in percussion for step in steps]
        if bar == 0 and rng.random() < 0.4:
            hits.append((_CRASH, 0, 0.9))
        if bar == 3 and rng.random() < 0.5:
            fill = range(step_count - rng.integers(2, 9), step_count, rng.integers(1, 3))
            hits += [(_choose(rng, (_SNARE, 43, 45, 47, 50)), step, 0.85) for step in fill]
        for pitch, step, level in hits:
            yield Note(9, pitch, (bar * step_count + step) / style.steps_per_beat, 0.2, level)


def _iter_slots(style, rhythms) -> Iterator[tuple[int, float, float]]:
    """(index, start, length) of each note of a phrase that cycles through `rhythms`, in beats."""
    step_count = style.beats_per_bar * style.steps_per_beat
    steps = [bar * step_count + step for bar in range(4) for step in rhythms[bar % len(rhythms)]]
    lengths = np.diff([*steps, 4 * step_count])
    for index, (step, length) in enumerate(zip(steps, lengths, strict=True)):
        yield index, step / style.steps_per_beat, length / style.steps_per_beat


def _compose_phrase(rng, style, tonic, mode) -> dict[str, list[Note]]:
    stride = _choose(rng, style.strides)
    chord_count = _choose(rng, (2, 4, 8), (1, 5, 2 if style.bpm < 115 else 0.7))
    degrees = [_choose(rng, range(7), _DEGREE_WEIGHTS[mode]) for _ in range(chord_count)]
    degrees[0 if rng.random() < 0.7 else rng.integers(chord_count)] = 0
    chord_beats = 4 * style.beats_per_bar / chord_count
    has_leading_tone = mode == "minor" and rng.random() < 0.4
    intervals = _choose(rng, ((0, 2, 4), (0, 2, 4, 6), (0, 4, 7, 9), (0, 2, 4, 8)), (4, 2, 2, 1))

    def get_chord(beat):
        return degrees[int(beat / chord_beats)]

    def get_pitch(base, degree, beat):
        is_raised = has_leading_tone and get_chord(beat) == 4 and degree % 7 == 6
        return base + tonic + 12 * (degree // 7) + _SCALES[mode][degree % 7] + is_raised

    def draw_slots(densities):
        density = _choose(rng, densities)
        rhythms = [
            _draw_rhythm(rng, style, stride, density) for _ in range(_choose(rng, (1, 2, 4)))
        ]
        return _iter_slots(style, [steps if len(steps) else [0] for steps in rhythms])

    bass, chords, melody = [], [], []
    legato = rng.uniform(0.5, 1)
    for _, start, length in draw_slots((0.3, 0.5, 0.7, 9)):
        degree = get_chord(start) + _choose(rng, (0, 4, 7, 2), (12, 2, 1.5, 0.5))
        pitch = get_pitch(24 + 12 * (tonic < 4), degree, start)
        bass.append(Note(0, pitch, start, length * legato, 0.9))
    for channel in range(1, rng.integers(2, 4)):
        is_arpeggio, legato = rng.random() < 0.4, _choose(rng, (0.4, 0.9, 1))
        base, order = _choose(rng, (48, 48, 60)) - 12 * (tonic > 7), rng.integers(4, size=8)
        for index, start, length in draw_slots((1, 9) if is_arpeggio else (0.2, 0.4, 0.7, 9)):
            voices = [intervals[order[index % 8] % len(intervals)]] if is_arpeggio else intervals
            length *= 3 * legato if is_arpeggio else legato
            level = 0.8 if start % 1 == 0 else 0.7
            for voice in voices:
                pitch = get_pitch(base, get_chord(start) + voice, start)
                chords.append(Note(channel, pitch, start, length, level))
    if rng.random() < 0.5:
        for start in np.arange(chord_count) * chord_beats:
            pitches = {get_pitch(48, (get_chord(start) + voice) % 7, start) for voice in intervals}
            chords += [Note(3, pitch, start, chord_beats, 0.7) for pitch in pitches]
    degree, density = 7, rng.uniform(0.3, 0.9) * (0.7 if stride == 1 else 1)
    rhythms = [_draw_rhythm(rng, style, min(stride, 2), density) for _ in range(4)]
    for _, start, length in _iter_slots(style, rhythms):
        degree = int(np.clip(degree + rng.integers(-2, 3), 2, 12))
        if start % 1 == 0 and (degree - get_chord(start)) % 7 not in (0, 2, 4):
            degree -= 1
        melody.append(Note(4, get_pitch(60 - 12 * (tonic > 5), degree, start), start, length, 0.9))
    drums = list(_compose_drums(rng, style, stride))
    return dict(zip(STEMS, (drums, bass, chords, melody), strict=True))


def compose_piece(seed: int) -> Piece:
    """Compose three phrases in a random style, tempo and key."""
    rng = np.random.default_rng(seed)
    style = _choose(rng, list(STYLES.values()), [style.weight for style in STYLES.values()])
    bpm = float(np.clip(style.bpm * np.exp(rng.normal(0, style.log_deviation)), 60, 200))
    bpm = round(bpm, 0 if rng.random() < 0.85 else 2)
    tonic, mode = int(rng.integers(12)), _choose(rng, ("major", "minor"))
    swing = _choose(rng, (0, rng.uniform(0.02, 0.08)), (5, 1)) * (style.steps_per_beat == 4)
    jitter_beats = _choose(rng, (0, 0.004, 0.012)) * bpm / 60
    notes: dict[str, list[Note]] = {stem: [] for stem in STEMS}
    for first_bar in range(0, BAR_COUNT, 4):
        if first_bar == 0 or rng.random() < 0.7:
            phrase = _compose_phrase(rng, style, tonic, mode)
        for stem in STEMS:
            for note in phrase[stem]:
                start = note.start + first_bar * style.beats_per_bar
                start += swing * (note.start % 0.5 == 0.25) + rng.normal(0, jitter_beats)
                velocity = note.velocity * rng.uniform(0.85, 1.1)
                notes[stem].append(note._replace(start=max(start, 0), velocity=velocity))
    choices = (_BASS_PROGRAMS, _CHORD_PROGRAMS, _CHORD_PROGRAMS, _PAD_PROGRAMS, _MELODY_PROGRAMS)
    programs = {channel: _choose(rng, options) for channel, options in enumerate(choices)}
    programs[9] = _choose(rng, (0, 0, 8, 16, 24, 25, 25, 32, 40))
    return Piece(bpm, style.beats_per_bar, tonic, mode, programs, notes)


def render_midi(midi: mido.MidiFile, soundfont: Path) -> np.ndarray:
    """Render `midi` to mono int16 samples at `RATE`."""
    with tempfile.TemporaryDirectory() as directory:
        midi.save(source := Path(directory, "music.mid"))
        output = Path(directory, "music.raw")
        options = f"-niq -g 0.4 -r {RATE} -C 0 -T raw -O s16 -F".split()
        subprocess.run(
            ["fluidsynth", *options, output, soundfont, source], check=True, capture_output=True
        )
        return np.fromfile(output, np.int16).reshape(-1, 2).mean(axis=1).astype(np.int16)


def render_stems(pieces: list[Piece], soundfont: Path) -> list[np.ndarray]:
    """Render each piece to int16 stems of shape (len(STEMS), sample_count), with a 1 s tail."""
    events, slices, offset = [], [], 0
    for piece in pieces:
        seconds = BAR_COUNT * piece.bar_seconds
        for stem in STEMS:
            for channel, program in piece.programs.items():
                message = mido.Message("program_change", channel=channel, program=program)
                events.append((offset, message))
            for channel, pitch, start, length, level in piece.notes[stem]:
                velocity = int(np.clip(110 * level, 1, 127))
                on = mido.Message("note_on", channel=channel, note=int(pitch), velocity=velocity)
                events.append((offset + start * 60 / piece.bpm, on))
                off_seconds = offset + min((start + 0.97 * length) * 60 / piece.bpm, seconds + 0.5)
                events.append((off_seconds, on.copy(velocity=0)))
            slices.append((offset * RATE, round((seconds + 1) * RATE)))
            offset += int(seconds + _GAP_SECONDS + 1)
    events.append((offset, mido.Message("note_off")))
    events.sort(key=lambda event: event[0])
    # At the default 120 BPM, 500 ticks a beat are 1,000 a second.
    deltas = np.diff([round(1000 * seconds) for seconds, _ in events], prepend=0)
    for (_, message), delta in zip(events, deltas, strict=True):
        message.time = int(delta)
    track = mido.MidiTrack(message for _, message in events)
    samples = render_midi(mido.MidiFile(ticks_per_beat=500, tracks=[track]), soundfont)
    stems = [samples[first : first + count] for first, count in slices]
    return [np.stack(stems[i : i + len(STEMS)]) for i in range(0, len(stems), len(STEMS))]


def iter_pieces(count: int, soundfont: Path, cache: Path) -> Iterator[tuple[Piece, np.ndarray]]:
    """The first `count` pieces with their stems, which are rendered once into `cache`."""
    cache.mkdir(parents=True, exist_ok=True)
    for first in range(0, count, 10):
        pieces = {seed: compose_piece(seed) for seed in range(first, first + 10)}
        if not (cache / f"{first + 9}.npy").exists():
            rendered = render_stems(list(pieces.values()), soundfont)
            for seed, stems in zip(pieces, rendered, strict=True):
                np.save(cache / f"{seed}.npy", stems)
        for seed, piece in pieces.items():
            yield piece, np.load(cache / f"{seed}.npy")
