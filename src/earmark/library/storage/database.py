"""The connection to a library's SQLite file, its transactions and its errors."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from earmark.errors import DamagedLibraryError, EarmarkError, format_os_error
lazy from earmark.library.storage.migrations import migrate

FILE_NAME = "earmark.sqlite"
#: While this file exists, the next scan repairs the database first.
DAMAGE_MARKER_NAME = "earmark.needs-repair"
FORMAT = 2
APPLICATION_ID = int.from_bytes(b"Earm")
LOCK_TIMEOUT_SECONDS = 120
#: Follows a column name in SQL, and takes one parameter from `encode_ids`.
IN_IDS = "IN (SELECT value FROM json_each(?))"

# SQLite handles no signal while it waits for a lock, so it waits this long at a time.
_LOCK_POLL_SECONDS = 0.1
_ERROR_MESSAGES = {
    "FULL": "cannot grow: its disk is full; finished work is kept, so free space and retry",
    "IOERR": "cannot be read or written; check its disk, which may be full",
    "READONLY": "is read-only",
    "CANTOPEN": "cannot be opened; check its permissions",
    "BUSY": "is locked by another program",
    "NOTADB": "is damaged, or is no Earmark library",
}


def encode_ids(ids: Iterable[int]) -> str:
    """Encode integers as the parameter of `IN_IDS`."""
    return json.dumps(list(ids))


class Database:
    """One connection to the library in `directory`, serialized between threads.

    It uses SQLite's rollback journal, which works on network and read-only drives, unlike a
    write-ahead log. A writer blocks readers, so transactions must be short.
    """

    def __init__(self, directory: Path, *, create: bool = True) -> None:
        self.directory, self.path = directory, directory / FILE_NAME
        self._lock = threading.RLock()
        _check_directory(directory, create=create)
        with self._translate_errors():
            self.connection = _connect(self.path if create or self.path.exists() else ":memory:")
        try:
            self._upgrade_format()
            self.execute("PRAGMA foreign_keys = ON")
            self.execute("PRAGMA cache_size = -131072")  # KiB
        except BaseException:
            self.close()
            raise

    @property
    def is_read_only(self) -> bool:
        """Whether this user cannot write the file, or its journal beside it."""
        return self.path.exists() and not all(
            os.access(path, os.W_OK) for path in (self.path, self.directory)
        )

    def execute(self, sql: str, *parameters: object) -> list[Any]:
        """Execute one statement, and return all its rows."""
        deadline = None
        with self._lock:
            while True:
                try:
                    return self.connection.execute(sql, parameters).fetchall()
                except sqlite3.DatabaseError as error:
                    deadline = deadline or time.monotonic() + LOCK_TIMEOUT_SECONDS
                    if _get_error_code(error) != "BUSY" or time.monotonic() > deadline:
                        raise self._translate_error(error) from error
                except UnicodeDecodeError as error:  # a message that quotes a damaged schema
                    raise self.report_damage() from error

    def fetch_column(self, sql: str, *parameters: object) -> list[Any]:
        """Return the first value of each row."""
        return [row[0] for row in self.execute(sql, *parameters)]

    def fetch_value(self, sql: str, *parameters: object) -> Any:
        """Return the first value of the first row, or None if there is no row."""
        rows = self.execute(sql, *parameters)
        return rows[0][0] if rows else None

    def get_setting(self, name: str) -> Any:
        """Return a value of the table `settings`, or None."""
        return self.fetch_value("SELECT value FROM settings WHERE name = ?", name)

    def increment_setting(self, name: str) -> None:
        """Add 1 to a counter of the table `settings`."""
        self.execute("UPDATE settings SET value = value + 1 WHERE name = ?", name)

    @contextmanager
    def read_transaction(self) -> Iterator[None]:
        """Let several statements see one state of the library."""
        with self._run_transaction("BEGIN"):
            yield

    @contextmanager
    def write_transaction(self, *, invalidate_caches: bool = True) -> Iterator[None]:
        """Commit several changes atomically. User data need not `invalidate_caches` of search."""
        with self._run_transaction("BEGIN IMMEDIATE"):
            yield
            if invalidate_caches:
                self.increment_setting("revision")

    @contextmanager
    def lock_connection(self) -> Iterator[sqlite3.Connection]:
        """Give exclusive use of the connection, for the parts of its API that are not SQL."""
        with self._lock, self._translate_errors():
            yield self.connection

    def report_damage(self) -> DamagedLibraryError:
        """Schedule a repair for the next scan, and return the error to raise."""
        with suppress(OSError):
            (self.directory / DAMAGE_MARKER_NAME).touch()
        return DamagedLibraryError(
            f"the library {self.directory} is damaged; `earmark index` repairs what can be "
            "recomputed, or restore a backup"
        )

    def close(self) -> None:
        """Close the connection."""
        with self._lock:
            self.connection.close()

    @contextmanager
    def _run_transaction(self, begin_statement: str) -> Iterator[None]:
        with self.lock_connection() as connection:
            if connection.in_transaction:
                yield
                return
            try:
                self.execute(begin_statement)
                yield
                self.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")

    def _upgrade_format(self) -> None:
        if self._read_format() == FORMAT:
            return
        if self.is_read_only:
            # An empty name is a temporary database, which SQLite deletes when it is closed.
            with self.lock_connection() as original:
                original.backup(copy := _connect(""))
                original.close()
                self.connection = copy
        elif self._read_format() == 0:
            self.execute("PRAGMA page_size = 16384")
            self.execute("PRAGMA auto_vacuum = FULL")
        with self._run_transaction("BEGIN IMMEDIATE"):
            # Another process may have migrated it while this one waited for the lock.
            migrate(self, self._read_format())
            self.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            self.execute(f"PRAGMA user_version = {FORMAT}")

    def _read_format(self) -> int:
        """Return the format of the file, or 0 if it is empty."""
        with self.read_transaction():
            application_id = self.fetch_value("PRAGMA application_id")
            stored_format: int = self.fetch_value("PRAGMA user_version")
            if not application_id and not self.fetch_value("SELECT count(*) FROM sqlite_master"):
                return 0
        if application_id != APPLICATION_ID:
            raise EarmarkError(f"{self.directory} is no Earmark library")
        if stored_format > FORMAT:
            raise EarmarkError(
                f"the library {self.directory} has format {stored_format}, and this Earmark reads "
                f"up to format {FORMAT}; upgrade Earmark"
            )
        return stored_format

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise self._translate_error(error) from error

    def _translate_error(self, error: sqlite3.DatabaseError) -> EarmarkError:
        code = _get_error_code(error)
        # The sqlite3 module raises an OperationalError without a code for text that is not UTF-8.
        if code == "CORRUPT" or (code is None and isinstance(error, sqlite3.OperationalError)):
            return self.report_damage()
        message = _ERROR_MESSAGES.get(code or "", f"failed: {error}")
        return EarmarkError(f"the library {self.directory} {message}")


def _connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(
        path, timeout=_LOCK_POLL_SECONDS, autocommit=True, check_same_thread=False
    )


def _get_error_code(error: sqlite3.DatabaseError) -> str | None:
    """Return the primary result code: "IOERR" for SQLITE_IOERR_WRITE."""
    name: str | None = getattr(error, "sqlite_errorname", None)
    return name and name.split("_")[1]


def _check_directory(directory: Path, *, create: bool) -> None:
    """Refuse a directory that holds other files and no library."""
    if directory.exists() and not directory.is_dir():
        raise EarmarkError(f"{directory} is a file; a library is a directory")
    try:
        names = {entry.name for entry in directory.iterdir()} if directory.exists() else set()
        if FILE_NAME not in names and names - {".DS_Store", "lost+found", DAMAGE_MARKER_NAME}:
            raise EarmarkError(
                f"{directory} is no Earmark library, and holds other files; "
                "name a new or empty directory"
            )
        if create:
            directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EarmarkError(
            f"cannot store a library in {directory}: {format_os_error(error)}"
        ) from error
