"""Random access, moving forward only, to a stream of decoded blocks."""

from collections.abc import Iterable

import numpy as np

from earmark.array_types import Float32Array


class SampleStream:
    """Samples of shape (channel_count, n), read by index. Indices outside the audio read as 0."""

    def __init__(self, blocks: Iterable[Float32Array], channel_count: int) -> None:
        self._blocks = iter(blocks)
        self._buffer = np.empty((channel_count, 0), np.float32)
        self._buffer_start = 0
        self._is_exhausted = False

    def read(self, start: int, stop: int) -> Float32Array:
        """Return samples `start:stop`. `start` must not decrease from call to call."""
        parts, end = [self._buffer], self._buffer_start + self._buffer.shape[1]
        while end < stop and not self._is_exhausted:
            if (block := next(self._blocks, None)) is None:
                self._is_exhausted = True
            else:
                parts.append(block)
                end += block.shape[1]
        first = min(max(start, self._buffer_start), end)
        self._buffer = np.concatenate(parts, axis=1)[:, first - self._buffer_start :]
        self._buffer_start = first
        samples = np.zeros((len(self._buffer), stop - start), np.float32)
        available = self._buffer[:, : max(0, stop - first)]
        samples[:, max(0, first - start) :][:, : available.shape[1]] = available
        return samples

    def get_length(self, limit: int) -> int:
        """Return the number of samples in the audio, or `limit` if that is smaller."""
        self.read(self._buffer_start, max(limit, self._buffer_start))
        return min(limit, self._buffer_start + self._buffer.shape[1])
