"""Candidate generation: choose the files that a search method scores."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, zip_longest

import numpy as np

from earmark.array_types import Array, FloatArray
from earmark.library.indexing.analyzers import MethodStores
from earmark.library.retrieval.descriptions import load_descriptions
from earmark.library.retrieval.excerpts import ExcerptIndex
from earmark.library.retrieval.vector_index import (
    IndexSnapshot,
    MaskedIndex,
    VectorIndex,
    find_nearest_fused,
)
from earmark.library.storage.contents import select_content_ids, select_orphaned_content_ids
from earmark.library.storage.files import FileRecord, select_files
from earmark.library.storage.filters import FileFilter
from earmark.similarity.base import Query
from earmark.similarity.description import Description, DescriptionBatch

#: If up to this many events pass the filter, all are scored.
MAX_EXHAUSTIVE_EVENTS = 2_500
#: Otherwise this many contents are, or three for each requested hit.
CANDIDATE_COUNT = 256
# Loading long candidates stops early once they hold this many events.
_MAX_CANDIDATE_EVENTS = 20_000
# A long query looks up this many of its events, and their centroid.
_MAX_QUERY_VECTORS = 12
# This many contents that share sub-fingerprints with the query join the candidates.
_EXCERPT_CANDIDATE_COUNT = 16
_FILTER_CACHE_SIZE = 4


@dataclass(frozen=True, slots=True)
class Candidates:
    """Files in the order of their paths, and their descriptions; None if there is no file."""

    files: Sequence[FileRecord]
    batch: DescriptionBatch | None


@dataclass(frozen=True, slots=True)
class _FilteredIndex:
    """The contents that pass a filter, when they have too many events to score."""

    #: Whether each content, by id, passes. Any higher id has the last value.
    content_mask: Array
    #: The indexes that queries have used so far, by name; None if one has no rows.
    indexes: dict[str, MaskedIndex | None]


class CandidateRetriever:
    """Retrieves candidates for one method, with caches that last until the library changes."""

    def __init__(self, stores: MethodStores) -> None:
        self.stores, self._database = stores, stores.database
        self._lock = threading.Lock()
        self._indexes: dict[str, VectorIndex] = {}
        fingerprints = stores.by_name.get("fingerprint")
        self._excerpt_index = ExcerptIndex(fingerprints) if fingerprints else None
        self._apply_cached_filter = lru_cache(_FILTER_CACHE_SIZE)(self._apply_filter)
        self._revision = self._purge_count = -1

    def get_candidates(self, query: Query, file_filter: FileFilter, top: int) -> Candidates:
        """Return the files among which the `top` best for `query` are expected."""
        lookups = self._compute_lookups(query)
        with self._lock, self._database.read_transaction():
            self._invalidate_caches()
            # Only a filter by collection depends on user data.
            user_revision = file_filter.collection and self._database.get_setting(
                "collection_revision"
            )
            filtered = self._apply_cached_filter(file_filter, user_revision)
            if isinstance(filtered, Candidates):
                return filtered
            for name in {*lookup for lookup in lookups} - filtered.indexes.keys():
                snapshot = self._get_snapshot(name)
                filtered.indexes[name] = (
                    snapshot.apply_mask(filtered.content_mask) if snapshot else None
                )
        count, use_codes = max(CANDIDATE_COUNT, 3 * top), query.score_options.focus is None
        # A text's cosines are too low for binary codes to preserve their order.
        use_codes &= query.text is None
        rankings = [
            find_nearest_fused(
                [
                    (index, vector)
                    for name, vector in lookup.items()
                    if (index := filtered.indexes[name])
                ],
                count,
                use_binary_codes=use_codes,
            ).tolist()
            for lookup in lookups
        ]
        interleaved = dict.fromkeys(*row for row in zip_longest(*rankings))
        content_ids = [each for each in islice(interleaved, count) if each is not None]
        excerpt_ids = self._find_excerpt_sources(query, filtered.content_mask)
        with self._database.read_transaction():
            descriptions = self._load_candidates(content_ids, top)
            missing_ids = [each for each in excerpt_ids if each not in descriptions]
            descriptions.update(load_descriptions(self.stores, missing_ids))
            files = select_files(self._database, file_filter, content_ids=descriptions)
        files = _limit_identical_files(files, top + len(query.examples))
        return _build_candidates(files, descriptions, is_prefiltered=True)

    def _find_excerpt_sources(self, query: Query, content_mask: Array) -> list[int]:
        if not (self._excerpt_index and query.examples and query.examples[0].fingerprint.size):
            return []
        fingerprint = query.examples[0].fingerprint
        count = max(_EXCERPT_CANDIDATE_COUNT, query.top)
        return self._excerpt_index.find_content_ids(fingerprint, count, content_mask)

    def _get_snapshot(self, name: str) -> IndexSnapshot | None:
        if name not in self._indexes:
            analyzer_ids = [*store.analyzer_ids for store in self.stores.by_name.values()]
            self._indexes[name] = VectorIndex(self._database, analyzer_ids, name)
        return self._indexes[name].get_snapshot()

    def _invalidate_caches(self) -> None:
        if (revision := self._database.get_setting("revision")) != self._revision:
            self._revision = revision
            self._apply_cached_filter.cache_clear()
            if (purge_count := self._database.get_setting("purges")) != self._purge_count:
                self._purge_count, self._indexes = purge_count, {}

    def _apply_filter(self, file_filter: FileFilter, _: object) -> Candidates | _FilteredIndex:
        if (snapshot := self._get_snapshot("default")) is not None:
            content_mask = self._build_content_mask(file_filter, snapshot)
            index = snapshot.apply_mask(content_mask)
            if np.count_nonzero(index.exclusion_mask == 0) > MAX_EXHAUSTIVE_EVENTS:
                return _FilteredIndex(content_mask, {"default": index})
        files = select_files(self._database, file_filter)
        content_ids = sorted({file.content_id for file in files})
        return _build_candidates(files, dict(load_descriptions(self.stores, content_ids)))

    def _build_content_mask(self, file_filter: FileFilter, snapshot: IndexSnapshot) -> Array:
        """Return whether each content, by id, has a file that passes the filter."""
        is_unfiltered = file_filter == FileFilter()
        exceptions = (
            select_orphaned_content_ids(self._database)
            if is_unfiltered
            else select_content_ids(self._database, file_filter)
        )
        # The last entry stands for the contents that have no row here, and so no description.
        mask = np.full(snapshot.content_ids.max() + 2, is_unfiltered)
        mask[exceptions[exceptions < len(mask)]] = not is_unfiltered
        mask[-1] = False
        return mask

    def _compute_lookups(self, query: Query) -> list[dict[str, FloatArray]]:
        """Return the lookups of a query, each with one weighted vector for each index name."""
        method, focus = self.stores.method, query.score_options.focus
        lookups = [
            dict(zip(vectors, rows, strict=True))
            for vectors in (method.compute_query_vectors(e, focus=focus) for e in query.examples)
            for rows in zip(*vectors.values(), strict=True)
        ]
        text_vectors = query.text.vectors if query.text else {}
        text_lookups: list[dict[str, FloatArray]] = [{k: v} for k, v in text_vectors.items()]
        if len(lookups) <= 1:
            return text_lookups + lookups
        # The centroid comes first: it finds what several events have in common.
        centroid = {
            name: np.sum([each[name] for each in lookups if name in each], axis=0) / len(lookups)
            for name in dict.fromkeys(*lookup for lookup in lookups)
        }
        indices = np.unique(np.linspace(0, len(lookups) - 1, _MAX_QUERY_VECTORS, dtype=int))
        return [*text_lookups, centroid, *(lookups[index] for index in indices)]

    def _load_candidates(self, content_ids: list[int], top: int) -> dict[int, Description]:
        descriptions, event_count = {}, 0
        for content_id, description in load_descriptions(self.stores, content_ids):
            descriptions[content_id] = description
            event_count += len(description.sounds)
            if event_count > _MAX_CANDIDATE_EVENTS and len(descriptions) >= 2 * top:
                break
        return descriptions


def _limit_identical_files(files: Sequence[FileRecord], max_count: int) -> list[FileRecord]:
    counts: Counter[int] = Counter()
    kept_files = []
    for file in files:
        counts[file.content_id] += 1
        if counts[file.content_id] <= max_count:
            kept_files.append(file)
    return kept_files


def _build_candidates(
    files: Sequence[FileRecord],
    descriptions: dict[int, Description],
    *,
    is_prefiltered: bool = False,
) -> Candidates:
    files = [file for file in files if file.content_id in descriptions]
    if not files:
        return Candidates(files, None)
    items = [descriptions[file.content_id] for file in files]
    return Candidates(
        files, DescriptionBatch.from_descriptions(items, is_prefiltered=is_prefiltered)
    )
