"""Align two fingerprints with close global descriptors, and compare their sub-fingerprints."""

import numpy as np

from earmark.array_types import Array, IntArray
from earmark.similarity.fingerprint.extractor import Fingerprint
from earmark.similarity.fingerprint.subfingerprints import HOP_FRAMES, QueryPattern, get_levels

# Below this spread, the descriptor's slices resolve time as finely as the sub-fingerprints do.
_MIN_SPREAD_FRAMES = 50
# A codec moves the centroid by less than this fraction of the spread.
_MAX_CENTROID_ERROR = 0.1
_ALIGNMENT_HASH_COUNT = 48
# Levels are compared where either is within `_LOUD_RANGE_DB` of its peak.
_LOUD_RANGE_DB, _MAX_LEVEL_ERROR_DB = 25, 20
_WINDOW_HASHES, _MAX_BIT_ERROR_RATE = 30, 0.4
# A window is tested only if both sides set this many bits. Steady tones and silence set few.
_MIN_SET_BITS = 80


def align_copy(query: Fingerprint, reference: Fingerprint) -> float | None:
    """Return the frame of `reference` at which `query` starts, or None if a segment differs."""
    centroid_offset = reference.centroid - query.centroid
    if query.spread < _MIN_SPREAD_FRAMES:
        return centroid_offset
    pattern = QueryPattern.from_hashes(query.hashes, query.hop_frames)
    radius = HOP_FRAMES + _MAX_CENTROID_ERROR * query.spread
    frames = np.arange(-centroid_offset - radius, -centroid_offset + radius, query.hop_frames)
    shift = _find_best_shift(pattern, reference.hashes, (frames // query.hop_frames).astype(int))
    if not _matches_throughout(pattern, reference.hashes, shift):
        return None
    hash_offset = -(shift + 0.5) * query.hop_frames
    # The centroids are more precise, unless the sub-fingerprints contradict them.
    is_consistent = abs(hash_offset - centroid_offset) <= query.hop_frames
    return centroid_offset if is_consistent else hash_offset


def _find_best_shift(pattern: QueryPattern, hashes: Array, shifts: IntArray) -> int:
    """Return the best of `shifts`, each being the row that is aligned with `hashes[0]`."""
    levels = get_levels(hashes)
    loud = np.flatnonzero(levels >= levels.max() - _LOUD_RANGE_DB)
    sampled = loud[:: -(-len(loud) // _ALIGNMENT_HASH_COUNT)]
    rows = np.clip(shifts[:, None] + sampled * pattern.phase_count, 0, len(pattern.bits) - 1)
    bit_counts = np.bitwise_count(pattern.masks[rows]).sum(axis=1)
    scores = bit_counts / 2 - pattern.count_bit_errors(rows, hashes[sampled]).sum(axis=1)
    # Levels decide where the bits are uninformative, as in a tone with a crescendo.
    scores -= pattern.compute_level_errors(rows, hashes[sampled]).sum(axis=1)
    return int(shifts[scores.argmax()])


def _matches_throughout(pattern: QueryPattern, hashes: Array, shift: int) -> bool:
    levels, loud_level = get_levels(hashes), pattern.max_levels.max() - _LOUD_RANGE_DB
    rows = shift + np.arange(len(hashes)) * pattern.phase_count
    overlaps = (rows >= 0) & (rows < len(pattern.bits))
    # Neither may be loud after the other has ended. The last two hashes straddle the boundary.
    loud_rows = np.flatnonzero(pattern.max_levels >= loud_level)
    is_loud = levels >= levels.max() - _LOUD_RANGE_DB
    first_row, last_row = rows[is_loud][[0, -1]]
    tolerance = 2 * pattern.phase_count
    if (
        not overlaps.any()
        or max(rows[0] - loud_rows[0], loud_rows[-1] - rows[-1]) > tolerance
        or max(-first_row, last_row - len(pattern.bits)) > tolerance
    ):
        return False

    rows, hashes, is_loud = rows[overlaps], hashes[overlaps], is_loud[overlaps]
    is_loud |= pattern.min_levels[rows] >= loud_level
    rows, hashes = rows[is_loud], hashes[is_loud]
    if not len(rows) or pattern.compute_level_errors(rows, hashes).max() > _MAX_LEVEL_ERROR_DB:
        return False

    masks = pattern.masks[rows]
    counts = np.bitwise_count([masks, pattern.bits[rows], hashes & masks])
    totals = np.cumsum([*counts, pattern.count_bit_errors(rows, hashes)], axis=1, dtype=int)
    bit_counts, query_set_bits, reference_set_bits, error_counts = (
        totals[:, _WINDOW_HASHES:] - totals[:, :-_WINDOW_HASHES]
        if len(rows) > _WINDOW_HASHES
        else totals[:, -1:]
    )
    is_tested = np.minimum(query_set_bits, reference_set_bits) >= _MIN_SET_BITS
    return not (is_tested & (error_counts > _MAX_BIT_ERROR_RATE * bit_counts)).any()
