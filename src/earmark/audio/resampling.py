"""Sample rate conversion with libsoxr. Blocks have shape (n,) or (channels, n)."""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
import soxr

from earmark.array_types import Float32Array

#: libsoxr's presets: "MQ" has 16-bit precision, and "HQ" 20-bit.
type ResamplingQuality = Literal["QQ", "LQ", "MQ", "HQ", "VHQ"]


class Resampler:
    """A streaming resampler. Its output does not depend on how the input is split into blocks.

    Parameters
    ----------
    source_rate, target_rate
        Sample rates in Hz. If they are equal, blocks pass through unchanged.
    quality
        The libsoxr preset.
    """

    def __init__(
        self, source_rate: float, target_rate: float, quality: ResamplingQuality = "HQ"
    ) -> None:
        self._source_rate, self._target_rate, self._quality = source_rate, target_rate, quality
        self._stream: soxr.ResampleStream | None = None
        self._channel_shape: tuple[int, ...] = ()

    def process(self, block: Float32Array) -> Float32Array:
        """Consume `block`, and return the output samples that are ready, possibly none."""
        self._channel_shape = block.shape[:-1]
        if self._source_rate == self._target_rate:
            return block
        if self._stream is None:
            channels = len(block) if block.ndim == 2 else 1
            self._stream = soxr.ResampleStream(
                self._source_rate, self._target_rate, channels, quality=self._quality
            )
        output: Float32Array = self._stream.resample_chunk(np.ascontiguousarray(block.T))
        return output.T

    def flush(self) -> Float32Array:
        """End the stream, and return the samples that the filter still holds."""
        stream, self._stream = self._stream, None
        output = np.empty((0, *self._channel_shape), np.float32)
        if stream is not None:
            output = stream.resample_chunk(output, last=True)
        return output.T


def resample_blocks(
    blocks: Iterable[Float32Array],
    source_rate: float,
    target_rate: float,
    quality: ResamplingQuality = "HQ",
) -> Iterator[Float32Array]:
    """Yield `blocks` converted from `source_rate` to `target_rate` Hz. No block is empty."""
    resampler = Resampler(source_rate, target_rate, quality)
    for block in blocks:
        if (output := resampler.process(block)).size:
            yield output
    if (output := resampler.flush()).size:
        yield output


def resample(
    samples: Float32Array, source_rate: float, target_rate: float, quality: ResamplingQuality = "HQ"
) -> Float32Array:
    """Convert a whole signal from `source_rate` to `target_rate` Hz."""
    resampler = Resampler(source_rate, target_rate, quality)
    return np.concatenate([resampler.process(samples), resampler.flush()], axis=-1)
