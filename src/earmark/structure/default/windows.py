"""Analyze audio one window at a time, so that memory does not grow with its length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from earmark.array_types import AudioBlocks, Float32Array
from earmark.features.key import estimate_key, is_tonal
from earmark.features.onset_strength import compute_onset_strength
from earmark.features.tempo import estimate_tempo
from earmark.structure.base import Section, TempoSegment
from earmark.structure.default.analysis import find_audible_runs, find_best_chorus, find_structure
from earmark.structure.default.beat_tracking import build_beat_grid
from earmark.structure.default.frontend import RATE, SongFeatures, extract_song_features
from earmark.structure.default.loudness_prior import standardize_levels
from earmark.structure.default.time_grid import (
    CHROMA_HOP_SECONDS,
    compute_moving_average,
    normalize_rows,
)
from earmark.structure.default.weights import load_ensemble
from earmark.time_span import Span

# Audio up to the first duration is one song. Longer audio is analyzed in windows of the second.
_MAX_SONG_SECONDS, _WINDOW_SECONDS = 720, 330
# A window ends at its last boundary before this margin, and the next window starts there.
_MARGIN_SECONDS = 45
# The plot's features keep one chroma frame in this many: for one song, and for a long recording.
_SONG_PLOT_STRIDE, _WINDOW_PLOT_STRIDE = 2, 32
# Snapping may shorten a section to this many seconds; a boundary that would go further is dropped.
_MIN_SECTION_SECONDS = 1.5


@dataclass(frozen=True, slots=True)
class WindowAnalysis:
    """The result for one window. Times are seconds from the start of the whole recording."""

    #: Covers the window without gaps, with boundaries on downbeats.
    sections: tuple[Section, ...]
    chorus: Section | None
    confidence: float
    #: The preview if there is no chorus, and its mean level in dB.
    representative: Span
    representative_level: float
    bpm: float | None
    key: str | None
    beat_grid: tuple[TempoSegment, ...]
    #: (frames, 24) at a constant hop, for the plot.
    features: Float32Array


def analyze_windows(blocks: AudioBlocks, *, preview_seconds: float) -> Iterator[WindowAnalysis]:
    """Analyze mono audio at `RATE`. `preview_seconds` is the length of `representative`."""
    pending: list[Float32Array] = [np.zeros(0, np.float32)]
    offset = count = 0

    def analyze_next_window(*, is_last: bool) -> WindowAnalysis:
        nonlocal pending, offset, count
        samples = np.concatenate(pending)
        pending = [samples]
        window = samples if is_last else samples[: _WINDOW_SECONDS * RATE]
        analysis = _analyze_window(window, offset / RATE, preview_seconds, is_last=is_last)
        consumed = round(analysis.sections[-1].end * RATE) - offset
        pending, offset, count = [samples[consumed:]], offset + consumed, count - consumed
        return analysis

    for block in blocks:
        pending.append(block)
        count += len(block)
        while count > (_WINDOW_SECONDS + _MARGIN_SECONDS if offset else _MAX_SONG_SECONDS) * RATE:
            yield analyze_next_window(is_last=False)
    yield analyze_next_window(is_last=True)


def _analyze_window(
    samples: Float32Array, offset: float, preview_seconds: float, *, is_last: bool
) -> WindowAnalysis:
    song = extract_song_features(samples)
    structure = find_structure(song.chroma, load_ensemble(), levels=song.levels)
    runs = find_audible_runs(song.chroma)
    onset_strength = compute_onset_strength([samples], rate=RATE)
    tempo = estimate_tempo(onset_strength, rate=RATE) if runs else None
    starts = [section.start for section in structure.sections if section.label != "silence"]
    grid = [
        segment
        for run in (runs if tempo else ())
        for segment in build_beat_grid(
            onset_strength,
            song.chroma,
            bpm=tempo.bpm if tempo else 0,
            span=Span(run.start * CHROMA_HOP_SECONDS, run.stop * CHROMA_HOP_SECONDS),
            boundaries=starts,
        )
    ]
    sections = _snap_sections(structure.sections, song, grid)
    if not is_last:
        sections = _trim_sections(sections, song.duration - _MARGIN_SECONDS)
        grid = _trim_grid(grid, sections[-1].end)
    end = sections[-1].end
    representative, level = _find_representative(song, sections, grid, preview_seconds)
    # If the best chorus was trimmed off, the next window finds it again.
    chorus = structure.chorus and find_best_chorus(sections, structure.chorus)
    stride = _SONG_PLOT_STRIDE if is_last and not offset else _WINDOW_PLOT_STRIDE
    hop = stride * CHROMA_HOP_SECONDS
    plot_frames = (np.arange(-offset % hop, end, hop) / CHROMA_HOP_SECONDS).astype(int)
    features = compute_moving_average(np.sqrt(song.chroma), 0, stride).take(
        plot_frames, 0, mode="clip"
    )
    has_key = bool(runs) and is_tonal(song.spectra)

    def shift_span[T: Span](span: T) -> T:
        return replace(span, start=span.start + offset, end=span.end + offset)

    return WindowAnalysis(
        sections=tuple(map(shift_span, sections)),
        chorus=chorus and shift_span(chorus),
        confidence=structure.confidence if chorus else 0.0,
        representative=shift_span(representative),
        representative_level=level,
        bpm=tempo.bpm if tempo else None,
        key=estimate_key(song.chroma, hop_seconds=CHROMA_HOP_SECONDS) if has_key else None,
        beat_grid=tuple(replace(segment, start=segment.start + offset) for segment in grid),
        features=normalize_rows(features),
    )


def _snap_time(time: float, song: SongFeatures, grid: Sequence[TempoSegment]) -> float:
    """Move `time` to the nearest downbeat or, outside the grid, to an onset."""
    for segment in grid:
        bar_seconds = segment.beats_per_bar * 60 / segment.bpm
        if -bar_seconds < time - segment.start < segment.beat_count * 60 / segment.bpm:
            downbeats = (downbeat for each in grid for downbeat in each.downbeats)
            return min(downbeats, key=lambda downbeat: abs(downbeat - time), default=time)
    return song.snap_to_onset(time)


def _snap_sections(
    sections: Sequence[Section], song: SongFeatures, grid: Sequence[TempoSegment]
) -> list[Section]:
    """Snap the boundaries between audible sections, and end the last one with the audio."""
    starts = [(0.0, sections[0].label)]
    for previous, section in pairwise(sections):
        time = section.start
        if section.label != "silence":
            snapped = _snap_time(time, song, grid)
            if previous.label == "silence":
                # The sound starts within this chroma frame; a pickup before the downbeat is kept.
                time = snapped if -0.05 < snapped - time < CHROMA_HOP_SECONDS else time
            elif starts[-1][0] + _MIN_SECTION_SECONDS < snapped < section.end:
                time = snapped
            else:
                # The section is merged with the previous one; a chorus label takes precedence.
                starts[-1] = (starts[-1][0], "chorus") if section.label == "chorus" else starts[-1]
                continue
        # The last chroma frame is partly padding, which can look like silence.
        if time < song.duration - CHROMA_HOP_SECONDS:
            starts.append((time, section.label))
    pairs = pairwise([*starts, (song.duration, "")])
    return [Section(start, end, label) for (start, label), (end, _) in pairs]


def _trim_sections(sections: Sequence[Section], limit: float) -> list[Section]:
    """Drop the sections that end after `limit`, or split one if that would drop most of them."""
    kept = [section for section in sections if section.end <= limit]
    if not kept or kept[-1].end < limit / 2:
        kept.append(replace(sections[len(kept)], end=limit))
    return [*kept[:-1], replace(kept[-1], end=round(kept[-1].end * RATE) / RATE)]


def _trim_grid(grid: Sequence[TempoSegment], end: float) -> list[TempoSegment]:
    """Drop the beats from `end` on. A beat at `end` belongs to the next window."""
    counts = [sum(beat < end - 0.1 for beat in segment.beats) for segment in grid]
    return [replace(s, beat_count=count) for s, count in zip(grid, counts, strict=True) if count]


def _find_representative(
    song: SongFeatures, sections: Sequence[Section], grid: Sequence[TempoSegment], seconds: float
) -> tuple[Span, float]:
    """Find the segment that is loud and most like the whole window, and its level in dB."""
    end = sections[-1].end
    frame_count = max(1, min(len(song.chroma), int(end / CHROMA_HOP_SECONDS)))
    size = max(1, min(round(seconds / CHROMA_HOP_SECONDS), frame_count))
    chroma, levels = normalize_rows(np.sqrt(song.chroma[:frame_count])), song.levels[:frame_count]
    is_audible = chroma.any(axis=1)
    if not is_audible.any():
        return Span(0.0, min(seconds, end)), -np.inf
    typicality = (
        normalize_rows(compute_moving_average(chroma, -8, 8))
        @ normalize_rows(chroma.mean(axis=0, keepdims=True))[0]
    )
    scores = np.full(frame_count, -5.0)
    scores[is_audible] = standardize_levels(levels[is_audible]) + 10 * (typicality[is_audible] - 1)
    scores = compute_moving_average(scores, 0, size)[: frame_count - size + 1]
    starts = np.array([round(section.start / CHROMA_HOP_SECONDS) for section in sections])
    scores[starts[starts < len(scores)]] += 0.15
    best = int(scores.argmax())
    start = best * CHROMA_HOP_SECONDS
    start = min(_snap_time(start, song, grid), max(0.0, end - seconds))
    return Span(start, min(start + seconds, end)), float(levels[best : best + size].mean())
