"""Analyzer results, stored by content and by analyzer version."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched
from typing import Any, NamedTuple

import numpy as np

from earmark.analysis.analyzer import Analyzer, AnalyzerResult
from earmark.array_types import Array, IntArray
from earmark.attributes.record import Attributes
from earmark.library.storage.attributes import insert_attributes
from earmark.library.storage.blobs import deserialize_arrays, is_intact, serialize_arrays
from earmark.library.storage.categories import insert_categories
from earmark.library.storage.database import IN_IDS, Database, encode_ids
from earmark.library.storage.filters import FileFilter
from earmark.library.storage.path_encoding import decode_path
from earmark.library.storage.vectors import (
    delete_stale_vectors,
    insert_vector_block,
    quantize_vectors,
)
from earmark.similarity.semantic.taxonomy import FileCategories

# Long reads go in pages, between which a scan can write or the reader can stop.
_PAGE_SIZE = 32


class EncodedResult(NamedTuple):
    """An `AnalyzerResult` that a worker has prepared for storage."""

    arrays: bytes
    #: int8 rows by index name.
    index_vectors: Mapping[str, IntArray]
    record: Any


def encode_result(result: AnalyzerResult) -> EncodedResult:
    """Serialize the arrays of `result`, and quantize its vectors."""
    vectors = {name: quantize_vectors(rows) for name, rows in result.index_vectors.items()}
    return EncodedResult(serialize_arrays(result.arrays), vectors, result.record)


def register_analyzer(database: Database, name: str, version: str) -> int:
    """Return the id of an analyzer version, which is added if it is new."""
    if (analyzer_id := _find_analyzer_id(database, name, version)) is not None:
        return analyzer_id
    with database.write_transaction():
        database.execute(
            "INSERT OR IGNORE INTO analyzers (name, version, is_complete)"
            " VALUES (?, ?, NOT EXISTS (SELECT 1 FROM files))",
            *(name, version),
        )
    return register_analyzer(database, name, version)


def insert_results(
    database: Database, analyzer_id: int, results: Mapping[int, EncodedResult]
) -> dict[int, EncodedResult]:
    """Store results by content id, in a write transaction. Return those that were new."""
    sql = (
        "INSERT OR IGNORE INTO results (content_id, analyzer_id, arrays) VALUES (?, ?, ?)"
        " RETURNING 1"
    )
    inserted = {
        content_id: result
        for content_id, result in results.items()
        if database.execute(sql, content_id, analyzer_id, result.arrays)
    }
    if records := {k: r.record for k, r in inserted.items() if isinstance(r.record, Attributes)}:
        insert_attributes(database, records)
    insert_categories(
        database, {k: r.record for k, r in inserted.items() if isinstance(r.record, FileCategories)}
    )
    indexes = defaultdict[str, dict[int, IntArray]](dict)
    for content_id, result in inserted.items():
        for index_name, vectors in result.index_vectors.items():
            indexes[index_name][content_id] = vectors
    if indexes:
        sql = "UPDATE analyzers SET index_names = ? WHERE id = ?"
        database.execute(sql, " ".join(indexes), analyzer_id)
    for index_name, rows in indexes.items():
        content_ids = np.repeat(list(rows), [len(vectors) for vectors in rows.values()])
        vectors = np.concatenate(list(rows.values()))
        insert_vector_block(database, analyzer_id, index_name, content_ids, vectors)
    return inserted


def mark_analyzers_incomplete(database: Database, *, except_ids: Sequence[int]) -> None:
    """Record that files were added which only the analyzers `except_ids` have seen."""
    sql = f"UPDATE analyzers SET is_complete = 0 WHERE is_complete AND id NOT {IN_IDS}"
    database.execute(sql, encode_ids(except_ids))


def count_results(database: Database) -> dict[str, int]:
    """Return the number of contents that have a result of any version, by analyzer name."""
    return dict(
        database.execute(
            "SELECT name, count(DISTINCT content_id) FROM results"
            " JOIN analyzers ON analyzers.id = analyzer_id"
            " WHERE content_id NOT IN orphaned_contents GROUP BY name"
        )
    )


def _find_analyzer_id(database: Database, name: str, version: str) -> int | None:
    sql = "SELECT id FROM analyzers WHERE name = ? AND version = ?"
    analyzer_id: int | None = database.fetch_value(sql, name, version)
    return analyzer_id


class ResultStore:
    """The results of one analyzer: those of its version, or else of a compatible one."""

    def __init__(self, database: Database, analyzer: Analyzer) -> None:
        self.database, self.analyzer = database, analyzer
        name, version = analyzer.name, analyzer.version
        #: The id of the current version; 0 in a read-only library that does not have it.
        self.id = (
            _find_analyzer_id(database, name, version) or 0
            if database.is_read_only
            else register_analyzer(database, name, version)
        )
        older_ids = (_find_analyzer_id(database, name, v) for v in analyzer.compatible_versions)
        #: The ids of all versions that are read, in order of preference.
        self.analyzer_ids = [self.id, *filter(None, older_ids)]

    def has_result(self, content_id: int) -> bool:
        """Return whether a content has a result of the current version."""
        sql = "SELECT 1 FROM results WHERE content_id = ? AND analyzer_id = ?"
        return bool(self.database.execute(sql, content_id, self.id))

    def store(self, results: Mapping[int, EncodedResult]) -> None:
        """Store results by content id. Call it in a write transaction."""
        insert_results(self.database, self.id, results)

    def load(self, content_ids: Sequence[int]) -> Iterator[tuple[int, dict[str, Array]]]:
        """Yield the id and the arrays of each content that has a result, in the order given."""
        sql = (
            f"SELECT content_id, arrays FROM results WHERE content_id {IN_IDS} AND analyzer_id = ?"
        )
        for page in batched(content_ids, _PAGE_SIZE, strict=False):
            blobs: dict[int, bytes] = {}
            for analyzer_id in self.analyzer_ids:
                if missing := [content_id for content_id in page if content_id not in blobs]:
                    blobs.update(self.database.execute(sql, encode_ids(missing), analyzer_id))
            if not all(map(is_intact, blobs.values())):
                raise self.database.report_damage()
            yield from ((key, deserialize_arrays(blobs[key])) for key in page if key in blobs)

    def find_unanalyzed_paths(
        self, file_filter: FileFilter, *, accept_compatible: bool = False, limit: int = -1
    ) -> list[str]:
        """Return the paths of the files that pass `file_filter` and have no result and no skip."""
        ids = encode_ids(self.analyzer_ids if accept_compatible else [self.id])
        if self.database.execute(f"SELECT 1 FROM analyzers WHERE is_complete AND id {IN_IDS}", ids):
            return []
        condition, parameters = file_filter.build_where_clause(self.database)
        rows = self.database.execute(
            "SELECT path, name FROM files JOIN directories ON directories.id = directory_id"
            f" WHERE {condition} AND NOT EXISTS (SELECT 1 FROM results"
            f" WHERE results.content_id = files.content_id AND +analyzer_id {IN_IDS})"
            " AND NOT EXISTS"
            f" (SELECT 1 FROM skips WHERE file_id = files.id AND +analyzer_id {IN_IDS}) LIMIT ?",
            *(*parameters, ids, ids, limit),
        )
        return sorted(decode_path(directory, name) for directory, name in rows)

    def finish_backfill(self) -> None:
        """Delete the results that this version replaces, and record whether any file lacks one."""
        database = self.database
        if database.fetch_value("SELECT is_complete FROM analyzers WHERE id = ?", self.id):
            return
        # A version that was registered later belongs to a newer release, which still needs it.
        sql = "SELECT id FROM analyzers WHERE name = ? AND id < ?"
        with database.write_transaction(invalidate_caches=False):
            for older_id in database.fetch_column(sql, self.analyzer.name, self.id):
                self._delete_replaced_results(older_id)
            if not self.find_unanalyzed_paths(FileFilter(), limit=1):
                database.execute("UPDATE analyzers SET is_complete = 1 WHERE id = ?", self.id)

    def _delete_replaced_results(self, older_id: int) -> None:
        database = self.database
        database.execute(
            "DELETE FROM skips WHERE analyzer_id = ?1 AND ("
            " file_id IN (SELECT file_id FROM skips WHERE analyzer_id = ?2) OR EXISTS ("
            " SELECT 1 FROM files JOIN results USING (content_id)"
            " WHERE files.id = file_id AND results.analyzer_id = ?2))",
            *(older_id, self.id),
        )
        database.execute(
            "DELETE FROM results WHERE analyzer_id = ?1"
            " AND content_id IN (SELECT content_id FROM results WHERE analyzer_id = ?2)",
            *(older_id, self.id),
        )
        if database.fetch_value("SELECT changes()"):
            database.execute("UPDATE analyzers SET is_complete = 0 WHERE id = ?", older_id)
            delete_stale_vectors(database, older_id)
            database.increment_setting("revision")
