"""A byte range of an open file, as a file object of its own."""

import os
from typing import BinaryIO


class FileSlice:
    """A read-only view of `size` bytes of `file`, from offset `start`.

    Each view has its own position, so several parsers can share one file descriptor.
    """

    def __init__(self, file: BinaryIO, start: int, size: int, name: str = "") -> None:
        self._file, self.start, self._position = file, start, 0
        self.size, self.name = size, name

    def slice(self, start: int = 0, size: int | None = None) -> FileSlice:
        """Return a view of a range of this one, clipped to its end."""
        start = min(start, self.size)
        size = self.size - start if size is None else min(size, self.size - start)
        return FileSlice(self._file, self.start + start, size, self.name)

    def read_at(self, offset: int, size: int) -> bytes:
        """Read up to `size` bytes at `offset`, without moving the position."""
        size = min(size, self.size - offset)
        if offset < 0 or size <= 0:
            return b""
        self._file.seek(self.start + offset)
        return self._file.read(size)

    def read(self, size: int = -1, /) -> bytes:
        data = self.read_at(self._position, self.size if size < 0 else size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def tell(self) -> int:
        return self._position
