"""The `Attributes` result type."""

from collections.abc import Mapping
from dataclasses import dataclass, field

KINDS = ("one-shot", "loop", "track", "recording")
#: The attributes that `Attributes.sources` covers.
SOURCED_FIELDS = ("kind", "bpm", "key", "root_note")


@dataclass(frozen=True, slots=True)
class Attributes:
    """What is known of a file. A value that does not apply, or is uncertain, is None."""

    #: Seconds.
    duration: float
    #: Hz.
    sample_rate: int
    channels: int
    #: Bits per sample. None for a lossy codec.
    bit_depth: int | None
    #: FFmpeg's name for the codec, such as "flac" or "pcm_s24le". None for samples in memory.
    codec: str | None
    #: The sample peak in dBFS.
    peak_db: float
    #: The integrated loudness by ITU-R BS.1770.
    loudness_lufs: float | None
    #: "one-shot", "loop", "track" (a piece of music) or "recording" (anything else).
    kind: str
    #: The tempo in beats per minute.
    bpm: float | None = None
    #: Such as "F# minor" or "Bb major".
    key: str | None = None
    #: The pitch of a one-shot in scientific pitch notation, in which "A4" is 440 Hz.
    root_note: str | None = None
    #: The offset of the pitch from `root_note`, in cents.
    root_cents: int | None = None
    #: For each of `kind`, `bpm`, `key` and `root_note` that has a value: "tag", "chunk", "name"
    #: or "audio".
    sources: Mapping[str, str] = field(default_factory=dict, hash=False)
