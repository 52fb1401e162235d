"""The front end shared by the methods that Kim et al. (2007) compare.

It extracts 200 ms frames at a hop of 100 ms, and drops the silent ones.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from earmark.array_types import AudioBlocks, Float32Array, FloatArray, IntArray
from earmark.features.mfcc import compute_mean_power, compute_mfcc
from earmark.features.sample_counter import SampleCounter
from earmark.features.spectrum import iter_frames
from earmark.structure.base import LengthRange, StructureResult
from earmark.time_span import Span

RATE, FRAME_LENGTH, HOP_LENGTH = 22_050, 4410, 2205
FRAMES_PER_SECOND = RATE // HOP_LENGTH
MEL_BANDS, COEFFICIENTS = 80, 25
#: A frame this far below the loudest is silent.
SILENCE_DB = 50
#: The paper's widest range, used for `length="auto"`.
AUTO_LENGTH = LengthRange(20, 50)
#: The methods take quadratic time.
MAX_HOURS = 1


def compute_cepstra(batch: Float32Array) -> Float32Array:
    """Equation 1: convert (frames, frame length) to (frames, 25)."""
    return compute_mfcc(batch, rate=RATE, band_count=MEL_BANDS, coefficient_count=COEFFICIENTS)


def seconds_to_frames(seconds: float) -> int:
    """Convert a duration to a frame count, capped at `MAX_HOURS`."""
    return round(min(seconds, MAX_HOURS * 3600) * FRAMES_PER_SECOND)


@dataclass(frozen=True, slots=True, eq=False)
class PaperFeatures:
    """A song's features, and the mapping from its audible frames to seconds."""

    duration: float
    #: (frames, d), including silent frames.
    all_features: FloatArray
    #: The indices of the audible frames; never empty.
    audible_indices: IntArray

    @classmethod
    def extract(
        cls,
        blocks: AudioBlocks,
        compute_features: Callable[[Float32Array], Float32Array] = compute_cepstra,
    ) -> PaperFeatures:
        """Apply `compute_features` to the frames of mono audio at `RATE`."""
        counter = SampleCounter(blocks, rate=RATE, max_hours=MAX_HOURS)
        batches = [
            (compute_features(batch), compute_mean_power(batch))
            for batch in iter_frames(counter, frame_length=FRAME_LENGTH, hop_length=HOP_LENGTH)
        ]
        features, power = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
        audible_indices = np.flatnonzero(power >= power.max() * 10 ** (-SILENCE_DB / 10))
        return cls(counter.seconds, features, audible_indices)

    @property
    def features(self) -> FloatArray:
        """The features of the audible frames, shape (frames, d)."""
        return self.all_features[self.audible_indices].astype(np.float64)

    def frames_to_span(self, first: int, count: int) -> Span:
        """Convert `count` audible frames, starting at index `first`, to a time range."""
        start, last = self.audible_indices[first : first + count][[0, -1]].tolist()
        return Span(start / FRAMES_PER_SECOND, min((last + 1) / FRAMES_PER_SECOND, self.duration))

    def fit_length(self, segment: Span, length: LengthRange) -> Span:
        """Resize `segment` to an allowed length. Its start moves only if the song ends too soon."""
        seconds = length.clamp_duration(segment.end - segment.start)
        start = max(0.0, min(segment.start, self.duration - seconds))
        return Span(round(start, 6), min(round(start + seconds, 6), self.duration))

    def build_result(
        self,
        ranked: Iterable[Span],
        *,
        repeats: Sequence[Span],
        confidence: float,
        length: LengthRange,
        top: int,
    ) -> StructureResult:
        """Select the first of the `ranked` segments, then those that overlap no earlier choice."""
        candidates = (self.fit_length(segment, length) for segment in ranked)
        previews = [next(candidates)]
        while len(previews) < top and (span := next(candidates, None)):
            if all(
                span.end <= used.start or used.end <= span.start for used in [*previews, *repeats]
            ):
                previews.append(span)
        return StructureResult(
            previews[0], confidence, tuple(repeats), tuple(previews[1:]), self.all_features
        )
