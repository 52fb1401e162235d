"""Back up a library, check it for damage, and repair it."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from earmark.errors import DamagedLibraryError, EarmarkError
from earmark.fileio.atomic_write import make_temp_path, remove_temp_file
from earmark.library.storage.attributes import restore_attributes
from earmark.library.storage.blobs import deserialize_arrays, is_intact
from earmark.library.storage.database import (
    DAMAGE_MARKER_NAME,
    FILE_NAME,
    IN_IDS,
    Database,
    encode_ids,
)
from earmark.library.storage.files import rebuild_keywords
from earmark.library.storage.vectors import delete_stale_vectors

#: A repair first copies the damaged file to this name.
DAMAGED_COPY_NAME = "earmark.damaged.sqlite"

_MAX_REPORTED_ERRORS = 10
_SELECT_TABLES = (
    "SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
)


def write_backup(database: Database, output_directory: Path, *, force: bool = False) -> Path:
    """Copy a consistent snapshot into `output_directory`, as a library. Return the file's path."""
    path = output_directory / FILE_NAME
    if not database.path.exists():
        raise EarmarkError(f"there is no library in {database.directory}")
    if path.exists() and path.samefile(database.path):
        raise EarmarkError(f"{output_directory} is the library itself; name another directory")
    if path.exists() and not force:
        raise EarmarkError(f"{output_directory} holds a library already; --force replaces it")
    output_directory.mkdir(parents=True, exist_ok=True)
    temp_path = make_temp_path(path)
    try:
        with database.read_transaction(), closing(sqlite3.connect(temp_path)) as target:
            database.get_setting("revision")  # takes the read lock, interruptibly
            database.connection.backup(target)
        # SQLite would roll the journal of the replaced library back into the new one.
        path.with_name(f"{FILE_NAME}-journal").unlink(missing_ok=True)
        return temp_path.replace(path)
    finally:
        remove_temp_file(temp_path)


def find_damage(database: Database) -> list[str]:
    """Read the whole library, and describe its damage. Damage schedules a repair."""
    errors = []
    try:
        with database.read_transaction():
            rows = database.fetch_column(f"PRAGMA integrity_check({_MAX_REPORTED_ERRORS})")
            errors += [row for row in rows if row != "ok"]
            if violations := database.execute("PRAGMA foreign_key_check"):
                errors.append(f"{len(violations)} rows refer to missing rows")
            for table in ("results", "vector_blocks", "excerpt_index_segments"):
                if row_ids := _select_damaged_row_ids(database, table):
                    errors.append(f"{len(row_ids)} rows of {table} fail their checksum")
    except DamagedLibraryError:
        errors.append("a table cannot be read")
    if errors:
        database.report_damage()
    return errors


def is_repair_scheduled(database: Database) -> bool:
    """Return whether damage was found since the last repair."""
    return (database.directory / DAMAGE_MARKER_NAME).exists()


def repair_library(database: Database) -> None:
    """Rebuild the library from its readable rows. The next scan recomputes what was lost."""
    with (
        TemporaryDirectory(prefix=".earmark-", dir=database.directory) as scratch,
        closing(Database(Path(scratch))) as rebuilt,
        database.lock_connection() as connection,
    ):
        (database.directory / FILE_NAME).copy(database.directory / DAMAGED_COPY_NAME)
        rebuilt.execute("PRAGMA foreign_keys = OFF")
        with rebuilt.write_transaction():
            for table in rebuilt.fetch_column(_SELECT_TABLES):
                _salvage_table(connection, rebuilt.connection, table)
            _restore_consistency(rebuilt)
        rebuilt.connection.backup(connection)
    (database.directory / DAMAGE_MARKER_NAME).unlink(missing_ok=True)


