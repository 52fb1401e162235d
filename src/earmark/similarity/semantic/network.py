"""Inference of the distilled network, which `training/distill_network.py` defines and trains.

Strided 2-D convolutions reduce a spectrogram to 10 frames a second, and residual blocks mix about
a second of context into each. An event's embedding is a perceptron of its frames' mean and maximum.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

import numpy as np

from earmark.array_types import Float32Array, FloatArray, IntArray
from earmark.jit.decorator import kernel
from earmark.similarity.semantic.frontend import HOP_LENGTH, SAMPLE_RATE, compute_levels

WEIGHTS_PATH = Path(__file__).with_name("weights.npz")
#: Spectrogram frames for each network frame.
TIME_STRIDE = 8
_FRAME_SAMPLES = TIME_STRIDE * HOP_LENGTH
_STRIDED_LAYER_COUNT = 3
#: A shorter event is encoded alone: pooled from a longer one, its context would dominate it.
_MIN_POOLED_SAMPLES = 2 * SAMPLE_RATE
#: Bounds the temporary arrays to the CPU's cache, and keeps the gain normalization local.
_MAX_REGION_SAMPLES = 16 * SAMPLE_RATE


class DistilledEncoder:
    """Embeds events with `weights`, by default the ones that the package ships."""

    sample_rate = SAMPLE_RATE

    def __init__(self, weights_path: Path = WEIGHTS_PATH) -> None:
        self._weights_path = weights_path

    def embed_events(self, samples: Float32Array, spans: FloatArray) -> Float32Array:
        """Embed time ranges of a recording.

        Parameters
        ----------
        samples : ndarray, shape (sample_count,)
            Mono audio at `sample_rate`, at any gain.
        spans : ndarray, shape (event_count, 2)
            Start and end times in seconds, sorted by start. They may overlap.

        Returns
        -------
        ndarray, shape (event_count, 128)
            Unit vectors.
        """
        weights = load_weights(self._weights_path)
        bounds = np.rint(np.asarray(spans) * SAMPLE_RATE).astype(np.int64).clip(0, len(samples))
        pooled = np.empty((len(bounds), len(weights["hidden.weight"])), np.float32)
        for indices in _iter_regions(bounds):
            start, stop = bounds[indices].min(), bounds[indices].max()
            frames = encode_frames(weights, compute_levels(samples[start:stop]))
            for index in indices:
                first, last = ((bounds[index] - start) // _FRAME_SAMPLES).tolist()
                event_frames = frames[first : last + 1]
                pooled[index] = np.concatenate([event_frames.mean(0), event_frames.max(0)])
        vectors = _apply_linear(weights, "output", _apply_rectified(weights, "hidden", pooled))
        normalized: Float32Array = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return normalized


@cache
def load_weights(path: Path) -> Mapping[str, Float32Array]:
    """Read the parameters by name. A weight has its output channels on its last axis."""
    with np.load(path) as arrays:
        return {name: array.astype(np.float32) for name, array in arrays.items()}


def encode_frames(weights: Mapping[str, Float32Array], levels: Float32Array) -> Float32Array:
    """Map `levels`, shape (frames, bands), to features, shape (ceil(frames / 8), channels)."""
    x = np.zeros((TIME_STRIDE * math.ceil(len(levels) / TIME_STRIDE), levels.shape[1], 1), "f")
    x[: len(levels), :, 0] = levels
    for index, name in enumerate(_iter_layer_names(weights, "convolutions", "weight")):
        size = len(weights[f"{name}.weight"])
        patches = _extract_patches(x, size, 2 if index < _STRIDED_LAYER_COUNT else 1)
        x = _apply_rectified(weights, name, patches.reshape(-1, patches.shape[2]))
        x = x.reshape(*patches.shape[:2], -1)
    x = _apply_linear(weights, "flatten", x.reshape(len(x), -1))
    for name in _iter_layer_names(weights, "blocks", "taps"):
        hidden = _apply_rectified(
            weights, f"{name}.expand", _filter_and_normalize(x, weights[f"{name}.taps"])
        )
        x += _apply_linear(weights, f"{name}.contract", hidden)
    return _apply_rectified(
        weights, "features", _filter_and_normalize(x, np.ones((1, x.shape[1]), np.float32))
    )


def _iter_regions(bounds: IntArray) -> Iterator[list[int]]:
    """Group the indices of events that are encoded in one pass: long ones that overlap."""
    region: list[int] = []
    region_start = region_stop = 0
    for index, (start, stop) in enumerate(bounds.tolist()):
        if stop - start < _MIN_POOLED_SAMPLES:
            yield [index]
        elif region and start < region_stop and stop - region_start <= _MAX_REGION_SAMPLES:
            region.append(index)
            region_stop = max(region_stop, stop)
        else:
            if region:
                yield region
            region, region_start, region_stop = [index], start, stop
    if region:
        yield region


def _iter_layer_names(weights: Mapping[str, Float32Array], stack: str, key: str) -> Iterator[str]:
    for name in weights:
        if name.startswith(stack) and name.endswith(key):
            yield name.removesuffix(f".{key}")


def _apply_linear(weights: Mapping[str, Float32Array], name: str, x: Float32Array) -> Float32Array:
    output: Float32Array = x @ weights[f"{name}.weight"].reshape(x.shape[1], -1)
    output += weights[f"{name}.bias"]
    return output


def _apply_rectified(
    weights: Mapping[str, Float32Array], name: str, x: Float32Array
) -> Float32Array:
    output: Float32Array = x @ weights[f"{name}.weight"].reshape(x.shape[1], -1)
    _add_bias_and_rectify(output, weights[f"{name}.bias"])
    return output


@kernel
def _add_bias_and_rectify(x: Float32Array, bias: Float32Array) -> None:
    for row in range(len(x)):
        for channel in range(len(bias)):
            x[row, channel] = max(x[row, channel] + bias[channel], np.float32(0))


def _extract_patches(x: Float32Array, size: int, stride: int) -> Float32Array:
    """Map (frames, bands, channels) to (frames / stride, bands / stride, size^2 * channels)."""
    frame_count, band_count, channel_count = x.shape
    margin = size // 2
    padded = np.zeros((frame_count + 2 * margin, band_count + 2 * margin, channel_count), "f")
    padded[margin:-margin, margin:-margin] = x
    shape = frame_count // stride, band_count // stride, size, size * channel_count
    frame_step, band_step, channel_step = padded.strides
    steps = stride * frame_step, stride * band_step, frame_step, channel_step
    return np.ndarray(shape, np.float32, padded, 0, steps).reshape(*shape[:2], -1)


@kernel
def _filter_and_normalize(x: Float32Array, taps: Float32Array) -> Float32Array:
    """Filter each channel of `x` over time with its column of `taps`; standardize each frame."""
    frame_count, channel_count = x.shape
    output = np.zeros_like(x)
    for frame in range(frame_count):
        row = output[frame]
        for tap in range(len(taps)):
            source = frame + tap - len(taps) // 2
            if 0 <= source < frame_count:
                for channel in range(channel_count):
                    row[channel] += x[source, channel] * taps[tap, channel]
        row -= row.mean()
        row *= np.float32(1 / math.sqrt((row * row).mean() + 1e-5))
    return output
