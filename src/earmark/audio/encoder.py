"""Encode blocks of samples in one of the output formats, without tags."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import BinaryIO

import av
import numpy as np

from earmark.array_types import Array, Float32Array
from earmark.audio.formats import OutputFormat
from earmark.audio.reader import SampleFormat

# In kbit/s per channel. The AAC and Opus encoders reject or waste anything outside this range.
_MIN_CHANNEL_BITRATE, _MAX_CHANNEL_BITRATE = 4, 256
_AAC_MAX_BITS_PER_SAMPLE = 6
# The constant bit rates of MP3 in kbit/s, by the lowest sample rate of each MPEG version.
_MP3_BITRATES = {
    32_000: (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    16_000: (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    0: (8, 16, 24, 32, 40, 48, 56, 64),
}
# For each sample format: FFmpeg's name, the NumPy type, and the bit depth if it is an integer.
_SAMPLE_TYPES: dict[SampleFormat, tuple[str, type, int]] = {
    "u8": ("u8", np.uint8, 8),
    "s16le": ("s16", np.int16, 16),
    "s24le": ("s32", np.int32, 24),
    "s32le": ("s32", np.int32, 32),
    "f32le": ("flt", np.float32, 0),
    "f64le": ("dbl", np.float64, 0),
}


@dataclass(frozen=True, slots=True)
class EncoderSettings:
    """The parameters of an encoder. `format` must support `rate` and `layout`."""

    format: OutputFormat
    rate: int
    layout: av.AudioLayout
    sample_format: SampleFormat
    #: The requested kbit/s over all channels; None for the format's default.
    bitrate: int | None = None
    #: Bytes to reserve for tags in the header of an Opus file.
    reserved_tag_bytes: int = 0

    @property
    def supports_over_full_scale(self) -> bool:
        """Whether samples beyond full scale are preserved."""
        return self.format.codec == "pcm" and self.sample_format.startswith("f")

    def get_effective_bitrate(self) -> int | None:
        """Return the supported kbit/s nearest to the request; None for a lossless format."""
        if self.format.default_bitrate is None:
            return None
        channels = self.layout.nb_channels
        requested = self.bitrate or self.format.default_bitrate * (channels + 1) // 3
        if self.format.name == "mp3":
            choices = next(rates for lowest, rates in _MP3_BITRATES.items() if self.rate >= lowest)
            return min(choices, key=lambda choice: abs(choice - requested))
        maximum = min(_MAX_CHANNEL_BITRATE, _AAC_MAX_BITS_PER_SAMPLE * self.rate // 1000)
        return min(max(requested, channels * _MIN_CHANNEL_BITRATE), channels * maximum)


def encode_blocks(
    blocks: Iterable[Float32Array], file: BinaryIO, settings: EncoderSettings
) -> None:
    """Encode blocks of shape (channels, n) into `file`, which must be seekable."""
    format, sample_format = settings.format, settings.sample_format
    if not format.is_lossless:
        sample_format = "f32le"
    elif format.name == "flac":
        sample_format = "s16le" if sample_format in ("u8", "s16le") else "s24le"
    codec = f"pcm_{sample_format}" if format.codec == "pcm" else format.codec
    with av.open(file, "w", format.container, options=dict(format.container_options)) as output:
        if format.name == "opus":
            output.metadata["reserved"] = " " * settings.reserved_tag_bytes
        stream = output.add_stream(codec, settings.rate, layout=settings.layout)
        assert isinstance(stream, av.AudioStream)
        context = stream.cctx
        context.thread_count = 1
        if bitrate := settings.get_effective_bitrate():
            context.bit_rate = 1000 * bitrate
        else:
            context.format = av.AudioFormat(_SAMPLE_TYPES[sample_format][0])
        if format.name == "mp3" and settings.bitrate is None:
            # An average bit rate encodes three times as fast as a constant one.
            context.options["abr"] = "1"
        frames = convert_to_av_frames(blocks, settings.layout, settings.rate, sample_format)
        if format.name == "mp3":
            packets = _encode_mp3_packets(frames, stream)
        else:
            packets = chain.from_iterable(map(stream.encode, chain(frames, [None])))
        for packet in packets:
            output.mux(packet)


def convert_to_av_frames(
    blocks: Iterable[Float32Array],
    layout: av.AudioLayout,
    rate: int,
    sample_format: SampleFormat = "f32le",
) -> Iterator[av.AudioFrame]:
    """Convert blocks of shape (channels, n) to consecutive frames. Integers are rounded."""
    offset = 0
    for block in blocks:
        if block.size:
            frame = _make_frame(block, layout, rate, sample_format)
            frame.pts = offset
            offset += frame.samples
            yield frame


def _make_frame(
    block: Float32Array, layout: av.AudioLayout, rate: int, sample_format: SampleFormat
) -> av.AudioFrame:
    format_name, dtype, bit_depth = _SAMPLE_TYPES[sample_format]
    samples: Array = block.T
    if bit_depth:
        full_scale = 2.0 ** (bit_depth - 1)
        samples = np.rint(samples * np.float64(full_scale)).clip(-full_scale, full_scale - 1)
        if sample_format == "u8":
            samples += full_scale
        elif sample_format == "s24le":
            samples *= 256
    interleaved: Array = np.ascontiguousarray(samples, dtype).reshape(1, -1)
    frame = av.AudioFrame.from_ndarray(interleaved, format_name, layout)
    frame.sample_rate = rate
    return frame


def _encode_mp3_packets(
    frames: Iterable[av.AudioFrame], stream: av.AudioStream
) -> Iterator[av.Packet[av.AudioStream]]:
    """Yield MP3 packets that decode to exactly these samples, without flushing the encoder.

    A flush at a constant bit rate can overflow the output buffer, so silence is appended instead.
    The first and last packets tell the muxer how many samples players must skip; below 32 kHz,
    FFmpeg's own count is 529 samples short.
    """
    context, input_length, next_pts, skip_data = stream.cctx, 0, 0, None
    silence = np.zeros((context.layout.nb_channels, 4096), np.float32)
    input_frames = iter(frames)
    while True:
        frame = next(input_frames, None)
        if frame is None:
            frame = _make_frame(silence, context.layout, context.sample_rate, "f32le")
        else:
            input_length += frame.samples
        frame.pts, next_pts = next_pts, next_pts + frame.samples
        for packet in stream.encode(frame):
            end_padding = (packet.pts or 0) + context.frame_size - input_length
            # FFmpeg does not detect a single frame as MP3, so the first packet is never the last.
            is_first, is_last = skip_data is None, skip_data is not None and end_padding >= 0
            skip_data = skip_data or packet.get_sidedata("skip_samples")
            if is_first or is_last:
                start_padding = context.initial_padding if is_first else 0
                skip_data.update(struct.pack("<II2x", start_padding, end_padding if is_last else 0))
                packet.set_sidedata(skip_data)
            yield packet
            if is_last:
                return
