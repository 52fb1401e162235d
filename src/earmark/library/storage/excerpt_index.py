"""The stored inverted index of sub-fingerprints.

A trigger queues each new fingerprint. `update_excerpt_index` turns the queue into immutable
segments, and merges the newest segments while they are small, as a log-structured merge tree does.
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from earmark.array_types import Array, IntArray
from earmark.library.storage.blobs import deserialize_arrays, is_intact, serialize_arrays
from earmark.library.storage.database import IN_IDS, Database, encode_ids
from earmark.library.storage.results import ResultStore
lazy from earmark.similarity.fingerprint.extractor import Fingerprint
lazy from earmark.similarity.fingerprint.inverted_index import InvertedIndex

# A segment ends after this many hashes, which is 58 hours. With one more file of the longest
# duration it stays below `MAX_HASH_COUNT`.
_SEGMENT_HASH_COUNT = 1 << 21
# A shorter file is too short to hold an excerpt that can be identified.
_MIN_HASH_COUNT = 15


class IndexSegment(NamedTuple):
    """An inverted index, and the content id of each of its items."""

    content_ids: IntArray
    inverted_index: InvertedIndex


def select_queued_ids(database: Database) -> list[int]:
    """Return the ids of the contents whose fingerprints are in no stored segment."""
    return database.fetch_column("SELECT content_id FROM excerpt_index_queue ORDER BY content_id")


def select_segment_ids(database: Database) -> list[int]:
    """Return the ids of the stored segments. An id is never reused."""
    return database.fetch_column("SELECT id FROM excerpt_index_segments ORDER BY id")


def load_segment(database: Database, segment_id: int) -> IndexSegment:
    """Return a stored segment. Call it in the transaction that selected its id."""
    blob = database.fetch_value(
        "SELECT arrays FROM excerpt_index_segments WHERE id = ?", segment_id
    )
    if not is_intact(blob):
        raise database.report_damage()
    arrays = {name: array.ravel() for name, array in deserialize_arrays(blob).items()}
    bucket_offsets = np.frombuffer(zlib.decompress(arrays["bucket_offsets"].data), "<i4").copy()
    index = InvertedIndex(arrays["item_offsets"], bucket_offsets, arrays["postings"])
    return IndexSegment(arrays["content_ids"], index)


def build_segments(fingerprints: ResultStore, content_ids: Sequence[int]) -> Iterator[IndexSegment]:
    """Index the fingerprints of `content_ids` in memory, one segment at a time."""
    hashes: dict[int, Array] = {}
    hash_count = 0
    for content_id, arrays in fingerprints.load(content_ids):
        if len(item := Fingerprint.from_bytes(arrays["fingerprint"]).hashes) >= _MIN_HASH_COUNT:
            hashes[content_id] = item
            hash_count += len(item)
        if hash_count >= _SEGMENT_HASH_COUNT:
            yield _build_segment(hashes)
            hashes, hash_count = {}, 0
    if hashes:
        yield _build_segment(hashes)


def update_excerpt_index(fingerprints: ResultStore) -> None:
    """Move the queued fingerprints into stored segments. It can be interrupted at any point."""
    database = fingerprints.database
    if not (queued_ids := select_queued_ids(database)):
        return
    content_ids, merged_ids = set(queued_ids), []
    with database.read_transaction():
        sql = "SELECT id, item_count, hash_count FROM excerpt_index_segments ORDER BY id DESC"
        for segment_id, item_count, hash_count in database.execute(sql):
            if hash_count >= _SEGMENT_HASH_COUNT or item_count > 2 * len(content_ids):
                break
            content_ids.update(load_segment(database, segment_id).content_ids.tolist())
            merged_ids.append(segment_id)
    # Segments are built outside the transaction, which would block readers for that long.
    rows = [_encode_segment(each) for each in build_segments(fingerprints, sorted(content_ids))]
    with database.write_transaction(invalidate_caches=False):
        sql = f"DELETE FROM excerpt_index_queue WHERE content_id {IN_IDS} RETURNING 1"
        if not database.execute(sql, encode_ids(queued_ids)):
            return  # Another process has indexed them.
        sql = f"DELETE FROM excerpt_index_segments WHERE id {IN_IDS}"
        database.execute(sql, encode_ids(merged_ids))
        sql = "INSERT INTO excerpt_index_segments (item_count, hash_count, arrays) VALUES (?, ?, ?)"
        for row in rows:
            database.execute(sql, *row)


def _build_segment(hashes: dict[int, Array]) -> IndexSegment:
    content_ids = np.array(list(hashes), np.int32)
    return IndexSegment(content_ids, InvertedIndex.from_hashes(list(hashes.values())))


def _encode_segment(segment: IndexSegment) -> tuple[int, int, bytes]:
    index = segment.inverted_index
    compressed = zlib.compress(index.bucket_offsets.astype("<i4").data, 1)
    arrays = index._asdict() | {
        "content_ids": segment.content_ids,
        "bucket_offsets": np.frombuffer(compressed, np.uint8),
    }
    blob = serialize_arrays({name: array[None] for name, array in arrays.items()})
    return len(segment.content_ids), int(index.item_offsets[-1]), blob
