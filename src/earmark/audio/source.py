"""Audio inputs, either a path or samples in memory, and the limits on them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from earmark.array_types import Array, Float32Array
from earmark.errors import AudioError, UsageError
from earmark.fileio.paths import StrPath, make_absolute

MAX_CHANNELS = 256
MIN_RATE, MAX_RATE = 1_000, 1_536_000
MAX_HOURS = 48

# Float samples may exceed 1, and some tools store them on an integer scale. Larger values are
# corrupt data, and their squares would overflow.
_MAX_AMPLITUDE = 2.0**24


@dataclass(frozen=True, eq=False, init=False)
class Audio:
    """Samples in memory, accepted wherever a path is.

    Parameters
    ----------
    samples
        Shape (n,) for mono, and otherwise (channels, n) or (n, channels): the shorter axis is the
        channel axis. Full scale is 1 for floats, and the range of the type for integers.
    rate
        Sample rate in Hz.

    Attributes
    ----------
    samples
        Shape (channels, n), float32.
    """

    samples: Float32Array
    rate: int

    def __init__(self, samples: ArrayLike, rate: float) -> None:
        array = np.asarray(samples)
        if array.ndim not in (1, 2) or array.dtype.kind not in "fiu":
            raise UsageError(
                f"invalid samples: dtype={array.dtype}, shape={array.shape}; "
                "expected real numbers in one or two dimensions"
            )
        array = array[None] if array.ndim == 1 else min(array, array.T, key=len)
        check_limits(rate=rate, channels=len(array))
        object.__setattr__(self, "samples", convert_to_float32(array))
        object.__setattr__(self, "rate", round(rate))


type Source = StrPath | Audio


def check_source(source: object) -> None:
    """Raise `UsageError` unless `source` is a path or `Audio`, as for an array without its rate."""
    if not isinstance(source, str | bytes | os.PathLike | Audio):
        raise UsageError(
            f"a sound is a path or earmark.Audio(samples, rate), not {type(source).__name__}"
        )


@contextmanager
def prefix_errors_with_path(source: Source) -> Iterator[None]:
    """Prefix the message of any `AudioError` with the path of `source`, if it has one."""
    check_source(source)
    try:
        yield
    except AudioError as error:
        if isinstance(source, Audio):
            raise
        raise type(error)(f"{make_absolute(source)}: {error}") from error


def check_limits(*, rate: float, channels: int) -> None:
    """Raise `AudioError` if the sample rate or the channel count is out of range."""
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(
            f"unsupported sample rate: rate={rate}; the limits are {MIN_RATE} and {MAX_RATE} Hz"
        )
    if channels > MAX_CHANNELS:
        raise AudioError(f"too many channels: channels={channels}; the limit is {MAX_CHANNELS}")


def convert_to_float32(samples: Array) -> Float32Array:
    """Convert samples of any type to finite float32 with full scale 1, leaving the input as is."""
    if samples.dtype.kind == "f":
        if samples.size and not -_MAX_AMPLITUDE <= samples.min() <= samples.max() <= _MAX_AMPLITUDE:
            samples = np.where(np.abs(samples) <= _MAX_AMPLITUDE, samples, 0)
        return samples.astype(np.float32, copy=False)
    floats = samples.astype(np.float32)
    floats *= 2.0 ** (1 - 8 * samples.dtype.itemsize)
    if samples.dtype.kind == "u":
        floats -= 1
    return floats
