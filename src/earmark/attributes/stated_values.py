"""Combine the values that a file's author stated with those estimated from its audio.

A stated value replaces an estimate unless the audio clearly contradicts it. Editors write default
values into chunks and names hold accidental matches, so an ambiguous one needs the audio's support.
"""

import os
import re
from dataclasses import replace
from typing import Any, NamedTuple

from earmark.attributes.record import Attributes
from earmark.music_theory import Key, format_note, parse_key, parse_note

_MIN_BPM, _MAX_BPM = 30, 400
_MAX_LOOP_SECONDS, _MIN_TRACK_SECONDS = 120, 30
# Estimates mistake a tempo for these multiples of it, so they do not contradict it.
_METRICAL_RATIOS = (1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 1, 4 / 3, 3 / 2, 2, 3, 4)
_DEFAULT_CHUNK_NOTE = 60

_START, _END = r"(?<![^\W_])", r"(?![^\W_]|[#♯♭])"
_NUMBER = r"(?<![\d.,])(\d{2,3}(?:[.,]\d{1,3})?)(?!\d)"
_BPM_BEFORE_UNIT = re.compile(rf"{_NUMBER}[ _-]?bpm", re.IGNORECASE)
_BPM_AFTER_UNIT = re.compile(rf"bpm[ _=-]?{_NUMBER}", re.IGNORECASE)
_BARE_NUMBER = re.compile(rf"{_START}([6-9]\d|1\d\d|200){_END}")
_KEY_WITH_MODE = re.compile(
    rf"{_START}([a-g](?:[#♯b♭]|[ _-]?(?:sharp|flat))?)[ _-]?(?:(?:harmonic|melodic|natural)[ _-]?)?"
    rf"(major|minor|maj|min){_END}",
    re.IGNORECASE,
)
# "Am" is also a word, and "8A" may be a take.
_SHORT_KEY = re.compile(rf"{_START}([A-G][#♯b♭]?m|[a-g][#♯]m|(?:0?[1-9]|1[0-2])[AB]){_END}")
_NOTE = re.compile(rf"{_START}([A-Ga-g])([#♯b♭s]?)([0-9]){_END}")
_LOOP = re.compile(r"(?<![a-z])[Ll]oop(?![a-z])|(?<=[a-z])Loop(?![a-z])|(?<![A-Z])LOOP(?![A-Z])")
_ONE_SHOT = re.compile(r"one[ _-]?shot", re.IGNORECASE)


class StatedValues(NamedTuple):
    """The values that one source states."""

    #: "tag", "chunk" or "name".
    source: str
    kind: str | None = None
    bpm: float | None = None
    key: Key | None = None
    #: A fractional MIDI note.
    pitch: float | None = None
    #: The fields among `bpm`, `key` and `pitch` that need the audio's support.
    ambiguous_fields: frozenset[str] = frozenset()


def get_chunk_values(
    *, is_one_shot: bool | None, bpm: float | None, pitch: float | None
) -> StatedValues:
    """Wrap the values of the `acid`, `smpl` and similar chunks."""
    kind = None if is_one_shot is None else "one-shot" if is_one_shot else "loop"
    ambiguous_fields = frozenset(["pitch"] if pitch == _DEFAULT_CHUNK_NOTE else [])
    return StatedValues("chunk", kind, bpm, None, pitch, ambiguous_fields)


def parse_file_name(name: str) -> StatedValues:
    """Parse a file name such as "Bass_F#m_124bpm.wav"."""
    stem, ambiguous_fields = name.rpartition(".")[0] or name, set()
    bpm = key = pitch = None
    if match := _BPM_BEFORE_UNIT.search(stem) or _BPM_AFTER_UNIT.search(stem):
        bpm = float(match[1].replace(",", "."))
    elif numbers := _BARE_NUMBER.findall(stem):
        bpm = float(numbers[-1])
        ambiguous_fields.add("bpm")
    if match := _KEY_WITH_MODE.search(stem):
        key = parse_key(f"{match[1].replace('_', ' ')} {match[2]}")
    elif match := _SHORT_KEY.search(stem):
        key = parse_key(match[1])
        is_code, is_word = match[1][0].isdigit(), len(match[1]) == 2
        has_context = "bpm" in stem.lower() or f"_{match[1]}" in stem
        if is_code or (is_word and not has_context):
            ambiguous_fields.add("key")
    if notes := _NOTE.findall(stem):
        letter, accidental, octave = notes[-1]
        [pitch] = parse_note(letter + accidental.replace("s", "#") + octave)
        if accidental not in ("#", "♯", "♭"):  # "B2" may be a take
            ambiguous_fields.add("pitch")
    kind = "one-shot" if _ONE_SHOT.search(stem) else "loop" if _LOOP.search(stem) else None
    return StatedValues("name", kind, bpm, key, pitch, frozenset(ambiguous_fields))


