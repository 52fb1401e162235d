"""`Library`, the public interface to a persistent index."""

import logging
import os
import threading
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import platformdirs

from earmark.audio.source import Source
from earmark.errors import DamagedLibraryError, NotFoundError
from earmark.fileio.paths import StrPath, make_absolute
from earmark.library.indexing.analyzers import MethodStores
from earmark.library.indexing.backfill import Backfiller
from earmark.library.indexing.indexer import index_paths
from earmark.library.results import Duplicates, Entry, Hit, IndexReport, Status
from earmark.library.retrieval.browser import LibraryBrowser
from earmark.library.retrieval.candidates import CandidateRetriever
from earmark.library.retrieval.query_attributes import (
    analyze_query,
    resolve_relative_filters,
    search_same_note_first,
)
from earmark.library.retrieval.request import SearchRequest
from earmark.library.retrieval.search import build_query, search_by_audio, search_by_keywords
from earmark.library.status import read_status
from earmark.library.storage import collections, maintenance
from earmark.library.storage.database import Database
from earmark.library.storage.entries import load_entries
from earmark.library.storage.files import (
    count_files,
    has_readable_file,
    select_files,
    select_files_by_id,
)
from earmark.library.storage.filters import FileFilter, normalize_paths
from earmark.library.storage.removed_files import forget_paths
from earmark.library.storage.results import ResultStore
from earmark.library.storage.settings import load_model_setting, save_model_setting
from earmark.library.storage.volumes import VolumeTracker
from earmark.notebook import HitList
from earmark.parallel.worker_pool import ProgressCallback, WorkerPool
from earmark.pretrained.model_spec import ModelName, resolve_model
from earmark.similarity.base import ModelMethod
from earmark.similarity.registry import MethodLike, get_search_method
lazy from earmark.array_types import Float32Array
lazy from earmark.library.retrieval.descriptions import load_descriptions
lazy from earmark.library.retrieval.duplicates import find_duplicate_groups
lazy from earmark.library.retrieval.text_search import search_by_text
lazy from earmark.similarity.api import pool_descriptions

#: A file of the library: its id, its hit or entry, or its path. A directory means all its files.
type FileReference = int | Hit | Entry | StrPath


def get_default_directory() -> Path:
    """Return the directory of the library that is used when none is named."""
    return make_absolute(
        os.environ.get("EARMARK_LIBRARY")
        or platformdirs.user_data_path("earmark", appauthor=False) / "library"
    )


