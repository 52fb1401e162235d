"""Find the sections and the chorus in a chroma matrix, from audio or from a data set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from earmark.array_types import FloatArray, IntArray
from earmark.structure.base import Section
from earmark.structure.default.confidence import (
    estimate_confidence,
    measure_aperiodicity,
    measure_repetition,
)
from earmark.structure.default.decoding import Segment, decode_chorus, decode_sections, label_repeat
from earmark.structure.default.inference import predict_marginals
from earmark.structure.default.input_features import compute_graph_features
from earmark.structure.default.network import CHORUS, LABELS
from earmark.structure.default.time_grid import (
    CHROMA_HOP_SECONDS,
    OUTPUT_HOP_SECONDS,
    pool_frames,
    upsample_indices,
)
from earmark.structure.default.weights import Ensemble
from earmark.time_span import Span

#: Below this confidence, the song is reported as having no chorus.
MIN_CONFIDENCE = 0.1
# A silence of at least this many chroma frames (4 s) is a section, and is hidden from the network.
_MIN_GAP_FRAMES = round(4 / CHROMA_HOP_SECONDS)
# The network needs this many output frames (12 s).
_MIN_FRAME_COUNT = round(12 / OUTPUT_HOP_SECONDS)


@dataclass(frozen=True, slots=True)
class Structure:
    """The sections of a song, before they are aligned to its beats."""

    #: Covers the chroma without gaps.
    sections: tuple[Section, ...]
    #: The most certain of the chorus sections; None if there is no chorus.
    chorus: Section | None = None
    confidence: float = 0.0
    #: The expected F-measure, repetition and aperiodicity that `confidence` came from.
    statistics: tuple[float, float, float] = (0.0, 0.0, 0.0)


def find_structure(
    chroma: FloatArray, ensemble: Ensemble, *, levels: FloatArray | None = None
) -> Structure:
    """Find the structure of `chroma`, shape (frames, 24), which is zero in silence.

    Frames are `CHROMA_HOP_SECONDS` apart. `levels` is the level of each in dB, if known.
    """
    duration, runs = len(chroma) * CHROMA_HOP_SECONDS, find_audible_runs(chroma)
    nodes = [np.arange(run.start // 4, (run.stop + 3) // 4) for run in runs]
    frames = upsample_indices(np.concatenate([np.zeros(0, int), *nodes]))
    if len(frames) < _MIN_FRAME_COUNT:
        return Structure(_insert_silences([(0.0, "instrumental")], runs, duration))

    chroma_frames = upsample_indices(frames).clip(max=len(chroma) - 1)
    features, graph = compute_graph_features(chroma[chroma_frames])
    levels = np.zeros(len(frames)) if levels is None else pool_frames(levels[chroma_frames], 2)
    follows_gap = np.diff(frames, prepend=frames[0]) > 1
    marginals = predict_marginals(features, levels, follows_gap, ensemble)

    chorus, confidence, statistics = None, 0.0, (0.0, 0.0, 0.0)
    if decoded := decode_chorus(marginals.segments):
        chorus, expected_f = decoded
        repetition, repeat_frames = measure_repetition(graph, chorus)
        segments = label_repeat(decode_sections(marginals, chorus), repeat_frames)
        if sum(segment.label == CHORUS for segment in segments) < 2:
            repetition = 0.0
        statistics = (expected_f, repetition, measure_aperiodicity(chroma[chroma_frames]))
        confidence = estimate_confidence(*statistics, ensemble.calibration)
    if chorus is None or confidence < MIN_CONFIDENCE:
        sections = _convert_segments(decode_sections(marginals, None), frames, runs, duration)
        return Structure(sections, statistics=statistics)
    sections = _convert_segments(segments, frames, runs, duration)
    start, end = (frames[[chorus.start, chorus.stop - 1]] + [0, 1]) * OUTPUT_HOP_SECONDS
    return Structure(sections, find_best_chorus(sections, Span(start, end)), confidence, statistics)


def find_audible_runs(chroma: FloatArray) -> list[range]:
    """Find the runs of frames between long silences, without the silence at either end."""
    audible = np.flatnonzero(chroma.any(axis=1))
    runs = np.split(audible, np.flatnonzero(np.diff(audible) > _MIN_GAP_FRAMES) + 1)
    return [range(run[0], run[-1] + 1) for run in runs if len(run)]


def find_best_chorus(sections: Sequence[Section], span: Span) -> Section | None:
    """Find the chorus section that overlaps `span` most."""
    choruses = [section for section in sections if section.label == "chorus"]
    return max(
        choruses, key=lambda c: min(c.end, span.end) - max(c.start, span.start), default=None
    )


def _convert_segments(
    segments: Sequence[Segment], frames: IntArray, runs: Sequence[range], duration: float
) -> tuple[Section, ...]:
    """Convert `segments`, which index the audible `frames`, to seconds."""
    starts = [(float(frames[s.start] * OUTPUT_HOP_SECONDS), LABELS[s.label]) for s in segments]
    return _insert_silences(starts, runs, duration)


def _insert_silences(
    starts: Sequence[tuple[float, str]], runs: Sequence[range], duration: float
) -> tuple[Section, ...]:
    """Make sections from labelled `starts`, with silence outside the audible `runs`."""

    def iter_starts() -> Iterator[tuple[float, str]]:
        yield 0.0, "silence"
        for run in runs:
            first, last = run.start * CHROMA_HOP_SECONDS, run.stop * CHROMA_HOP_SECONDS
            # A start this near to the edge of a run is that edge, rounded to a network frame.
            margin = 4 * OUTPUT_HOP_SECONDS
            earlier = [label for time, label in starts if time <= first + margin]
            yield first, earlier[-1] if earlier else starts[0][1]
            yield from (each for each in starts if first + margin < each[0] < last - margin)
            yield last, "silence"
        yield duration, ""

    pairs = pairwise(iter_starts())
    return tuple(Section(start, end, label) for (start, label), (end, _) in pairs if start < end)
