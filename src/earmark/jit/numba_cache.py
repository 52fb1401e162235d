"""A faster disk cache for Numba, which compiles once however many processes need a kernel.

This is the only user of Numba's private API, and is imported only for `KNOWN_NUMBA_VERSIONS`.
"""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
lazy from filelock import FileLock

# Compilations within this many seconds of each other share one log message.
_LOG_INTERVAL_SECONDS = 30


def enable_shared_cache(dispatcher: Any) -> None:
    """Give `dispatcher` a disk cache. Raises `RuntimeError` if no directory is writable."""
    shared_cache = dispatcher._cache = _SharedCache(dispatcher.py_func)
    load_or_compile = dispatcher.compile

    def compile_with_lock(signature: object) -> object:
        with global_compiler_lock, shared_cache.lock_stack:
            return load_or_compile(signature)

    dispatcher.compile = compile_with_lock


class _SharedCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        #: Holds the interprocess lock from a cache miss until the compilation ends.
        self.lock_stack = ExitStack()

    def load_overload(self, signature: object, context: Any) -> object:
        if (overload := self._try_load(signature, context)) is None:
            with suppress(OSError):
                self.lock_stack.enter_context(_get_compilation_lock())
            if (overload := self._try_load(signature, context)) is None:
                _log_compilation()
        return overload

    def save_overload(self, signature: object, result: object) -> None:
        with suppress(OSError):  # on a full disk, the next process compiles again
            super().save_overload(signature, result)

    def _try_load(self, signature: object, context: Any) -> object:
        # Numba's own `load_overload` first imports its whole compiler and SciPy, which would be
        # most of a command's start-up time.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # unpickling a corrupt file can raise anything
            with suppress(OSError):
                self.flush()
            return None


@cache
def _get_compilation_lock() -> Any:
    return FileLock(_get_cache_path("compiling.lock"))


def _log_compilation() -> None:
    with suppress(OSError):
        marker = _get_cache_path("compiled")
        is_recent = marker.exists() and time.time() - marker.stat().st_mtime < _LOG_INTERVAL_SECONDS
        marker.touch()
        if not is_recent:
            logging.getLogger("earmark").warning("Compiling for this machine; this happens once.")


def _get_cache_path(name: str) -> Path:
    return platformdirs.user_cache_path("earmark", appauthor=False, ensure_exists=True) / name
