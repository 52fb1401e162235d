"""Compute the results that stored files lack, after an upgrade or for a new method or model."""

import logging
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import lru_cache

from earmark.fileio.file_status import FileStat
from earmark.library.indexing.analyzers import MethodStores
from earmark.library.indexing.ingestion import Ingester
from earmark.library.storage.database import Database
from earmark.library.storage.filters import FileFilter
from earmark.library.storage.results import ResultStore
from earmark.library.storage.volumes import VolumeTracker
from earmark.parallel.worker_pool import ProgressCallback, WorkerPool

_logger = logging.getLogger("earmark")


class Backfiller:
    """Runs backfills outside a scan, with its own workers, so that neither blocks the other."""

    def __init__(self, database: Database, create_workers: Callable[[], WorkerPool]) -> None:
        self._database, self._create_workers = database, create_workers
        self._lock = threading.Lock()
        self._find_cached_paths = lru_cache(16)(_find_unanalyzed_paths)

    def backfill_passes(
        self,
        passes: Sequence[Sequence[ResultStore]],
        file_filter: FileFilter,
        progress: ProgressCallback | None,
    ) -> int:
        """Backfill each pass in turn, and return the number of decodes."""
        with self._lock, closing(self._create_workers()) as workers:
            ingester = Ingester(self._database, VolumeTracker(self._database), workers, progress)
            return sum(backfill_results(ingester, stores, file_filter) for stores in passes)

    def prepare_search(
        self,
        stores: MethodStores,
        file_filter: FileFilter,
        progress: ProgressCallback | None,
        *,
        needs_current: bool,
    ) -> None:
        """Backfill the files that a search could not find otherwise, and report any that remain.

        Unless it `needs_current` results, those of a compatible version are sufficient.
        """
        # Other conditions may depend on the results that are missing.
        scope = FileFilter(within=file_filter.within)
        first_pass, revision = stores.passes[0], self._database.get_setting("revision")
        paths = self._find_cached_paths(first_pass, scope, needs_current, revision)
        if not paths:
            return
        online_count = len(_stat_online_files(VolumeTracker(self._database), paths))
        if online_count and not self._database.is_read_only:
            _logger.warning(
                "Backfilling before the search; files to analyze: %s.", f"{online_count:,}"
            )
            self.backfill_passes([first_pass], scope, progress)
            missing_count = len(paths) - online_count
        else:
            missing_count = len(paths)
        if missing_count:
            _logger.warning(
                "%s files lack the analysis that this search needs; run `earmark index` when "
                "they are online and the library is writable.",
                f"{missing_count:,}",
            )


def backfill_results(
    ingester: Ingester, stores: Sequence[ResultStore], file_filter: FileFilter
) -> int:
    """Run each analyzer of one pass on the online files that lack its result; return how many.

    Results are committed as they arrive, so an interrupted backfill resumes where it stopped.
    """
    missing_stores = defaultdict[str, list[ResultStore]](list)
    for store in stores:
        for path in store.find_unanalyzed_paths(file_filter):
            missing_stores[path].append(store)
    volumes = VolumeTracker(stores[0].database)
    groups = defaultdict[tuple[ResultStore, ...], list[FileStat]](list)
    for file in _stat_online_files(volumes, list(missing_stores)):
        groups[tuple(missing_stores[file.path])].append(file)
    for group_stores, files in groups.items():
        ingester.ingest_files(files, group_stores)
    for store in stores:
        store.finish_backfill()
    return sum(map(len, groups.values()))


def _find_unanalyzed_paths(
    stores: Sequence[ResultStore], file_filter: FileFilter, needs_current: bool, revision: int
) -> list[str]:
    """Return the files that a search would miss. `revision` only keys the cache."""
    if needs_current:
        return sorted({*store.find_unanalyzed_paths(file_filter) for store in stores})
    return stores[0].find_unanalyzed_paths(file_filter, accept_compatible=True)


def _stat_online_files(volumes: VolumeTracker, paths: Sequence[str]) -> list[FileStat]:
    """Return those of the files at `paths` that exist, probing an offline directory only once."""
    directories = {os.path.dirname(path) for path in paths}
    offline_directories = set(filter(volumes.find_offline_root, directories))
    online_paths = (path for path in paths if os.path.dirname(path) not in offline_directories)
    return [file for file in map(FileStat.from_path, online_paths) if file is not None]
