"""Record the files that Earmark wrote, so that it repeats no work and replaces no user's file.

An output directory holds its own registry, an SQLite file that moves with it. Other files are
recorded in the user's state directory. A record applies only while the file's bytes are unchanged.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import platformdirs

from earmark.errors import EarmarkError
from earmark.fileio.atomic_write import Output, make_temp_path, open_temp_file, remove_temp_file
from earmark.fileio.directory_walk import is_audio_name
from earmark.fileio.hashing import hash_file
from earmark.fileio.paths import StrPath, is_same_file, make_absolute, normalize_path_key

REGISTRY_FILE_NAME = ".earmark-ledger"
# `key` is `name` normalized for case and Unicode form, as some file systems normalize it.
# `fingerprint` and `recipe` are the stored names of `source_signature` and `settings_hash`.
_SCHEMA = """CREATE TABLE IF NOT EXISTS written (
    key BLOB, name BLOB, digest TEXT, size INTEGER, modified INTEGER,
    owner TEXT, fingerprint TEXT, recipe TEXT, result TEXT, PRIMARY KEY (key, name, digest))"""
_INSERT = """REPLACE INTO written VALUES (
    :key, :name, :digest, :size, :modified, :owner, :source_signature, :settings_hash, :result)"""
_BUSY_TIMEOUT_SECONDS = 60


@dataclass(frozen=True, slots=True)
class OutputRecord:
    """What a file was made from. All fields are ASCII."""

    #: The song for which the file's name is reserved.
    owner: str = ""
    source_signature: str = ""
    settings_hash: str = ""
    #: The summary, as JSON.
    result: str = ""


class OutputRegistry:
    """The records of output files, in whichever registry file holds each. Close it after use."""

    def __init__(self) -> None:
        # None stands for the registry in the user's state directory.
        self._registry_directories: dict[str, str | None] = {}
        self._connections: dict[str | None, sqlite3.Connection] = {}

    def register_directory(self, directory: Path) -> None:
        """Create `directory`, with a registry for the files under it.

        A subdirectory of an earlier output directory keeps using that directory's registry.
        """
        directory.mkdir(parents=True, exist_ok=True)
        query = "SELECT 1 FROM written WHERE instr(key, CAST(:key || '/' AS BLOB)) = 1 LIMIT 1"
        if self._find_registry(str(directory)) is None or not self._execute(directory, query):
            (directory / REGISTRY_FILE_NAME).open("ab").close()
            self._registry_directories.clear()

    def is_output(self, path: Path) -> bool:
        """Return whether `path` was made from a song. In an output directory, it may be edited."""
        query = "SELECT 1 FROM written WHERE key = :key AND name = :name AND owner != ''"
        if not self._execute(path, query):
            return False
        is_in_output_directory = self._find_registry(str(path.parent)) is not None
        return is_in_output_directory or self.get_record(path) is not None

    def get_records(self, path: Path) -> list[tuple[Path, OutputRecord]]:
        """Return the latest record for each case variant of `path`, whatever is there now."""
        directory = self._find_registry(str(path.parent)) or ""
        rows = self._select_rows(path)
        records = {Path(directory, os.fsdecode(row[0])): OutputRecord(*row[4:]) for row in rows}
        return list(records.items())

    def get_record(self, path: Path) -> OutputRecord | None:
        """Return the record of the file at `path`, if it is unchanged since Earmark wrote it."""
        with suppress(OSError):
            status = path.stat()
            # The file may be older than its directory's registry.
            rows = self._select_rows(path) or self._select_rows(path, use_user_registry=True)
            for _, digest, size, modified, *fields in reversed(rows):
                if size == status.st_size and (
                    modified == status.st_mtime_ns or digest == hash_file(path).hex()
                ):
                    return OutputRecord(*fields)
        return None

    def check_overwrite(self, path: Path, *, force: bool) -> None:
        """Raise `EarmarkError` unless `path` is unused, empty or Earmark's, or `force` is set."""
        if not os.path.lexists(path):
            return
        if path.exists() and not path.is_file():
            raise EarmarkError(f"{path} is a directory or a device, not a file")
        if not (force or self.get_record(path) or (path.exists() and path.stat().st_size == 0)):
            raise EarmarkError(
                f"{path} exists and is not as Earmark wrote it; use --force to replace it"
            )

    def publish_file(self, temp_path: Path, path: Path, record: OutputRecord) -> None:
        """Rename the finished file at `temp_path` to `path`, and record it.

        The new record is inserted first and the old one deleted last, so whichever file a crash
        leaves at `path` has a record.
        """
        status, digest = temp_path.stat(), hash_file(temp_path).hex()
        values = {"digest": digest, "size": status.st_size, "modified": status.st_mtime_ns}
        self._execute(path, _INSERT, **values, **asdict(record))
        temp_path.replace(path)
        statement = "DELETE FROM written WHERE key = :key AND name = :name AND digest != :digest"
        self._execute(path, statement, digest=digest)

    def set_owner(self, path: Path, owner: str) -> None:
        """Reserve `path` for `owner`."""
        self._execute(path, "UPDATE written SET owner = :owner WHERE key = :key", owner=owner)

    def close(self) -> None:
        """Close the registry files."""
        for connection in self._connections.values():
            connection.close()

    def _select_rows(self, path: Path, *, use_user_registry: bool = False) -> list[Any]:
        columns = "name, digest, size, modified, owner, fingerprint, recipe, result"
        query = f"SELECT {columns} FROM written WHERE key = :key ORDER BY rowid"
        return self._execute(path, query, use_user_registry)

    def _execute(
        self, path: Path, statement: str, use_user_registry: bool = False, /, **values: object
    ) -> list[Any]:
        """Execute `statement` in the registry of `path`, which is bound to `:key` and `:name`."""
        directory = None if use_user_registry else self._find_registry(str(path.parent))
        name = str(path)[len(directory) :].lstrip(os.sep) if directory else str(path)
        name = name.replace(os.sep, "/")
        values |= {"key": os.fsencode(normalize_path_key(name)), "name": os.fsencode(name)}
        try:
            if directory not in self._connections:
                self._connections[directory] = _connect(directory)
            return self._connections[directory].execute(statement, values).fetchall()
        except sqlite3.Error as error:
            is_corrupt = not isinstance(error, sqlite3.OperationalError)
            raise EarmarkError(
                f"cannot use the output registry {_get_registry_path(directory)}: {error}"
                + ("; delete it, and use --force" if is_corrupt else "")
            ) from error

    def _find_registry(self, directory: str) -> str | None:
        """Return the nearest directory at or above `directory` that has a writable registry."""
        if directory not in self._registry_directories:
            parent = str(Path(directory).parent)
            found: str | None = directory
            if not os.access(_get_registry_path(directory), os.W_OK):
                found = None if directory == parent else self._find_registry(parent)
            self._registry_directories[directory] = found
        return self._registry_directories[directory]


