"""Locate an excerpt in reference fingerprints by its sub-fingerprints."""

from collections.abc import Iterator

import numpy as np

from earmark.array_types import Array, FloatArray, IntArray
from earmark.similarity.fingerprint.extractor import HEADER_ROWS, Fingerprint
from earmark.similarity.fingerprint.subfingerprints import HOP_FRAMES, SUPPORT_FRAMES, QueryPattern

# Every position is scanned with a few probe hashes, and the best positions are rescored with more.
_PROBE_COUNT, _MAX_PROBE_ERROR_RATE = 12, 0.27
_MAX_POSITIONS, _MAX_RESCORED_HASHES = 512, 256
# Adjacent positions match too, so an item needs several for each requested match.
_POSITIONS_PER_MATCH = 8
# Informative bits are twice the count of the rarer bit value. A second of music has about 120.
_MIN_INFORMATIVE_BITS = 80
# The allowed bit error rate rises with the informative bits, to its maximum at the second value.
_MAX_BIT_ERROR_RATE, _FULL_INFORMATIVE_BITS = 0.2, 400
_MAX_LEVEL_ERROR_DB = 1.5


def locate_excerpt(
    query: Fingerprint, references: Array, item_offsets: IntArray, per_item: int
) -> Iterator[tuple[int, float, float]]:
    """Yield (item index, frame, distance) for each position where `query` may start, best first.

    `references` is stored fingerprints concatenated as uint32, and item `i` is the slice
    `item_offsets[i]:item_offsets[i + 1]`.
    """
    pattern = QueryPattern.from_hashes(query.hashes, query.hop_frames)
    rows = _select_interior_rows(pattern, query.hop_frames)
    information = _count_informative_bits(pattern.bits[rows, None], pattern.masks[rows, None])
    if information.sum() < _MIN_INFORMATIVE_BITS:
        return
    rows, information = rows[information > 0], information[information > 0]
    probe_rows = np.sort(rows[np.argsort(-information, kind="stable")[:_PROBE_COUNT]])
    error_rates = pattern.scan_error_rates(probe_rows, references)

    positions = np.flatnonzero(error_rates < _MAX_PROBE_ERROR_RATE)
    error_rates = error_rates[positions]
    # From here on, a position is the index of the hash that is aligned with `rows[0]`.
    positions -= (probe_rows[0] - rows[0]) // pattern.phase_count
    offsets = (rows - rows[0]) // pattern.phase_count
    items = np.searchsorted(item_offsets, positions, side="right") - 1
    is_inside = positions >= item_offsets[items] + HEADER_ROWS
    is_inside &= positions + offsets[-1] < item_offsets[items + 1]
    if not is_inside.any():
        return
    selected = _select_positions(error_rates[is_inside], items[is_inside], per_item)
    positions, items = positions[is_inside][selected], items[is_inside][selected]

    sampled = slice(None, None, -(-len(rows) // _MAX_RESCORED_HASHES))
    phase_rows = rows[sampled] + np.arange(pattern.phase_count)[:, None]
    aligned = references[positions[:, None] + offsets[sampled]]
    phase_distances = _compute_excerpt_distances(pattern, phase_rows, aligned[:, None])
    phases, distances = phase_distances.argmin(axis=1), phase_distances.min(axis=1)
    # The bits ignore the amplitude envelope. The median tolerates a fade at either end.
    level_errors = np.median(pattern.compute_level_errors(phase_rows[phases], aligned), axis=1)
    distances[level_errors > _MAX_LEVEL_ERROR_DB] = 1
    frames = (positions - item_offsets[items] - HEADER_ROWS) * HOP_FRAMES
    frames = frames - (rows[0] + phases + 0.5) * query.hop_frames
    for index in np.argsort(distances, kind="stable")[: np.count_nonzero(distances < 1)]:
        yield int(items[index]), float(frames[index]), float(distances[index])


def _select_interior_rows(pattern: QueryPattern, hop_frames: int) -> IntArray:
    """Select rows one stored hop apart whose support excludes the query's boundaries."""
    audible = np.flatnonzero(pattern.masks)
    if not len(audible):
        return audible
    margin = SUPPORT_FRAMES // 2 // hop_frames
    # After silence, the first audible hash overlaps the sound only at the end of its support.
    first = audible[0] + margin * (1 if audible[0] == 0 else 2)
    last = audible[-1] - margin * (1 if audible[-1] >= len(pattern.masks) - 2 else 2)
    return np.arange(first, last - pattern.phase_count + 1, pattern.phase_count)


def _select_positions(error_rates: FloatArray, items: IntArray, per_item: int) -> IntArray:
    """Select the positions to rescore. The limit per item keeps a long loop from taking all."""
    order = np.lexsort((error_rates, items))
    ranks = np.arange(len(order)) - np.searchsorted(items, items)
    order = order[ranks < _POSITIONS_PER_MATCH * per_item]
    return order[np.argsort(error_rates[order], kind="stable")[:_MAX_POSITIONS]]


def _count_informative_bits(bits: Array, masks: Array) -> IntArray:
    set_counts, bit_counts = (np.bitwise_count(x).sum(axis=-1, dtype=int) for x in (bits, masks))
    informative_counts: IntArray = 2 * np.minimum(set_counts, bit_counts - set_counts)
    return informative_counts


def _compute_excerpt_distances(pattern: QueryPattern, rows: IntArray, hashes: Array) -> Array:
    """Divide bit errors by their limit: (phases, n), (positions, 1, n) to (positions, phases)."""
    information = _count_informative_bits(pattern.bits[rows], pattern.masks[rows]) + 1
    confidence = np.sqrt(np.minimum(1, information / _FULL_INFORMATIVE_BITS))
    max_errors = _MAX_BIT_ERROR_RATE * information * confidence
    distances: Array = pattern.count_bit_errors(rows, hashes).sum(axis=-1) / max_errors
    return distances
