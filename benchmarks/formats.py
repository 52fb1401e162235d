"""Check that every format test file is read completely, or skipped for the correct reason.

    python benchmarks/formats.py DATA

DATA/formats/expected.csv lists the expected results. The exit status is 1 if any file differs.
"""

import csv
import sys
import tempfile
from pathlib import Path

import earmark

DURATION_TOLERANCE_SECONDS = 0.1


def is_expected(row: dict[str, str], duration: float | None, skip_reason: str) -> bool:
    """Return whether a file's duration, or the reason for skipping it, agrees with its row."""
    match row["expect"]:
        case "read":
            error = abs((duration or 0) - float(row["seconds"]))
            return duration is not None and error < DURATION_TOLERANCE_SECONDS
        case "silent":
            return skip_reason.startswith("silent")
        case "no audio":
            return "audio" in skip_reason or "empty" in skip_reason
        case _:
            return duration is not None or (bool(skip_reason) and "internal" not in skip_reason)


def main() -> int:
    directory = Path(sys.argv[1]).resolve() / "formats"
    with (directory / "expected.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    with tempfile.TemporaryDirectory() as library_path, earmark.Library(library_path) as library:
        report = library.index(*(directory / row["path"] for row in rows))
        hits = library.search(name="*", top=len(rows))
    durations = {hit.path: hit.duration for hit in hits}
    skip_reasons = {skip.path: skip.reason for skip in report.skipped}
    failure_count = 0
    for row in rows:
        path = directory / row["path"]
        if not is_expected(row, durations.get(path), skip_reasons.get(path, "")):
            failure_count += 1
            actual = durations.get(path, skip_reasons.get(path))
            print(f"{row['path']}: expected {row['expect']} {row['seconds']}, got {actual}")
    print(f"{len(rows) - failure_count} of {len(rows)} files are as expected")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
