"""Build a fingerprint from mel frames, and parse its bytes."""

from typing import NamedTuple

import numpy as np

from earmark.array_types import Array, Float32Array
from earmark.similarity.fingerprint import global_descriptor
from earmark.similarity.fingerprint.bass_peaks import find_bass_peaks
from earmark.similarity.fingerprint.subfingerprints import (
    HOP_FRAMES,
    QUERY_HOP_FRAMES,
    SUPPORT_FRAMES,
    compute_subfingerprints,
)

FRAME_SECONDS = 0.01
#: The number of frames before the one centered on the first sample, and after the last.
MARGIN_FRAMES = 2

# Libraries store this layout, and offline files cannot be analyzed again.
_HEADER_DTYPE = np.dtype(
    [
        ("descriptor", "u1", global_descriptor.SIZE),
        ("hop_frames", "u1"),
        ("frame_count", "<u4"),
        ("centroid", "<f4"),
        ("spread", "<f4"),
    ]
)
#: The number of 4-byte rows before the sub-fingerprints.
HEADER_ROWS = _HEADER_DTYPE.itemsize // 4
# Frames are processed in batches of this size, and pooled into at most twice as many rows.
_BATCH_FRAMES = 4096
# Bass peaks are searched for in the first 30 s, if a low band is within 6 dB of the strongest.
_BASS_SAMPLE_COUNT = 480_000
_BASS_BAND_COUNT, _MAX_BASS_ATTENUATION = 4, 6 * global_descriptor.STEPS_PER_DB


class Fingerprint(NamedTuple):
    """A parsed fingerprint. Times are in frames; hash `i` is centered on `i * hop_frames`."""

    descriptor: Array
    hop_frames: int
    frame_count: int
    centroid: float
    spread: float
    hashes: Array

    @classmethod
    def from_bytes(cls, data: Array) -> Fingerprint:
        """Parse the result of `FingerprintExtractor.finalize`."""
        header = np.frombuffer(data, _HEADER_DTYPE, 1).item()
        return cls._make((*header, np.frombuffer(data, "<u4", offset=_HEADER_DTYPE.itemsize)))

    @property
    def duration(self) -> float:
        """The duration of the audio in seconds, rounded up to a whole frame."""
        return max(1, self.frame_count - 2 * MARGIN_FRAMES) * FRAME_SECONDS


class FingerprintExtractor:
    """Builds a fingerprint from 16 kHz mono audio and its mel power (40 bands, 100 frames/s).

    Apart from the fingerprint itself, memory does not grow with the duration. With `query`,
    sub-fingerprints are five times as dense.
    """

    def __init__(self, *, query: bool = False) -> None:
        self._hop_frames = QUERY_HOP_FRAMES if query else HOP_FRAMES
        self._frame_count = self._processed_count = self._sample_count = 0
        self._leading_blocks: list[Float32Array] = []
        self._pending_frames: list[Float32Array] = []
        self._unhashed_frames = _make_silence(SUPPORT_FRAMES // 2)
        self._hashes: list[Array] = []
        # All processed frames, summed in runs of `_frames_per_row`.
        self._pooled_frames, self._frames_per_row = _make_silence(0), 1

    def add_samples(self, block: Float32Array) -> None:
        """Append the next block of samples."""
        if self._sample_count < _BASS_SAMPLE_COUNT:
            self._leading_blocks.append(block[: _BASS_SAMPLE_COUNT - self._sample_count])
        self._sample_count += len(block)

    def add_frames(self, mel_power: Float32Array) -> None:
        """Append the next frames, of shape (frame_count, 40)."""
        self._pending_frames.append(mel_power.astype(np.float32))
        self._frame_count += len(mel_power)
        if self._frame_count - self._processed_count >= _BATCH_FRAMES:
            self._process_pending(padding=0)

    def finalize(self) -> Array:
        """Return the fingerprint of one or more frames, as uint8 of shape (n, 4)."""
        self._process_pending(padding=SUPPORT_FRAMES // 2 + self._hop_frames)
        descriptor, centroid, spread = global_descriptor.compute_global_descriptor(
            self._pooled_frames, self._frames_per_row
        )
        if self._leading_blocks and descriptor[:_BASS_BAND_COUNT].min() <= _MAX_BASS_ATTENUATION:
            descriptor[global_descriptor.BASS : global_descriptor.MODULATION] = find_bass_peaks(
                np.concatenate(self._leading_blocks), (centroid - MARGIN_FRAMES) * FRAME_SECONDS
            )
        fields = (descriptor, self._hop_frames, self._frame_count, centroid, spread)
        header = np.frombuffer(np.array(fields, _HEADER_DTYPE), "<u4")
        return np.concatenate([header, *self._hashes], dtype="<u4").view(np.uint8).reshape(-1, 4)

    def _process_pending(self, *, padding: int) -> None:
        frames = np.concatenate(
            [self._unhashed_frames, *self._pending_frames, _make_silence(padding)]
        )
        new_frames = frames[len(self._unhashed_frames) : len(frames) - padding]
        self._hashes.append(compute_subfingerprints(frames, self._hop_frames))
        self._unhashed_frames = frames[len(self._hashes[-1]) * self._hop_frames :]
        self._pooled_frames = self._pool_frames(new_frames) if self._processed_count else new_frames
        while len(self._pooled_frames) > 2 * _BATCH_FRAMES:
            self._pooled_frames = _sum_runs(self._pooled_frames, 2, 0)
            self._frames_per_row *= 2
        self._pending_frames, self._processed_count = [], self._frame_count

    def _pool_frames(self, new_frames: Float32Array) -> Float32Array:
        phase = self._processed_count % self._frames_per_row
        rows = _sum_runs(new_frames, self._frames_per_row, phase)
        if not phase:
            return np.concatenate([self._pooled_frames, rows])
        self._pooled_frames[-1] += rows[0]
        return np.concatenate([self._pooled_frames, rows[1:]])


def _make_silence(frame_count: int) -> Float32Array:
    return np.zeros((frame_count, global_descriptor.BAND_COUNT), np.float32)


def _sum_runs(rows: Float32Array, run_length: int, phase: int) -> Float32Array:
    """Sum each run of `run_length` rows, where the first run lacks its first `phase` rows."""
    padding = -(phase + len(rows)) % run_length
    padded = np.concatenate([_make_silence(phase), rows, _make_silence(padding)])
    sums: Float32Array = np.einsum("nrb->nb", padded.reshape(-1, run_length, rows.shape[1]))
    return sums