def _salvage_table(source: sqlite3.Connection, target: sqlite3.Connection, table: str) -> None:
    """Copy the rows of `table` that can be read and that have their columns' types."""
    columns = target.execute("SELECT name, type FROM pragma_table_info(?)", [table]).fetchall()
    names = ", ".join(name for name, _ in columns)
    checks = [f"typeof({name}) IN ('{kind.lower()}', 'null')" for name, kind in columns if kind]
    select = f"SELECT {names} FROM {table} WHERE {' AND '.join(checks)}"
    insert = f"INSERT OR REPLACE INTO {table} ({names}) VALUES ({', '.join('?' * len(columns))})"

    def copy_rows(condition: str) -> bool:
        try:
            for row in source.execute(f"{select} {condition}"):
                with suppress(sqlite3.IntegrityError):
                    target.execute(insert, row)
        except sqlite3.DatabaseError:
            return False
        return True

    if copy_rows(""):
        return
    # A scan stops at the first damaged page, so bisect the row ids to reach the pages after it.
    ranges: list[tuple[int, int]] = []
    with suppress(sqlite3.DatabaseError):
        page_count = source.execute("PRAGMA page_count").fetchone()[0]
        ranges.append((0, 1 << 40))
        attempts = 16_384 + 64 * page_count
        while ranges and (attempts := attempts - 1):
            start, stop = ranges.pop()
            if not copy_rows(f"AND rowid >= {start} AND rowid < {stop}") and stop - start > 1:
                middle = (start + stop) // 2
                ranges += [(middle, stop), (start, middle)]


def _restore_consistency(database: Database) -> None:
    for table in ("results", "vector_blocks"):
        row_ids = encode_ids(_select_damaged_row_ids(database, table))
        database.execute(f"DELETE FROM {table} WHERE rowid {IN_IDS}", row_ids)
    # A file whose content was lost keeps its id, and is read again.
    database.execute(
        "UPDATE files SET content_id = NULL WHERE content_id NOT IN (SELECT id FROM contents)"
    )
    database.execute("UPDATE files SET stat_signature = 0")
    while _delete_dangling_rows(database):
        pass
    for analyzer_id in database.fetch_column("SELECT id FROM analyzers"):
        _delete_results_without_vectors(database, analyzer_id)
    restore_attributes(database)
    database.execute("UPDATE analyzers SET is_complete = 0")
    for derived_table in ("audio_profiles", "verifications", "excerpt_index_segments"):
        database.execute(f"DELETE FROM {derived_table}")
    database.execute("INSERT OR IGNORE INTO excerpt_index_queue SELECT id FROM contents")
    database.execute("DELETE FROM orphaned_contents")
    database.execute(
        "INSERT INTO orphaned_contents (content_id) SELECT id FROM contents"
        " WHERE id NOT IN (SELECT content_id FROM files WHERE content_id NOT NULL)"
    )
    rebuild_keywords(database)


def _delete_dangling_rows(database: Database) -> bool:
    """Delete the rows that refer to lost rows. Return whether there were any."""
    violations = database.execute('SELECT DISTINCT "table", fkid FROM pragma_foreign_key_check')
    for table, key_id in violations:
        sql = 'SELECT "from", "table" FROM pragma_foreign_key_list(?) WHERE id = ?'
        [(column, parent)] = database.execute(sql, table, key_id)
        database.execute(f"DELETE FROM {table} WHERE {column} NOT IN (SELECT rowid FROM {parent})")
    return bool(violations)


def _delete_results_without_vectors(database: Database, analyzer_id: int) -> None:
    """Make an analyzer's results and index rows agree, so that a backfill restores both."""
    indexed_ids: dict[str, set[int]] = {}
    sql = "SELECT index_name, arrays FROM vector_blocks WHERE analyzer_id = ?"
    for index_name, blob in database.connection.execute(sql, [analyzer_id]):
        content_ids = deserialize_arrays(blob)["content_ids"].ravel().tolist()
        indexed_ids.setdefault(index_name, set()).update(content_ids)
    sql = "SELECT index_names FROM analyzers WHERE id = ?"
    for index_name in database.fetch_value(sql, analyzer_id).split():
        database.execute(
            f"DELETE FROM results WHERE analyzer_id = ? AND content_id NOT {IN_IDS}",
            *(analyzer_id, encode_ids(indexed_ids.get(index_name, ()))),
        )
    delete_stale_vectors(database, analyzer_id)


def _select_damaged_row_ids(database: Database, table: str) -> list[int]:
    with database.lock_connection() as connection:
        rows = connection.execute(f"SELECT rowid, arrays FROM {table}")
        return [row_id for row_id, blob in rows if not is_intact(blob)]
