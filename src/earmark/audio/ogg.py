"""Ogg pages and chains, as RFC 3533 defines them."""

import zlib
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO, NamedTuple

from earmark.fileio.file_slice import FileSlice

CAPTURE_PATTERN = b"OggS\0"

_HEADER_SIZE, _MAX_PAGE_SIZE = 27, 65_307
_CHECKSUM = slice(22, 26)
_BEGINNING_OF_STREAM, _END_OF_STREAM = 2, 4
_SCAN_BYTES = 1 << 20
_REVERSED_BITS = bytes(int(f"{value:08b}"[::-1], 2) for value in range(256))


class Page(NamedTuple):
    """One page: its header, with the segment table, and its payload."""

    header: bytes
    payload: bytes

    @property
    def size(self) -> int:
        return len(self.header) + len(self.payload)

    def serialize(self) -> bytes:
        """Return the page's bytes, with a newly computed checksum."""
        data = bytearray(self.header + self.payload)
        data[_CHECKSUM] = bytes(4)
        # Ogg's CRC is zlib's with the bit order reversed, and without the two inversions.
        checksum = zlib.crc32(data.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
        data[_CHECKSUM] = checksum.to_bytes(4, "big").translate(_REVERSED_BITS)
        return bytes(data)


def read_page(file: FileSlice, offset: int) -> Page | None:
    """Read the page at `offset`, or return None unless it is complete and its checksum matches."""
    header = file.read_at(offset, _HEADER_SIZE + 255)
    if len(header) < _HEADER_SIZE:
        return None
    header = header[: _HEADER_SIZE + header[_HEADER_SIZE - 1]]
    page = Page(header, file.read_at(offset + len(header), sum(header[_HEADER_SIZE:])))
    return page if page.serialize().startswith(header) else None


def split_chain(file: FileSlice) -> list[FileSlice]:
    """Split an Ogg file into its links, each of which is a complete Ogg file.

    The whole file is scanned, because links may share a serial number.
    """
    starts, previous_end = [0], 0
    for offset in _find_all(file, CAPTURE_PATTERN + bytes([_BEGINNING_OF_STREAM])):
        if page := read_page(file, offset):
            # The first pages of the multiplexed streams of one link are adjacent.
            if offset != previous_end:
                starts.append(offset)
            previous_end = offset + page.size
    return [file.slice(start, end - start) for start, end in pairwise([*starts, file.size])]


def is_truncated(file: FileSlice) -> bool:
    """Return whether the last page is incomplete, or lacks the end-of-stream flag."""
    tail = file.slice(max(0, file.size - 2 * _MAX_PAGE_SIZE))
    offset = tail.read().rfind(CAPTURE_PATTERN)
    if offset < 0:
        return False
    page = read_page(tail, offset)
    return page is None or not page.header[5] & _END_OF_STREAM


def overwrite_second_packet(file: BinaryIO, packet: bytes) -> None:
    """Replace the comment header of an Ogg Opus file in place, padding `packet` with zeros.

    The existing packet must be at least as long. It starts and ends on page boundaries (RFC 7845).
    """
    view = FileSlice(file, 0, file.seek(0, 2))
    first_page = read_page(view, 0)
    assert first_page is not None
    offset = first_page.size
    while page := read_page(view, offset):
        size = len(page.payload)
        file.seek(offset)
        file.write(Page(page.header, packet[:size].ljust(size, b"\0")).serialize())
        offset, packet = offset + page.size, packet[size:]
        if page.header[-1] < 255:
            return


def _find_all(file: FileSlice, pattern: bytes) -> Iterator[int]:
    for start in range(0, file.size, _SCAN_BYTES):
        data, index = file.read_at(start, _SCAN_BYTES + len(pattern) - 1), -1
        while (index := data.find(pattern, index + 1)) >= 0:
            yield start + index
