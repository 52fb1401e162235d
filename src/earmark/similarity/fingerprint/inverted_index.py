"""An inverted index from sub-fingerprints to the positions where they occur.

A posting is one uint32: the low 8 bits of the hash, then a 24-bit position. Postings are grouped
in buckets by the hash's high 16 bits. A lookup tolerates one bit error, and each posting that it
finds votes for the alignment of the query with that position.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earmark.array_types import Array, FloatArray, IntArray
from earmark.jit.decorator import kernel
from earmark.similarity.fingerprint.subfingerprints import BIT_COUNT, BIT_MASK, HOP_FRAMES

_BUCKET_BITS, _POSITION_BITS = 16, 24
_SUFFIX_BITS = BIT_COUNT - _BUCKET_BITS
#: The number of sub-fingerprints that one index can hold.
MAX_HASH_COUNT = 1 << _POSITION_BITS
# Silence and steady tones set fewer bits than this.
_MIN_SET_BITS = 3
# A longer query is sampled in runs, which keeps the cost of a lookup constant.
_MAX_QUERY_HASHES, _RUN_LENGTH = 600, 50
# A hash with more postings than this identifies nothing.
_MAX_POSTINGS = 2048


class Alignments(NamedTuple):
    """Candidate alignments of a query with the indexed items, best first."""

    item_indices: IntArray
    #: The index of the item's hash that is aligned with the query's first.
    offsets: IntArray
    #: The sum of the votes, each weighted by the inverse frequency of its hash.
    scores: FloatArray


class InvertedIndex(NamedTuple):
    """The sub-fingerprints of several items, concatenated."""

    #: (items + 1,): the position of each item's first hash, and the total.
    item_offsets: IntArray
    #: (65537,): the index of each bucket's first posting, and the total.
    bucket_offsets: IntArray
    postings: Array

    @classmethod
    def from_hashes(cls, items: Sequence[Array]) -> InvertedIndex:
        """Index the stored sub-fingerprints of one or more items, `MAX_HASH_COUNT` at most."""
        bits = np.concatenate(items) & BIT_MASK
        positions = np.flatnonzero(np.bitwise_count(bits) >= _MIN_SET_BITS)
        keys = np.sort(bits[positions].astype(np.int64) << _POSITION_BITS | positions)
        counts = np.bincount(keys >> 32, minlength=1 << _BUCKET_BITS)
        return cls(
            np.cumsum([0, *map(len, items)], dtype=np.int32),
            np.cumulative_sum(counts, dtype=np.int32, include_initial=True),
            keys.astype(np.uint32),
        )

    def find_alignments(self, hashes: Array, hop_frames: int, min_votes: int = 2) -> Alignments:
        """Look up a query's sub-fingerprints, which are `hop_frames` frames apart."""
        bits = hashes & BIT_MASK
        rows = np.flatnonzero(np.bitwise_count(bits) >= _MIN_SET_BITS)
        run_stride = max(1, -(-len(rows) // _MAX_QUERY_HASHES))
        rows = rows[np.arange(len(rows)) // _RUN_LENGTH % run_stride == 0]
        positions = np.empty((len(rows) + 1) * _MAX_POSTINGS, np.int32)
        counts = np.zeros(len(rows), np.int32)
        _find_positions(self.bucket_offsets, self.postings, bits[rows], positions, counts)

        positions = positions[: counts.sum()]
        weights = np.log((1 + len(self.postings)) / np.maximum(counts, 1)).repeat(counts)
        items = np.searchsorted(self.item_offsets, positions, side="right") - 1
        # Votes are pooled over the query's phases, to the nearest stored hash.
        query_offsets = (rows * hop_frames + HOP_FRAMES // 2) // HOP_FRAMES
        offsets = positions - self.item_offsets[items] - query_offsets.repeat(counts)
        keys, inverse, votes = np.unique(
            (items << 32) + offsets + (1 << 31), return_inverse=True, return_counts=True
        )
        scores = np.bincount(inverse, weights, len(keys))
        order = np.flatnonzero(votes >= min_votes)
        order = order[np.argsort(-scores[order], kind="stable")]
        return Alignments(keys[order] >> 32, (keys[order] & 0xFFFFFFFF) - (1 << 31), scores[order])


@kernel
def _find_positions(
    bucket_offsets: IntArray, postings: Array, keys: Array, positions: IntArray, counts: IntArray
) -> None:
    """Write the positions of the hashes within one bit of each key, and their number."""
    total = 0
    for row in range(len(keys)):
        count = 0
        for flipped_bit in range(BIT_COUNT + 1):
            key = (np.int64(keys[row]) ^ 1 << flipped_bit) & ((1 << BIT_COUNT) - 1)
            bucket, suffix = key >> _SUFFIX_BITS, key & ((1 << _SUFFIX_BITS) - 1)
            candidates = postings[bucket_offsets[bucket] : bucket_offsets[bucket + 1]]
            index = np.searchsorted(candidates, np.uint32(suffix << _POSITION_BITS))
            while index < len(candidates) and candidates[index] >> _POSITION_BITS == suffix:
                if count > _MAX_POSTINGS:
                    break
                positions[total + count] = candidates[index] & (MAX_HASH_COUNT - 1)
                count, index = count + 1, index + 1
        if count <= _MAX_POSTINGS:
            counts[row] = count
            total += count
