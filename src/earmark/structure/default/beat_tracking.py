"""Track beats and downbeats at a known tempo, and fit a beat grid to them.

Beats come from dynamic programming over the onset strength (Ellis, 2007). Downbeats are the
Viterbi path through bar positions, scored by chord changes, bass onsets and section boundaries.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from earmark.array_types import Float32Array, FloatArray, IntArray
from earmark.features.onset_strength import get_hop_length
from earmark.jit.decorator import kernel
from earmark.structure.base import TempoSegment
from earmark.structure.default.frontend import RATE
from earmark.structure.default.time_grid import (
    CHROMA_HOP_SECONDS,
    compute_moving_average,
    normalize_rows,
    standardize_columns,
)
from earmark.time_span import Span

_HOP_SECONDS = get_hop_length(RATE) / RATE
# Spectral flux peaks this many seconds after the attack.
_FLUX_DELAY_SECONDS = 0.007
# Weights of the channels of the onset strength. Off-beats are mostly in the treble.
_CHANNEL_WEIGHTS = np.array([1.0, 1.0, 0.7, 0.4, 1.0, 1.0], np.float32)
_BASS_CHANNEL, _TREBLE_CHANNEL = 4, 3
# Each channel is divided by its mean over this many frames (4 s) on either side.
_NORMALIZATION_RADIUS = 250
# The cost of a beat interval is this times its squared log ratio to the period.
_TIGHTNESS = 300.0
# Weights of a beat's z-scores as evidence for a downbeat.
_CHORD_CHANGE_WEIGHT, _BASS_WEIGHT, _TREBLE_WEIGHT, _BOUNDARY_WEIGHT = 1.0, 0.4, -0.3, 1.5
_BOUNDARY_SIGMA_SECONDS = 0.35
# The cost of a bar with another number of beats, and the factor on the score of triple meter.
_IRREGULAR_BAR_PENALTY, _TRIPLE_METER_PRIOR = 8.0, 0.75
# A tempo segment is split where the mean error of this many beats exceeds the tolerance.
_SMOOTHING_BEATS, _GRID_TOLERANCE_SECONDS = 8, 0.02
_MIN_BEAT_COUNT = 8


def build_beat_grid(
    onset_strength: Float32Array,
    chroma: Float32Array,
    *,
    bpm: float,
    span: Span,
    boundaries: Sequence[float],
) -> list[TempoSegment]:
    """Build the grid of the time range `span`, which has no long silence.

    `onset_strength` is from `compute_onset_strength` at `RATE`. `boundaries` are the approximate
    starts of sections, in seconds.
    """
    first = int(span.start / _HOP_SECONDS)
    channels = onset_strength[first : int(span.end / _HOP_SECONDS)]
    if len(channels) * _HOP_SECONDS < (_MIN_BEAT_COUNT + 1) * 60 / bpm:
        return []
    local_means = compute_moving_average(channels, -_NORMALIZATION_RADIUS, _NORMALIZATION_RADIUS)
    channels = np.asarray(channels / (local_means + 0.2 * channels.mean(0) + 1e-12), np.float32)
    total = channels @ _CHANNEL_WEIGHTS
    envelope = (total - total.mean()) / (total.std() + 1e-9)
    frames = track_beats(envelope, 60 / bpm / _HOP_SECONDS)
    neighborhoods = (frames[:, None] + np.arange(-1, 2)).clip(0, len(envelope) - 1)
    peaks = envelope[neighborhoods].clip(min=0) + 1e-3
    offsets = peaks @ np.arange(-1, 2) / peaks.sum(axis=1)
    times = (first + frames + offsets) * _HOP_SECONDS - _FLUX_DELAY_SECONDS

    scores = _score_downbeats(times, channels[neighborhoods].sum(axis=1), chroma, boundaries)
    paths = {count: find_bar_positions(scores, count) for count in (4, 3)}
    beats_per_bar = 3 if _TRIPLE_METER_PRIOR * paths[3][1] > paths[4][1] else 4
    positions = paths[beats_per_bar][0]
    resets = np.flatnonzero(np.diff(positions) % beats_per_bar != 1) + 1
    weights = peaks.sum(axis=1) + 0.3
    return [
        segment
        for start, stop in pairwise([0, *resets.tolist(), len(times)])
        for segment in _fit_tempo_segments(
            times[start:stop], weights[start:stop], positions[start:stop], beats_per_bar, bpm
        )
    ]


def track_beats(envelope: FloatArray, period: float) -> IntArray:
    """Find the frames that maximize the summed `envelope`, at intervals near `period` frames."""
    intervals = np.arange(round(0.75 * period), round(1.33 * period) + 1)
    # Up to half a frame of deviation is only quantization.
    deviations = (np.abs(intervals - period) - 0.5).clip(min=0)
    penalties = _TIGHTNESS * np.square(deviations / period)
    totals, predecessors = envelope.astype(np.float64), np.full(len(envelope), -1)
    _accumulate_beat_scores(totals, int(intervals[0]), penalties, int(period), predecessors)
    tail = max(0, len(totals) - round(period))
    frames = [tail + int(totals[tail:].argmax())]
    while predecessors[frames[-1]] >= 0:
        frames.append(int(predecessors[frames[-1]]))
    return np.array(frames[::-1])


@kernel
def _accumulate_beat_scores(
    totals: FloatArray,
    min_interval: int,
    penalties: FloatArray,
    period: int,
    predecessors: IntArray,
) -> None:
    """Add the best predecessor's total to each frame. A path starts within the first `period`."""
    for frame in range(period, len(totals)):
        best = -1e30
        for index in range(min(len(penalties), frame - min_interval + 1)):
            total = totals[frame - min_interval - index] - penalties[index]
            if total > best:
                best, predecessors[frame] = total, frame - min_interval - index
        totals[frame] += best


