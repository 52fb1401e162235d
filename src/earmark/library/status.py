"""The counts that `earmark status` shows."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from earmark.library.results import IndexedDirectory, Skip, Status
from earmark.library.storage.categories import count_files_by_category
from earmark.library.storage.contents import select_partial_files
from earmark.library.storage.database import Database
from earmark.library.storage.directories import count_files_by_directory, select_directory_errors
from earmark.library.storage.files import select_skips
from earmark.library.storage.filters import FileFilter
from earmark.library.storage.results import ResultStore, count_results
from earmark.library.storage.volumes import VolumeTracker
from earmark.similarity.registry import SEARCH_METHODS


def read_status(database: Database, stores: Iterable[ResultStore]) -> Status:
    """Count the library's files, and those that lack a result in one of `stores`."""
    with database.read_transaction():
        volumes = VolumeTracker(database)
        directories = count_files_by_directory(database)
        result_counts = count_results(database)
        category_counts = count_files_by_category(database)
        directory_errors = select_directory_errors(database)
        skips = select_skips(database, FileFilter())
        partial_files = select_partial_files(database, FileFilter())
        model_name = database.get_setting("model")
        pending_paths = {*store.find_unanalyzed_paths(FileFilter()) for store in stores}
    file_counts, offline_count = Counter(dict.fromkeys(volumes.get_roots("indexed"), 0)), 0
    for directory, file_count, _ in directories:
        file_counts[volumes.find_indexed_root(directory) or directory] += file_count
        offline_count += file_count if volumes.find_offline_root(directory) else 0
    return Status(
        path=database.directory,
        files=file_counts.total(),
        offline=offline_count,
        seconds=sum(seconds for _, _, seconds in directories),
        bytes=database.path.stat().st_size if database.path.exists() else 0,
        folders=tuple(
            IndexedDirectory(
                Path(root),
                file_count,
                offline=bool(volumes.find_offline_root(root)),
                complete=root not in volumes.incomplete_roots,
            )
            for root, file_count in sorted(file_counts.items())
        ),
        methods=_get_method_counts(result_counts),
        skipped=(*(Skip(Path(path), error) for path, error in directory_errors.items()), *skips),
        model=model_name,
        pending=len(pending_paths),
        partial=tuple(partial_files),
        categories=category_counts,
    )


def _get_method_counts(result_counts: dict[str, int]) -> dict[str, int]:
    """Keep the analyzers that are search methods. A model's is reported as `default+<model>`."""
    counts = {name.replace("model:", "default+", 1): count for name, count in result_counts.items()}
    return {name: n for name, n in counts.items() if name.partition("+")[0] in SEARCH_METHODS}
