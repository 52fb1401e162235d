"""Typed attributes: those of each content, and those of each file with its name applied."""

import os
from collections.abc import Collection, Mapping

from earmark.attributes.record import SOURCED_FIELDS, Attributes
from earmark.library.storage.database import IN_IDS, Database, encode_ids
lazy from earmark.attributes.stated_values import apply_file_name

_VALUE_COLUMNS = (
    *("sample_rate", "channels", "bit_depth", "codec", "peak_db", "loudness_lufs"),
    *("kind", "bpm", "key", "root_note", "root_cents"),
)
_COLUMNS = (*_VALUE_COLUMNS, *(f"{name}_source" for name in SOURCED_FIELDS))


def insert_attributes(database: Database, records: Mapping[int, Attributes]) -> None:
    """Store attributes by content id, and update the files that have those contents."""
    sql = (
        f"INSERT OR REPLACE INTO attributes (content_id, {', '.join(_COLUMNS)})"
        f" VALUES (?{', ?' * len(_COLUMNS)})"
    )
    for content_id, attributes in records.items():
        values = (getattr(attributes, name) for name in _VALUE_COLUMNS)
        database.execute(sql, content_id, *values, *map(attributes.sources.get, SOURCED_FIELDS))
    sql = f"SELECT id, name, content_id FROM files WHERE content_id {IN_IDS}"
    for file_id, name, content_id in database.execute(sql, encode_ids(records)):
        _upsert_file_attributes(database, file_id, os.fsdecode(name), records[content_id])


def write_file_attributes(database: Database, file_id: int, path: str, content_id: int) -> None:
    """Derive the row that filters read for one file, if its content has attributes."""
    if attributes := select_attributes(database, [content_id]).get(content_id):
        _upsert_file_attributes(database, file_id, path, attributes)


def select_attributes(database: Database, content_ids: Collection[int]) -> dict[int, Attributes]:
    """Return the attributes of the contents that have them. See `apply_file_name`."""
    rows = database.execute(
        f"SELECT content_id, duration, {', '.join(_COLUMNS)} FROM attributes"
        f" JOIN contents ON contents.id = content_id WHERE content_id {IN_IDS}",
        encode_ids(content_ids),
    )
    records = {}
    for content_id, duration, *cells in rows:
        values = dict(zip(_VALUE_COLUMNS, cells, strict=False))
        sources = zip(SOURCED_FIELDS, cells[len(values) :], strict=True)
        known_sources = {name: source for name, source in sources if source}
        records[content_id] = Attributes(duration, **values, sources=known_sources)
    return records


def restore_attributes(database: Database) -> None:
    """After a repair, derive the files' rows again, and let a backfill recompute what was lost."""
    database.execute("DELETE FROM file_attributes")
    sql = "SELECT id, name, content_id FROM files WHERE content_id NOT NULL"
    for file_id, name, content_id in database.execute(sql):
        write_file_attributes(database, file_id, os.fsdecode(name), content_id)
    database.execute(
        "DELETE FROM results WHERE content_id NOT IN (SELECT content_id FROM attributes)"
        " AND analyzer_id IN (SELECT id FROM analyzers WHERE name = 'attributes')"
    )


def _upsert_file_attributes(
    database: Database, file_id: int, path: str, content_attributes: Attributes
) -> None:
    attributes = apply_file_name(content_attributes, path)
    database.execute(
        "INSERT OR REPLACE INTO file_attributes (file_id, kind, bpm, key, root_note, root_cents)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        *(file_id, attributes.kind, attributes.bpm, attributes.key),
        *(attributes.root_note, attributes.root_cents),
    )
