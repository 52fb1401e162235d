"""A file's status, and the signature by which a scan detects that the file changed."""

import os
import sys
from typing import NamedTuple
lazy import ctypes

_FILETIME_EPOCH_OFFSET = 116_444_736_000_000_000


class FileStat(NamedTuple):
    """A file's path, size in bytes and stat signature."""

    path: str
    size: int
    signature: int

    @classmethod
    def from_path(cls, path: str) -> FileStat | None:
        """Return the current state of the file at `path`, or None if it is inaccessible."""
        try:
            status = stat_file(path)
        except OSError:
            return None
        return cls(path, status.st_size, compute_stat_signature(status))


def compute_stat_signature(status: os.stat_result) -> int:
    """Return a positive integer that changes with a file, even if an editor restores its mtime.

    `status` must come from `stat_file` or from a directory listing.
    """
    return (status.st_mtime_ns + 3 * status.st_ctime_ns + 1_000_003 * status.st_size) % 2**62 + 1


def stat_file(path: str) -> os.stat_result:
    """Like `os.stat`, but `st_ctime_ns` is the change time on Windows too, not creation time."""
    status = os.stat(path)
    if sys.platform != "win32":
        return status
    else:  # noqa: RET505 (type checkers skip the branch of another platform)
        return replace_change_time(status, _query_change_time(path))


def replace_change_time(status: os.stat_result, filetime: int) -> os.stat_result:
    """Return `status` with the change time `filetime`, in 100 ns since 1601. 0 means unknown."""
    if not filetime:
        return status
    change_time_ns = 100 * (filetime - _FILETIME_EPOCH_OFFSET)
    fields = {"st_mtime_ns": status.st_mtime_ns, "st_mtime": status.st_mtime}
    return os.stat_result(status, fields | {"st_ctime_ns": change_time_ns})


if sys.platform == "win32":
    _FILE_READ_ATTRIBUTES, _FILE_SHARE_ALL, _OPEN_EXISTING, _FILE_BASIC_INFO = 0x80, 7, 3, 0
    # A private instance, so that the prototype set below does not affect the host program.
    _kernel32 = ctypes.WinDLL("kernel32")
    _kernel32.CreateFileW.restype = ctypes.c_ssize_t

    def _query_change_time(path: str) -> int:
        """Return `FILE_BASIC_INFO.ChangeTime`, or 0. Opening for attributes reads no data."""
        handle = _kernel32.CreateFileW(
            path, _FILE_READ_ATTRIBUTES, _FILE_SHARE_ALL, None, _OPEN_EXISTING, 0, None
        )
        if handle == -1:
            return 0
        # The creation, access, write and change times, and the padded attributes.
        info, pointer = (ctypes.c_int64 * 5)(), ctypes.c_void_p(handle)
        _kernel32.GetFileInformationByHandleEx(pointer, _FILE_BASIC_INFO, info, ctypes.sizeof(info))
        _kernel32.CloseHandle(pointer)
        return int(info[3])
