"""The top-level chunks of RIFF, RF64 and AIFF files."""

import re
import struct
from collections.abc import Iterator
from typing import Literal

from earmark.fileio.file_slice import FileSlice

_HEADER = re.compile(rb"(?:RIFF|RIFX|RF64|BW64)....WAVE|FORM....AIF[FC]", re.DOTALL)
# What may follow the samples, with or without a pad byte: a chunk header, or a tag's signature.
_TRAILING_CHUNK = re.compile(rb"\0?(?:[A-Za-z_][\w ]{3}...\0|TAG|ID3|APETAGEX)", re.DOTALL)
_PROBE_BYTES = 4096

#: Each chunk's four-character ID and body, in file order.
type Chunks = list[tuple[bytes, FileSlice]]


def read_chunks(file: FileSlice) -> Chunks:
    """Return the chunks of a WAV or AIFF file, and an empty list for any other format."""
    header = file.read_at(0, 12)
    if not _HEADER.fullmatch(header):
        return []
    is_big_endian = header.startswith((b"FORM", b"RIFX"))
    return list(iter_chunks(file.slice(12), "big" if is_big_endian else "little"))


def iter_chunks(
    file: FileSlice, byte_order: Literal["big", "little"] = "little", max_count: int = 256
) -> Iterator[tuple[bytes, FileSlice]]:
    """Yield the ID and body of each of the consecutive chunks that make up `file`."""
    offset, rf64_data_size = 0, None
    for _ in range(max_count):
        header = file.read_at(offset, 8)
        if len(header) < 8:
            return
        chunk_id, size = header[:4], int.from_bytes(header[4:], byte_order)
        if chunk_id == b"ds64":
            rf64_data_size = int.from_bytes(file.read_at(offset + 16, 8), byte_order)
        elif chunk_id == b"data" and rf64_data_size:
            size = rf64_data_size
        yield chunk_id, file.slice(offset + 8, size)
        offset += 8 + size
        # Chunks are padded to an even size, but some writers omit the pad byte.
        if size % 2 and not file.read_at(offset, 1).isalpha():
            offset += 1


def find_chunk(chunks: Chunks, chunk_id: bytes) -> FileSlice | None:
    """Return the body of the first chunk with `chunk_id`."""
    return next((body for each_id, body in chunks if each_id == chunk_id), None)


def read_chunk(chunks: Chunks, chunk_id: bytes, max_size: int = 1 << 20) -> bytes:
    """Read up to `max_size` bytes of the first chunk with `chunk_id`; empty if there is none."""
    body = find_chunk(chunks, chunk_id)
    return b"" if body is None else body.read_at(0, max_size)


def pack_chunk(chunk_id: bytes, body: bytes) -> bytes:
    """Serialize one RIFF chunk, padded to an even size."""
    return chunk_id + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def has_unfinalized_header(file: FileSlice, chunks: Chunks) -> bool:
    """Return whether samples follow the stated end of a WAV file's data, as after a power loss."""
    data = find_chunk(chunks, b"data")
    if data is None or file.read_at(0, 4) != b"RIFF":
        return False
    trailer = file.slice(data.start + data.size)
    if trailer.size < _PROBE_BYTES:
        return False
    last = trailer.size - _PROBE_BYTES
    probes = [trailer.read_at(offset, _PROBE_BYTES) for offset in (0, last // 2, last)]
    return not _TRAILING_CHUNK.match(probes[0]) and any(b"".join(probes))