def apply_stated_values(attributes: Attributes, stated: StatedValues) -> Attributes:
    """Return `attributes` with the plausible values of `stated`.

    A value from an earlier call is kept, so apply the most reliable source first.
    """
    changes: dict[str, Any] = {}
    sources = dict(attributes.sources)

    def set_value(name: str, value: object) -> bool:
        if sources.get(name, "audio") != "audio":
            return False
        changes[name], sources[name] = value, stated.source
        return True

    bpm = stated.bpm if _is_bpm_plausible(attributes, stated) else None
    if bpm:
        set_value("bpm", bpm)
    if kind := _infer_kind(attributes, stated, bpm):
        set_value("kind", kind)
    if stated.key and _is_key_plausible(attributes, stated.key, "key" in stated.ambiguous_fields):
        set_value("key", stated.key.name)
    if stated.pitch and changes.get("kind", attributes.kind) == "one-shot":
        note, pitch = round(stated.pitch), _get_pitch(attributes)
        if pitch is None and "pitch" not in stated.ambiguous_fields:
            pitch = stated.pitch
        # Vendors disagree on whether middle C is C3 or C4, so the audio decides the octave too.
        if pitch and abs(pitch - note) < 0.75 and set_value("root_note", format_note(note)):
            changes["root_cents"] = round(100 * (pitch - note))
    return replace(attributes, **changes, sources=sources) if changes else attributes


def apply_file_name(attributes: Attributes, path: str | os.PathLike[str]) -> Attributes:
    """Return `attributes` with the plausible values that the last part of `path` states."""
    return apply_stated_values(attributes, parse_file_name(os.fspath(path).rpartition(os.sep)[2]))


def _get_pitch(attributes: Attributes) -> float | None:
    """The root note with its offset, as a fractional MIDI note."""
    if attributes.root_note is None:
        return None
    return parse_note(attributes.root_note)[0] + (attributes.root_cents or 0) / 100


def _is_whole_bars(duration: float, bpm: float) -> bool:
    beat_count = round(duration * bpm / 60)
    is_whole = abs(duration * bpm / 60 - beat_count) < 0.02
    return is_whole and beat_count > 0 and (beat_count % 4 == 0 or beat_count % 3 == 0)


def _is_bpm_plausible(attributes: Attributes, stated: StatedValues) -> bool:
    bpm, estimate = stated.bpm, attributes.bpm
    if bpm is None or not _MIN_BPM <= bpm <= _MAX_BPM:
        return False
    if "bpm" in stated.ambiguous_fields:
        return estimate is not None and any(abs(r * estimate / bpm - 1) < 0.01 for r in (0.5, 1, 2))
    if estimate is None:
        # An editor writes its project's tempo into the chunk of every file that it exports.
        is_incidental = stated.source == "chunk" and attributes.kind == "one-shot"
        return not is_incidental or _is_whole_bars(attributes.duration, bpm)
    return any(abs(ratio * estimate / bpm - 1) < 0.02 for ratio in _METRICAL_RATIOS)


def _infer_kind(attributes: Attributes, stated: StatedValues, bpm: float | None) -> str | None:
    """The kind that `stated` and its accepted `bpm` imply, if the audio allows it."""
    duration, kind = attributes.duration, attributes.kind
    if stated.kind == "one-shot":
        return "one-shot" if attributes.bpm is None and kind != "track" else None
    is_whole_bars = bpm is not None and _is_whole_bars(duration, bpm)
    if stated.kind == "loop" and duration <= _MAX_LOOP_SECONDS:
        is_incidental = stated.source == "chunk" and kind == "one-shot" and not is_whole_bars
        return None if is_incidental else "loop"
    if bpm and kind == "recording":
        is_loop = duration < _MIN_TRACK_SECONDS or (is_whole_bars and duration <= _MAX_LOOP_SECONDS)
        return "loop" if is_loop else "track"
    return None


def _is_key_plausible(attributes: Attributes, key: Key, is_ambiguous: bool) -> bool:
    if (estimate := parse_key(attributes.key or "")) is None:
        return not is_ambiguous
    # Estimates confuse keys that share a tonic or most of a scale.
    max_fifths = 1 if is_ambiguous else 3
    return key.tonic == estimate.tonic or key.count_fifths_to(estimate) <= max_fifths
