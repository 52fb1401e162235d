"""Estimate the probability that a decoded chorus is correct."""

import math

import numpy as np

from earmark.array_types import FloatArray, IntArray
from earmark.structure.default.decoding import Segment
from earmark.structure.default.recurrence import RecurrenceGraph
from earmark.structure.default.time_grid import CHROMA_HOP_SECONDS

# Every training song has a chorus, so two factors handle music that has none: one for music that
# does not repeat, and one for loops. Each rises from 0 to 1 between its two limits.
_REPETITION_LIMITS = (0.27, 0.37)
_APERIODICITY_LIMITS = (0.3, 0.6)
# Repetition at a shorter lag is a riff, not a section.
_MIN_SECTION_LAG_SECONDS = 12
# Every period up to 25 s has a multiple in this range of chroma frames.
_MIN_PERIOD, _MAX_PERIOD = (round(seconds / CHROMA_HOP_SECONDS) for seconds in (10, 25))
_PROBE_COUNT = 48


def measure_repetition(graph: RecurrenceGraph, chorus: Segment) -> tuple[float, IntArray]:
    """Measure the mean cosine of `chorus` with its best repeats, and list their output frames."""
    nodes = slice(chorus.start // 2, chorus.stop // 2)
    is_distant = np.abs(graph.lags[nodes]) >= _MIN_SECTION_LAG_SECONDS
    strengths = graph.similarities[nodes, ..., -1].mean(axis=(2, 3))
    strengths *= is_distant * graph.valid_mask[nodes]
    frames = np.take_along_axis(graph.targets[nodes], strengths.argmax(axis=1)[:, None], axis=1)
    return float(strengths.max(axis=1).mean()), frames[:, 0]


def measure_aperiodicity(chroma: FloatArray) -> float:
    """Measure how far `chroma` is from a loop: 0 for a loop, and about 1 for white noise.

    In a loop, the sum over any whole number of periods is constant. Unlike the similarity at a
    lag, that holds even if the period is not a whole number of frames.
    """
    centered = np.sqrt(chroma) - np.sqrt(chroma).mean(axis=0)
    cumulative = np.vstack([np.zeros(24), centered.cumsum(axis=0)])
    periods = np.arange(_MIN_PERIOD, min(_MAX_PERIOD, len(chroma) // 2))[:, None]
    shifts = periods // 2
    starts = (np.linspace(0, 1, _PROBE_COUNT) * (len(chroma) - periods - shifts)).astype(int)
    early, late = (
        cumulative[each + periods] - cumulative[each] for each in (starts, starts + shifts)
    )
    errors = np.square(late - early).mean(axis=(1, 2)) / (2 * shifts[:, 0])
    return float(errors.min(initial=np.inf) / (np.square(centered).mean() + 1e-9))


def compute_confidence_features(expected_f: float, repetition: float) -> FloatArray:
    """Compute the input of the logistic regression, ending in a constant for the intercept."""
    # The logarithm spreads the values near 1.
    return np.array([-math.log(max(1 - expected_f, 0.01)), repetition, 1])


def estimate_confidence(
    expected_f: float, repetition: float, aperiodicity: float, calibration: FloatArray
) -> float:
    """Estimate the probability that the chorus reaches an F-measure of 0.7."""
    logit = compute_confidence_features(expected_f, repetition) @ calibration
    repetition_factor = np.interp(repetition, _REPETITION_LIMITS, (0, 1))
    aperiodicity_factor = np.interp(aperiodicity, _APERIODICITY_LIMITS, (0, 1))
    return float(repetition_factor * aperiodicity_factor / (1 + np.exp(-logit)))
