"""Write CSV files in which a spreadsheet evaluates no cell as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import BinaryIO

_FORMULA = re.compile(r"'*\s*[=+@-]")


def write_csv_rows(
    file: BinaryIO, header: Sequence[str], rows: Iterable[Sequence[object]], *, bom: bool = True
) -> None:
    """Write `header` and `rows` as UTF-8. Without the `bom`, Excel assumes a legacy encoding."""
    text = io.TextIOWrapper(file, "utf-8-sig" if bom else "utf-8", "backslashreplace", newline="")
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows([_escape_formula(value) for value in row] for row in rows)
    text.detach()


def _escape_formula(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `write_csv_rows` puts before text that looks like a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
