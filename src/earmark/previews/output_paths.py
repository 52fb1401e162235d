"""Allocate output paths that collide with no other output and with no source."""

import itertools
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

import xxhash

from earmark.errors import EarmarkError
from earmark.fileio.output_registry import OutputRecord, OutputRegistry
from earmark.fileio.paths import make_absolute, normalize_path_key
from earmark.previews.inputs import SongRequest
from earmark.previews.jobs import Destination, parse_extension

# Tags are at the ends of a file, and some editors change them without changing its size or mtime.
_SIGNATURE_BYTES = 1 << 15


class OutputPathAllocator:
    """The paths in use. Paths that differ only in case or Unicode normalization are equal."""

    def __init__(
        self, requests: Sequence[SongRequest], registry: OutputRegistry, *, manifest: Path | None
    ) -> None:
        self._requests, self._registry = requests, registry
        self._base = manifest.parent if manifest else Path()
        self._sources = [request.path for request in requests] + ([manifest] if manifest else [])
        self._sources += {request.track.cue_sheet for request in requests if request.track}
        self._source_keys = set(map(normalize_path_key, self._sources))
        self._file_keys: set[str] = set()
        self._directory_keys: set[str] = set()
        self._counters: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(2))
        self._resolve_directory = cache(Path.resolve)

    def reserve_path(self, path: Path) -> Path:
        """Reserve `path`, or raise `EarmarkError` if it is a source or already reserved."""
        if self._is_source(path):
            raise EarmarkError(f"{path} is a source, which is never overwritten")
        if self._is_reserved(path):
            raise EarmarkError(f"{path} is already the path of another output")
        self._file_keys.add(normalize_path_key(path))
        self.reserve_directory(path.parent)
        return path

    def reserve_directory(self, directory: Path) -> None:
        """Prevent files from taking the path of `directory` or of its ancestors."""
        if normalize_path_key(directory) not in self._directory_keys:
            self._directory_keys.update(map(normalize_path_key, [directory, *directory.parents]))

    def reserve_manifest_output(
        self, request: SongRequest, directory: Path | None, extension: str
    ) -> Path:
        """Reserve `request.output`: inside `directory`, or else relative to the manifest."""
        name = (request.output or "").replace("\\", "/")
        if name.endswith("/"):
            name += f"{request.output_stem.name}.{extension}"
        elif parse_extension("preview", name) is None:
            name += f".{extension}"
        path = make_absolute((directory or self._base) / os.path.expanduser(name))  # noqa: PTH111
        if directory:
            root = self._resolve_directory(directory).parts
            if self._resolve_directory(path.parent).parts[: len(root)] != root:
                raise EarmarkError(f"output={request.output!r} lies outside {directory}")
        return self.reserve_path(path)

    def allocate_path(self, request: SongRequest, destination: Destination) -> Path:
        """Reserve the song's output stem in a directory, with a suffix if that is taken.

        A song keeps the path that it had in an earlier run.
        """
        stem = destination.path / request.output_stem
        preferred = Path(f"{stem}.{destination.extension}")
        hint = "preview" if self._is_source(preferred) else request.path.suffix[1:9].lower()
        suffixes = itertools.chain(
            [hint] if hint and not request.id else [], self._counters[normalize_path_key(preferred)]
        )
        fallbacks = (Path(f"{stem} ({suffix}).{destination.extension}") for suffix in suffixes)
        return self.reserve_path(
            next(
                path
                for path in itertools.chain([preferred], fallbacks)
                if not (self._is_source(path) or self._is_reserved(path))
                and not self.is_owned_by_other(path, request)
            )
        )

    def is_owned_by_other(self, path: Path, request: SongRequest) -> bool:
        """Return whether another song had `path` in an earlier run, and still needs it."""
        return any(
            record.owner in self._owner_keys
            or (os.path.lexists(recorded_path) and not _is_same_song(record, request))
            for recorded_path, record in self._registry.get_records(path)
            if record.owner not in ("", make_owner_key(request))
        )

    # These two are computed on first use: a first run into an empty directory needs neither.
    @cached_property
    def _owner_keys(self) -> set[str]:
        return set(map(make_owner_key, self._requests))

    @cached_property
    def _source_identities(self) -> set[object]:
        return set(map(_get_file_identity, dict.fromkeys(self._sources)))

    def _is_source(self, path: Path) -> bool:
        if normalize_path_key(path) in self._source_keys:
            return True
        identity = _get_file_identity(path)
        return identity is not None and identity in self._source_identities

    def _is_reserved(self, path: Path) -> bool:
        key = normalize_path_key(path)
        return key in self._file_keys or key in self._directory_keys


def make_owner_key(request: SongRequest) -> str:
    """Identify a song across runs: by its id, or else by its path and CUE track number."""
    if request.id is not None:
        return json.dumps([request.id, None])
    return json.dumps([None, str(request.path), *([request.track.number] if request.track else [])])


def _is_same_song(record: OutputRecord, request: SongRequest) -> bool:
    """Return whether `record` is for this song's file, before a move or under another link."""
    _, old_path, *_ = json.loads(record.owner)
    identities = (None, _get_file_identity(request.path))
    has_moved = old_path is None or _get_file_identity(Path(old_path)) in identities
    return has_moved and record.source_signature == compute_source_signature(request.path)


def compute_source_signature(path: Path) -> str:
    """Compute a string that changes when the file does; empty if the file cannot be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb", buffering=0) as file:
                status = os.fstat(file.fileno())
                digest = xxhash.xxh3_64(file.read(_SIGNATURE_BYTES))
                file.seek(max(0, status.st_size - _SIGNATURE_BYTES))
                digest.update(file.read(_SIGNATURE_BYTES))
            return f"{status.st_size} {status.st_mtime_ns} {digest.hexdigest()}"
    return ""


def _get_file_identity(path: Path) -> object:
    """Return a value that is equal for all links to one file; None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