@contextmanager
def open_output(
    output: Output, *, force: bool = False, inputs: Iterable[object] = ()
) -> Iterator[BinaryIO]:
    """Open `output` like `open_atomic`, and record it.

    A file that Earmark did not write is replaced only with `force`, and one of `inputs` never.
    """
    if not isinstance(output, str | os.PathLike):
        yield output
        return
    path = make_absolute(output)
    check_output_is_not_input(path, inputs)
    temp_path = make_temp_path(path)
    with closing(OutputRegistry()) as registry:
        registry.check_overwrite(path, force=force)
        with open_temp_file(temp_path, path) as file:
            yield file
        try:
            registry.publish_file(temp_path, path, OutputRecord())
        finally:
            remove_temp_file(temp_path)


def open_report(
    output: Output, *, force: bool = False, inputs: Iterable[object] = ()
) -> AbstractContextManager[BinaryIO]:
    """Like `open_output` for a table, playlist or plot, which never replaces an audio file."""
    check_report_path(output, inputs)
    return open_output(output, force=force)


def check_report_path(output: Output | None, inputs: Iterable[object]) -> None:
    """Raise `EarmarkError` if `output` is one of `inputs`, or any existing audio file."""
    check_output_is_not_input(output, inputs)
    if isinstance(output, str | os.PathLike):
        path = make_absolute(output)
        if is_audio_name(path.name) and path.is_file():
            raise EarmarkError(f"{path} is an audio file, which is never overwritten by an export")


def check_output_is_not_input(output: Output | None, inputs: Iterable[object]) -> None:
    """Raise `EarmarkError` if `output` is a path in `inputs`, under any of its names."""
    if not isinstance(output, str | os.PathLike) or not make_absolute(output).exists():
        return
    paths: Iterator[StrPath] = (each for each in inputs if isinstance(each, str | os.PathLike))
    if any(is_same_file(output, path) for path in paths):
        raise EarmarkError(f"{make_absolute(output)} is a source, which is never overwritten")


def _get_registry_path(directory: str | None) -> Path:
    directory = directory or platformdirs.user_state_dir("earmark", appauthor=False)
    return Path(directory, REGISTRY_FILE_NAME)


def _connect(directory: str | None) -> sqlite3.Connection:
    path = _get_registry_path(directory)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    # A user without a writable home directory still gets outputs; only their records are lost.
    is_persistent = directory is not None or os.access(path.parent, os.W_OK)
    connection = sqlite3.connect(
        path if is_persistent else ":memory:", timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None
    )
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute(_SCHEMA)
    return connection
