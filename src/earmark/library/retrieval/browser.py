"""Explore a library without a query: listings, facets, the directory tree and the map."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from earmark.fileio.paths import StrPath, make_absolute
from earmark.library.results import Entry
from earmark.library.storage import browsing
from earmark.library.storage.collections import check_collection_exists
from earmark.library.storage.database import Database
from earmark.library.storage.directories import count_files_by_directory
from earmark.library.storage.entries import load_entries
from earmark.library.storage.files import count_files
from earmark.library.storage.filters import FileFilter
from earmark.library.storage.path_encoding import iter_ancestors
from earmark.library.storage.results import ResultStore
from earmark.library.storage.volumes import VolumeTracker
from earmark.similarity.semantic.taxonomy import load_taxonomy
lazy from earmark.library.retrieval.sound_map import update_map_points


@dataclass(frozen=True, slots=True)
class Listing:
    """A page of files, and the `total` number that passed the filter at the last scan."""

    total: int
    files: tuple[Entry, ...]


@dataclass(frozen=True, slots=True)
class DirectoryNode:
    """A directory, with the number of `files` in it and under it.

    It is not `complete` if it is an indexed directory whose last scan did not finish.
    """

    path: Path
    files: int
    has_children: bool
    complete: bool


@dataclass(frozen=True, slots=True)
class SoundMap:
    """Files in two dimensions, as parallel lists.

    Attributes
    ----------
    ids : list of int
        File ids.
    x, y : list of float
        Positions, roughly in [-1, 1]. Files that sound alike are close.
    category_indices : list of int
        Indices into `categories`, or -1 for a file that has no category.
    categories : list of str
        The top-level categories.
    pending : int
        The number of files that pass the filter and have no position; see `update_map`.
    """

    ids: list[int]
    x: list[float]
    y: list[float]
    category_indices: list[int]
    categories: list[str]
    pending: int


class LibraryBrowser:
    """The type of `Library.browser`. `**filters` are the fields of `FileFilter`."""

    def __init__(self, database: Database, get_store: Callable[[], ResultStore]) -> None:
        self._database, self._get_store = database, get_store
        # The revision argument only keys these caches.
        self._get_tree = lru_cache(1)(lambda _: self._build_tree())
        self._get_facets = lru_cache(32)(
            lambda _, file_filter: browsing.count_facet_values(database, file_filter)
        )

    def list_files(
        self,
        *,
        sort: browsing.SortKey | None = None,
        descending: bool = False,
        offset: int = 0,
        limit: int = 100,
        **filters: Any,
    ) -> Listing:
        """Return a page of the files that pass `filters`, without those that have been deleted.

        `sort` is name, duration, added, kind, bpm, key, note or loudness. By default, files are
        ordered by relevance to `match`, or else by name.
        """
        file_filter, database = self._build_filter(filters), self._database
        with database.read_transaction():
            total = count_files(database, file_filter)
            files = browsing.select_sorted_files(
                database, file_filter, sort, descending=descending, limit=offset + limit
            )
        entries = load_entries(database, VolumeTracker(database), files[offset:])
        return Listing(total, tuple(entries.values()))

    def count_facets(self, **filters: Any) -> Mapping[str, Mapping[str, int]]:
        """Return `{facet: {value: file_count}}` for group, category, kind, bpm, key and note.

        Each value is valid for the filter of its facet's name, and a group for `category`. A
        facet's counts ignore its own filter, so they show the alternatives to the selected value.
        """
        file_filter = self._build_filter(filters)
        # Starring a file must not cost a recount of the whole library.
        collection_revision = file_filter.collection and self._database.get_setting(
            "collection_revision"
        )
        return self._get_facets(
            (self._database.get_setting("revision"), collection_revision), file_filter
        )

    def list_directories(self, parent: StrPath | None = None) -> list[DirectoryNode]:
        """Return the subdirectories of `parent` that hold files, or else the indexed ones."""
        tree = self._get_tree(self._database.get_setting("revision"))
        return list(tree.get(None if parent is None else str(make_absolute(parent)), ()))

    def update_map(self) -> None:
        """Compute the missing positions of the map. The first call takes several seconds."""
        update_map_points(self._database, self._get_store())

    def get_map(self, **filters: Any) -> SoundMap:
        """Return the positions of the files that pass `filters`."""
        rows = browsing.select_map_rows(self._database, self._build_filter(filters))
        placed = [row for row in rows if row[1] is not None]
        ids, x, y, names = map(list, zip(*placed, strict=True)) if placed else ([], [], [], [])
        categories = list(dict.fromkeys(category.group for category in load_taxonomy().values()))
        indices = {name: index for index, name in enumerate(categories)}
        category_indices = [indices.get(name, -1) for name in names]
        return SoundMap(ids, x, y, category_indices, categories, len(rows) - len(placed))

    def _build_filter(self, filters: Mapping[str, Any]) -> FileFilter:
        file_filter = FileFilter(**filters)
        if file_filter.collection is not None:
            check_collection_exists(self._database, file_filter.collection)
        return file_filter

    def _build_tree(self) -> dict[str | None, list[DirectoryNode]]:
        """Return the children of each directory by its path, and the roots under None."""
        with self._database.read_transaction():
            volumes = VolumeTracker(self._database)
            directories = count_files_by_directory(self._database)
        file_counts: Counter[str] = Counter()
        children: defaultdict[str | None, set[str]] = defaultdict(set)
        children[None].update(volumes.get_roots("indexed"))
        for directory, file_count, _ in directories:
            root = volumes.find_indexed_root(directory) or directory
            for path in iter_ancestors(directory):
                file_counts[path] += file_count
                children[None if path == root else os.path.dirname(path)].add(path)
                if path == root:
                    break
        return {
            parent: [
                DirectoryNode(
                    Path(path),
                    file_counts[path],
                    has_children=path in children,
                    complete=path not in volumes.incomplete_roots,
                )
                for path in sorted(paths, key=str.casefold)
            ]
            for parent, paths in children.items()
        }
