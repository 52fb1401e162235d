"""Path normalization."""

import os
import unicodedata
from pathlib import Path

type StrPath = str | os.PathLike[str]


def make_absolute(path: StrPath) -> Path:
    """Return `path` as an absolute path, with `~` expanded and symbolic links unresolved."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


def normalize_path_key(path: object) -> str:
    """Return a key that is equal for paths that differ only in case or Unicode normalization."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def is_same_file(first: StrPath, second: StrPath) -> bool:
    """Return whether both paths exist and name one file, through any link or letter case."""
    try:
        return make_absolute(first).samefile(make_absolute(second))
    except OSError, ValueError:
        return False
