"""The duration of a stream of blocks."""

from collections.abc import Iterator

from earmark.array_types import AudioBlocks, Float32Array
from earmark.errors import AudioError


class SampleCounter:
    """Yields `blocks` unchanged and counts their samples.

    Iterating raises `AudioError` once the duration at `rate` Hz exceeds `max_hours`.
    """

    def __init__(self, blocks: AudioBlocks, *, rate: int, max_hours: float | None = None) -> None:
        self._blocks, self._rate, self._max_hours = blocks, rate, max_hours
        self._sample_count = 0

    @property
    def seconds(self) -> float:
        """The duration of the blocks yielded so far."""
        return self._sample_count / self._rate

    def __iter__(self) -> Iterator[Float32Array]:
        for block in self._blocks:
            self._sample_count += len(block)
            if self._max_hours is not None and self.seconds > self._max_hours * 3600:
                raise AudioError(
                    f"longer than this method's limit of {self._max_hours * 60:g} minutes; "
                    "split the file, or use the default method"
                )
            yield block
