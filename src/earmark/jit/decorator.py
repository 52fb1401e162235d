"""The `kernel` decorator."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, cast

lazy from earmark.jit.dispatcher import create_dispatcher


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with Numba on its first call, and cache the machine code on disk.

    Kernels are serial and release the GIL. Numba's own threading layers break under process
    pools and server threads, so callers parallelize with executors instead.
    """
    return cast(Function, update_wrapper(LazyKernel(function), function))


class LazyKernel:
    """Defers importing Numba, which a rescan, or a process that only writes, never needs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function

    def __call__(self, *arguments: object, **options: object) -> object:
        return self.dispatcher(*arguments, **options)

    @cached_property
    def dispatcher(self) -> Any:
        return create_dispatcher(self.py_func)

    @property
    def _numba_type_(self) -> object:
        """Numba's protocol for typing an object, here a kernel that another kernel calls."""
        return self.dispatcher._numba_type_
