"""Attachment responses."""

import io
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, cast
from urllib.parse import quote

from starlette.responses import FileResponse, Response, StreamingResponse

from earmark.audio.clip import Clip
from earmark.audio.formats import FORMATS
from earmark.fileio.sanitize import sanitize_stem

#: The OpenAPI description of a route that responds with audio.
AUDIO_ROUTE_OPTIONS: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"audio/*": {}}}},
}
CHUNK_BYTES = 1 << 20


def create_file_response(path: Path) -> Response:
    """Send a file unchanged, with a media type that no browser renders or runs."""
    headers = build_attachment_headers(path.stem, path.suffix[1:])
    return FileResponse(path, headers=headers, media_type="application/octet-stream")


def create_clip_response(
    write_clip: Callable[[BinaryIO], Clip | None], stem: str, format: str
) -> Response:
    """Send the output of `write_clip`, through a temporary file that is deleted on close."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        clip = write_clip(cast(BinaryIO, file))
    except BaseException:
        file.close()
        raise

    def iter_chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    headers = build_attachment_headers(stem, format) | {"Content-Length": str(file.tell())}
    if clip and clip.warnings:
        headers["Earmark-Warning"] = "; ".join(clip.warnings)
    return StreamingResponse(iter_chunks(), headers=headers, media_type=FORMATS[format].media_type)


def create_zip_response(paths: Sequence[Path], stem: str) -> Response:
    """Stream an uncompressed archive of `paths`. Names are numbered, so that none collide."""

    def iter_chunks() -> Iterator[bytes]:
        buffer = _DrainableBuffer()
        with zipfile.ZipFile(buffer, "w") as archive:
            for number, path in enumerate(paths, 1):
                name = (
                    f"{number:0{len(str(len(paths)))}} {_sanitize_name(path.stem, path.suffix[1:])}"
                )
                info = zipfile.ZipInfo.from_file(path, name, strict_timestamps=False)
                with path.open("rb") as source, archive.open(info, "w") as member:
                    while chunk := source.read(CHUNK_BYTES):
                        member.write(chunk)
                        yield buffer.drain_bytes()
        yield buffer.drain_bytes()

    headers = build_attachment_headers(stem, "zip")
    return StreamingResponse(iter_chunks(), headers=headers, media_type="application/zip")


def build_attachment_headers(stem: str, extension: str) -> dict[str, str]:
    """Return the header that makes a browser save a response under a sanitized name."""
    name = quote(_sanitize_name(stem, extension), safe="")
    return {"Content-Disposition": f"attachment; filename*=utf-8''{name}"}


def _sanitize_name(stem: str, extension: str) -> str:
    return sanitize_stem(stem) + (f".{sanitize_stem(extension)}" if extension else "")


class _DrainableBuffer(io.BytesIO):
    """A buffer that cannot seek, which makes `zipfile` write each byte once, in order."""

    def tell(self) -> int:
        raise io.UnsupportedOperation

    def drain_bytes(self) -> bytes:
        """Return the bytes written since the last call."""
        data = self.getvalue()
        self.seek(0)
        self.truncate()
        return data
