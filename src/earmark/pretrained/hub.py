"""Find a model in the Hugging Face cache, or download it there."""

import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import utils
lazy from filelock import FileLock

from earmark.errors import ModelError
from earmark.pretrained import model_files

#: Called with the downloaded and the total byte count.
type DownloadProgress = Callable[[int, int], None]

# The client documents these helpers, but does not export them to type checkers.
_utils: Any = utils
_COMMIT_HASH, _SHA256 = re.compile("[0-9a-f]{40}"), re.compile("[0-9a-f]{64}")
# Consecutive requests that may fail without adding a byte.
_MAX_FAILED_REQUESTS = 3


def get_snapshot(name: str, revision: str | None, progress: DownloadProgress | None) -> Path:
    """Return the directory of `revision`. The Hub is asked only for a branch or a cache miss."""
    is_branch = revision is not None and not _COMMIT_HASH.fullmatch(revision)
    directory = None if is_branch else find_cached_snapshot(name, revision)
    return directory or download_snapshot(name, revision, progress)


def find_cached_snapshot(name: str, revision: str | None) -> Path | None:
    """Return the directory of `revision` if the cache holds all of it. Makes no request."""
    for patterns in model_files.WEIGHT_PATTERNS:
        # The client raises these for an incomplete snapshot, and for a malformed name.
        with suppress(OSError, ValueError):
            directory = Path(
                _fetch_files(name, revision, "config.json", *patterns, local_files_only=True)
            )
            if model_files.find_weight_files(directory):
                return directory
    return None


def download_snapshot(
    name: str, revision: str | None, progress: DownloadProgress | None = None
) -> Path:
    """Download the configuration and the weights of `revision`, and return their directory."""
    try:
        directory = Path(_fetch_files(name, revision, *model_files.CONFIG_PATTERNS))
        model_files.read_architecture(directory, name)
        if find_cached_snapshot(name, directory.name):
            return directory
        for patterns in model_files.WEIGHT_PATTERNS:
            if files := _fetch_files(name, directory.name, *patterns, dry_run=True):
                sizes = {file.filename: file.file_size for file in files if file.will_download}
                _download_weights(name, directory, sizes, progress)
                return directory
    except ModelError:
        raise
    except Exception as error:  # The client's errors have no common base class.
        reason = model_files.summarize_error(error.__cause__ or error)
        raise ModelError(
            f"cannot download the model {name} ({reason}); check the name and the network and "
            "run the command again to resume, or give a directory that holds the model"
        ) from error
    raise model_files.create_missing_weights_error(name)


class _SilentProgressBar(_utils.tqdm):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})


def _fetch_files(name: str, revision: str | None, *patterns: str, **options: bool) -> Any:
    download: Any = huggingface_hub.snapshot_download
    return download(
        name,
        revision=revision,
        allow_patterns=list(patterns),
        tqdm_class=_SilentProgressBar,
        **options,
    )


def _download_weights(
    name: str, directory: Path, sizes: dict[str, int], progress: DownloadProgress | None
) -> None:
    total, completed = sum(sizes.values()), 0
    logging.getLogger("earmark").warning(f"Downloading {name} ({total / 1e6:,.0f} MB).")
    # With disable=None, the bar is drawn only on a terminal.
    disable = True if progress else None
    with _utils.tqdm(total=total, unit="B", unit_scale=True, leave=False, disable=disable) as bar:

        def report_progress(offset: int, byte_count: int) -> None:
            bar.update(offset + byte_count - bar.n)
            if progress:
                progress(offset + byte_count, total)

        for filename, size in sizes.items():
            url = huggingface_hub.hf_hub_url(name, filename, revision=directory.name)
            _download_file(url, directory / filename, size, partial(report_progress, completed))
            completed += size


def _download_file(url: str, path: Path, size: int, progress: Callable[[int], None]) -> None:
    """Download `url` to `path`, resuming an earlier attempt: the Hub's client would restart."""
    partial_path = path.with_name(f".{path.name}.part")
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():
            return
        checksum = huggingface_hub.get_hf_file_metadata(url).etag or ""
        partial_path.touch()
        failure_count = 0
        while (offset := partial_path.stat().st_size) < size:
            try:
                _append_remainder(url, partial_path, progress)
                if partial_path.stat().st_size <= offset:
                    raise ConnectionError(f"the response ended at byte {offset} of {size}")
            except Exception:
                failure_count = 0 if partial_path.stat().st_size > offset else failure_count + 1
                if failure_count == _MAX_FAILED_REQUESTS:
                    raise
        with partial_path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        # The ETag of a large file is its SHA-256; that of a small one is a Git object id.
        if offset != size or (_SHA256.fullmatch(checksum) and digest != checksum):
            partial_path.unlink()
            raise ValueError(f"{path.name} does not match its checksum, and was discarded")
        partial_path.replace(path)


def _append_remainder(url: str, path: Path, progress: Callable[[int], None]) -> None:
    headers = _utils.build_hf_headers() | {
        "Range": f"bytes={path.stat().st_size}-",
        "Accept-Encoding": "identity",
    }
    timeout = huggingface_hub.constants.HF_HUB_DOWNLOAD_TIMEOUT
    session = huggingface_hub.get_session()
    with session.stream("GET", url, headers=headers, timeout=timeout) as response:
        _utils.hf_raise_for_status(response)
        # A server that ignores the range sends the whole file.
        with path.open(
            "ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb"
        ) as file:
            for chunk in response.iter_bytes():
                file.write(chunk)
                progress(file.tell())
