"""Segment metrics of one song summary.

`cut` is the estimated time range, and `marked` holds the one or more reference occurrences of the
chorus. Every range has a positive duration, in seconds. The two overlap ratios are those of Kim et
al. (2007), as fractions.
"""

from collections.abc import Iterator, Sequence

from earmark.time_span import Span

GRID_SECONDS = 0.1


def first_overlap(cut: Span, marked: Sequence[Span]) -> float:
    """Equation 10: the fraction of the first reference occurrence that `cut` covers."""
    return _get_intersection(cut, marked[0]) / _get_duration(marked[0])


def overlap(cut: Span, marked: Sequence[Span]) -> float:
    """Equation 11, or recall: the largest fraction of one occurrence that `cut` covers."""
    return max(_get_intersection(cut, chorus) / _get_duration(chorus) for chorus in marked)


def precision(cut: Span, marked: Sequence[Span]) -> float:
    """The largest fraction of `cut` that lies in one occurrence."""
    return max(_get_intersection(cut, chorus) for chorus in marked) / _get_duration(cut)


def f_measure(cut: Span, marked: Sequence[Span]) -> float:
    """The harmonic mean of precision and recall, for the occurrence that maximizes it."""
    return max(
        2 * _get_intersection(cut, chorus) / (_get_duration(cut) + _get_duration(chorus))
        for chorus in marked
    )


def in_chorus(cut: Span, marked: Sequence[Span]) -> float:
    """The fraction of `cut` that lies in any occurrence."""
    return sum(_get_intersection(cut, span) for span in _iter_union(marked)) / _get_duration(cut)


def start_error(cut: Span, marked: Sequence[Span]) -> float:
    """The seconds between the start of `cut` and the nearest start of an occurrence."""
    return min(abs(cut.start - chorus.start) for chorus in marked)


def frame_f(repeats: Sequence[Span], marked: Sequence[Span]) -> float:
    """The F-measure of the 0.1 s frames that `repeats` cover, against those of `marked`."""
    estimated, reference = (
        list(_iter_union([_convert_to_frames(span) for span in spans]))
        for spans in (repeats, marked)
    )
    intersection = sum(_get_intersection(a, b) for a in estimated for b in reference)
    return (
        2 * intersection / sum(map(_get_duration, estimated + reference)) if intersection else 0.0
    )


def _get_duration(span: Span) -> float:
    return span.end - span.start


def _get_intersection(a: Span, b: Span) -> float:
    return max(0.0, min(a.end, b.end) - max(a.start, b.start))


def _convert_to_frames(span: Span) -> Span:
    """Return the half-open range of the frames whose centres lie in `span`."""
    return Span(round(span.start / GRID_SECONDS), round(span.end / GRID_SECONDS))


def _iter_union(spans: Sequence[Span]) -> Iterator[Span]:
    """Yield disjoint spans that cover the same times as `spans`."""
    covered_end = 0.0
    for span in sorted(spans, key=lambda span: span.start):
        if span.end > covered_end:
            yield Span(max(span.start, covered_end), span.end)
            covered_end = span.end
