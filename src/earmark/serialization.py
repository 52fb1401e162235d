"""The JSON form of results, which the command line and the HTTP API share."""

import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

_SCALAR_TYPES = (float, str, int, type(None))


def to_jsonable(value: object) -> Any:
    """Convert a result to dictionaries, lists and scalars.

    A dataclass becomes a dictionary of the fields in its `repr`, and a path becomes a string.
    """
    if isinstance(value, _SCALAR_TYPES):
        return value
    if (names := _get_field_names(type(value))) is not None:  # type: ignore[arg-type]
        return {name: to_jsonable(getattr(value, name)) for name in names}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {key: to_jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_jsonable(item) for item in value]
    return value.tolist()  # type: ignore[attr-defined]  # NumPy arrays and scalars


@cache
def _get_field_names(value_type: type) -> list[str] | None:
    if not is_dataclass(value_type):
        return None
    return [field.name for field in fields(value_type) if field.repr]
