"""Names of notes and keys. Pitch class 0 is C, and MIDI note 69 is A4 at 440 Hz."""

import math
import re
from typing import NamedTuple

_SHARP_NAMES = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")
# Each key is spelled with the signature that has the fewest accidentals.
_MAJOR_NAMES = ("C", "Db", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
_MINOR_NAMES = ("C", "C#", "D", "Eb", "E", "F", "F#", "G", "G#", "A", "Bb", "B")
_ACCIDENTALS = {"": 0, "#": 1, "♯": 1, "sharp": 1, "b": -1, "♭": -1, "flat": -1}
_PITCH_CLASS = r"([a-g])(?:[ -](?=sharp|flat))?(sharp|flat|[#♯b♭]|)"
_NOTE = re.compile(rf"{_PITCH_CLASS}(-1|\d|)", re.IGNORECASE | re.ASCII)
_KEY = re.compile(rf"{_PITCH_CLASS}[ _:-]*(major|maj|minor|min|m|)", re.IGNORECASE | re.ASCII)
# Camelot codes end in A or B, and Open Key codes in m or d, for minor and major.
_KEY_CODE = re.compile(r"0?([1-9]|1[0-2])([abmd])", re.IGNORECASE | re.ASCII)


class Key(NamedTuple):
    """A major or minor key."""

    tonic: int
    is_minor: bool

    @property
    def name(self) -> str:
        """The canonical name, such as "F# minor"."""
        if self.is_minor:
            return f"{_MINOR_NAMES[self.tonic]} minor"
        return f"{_MAJOR_NAMES[self.tonic]} major"

    def count_fifths_to(self, other: Key) -> int:
        """The distance between the two key signatures on the circle of fifths, from 0 to 6."""
        semitones = self.tonic - other.tonic + 3 * (self.is_minor - other.is_minor)
        return min(7 * semitones % 12, -7 * semitones % 12)

    def list_compatible_keys(self) -> list[Key]:
        """This key, its relative and the keys a fifth away: its neighbours on the Camelot wheel."""
        relative = Key((self.tonic + (3 if self.is_minor else -3)) % 12, not self.is_minor)
        return [relative, *(Key((self.tonic + step) % 12, self.is_minor) for step in (0, 5, 7))]


def parse_key(text: str) -> Key | None:
    """Parse a key such as "F# minor", "Gbm", "A", "11A" (Camelot) or "4m" (Open Key)."""
    if match := _KEY_CODE.fullmatch(text.strip()):
        letter = match[2].lower()
        fifth_count, is_minor = int(match[1]) - (8 if letter in "ab" else 1), letter in "am"
        return Key((7 * fifth_count + 9 * is_minor) % 12, is_minor)
    if match := _KEY.fullmatch(text.strip()):
        is_minor = match[3] == "m" or match[3].lower().startswith("min")
        return Key(_count_semitones(match) % 12, is_minor)
    return None


def parse_note(text: str) -> list[int]:
    """The MIDI notes that `text` names: one for "C#4", every octave for "C#", none if invalid."""
    if not (match := _NOTE.fullmatch(text.strip())):
        return []
    if match[3]:
        return [_count_semitones(match) + 12 * (int(match[3]) + 1)]
    return list(range(_count_semitones(match) % 12, 128, 12))


def _count_semitones(match: re.Match[str]) -> int:
    return _SHARP_NAMES.index(match[1].upper()) + _ACCIDENTALS[match[2].lower()]


def format_note(midi_note: int) -> str:
    """The scientific pitch notation of `midi_note`, such as "C#4"."""
    return f"{_SHARP_NAMES[midi_note % 12]}{midi_note // 12 - 1}"


def convert_hz_to_midi(hz: float) -> float:
    """The fractional MIDI note of a frequency."""
    return 69 + 12 * math.log2(hz / 440)