def _score_downbeats(
    times: FloatArray, onsets: FloatArray, chroma: FloatArray, boundaries: Sequence[float]
) -> FloatArray:
    """Score each beat as a downbeat. `onsets` is the onset strength at the beats."""
    cumulative = np.vstack([np.zeros(24), np.sqrt(chroma).cumsum(axis=0)])
    positions = (times / CHROMA_HOP_SECONDS).clip(0, len(chroma) - 1e-3)
    indices, fractions = positions.astype(int), (positions % 1)[:, None]
    sums = cumulative[indices] * (1 - fractions) + cumulative[indices + 1] * fractions
    padded = np.pad(sums, ((2, 2), (0, 0)), "edge")
    before, after = normalize_rows(sums - padded[:-4]), normalize_rows(padded[4:] - sums)
    changes = np.linalg.norm(after - before, axis=1)
    changes[[0, -1]] = np.median(changes)
    columns = np.column_stack([changes, onsets[:, _BASS_CHANNEL], onsets[:, _TREBLE_CHANNEL]])
    scores = standardize_columns(columns) @ [_CHORD_CHANGE_WEIGHT, _BASS_WEIGHT, _TREBLE_WEIGHT]
    distances = (times[:, None] - np.array(boundaries)) / _BOUNDARY_SIGMA_SECONDS
    return np.asarray(scores + _BOUNDARY_WEIGHT * np.exp(-0.5 * np.square(distances)).sum(axis=1))


def find_bar_positions(scores: FloatArray, beats_per_bar: int) -> tuple[IntArray, float]:
    """Find each beat's position in its bar, from 0, and the total of the downbeats' `scores`."""
    # A state is a phase: the downbeats' index modulo `beats_per_bar`.
    totals, phases = [0.0] * beats_per_bar, range(beats_per_bar)
    predecessors = []
    for index, score in enumerate(scores.tolist()):
        phase, best = index % beats_per_bar, max(phases, key=totals.__getitem__)
        switched = totals[best] - _IRREGULAR_BAR_PENALTY
        predecessors.append(best if switched > totals[phase] else phase)
        totals[phase] = max(totals[phase], switched) + score
    phase = max(phases, key=totals.__getitem__)
    positions = np.empty(len(scores), int)
    for index in reversed(range(len(scores))):
        positions[index] = (index - phase) % beats_per_bar
        if positions[index] == 0:
            phase = predecessors[index]
    return positions, max(totals)


def _fit_tempo_segments(
    times: FloatArray, weights: FloatArray, positions: IntArray, beats_per_bar: int, bpm: float
) -> Iterator[TempoSegment]:
    """Fit lines to the beat `times`, splitting at downbeats until each line is within tolerance."""
    indices = np.arange(len(times))
    if len(times) > 1:
        bpm = 60 / np.polyfit(indices, times, 1, w=np.sqrt(weights))[0]
    # Rekordbox stores two decimals, so the start is fitted after rounding.
    bpm = round(float(bpm), 2)
    starts = times - indices * 60 / bpm
    start = float(np.average(starts, weights=weights))
    window = (-_SMOOTHING_BEATS // 2, _SMOOTHING_BEATS // 2)
    errors = compute_moving_average((starts - start) * weights, *window)
    errors /= compute_moving_average(weights, *window).clip(min=0.5 * weights.mean())
    splits = np.flatnonzero((positions == 0) & (indices >= 4) & (indices <= len(times) - 4))
    if len(splits) and np.abs(errors).max() > _GRID_TOLERANCE_SECONDS:
        split = splits[
            np.abs(errors - np.linspace(errors[0], errors[-1], len(errors)))[splits].argmax()
        ]
        for part in (slice(split), slice(split, None)):
            yield from _fit_tempo_segments(
                times[part], weights[part], positions[part], beats_per_bar, bpm
            )
    else:
        yield TempoSegment(max(0.0, start), bpm, len(times), beats_per_bar, int(positions[0]) + 1)
