"""Read label files and manifests as spreadsheets save them. Errors name the line and the cause.

The header is the first line that names the required columns, and it determines the delimiter.
Title lines above it, empty rows, other columns, letter case and extra spaces are ignored.
"""

import csv
import difflib
import io
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from earmark.errors import EarmarkError, format_os_error
from earmark.fileio.csv_writer import unescape_formula
from earmark.fileio.paths import make_absolute

MAX_MEGABYTES = 100
MAX_TITLE_LINES = 100

_DELIMITERS = ",;\t|"
# A file of one column has no delimiter, so a comma in it is part of a cell.
_NO_DELIMITER = "\x1f"
_UNIT_SUFFIX = re.compile(r"[ _]*[ _(\[](s|secs?|seconds)[)\]]?$")
_TIME = re.compile(
    r"(?:(?:(\d{1,3}):(?=[0-5]?\d:))?(\d{1,4}):(?=[0-5]\d(?!\d)))?"
    r"((?:\d{1,9}|(?=[.,]\d))(?:[.,]\d*)?(?:e[-+]?\d\d?)?)\s*s?",
    re.IGNORECASE,
)
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?!\d)")
_DECIMAL = re.compile(r"[\d:]*([.,])\d+")


class CsvError(EarmarkError):
    """A CSV file is invalid. The message names the file, the line and the cause."""


@dataclass(frozen=True, slots=True)
class CsvRow:
    """One row of a CSV file. Getting an empty or malformed cell raises `CsvError`."""

    table: Path
    line: int
    #: The non-empty cells, by column name.
    cells: Mapping[str, str]
    #: Which of `.` and `,` this file uses as its decimal mark.
    decimal_marks: str

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def get_text(self, column: str) -> str:
        """Return the cell without surrounding whitespace."""
        if column not in self.cells:
            raise self.make_error(f"the {column} is missing")
        return self.cells[column]

    def get_path(self, column: str = "path") -> Path:
        """Return the cell as an absolute path, resolved against the CSV file's directory.

        Path separators and Unicode normalization vary by system, so a variant that exists wins.
        """
        text = self.get_text(column)
        posix_text = text.replace("\\", "/")
        variants = [
            text,
            posix_text,
            *(unicodedata.normalize(f, posix_text) for f in ("NFC", "NFD")),
        ]
        paths = [
            make_absolute(self.table.parent / os.path.expanduser(variant))  # noqa: PTH111
            for variant in dict.fromkeys(variants)
        ]
        return paths[0] if len(paths) == 1 else next(filter(os.path.exists, paths), paths[0])

    def get_seconds(self, column: str) -> float:
        """Parse the cell as a time: `83.5`, `83,5`, `1:23.5` or `0:01:23.5`."""
        text = self.get_text(column)
        time = _TIME.fullmatch(text)
        if time is None:
            raise self.make_error(f"the {column} is {text!r}; write a time as 83.5 or 1:23.5")
        ambiguous = _AMBIGUOUS_NUMBER.match(text)
        if ambiguous and ambiguous[1] not in self.decimal_marks:
            raise self.make_error(
                f"the {column} is {text!r}, which may hold thousands or decimals; "
                "write every time with the same decimal mark, and without thousands separators"
            )
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in time.groups("0"))
        return round(3600 * hours + 60 * minutes + seconds, 9)

    def make_error(self, cause: str) -> CsvError:
        """Return an error that names this row."""
        return _make_error(self.table, self.line, cause)


