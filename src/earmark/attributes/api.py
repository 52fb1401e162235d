"""Compute the attributes of files, with no library."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from earmark.analysis.pipeline import open_pipeline
from earmark.attributes.analyzer import AttributeAnalyzer
from earmark.attributes.record import Attributes
from earmark.attributes.stated_values import apply_file_name
from earmark.audio.source import Audio, Source, prefix_errors_with_path
from earmark.errors import AudioError, EarmarkError
from earmark.fileio.directory_walk import walk_directories
from earmark.fileio.paths import make_absolute
from earmark.parallel.worker_pool import ProgressCallback, map_ordered


def analyze(source: Source) -> Attributes:
    """Compute the format facts, level, kind, tempo, key and root note of one file.

    Parameters
    ----------
    source : path or Audio

    Returns
    -------
    Attributes

    Raises
    ------
    AudioError
        If `source` cannot be decoded, or is silent.
    """
    with prefix_errors_with_path(source):
        return compute_attributes(source)


def analyze_all(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: ProgressCallback | None = None,
) -> Iterator[tuple[Path, Attributes | EarmarkError]]:
    """Analyze files, and the audio files under directories, in parallel.

    Parameters
    ----------
    paths : path or iterable of paths
    jobs : int, optional
        The number of worker processes. By default, one per core.
    cluster : str, optional
        The address of a Dask scheduler.
    progress : callable, optional
        Called with the number of completed files and the total.

    Yields
    ------
    path : Path
        Absolute. Files come in the order of `paths`, and sorted within a directory.
    result : Attributes or EarmarkError
        The error of a file that cannot be read. It does not stop the others.
    """
    files: dict[Path, None] = {}
    for path in map(make_absolute, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not path.is_dir():
            files[path] = None
            continue
        for listing in walk_directories([path]):
            if listing.error:
                yield Path(listing.path), AudioError(listing.error)
            files |= dict.fromkeys(Path(listing.path, name) for name in sorted(listing.files))
    results = map_ordered(compute_attributes, list(files), jobs=jobs, cluster=cluster)
    for completed_count, result in enumerate(results, 1):
        if progress:
            progress(completed_count, len(files))
        yield result


def compute_attributes(source: Source, start: float = 0.0, end: float | None = None) -> Attributes:
    """Analyze `source` from `start` to `end` seconds. Errors do not name the path."""
    with open_pipeline(source, start, end) as pipeline:
        attributes: Attributes = AttributeAnalyzer().attach(pipeline)().record
    if isinstance(source, Audio) or (start, end) != (0, None):
        return attributes
    return apply_file_name(attributes, source)
