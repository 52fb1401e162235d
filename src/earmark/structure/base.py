"""The interface of a summary method, and its argument and result types."""

import math
from dataclasses import dataclass, field
from typing import Protocol

from earmark.array_types import AudioBlocks, FloatArray
from earmark.errors import UsageError
from earmark.time_span import Span

SECTION_LABELS = (
    *("intro", "verse", "pre-chorus", "chorus"),
    *("bridge", "instrumental", "outro", "silence"),
)
#: Default limit, in seconds, on how long a preview plays before its chorus.
DEFAULT_LEAD_IN = 5.0


@dataclass(frozen=True, slots=True)
class Section(Span):
    """A time range of a song, labelled with one of `SECTION_LABELS`."""

    label: str


@dataclass(frozen=True, slots=True)
class TempoSegment:
    """A run of evenly spaced beats. A beat grid is a sequence of these."""

    #: The time of the first beat, in seconds.
    start: float
    bpm: float
    beat_count: int
    beats_per_bar: int
    #: The position of the first beat in its bar; 1 is the downbeat.
    first_beat: int

    @property
    def beats(self) -> list[float]:
        """The time of each beat, in seconds."""
        return [round(self.start + index * 60 / self.bpm, 3) for index in range(self.beat_count)]

    @property
    def downbeats(self) -> list[float]:
        """The time of each bar's first beat, in seconds."""
        return self.beats[(1 - self.first_beat) % self.beats_per_bar :: self.beats_per_bar]


@dataclass(frozen=True, slots=True)
class LengthRange:
    """The allowed duration of a preview. Equal limits request exactly that duration."""

    min_seconds: float
    max_seconds: float

    @classmethod
    def parse(cls, length: str | float | tuple[float, float]) -> LengthRange | None:
        """Parse `20`, `"20"`, `"20-50"` or `(20, 50)`. Return None for `"auto"`."""
        if length == "auto":
            return None
        limits = length if isinstance(length, tuple) else str(length).split("-", 1)
        try:
            min_seconds, max_seconds = float(limits[0]), float(limits[-1])
        except ValueError:
            min_seconds = max_seconds = math.nan
        if not 1 <= min_seconds <= max_seconds < math.inf:
            raise UsageError(
                f"invalid length={length!r}; expected auto, at least 1 second (20) "
                "or a range (20-50)"
            )
        return cls(min_seconds, max_seconds)

    def clamp_duration(self, seconds: float) -> float:
        """Return the allowed duration that is nearest to `seconds`."""
        return min(max(seconds, self.min_seconds), self.max_seconds)


@dataclass(frozen=True, slots=True)
class StructureResult:
    """The result of a summary method. Every span lies inside the song."""

    #: The segment to play: the whole song, if that is shorter than the requested length.
    preview: Span
    #: In [0, 1]; low where nothing repeats.
    confidence: float
    #: Every occurrence of the chorus, in time order.
    repeats: tuple[Span, ...]
    #: Further distinct previews, best first.
    alternatives: tuple[Span, ...] = ()
    #: (frames, features), evenly spaced over the song, for the self-similarity plot.
    features: FloatArray | None = field(default=None, repr=False, compare=False)
    #: Covers the song without gaps. The papers' methods leave this and the fields below empty.
    sections: tuple[Section, ...] = ()
    bpm: float | None = None
    key: str | None = None
    beat_grid: tuple[TempoSegment, ...] = ()


class SummaryMethod(Protocol):
    """Selects a preview of a song. Implementations are picklable."""

    @property
    def name(self) -> str:
        """The value of `--method`."""

    @property
    def rate(self) -> int:
        """The sample rate of the input, in Hz."""

    def summarize(
        self, blocks: AudioBlocks, *, length: LengthRange | None, top: int = 1
    ) -> StructureResult:
        """Select a preview and up to `top - 1` alternatives. `length=None` is automatic."""
