"""The interface of all audio readers.

Every time is on the timeline that a player shows. Where a file has no samples for a part of it,
such as a gap in its timestamps, a reader yields silence.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from earmark.array_types import Float32Array
from earmark.audio.riff import Chunks
from earmark.audio.source import MAX_HOURS, Audio
from earmark.errors import AudioError
from earmark.fileio.file_slice import FileSlice

#: How samples are stored, as the suffix of FFmpeg's name for the PCM codec.
type SampleFormat = Literal["u8", "s16le", "s24le", "s32le", "f32le", "f64le"]
#: Blocks of shape (channels, n) in time order, each with the index of its first sample.
type IndexedBlocks = Iterator[tuple[int, Float32Array]]

#: Samples per block, over all channels: enough to amortize Python's overhead, in little memory.
BLOCK_SIZE = 1 << 18
MAX_SECONDS = MAX_HOURS * 3600


@dataclass(frozen=True, slots=True)
class StreamInfo:
    """How a file stores its audio."""

    #: FFmpeg's name for the codec, such as "flac", "mp3" or "pcm_s24le".
    codec: str
    sample_rate: int
    channels: int
    #: Valid bits per sample; None for a lossy codec.
    bit_depth: int | None
    #: Bits per second, if known.
    bit_rate: int | None

    @property
    def is_lossless(self) -> bool:
        return self.bit_depth is not None


@dataclass(frozen=True, slots=True)
class AudioFile:
    """An open file: its path, its bytes, and its chunks if it is WAV or AIFF."""

    path: Path
    data: FileSlice
    chunks: Chunks


class AudioReader(ABC):
    """An open audio source, at its own sample rate and with all its channels. Read it once."""

    rate: int
    channels: int
    #: The PCM format that holds the samples without loss; 16 bits for a lossy codec.
    sample_format: SampleFormat
    #: The duration in seconds that the header states, if any. It may be wrong.
    header_duration: float | None
    #: The end of the last block read, in seconds: after a full read, the true duration.
    position = 0.0
    #: Set this to seek in more containers, where an error of a few milliseconds is acceptable.
    allow_inexact_seek = False

    def iter_blocks(self, start: float = 0.0, end: float | None = None) -> Iterator[Float32Array]:
        """Yield the samples from `start` to `end` seconds, in blocks of shape (channels, n)."""
        if (end is None or end > MAX_SECONDS) and self._exceeds_duration_limit():
            raise _make_duration_error()
        cursor = round(start * self.rate)
        last = math.inf if end is None else round(end * self.rate)
        block_length = BLOCK_SIZE // self.channels
        for offset, block in self._iter_indexed_blocks(start):
            stop = int(min(offset + block.shape[1], last))
            self.position = stop / self.rate
            if self.position > MAX_SECONDS:
                raise _make_duration_error()
            while (gap_length := min(offset - cursor, stop - cursor, block_length)) > 0:
                yield np.zeros((self.channels, gap_length), np.float32)
                cursor += gap_length
            if stop > cursor:
                yield block[:, cursor - offset : stop - offset]
                cursor = stop
            if stop >= last:
                return

    def get_layout_name(self) -> str | None:
        """Return FFmpeg's name for the channel layout, or None if the source names none."""
        return None

    def get_warnings(self) -> list[str]:
        """After a full read, return a message for each reason why audio is missing from it."""
        return []

    @abstractmethod
    def _iter_indexed_blocks(self, start: float) -> IndexedBlocks:
        """Yield blocks from `start` seconds or earlier."""

    def _exceeds_duration_limit(self) -> bool:
        """Return whether the source is known to be too long, without decoding it."""
        return (self.header_duration or 0) > MAX_SECONDS


class FileReader(AudioReader):
    """A reader of a file."""

    file: AudioFile
    stream_info: StreamInfo

    def get_container_tags(self) -> dict[str, str]:
        """Return the tags that FFmpeg found, if it reads this file."""
        return {}

    def get_warnings(self) -> list[str]:
        if self._is_truncated():
            return [f"truncated source: the audio ends early, at {self.position:.1f} s"]
        return ["damaged source: parts of it could not be decoded"] if self._is_damaged() else []

    @abstractmethod
    def _is_truncated(self) -> bool:
        """After a full read, return whether the file shows that it was once longer."""

    def _is_damaged(self) -> bool:
        """Return whether any packet failed to decode."""
        return False


class MemoryReader(AudioReader):
    """A reader of `Audio`."""

    def __init__(self, audio: Audio) -> None:
        self._samples = audio.samples
        self.rate, self.channels = audio.rate, max(1, len(audio.samples))
        self.sample_format = "f32le"
        self.header_duration = audio.samples.shape[1] / audio.rate if audio.samples.size else 0.0

    def _iter_indexed_blocks(self, start: float) -> IndexedBlocks:
        block_length = BLOCK_SIZE // self.channels
        for offset in range(0, self._samples.size // self.channels, block_length):
            yield offset, self._samples[:, offset : offset + block_length]


def _make_duration_error() -> AudioError:
    return AudioError(f"the duration exceeds the limit of {MAX_HOURS} hours")
