"""Hash what Numba compiles into a kernel: the kernels it calls and the constants it reads."""

from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import xxhash

from earmark.jit.decorator import LazyKernel


def hash_dependencies(function: Callable[..., Any], options: dict[str, Any]) -> str:
    """Hash `function`, its transitive dependencies and the compiler `options` to 16 hex digits."""
    tokens = _iter_tokens((function, *options.values()), set())
    return xxhash.xxh3_64_hexdigest("\0".join(tokens).encode())


def _iter_tokens(value: object, visited: set[object]) -> Iterator[str]:
    """Describe `value` in text that is the same in every process."""
    match value:
        case LazyKernel():
            yield from _iter_tokens(value.py_func, visited)
        case FunctionType() if value not in visited:
            visited.add(value)
            references = _iter_references(value.__code__, value.__globals__)
            yield from _iter_tokens((value.__code__, value.__defaults__, *references), visited)
        case CodeType():
            yield from _iter_tokens((value.co_code, value.co_names, value.co_consts), visited)
        case tuple():
            for item in value:
                yield from _iter_tokens(item, visited)
        case set() | frozenset():
            yield from sorted(map(repr, value))
        case np.ndarray():
            yield f"{value.dtype}{value.shape}{xxhash.xxh3_64_hexdigest(value.tobytes())}"
        case int() | float() | complex() | str() | bytes() | slice() | np.generic():
            yield repr(value)
        case type():
            yield repr(getattr(value, "_fields", value.__name__))


def _iter_references(code: CodeType, namespace: dict[str, Any]) -> Iterator[object]:
    """The globals that `code` names, and the attributes that it names of global modules."""
    for name in code.co_names:
        value = namespace.get(name)
        if not isinstance(value, ModuleType):
            yield value
        elif value is not np:
            yield from (vars(value).get(attribute) for attribute in code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_references(constant, namespace)
