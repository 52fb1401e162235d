"""Record the source of each hit that Earmark copied or cut into a directory.

Exported hits often land inside an indexed directory, where they would duplicate the hits of every
later search. The record lets a scan tell them from the user's own files.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from earmark.fileio.atomic_write import open_atomic

PROVENANCE_FILE_NAME = ".earmark-picks"


def record_export_sources(directory: Path, sources: Mapping[str, Path]) -> None:
    """Record `sources`, which maps the names of files in `directory` to their source paths."""
    record = _read_record(directory)
    for name, source in sources.items():
        record[_make_key(name, (directory / name).stat())] = str(source)
    with open_atomic(directory / PROVENANCE_FILE_NAME) as file:
        file.write(json.dumps(record).encode())


def read_export_sources(directory: str, files: Mapping[str, os.stat_result]) -> dict[str, str]:
    """Return the source of each of `files` that was exported, and not edited or renamed since."""
    if not (record := _read_record(directory)):
        return {}
    keys = {name: _make_key(name, status) for name, status in files.items()}
    return {name: record[key] for name, key in keys.items() if key in record}


def _make_key(name: str, status: os.stat_result) -> str:
    return f"{name}/{status.st_size}/{status.st_mtime_ns}"


def _read_record(directory: str | Path) -> dict[str, str]:
    path = os.path.join(directory, PROVENANCE_FILE_NAME)
    if not os.path.isfile(path):
        return {}
    try:
        return {key: str(source) for key, source in json.loads(Path(path).read_bytes()).items()}
    except OSError, ValueError, AttributeError:  # without it, exported hits are merely indexed
        return {}
