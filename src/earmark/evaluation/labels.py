"""Label files: `path,label,group` for clips, `path,start,end[,label]` for choruses and sections."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from earmark.fileio.csv_reader import CsvRow, read_csv
from earmark.structure.base import Section
from earmark.time_span import Span

# Each section label, with a pattern for the names that public data sets use for it.
_SECTION_LABEL_PATTERNS = {
    "intro": r"(pre.?)?intro|fade.?in",
    "verse": r"verse",
    "pre-chorus": r"pre.?chorus",
    "chorus": r"chorus",
    "bridge": r"bridge",
    "instrumental": r"inst|solo|interlude|trans|pre.?verse",
    "outro": r"outro|coda|ending|fade.?out",
    "silence": r"silence",
}


def read_labels(path: str | os.PathLike[str]) -> tuple[list[Path], list[str], list[str | None]]:
    """Read a CSV file with the columns `path`, `label` and, optionally, `group`.

    Parameters
    ----------
    path : str or path
        The CSV file. Relative paths in it are resolved against its directory.

    Returns
    -------
    paths : list of Path
    labels : list of str
    groups : list of str or None
        One entry for each row, in the file's order. A row without a group has None.
    """
    rows = read_csv(path, required=["path", "label"], optional=["group"])
    rows_by_path: dict[Path, CsvRow] = {}
    for row in rows:
        if (first := rows_by_path.setdefault(row.get_path(), row)) is not row:
            raise row.make_error(f"duplicate path, also on line {first.line}; a clip has one label")
    labels = _read_categories(rows, "label")
    groups = iter(_read_categories([row for row in rows if "group" in row], "group"))
    return list(rows_by_path), labels, [next(groups) if "group" in row else None for row in rows]


def read_choruses(path: str | os.PathLike[str]) -> dict[Path, list[Span]]:
    """Read a CSV file of `path,start,end` as each song's choruses, in the order of the rows."""
    songs: dict[Path, list[Span]] = {}
    for row in read_csv(path, required=["path", "start", "end"]):
        songs.setdefault(row.get_path(), []).append(Span(*_read_time_range(row)))
    return songs


def read_sections(path: str | os.PathLike[str]) -> dict[Path, list[Section]]:
    """Read a CSV file of `path,start,end,label` as each song's sections, with normalized labels.

    Rows of zero length, which data sets use as markers, are skipped.
    """
    songs: dict[Path, list[Section]] = {}
    for row in read_csv(path, required=["path", "start", "end", "label"]):
        if row.get_seconds("start") != row.get_seconds("end"):
            label = normalize_section_label(row.get_text("label"))
            songs.setdefault(row.get_path(), []).append(Section(*_read_time_range(row), label))
    return songs


def normalize_section_label(label: str) -> str:
    """Map a name such as "Verse 2" or "solo" to its section label; return others unchanged."""
    patterns = _SECTION_LABEL_PATTERNS.items()
    return next((name for name, pattern in patterns if re.match(pattern, label, re.I)), label)


def _read_time_range(row: CsvRow) -> tuple[float, float]:
    start, end = row.get_seconds("start"), row.get_seconds("end")
    if end <= start:
        raise row.make_error(
            f"invalid time range: start={start:g}, end={end:g}; expected start < end"
        )
    return start, end


def _read_categories(rows: Sequence[CsvRow], column: str) -> list[str]:
    """Return the normalized values of `column`. Values that differ only in case are ambiguous."""
    values = [" ".join(unicodedata.normalize("NFKC", row.get_text(column)).split()) for row in rows]
    first_seen: dict[str, tuple[str, int]] = {}
    for row, value in zip(rows, values, strict=True):
        first, line = first_seen.setdefault(value.casefold().rstrip("."), (value, row.line))
        if first != value:
            raise row.make_error(
                f"{column}={value!r} differs from {first!r} on line {line} only in letter case or "
                "a final full stop; make them equal or clearly different"
            )
    return values
