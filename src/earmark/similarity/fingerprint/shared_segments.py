"""Find the segments that two recordings share, as a radio edit and an extended mix do."""

from typing import NamedTuple

import numpy as np

from earmark.array_types import Array
from earmark.similarity.fingerprint.extractor import FRAME_SECONDS, Fingerprint
from earmark.similarity.fingerprint.inverted_index import InvertedIndex
from earmark.similarity.fingerprint.subfingerprints import HOP_FRAMES, QueryPattern

HASH_SECONDS = HOP_FRAMES * FRAME_SECONDS
_MAX_ALIGNMENTS = 12
# The bit error rate is measured in windows of this many hashes that have this many set bits.
_WINDOW_HASHES, _MIN_SET_BITS, _MAX_BIT_ERROR_RATE = 21, 40, 0.2
# Edits share this much of the shorter and of the longer recording. A sample or a jingle does not.
_MIN_SHORTER_FRACTION, _MIN_LONGER_FRACTION = 0.5, 0.15


class SharedSegments(NamedTuple):
    """The parts of two fingerprints that match one to one."""

    #: Whether each `HASH_SECONDS` of either recording is shared.
    a_mask: Array
    b_mask: Array
    #: The time in `b` at which `a` starts, by the alignment that covers the most.
    offset: float


def find_shared_segments(a: Fingerprint, b: Fingerprint) -> SharedSegments | None:
    """Match a query or stored fingerprint `a` with a stored `b`; None if they share too little."""
    a_hashes = a.hashes[:: HOP_FRAMES // a.hop_frames]
    shorter, longer = sorted((len(a_hashes), len(b.hashes)))
    if shorter < max(_WINDOW_HASHES, _MIN_LONGER_FRACTION * longer):
        return None
    offsets = InvertedIndex.from_hashes([b.hashes]).find_alignments(a_hashes, HOP_FRAMES).offsets
    pattern = QueryPattern.from_hashes(a_hashes, HOP_FRAMES)
    # A hash of `b` lies in the interval after or before the hash of `a` that found it.
    matches = {
        offset + side: _match_rows(pattern, b.hashes, offset + side)
        for offset in offsets[:_MAX_ALIGNMENTS].tolist()
        for side in (0, 1)
    }
    ranked_offsets = sorted(matches, key=lambda offset: -len(matches[offset]))
    a_mask, b_mask = np.zeros(len(a_hashes), bool), np.zeros(len(b.hashes), bool)
    for offset in ranked_offsets:
        rows = matches[offset][~a_mask[matches[offset]] & ~b_mask[matches[offset] + offset]]
        a_mask[rows] = b_mask[rows + offset] = True
    if a_mask.sum() < max(_MIN_SHORTER_FRACTION * shorter, _MIN_LONGER_FRACTION * longer):
        return None
    return SharedSegments(a_mask, b_mask, (ranked_offsets[0] - 0.5) * HASH_SECONDS)


def _match_rows(pattern: QueryPattern, hashes: Array, offset: int) -> Array:
    """Return the rows `i` of `pattern` around which it matches `hashes[i + offset]`."""
    rows = np.arange(max(0, -offset), min(len(pattern.bits), len(hashes) - offset))
    if len(rows) < _WINDOW_HASHES:
        return rows[:0]
    error_counts, bit_counts, set_counts = (
        np.convolve(counts, np.ones(_WINDOW_HASHES, int), "same")
        for counts in (
            pattern.count_bit_errors(rows, hashes[rows + offset]),
            np.bitwise_count(pattern.masks[rows]),
            np.bitwise_count(pattern.bits[rows]),
        )
    )
    is_match = (set_counts >= _MIN_SET_BITS) & (error_counts < _MAX_BIT_ERROR_RATE * bit_counts)
    # A sparse pattern would match silence within that rate.
    return rows[is_match & (error_counts < 0.7 * set_counts)]
