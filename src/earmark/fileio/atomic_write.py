"""Write a file through a temporary file and a rename, so that it is never left incomplete."""

import os
import platform
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

#: A path, or a binary file object that the caller opened.
type Output = str | os.PathLike[str] | BinaryIO

# A temporary file's name identifies the host and the process that own it.
_TEMP_NAME = re.compile(r"\.earmark-(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{12}\.part")
_HOST_ID = f"{zlib.crc32(os.fsencode(platform.node())):08x}"
_MAX_TEMP_AGE_SECONDS = 24 * 3600


@contextmanager
def open_atomic(output: Output) -> Iterator[BinaryIO]:
    """Open a binary file that atomically replaces `output` if the block raises no exception.

    Missing directories are created. A file object is yielded as it is.
    """
    if not isinstance(output, str | os.PathLike):
        yield output
        return
    path = Path(output).expanduser().absolute()
    temp_path = make_temp_path(path)
    with open_temp_file(temp_path, path) as file:
        yield file
    try:
        temp_path.replace(path)
    except OSError as error:
        remove_temp_file(temp_path)
        raise OSError(error.errno, error.strerror, str(path)) from error


def make_temp_path(path: Path) -> Path:
    """Return an unused, hidden path beside `path`, with an extension that no player opens."""
    return path.with_name(f".earmark-{_HOST_ID}-{os.getpid()}-{os.urandom(6).hex()}.part")


@contextmanager
def open_temp_file(temp_path: Path, path: Path) -> Iterator[BinaryIO]:
    """Write and sync `temp_path`. If the block fails, remove it, and name `path` in the error."""
    try:
        temp_path.parent.mkdir(parents=True, exist_ok=True)
        with temp_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
    except BaseException as error:
        remove_temp_file(temp_path)
        if isinstance(error, OSError) and error.filename in (None, str(temp_path)):
            error.filename = str(path)
        raise


def remove_temp_file(temp_path: Path) -> None:
    """Remove `temp_path`, if it exists."""
    with suppress(OSError):
        temp_path.unlink()


def remove_stale_temp_files(directory: Path) -> None:
    """Remove the temporary files that killed processes left in `directory`."""
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if (match := _TEMP_NAME.fullmatch(entry.name)) and (
                (match["host"] == _HOST_ID and _has_exited(int(match["pid"])))
                or time.time() - entry.stat().st_mtime > _MAX_TEMP_AGE_SECONDS
            ):
                remove_temp_file(Path(entry))


def _has_exited(pid: int) -> bool:
    # Signal 0 only tests for the process; on Windows, every signal has an effect.
    try:
        if os.name == "posix":
            os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
