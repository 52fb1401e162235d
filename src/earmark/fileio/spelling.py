"""One file under several paths: links, and spellings on a case-insensitive drive."""

# ruff: noqa: PTH116, PTH118, PTH208 (a scan passes paths as strings, which is faster)

import os
from collections.abc import Hashable
from functools import cache

from earmark.fileio.paths import normalize_path_key


class SpellingResolver:
    """Spells paths as their directories list them. It caches listings, so keep it briefly."""

    def __init__(self) -> None:
        self._list_names = cache(_list_names)
        self._resolve_directory = cache(self.resolve_path)

    def resolve_path(self, path: str) -> str:
        """Return the absolute `path` with the stored case and Unicode form of each component."""
        directory, name = os.path.split(path)
        if not name:
            return path
        directory = self._resolve_directory(directory)
        path = os.path.join(directory, name)
        # Listing is slow, and needless where another case of the name does not resolve.
        if os.path.lexists(path) and (
            not name.isascii() or os.path.lexists(os.path.join(directory, name.swapcase()))
        ):
            names, names_by_key = self._list_names(directory)
            if name not in names:
                return os.path.join(directory, names_by_key.get(normalize_path_key(name), name))
        return path

    def get_file_identities(self, path: str) -> set[Hashable]:
        """Return keys of which two paths share one if they name the same file."""
        identities: set[Hashable] = {self.resolve_path(os.path.realpath(path))}
        try:
            status = os.stat(path)
        except OSError:
            return identities
        # Some network file systems have no inode numbers.
        return identities | {(status.st_dev, status.st_ino)} if status.st_ino else identities


def _list_names(directory: str) -> tuple[set[str], dict[str, str]]:
    try:
        names = os.listdir(directory)
    except OSError:
        names = []
    return set(names), {normalize_path_key(name): name for name in names}