class Library:
    """A persistent, searchable index of audio files. Threads can share one.

    Parameters
    ----------
    folder : path, optional
        The library's directory. By default `EARMARK_LIBRARY`, or one in the user data directory.
    model : str or path, optional
        A pretrained model that extends the default method, or "none". `index` saves the choice.
    jobs : int, optional
        The number of worker processes; by default one for each core.
    cluster : str, optional
        The address of a Dask scheduler whose workers analyze the files.
    create : bool
        If false, a library that does not exist is not created, and behaves as an empty one.

    Examples
    --------
    >>> with earmark.Library("sounds.earmark") as library:
    ...     library.index("sounds")
    ...     hits = library.search("kick.wav", top=5, max_duration=2)
    """

    def __init__(
        self,
        folder: StrPath | None = None,
        *,
        model: ModelName | None = None,
        jobs: int | None = None,
        cluster: str | None = None,
        create: bool = True,
    ) -> None:
        self.folder = get_default_directory() if folder is None else make_absolute(folder)
        create_workers = partial(WorkerPool, jobs=jobs, cluster=cluster)
        self._workers, self._jobs = create_workers(), jobs
        self._database = Database(self.folder, create=create)
        self._backfiller = Backfiller(self._database, create_workers)
        #: Sorted listings, facet counts, the directory tree and the map.
        self.browser = LibraryBrowser(
            self._database, lambda: self._get_retriever("default").stores.primary
        )
        self._scan_lock = threading.Lock()
        self._retrievers: dict[str, CandidateRetriever] = {}
        self._is_model_explicit = model is not None
        self._checked_model_stores: set[ResultStore] = set()
        try:
            saved_model = None
            with suppress(DamagedLibraryError):  # it must still open, for `index` to repair it
                saved_model = load_model_setting(self._database)
            #: The model that extends the default method, as `earmark.compare` takes it.
            self.model = resolve_model(model, saved_model=saved_model)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the workers and close the database."""
        with closing(self._database):
            self._workers.close()

    @property
    def is_empty(self) -> bool:
        """Whether the library holds no readable file."""
        return not has_readable_file(self._database)

    @property
    def hears_words(self) -> bool:
        """Whether `search` takes `text`, which it does with or without a model."""
        return True

    def set_model(self, model: ModelName, *, progress: ProgressCallback | None = None) -> None:
        """Switch to another model, or to "none". The next `index` saves and backfills it.

        `progress` is called with the bytes downloaded and their total.
        """
        self.model = resolve_model(model, saved_model=self.model, progress=progress)
        self._is_model_explicit, self._retrievers = True, {}

    def index(
        self,
        *paths: StrPath,
        method: MethodLike = "default",
        backfill: bool = True,
        progress: ProgressCallback | None = None,
    ) -> IndexReport:
        """Add directories or files, or bring them up to date. A damaged library is repaired.

        Parameters
        ----------
        *paths : path
            What to scan. With none, everything that was indexed before.
        method : str, callable or SearchMethod
            The search method to analyze the files for, as `earmark.describe` takes it.
        backfill : bool
            Whether to end with a `backfill` of these paths.
        progress : callable, optional
            Called with the number of files done and their total.
        """
        with self._scan_lock:
            if not maintenance.is_repair_scheduled(self._database):
                with suppress(DamagedLibraryError):
                    return self._scan_paths(paths, method, backfill, progress)
            logging.getLogger("earmark").warning("Repairing the damaged library.")
            maintenance.repair_library(self._database)
            self._retrievers = {}
            return self._scan_paths(paths, method, backfill, progress)

    def backfill(
        self,
        *,
        within: StrPath | Sequence[StrPath] = (),
        method: MethodLike = "default",
        progress: ProgressCallback | None = None,
    ) -> int:
        """Compute the results that online files lack, as after an upgrade or a change of model.

        Searches keep working meanwhile, and an interrupted backfill resumes where it stopped.
        Returns the number of files that were decoded.
        """
        stores = self._get_retriever(method).stores
        return self._backfiller.backfill_passes(stores.passes, FileFilter(within=within), progress)

    def search(
        self,
        query: Source | SearchRequest | None = None,
        *,
        progress: ProgressCallback | None = None,
        **options: Any,
    ) -> list[Hit]:
        """Find the time ranges that are most like a sound or a text, or list files by a filter.

        Parameters
        ----------
        query : path, Audio or SearchRequest, optional
            The main example, or a whole request.
        progress : callable, optional
            Called if the search must first backfill some files.
        **options
            The fields of `SearchRequest` and `FileFilter`, such as `top`, `text` and `match`.

        Returns
        -------
        list of Hit
            Best first. An example's own time range is never a hit.
        """
        if isinstance(query, SearchRequest):
            request = replace(query, **options)
        else:
            request = SearchRequest(query=query, **options)
        return HitList(self._run_search(request, progress))

    def get_vectors(
        self, *, method: MethodLike = "default", **filters: Any
    ) -> tuple[list[Path], Float32Array]:
        """Return the stored vector of each file, as `earmark.embed` computes it.

        Parameters
        ----------
        method : str, callable or SearchMethod
            The search method. Files that it has not analyzed yet are analyzed first.
        **filters
            The fields of `FileFilter`.

        Returns
        -------
        paths : list of Path
            Sorted.
        vectors : ndarray of float32, shape (len(paths), d)
        """
        file_filter, stores = FileFilter(**filters), self._get_retriever(method).stores
        self._check_filter(file_filter)
        self._backfiller.prepare_search(stores, file_filter, None, needs_current=True)
        with self._database.read_transaction():
            files = select_files(self._database, file_filter)
            descriptions = dict(load_descriptions(stores, sorted({f.content_id for f in files})))
        files = [file for file in files if file.content_id in descriptions]
        vectors = pool_descriptions(stores.method, [descriptions[f.content_id] for f in files])
        return [Path(file.path) for file in files], vectors

    def count(self, **filters: Any) -> int:
        """Return the number of files that pass `filters`, the fields of `FileFilter`."""
        self._check_filter(file_filter := FileFilter(**filters))
        if file_filter.uses_attributes:
            self._backfill_attributes(file_filter, None)
        return count_files(self._database, file_filter)

    def duplicates(
        self,
        *,
        within: StrPath | Sequence[StrPath] = (),
        variants: bool = False,
        progress: ProgressCallback | None = None,
    ) -> list[Duplicates]:
        """Find the groups of identical files and copies, verified on their decoded audio.

        Parameters
        ----------
        within : path or sequence of paths
            Consider only the files under these.
        variants : bool
            Add groups of edited or processed versions, and of files that cannot be verified.
        progress : callable, optional
            Called with the count done and the total, for each stage in turn.
        """
        stores, file_filter = self._get_retriever("default").stores, FileFilter(within=within)
        self._backfiller.prepare_search(stores, file_filter, progress, needs_current=False)
        return find_duplicate_groups(
            stores.by_name["fingerprint"],
            file_filter,
            variants=variants,
            jobs=self._jobs,
            progress=progress,
        )

    def entry(self, id: int) -> Entry:
        """Return the file that has this id, as in `Hit.id`."""
        files = select_files_by_id(self._database, [id])
        if not files:
            raise NotFoundError(
                f"the library has no file with id={id}; it was removed or forgotten"
            )
        if entries := load_entries(self._database, VolumeTracker(self._database), files):
            return entries[files[0]]
        raise NotFoundError(f"{files[0].path} was moved, renamed or deleted; rescan the library")

    def status(self) -> Status:
        """Return what the library holds, and what it skipped."""
        return read_status(self._database, self._get_retriever("default").stores.by_name.values())

    def check(self) -> list[str]:
        """Read the whole library, and return a description of each damage. `index` repairs it."""
        return maintenance.find_damage(self._database)

    def backup(self, output_directory: StrPath, *, force: bool = False) -> Path:
        """Copy the library, even during a scan. `force` replaces an earlier backup there."""
        return maintenance.write_backup(
            self._database, make_absolute(output_directory), force=force
        )

    def forget(self, *paths: StrPath) -> int:
        """Delete the entries of directories or files, and return how many. No file is touched."""
        with self._scan_lock:
            return forget_paths(self._database, normalize_paths(paths))

    def list_collections(self) -> dict[str, int]:
        """Return the number of files in each collection. `search(collection=...)` lists them."""
        return collections.count_members(self._database)

    def add_to_collection(self, name: str, *files: FileReference) -> int:
        """Add files, by id, hit, entry or path, to a new or existing collection.

        Returns the number that it did not hold already.
        """
        return collections.insert_members(self._database, name, self._resolve_file_ids(files))

    def remove_from_collection(self, name: str, *files: FileReference) -> int:
        """Remove files from a collection, and return how many it held."""
        return collections.delete_members(self._database, name, self._resolve_file_ids(files))

    def rename_collection(self, name: str, new_name: str) -> None:
        """Rename a collection."""
        collections.rename_collection(self._database, name, new_name)

    def delete_collection(self, name: str) -> None:
        """Delete a collection. Its files stay in the library."""
        collections.delete_collection(self._database, name)

    def _run_search(self, request: SearchRequest, progress: ProgressCallback | None) -> list[Hit]:
        self._check_filter(request)
        if query_attributes := analyze_query(request):
            request = resolve_relative_filters(request, query_attributes)
        root_note = query_attributes and request.ranks_by_note and query_attributes.root_note
        if request.uses_attributes or root_note:
            self._backfill_attributes(request, progress)
        if request.is_listing and not request.needs_current_analysis:
            return search_by_keywords(self._database, request)
        retriever = self._get_retriever(request.method)
        encoded = None if request.is_listing else build_query(retriever.stores.method, request)
        # A running scan ends with its own backfill.
        needs_current = request.needs_current_analysis and not self._scan_lock.locked()
        self._backfiller.prepare_search(
            retriever.stores, request.file_filter, progress, needs_current=needs_current
        )
        if encoded is None:
            return search_by_keywords(self._database, request)
        self._prepare_model_results(retriever.stores, request.file_filter, progress)
        search = partial(search_by_text if encoded.text else search_by_audio, retriever, encoded)
        return search_same_note_first(search, request, root_note) if root_note else search(request)

    def _scan_paths(
        self,
        paths: Sequence[StrPath],
        method: MethodLike,
        backfill: bool,
        progress: ProgressCallback | None,
    ) -> IndexReport:
        stores = self._get_retriever(method).stores
        if self._is_model_explicit and self.model != load_model_setting(self._database):
            if isinstance(stores.method, ModelMethod):
                stores.method.check_model()
            save_model_setting(self._database, self.model)
        return index_paths(
            stores, self._workers, normalize_paths(paths), progress, backfill=backfill
        )

    def _get_retriever(self, method: MethodLike) -> CandidateRetriever:
        model = self.model if method == "default" or self._is_model_explicit else None
        instance = get_search_method(method, model)
        key = method if isinstance(method, str) else f"{instance.name} {instance.version}"
        retrievers = self._retrievers
        if key not in retrievers:
            retrievers.setdefault(key, CandidateRetriever(MethodStores(self._database, instance)))
        return retrievers[key]

    def _backfill_attributes(
        self, file_filter: FileFilter, progress: ProgressCallback | None
    ) -> None:
        if not self._scan_lock.locked():  # a running scan ends with its own backfill
            stores = self._get_retriever("default").stores
            self._backfiller.prepare_search(stores, file_filter, progress, needs_current=True)

    def _prepare_model_results(
        self, stores: MethodStores, file_filter: FileFilter, progress: ProgressCallback | None
    ) -> None:
        """Backfill a model that was chosen for this search. The saved one is not waited for."""
        if stores.model is None or stores.model in self._checked_model_stores:
            return
        scope = FileFilter(within=file_filter.within)
        if self.model != load_model_setting(self._database) and not self._database.is_read_only:
            self._backfiller.backfill_passes([[stores.model]], scope, progress)
            return
        self._checked_model_stores.add(stores.model)
        if stores.model.find_unanalyzed_paths(scope, accept_compatible=True, limit=1):
            logging.getLogger("earmark").warning(
                "The model has not analyzed every file yet, so some are ranked without it; "
                "`earmark backfill` analyzes those that are online."
            )

    def _check_filter(self, file_filter: FileFilter) -> None:
        if file_filter.collection is not None:
            collections.check_collection_exists(self._database, file_filter.collection)

    def _resolve_file_ids(self, files: Iterable[FileReference]) -> list[int]:
        file_ids = []
        for file in files:
            if isinstance(file, int | Hit | Entry):
                file_id = file if isinstance(file, int) else file.id
                records = select_files_by_id(self._database, [file_id])
            else:
                records = select_files(self._database, FileFilter(within=file))
            if not records:
                raise NotFoundError(f"the library does not hold {getattr(file, 'path', file)}")
            file_ids += [record.id for record in records]
        return file_ids
