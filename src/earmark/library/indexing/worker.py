"""The tasks that a worker process runs on one file."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from earmark.analysis.analyzer import Analyzer, run_analyzers
from earmark.audio.reader_version import may_decode_differently
from earmark.errors import UnavailableError, format_os_error
from earmark.fileio.file_status import compute_stat_signature, stat_file
from earmark.fileio.hashing import hash_file
from earmark.library.storage.contents import ContentHash, ContentRecord
from earmark.library.storage.results import EncodedResult, encode_result

# The process that only writes the library does not need FFmpeg.
lazy from earmark.analysis.pipeline import Pipeline
lazy from earmark.audio.decoder import open_audio_file
lazy from earmark.audio.tag_reader import read_tags


class FileAnalysis(NamedTuple):
    """A file's content, and the result of each analyzer, in order."""

    content: ContentRecord
    results: list[EncodedResult]


def compute_content_hash(path: str) -> ContentHash:
    """Hash the whole file."""
    try:
        return ContentHash(os.path.getsize(path), hash_file(path))
    except OSError as error:
        raise UnavailableError(format_os_error(error)) from error


def analyze_file(path: str, analyzers: Sequence[Analyzer]) -> FileAnalysis:
    """Read a file's tags, and run `analyzers` on one decode of it."""
    try:
        signature = compute_stat_signature(stat_file(path))
        with open_audio_file(path) as reader:
            tags = read_tags(reader)
            results = run_analyzers(analyzers, Pipeline(reader))
            warning = next(iter(reader.get_warnings()), None)
        content_hash = compute_content_hash(path)
        if compute_stat_signature(stat_file(path)) != signature:
            raise UnavailableError("the file changed while it was being read")
    except OSError as error:
        raise UnavailableError(format_os_error(error)) from error
    duration = reader.position
    content = ContentRecord(content_hash, duration, tags.description, tags.search_text, warning)
    return FileAnalysis(content, [encode_result(result) for result in results])


def refresh_content(task: tuple[str, ContentRecord]) -> ContentRecord | None:
    """Return a stored content with its file's tags read again; None if it needs a new analysis."""
    path, content = task
    with open_audio_file(path) as reader:
        if may_decode_differently(reader, content.duration):
            return None
        tags = read_tags(reader)
        reader.position = content.duration
        warning = next(iter(reader.get_warnings()), content.warning)
    return content._replace(
        description=tags.description, search_text=tags.search_text, warning=warning
    )
