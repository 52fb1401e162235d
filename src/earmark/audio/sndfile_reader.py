"""Read PCM, and the files that FFmpeg misreads, with libsndfile.

It reads PCM several times faster than FFmpeg, which also mistakes 24 valid bits in 32 for floats
and cannot decode free-format MP3, or Vorbis with repeated headers.
"""

import os
from contextlib import ExitStack

import numpy as np
import soundfile

from earmark.array_types import Float32Array
from earmark.audio import ogg
from earmark.audio.reader import (
    BLOCK_SIZE,
    AudioFile,
    FileReader,
    IndexedBlocks,
    SampleFormat,
    StreamInfo,
)
from earmark.audio.riff import find_chunk, read_chunk
from earmark.audio.source import check_limits, convert_to_float32
from earmark.audio.truncation import has_missing_bytes
from earmark.errors import AudioError, UnavailableError
lazy from earmark.audio.container import open_container

# For each libsndfile subtype: FFmpeg's name for the sample type, and its size in bits.
_PCM_SUBTYPES: dict[str, tuple[str, SampleFormat, int]] = {
    "PCM_U8": ("u8", "u8", 8),
    "PCM_S8": ("s8", "u8", 8),
    "PCM_16": ("s16", "s16le", 16),
    "PCM_24": ("s24", "s24le", 24),
    "PCM_32": ("s32", "s32le", 32),
    "FLOAT": ("f32", "f32le", 32),
    "DOUBLE": ("f64", "f64le", 64),
}
_LOSSY_SUBTYPES = {
    "MPEG_LAYER_I": "mp1",
    "MPEG_LAYER_II": "mp2",
    "MPEG_LAYER_III": "mp3",
    "VORBIS": "vorbis",
}
_SYSTEM_ERROR_CODE = 2


class SndfileReader(FileReader):
    """A reader of a file that libsndfile has opened. Use `open_sndfile_reader`."""

    def __init__(self, file: AudioFile, sound_file: soundfile.SoundFile) -> None:
        self.file, self._sound_file = file, sound_file
        self.rate, self.channels = sound_file.samplerate, sound_file.channels
        check_limits(rate=self.rate, channels=self.channels)
        # For PCM, libsndfile limits the frame count to what the file's size allows.
        self.header_duration = sound_file.frames / self.rate
        if sound_file.subtype in _LOSSY_SUBTYPES:
            self.sample_format = "s16le"
            codec, bit_depth = _LOSSY_SUBTYPES[sound_file.subtype], None
            bit_rate = round(8 * file.data.size / self.header_duration)
        else:
            codec, self.sample_format, bit_depth = _PCM_SUBTYPES[sound_file.subtype]
            codec = f"pcm_{codec}{self._get_byte_order() if bit_depth > 8 else ''}"
            bit_rate = self.rate * self.channels * bit_depth
            if sound_file.format in ("WAVEX", "RF64") and sound_file.subtype.startswith("PCM"):
                valid_bits = int.from_bytes(read_chunk(file.chunks, b"fmt ")[18:20], "little")
                bit_depth = valid_bits if 0 < valid_bits < bit_depth else bit_depth
        self.stream_info = StreamInfo(codec, self.rate, self.channels, bit_depth, bit_rate)

    def get_layout_name(self) -> str | None:
        if self.channels <= 2:
            return None
        try:
            with open_container(self.file.data) as container:
                context = container.streams.audio[0].cctx
        except AudioError:
            return None
        is_usable = context is not None and context.layout.nb_channels == self.channels
        return context.layout.name if is_usable else None

    def _get_byte_order(self) -> str:
        is_big_endian = self.file.data.read_at(0, 4) in (b"FORM", b"RIFX")
        return "be" if is_big_endian and self._sound_file.endian != "LITTLE" else "le"

    def _iter_indexed_blocks(self, start: float) -> IndexedBlocks:
        sound_file = self._sound_file
        offset = min(round(start * self.rate), sound_file.frames)
        try:
            if offset:
                sound_file.seek(offset)
            while len(block := self._read_block(offset)):
                yield offset, block.T
                offset += len(block)
        except soundfile.LibsndfileError as error:
            error_type = UnavailableError if error.code == _SYSTEM_ERROR_CODE else AudioError
            raise error_type(f"read failed: {error.error_string}") from error
        if offset < sound_file.frames and sound_file.subtype in _PCM_SUBTYPES:
            raise UnavailableError("the file was truncated while it was being read")

    def _read_block(self, offset: int) -> Float32Array:
        """Read the next block, which starts at sample `offset`, with shape (n, channels)."""
        length = min(BLOCK_SIZE // self.channels, self._sound_file.frames - offset)
        if self.stream_info.codec == "pcm_s24le" and (
            data := find_chunk(self.file.chunks, b"data")
        ):
            # Six times as fast as libsndfile: each sample is read with the byte before it as an
            # int32, and a shift discards that byte.
            frame_size = 3 * self.channels
            raw = self.file.data.read_at(
                data.start + offset * frame_size - 1, length * frame_size + 1
            )
            count = max(0, len(raw) - 1) // frame_size * self.channels
            integers = np.ndarray(count, "<i4", raw, strides=(3,)).copy()
            integers >>= 8
            samples: Float32Array = integers.astype(np.float32)
            samples *= 2.0**-23
            return samples.reshape(-1, self.channels)
        # NumPy also converts 16-bit integers to floats faster than libsndfile does.
        dtype = "int16" if self._sound_file.subtype == "PCM_16" else "float32"
        return convert_to_float32(self._sound_file.read(length, dtype, always_2d=True))

    def _is_truncated(self) -> bool:
        if self._sound_file.format == "OGG":
            return ogg.is_truncated(self.file.data)
        return has_missing_bytes(self.file.data)


def open_sndfile_reader(file: AudioFile, stack: ExitStack) -> SndfileReader | None:
    """Open `file` until `stack` closes, or return None if libsndfile cannot read it."""
    path = str(file.path) if os.name == "nt" else os.fsencode(file.path)
    try:
        sound_file = stack.enter_context(soundfile.SoundFile(path))
    except soundfile.LibsndfileError, TypeError:  # TypeError: a ".raw" name requires a format
        return None
    is_supported = sound_file.subtype in _PCM_SUBTYPES or sound_file.subtype in _LOSSY_SUBTYPES
    return SndfileReader(file, sound_file) if is_supported and sound_file.frames else None
