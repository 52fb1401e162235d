"""What byte-identical files share: their hash, duration and tags."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.array_types import IntArray
from earmark.audio.reader_version import READER_VERSION
from earmark.library.results import Skip
from earmark.library.storage.database import IN_IDS, Database, encode_ids
from earmark.library.storage.filters import FileFilter
from earmark.library.storage.path_encoding import decode_path

# A literal, so that SQLite uses the partial index.
_IS_OUTDATED = f"reader_version < {READER_VERSION} AND id NOT IN orphaned_contents"


class ContentHash(NamedTuple):
    """The size and XXH3-128 digest of a whole file."""

    size: int
    digest: bytes


class ContentRecord(NamedTuple):
    """A row of the table `contents`."""

    hash: ContentHash
    duration: float
    description: str
    search_text: str
    #: Why the file was read only in part.
    warning: str | None = None


def find_content_id(database: Database, content_hash: ContentHash) -> int | None:
    """Return the id of the content with this hash, if it is stored."""
    sql = "SELECT id FROM contents WHERE size = ? AND digest = ?"
    content_id: int | None = database.fetch_value(sql, *content_hash)
    return content_id


def insert_content(database: Database, content: ContentRecord) -> int:
    """Store a content unless it is stored already, and return its id."""
    if content_id := find_content_id(database, content.hash):
        # Only a full decode finds damage, and an earlier reader version did not record it.
        sql = "UPDATE contents SET warning = ?1 WHERE id = ?2 AND warning IS NOT ?1"
        database.execute(sql, content.warning, content_id)
        return content_id
    return int(
        database.fetch_value(
            "INSERT INTO contents"
            " (size, digest, duration, description, search_text, warning, reader_version)"
            " VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
            *(*content.hash, *content[1:], READER_VERSION),
        )
    )


def has_outdated_contents(database: Database) -> bool:
    """Return whether a file has a content that an earlier reader version stored."""
    return bool(database.execute(f"SELECT 1 FROM contents WHERE {_IS_OUTDATED} LIMIT 1"))


def select_outdated_contents(database: Database) -> dict[int, ContentRecord]:
    """Return the contents that an earlier reader version stored, by id."""
    rows = database.execute(
        "SELECT id, size, digest, duration, description, search_text, warning"
        f" FROM contents WHERE {_IS_OUTDATED}"
    )
    return {row[0]: ContentRecord(ContentHash(*row[1:3]), *row[3:]) for row in rows}


def update_content(database: Database, content_id: int, content: ContentRecord) -> None:
    """Store the tags and the warning that the current reader version gives."""
    database.execute(
        "UPDATE contents SET description = ?, search_text = ?, warning = ?, reader_version = ?"
        " WHERE id = ?",
        *(content.description, content.search_text, content.warning, READER_VERSION, content_id),
    )


def retire_content(database: Database, content_id: int) -> None:
    """Make a content's files count as changed, and the content match no file's hash.

    Each file keeps the old results, and stays searchable, until a scan analyzes it again.
    """
    sql = "UPDATE contents SET digest = CAST(id AS BLOB), reader_version = ? WHERE id = ?"
    database.execute(sql, READER_VERSION, content_id)
    database.execute("UPDATE files SET stat_signature = 0 WHERE content_id = ?", content_id)


def select_partial_files(database: Database, file_filter: FileFilter) -> list[Skip]:
    """Return the files that pass `file_filter` and were read only in part, with the reasons."""
    condition, parameters = file_filter.build_where_clause(database, disable_indexes=True)
    rows = database.execute(
        "SELECT path, name, warning FROM contents CROSS JOIN files ON content_id = contents.id"
        " JOIN directories ON directories.id = directory_id"
        f" WHERE warning NOT NULL AND {condition} ORDER BY path, name",
        *parameters,
    )
    return [Skip(Path(decode_path(directory, name)), warning) for directory, name, warning in rows]


def select_known_sizes(database: Database, sizes: Iterable[int]) -> list[int]:
    """Return those of `sizes`, in bytes, that a stored content has."""
    sql = f"SELECT DISTINCT size FROM contents WHERE size {IN_IDS}"
    return database.fetch_column(sql, encode_ids(sizes))


def select_content_ids(database: Database, file_filter: FileFilter) -> IntArray:
    """Return the content id of each file that passes `file_filter`, in no particular order."""
    condition, parameters = file_filter.build_where_clause(database)
    return _fetch_content_ids(database, f"files WHERE {condition}", *parameters)


def select_orphaned_content_ids(database: Database) -> IntArray:
    """Return the ids of the contents that no file has."""
    return _fetch_content_ids(database, "orphaned_contents")


def _fetch_content_ids(database: Database, source: str, *parameters: object) -> IntArray:
    # One string is parsed several times faster than a million rows are fetched.
    text = database.fetch_value(f"SELECT group_concat(content_id) FROM {source}", *parameters)
    return np.fromstring(text or "", np.int64, sep=",")
