"""Named arrays as self-describing, checksummed bytes.

A blob has three parts, all little-endian:

1. The XXH3-64 checksum of the rest (8 bytes), and the length of the header (2 bytes).
2. An ASCII header, `name dtype row_count column_count` for each array, joined by commas.
3. The arrays in that order, each starting at a multiple of 8 bytes.
"""

import struct
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import xxhash

from earmark.array_types import Array

_CHECKSUM_SIZE = 8
_HEADER_LENGTH = struct.Struct("<H")
_HEADER_OFFSET = _CHECKSUM_SIZE + _HEADER_LENGTH.size
_ALIGNMENT = 8


def serialize_arrays(arrays: Mapping[str, Array]) -> bytes:
    """Serialize two-dimensional arrays exactly. A name must have no space or comma."""
    fields, bodies = [], []
    for name, array in arrays.items():
        dtype, (row_count, column_count) = array.dtype.newbyteorder("<"), array.shape
        fields.append(f"{name} {dtype.str[1:]} {row_count} {column_count}")
        body = array.astype(dtype, copy=False).tobytes()
        bodies += [body, bytes(-len(body) % _ALIGNMENT)]
    header = ",".join(fields).encode("ascii")
    padding = bytes(-(_HEADER_OFFSET + len(header)) % _ALIGNMENT)
    payload = b"".join([_HEADER_LENGTH.pack(len(header)), header, padding, *bodies])
    return xxhash.xxh3_64_digest(payload) + payload


def deserialize_arrays(blob: bytes) -> dict[str, Array]:
    """Invert `serialize_arrays`. Kernels do not check bounds, so test `is_intact` first."""
    (header_length,) = _HEADER_LENGTH.unpack_from(blob, _CHECKSUM_SIZE)
    layout = _parse_header(blob[_HEADER_OFFSET : _HEADER_OFFSET + header_length])
    # Numba would compile each kernel a second time for read-only arrays.
    buffer = bytearray(blob)
    return {name: np.ndarray(shape, dtype, buffer, offset) for name, shape, dtype, offset in layout}


def is_intact(blob: object) -> bool:
    """Return whether `blob` is bytes that match their checksum."""
    return (
        isinstance(blob, bytes)
        and xxhash.xxh3_64_digest(memoryview(blob)[_CHECKSUM_SIZE:]) == blob[:_CHECKSUM_SIZE]
    )


@lru_cache(4096)  # short clips have few distinct shapes
def _parse_header(header: bytes) -> list[tuple[str, tuple[int, int], np.dtype[np.generic], int]]:
    layout, offset = [], _HEADER_OFFSET + len(header)
    for field in filter(None, header.decode("ascii").split(",")):
        name, type_code, row_count, column_count = field.split()
        shape, dtype = (int(row_count), int(column_count)), np.dtype(f"<{type_code}")
        offset += -offset % _ALIGNMENT
        layout.append((name, shape, dtype, offset))
        offset += shape[0] * shape[1] * dtype.itemsize
    return layout
