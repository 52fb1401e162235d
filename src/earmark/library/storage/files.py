"""Insert and select the rows of a library's files, with their keywords and skips."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from earmark.library.results import Skip
from earmark.library.storage.attributes import write_file_attributes
from earmark.library.storage.cue_tracks import select_tracks
from earmark.library.storage.database import IN_IDS, Database, encode_ids
from earmark.library.storage.directories import insert_directory
from earmark.library.storage.filters import FileFilter
from earmark.library.storage.keywords import fold_text, parse_keyword_query, tokenize_text
from earmark.library.storage.path_encoding import decode_path, encode_directory, encode_path
from earmark.library.storage.volumes import VolumeTracker

FILES_WITH_PATHS = "files JOIN directories ON directories.id = files.directory_id"
#: The stat signature of a file that could not be reached, which makes the next scan read it.
UNKNOWN_SIGNATURE = 0


class FileRecord(NamedTuple):
    """A readable file of the library."""

    path: str
    id: int
    stat_signature: int
    content_id: int


def select_files(
    database: Database, file_filter: FileFilter, *, content_ids: Iterable[int] | None = None
) -> list[FileRecord]:
    """Return the readable files that pass `file_filter` and have one of `content_ids`, by path."""
    if content_ids is None:
        return select_files_where(database, *file_filter.build_where_clause(database))
    condition, parameters = file_filter.build_where_clause(database, disable_indexes=True)
    return select_files_where(
        database, f"content_id {IN_IDS} AND {condition}", [encode_ids(content_ids), *parameters]
    )


def select_files_by_id(database: Database, file_ids: Iterable[int]) -> list[FileRecord]:
    """Return the readable files that have one of `file_ids`, by path."""
    return select_files_where(database, f"files.id {IN_IDS}", [encode_ids(file_ids)])


def select_files_where(
    database: Database, condition: str, parameters: Sequence[object] = ()
) -> list[FileRecord]:
    """Return the readable files that meet an SQL condition, by path."""
    rows = database.execute(
        f"SELECT path, name, files.id, stat_signature, content_id FROM {FILES_WITH_PATHS}"
        f" WHERE {condition} AND +content_id NOT NULL",
        *parameters,
    )
    return sorted([FileRecord(decode_path(row[0], row[1]), *row[2:]) for row in rows])


def rank_files_by_keywords(
    database: Database, file_filter: FileFilter, limit: int
) -> list[FileRecord]:
    """Return up to `limit` files that pass `file_filter`: by relevance to its words, or by name."""
    query = file_filter.match and parse_keyword_query(file_filter.match)
    if query and query.included:
        condition, parameters = replace(file_filter.file_filter, match=None).build_where_clause(
            database, disable_indexes=True
        )
        # A word counts most in the name, and least in a directory.
        sql = (
            "SELECT files.id FROM keywords CROSS JOIN files ON files.id = keywords.rowid"
            f" WHERE {condition} AND keywords MATCH ? ORDER BY bm25(keywords, 4, 2, 1), folded_name"
        )
        exclusion = f" NOT ({query.excluded})" if query.excluded else ""
        parameters.append(f"({query.included}){exclusion}")
    else:
        condition, parameters = file_filter.build_where_clause(database)
        sql = f"SELECT id FROM files WHERE content_id NOT NULL AND {condition} ORDER BY folded_name"
    with database.read_transaction():
        file_ids = database.fetch_column(f"{sql} LIMIT ?", *parameters, limit)
        files = {file.id: file for file in select_files_by_id(database, file_ids)}
    return [files[file_id] for file_id in file_ids if file_id in files]


def count_files(database: Database, file_filter: FileFilter) -> int:
    """Return the number of readable files that pass `file_filter`."""
    condition, parameters = file_filter.build_where_clause(database)
    sql = f"SELECT count(content_id) FROM files WHERE {condition}"
    return int(database.fetch_value(sql, *parameters))


def has_readable_file(database: Database) -> bool:
    """Return whether any file has a content."""
    return bool(database.execute("SELECT 1 FROM files WHERE content_id NOT NULL LIMIT 1"))


def select_file_ids(database: Database, file_filter: FileFilter) -> list[int]:
    """Return the ids of the files that pass `file_filter`, unreadable ones included."""
    condition, parameters = file_filter.build_where_clause(database)
    return database.fetch_column(f"SELECT id FROM files WHERE {condition}", *parameters)


def find_file(database: Database, path: str) -> tuple[int, int, int | None] | None:
    """Return the id, stat signature and content id of the file at `path`, if it is stored."""
    rows = database.execute(
        f"SELECT files.id, stat_signature, content_id FROM {FILES_WITH_PATHS}"
        " WHERE path = ? AND name = ?",
        *encode_path(path),
    )
    return rows[0] if rows else None


def select_stat_signatures(database: Database, directory: str) -> dict[str, int]:
    """Return the stat signature of each file of one directory, by name."""
    rows = database.execute(
        "SELECT name, stat_signature FROM files"
        " WHERE directory_id = (SELECT id FROM directories WHERE path = ?)",
        encode_directory(directory),
    )
    # `os.fsdecode`, inlined, since a rescan calls it for every file.
    encoding, errors = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
    return {name.decode(encoding, errors): signature for name, signature in rows}


def upsert_file(
    database: Database,
    volumes: VolumeTracker,
    path: str,
    *,
    stat_signature: int,
    content_id: int | None,
) -> tuple[int, int | None]:
    """Insert or update a file. Return its id and its previous content id.

    With `content_id=None`, a file keeps its content if it is unchanged, since only one analyzer
    may have failed, or if it could not be reached.
    """
    if row := find_file(database, path):
        file_id, previous_signature, previous_content_id = row
        if content_id is None and stat_signature in (UNKNOWN_SIGNATURE, previous_signature):
            content_id = previous_content_id
        database.execute(
            "UPDATE files SET stat_signature = ?, content_id = ? WHERE id = ?",
            *(stat_signature, content_id, file_id),
        )
        if stat_signature != previous_signature:
            database.execute("DELETE FROM skips WHERE file_id = ?", file_id)
    else:
        previous_content_id, (directory, name) = None, encode_path(path)
        database.execute(
            "INSERT INTO files"
            " (directory_id, name, folded_name, stat_signature, content_id, is_new)"
            " VALUES (?, ?, ?, ?, ?, 1)",
            *(insert_directory(database, directory), name, fold_text(os.path.basename(path))),
            *(stat_signature, content_id),
        )
        file_id = database.fetch_value("SELECT last_insert_rowid()")
    if content_id is not None and content_id != previous_content_id:
        write_keywords(database, volumes, FileRecord(path, file_id, stat_signature, content_id))
        write_file_attributes(database, file_id, path, content_id)
    return file_id, previous_content_id


def write_keywords(database: Database, volumes: VolumeTracker, file: FileRecord) -> None:
    """Index the name, tags and directories of one file."""
    directory, name = os.path.split(file.path)
    # Directories above the indexed one, such as "Users", say nothing about a sound.
    root = volumes.find_indexed_root(directory) or directory
    tags = database.fetch_value("SELECT search_text FROM contents WHERE id = ?", file.content_id)
    for track in select_tracks(database, [file.id]).get(file.id, ()):
        tags += f" {track.search_text}"
    texts = os.path.splitext(name)[0], tags, directory.removeprefix(os.path.dirname(root))
    database.execute(
        "INSERT OR REPLACE INTO keywords (rowid, name, tags, directory) VALUES (?, ?, ?, ?)",
        *(file.id, *map(tokenize_text, texts)),
    )


def rebuild_keywords(database: Database, *within: str) -> None:
    """Recompute the folded names and keywords of all files, or of those under some directories."""
    with database.write_transaction():
        volumes = VolumeTracker(database)
        for file in select_files(database, FileFilter(within=within)):
            folded_name = fold_text(os.path.basename(file.path))
            database.execute("UPDATE files SET folded_name = ? WHERE id = ?", folded_name, file.id)
            write_keywords(database, volumes, file)


def insert_skip(database: Database, file_id: int, analyzer_id: int, reason: str) -> None:
    """Store why an analyzer has no result for a file."""
    database.execute(
        "INSERT OR REPLACE INTO skips (file_id, analyzer_id, reason) VALUES (?, ?, ?)",
        *(file_id, analyzer_id, reason.encode(errors="replace").decode()),
    )


def select_skips(
    database: Database, file_filter: FileFilter, analyzer_id: int | None = None
) -> list[Skip]:
    """Return the files that pass `file_filter` and that one analyzer, or any, could not read."""
    condition, parameters = file_filter.build_where_clause(database)
    rows = database.execute(
        f"SELECT path, name, min(reason) FROM skips CROSS JOIN {FILES_WITH_PATHS}"
        f" WHERE files.id = file_id AND analyzer_id = coalesce(?, analyzer_id) AND {condition}"
        " GROUP BY path, name",
        *(analyzer_id, *parameters),
    )
    return [Skip(Path(decode_path(directory, name)), reason) for directory, name, reason in rows]
