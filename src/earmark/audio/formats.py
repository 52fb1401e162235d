"""The output formats and their limits."""

import os
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from earmark.errors import UsageError


@dataclass(frozen=True, slots=True)
class OutputFormat:
    """A container with its codec. `name` is also the file extension."""

    name: str
    media_type: str
    container: str
    codec: str
    max_channels: int
    #: The supported sample rates in Hz, ascending.
    rates: Sequence[int] = range(1, 2**31)
    #: The default for two channels, in kbit/s; None if the format is lossless.
    default_bitrate: int | None = None
    #: The minimum and maximum, in kbit/s.
    bitrate_range: tuple[int, int] = (0, 0)
    container_options: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_lossless(self) -> bool:
        return self.default_bitrate is None

    def get_nearest_rate(self, rate: int) -> int:
        """Return the lowest supported sample rate that is at least `rate`, or else the highest."""
        index = bisect_left(self.rates, rate)
        return self.rates[min(index, len(self.rates) - 1)]


_MPEG_RATES = (8_000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_AAC_RATES = (*_MPEG_RATES, 64_000, 88_200, 96_000)

FORMATS = {
    each.name: each
    for each in (
        OutputFormat("wav", "audio/wav", "wav", "pcm", 256, container_options={"rf64": "auto"}),
        OutputFormat("flac", "audio/flac", "flac", "flac", 8, range(1, 768_001)),
        OutputFormat(
            "mp3",
            "audio/mpeg",
            "mp3",
            "libmp3lame",
            2,
            _MPEG_RATES,
            default_bitrate=192,
            bitrate_range=(8, 320),
            container_options={"id3v2_version": "0"},
        ),
        OutputFormat(
            "m4a",
            "audio/mp4",
            "mp4",
            "aac",
            8,
            _AAC_RATES,
            default_bitrate=192,
            bitrate_range=(8, 1536),
            container_options={"brand": "M4A "},
        ),
        OutputFormat("opus", "audio/ogg", "opus", "libopus", 8, (48_000,), 128, (6, 1536)),
    )
}


def resolve_format(output: object, name: str | None = None) -> OutputFormat:
    """Return the format called `name`, or that of the extension of `output`. They must agree."""
    suffix = Path(output).suffix[1:].lower() if isinstance(output, str | os.PathLike) else ""
    key = suffix if name is None else name.lower().removeprefix(".")
    if key not in FORMATS:
        cause = f"unsupported output format: format={key!r}" if key else "no format was given"
        raise UsageError(f"{cause}; choose from {', '.join(FORMATS)}")
    if suffix in FORMATS and suffix != key:
        raise UsageError(f"format={key}, but the output's name ends in .{suffix}")
    return FORMATS[key]
