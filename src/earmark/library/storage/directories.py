"""The directories that hold a library's files, and those that could not be listed."""

from collections.abc import Mapping

from earmark.library.storage.database import Database
from earmark.library.storage.path_encoding import (
    PATH_IN_RANGE,
    decode_directory,
    encode_directory,
    get_directory_range,
)


def insert_directory(database: Database, encoded_path: bytes) -> int:
    """Store a directory unless it is stored already, and return its id."""
    return int(
        database.fetch_value("SELECT id FROM directories WHERE path = ?", encoded_path)
        or database.fetch_value(
            "INSERT INTO directories (path) VALUES (?) RETURNING id", encoded_path
        )
    )


def select_directories(database: Database, root: str) -> list[str]:
    """Return the stored directories at and under `root`."""
    sql = f"SELECT path FROM directories WHERE {PATH_IN_RANGE}"
    return [*map(decode_directory, database.fetch_column(sql, *get_directory_range(root)))]


def count_files_by_directory(database: Database) -> list[tuple[str, int, float]]:
    """Return each directory's path, its number of readable files and their seconds."""
    rows = database.execute(
        "SELECT path, count(*), total(duration) FROM files"
        " JOIN directories ON directories.id = directory_id"
        " JOIN contents ON contents.id = content_id GROUP BY directory_id"
    )
    return [(decode_directory(path), file_count, seconds) for path, file_count, seconds in rows]


def select_directory_errors(database: Database) -> dict[str, str]:
    """Return the reason why each unreadable directory could not be listed."""
    sql = "SELECT path, error FROM directories WHERE error NOT NULL ORDER BY path"
    return {decode_directory(path): error for path, error in database.execute(sql)}


def record_directory_errors(database: Database, errors: Mapping[str, str | None]) -> None:
    """Store why directories could not be listed, or None for those that now can."""
    if errors:
        with database.write_transaction():
            for directory, error in errors.items():
                directory_id = insert_directory(database, encode_directory(directory))
                sql = "UPDATE directories SET error = ? WHERE id = ?"
                database.execute(sql, error, directory_id)
            delete_empty_directories(database)


def delete_empty_directories(database: Database) -> None:
    """Delete the directories that have no file and no error."""
    database.execute(
        "DELETE FROM directories WHERE error IS NULL"
        " AND NOT EXISTS (SELECT 1 FROM files WHERE directory_id = directories.id)"
    )
