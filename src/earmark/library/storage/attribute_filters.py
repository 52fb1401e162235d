"""Parse the values of the attribute filters, and turn them into SQL."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from earmark.attributes.record import KINDS
from earmark.errors import UsageError
from earmark.music_theory import format_note, parse_key, parse_note

if TYPE_CHECKING:
    from earmark.library.storage.filters import FileFilter

#: The value of `bpm`, `key` or `note` that stands for the query's own.
SAME = "same"
#: A single tempo matches within this many BPM.
BPM_TOLERANCE = 0.5

_BPM_RANGE = re.compile(r"([0-9]+(?:\.[0-9]+)?)(?:\s*(?:-|\.\.)\s*([0-9]+(?:\.[0-9]+)?))?")

type Condition = tuple[str, Sequence[object]]


def normalize_bpm(bpm: object) -> str | None:
    """Return a number or a (minimum, maximum) pair as the text that the command line takes."""
    if isinstance(bpm, tuple | list):
        return "-".join(map(str, bpm))
    return None if bpm is None else str(bpm).strip()


def build_attribute_conditions(file_filter: FileFilter) -> list[Condition]:
    """Return conditions on the table `files`. Raises `UsageError` for an invalid value."""
    tables = {
        "file_attributes WHERE file_id = files.id": _iter_musical_conditions(file_filter),
        "attributes WHERE content_id = files.content_id": _iter_format_conditions(file_filter),
    }
    conditions: list[Condition] = []
    for table, iterator in tables.items():
        if parts := list(iterator):
            predicate = " AND ".join(sql for sql, _ in parts)
            parameters = [*values for _, values in parts]
            conditions.append((f"(SELECT 1 FROM {table} AND {predicate})", parameters))
    return conditions


def _iter_musical_conditions(file_filter: FileFilter) -> Iterator[Condition]:
    if file_filter.kind is not None:
        kinds = [kind.lower() for kind in _split_values(file_filter.kind)]
        if not set(kinds) <= set(KINDS):
            raise UsageError(f"invalid kind={file_filter.kind!r}; choose from {', '.join(KINDS)}")
        yield _build_membership("kind", kinds)
    if file_filter.bpm is not None and file_filter.bpm != SAME:
        minimum, maximum = _parse_bpm_range(file_filter.bpm)
        factors = (1, 2, 0.5) if file_filter.bpm_octaves else (1,)
        sql = " OR ".join("bpm BETWEEN ? AND ?" for _ in factors)
        yield f"({sql})", [*(factor * minimum, factor * maximum) for factor in factors]
    if file_filter.key is not None and file_filter.key != SAME:
        keys = [key for key in map(parse_key, _split_values(file_filter.key)) if key]
        if len(keys) < len(_split_values(file_filter.key)):
            raise UsageError(
                f"invalid key={file_filter.key!r}; give a name such as 'A minor', F#m or Bb, "
                f"a Camelot code from 1A to 12B, or {SAME}"
            )
        if file_filter.compatible_keys:
            keys = [*key.list_compatible_keys() for key in keys]
        yield _build_membership("key", [key.name for key in keys])
    if file_filter.note is not None and file_filter.note != SAME:
        notes = [parse_note(text) for text in _split_values(file_filter.note)]
        if not all(notes):
            raise UsageError(
                f"invalid note={file_filter.note!r}; give a note such as C4 or F#2, "
                f"a pitch class such as Bb for any octave, or {SAME}"
            )
        yield _build_membership("root_note", [*map(format_note, each) for each in notes])


def _iter_format_conditions(file_filter: FileFilter) -> Iterator[Condition]:
    for name in ("sample_rate", "channels"):
        if (value := getattr(file_filter, name)) is not None:
            if not 0 < value < 2**31:
                raise UsageError(f"invalid {name}={value}; expected from 1 to {2**31 - 1}")
            yield f"{name} = ?", [value]
    if file_filter.min_loudness is not None or file_filter.max_loudness is not None:
        minimum = -math.inf if file_filter.min_loudness is None else file_filter.min_loudness
        maximum = math.inf if file_filter.max_loudness is None else file_filter.max_loudness
        if not minimum <= maximum:
            raise UsageError(
                f"invalid loudness: min_loudness={minimum:g}, max_loudness={maximum:g}; "
                "expected min_loudness <= max_loudness, in LUFS"
            )
        yield "loudness_lufs BETWEEN ? AND ?", [minimum, maximum]


def _parse_bpm_range(text: str) -> tuple[float, float]:
    if match := _BPM_RANGE.fullmatch(text):
        if match[2] is None:
            return float(match[1]) - BPM_TOLERANCE, float(match[1]) + BPM_TOLERANCE
        if float(match[1]) <= float(match[2]):
            return float(match[1]), float(match[2])
    raise UsageError(
        f"invalid bpm={text!r}; give a tempo such as 124, an ascending range such as 120-128, "
        f"or {SAME}"
    )


def _split_values(text: str) -> list[str]:
    return [value.strip() for value in text.split(",")]


def _build_membership(column: str, values: Sequence[str]) -> Condition:
    distinct_values = sorted(set(values))
    return f"{column} IN ({', '.join('?' * len(distinct_values))})", distinct_values
