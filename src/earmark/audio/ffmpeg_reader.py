"""Read any format with FFmpeg: a single stream, a camera's mono streams, or a chained Ogg file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace

import av
import numpy as np

from earmark.array_types import Float32Array
from earmark.audio import ogg
from earmark.audio.container import has_video, open_container, select_audio_streams
from earmark.audio.reader import (
    MAX_SECONDS,
    AudioFile,
    FileReader,
    IndexedBlocks,
    SampleFormat,
    StreamInfo,
)
from earmark.audio.source import check_limits
from earmark.audio.stream_decoder import StreamDecoder
from earmark.audio.truncation import has_missing_bytes
from earmark.errors import AudioError
from earmark.fileio.file_slice import FileSlice

# Headers and decoders disagree by a few frames; a stream that lacks more than this is truncated.
_TRUNCATION_TOLERANCE_SECONDS = 1.0
_SAMPLE_FORMATS: dict[str, SampleFormat] = {
    "u8": "u8",
    "s16": "s16le",
    "flt": "f32le",
    "dbl": "f64le",
}


@dataclass(frozen=True, slots=True)
class Payload:
    """The byte range of a file that FFmpeg demuxes."""

    data: FileSlice
    format_name: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    #: Seconds of silence that precede the payload.
    start_time: float = 0.0

    def open_container(self) -> AbstractContextManager[av.container.InputContainer]:
        return open_container(self.data, self.format_name, self.options)

    @contextmanager
    def open_decoder(self, stream_index: int | None = None) -> Iterator[StreamDecoder]:
        """Open the stream with `stream_index`, by default the main one, in its own container."""
        with self.open_container() as container:
            streams = select_audio_streams(container)
            stream = next(each for each in streams if stream_index in (None, each.index))
            yield StreamDecoder(container, stream)


class StreamReader(FileReader):
    """A reader of one stream. If its rate or layout changes, it is converted to the first."""

    def __init__(self, file: AudioFile, payload: Payload, decoder: StreamDecoder) -> None:
        self.file, self.payload, self.decoder = file, payload, decoder
        frame, context = decoder.first_frame, decoder.stream.cctx
        self.rate, self.layout = frame.sample_rate, frame.layout
        self.channels = frame.layout.nb_channels
        duration = decoder.get_header_duration()
        self.header_duration = None if duration is None else payload.start_time + duration
        bit_depth = _get_bit_depth(context, frame)
        self.sample_format = _get_sample_format(frame, bit_depth)
        bit_rate = context.bit_rate
        if not bit_rate and len(decoder.container.streams.audio) == 1:
            bit_rate = None if has_video(decoder.container) else decoder.container.bit_rate
        self.stream_info = StreamInfo(
            context.codec.canonical_name, self.rate, self.channels, bit_depth, bit_rate or None
        )

    def get_layout_name(self) -> str | None:
        return self.layout.name

    def get_container_tags(self) -> dict[str, str]:
        return {**self.decoder.stream.metadata, **self.decoder.container.metadata}

    def _iter_indexed_blocks(self, start: float) -> IndexedBlocks:
        start_time = self.payload.start_time
        for offset, block in self.decoder.iter_indexed_blocks(
            start - start_time, self.rate, self.layout, allow_inexact_seek=self.allow_inexact_seek
        ):
            yield round(start_time * self.rate) + offset, block

    def _exceeds_duration_limit(self) -> bool:
        if not super()._exceeds_duration_limit():
            return False
        with self.payload.open_decoder(self.decoder.stream.index) as decoder:
            return decoder.has_packet_at(MAX_SECONDS)

    def _is_truncated(self) -> bool:
        container, format_name = self.decoder.container, self.decoder.format_name
        if format_name == "ogg":
            return ogg.is_truncated(self.payload.data)
        if self.file.chunks or format_name in ("matroska", "avi"):
            return has_missing_bytes(self.file.data)
        # Only MP4 states each stream's own duration; elsewhere, the video may outlast the audio.
        if container.duration_estimation_method != "stream" or (
            has_video(container) and format_name != "mov"
        ):
            return False
        return (self.header_duration or 0) - self.position > _TRUNCATION_TOLERANCE_SECONDS

    def _is_damaged(self) -> bool:
        return self.decoder.is_damaged


class MultiMonoReader(FileReader):
    """A reader of several mono streams, as the channels of one signal."""

    def __init__(self, readers: Sequence[StreamReader]) -> None:
        first, self._readers = readers[0], readers
        self.file, self.rate, self.channels = first.file, first.rate, len(readers)
        check_limits(rate=self.rate, channels=self.channels)
        for reader in readers:
            reader.rate, reader.layout, reader.channels = self.rate, av.AudioLayout("mono"), 1
        self.sample_format = first.sample_format
        self.header_duration = max(each.header_duration or 0 for each in readers) or None
        bit_rate = sum(each.stream_info.bit_rate or 0 for each in readers) or None
        self.stream_info = replace(first.stream_info, channels=self.channels, bit_rate=bit_rate)

    def get_container_tags(self) -> dict[str, str]:
        return self._readers[0].get_container_tags()

    def _iter_indexed_blocks(self, start: float) -> IndexedBlocks:
        for reader in self._readers:
            reader.allow_inexact_seek = self.allow_inexact_seek
        iterators = [reader.iter_blocks(start, MAX_SECONDS) for reader in self._readers]
        empty: Float32Array = np.empty((1, 0), np.float32)
        pending, offset = [empty] * self.channels, round(start * self.rate)
        while True:
            pending = [
                block if block.size else next(iterator, empty)
                for block, iterator in zip(pending, iterators, strict=True)
            ]
            length = min((block.size for block in pending if block.size), default=0)
            if not length:
                return
            merged = np.zeros((self.channels, length), np.float32)
            for channel, block in zip(merged, pending, strict=True):
                channel[: block.size] = block[0, :length]
            yield offset, merged
            pending, offset = [block[:, length:] for block in pending], offset + length

    def _exceeds_duration_limit(self) -> bool:
        return self._readers[0]._exceeds_duration_limit()

    def _is_truncated(self) -> bool:
        return any(reader._is_truncated() for reader in self._readers)

    def _is_damaged(self) -> bool:
        return any(reader._is_damaged() for reader in self._readers)


class ChainReader(FileReader):
    """A reader of the links of a chained Ogg file, at their highest rate and channel count.

    FFmpeg keeps the first link's codec setup and restarts its timestamps at each link, so each
    link is opened as a file of its own.
    """

    def __init__(self, file: AudioFile, links: Sequence[Payload]) -> None:
        self.file = file
        self._links: list[Payload] = []
        self.rate = self.channels = 0
        self.header_duration = 0.0
        for link in links:
            with suppress(AudioError), link.open_decoder() as decoder:
                reader = StreamReader(file, link, decoder)
                if not self._links:
                    self._tags, stream_info = reader.get_container_tags(), reader.stream_info
                    self.sample_format = reader.sample_format
                if reader.channels > self.channels:
                    self.channels, self._layout = reader.channels, reader.layout
                self.rate = max(self.rate, reader.rate)
                self.header_duration += reader.header_duration or 0
                self._links.append(link)
        if not self._links:
            raise AudioError("no audio in the file can be decoded")
        self.stream_info = replace(stream_info, sample_rate=self.rate, channels=self.channels)
        self._has_errors = len(self._links) < len(links)

    def get_layout_name(self) -> str | None:
        return self._layout.name

    def get_container_tags(self) -> dict[str, str]:
        return self._tags

    def _iter_indexed_blocks(self, start: float) -> IndexedBlocks:
        end_offset = 0
        for link in self._links:
            link_offset = end_offset
            with link.open_decoder() as decoder:
                link_start = start - link_offset / self.rate
                for offset, block in decoder.iter_indexed_blocks(
                    link_start, self.rate, self._layout, allow_inexact_seek=False
                ):
                    yield link_offset + offset, block
                    end_offset = link_offset + offset + block.shape[1]
                self._has_errors |= decoder.is_damaged

    def _is_truncated(self) -> bool:
        return ogg.is_truncated(self._links[-1].data)

    def _is_damaged(self) -> bool:
        return self._has_errors


def open_ffmpeg_reader(file: AudioFile, payload: Payload, stack: ExitStack) -> FileReader:
    """Open `payload` until `stack` closes."""
    if payload.format_name == "ogg" and len(links := ogg.split_chain(payload.data)) > 1:
        return ChainReader(file, [replace(payload, data=link) for link in links])
    container = stack.enter_context(payload.open_container())
    streams = select_audio_streams(container)
    if len(streams) == 1:
        return StreamReader(file, payload, StreamDecoder(container, streams[0]))
    readers = []
    for stream in streams:
        with suppress(AudioError):  # an unused input may have no packets
            decoder = stack.enter_context(payload.open_decoder(stream.index))
            readers.append(StreamReader(file, payload, decoder))
    if not readers:
        raise AudioError("no audio in the file can be decoded")
    return MultiMonoReader(readers)


def _get_bit_depth(context: av.AudioCodecContext, frame: av.AudioFrame) -> int | None:
    # DTS has a lossless profile, which decodes to integers.
    is_lossy_dts = context.name == "dca" and frame.format.name.startswith("flt")
    if not context.codec.lossless or is_lossy_dts:
        return None
    return context.bits_per_raw_sample or frame.format.bits


def _get_sample_format(frame: av.AudioFrame, bit_depth: int | None) -> SampleFormat:
    if bit_depth is None:
        return "s16le"
    integer_format: SampleFormat = "s24le" if bit_depth <= 24 else "s32le"
    return _SAMPLE_FORMATS.get(frame.format.name.removesuffix("p"), integer_format)
