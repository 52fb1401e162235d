"""Queries for browsing without a search: sorted listings, facet counts and map rows."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

from earmark.library.storage.database import Database
from earmark.library.storage.files import FileRecord, rank_files_by_keywords, select_files_by_id
from earmark.library.storage.filters import FileFilter
from earmark.similarity.semantic.taxonomy import MIN_CONFIDENCE

type SortKey = Literal["name", "duration", "added", "kind", "bpm", "key", "note", "loudness"]

# The semitones from C0 to a note such as "F#3".
_NOTE_NUMBER = (
    "12 * ltrim(root_note, 'ABCDEFG#b') + instr('C.D.EF.G.A.B', substr(root_note, 1, 1))"
    " + (substr(root_note, 2, 1) = '#') - (substr(root_note, 2, 1) = 'b')"
)
_OF_FILE = "FROM file_attributes WHERE file_id = files.id"
_SORT_EXPRESSIONS: dict[SortKey, str] = {
    "name": "files.folded_name",
    "duration": "(SELECT duration FROM contents WHERE id = files.content_id)",
    "added": "files.id",
    "kind": f"(SELECT kind {_OF_FILE})",
    "bpm": f"(SELECT bpm {_OF_FILE})",
    "key": f"(SELECT key {_OF_FILE})",
    "note": f"(SELECT {_NOTE_NUMBER} {_OF_FILE})",
    "loudness": "(SELECT loudness_lufs FROM attributes WHERE content_id = files.content_id)",
}

_ATTRIBUTES = "file_attributes CROSS JOIN files ON files.id = file_id"
_CATEGORIES = (
    "categories CROSS JOIN files"
    f" ON files.content_id = categories.content_id AND confidence >= {MIN_CONFIDENCE}"
)


class _Facet(NamedTuple):
    """The `FileFilter` field that selects a facet's values, and the SQL that counts them."""

    filter_name: str
    tables: str
    value: str
    order: str = "2 DESC, 1"


_FACETS = {
    "group": _Facet("category", _CATEGORIES, "group_name"),
    "category": _Facet("category", _CATEGORIES, "nullif(categories.name, group_name)"),
    "kind": _Facet("kind", _ATTRIBUTES, "kind"),
    # Ranges of 10 BPM, such as "120-129.999".
    "bpm": _Facet(
        "bpm",
        _ATTRIBUTES,
        "CAST(bpm / 10 AS INT) || '0-' || CAST(bpm / 10 AS INT) || '9.999'",
        "min(bpm)",
    ),
    "key": _Facet("key", _ATTRIBUTES, "key", "1"),
    "note": _Facet("note", _ATTRIBUTES, "root_note", _NOTE_NUMBER),
}


def select_sorted_files(
    database: Database,
    file_filter: FileFilter,
    sort: SortKey | None,
    *,
    descending: bool,
    limit: int,
) -> list[FileRecord]:
    """Return the first `limit` files in the order of `sort`, with missing values last."""
    if sort is None:
        return rank_files_by_keywords(database, file_filter, limit)
    condition, parameters = file_filter.build_where_clause(database)
    order = f"{_SORT_EXPRESSIONS[sort]} {'DESC' if descending else 'ASC'} NULLS LAST"
    file_ids = database.fetch_column(
        f"SELECT files.id FROM files WHERE +files.content_id NOT NULL AND {condition}"
        f" ORDER BY {order}, files.folded_name, files.id LIMIT ?",
        *(*parameters, limit),
    )
    files = {file.id: file for file in select_files_by_id(database, file_ids)}
    return [files[file_id] for file_id in file_ids]


def count_facet_values(database: Database, file_filter: FileFilter) -> dict[str, dict[str, int]]:
    """Count the files that have each value of each facet, ignoring the facet's own condition."""
    counts = {}
    for name, facet in _FACETS.items():
        cleared: dict[str, Any] = {facet.filter_name: None}
        condition, parameters = replace(file_filter, **cleared).build_where_clause(database)
        rows = database.execute(
            f"SELECT {facet.value}, count(DISTINCT files.id) FROM {facet.tables}"
            f" WHERE {facet.value} NOT NULL AND {condition} GROUP BY 1 ORDER BY {facet.order}",
            *parameters,
        )
        counts[name] = dict(rows)
    return counts


def select_map_rows(
    database: Database, file_filter: FileFilter
) -> list[tuple[int, float | None, float | None, str | None]]:
    """Return each file's id, position and top-level category. The position may be missing."""
    condition, parameters = file_filter.build_where_clause(database)
    return database.execute(
        "SELECT files.id, x, y, group_name FROM files"
        " LEFT JOIN categories ON categories.content_id = files.content_id AND rank = 0"
        " LEFT JOIN map_points ON map_points.content_id = files.content_id"
        f" WHERE +files.content_id NOT NULL AND {condition} ORDER BY files.id",
        *parameters,
    )
