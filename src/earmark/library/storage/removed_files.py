"""Remove files, and keep tombstones from which a file that reappears gets its id back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from earmark.library.storage.database import IN_IDS, Database, encode_ids
from earmark.library.storage.directories import delete_empty_directories
from earmark.library.storage.files import (
    FileRecord,
    select_file_ids,
    select_files_where,
)
from earmark.library.storage.filters import FileFilter
from earmark.library.storage.path_encoding import PATH_IN_RANGE, get_directory_range
from earmark.library.storage.vectors import delete_stale_vectors
from earmark.library.storage.volumes import delete_volume_roots


class MoveCandidate(NamedTuple):
    """A new file or a tombstone, with what identifies its audio."""

    id: int
    name: bytes
    content_id: int
    duration: float


def remove_files(database: Database, file_ids: Sequence[int]) -> list[int]:
    """Replace files by tombstones, keeping their results. Return the ids of the readable ones."""
    if not file_ids:
        return []
    with database.write_transaction():
        readable_ids = database.fetch_column(
            "INSERT INTO removed_files (id, name, content_id) SELECT id, name, content_id"
            f" FROM files WHERE id {IN_IDS} AND content_id NOT NULL RETURNING id",
            encode_ids(file_ids),
        )
        database.execute(f"DELETE FROM files WHERE id {IN_IDS}", encode_ids(file_ids))
        delete_empty_directories(database)
    return readable_ids


def select_new_file_ids(database: Database) -> list[int]:
    """Return the ids of the files that move detection has not seen."""
    return database.fetch_column("SELECT id FROM files WHERE is_new")


def select_possible_sources(database: Database) -> list[FileRecord]:
    """Return the older files that have the content of a new file."""
    condition = "NOT is_new AND content_id IN (SELECT content_id FROM files WHERE is_new)"
    return select_files_where(database, condition)


def select_move_candidates(database: Database) -> tuple[list[MoveCandidate], list[MoveCandidate]]:
    """Return the tombstones, and the new files that have the duration of one of them."""
    join = "JOIN contents ON contents.id = content_id"
    tombstones = database.execute(
        f"SELECT removed_files.id, name, content_id, duration FROM removed_files {join}"
    )
    new_files = database.execute(
        f"SELECT files.id, name, content_id, duration FROM files {join}"
        f" WHERE is_new AND duration IN (SELECT duration FROM removed_files {join})"
        " ORDER BY files.id"
    )
    return [*map(MoveCandidate._make, tombstones)], [*map(MoveCandidate._make, new_files)]


def select_result_checksums(
    database: Database, analyzer_name: str, content_ids: Iterable[int]
) -> dict[int, bytes]:
    """Return the checksum of each content's result. Equal audio has equal results."""
    return dict(
        database.execute(
            "SELECT content_id, substr(arrays, 1, 8) FROM results"
            f" JOIN analyzers ON analyzers.id = analyzer_id WHERE content_id {IN_IDS} AND name = ?",
            *(encode_ids(content_ids), analyzer_name),
        )
    )


def restore_file_ids(
    database: Database, new_file_ids: Sequence[int], previous_ids: Mapping[int, int]
) -> None:
    """Give the files in `previous_ids` their tombstone's id, and mark `new_file_ids` as seen."""
    database.execute(f"UPDATE files SET is_new = 0 WHERE id {IN_IDS}", encode_ids(new_file_ids))
    for file_id, previous_id in previous_ids.items():
        database.execute("UPDATE files SET id = ? WHERE id = ?", previous_id, file_id)


def forget_paths(database: Database, paths: Sequence[str]) -> int:
    """Delete all that is stored under `paths`, and the results of files that no longer exist.

    A member of a collection keeps its tombstone, and rejoins the collection if it is indexed
    again. Returns the number of files deleted.
    """
    if not paths:
        return 0
    with database.write_transaction():
        file_ids = select_file_ids(database, FileFilter(within=paths))
        for path in paths:
            directory_range = get_directory_range(path)
            delete_volume_roots(database, path)
            sql = f"UPDATE directories SET error = NULL WHERE {PATH_IN_RANGE}"
            database.execute(sql, *directory_range)
        remove_files(database, file_ids)
        delete_empty_directories(database)
        _delete_unreferenced_rows(database)
    return len(file_ids)


def _delete_unreferenced_rows(database: Database) -> None:
    database.execute(
        "DELETE FROM removed_files WHERE id NOT IN (SELECT file_id FROM collection_members)"
    )
    database.execute(
        "DELETE FROM collection_members WHERE file_id NOT IN (SELECT id FROM files)"
        " AND file_id NOT IN (SELECT id FROM removed_files)"
    )
    database.execute(
        "DELETE FROM contents"
        " WHERE id IN orphaned_contents AND id NOT IN (SELECT content_id FROM removed_files)"
    )
    for analyzer_id in database.fetch_column("SELECT id FROM analyzers"):
        delete_stale_vectors(database, analyzer_id)
