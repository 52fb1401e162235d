"""Extract a time range of a source, fade it, and encode it as a file of its own."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import BinaryIO, cast

import av
import numpy as np

from earmark.array_types import Float32Array
from earmark.audio.channel_layout import get_downmix, get_layout
from earmark.audio.clip_metadata import ClipMetadata, read_clip_metadata
from earmark.audio.decoder import FileReader, open_audio
from earmark.audio.encoder import EncoderSettings, encode_blocks
from earmark.audio.formats import OutputFormat, resolve_format
from earmark.audio.loudness import LOUDNESS_TOLERANCE_LU, MAX_TRUE_PEAK_DB, encode_at_loudness
from earmark.audio.resampling import resample_blocks
from earmark.audio.source import Audio, Source
from earmark.audio.tag_insertion import copy_with_tags, pack_opus_header
from earmark.audio.tag_writer import fit_metadata
from earmark.audio.wav_chunks import SampleRange, pack_production_chunks
from earmark.errors import AudioError, UsageError
from earmark.fileio.atomic_write import Output, open_atomic
from earmark.fileio.output_registry import check_output_is_not_input
from earmark.time_span import check_time_range

MAX_FADE_SECONDS = 30
MIN_LOUDNESS, MAX_LOUDNESS = -60, -5
# A clip is encoded in memory, or above this size in a temporary file, before it is written.
_MAX_SPOOL_BYTES = 16 << 20
# Loudness normalization makes several passes, which share one decode up to this many samples.
_MAX_CACHED_SAMPLES = 16 << 20


@dataclass(frozen=True, slots=True)
class ClipOptions:
    """How a clip is processed and encoded. By default, its samples are unchanged."""

    #: wav, flac, mp3, m4a or opus; None for the format of the output's extension.
    format: str | None = None
    #: kbit/s over all channels, for the lossy formats.
    bitrate: int | None = None
    #: Seconds. Fades lie inside the clip.
    fade_in: float = 0.0
    fade_out: float = 0.0
    #: The target integrated loudness, in LUFS.
    loudness: float | None = None

    def __post_init__(self) -> None:
        for name, seconds in (("fade_in", self.fade_in), ("fade_out", self.fade_out)):
            if not 0 <= seconds <= MAX_FADE_SECONDS:
                raise UsageError(
                    f"invalid fade: {name}={seconds:g}; expected from 0 to {MAX_FADE_SECONDS} s"
                )
        if self.loudness is not None and not MIN_LOUDNESS <= self.loudness <= MAX_LOUDNESS:
            raise UsageError(
                f"invalid loudness={self.loudness:g}; "
                f"expected from {MIN_LOUDNESS} to {MAX_LOUDNESS} LUFS, such as -14"
            )

    def resolve_format(self, output: object) -> OutputFormat:
        """Return the format for `output`, or raise `UsageError` if these options do not suit it."""
        format = resolve_format(output, self.format)
        minimum, maximum = format.bitrate_range
        if not (self.bitrate is None or format.is_lossless or minimum <= self.bitrate <= maximum):
            raise UsageError(
                f"invalid bitrate={self.bitrate}; {format.name} takes {minimum} to {maximum} kbit/s"
            )
        return format


@dataclass(frozen=True, slots=True)
class Clip:
    """A clip that was written."""

    #: The name of an `OutputFormat`.
    format: str
    rate: int
    channels: int
    #: A message for each way in which the clip differs from the request.
    warnings: tuple[str, ...] = ()


def write_clip(
    source: Source,
    output: Output,
    *,
    start: float = 0.0,
    end: float | None = None,
    options: ClipOptions = ClipOptions(),
    tags: Mapping[str, str] | None = None,
) -> Clip:
    """Write a time range of `source` as an audio file, in bounded memory.

    The clip has the source's sample rate, bit depth, channels, tags and cover art, or the nearest
    that its format supports.

    Parameters
    ----------
    source
        A path, or `Audio`.
    output
        A path, whose file is replaced unless it is the source. Or a binary file object, which
        need not be seekable and receives nothing until the clip is encoded.
    start, end
        In seconds; `end=None` is the end of the source.
    options
        The format, fades and loudness.
    tags
        Tags that replace the source's, by name in any case. An empty value removes a tag.
    """
    format = options.resolve_format(output)
    check_time_range(start, end)
    check_output_is_not_source(output, source)
    with open_audio(source) as reader:
        layout, downmix = get_downmix(get_layout(reader), format)
        rate = format.get_nearest_rate(reader.rate)
        metadata = read_clip_metadata(reader) if isinstance(reader, FileReader) else ClipMetadata()
        metadata, dropped = fit_metadata(metadata.replace_tags(tags or {}), format.name)
        tag_bytes = len(pack_opus_header(metadata)) if format.name == "opus" else 0
        settings = EncoderSettings(
            format, rate, layout, reader.sample_format, options.bitrate, tag_bytes
        )
        gain, clip_length = np.float32(1), 0

        def read_blocks() -> Iterator[Float32Array]:
            nonlocal clip_length
            with open_audio(source) as pass_reader:
                blocks = pass_reader.iter_blocks(start, end)
                blocks = blocks if downmix is None else (downmix @ block for block in blocks)
                blocks = resample_blocks(blocks, reader.rate, rate)
                fade_lengths = round(options.fade_in * rate), round(options.fade_out * rate)
                clip_length = 0
                for block in _apply_fades(blocks, *fade_lengths):
                    clip_length += block.shape[1]
                    yield block * gain
            if not clip_length:
                raise AudioError(f"no audio after {start:g} s")

        if reader.sample_format.startswith("f") and not settings.supports_over_full_scale:
            gain /= max(1, *(np.abs(block).max() for block in read_blocks()))
        is_short = end and (end - start) * rate * layout.nb_channels <= _MAX_CACHED_SAMPLES
        use_cache = is_short and options.loudness is not None
        get_blocks = cache(lambda: list(read_blocks())) if use_cache else read_blocks
        with tempfile.SpooledTemporaryFile(_MAX_SPOOL_BYTES) as spool:
            encoded = cast(BinaryIO, spool)
            warnings = _encode_clip(get_blocks, encoded, settings, options.loudness)
            wav_chunks = b""
            if format.name == "wav" and isinstance(reader, FileReader):
                is_whole_file = clip_length >= round((reader.header_duration or 0) * rate)
                sample_range = SampleRange(round(start * rate), clip_length, is_whole_file)
                wav_chunks = pack_production_chunks(
                    reader.file.chunks, sample_range, keep_loudness=options == ClipOptions("wav")
                )
            with open_atomic(output) as file:
                copy_with_tags(encoded, file, format.name, metadata, wav_chunks)
    if options.bitrate and (bitrate := settings.get_effective_bitrate()) not in (
        None,
        options.bitrate,
    ):
        warnings.append(
            f"bit rate changed: {bitrate} kbit/s is the nearest to {options.bitrate} that "
            f"{format.name} supports with rate={rate} and channels={layout.nb_channels}"
        )
    if dropped:
        warnings.append(f"metadata dropped: {format.name} cannot hold {', '.join(dropped)}")
    return Clip(format.name, rate, layout.nb_channels, tuple(warnings))


def check_output_is_not_source(output: Output, source: Source) -> None:
    """Raise `EarmarkError` if `output` is the file `source`, under any of its names."""
    check_output_is_not_input(output, [] if isinstance(source, Audio) else [source])


def _encode_clip(
    get_blocks: Callable[[], Iterable[Float32Array]],
    file: BinaryIO,
    settings: EncoderSettings,
    target_loudness: float | None,
) -> list[str]:
    """Encode at `target_loudness`, if there is one, and return any warnings."""
    try:
        if target_loudness is None:
            encode_blocks(get_blocks(), file, settings)
            return []
        loudness = encode_at_loudness(get_blocks, file, settings, target_loudness).loudness
    except av.FFmpegError as error:
        raise AudioError(f"encoding as {settings.format.name} failed: {error}") from error
    if loudness is None:
        return ["loudness not reached: the clip is too short or too quiet to measure"]
    if abs(loudness - target_loudness) > 2.5 * LOUDNESS_TOLERANCE_LU:
        return [
            f"loudness not reached: {loudness:.1f} LUFS with peaks under {MAX_TRUE_PEAK_DB:g} dB"
        ]
    return []


def _apply_fades(
    blocks: Iterable[Float32Array], fade_in_samples: int, fade_out_samples: int
) -> Iterator[Float32Array]:
    """Fade a stream in and out. If it is shorter than both fades, they shrink in proportion."""
    buffer: Float32Array | None = None
    for block in blocks:
        buffer = block if buffer is None else np.concatenate([buffer, block], axis=1)
        # The length is unknown until the stream ends, so enough for the fades stays buffered.
        if buffer.shape[1] > fade_in_samples + fade_out_samples:
            ready_length = buffer.shape[1] - fade_out_samples
            yield _fade_block(buffer[:, :ready_length], fade_in_samples, 0)
            buffer, fade_in_samples = buffer[:, ready_length:], 0
    if buffer is not None and buffer.size:
        scale = min(1, buffer.shape[1] / (fade_in_samples + fade_out_samples))
        yield _fade_block(buffer, int(fade_in_samples * scale), int(fade_out_samples * scale))


def _fade_block(block: Float32Array, fade_in_samples: int, fade_out_samples: int) -> Float32Array:
    gain = np.ones(block.shape[1], np.float32)
    gain[:fade_in_samples] = _compute_ramp(fade_in_samples)
    gain[len(gain) - fade_out_samples :] = _compute_ramp(fade_out_samples)[::-1]
    return block * gain


def _compute_ramp(length: int) -> Float32Array:
    return (np.sin(np.linspace(0, np.pi / 2, length, endpoint=False)) ** 2).astype(np.float32)
