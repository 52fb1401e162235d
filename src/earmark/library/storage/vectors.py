"""The stored rows of the vector indexes: one for each event, with one byte for each dimension."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from earmark.array_types import FloatArray, IntArray
from earmark.library.storage.blobs import deserialize_arrays, is_intact, serialize_arrays
from earmark.library.storage.database import IN_IDS, Database, encode_ids

_OF_INDEX = f"analyzer_id {IN_IDS} AND index_name = ?"


class VectorBlock(NamedTuple):
    """Rows that were stored together."""

    id: int
    #: (row_count,), int32.
    content_ids: IntArray
    #: (row_count, dimension_count), int8.
    vectors: IntArray


def quantize_vectors(vectors: FloatArray) -> IntArray:
    """Convert unit rows to int8."""
    return np.rint(vectors * 127).astype(np.int8)


def insert_vector_block(
    database: Database, analyzer_id: int, index_name: str, content_ids: IntArray, vectors: IntArray
) -> None:
    """Append rows to an index. No stored row is rewritten."""
    if len(content_ids):
        arrays = {"content_ids": content_ids.astype(np.int32)[:, None], "vectors": vectors}
        database.execute(
            "INSERT INTO vector_blocks (analyzer_id, index_name, row_count, arrays)"
            " VALUES (?, ?, ?, ?)",
            *(analyzer_id, index_name, len(content_ids), serialize_arrays(arrays)),
        )


def count_vectors(database: Database, analyzer_ids: Sequence[int], index_name: str) -> int:
    """Return the number of rows in an index."""
    sql = f"SELECT total(row_count) FROM vector_blocks WHERE {_OF_INDEX}"
    return int(database.fetch_value(sql, encode_ids(analyzer_ids), index_name))


def iter_vector_blocks(
    database: Database, analyzer_ids: Sequence[int], index_name: str, *, after_id: int = 0
) -> Iterator[VectorBlock]:
    """Yield the blocks of an index whose id is above `after_id`, in order."""
    sql = f"SELECT id FROM vector_blocks WHERE {_OF_INDEX} AND id > ? ORDER BY id"
    for block_id in database.fetch_column(sql, encode_ids(analyzer_ids), index_name, after_id):
        blob = database.fetch_value("SELECT arrays FROM vector_blocks WHERE id = ?", block_id)
        if not is_intact(blob):
            raise database.report_damage()
        arrays = deserialize_arrays(blob)
        yield VectorBlock(block_id, arrays["content_ids"].ravel(), arrays["vectors"])


def delete_stale_vectors(database: Database, analyzer_id: int) -> None:
    """Delete the rows of an analyzer's indexes whose result was deleted."""
    content_ids = np.array(
        database.fetch_column("SELECT content_id FROM results WHERE analyzer_id = ?", analyzer_id)
    )
    sql = "SELECT DISTINCT index_name FROM vector_blocks WHERE analyzer_id = ?"
    for index_name in database.fetch_column(sql, analyzer_id):
        for block in iter_vector_blocks(database, [analyzer_id], index_name):
            if not (is_kept := np.isin(block.content_ids, content_ids)).all():
                database.execute("DELETE FROM vector_blocks WHERE id = ?", block.id)
                kept = block.content_ids[is_kept], block.vectors[is_kept]
                insert_vector_block(database, analyzer_id, index_name, *kept)
    database.increment_setting("purges")
