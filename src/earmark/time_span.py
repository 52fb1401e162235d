"""The time range type, and its validation."""

import math
from dataclasses import dataclass

from earmark.errors import UsageError


@dataclass(frozen=True, slots=True)
class Span:
    """A time range, in seconds on the timeline of its file."""

    start: float
    end: float


def check_time_range(start: float, end: float | None) -> None:
    """Raise `UsageError` unless 0 <= `start` < `end`, both finite. None is the end of the file."""
    if not 0 <= start < (math.inf if end is None else end) or end == math.inf:
        raise UsageError(
            f"invalid time range: start={start}, end={end}; expected 0 <= start < end, in seconds"
        )
