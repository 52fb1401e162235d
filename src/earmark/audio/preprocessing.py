"""Convert decoded audio to the input of the analysis: mono, without DC offset, at a given rate."""

from collections.abc import Iterable, Iterator

import numpy as np

from earmark.array_types import Float32Array, FloatArray
from earmark.audio.decoder import AudioReader, open_audio
from earmark.audio.resampling import resample_blocks
from earmark.audio.source import Source
from earmark.errors import AudioError

SILENCE_DB = -80
_SILENCE_AMPLITUDE = 10 ** (SILENCE_DB / 20)
# A channel whose correlation with the loudest one is below this has inverted polarity.
_INVERTED_CORRELATION = -0.7
# Statistics use every nth sample; a prime, so that no common test tone aliases to a constant.
_STRIDE = 13
_DC_WINDOW_SECONDS = 0.1


def load_mono_blocks(
    source: Source, *, rate: int, start: float = 0.0, end: float | None = None
) -> Iterator[Float32Array]:
    """Open `source`, and yield the blocks of `iter_mono_blocks`."""
    with open_audio(source) as reader:
        yield from iter_mono_blocks(reader, rate=rate, start=start, end=end)


def iter_mono_blocks(
    reader: AudioReader, *, rate: int, start: float = 0.0, end: float | None = None
) -> Iterator[Float32Array]:
    """Return the audio from `start` to `end` seconds as mono blocks of shape (n,), at `rate` Hz."""
    blocks = downmix_blocks(reader.iter_blocks(start, end), reader.rate, start=start)
    return resample_blocks(blocks, reader.rate, rate, quality="MQ")


def downmix_blocks(
    blocks: Iterable[Float32Array], sample_rate: int, *, start: float = 0.0
) -> Iterator[Float32Array]:
    """Yield the mean of the channels without DC offset, in blocks of shape (n,).

    Parameters
    ----------
    blocks
        Shape (channels, n).
    sample_rate
        In Hz.
    start
        The time of the first block in seconds, for error messages.

    Raises
    ------
    AudioError
        At the end of the stream, if it was empty or silent.
    """
    covariance, dc_offset, is_audible = np.zeros(()), None, False
    for block in blocks:
        if len(block) == 1:
            mono = block[0]
        else:
            subsampled = block[:, ::_STRIDE].astype(np.float64)
            subsampled -= subsampled.mean(axis=1, keepdims=True)
            covariance = covariance + subsampled @ subsampled.T
            mono = _compute_channel_weights(covariance) @ block
        if dc_offset is None:
            dc_offset = _estimate_dc_offset(mono, sample_rate)
        is_audible = is_audible or any(map(_is_audible, block))
        yield mono - dc_offset
    if dc_offset is None:
        raise AudioError(f"no audio after {start:g} s" if start else "no audio: it has no samples")
    if not is_audible:
        raise AudioError(f"silent: its peak is below {SILENCE_DB} dBFS")


def _is_audible(channel: Float32Array) -> bool:
    """Return whether `channel` exceeds the silence threshold, other than by a constant offset."""
    # A subsample nearly always decides it, at a fraction of the cost.
    for samples in (channel[:: _STRIDE**2], channel):
        high, low = samples.max(), samples.min()
        if min(max(high, -low), high - low) >= _SILENCE_AMPLITUDE:
            return True
    return False


def _compute_channel_weights(covariance: FloatArray) -> Float32Array:
    """Return equal weights, negated for a channel that would cancel the loudest one so far."""
    energy = covariance.diagonal()
    loudest = energy.argmax()
    is_inverted = covariance[loudest] < _INVERTED_CORRELATION * np.sqrt(energy * energy[loudest])
    # Signs are relative to the first channel, so they hold when the loudest channel changes.
    signs = np.where(is_inverted == is_inverted[0], 1, -1)
    return signs.astype(np.float32) / np.float32(len(energy))


def _estimate_dc_offset(samples: Float32Array, rate: int) -> np.float32:
    """Return the mean of the lowest-variance window, which a low transient does not bias."""
    window_length = round(_DC_WINDOW_SECONDS * rate)
    windows = samples[: len(samples) // window_length * window_length].reshape(-1, window_length)
    if len(windows) == 0:
        return np.float32(0)
    return np.float32(windows[windows[:, ::_STRIDE].var(axis=1).argmin()].mean())
