"""Find the events of a recording: the time ranges that are described and searched.

Silence splits a recording into active regions. A long region is covered by overlapping windows,
and each transient that rises above its background is an event too. So events may overlap.
The decay of an event is not an event.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from earmark.array_types import Float32Array, FloatArray
from earmark.similarity.default.frontend import FRAME_RATE, FrameFeatures

#: A half-open range of frame indices.
type FrameRange = tuple[int, int]

# Lengths in frames. A file up to `_MAX_CLIP` is one event, and so is a region up to `_MAX_REGION`.
_MAX_CLIP, _MAX_REGION = 6 * FRAME_RATE, 15 * FRAME_RATE
_WINDOW_LENGTH = 3 * FRAME_RATE
_MIN_GAP = FRAME_RATE // 4
_CHUNK_LENGTH = 60 * FRAME_RATE

# Power ratios. The silence threshold is `_NOISE_MARGIN` times the noise floor, clipped to this
# range relative to the peak.
_MIN_SILENCE_THRESHOLD, _MAX_SILENCE_THRESHOLD = 1e-7, 3e-5
_NOISE_MARGIN = 5
# The peak of a region or a transient must exceed its threshold by this ratio.
_PROMINENCE = 20
# The ends of an event are trimmed while they are this far below its peak.
_TRIM_THRESHOLD = 1e-5
# Decays are tracked in blocks of this many frames, and their slope over this many earlier blocks.
_LEVEL_BLOCK, _HISTORY_BLOCKS = FRAME_RATE // 4, 24
# Power ratios: of a decay to its peak, of an onset to the last trough, and of a decay's halves.
_DECAY_RATIO, _ONSET_RATIO, _FALL_RATIO = 0.1, 4, 1.2


class Event(NamedTuple):
    """The frames of one event."""

    #: The index of the first frame in the recording.
    start: int
    frames: FrameFeatures


def detect_events(batches: Iterable[FrameFeatures], *, query: bool) -> Iterator[Event]:
    """Yield the events by start time. There is at least one.

    A reference is also indexed by its sub-events, whereas a short `query` stays one event.
    """
    for events, _ in detect_events_by_chunk(batches, query=query):
        yield from events


def detect_events_by_chunk(
    batches: Iterable[FrameFeatures], *, query: bool
) -> Iterator[tuple[list[Event], int]]:
    """Yield the events of each chunk of up to about 90 s, and the frame index at its end."""
    max_power = 0.0
    for offset, chunk in _iter_chunks(batches):
        peak, ranges = float(chunk.power.max()), set()
        if peak > max_power * _MIN_SILENCE_THRESHOLD:
            max_power = max(max_power, peak)
            ranges = {_trim_range(chunk.power, *r) for r in _find_ranges(chunk.power, query)}
        events = [Event(offset + start, chunk.slice_frames(start, stop)) for start, stop in ranges]
        events.sort(key=lambda event: (event.start, len(event.frames.power)))
        yield events, offset + len(chunk.power)
    if not max_power:
        yield [Event(offset + len(chunk.power) - 1, chunk.slice_frames(-1, None))], offset


def _iter_chunks(batches: Iterable[FrameFeatures]) -> Iterator[tuple[int, FrameFeatures]]:
    """Yield chunks of about a minute that end at an energy minimum, with their frame offsets."""
    offset, pending, frame_count = 0, [], 0
    for batch in batches:
        pending.append(batch)
        frame_count += len(batch.power)
        if frame_count >= _CHUNK_LENGTH + 2 * _MAX_REGION:
            frames = FrameFeatures.concatenate(pending)
            search_range = frames.power[_CHUNK_LENGTH : _CHUNK_LENGTH + _MAX_REGION]
            energy = np.convolve(search_range, np.ones(_MIN_GAP), "valid")
            stop = _CHUNK_LENGTH + int(energy.argmin()) + _MIN_GAP // 2
            yield offset, frames.slice_frames(0, stop)
            pending = [frames.slice_frames(stop, None)]
            offset, frame_count = offset + stop, frame_count - stop
    yield offset, FrameFeatures.concatenate(pending)


def _find_ranges(power: Float32Array, query: bool) -> list[FrameRange]:
    """Return the untrimmed frame ranges of one chunk's events."""
    peak, noise_floor = power.max(), np.partition(power, len(power) // 20)[len(power) // 20]
    low, high = peak * _MIN_SILENCE_THRESHOLD, peak * _MAX_SILENCE_THRESHOLD
    start, stop = clip = _trim_range(power, 0, len(power))
    if stop - start <= _MAX_CLIP:
        regions = [] if query else _find_active_regions(power, low, high)
        return [clip, *regions] if len(regions) > 1 else [clip]
    threshold = min(max(noise_floor * _NOISE_MARGIN, low), high)
    ranges = []
    for region in _find_active_regions(power, threshold, threshold * _PROMINENCE):
        start, stop = _trim_range(power, *region)
        if stop - start <= _MAX_REGION:
            ranges.append((start, stop))
        if stop - start > (_MAX_REGION if query else _MAX_CLIP):
            transients = [] if query else _find_transients(power[start:stop])
            windows = _remove_decays(power[start:stop], _make_windows(stop - start))
            sub_events = windows + transients
            ranges += [(start + sub_start, start + sub_stop) for sub_start, sub_stop in sub_events]
    return ranges


def _make_windows(frame_count: int) -> list[FrameRange]:
    """Cover `frame_count` frames with windows that overlap by about half."""
    window_count = round(2 * frame_count / _WINDOW_LENGTH) - 1
    starts = np.linspace(0, frame_count - _WINDOW_LENGTH, window_count).astype(int)
    return [(start, start + _WINDOW_LENGTH) for start in starts.tolist()]


def _remove_decays(power: Float32Array, windows: list[FrameRange]) -> list[FrameRange]:
    """Drop the windows that hold only the decay of an earlier event.

    Such a window lies far below the last peak, with no onset since, and its level is still falling,
    unlike that of a steady background.
    """
    block_count = len(power) // _LEVEL_BLOCK
    levels = power[: block_count * _LEVEL_BLOCK].reshape(-1, _LEVEL_BLOCK).sum(axis=1)
    # For each block, the index of the first block after the last one that was not far below a peak.
    decay_starts, decay_start, peak, trough = [], 0, 0.0, 0.0
    for index, level in enumerate(levels.tolist()):
        if level > min(peak, trough * _ONSET_RATIO):
            peak = trough = level
        trough = min(trough, level)
        decay_start = decay_start if level < peak * _DECAY_RATIO else index + 1
        decay_starts.append(decay_start)

    def is_decay(start: int, stop: int) -> bool:
        first, last = start // _LEVEL_BLOCK, min(stop // _LEVEL_BLOCK, block_count)
        if decay_starts[last - 1] > first:
            return False
        history = levels[max(decay_starts[last - 1], first - _HISTORY_BLOCKS) : last]
        earlier, later = map(np.median, np.array_split(history, 2))
        return bool(earlier > later * _FALL_RATIO)

    return [window for window in windows if not is_decay(*window)]


def _find_transients(power: Float32Array) -> list[FrameRange]:
    """Return the short ranges that rise well above the minimum of the surrounding 3 s."""
    smoothed = np.convolve(power, np.full(5, 1 / 5), "same")
    minima = np.pad(np.minimum.reduceat(smoothed, np.arange(0, len(power), FRAME_RATE)), 1, "edge")
    background = np.minimum(np.minimum(minima[:-2], minima[2:]), minima[1:-1])
    threshold = np.repeat(background, FRAME_RATE)[: len(power)] * _NOISE_MARGIN
    regions = _find_active_regions(smoothed, threshold, threshold * _PROMINENCE)
    return [(start, stop) for start, stop in regions if stop - start <= _MAX_CLIP]


def _find_active_regions(
    power: FloatArray, low: FloatArray | np.floating, high: FloatArray | np.floating
) -> list[FrameRange]:
    """Threshold with hysteresis: ranges above `low`, joined over short gaps, that reach `high`."""
    active, is_high = np.flatnonzero(power > low), power >= high
    gaps = np.flatnonzero(active[1:] - active[:-1] > _MIN_GAP)
    starts = active[:1].tolist() + active[gaps + 1].tolist()
    stops = (active[gaps] + 1).tolist() + (active[-1:] + 1).tolist()
    regions = zip(starts, stops, strict=True)
    return [(start, stop) for start, stop in regions if is_high[start:stop].any()]


def _trim_range(power: Float32Array, start: int, stop: int) -> FrameRange:
    selected = power[start:stop]
    audible = np.flatnonzero(selected >= selected.max() * _TRIM_THRESHOLD)
    return start + int(audible[0]), start + int(audible[-1]) + 1
