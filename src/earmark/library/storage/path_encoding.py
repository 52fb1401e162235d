"""Paths as a library stores them: the file system's bytes, with a separator after a directory.

Scans handle millions of paths, so inside the library they are strings, not `Path` objects.
"""

import os
from collections.abc import Iterator

#: An SQL condition on a column `path`, whose parameters are those of `get_directory_range`.
PATH_IN_RANGE = "path >= ? AND path < ?"


def encode_directory(directory: str) -> bytes:
    """Return the stored form of a directory's path."""
    return os.fsencode(os.path.join(directory, ""))


def decode_directory(encoded: bytes) -> str:
    """Invert `encode_directory`."""
    return os.path.dirname(os.fsdecode(encoded))


def get_directory_range(directory: str) -> tuple[bytes, bytes]:
    """Return the half-open range of the stored paths of `directory` and its descendants."""
    encoded = encode_directory(directory)
    return encoded, encoded[:-1] + bytes([encoded[-1] + 1])


def encode_path(path: str) -> tuple[bytes, bytes]:
    """Return the stored directory and name of a file."""
    directory, name = os.path.split(path)
    return encode_directory(directory), os.fsencode(name)


def decode_path(directory: bytes, name: bytes) -> str:
    """Invert `encode_path`."""
    return os.fsdecode(directory + name)


def iter_ancestors(path: str) -> Iterator[str]:
    """Yield `path`, its parent, and so on up to the root."""
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)
