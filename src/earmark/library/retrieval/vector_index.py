"""Approximate nearest neighbours among millions of vectors.

A 16-byte binary code of each vector, its signs, is scanned for the 10,000 or so with the least
Hamming distance, and only those are rescored in int8. The result does not depend on row order.
A query that spans several indexes takes candidates from each, and rescores them in all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from earmark.array_types import Array, FloatArray, IntArray
from earmark.jit.decorator import kernel
from earmark.jit.popcount import popcount
from earmark.library.storage.database import Database
from earmark.library.storage.vectors import count_vectors, iter_vector_blocks, quantize_vectors

CODE_BITS = 128
RESCORED_ROW_COUNT = 10_000
# The Hamming distance given to a row that a filter excludes.
_EXCLUDED_DISTANCE = 255
_SAMPLE_STRIDE = 199
# Each index of a fused query proposes this many contents for each one that is requested.
_PROPOSALS_PER_RESULT = 6
# An index with less of a fused query's weight than this only rescores the others' proposals.
_MIN_PROPOSING_WEIGHT = 0.15
# The best of a content's n rows is higher by chance, so it loses this fraction times ln n.
_LENGTH_PENALTY, _MAX_PENALIZED_ROWS = 0.02, 256
_QUERY_SCALE = 4096


@dataclass(frozen=True)
class IndexSnapshot:
    """The rows of a vector index at one moment."""

    #: (row_count,): the content of each row.
    content_ids: IntArray
    #: (row_count, dimension_count), int8.
    vectors: IntArray
    #: (row_count, 2), uint64.
    binary_codes: IntArray

    def find_nearest(
        self, query: FloatArray, exclusion_mask: Array, count: int, *, use_binary_codes: bool = True
    ) -> IntArray:
        """Return up to `count` distinct content ids, by decreasing dot product with `query`.

        `exclusion_mask` comes from `build_exclusion_mask`. Binary codes weight all dimensions
        equally, so a weighted query should not `use_binary_codes`; then every row is rescored, as
        it is for vectors too short for a useful code.
        """
        distances = np.empty(len(self.content_ids), np.uint8)
        query_code = compute_binary_codes(quantize_vectors(query[None]))[0]
        _compute_hamming_distances(self.binary_codes.ravel(), query_code, exclusion_mask, distances)
        use_binary_codes = use_binary_codes and len(query) >= CODE_BITS // 2
        row_count = max(RESCORED_ROW_COUNT, 4 * count) if use_binary_codes else len(distances) + 1
        while True:
            rows = _select_nearest_rows(distances, row_count)
            content_ids = self._rescore_rows(rows, query, count)
            # A few long files can hold all the nearest rows.
            if 12 * len(content_ids) >= count or len(rows) < row_count:
                return content_ids
            row_count *= 8

    def build_exclusion_mask(self, is_allowed: Array) -> Array:
        """Return the mask that `find_nearest` takes, given `is_allowed` by content id."""
        is_row_allowed = is_allowed.take(self.content_ids, mode="clip")
        return np.where(is_row_allowed, np.uint8(0), np.uint8(_EXCLUDED_DISTANCE))

    def apply_mask(self, is_allowed: Array) -> MaskedIndex:
        """Return this snapshot with the exclusion mask of `is_allowed`."""
        return MaskedIndex(self, self.build_exclusion_mask(is_allowed))

    def score_contents(self, content_ids: IntArray, query: FloatArray) -> FloatArray:
        """Return each content's best dot product with `query`, less its length penalty.

        A content that has no row gets NaN.
        """
        last_rows = self._last_rows.take(content_ids, mode="clip")
        products, row_counts = np.zeros((2, len(content_ids)), np.int32)
        _compute_best_products(
            self.vectors, self.content_ids, last_rows, _quantize_query(query), products, row_counts
        )
        factors = 1 - _LENGTH_PENALTY * np.log(row_counts.clip(1, _MAX_PENALIZED_ROWS))
        return np.where(row_counts, products * factors / (127 * _QUERY_SCALE), np.nan)

    @cached_property
    def _last_rows(self) -> IntArray:
        """By content id, the last of its rows, which are adjacent; -1 if it has none."""
        last_rows = np.full(self.content_ids.max() + 2, -1, np.int32)
        np.maximum.at(last_rows, self.content_ids, np.arange(len(self.content_ids), dtype=np.int32))
        return last_rows

    def _rescore_rows(self, rows: IntArray, query: FloatArray, count: int) -> IntArray:
        products = np.empty(len(rows), np.int32)
        _compute_dot_products(self.vectors, rows, _quantize_query(query), products)
        kept_count = min(2 * count, len(rows))
        while True:
            threshold = np.partition(products, -kept_count)[-kept_count] if kept_count else 0
            best = np.flatnonzero(products >= threshold)
            ranked_ids = self.content_ids[rows[best[np.argsort(-products[best], kind="stable")]]]
            distinct_ids = ranked_ids[np.sort(np.unique(ranked_ids, return_index=True)[1])]
            if len(distinct_ids) >= count or kept_count == len(rows):
                return distinct_ids[:count]
            kept_count = min(8 * kept_count, len(rows))


class MaskedIndex(NamedTuple):
    """A snapshot, and the mask of the rows that a filter excludes."""

    snapshot: IndexSnapshot
    exclusion_mask: Array


def find_nearest_fused(
    lookups: Sequence[tuple[MaskedIndex, FloatArray]], count: int, *, use_binary_codes: bool = True
) -> IntArray:
    """Return up to `count` content ids, by their decreasing sum of dot products over `lookups`.

    Each lookup is an index and a query vector whose norm is its weight. A content that has no row
    in an index is ranked by the others.
    """
    lookups = [
        (index, query)
        for index, query in lookups
        if query.any() and len(query) == index.snapshot.vectors.shape[1]
    ]
    if not lookups:
        return np.empty(0, np.int32)
    weights = np.array([np.linalg.norm(query) for _, query in lookups])
    proposals = [
        snapshot.find_nearest(
            query / weight, mask, _PROPOSALS_PER_RESULT * count, use_binary_codes=use_binary_codes
        )
        for ((snapshot, mask), query), weight in zip(lookups, weights, strict=True)
        if weight >= _MIN_PROPOSING_WEIGHT * weights.sum()
    ]
    content_ids = np.unique(np.concatenate(proposals))
    products = np.array([index.snapshot.score_contents(content_ids, q) for index, q in lookups])
    scores = np.nansum(products, axis=0) / (weights @ ~np.isnan(products))
    nearest: IntArray = content_ids[np.argsort(-scores, kind="stable")[:count]]
    return nearest


class VectorIndex:
    """Holds one stored index in memory, and reads only the blocks that are new."""

    def __init__(self, database: Database, analyzer_ids: Sequence[int], name: str) -> None:
        self._database, self._analyzer_ids, self._name = database, analyzer_ids, name
        self._columns: list[Array] = []
        self._row_count = self._last_block_id = 0

    def get_snapshot(self) -> IndexSnapshot | None:
        """Return the current rows, or None if there is none. Call it in a read transaction."""
        for block in iter_vector_blocks(
            self._database, self._analyzer_ids, self._name, after_id=self._last_block_id
        ):
            new_rows = [block.content_ids, block.vectors, compute_binary_codes(block.vectors)]
            stop = self._row_count + len(block.content_ids)
            if not self._columns or stop > len(self._columns[0]):
                self._grow_columns(new_rows)
            for column, rows in zip(self._columns, new_rows, strict=True):
                column[self._row_count : stop] = rows
            self._row_count, self._last_block_id = stop, block.id
        if not self._columns:
            return None
        return IndexSnapshot(*(column[: self._row_count] for column in self._columns))

    def _grow_columns(self, templates: list[Array]) -> None:
        # Capacity that is never written takes no memory.
        capacity = 2 * count_vectors(self._database, self._analyzer_ids, self._name)
        columns = [np.empty((capacity, *rows.shape[1:]), rows.dtype) for rows in templates]
        for column, previous in zip(columns, self._columns, strict=False):
            column[: self._row_count] = previous[: self._row_count]
        self._columns = columns


def compute_binary_codes(vectors: IntArray) -> IntArray:
    """Pack the signs of the first `CODE_BITS` dimensions: (row_count, 2), uint64."""
    codes = np.zeros((len(vectors), CODE_BITS // 8), np.uint8)
    packed = np.packbits(vectors[:, :CODE_BITS] > 0, axis=1)
    codes[:, : packed.shape[1]] = packed
    return codes.view(np.uint64)


def _quantize_query(query: FloatArray) -> IntArray:
    return np.rint(query * _QUERY_SCALE).astype(np.int16)


def _select_nearest_rows(distances: Array, count: int) -> IntArray:
    """Return the rows within the least distance that includes `count` rows, or all not excluded."""
    if np.count_nonzero(is_allowed := distances <= CODE_BITS) <= count:
        return np.flatnonzero(is_allowed)
    # A sample gives the first estimate of that distance; the result does not depend on it.
    histogram = np.bincount(distances[::_SAMPLE_STRIDE], minlength=CODE_BITS)
    limit = min(int((histogram.cumsum() * _SAMPLE_STRIDE).searchsorted(count)), CODE_BITS)
    while limit and np.count_nonzero(distances < limit) >= count:
        limit -= 1
    while np.count_nonzero(is_near := distances <= limit) < count:
        limit += 1
    return np.flatnonzero(is_near)


@kernel
def _compute_hamming_distances(
    codes: IntArray, query_code: IntArray, exclusion_mask: IntArray, distances: IntArray
) -> None:
    for row in range(len(distances)):
        offset = np.uint64(2 * row)
        low, high = codes[offset] ^ query_code[0], codes[offset + np.uint64(1)] ^ query_code[1]
        distances[row] = np.uint8(popcount(low) + popcount(high)) | exclusion_mask[row]


@kernel
def _compute_dot_products(
    vectors: IntArray, rows: IntArray, query: IntArray, products: IntArray
) -> None:
    for index in range(len(rows)):
        row, total = np.uint64(rows[index]), np.int32(0)
        for column in range(len(query)):
            total = np.int32(total + np.int32(vectors[row, column]) * np.int32(query[column]))
        products[index] = total


@kernel
def _compute_best_products(
    vectors: IntArray,
    content_ids: IntArray,
    last_rows: IntArray,
    query: IntArray,
    products: IntArray,
    row_counts: IntArray,
) -> None:
    for index in range(len(last_rows)):
        row = last_rows[index]
        while row >= 0 and content_ids[row] == content_ids[last_rows[index]]:
            vector, total = vectors[row], np.int32(0)
            for column in range(len(query)):
                total = np.int32(total + np.int32(vector[column]) * np.int32(query[column]))
            products[index] = max(products[index], total) if row_counts[index] else total
            row_counts[index] += 1
            row -= 1
