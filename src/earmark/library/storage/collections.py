"""Named sets of files. They refer to file ids, which survive a move, a rename and a retag."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from earmark.errors import NotFoundError, UsageError
from earmark.library.storage.database import IN_IDS, Database, encode_ids

#: The collection of the files whose `favorite` is true. It always exists.
FAVORITES = "favorites"
MAX_COLLECTION_NAME_LENGTH = 200
_IS_MEMBER = f"collection_id = (SELECT id FROM collections WHERE name = ?) AND file_id {IN_IDS}"


def count_members(database: Database) -> dict[str, int]:
    """Return the number of readable files in each collection, by name, with the favorites first."""
    rows = database.execute(
        "SELECT collections.name, count(content_id) FROM collections"
        " LEFT JOIN collection_members ON collection_id = collections.id"
        " LEFT JOIN files ON files.id = file_id"
        " GROUP BY collections.id ORDER BY collections.name COLLATE NOCASE"
    )
    return {FAVORITES: 0} | dict(rows)


def select_favorite_ids(database: Database, file_ids: Iterable[int]) -> set[int]:
    """Return those of `file_ids` that are favorites."""
    return set(
        database.fetch_column(
            f"SELECT file_id FROM collection_members WHERE {_IS_MEMBER}",
            *(FAVORITES, encode_ids(file_ids)),
        )
    )


def insert_members(database: Database, name: str, file_ids: Iterable[int]) -> int:
    """Add files to a collection, which is created if it is new. Return how many were added."""
    _check_name(name)
    with _write_collections(database):
        database.execute("INSERT OR IGNORE INTO collections (name) VALUES (?)", name)
        rows = database.execute(
            "INSERT OR IGNORE INTO collection_members (collection_id, file_id)"
            " SELECT collections.id, value FROM collections, json_each(?) WHERE name = ?"
            " RETURNING 1",
            *(encode_ids(file_ids), name),
        )
    return len(rows)


def delete_members(database: Database, name: str, file_ids: Iterable[int]) -> int:
    """Remove files from a collection. Return how many it held."""
    check_collection_exists(database, name)
    with _write_collections(database):
        rows = database.execute(
            f"DELETE FROM collection_members WHERE {_IS_MEMBER} RETURNING 1",
            *(name, encode_ids(file_ids)),
        )
    return len(rows)


def rename_collection(database: Database, name: str, new_name: str) -> None:
    """Give a collection a name that no other has."""
    _check_name(new_name)
    with _write_collections(database):
        check_collection_exists(database, name)
        if new_name != name and new_name in count_members(database):
            raise UsageError(f"a collection named {new_name!r} exists already")
        database.execute("UPDATE collections SET name = ? WHERE name = ?", new_name, name)


def delete_collection(database: Database, name: str) -> None:
    """Delete a collection. Its files stay in the library."""
    check_collection_exists(database, name)
    with _write_collections(database):
        database.execute("DELETE FROM collections WHERE name = ?", name)


def check_collection_exists(database: Database, name: str) -> None:
    """Raise `NotFoundError` unless there is a collection called `name`."""
    if name != FAVORITES and name not in database.fetch_column("SELECT name FROM collections"):
        raise NotFoundError(
            f"no collection is named {name!r}; `earmark collection list` lists them"
        )


def _check_name(name: str) -> None:
    if not (name.strip() and name.isprintable() and len(name) <= MAX_COLLECTION_NAME_LENGTH):
        raise UsageError(
            f"invalid collection name {name[:40]!r}; expected 1 to {MAX_COLLECTION_NAME_LENGTH} "
            "printable characters"
        )


@contextmanager
def _write_collections(database: Database) -> Iterator[None]:
    with database.write_transaction(invalidate_caches=False):
        yield
        database.increment_setting("collection_revision")
