"""The default summary method: analyze the audio, then select the previews."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_low
from typing import ClassVar

import numpy as np

from earmark.array_types import AudioBlocks
from earmark.errors import UsageError
from earmark.structure.base import DEFAULT_LEAD_IN, LengthRange, Section, StructureResult
from earmark.structure.default.frontend import RATE
from earmark.structure.default.preview_selection import DEFAULT_SECONDS, select_previews
from earmark.structure.default.windows import WindowAnalysis, analyze_windows
from earmark.time_span import Span

# The windows of a long recording share a tempo if they differ by less than this fraction.
_TEMPO_TOLERANCE = 0.02


@dataclass(frozen=True, slots=True)
class DefaultSummary:
    """Finds the sections, the chorus, the tempo, the key and the beat grid."""

    name: ClassVar[str] = "default"
    rate: ClassVar[int] = RATE

    #: The most seconds that a preview plays before its chorus.
    lead_in: float = DEFAULT_LEAD_IN

    def __post_init__(self) -> None:
        if not 0 <= self.lead_in < math.inf:
            raise UsageError(f"invalid lead_in={self.lead_in}; expected 0 or more seconds")

    def summarize(
        self, blocks: AudioBlocks, *, length: LengthRange | None, top: int = 1
    ) -> StructureResult:
        """Select a preview of mono audio at `rate`, and up to `top - 1` alternatives."""
        seconds = length.clamp_duration(DEFAULT_SECONDS) if length else DEFAULT_SECONDS
        windows = list(analyze_windows(blocks, preview_seconds=seconds))
        previews = select_previews(windows, length=length, lead_in=self.lead_in, top=top)
        sections = _join_sections(windows)
        key, key_count = Counter(window.key for window in windows).most_common(1)[0]
        return StructureResult(
            preview=previews[0],
            confidence=max(window.confidence for window in windows),
            repeats=tuple(Span(s.start, s.end) for s in sections if s.label == "chorus"),
            alternatives=tuple(previews[1:]),
            features=np.vstack([window.features for window in windows]),
            sections=tuple(sections),
            bpm=_find_common_tempo(windows),
            key=key if 2 * key_count > len(windows) else None,
            beat_grid=tuple(segment for window in windows for segment in window.beat_grid),
        )


def _join_sections(windows: Sequence[WindowAnalysis]) -> list[Section]:
    """Concatenate the windows' sections, merging a silence that spans windows."""
    joined: list[Section] = []
    for section in (section for window in windows for section in window.sections):
        if joined and joined[-1].label == section.label == "silence":
            joined.pop()
        joined.append(replace(section, start=joined[-1].end if joined else 0.0))
    return joined


def _find_common_tempo(windows: Sequence[WindowAnalysis]) -> float | None:
    """Find the tempo that most windows share, if there is one."""
    bpms = [window.bpm for window in windows if window.bpm]
    if not bpms:
        return None
    bpm = median_low(bpms)
    agreeing_count = sum(abs(each / bpm - 1) < _TEMPO_TOLERANCE for each in bpms)
    return round(bpm, 2) if 2 * agreeing_count > len(windows) else None
