"""Rewrite the boxes of an MP4 file that FFmpeg has just written (ISO/IEC 14496-12)."""

import struct
from collections.abc import Iterator

import numpy as np

from earmark.fileio.file_slice import FileSlice

# The boxes on the path from `moov` to the chunk offset table.
_PARENT_BOXES = (b"trak", b"mdia", b"minf", b"stbl")
_OFFSET_TYPES = {b"stco": ">u4", b"co64": ">u8"}


def pack_box(box_type: bytes, body: bytes) -> bytes:
    """Serialize one box."""
    return struct.pack(">I", 8 + len(body)) + box_type + body


def make_faststart(file: FileSlice, user_data: bytes) -> list[bytes | FileSlice]:
    """Return the parts of `file` with `moov` before the media, so that it plays while it loads.

    `user_data` replaces the `udta` box. FFmpeg's own option for this reopens the file by name.
    """
    boxes = {box_type: (start, body) for box_type, start, body in _iter_boxes(file)}
    (media_start, _), (movie_start, movie) = boxes[b"mdat"], boxes[b"moov"]
    shift = len(pack_box(b"moov", _rewrite_boxes(movie, 0) + user_data))
    return [
        file.slice(0, media_start),
        pack_box(b"moov", _rewrite_boxes(movie, shift) + user_data),
        file.slice(media_start, movie_start - media_start),
    ]


def _iter_boxes(file: FileSlice) -> Iterator[tuple[bytes, int, FileSlice]]:
    """Yield the type, the offset and the body of each box."""
    offset = 0
    while offset < file.size:
        size, box_type = struct.unpack(">I4s", file.read_at(offset, 8))
        header_size = 8
        if size == 1:
            size, header_size = int.from_bytes(file.read_at(offset + 8, 8)), 16
        yield box_type, offset, file.slice(offset + header_size, size - header_size)
        offset += size


def _rewrite_boxes(file: FileSlice, shift: int) -> bytes:
    """Copy the boxes other than `udta`, adding `shift` bytes to each chunk offset."""
    boxes = []
    for box_type, _, body in _iter_boxes(file):
        data = _rewrite_boxes(body, shift) if box_type in _PARENT_BOXES else body.read()
        if dtype := _OFFSET_TYPES.get(box_type):
            data = data[:8] + (np.frombuffer(data, dtype, offset=8) + shift).astype(dtype).tobytes()
        if box_type != b"udta":
            boxes.append(pack_box(box_type, data))
    return b"".join(boxes)
