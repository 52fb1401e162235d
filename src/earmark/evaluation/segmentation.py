"""Metrics of one song's sections, following mir_eval (Raffel et al., 2014).

`estimate` and `reference` are sections in time order. Gaps between them have no label.
"""

from collections.abc import Sequence

import numpy as np

from earmark.array_types import Array, FloatArray
from earmark.structure.base import SECTION_LABELS, Section

FRAME_SECONDS = 0.1


def compute_frame_accuracy(estimate: Sequence[Section], reference: Sequence[Section]) -> float:
    """Compute the fraction of 0.1 s frames whose estimated label is the reference label.

    Frames whose reference label is not one of `SECTION_LABELS` are ignored.
    """
    times = np.arange(int(reference[-1].end / FRAME_SECONDS)) * FRAME_SECONDS
    expected, actual = _sample_labels(reference, times), _sample_labels(estimate, times)
    is_scored = np.isin(expected, SECTION_LABELS)
    return float((actual == expected)[is_scored].mean()) if is_scored.any() else 0.0


def compute_boundary_f(
    estimate: Sequence[Section], reference: Sequence[Section], *, tolerance: float = 3.0
) -> float:
    """Compute the F-measure of boundaries matched one to one within `tolerance` seconds.

    The start and the end of the song do not count, as with `trim=True` in mir_eval.
    """
    actual, expected = _list_boundaries(estimate), _list_boundaries(reference)
    # On a line, matching greedily from the left is optimal.
    hit_count = index = 0
    for time in expected:
        while index < len(actual) and actual[index] < time - tolerance:
            index += 1
        if index < len(actual) and actual[index] <= time + tolerance:
            hit_count, index = hit_count + 1, index + 1
    return 2 * hit_count / (len(actual) + len(expected)) if hit_count else 0.0


def _list_boundaries(sections: Sequence[Section]) -> list[float]:
    return sorted({round(time, 5) for each in sections for time in (each.start, each.end)})[1:-1]


def _sample_labels(sections: Sequence[Section], times: FloatArray) -> Array:
    labels = np.full(len(times), "", object)
    for section in sections:
        labels[slice(*times.searchsorted([section.start, section.end]))] = section.label
    return labels
