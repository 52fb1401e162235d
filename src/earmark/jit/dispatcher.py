"""Create a kernel's dispatcher through Numba's public API."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np

from earmark.jit.dependencies import hash_dependencies
lazy from earmark.jit.numba_cache import enable_shared_cache

#: The (major, minor) releases of Numba whose private API `numba_cache` has been tested with.
KNOWN_NUMBA_VERSIONS = {(0, 68)}

# Sums may be reordered, so that loops vectorize; NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH}


def create_dispatcher(function: Callable[..., Any]) -> Any:
    """Create a callable that compiles `function`, or loads its machine code, on first use."""
    if numba.config.DISABLE_JIT:
        # Compiled code wraps integers around and divides by zero without a warning.
        return np.errstate(all="ignore")(function)
    function = _copy_with_dependency_hash(function)
    try:
        if numba.version_info.short not in KNOWN_NUMBA_VERSIONS:
            return numba.njit(function, cache=True, **_OPTIONS)
        dispatcher = numba.njit(function, **_OPTIONS)
        enable_shared_cache(dispatcher)
    except RuntimeError:  # no cache directory is writable, so every process compiles
        return numba.njit(function, **_OPTIONS)
    return dispatcher


def _copy_with_dependency_hash(function: Callable[..., Any]) -> FunctionType:
    """Copy `function` under a qualified name that changes with everything it inlines.

    Numba invalidates a cache only when the kernel's own file changes, but names the cache file
    after `__qualname__`.
    """
    copy = FunctionType(
        function.__code__,
        function.__globals__,
        argdefs=function.__defaults__,
        closure=function.__closure__,
        kwdefaults=function.__kwdefaults__,
    )
    copy.__qualname__ = f"{function.__qualname__}_{hash_dependencies(function, _OPTIONS)}"
    return copy
