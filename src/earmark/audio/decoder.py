"""Open any audio source with the reader that suits its content."""

import io
import re
import stat
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from earmark.audio.ogg import CAPTURE_PATTERN
from earmark.audio.reader import AudioFile, AudioReader, FileReader, MemoryReader
from earmark.audio.riff import find_chunk, has_unfinalized_header, read_chunk, read_chunks
from earmark.audio.source import Audio, Source, check_source
from earmark.errors import AudioError, UnavailableError, format_os_error
from earmark.fileio.file_slice import FileSlice
from earmark.fileio.paths import StrPath, make_absolute
lazy from earmark.audio.ffmpeg_reader import Payload, open_ffmpeg_reader
lazy from earmark.audio.sndfile_reader import open_sndfile_reader

__all__ = ["AudioReader", "FileReader", "open_audio", "open_audio_file"]

# WAVE format tags, in either byte order: integer PCM, float PCM and extensible.
_PCM_FORMAT_TAGS = {b"\1\0", b"\3\0", b"\xfe\xff", b"\0\1", b"\0\3", b"\xff\xfe"}
# Sync words of compressed streams that pose as 16-bit stereo PCM, with FFmpeg's demuxer for each.
_BITSTREAM_SYNC_WORDS = {
    b"\x72\xf8\x1f\x4e": "spdif",
    b"\xff\x1f\x00\xe8": "dts",
    b"\xfe\x7f\x01\x80": "dts",
}
_BITSTREAM_PROBE_BYTES, _MAX_LEAD_IN_BYTES = 1 << 14, 1 << 21
# An MPEG audio frame header whose bit rate index is 0.
_FREE_FORMAT_HEADER = re.compile(rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xfd][\x00-\x0b]")


@contextmanager
def open_audio(source: Source) -> Iterator[AudioReader]:
    """Open a path or wrap `Audio`. A file with no decodable audio raises `AudioError`."""
    check_source(source)
    if isinstance(source, Audio):
        yield MemoryReader(source)
    else:
        with open_audio_file(source) as reader:
            yield reader


@contextmanager
def open_audio_file(path: StrPath) -> Iterator[FileReader]:
    """Open the file at `path`. The content determines the format, whatever the extension."""
    with ExitStack() as stack:
        yield _open_reader(_open_file(make_absolute(path), stack), stack)


class _InputFile(io.FileIO):
    """A file whose read errors, as when a drive is unplugged, are `UnavailableError`."""

    def read(self, size: int | None = -1, /) -> bytes:
        try:
            return super().read(size)
        except OSError as error:
            raise UnavailableError(format_os_error(error)) from error


def _open_file(path: Path, stack: ExitStack) -> AudioFile:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise AudioError("a directory, not a file" if path.is_dir() else "not a regular file")
        if status.st_size == 0:
            raise AudioError("the file is empty")
        file = stack.enter_context(_InputFile(path))
    except OSError as error:
        raise UnavailableError(format_os_error(error)) from error
    # FFmpeg gets only the suffix, as a hint at the format, because it expands patterns in names.
    suffix = path.suffix if path.suffix.isascii() and path.suffix[1:].isalnum() else ""
    data = FileSlice(file, 0, status.st_size, f"input{suffix}")
    return AudioFile(path, data, read_chunks(data))


def _open_reader(file: AudioFile, stack: ExitStack) -> FileReader:
    samples = find_chunk(file.chunks, b"data")
    ogg_data = file.data if samples is None else file.data.slice(samples.start)
    if ogg_data.read_at(0, len(CAPTURE_PATTERN)) == CAPTURE_PATTERN:
        payload = Payload(ogg_data, "ogg")
    elif has_unfinalized_header(file.data, file.chunks):
        payload = Payload(file.data, options={"ignore_length": "1"})
    elif samples is not None and (bitstream := _find_bitstream(file, samples)):
        payload = bitstream
    elif _needs_sndfile(file) and (reader := open_sndfile_reader(file, stack)):
        return reader
    else:
        payload = Payload(file.data)
    try:
        return open_ffmpeg_reader(file, payload, stack)
    except AudioError:
        if payload.format_name == "ogg" and (reader := open_sndfile_reader(file, stack)):
            return reader
        raise


def _needs_sndfile(file: AudioFile) -> bool:
    """Return whether `file` may be PCM in WAV or AIFF, or is free-format MP3."""
    if file.chunks:
        format_tag = read_chunk(file.chunks, b"fmt ", 2)
        return not format_tag or format_tag in _PCM_FORMAT_TAGS
    header, offset = file.data.read_at(0, 10), 0
    if header.startswith(b"ID3"):
        offset = 10 + sum(byte << 7 * index for index, byte in enumerate(header[:5:-1]))
    if not _FREE_FORMAT_HEADER.match(header := file.data.read_at(offset, 3)):
        return False
    # One such header may be damage. In a free-format stream, the following frames repeat it.
    probe = file.data.read_at(offset, _BITSTREAM_PROBE_BYTES)
    padded_header = header[:2] + bytes([header[2] ^ 2])
    return probe.count(header) + probe.count(padded_header) >= 3


def _find_bitstream(file: AudioFile, samples: FileSlice) -> Payload | None:
    """Find DTS or AC-3 frames in the samples of a WAV file, after any leading zeros."""
    header = read_chunk(file.chunks, b"fmt ", 16).ljust(16, b"\0")
    _, channels, rate, _, block_align, _ = struct.unpack("<HHIIHH", header)
    if (channels, block_align) != (2, 4) or not rate:
        return None
    zeros = bytes(_BITSTREAM_PROBE_BYTES)
    for start in range(0, min(samples.size, _MAX_LEAD_IN_BYTES), _BITSTREAM_PROBE_BYTES):
        if samples.read_at(start, _BITSTREAM_PROBE_BYTES) == zeros:
            continue
        probe = samples.read_at(start, 2 * _BITSTREAM_PROBE_BYTES)
        for sync_word, format_name in _BITSTREAM_SYNC_WORDS.items():
            # PCM can hold a sync word by chance, but not three at a frame's distance.
            frame_sizes = [len(frame) for frame in probe.split(sync_word, 3)]
            if len(frame_sizes) == 4 and frame_sizes[1] == frame_sizes[2] >= 508:
                offset = start + frame_sizes[0]
                return Payload(samples.slice(offset), format_name, {}, offset / block_align / rate)
        break
    return None
