"""The content hash of a file."""

import hashlib
from pathlib import Path

import xxhash

from earmark.fileio.paths import StrPath


def hash_file(*paths: StrPath) -> bytes:
    """Return the 16-byte XXH3-128 digest of a file's contents, or of several files' in sequence.

    Libraries and output registries store it, so the algorithm cannot change without a migration.
    """
    digest = xxhash.xxh3_128()
    for path in paths:
        with Path(path).open("rb", buffering=0) as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.digest()
