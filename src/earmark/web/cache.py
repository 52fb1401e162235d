"""An LRU cache of results computed from a file, which a change to the file invalidates."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, Concatenate

from earmark.fileio.file_status import FileStat


def cache_by_file_stat[**Options, Result](
    function: Callable[Concatenate[Path, Options], Result], *, max_size: int
) -> Callable[Concatenate[Path, Options], Result]:
    """Cache up to `max_size` results of `function`, by its arguments and the file's stat."""

    @lru_cache(max_size)
    def compute_result(_: FileStat | None, path: Path, *args: Any, **options: Any) -> Result:
        return function(path, *args, **options)

    def get_result(path: Path, /, *args: Any, **options: Any) -> Result:
        return compute_result(FileStat.from_path(str(path)), path, *args, **options)

    return get_result
