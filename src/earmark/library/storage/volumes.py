"""Distinguish a deleted file from one whose drive is not connected."""

import os
from collections.abc import Iterable
from typing import Literal

from earmark.library.storage.database import Database
from earmark.library.storage.path_encoding import (
    PATH_IN_RANGE,
    decode_directory,
    encode_directory,
    get_directory_range,
    iter_ancestors,
)

#: An outermost indexed directory, the parent of a file that was indexed alone, or a mount point.
type RootKind = Literal["indexed", "parent", "mount"]


class VolumeTracker:
    """A library's volume roots, and which of them are offline. Each is probed once.

    A root is offline while it is missing or empty. So is a dangling symbolic link.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        rows = database.execute("SELECT path, kind, is_complete FROM volume_roots")
        if not all(isinstance(path, bytes) for path, _, _ in rows):
            raise database.report_damage()
        self._roots = {(decode_directory(path), kind) for path, kind, _ in rows}
        self._root_paths = {path for path, _ in self._roots}
        self._offline_cache: dict[str, bool] = {}
        #: The roots whose last scan was interrupted, or is still running.
        self.incomplete_roots = {
            decode_directory(path) for path, _, is_complete in rows if not is_complete
        }

    def get_roots(self, kind: RootKind) -> list[str]:
        """Return the roots of one kind, sorted."""
        return sorted(path for path, root_kind in self._roots if root_kind == kind)

    def find_indexed_root(self, directory: str) -> str | None:
        """Return the outermost indexed directory that contains `directory`, if there is one."""
        roots = [path for path in iter_ancestors(directory) if (path, "indexed") in self._roots]
        return roots[-1] if roots else None

    def find_offline_root(self, path: str) -> str | None:
        """Return the outermost root or link above `path` that is offline, if there is one."""
        return next(filter(self._is_offline, reversed([*iter_ancestors(path)])), None)

    def is_deleted(self, path: str) -> bool:
        """Return whether a file is missing although its volume is online."""
        return is_missing(path) and self.find_offline_root(path) is None

    def add_root(self, kind: RootKind, directory: str) -> bool:
        """Store a root unless one covers it. Return whether it replaced roots inside it."""
        if (directory, kind) in self._roots or (
            kind != "mount" and self.find_indexed_root(directory)
        ):
            return False
        self._roots.add((directory, kind))
        with self._database.write_transaction():
            replaced = kind == "indexed" and self._database.execute(
                f"DELETE FROM volume_roots WHERE {PATH_IN_RANGE} AND kind != 'mount' RETURNING 1",
                *get_directory_range(directory),
            )
            self._database.execute(
                "INSERT OR IGNORE INTO volume_roots (path, kind) VALUES (?, ?)",
                *(encode_directory(directory), kind),
            )
        return bool(replaced)

    def set_complete(self, roots: Iterable[str], *, is_complete: bool) -> None:
        """Record that a scan of indexed directories has ended, or has begun."""
        for root in roots:
            if (root in self.incomplete_roots) == is_complete:
                self.incomplete_roots ^= {root}
                self._database.execute(
                    "UPDATE volume_roots SET is_complete = ? WHERE path = ? AND kind = 'indexed'",
                    *(is_complete, encode_directory(root)),
                )

    def _is_offline(self, path: str) -> bool:
        if path not in self._offline_cache:
            is_dangling = os.path.islink(path) and is_missing(path)
            is_empty = path in self._root_paths and _is_empty_directory(path)
            self._offline_cache[path] = is_dangling or is_empty
        return self._offline_cache[path]


def delete_volume_roots(database: Database, directory: str) -> None:
    """Delete the roots at and under `directory`."""
    sql = f"DELETE FROM volume_roots WHERE {PATH_IN_RANGE}"
    database.execute(sql, *get_directory_range(directory))


def is_missing(path: str) -> bool:
    """Return whether nothing is at `path`. A file that cannot be reached may still exist."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _is_empty_directory(directory: str) -> bool:
    try:
        with os.scandir(directory) as entries:
            return all(entry.name.startswith(".") and entry.is_file() for entry in entries)
    except OSError:
        return True
