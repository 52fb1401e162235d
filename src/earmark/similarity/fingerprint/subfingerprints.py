"""Sub-fingerprints: one 32-bit hash for every 0.1 s.

Bits 0-23 are the signs of the mel power's second difference over time and bands, as in Haitsma
and Kalker (ISMIR 2002). They are invariant to gain and equalization, and unrelated recordings
differ in about half of them. Bits 24-31 hold the level in dB.

The hashes of two files are not sampled at the same instants. The query is therefore a
`QueryPattern` of the intervals between its hashes, in which only bits equal at both ends count.
"""

from typing import NamedTuple

import numpy as np

from earmark.array_types import Array, Float32Array, FloatArray, IntArray
from earmark.jit.decorator import kernel
from earmark.jit.popcount import popcount

#: Frames from one sub-fingerprint to the next, as stored and in a query.
HOP_FRAMES, QUERY_HOP_FRAMES = 10, 2
BIT_COUNT = 24
BIT_MASK = np.uint32((1 << BIT_COUNT) - 1)

_WINDOW = np.hanning(22)[1:-1].astype(np.float32)
_LAG_FRAMES = 8
#: The number of frames that one sub-fingerprint depends on.
SUPPORT_FRAMES = len(_WINDOW) + _LAG_FRAMES
#: Sub-fingerprints this far below the loudest count as silence.
DYNAMIC_RANGE_DB = 45
# The bands span about 400 Hz to 3.4 kHz, which telephones and low bit rates preserve.
_FIRST_BAND = 5
# A bit needs a ratio above this, so that a steady tone sets none.
_MIN_RATIO = 1.05
_POWER_FLOOR, _EPSILON = 1e-7, 1e-30
_LEVEL_OFFSET_DB = 128
# Positions are scanned in blocks that fit in the L1 cache.
_SCAN_BLOCK_SIZE = 2048


def compute_subfingerprints(mel_power: Float32Array, hop_frames: int) -> Array:
    """Compute one uint32 for every `hop_frames` frames of `mel_power`, shape (frame_count, 40)."""
    hashes = np.empty(max(0, (len(mel_power) - SUPPORT_FRAMES) // hop_frames + 1), np.uint32)
    _compute_hashes(mel_power, hop_frames, np.empty((2, mel_power.shape[1]), np.float32), hashes)
    return hashes


@kernel
def _compute_hashes(
    mel_power: Float32Array, hop_frames: int, sums: Float32Array, hashes: Array
) -> None:
    for index in range(len(hashes)):
        total = _EPSILON
        for side in range(2):
            for band in range(mel_power.shape[1]):
                sums[side, band] = 0
            for frame in range(len(_WINDOW)):
                row = mel_power[index * hop_frames + side * _LAG_FRAMES + frame]
                weight = _WINDOW[frame]
                for band in range(len(row)):
                    sums[side, band] += weight * row[band]
            for band in range(mel_power.shape[1]):
                total += sums[side, band]
        bits, previous_ratio, floor = 0, 0.0, _POWER_FLOOR * total
        for bit in range(BIT_COUNT + 1):
            band = _FIRST_BAND + bit
            ratio = (sums[1, band] + floor) / (sums[0, band] + floor)
            if bit:
                bits |= (ratio > _MIN_RATIO * previous_ratio) << (bit - 1)
            previous_ratio = ratio
        level = int(min(max(10 * np.log10(total) + _LEVEL_OFFSET_DB, 0.0), 255.0))
        hashes[index] = bits | level << BIT_COUNT


def get_levels(hashes: Array) -> IntArray:
    """Return the level of each sub-fingerprint, in dB above the bottom of its 8-bit scale."""
    return (hashes >> BIT_COUNT).astype(np.int16)


class QueryPattern(NamedTuple):
    """The expected bits and levels in each interval, or row, between a query's hashes."""

    bits: Array
    #: The reliable bits. None is reliable in silence.
    masks: Array
    #: The lower and the higher of the levels at the interval's ends.
    min_levels: IntArray
    max_levels: IntArray
    #: The number of rows for each stored hash.
    phase_count: int

    @classmethod
    def from_hashes(cls, hashes: Array, hop_frames: int) -> QueryPattern:
        """Build the pattern of two or more hashes that are `hop_frames` frames apart."""
        levels = get_levels(hashes)
        min_levels = np.minimum(levels[:-1], levels[1:])
        max_levels = np.maximum(levels[:-1], levels[1:])
        masks = ~(hashes[:-1] ^ hashes[1:]) & BIT_MASK
        masks[min_levels < levels.max() - DYNAMIC_RANGE_DB] = 0
        return cls(hashes[:-1] & masks, masks, min_levels, max_levels, HOP_FRAMES // hop_frames)

    def count_bit_errors(self, rows: IntArray, hashes: Array) -> IntArray:
        """Count the reliable bits of each of `rows` that differ from those of `hashes`."""
        return np.bitwise_count((hashes & self.masks[rows]) ^ self.bits[rows])

    def compute_level_errors(self, rows: IntArray, hashes: Array) -> FloatArray:
        """Compute how many dB `hashes` lie outside the levels of `rows`.

        One gain is removed along the last axis.
        """
        lows, highs, levels = self.min_levels[rows], self.max_levels[rows], get_levels(hashes)
        normalized = levels - np.median(levels - (lows + highs) / 2, axis=-1, keepdims=True)
        errors: FloatArray = np.abs(normalized - np.clip(normalized, lows, highs))
        return errors

    def scan_error_rates(self, probe_rows: IntArray, hashes: Array) -> FloatArray:
        """Compute the bit error rate at each position in `hashes`, minimized over phases.

        `probe_rows` are ascending, and multiples of `phase_count` apart. At position `i`, row
        `probe_rows[0]` or one of the next `phase_count - 1` is aligned with hash `i`.
        """
        offsets = (probe_rows - probe_rows[0]) // self.phase_count
        error_rates = np.ones(max(0, len(hashes) - offsets[-1]), np.float32)
        rows = probe_rows + np.arange(self.phase_count)[:, None]
        error_counts = np.empty(min(len(error_rates), _SCAN_BLOCK_SIZE), np.uint32)
        _scan_hashes(self.bits[rows], self.masks[rows], offsets, hashes, error_counts, error_rates)
        return error_rates


@kernel
def _scan_hashes(
    bits: Array,
    masks: Array,
    offsets: IntArray,
    hashes: Array,
    error_counts: Array,
    error_rates: FloatArray,
) -> None:
    for start in range(0, len(error_rates), _SCAN_BLOCK_SIZE):
        block = error_rates[start : start + _SCAN_BLOCK_SIZE]
        for phase in range(len(bits)):
            # Starting from one error keeps a phase without reliable bits from matching.
            for index in range(len(block)):
                error_counts[index] = 1
            bit_count = np.uint32(1)
            for probe in range(len(offsets)):
                expected, mask = bits[phase, probe], masks[phase, probe]
                bit_count += popcount(mask)
                aligned = hashes[start + offsets[probe] :]
                for index in range(len(block)):
                    error_counts[index] += popcount(np.uint32((aligned[index] & mask) ^ expected))
            scale = np.float32(1 / bit_count)
            for index in range(len(block)):
                block[index] = np.fmin(block[index], np.float32(error_counts[index]) * scale)
