"""Deduplicate files by content, dispatch the new ones to workers, and commit their results."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import batched

from earmark.errors import EarmarkError, InternalError, UnavailableError
from earmark.fileio.file_status import FileStat
from earmark.library.indexing.worker import FileAnalysis, analyze_file, compute_content_hash
from earmark.library.storage.contents import (
    ContentHash,
    find_content_id,
    insert_content,
    select_known_sizes,
)
from earmark.library.storage.database import Database
from earmark.library.storage.files import UNKNOWN_SIGNATURE, insert_skip, upsert_file
from earmark.library.storage.results import ResultStore, mark_analyzers_incomplete
from earmark.library.storage.volumes import VolumeTracker, is_missing
from earmark.parallel.worker_pool import ProgressCallback, WorkerPool
from earmark.similarity.neural.analyzer import ModelAnalyzer

#: A crash loses at most this much finished work.
COMMIT_INTERVAL_SECONDS = 0.5
# Files are ingested in batches, so that those just hashed are still in the page cache.
_BATCH_SIZE = 4096
# A model analyzes fewer files than this in seconds.
_MIN_ANNOUNCED_FILES = 200


class Ingester:
    """The writer of one scan or backfill. Only this process writes; workers only read audio."""

    def __init__(
        self,
        database: Database,
        volumes: VolumeTracker,
        workers: WorkerPool,
        progress: ProgressCallback | None = None,
    ) -> None:
        self._database, self._volumes, self._workers = database, volumes, workers
        self._progress = progress or (lambda done, total: None)
        #: The ids of the files that are newly readable, and of those whose content changed.
        self.added_ids: set[int] = set()
        self.updated_ids: set[int] = set()
        #: The files that disappeared before they were read.
        self.vanished_paths: set[str] = set()
        #: The message for each file whose task hit a bug. Nothing is stored, so it is retried.
        self.internal_errors: dict[str, str] = {}
        self._stores: Sequence[ResultStore] = ()
        self._pending_analyses: list[FileAnalysis] = []
        self._pending_files: list[tuple[FileStat, ContentHash | EarmarkError]] = []
        self._done_count = self._total_count = 0
        self._last_commit_time = time.monotonic()

    def ingest_files(self, files: Sequence[FileStat], stores: Sequence[ResultStore]) -> None:
        """Store the files with a result in each of `stores`, or with the reason for a skip."""
        self._stores = stores
        self._total_count += len(files)
        if files and isinstance(analyzer := stores[0].analyzer, ModelAnalyzer):
            self._workers.configure_for_model(analyzer.prepare_workers())
            # A model is far slower, so its pass gets a count, and a time estimate, of its own.
            self._done_count, self._total_count = 0, len(files)
            if len(files) >= _MIN_ANNOUNCED_FILES:
                logging.getLogger("earmark").warning(
                    f"The library can be searched now, while {analyzer.model.name} analyzes "
                    f"{len(files):,} files. If this is interrupted, `earmark backfill` resumes it."
                )
        try:
            for batch in batched(files, _BATCH_SIZE, strict=False):
                self._progress(self._done_count, self._total_count)
                self._analyze_groups(self._group_unanalyzed_files(batch))
                self._commit()
        finally:
            self._commit()

    def _group_unanalyzed_files(self, files: Sequence[FileStat]) -> list[list[FileStat]]:
        """Record the files whose content has its results, and group the rest where identical."""
        size_counts = Counter(file.size for file in files)
        size_counts.update(select_known_sizes(self._database, size_counts))
        # A file with a unique size is new, and need not be read twice.
        groups: dict[object, list[FileStat]] = {f: [f] for f in files if size_counts[f.size] == 1}
        hash_candidates = [file for file in files if size_counts[file.size] > 1]
        paths = [file.path for file in hash_candidates]
        for index, outcome in self._workers.map(compute_content_hash, paths):
            if isinstance(outcome, EarmarkError) or self._is_analyzed(outcome):
                self._record_file(hash_candidates[index], outcome)
            else:
                groups.setdefault(outcome, []).append(hash_candidates[index])
        return sorted(groups.values())

    def _is_analyzed(self, content_hash: ContentHash) -> bool:
        content_id = find_content_id(self._database, content_hash)
        return content_id is not None and all(s.has_result(content_id) for s in self._stores)

    def _analyze_groups(self, groups: list[list[FileStat]]) -> None:
        """Analyze the first file of each group of identical files."""
        task = partial(analyze_file, analyzers=[store.analyzer for store in self._stores])
        retry_files = []
        for index, result in self._workers.map(task, [group[0].path for group in groups]):
            first, *identical_files = groups[index]
            outcome = result if isinstance(result, EarmarkError) else result.content.hash
            if not isinstance(result, EarmarkError):
                self._pending_analyses.append(result)
            self._record_file(first, outcome)
            if identical_files and (
                isinstance(result, UnavailableError) or FileStat.from_path(first.path) != first
            ):
                retry_files += identical_files
            else:
                for file in identical_files:
                    self._record_file(file, outcome)
        if retry_files:
            self._analyze_groups([[file] for file in retry_files])

    def _record_file(self, file: FileStat, outcome: ContentHash | EarmarkError) -> None:
        if isinstance(outcome, EarmarkError) and is_missing(file.path):
            self.vanished_paths.add(file.path)
        elif isinstance(outcome, InternalError):
            self.internal_errors[file.path] = str(outcome)
        else:
            self._pending_files.append((file, outcome))
        self._done_count += 1
        self._progress(self._done_count, self._total_count)
        if time.monotonic() - self._last_commit_time >= COMMIT_INTERVAL_SECONDS:
            self._commit()

    def _commit(self) -> None:
        analyses, files = self._pending_analyses, self._pending_files
        self._pending_analyses, self._pending_files = [], []
        if files:
            with self._database.write_transaction():
                results = {insert_content(self._database, a.content): a.results for a in analyses}
                for index, store in enumerate(self._stores):
                    store.store({key: each[index] for key, each in results.items()})
                if any([self._write_file(file, outcome) for file, outcome in files]):  # noqa: C419
                    analyzer_ids = [store.id for store in self._stores]
                    mark_analyzers_incomplete(self._database, except_ids=analyzer_ids)
        self._last_commit_time = time.monotonic()

    def _write_file(self, file: FileStat, outcome: ContentHash | EarmarkError) -> bool:
        """Store one file. Return whether other analyzers may now lack a result for it."""
        upsert = partial(upsert_file, self._database, self._volumes, file.path)
        if isinstance(outcome, EarmarkError):
            is_transient = isinstance(outcome, UnavailableError)
            signature = UNKNOWN_SIGNATURE if is_transient else file.signature
            file_id, _ = upsert(stat_signature=signature, content_id=None)
            for store in self._stores:
                insert_skip(self._database, file_id, store.id, str(outcome))
            return True
        content_id = find_content_id(self._database, outcome)
        file_id, previous_id = upsert(stat_signature=file.signature, content_id=content_id)
        if content_id != previous_id:
            (self.added_ids if previous_id is None else self.updated_ids).add(file_id)
        return content_id != previous_id
