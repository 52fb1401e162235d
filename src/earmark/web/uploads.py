"""Uploaded files, stored in a private temporary directory until the server stops."""

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import AsyncIterable, Callable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from anyio import open_file, to_thread

from earmark.errors import NotFoundError
from earmark.fileio.sanitize import sanitize_stem

MAX_UPLOAD_BYTES = 2 << 30
#: The oldest uploads are evicted beyond this count, or beyond twice the size limit of one.
MAX_UPLOAD_COUNT = 200


class Upload(NamedTuple):
    """A stored upload, with its duration in seconds and its size in bytes."""

    id: str
    path: Path
    duration: float
    size: int


class UploadStore:
    """Uploads by id. They never enter the library."""

    def __init__(self, max_bytes: int = MAX_UPLOAD_BYTES) -> None:
        self.max_bytes = max_bytes
        self._temporary_directory = tempfile.TemporaryDirectory(
            prefix="earmark-", ignore_cleanup_errors=True
        )
        self.directory = Path(self._temporary_directory.name)
        self._uploads: dict[str, Upload] = {}

    async def add_upload(
        self, name: str, chunks: AsyncIterable[bytes], measure_duration: Callable[[Path], float]
    ) -> Upload:
        """Store `chunks` as a file. If `measure_duration` raises, the file is deleted."""
        id, suffix = f"u{secrets.token_hex(12)}", PurePosixPath(name).suffix
        suffix = suffix if re.fullmatch(r"\.\w{1,8}", suffix, re.ASCII) else ""
        path = self.directory / id / (sanitize_stem(name.removesuffix(suffix)) + suffix)
        path.parent.mkdir(mode=0o700, parents=True)
        try:
            async with await open_file(path, "xb") as file:
                async for chunk in chunks:
                    await file.write(chunk)
            duration = await to_thread.run_sync(measure_duration, path)
        except BaseException:
            shutil.rmtree(path.parent, ignore_errors=True)
            raise
        upload = self._uploads[id] = Upload(id, path, duration, path.stat().st_size)
        self._evict_oldest()
        return upload

    def get_upload(self, id: str) -> Upload:
        """Return the upload that has this id, or raise `NotFoundError`."""
        if (upload := self._uploads.get(id)) is None:
            raise NotFoundError("that upload has expired; drop the file again")
        return upload

    def strip_directories(self, message: str) -> str:
        """Replace the path of each upload in `message` with its file name."""
        return re.sub(re.escape(f"{self.directory}{os.sep}") + r"\w+.", "", message)

    def close(self) -> None:
        """Delete all uploads."""
        self._temporary_directory.cleanup()

    def _evict_oldest(self) -> None:
        while (
            len(self._uploads) > MAX_UPLOAD_COUNT
            or sum(upload.size for upload in self._uploads.values()) > 2 * self.max_bytes
        ):
            oldest_id = next(iter(self._uploads))
            del self._uploads[oldest_id]
            shutil.rmtree(self.directory / oldest_id, ignore_errors=True)