def read_csv(
    path: str | os.PathLike[str], *, required: Sequence[str], optional: Sequence[str] = ()
) -> list[CsvRow]:
    """Read the rows, at least one, of a UTF-8 CSV file. Column names must be lower case."""
    csv_path, columns = make_absolute(path), [*required, *optional]
    lines = _read_lines(csv_path)
    header_line, delimiter, names = _find_header(csv_path, lines, required)
    _check_header(csv_path, header_line, names, columns)
    records = []
    for line_number, cells in _iter_records(csv_path, lines, header_line, delimiter):
        if any(cells[len(names) :]):
            cause = f"it has more cells than the header; put quotes around one with {delimiter!r}"
            raise _make_error(csv_path, line_number, cause)
        values = {n: cell for n, cell in zip(names, cells, strict=False) if cell and n in columns}
        is_repeated_header = len(values) > 1 and all(
            cell.casefold() == n for n, cell in values.items()
        )
        if any(cells) and not is_repeated_header:
            records.append((line_number, values))
    if not records:
        raise _make_error(csv_path, header_line, "there are no rows under the header")
    numbers = (_DECIMAL.fullmatch(cell) for _, cells in records for cell in cells.values())
    marks = {number[1] for number in numbers if number and not _AMBIGUOUS_NUMBER.match(number[0])}
    decimal_marks = "".join(marks) or ".,".replace(delimiter, "")
    return [CsvRow(csv_path, line_number, cells, decimal_marks) for line_number, cells in records]


def _read_lines(csv_path: Path) -> list[str]:
    try:
        with csv_path.open("rb") as file:
            content = file.read((MAX_MEGABYTES << 20) + 1)
        if len(content) > MAX_MEGABYTES << 20:
            raise CsvError(f"{csv_path}: the file exceeds the limit of {MAX_MEGABYTES} MB")
        return list(io.StringIO(content.decode("utf-8-sig"), newline=""))
    except OSError as error:
        raise CsvError(f"{csv_path}: {format_os_error(error)}") from error
    except UnicodeDecodeError as error:
        line_number = len(error.object[: error.start + 1].splitlines())
        raise _make_error(
            csv_path, line_number, 'this is not UTF-8 text; save the file as "CSV UTF-8"'
        ) from error


def _find_header(
    csv_path: Path, lines: Sequence[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """Return the header's line number, its delimiter and its column names."""
    best_match: tuple[int, Sequence[str]] = 1, required
    for line_number, text in enumerate(lines[: MAX_TITLE_LINES + 1], 1):
        for delimiter in _NO_DELIMITER + _DELIMITERS:
            with suppress(csv.Error):
                cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
                names = [
                    _UNIT_SUFFIX.sub("", cell[:100].casefold().strip("# \t")) for cell in cells
                ]
                missing = [column for column in required if column not in names]
                if not missing:
                    return line_number, delimiter, names
                best_match = min(
                    best_match, (line_number, missing), key=lambda match: len(match[1])
                )
    cause = (
        f"no column is named {' or '.join(best_match[1])}; the header needs {','.join(required)}"
    )
    raise _make_error(csv_path, best_match[0], cause)


def _check_header(
    csv_path: Path, line_number: int, names: Sequence[str], columns: Sequence[str]
) -> None:
    """Reject a duplicate column, and one that would be ignored because of a typo."""
    absent = [column for column in columns if column not in names]
    for name in names:
        if name in columns and names.count(name) > 1:
            raise _make_error(csv_path, line_number, f"two columns are named {name}")
        for intended in difflib.get_close_matches(re.split(r"[\W_]", name)[0], absent, 1, 0.8):
            cause = f"the column {name!r} looks like {intended}; name it so, or something else"
            raise _make_error(csv_path, line_number, cause)


def _iter_records(
    csv_path: Path, lines: Sequence[str], header_line: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the cells of each row under the header."""
    reader = csv.reader(
        lines[header_line:], delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line_number = header_line + 1
    try:
        for cells in reader:
            if any("\0" in cell for cell in cells):
                raise _make_error(
                    csv_path, line_number, "it holds a NUL character, which is not text"
                )
            yield line_number, [unescape_formula(cell.strip()) for cell in cells]
            line_number = header_line + reader.line_num + 1
    except csv.Error as error:
        raise _make_error(csv_path, line_number, f"check its quotation marks ({error})") from error


def _make_error(csv_path: Path, line_number: int, cause: str) -> CsvError:
    return CsvError(f"{csv_path}, line {line_number}: {cause}")
