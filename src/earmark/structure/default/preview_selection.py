"""Select previews of the requested length from the sections of a song."""

from collections.abc import Sequence

import numpy as np

from earmark.array_types import FloatArray
from earmark.structure.base import LengthRange, Section
from earmark.structure.default.windows import WindowAnalysis
from earmark.time_span import Span

#: With `length="auto"`, the length of a preview that has no chorus. Shorter audio is kept whole.
DEFAULT_SECONDS = 20.0
# The value of a second of each label in an alternative. Other audible labels have the default.
_LABEL_VALUES = {"chorus": 1.0, "verse": 0.8, "bridge": 0.7, "pre-chorus": 0.6, "silence": 0.0}
_DEFAULT_VALUE = 0.4
# The factor on the value of a label once a preview has included it.
_REPEAT_PENALTY = 0.15
# A preview with at most this many seconds of silence is as good as one with none.
_SILENCE_TOLERANCE_SECONDS = 0.5


def select_previews(
    windows: Sequence[WindowAnalysis], *, length: LengthRange | None, lead_in: float, top: int
) -> list[Span]:
    """Select the preview, then up to `top - 1` alternatives that overlap no other."""
    duration = windows[-1].sections[-1].end
    if duration <= (length.min_seconds if length else DEFAULT_SECONDS):
        return [Span(0.0, duration)]
    best = max(windows, key=lambda window: (window.confidence, window.representative_level))
    target = best.chorus or best.representative
    seconds = target.end - target.start
    if length is None or length.clamp_duration(seconds) == seconds:
        preview = Span(target.start, target.end)
    elif best.chorus:
        preview = _fit_chorus(windows, best, best.chorus, length.clamp_duration(seconds), lead_in)
    else:
        preview = _make_span(target.start, length.clamp_duration(seconds), duration)
    return [preview, *_select_alternatives(windows, preview, top - 1)]


def _make_span(start: float, seconds: float, duration: float) -> Span:
    start = max(0.0, min(start, duration - seconds))
    return Span(start, min(start + seconds, duration))


def _fit_chorus(
    windows: Sequence[WindowAnalysis],
    window: WindowAnalysis,
    chorus: Section,
    seconds: float,
    lead_in: float,
) -> Span:
    """Place `seconds` around `chorus`, or around another occurrence if that fits better."""
    duration = windows[-1].sections[-1].end
    silences = [s for each in windows for s in each.sections if s.label == "silence"]
    downbeats = [time for segment in window.beat_grid for time in segment.downbeats]
    beats = [time for segment in window.beat_grid for time in segment.beats]
    candidates = []
    for occurrence in (section for section in window.sections if section.label == "chorus"):
        spare = max(0.0, seconds - (occurrence.end - occurrence.start))
        earliest = occurrence.start - min(lead_in, spare)
        starts = [time for time in downbeats if earliest <= time < occurrence.start]
        if not downbeats:
            starts.append(earliest)
        # Near a silence or the end of the song, only a longer lead-in gives the full length.
        for end in (duration, *(silence.start for silence in silences)):
            if occurrence.end <= end + 0.01 and (start := end - seconds) < occurrence.start:
                starts.append(max((time for time in beats if time <= start), default=start))
        for start in (*starts, occurrence.start):
            span = _make_span(start, seconds, duration)
            lead = occurrence.start - span.start
            silent = sum(_measure_overlap(span, silence) for silence in silences)
            excess = max(0.0, lead - lead_in - 1e-6) + 3 * max(
                0.0, silent - _SILENCE_TOLERANCE_SECONDS
            )
            is_off_grid = span.start != start or (bool(downbeats) and start not in downbeats)
            candidates.append(((excess, occurrence != chorus, is_off_grid, -lead), span))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def _measure_overlap(a: Span, b: Span) -> float:
    return max(0.0, min(a.end, b.end) - max(a.start, b.start))


def _select_alternatives(
    windows: Sequence[WindowAnalysis], preview: Span, count: int
) -> list[Span]:
    """Greedily select spans as long as `preview` that add the most valuable new sections."""
    sections = [section for window in windows for section in window.sections]
    edges = np.array([0, *(section.end for section in sections)])
    # In a long mix, the choruses of different windows are different music.
    groups = np.array([f"{n} {s.label}" for n, each in enumerate(windows) for s in each.sections])
    values = np.array([_LABEL_VALUES.get(section.label, _DEFAULT_VALUE) for section in sections])
    values += [each.confidence * (s == each.chorus) for each in windows for s in each.sections]
    is_audible, seconds = values > 0, preview.end - preview.start

    def average_values(values: FloatArray, starts: FloatArray) -> FloatArray:
        cumulative = np.append(0, (values * np.diff(edges)).cumsum())
        totals = np.interp(starts + seconds, edges, cumulative) - np.interp(
            starts, edges, cumulative
        )
        return np.asarray(totals / seconds)

    previews = [preview]
    while len(previews) <= count:
        overlaps = np.array([_measure_overlap(previews[-1], section) for section in sections])
        is_covered = overlaps > 0.4 * np.minimum(np.diff(edges), seconds)
        values[np.isin(groups, groups[is_covered])] *= _REPEAT_PENALTY
        used_starts, used_ends = np.array([(span.start, span.end) for span in previews]).T
        # A section start is preferred to a start that only abuts another preview.
        section_starts = edges[:-1][is_audible]
        starts = np.concatenate([section_starts, used_ends, used_starts - seconds])
        ends = starts + seconds
        is_free = ((ends[:, None] <= used_starts + 1e-6) | (used_ends <= starts[:, None])).all(
            axis=1
        )
        is_free &= (starts >= 0) & (ends <= edges[-1])
        is_free &= average_values(is_audible.astype(float), starts) > 0.5
        if not is_free.any():
            break
        scores = average_values(values, starts)
        scores[len(section_starts) :] *= 0.7
        start = float(starts[np.where(is_free, scores, -1).argmax()])
        end = min([start + seconds, *used_starts[used_starts > start].tolist()])
        previews.append(Span(start, end))
    return previews[1:]
