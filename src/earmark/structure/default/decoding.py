"""Minimum-Bayes-risk decoding of the chorus and the sections, in output frames."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from earmark.array_types import FloatArray, IntArray
from earmark.structure.default.network import CHORUS, LABELS
from earmark.structure.default.semi_markov import MIN_SECTION_FRAMES, Marginals
from earmark.structure.default.time_grid import compute_moving_average

# The most probable segments are the hypotheses, and the most probable of those the candidates.
_HYPOTHESIS_COUNT, _CANDIDATE_COUNT = 1000, 400
# The gain for a start within `_START_TOLERANCE` frames (2 s) of the true one, relative to F = 1.
_START_GAIN, _START_TOLERANCE = 0.15, 5
# A boundary needs this much posterior mass within `_BOUNDARY_RADIUS` frames.
_BOUNDARY_THRESHOLD, _BOUNDARY_RADIUS = 0.35, 5
_CHORUS_LABELS = [LABELS.index("pre-chorus"), CHORUS]


class Segment(NamedTuple):
    """Frames `start` to `stop`, with an index into `LABELS`."""

    start: int
    stop: int
    label: int


def decode_chorus(probabilities: FloatArray) -> tuple[Segment, float] | None:
    """Find the chorus with the highest expected gain, and its expected F-measure.

    `probabilities` is `Marginals.segments`. Return None if no chorus is possible.
    """
    flat = probabilities.ravel()
    indices = np.flatnonzero(flat > 1e-5)
    if not len(indices):
        return None
    indices = indices[np.argsort(-flat[indices], kind="stable")[:_HYPOTHESIS_COUNT]]
    starts, columns = np.array(np.divmod(indices, probabilities.shape[1]), np.float32)
    stops = starts + columns + 1
    start, stop = starts[:_CANDIDATE_COUNT, None], stops[:_CANDIDATE_COUNT, None]
    # A candidate is scored against the chorus that contains its midpoint. There is at most one.
    midpoint = (start + stop) / 2
    overlaps = np.minimum(stop, stops) - np.maximum(start, starts)
    overlaps *= (starts <= midpoint) & (midpoint < stops)
    expected_f = (2 * overlaps / (stop - start + stops - starts)) @ flat[indices]
    start_probabilities = (np.abs(start - starts) <= _START_TOLERANCE) @ flat[indices]
    best = (expected_f + _START_GAIN * start_probabilities).argmax()
    return Segment(int(starts[best]), int(stops[best]), CHORUS), float(expected_f[best])


def decode_sections(marginals: Marginals, chorus: Segment | None) -> list[Segment]:
    """Divide all frames into sections, of which `chorus` is one. With None, none is a chorus."""
    frame_count = len(marginals.labels)
    starts = marginals.starts.sum(axis=1)
    starts[0] = 0
    boundaries = {0, frame_count, *(chorus[:2] if chorus else ())}
    is_free = np.ones(frame_count, bool)
    is_free[slice(*chorus[:2]) if chorus else slice(0)] = False
    peak_scores = compute_moving_average(starts, -1, 2) + 0.1 * starts

    def add_boundary(frame: int) -> None:
        boundaries.add(frame)
        is_free[max(0, frame - MIN_SECTION_FRAMES + 1) : frame + MIN_SECTION_FRAMES] = False
        starts[_get_neighborhood(frame)] = 0

    for frame in list(boundaries):
        add_boundary(frame)
    for frame in np.argsort(-peak_scores, kind="stable")[: frame_count // 2].tolist():
        if is_free[frame] and starts[_get_neighborhood(frame)].sum() >= _BOUNDARY_THRESHOLD:
            add_boundary(frame)

    probabilities = marginals.labels.copy()
    if chorus:
        probabilities[chorus.start : chorus.stop, CHORUS] = 2
    else:
        probabilities[:, _CHORUS_LABELS] = -1
    return [
        Segment(start, stop, int(probabilities[start:stop].sum(axis=0).argmax()))
        for start, stop in pairwise(sorted(boundaries))
    ]


def label_repeat(sections: list[Segment], repeat_frames: IntArray) -> list[Segment]:
    """If only one section is a chorus, relabel the section that holds most of `repeat_frames`."""
    if sum(section.label == CHORUS for section in sections) > 1:
        return sections
    counts = [
        np.count_nonzero((start <= repeat_frames) & (repeat_frames < stop)) * (label != CHORUS)
        for start, stop, label in sections
    ]
    best = sections[np.argmax(counts)] if max(counts) else None
    return [each._replace(label=CHORUS) if each == best else each for each in sections]


def _get_neighborhood(frame: int) -> slice:
    return slice(max(0, frame - _BOUNDARY_RADIUS), frame + _BOUNDARY_RADIUS + 1)
