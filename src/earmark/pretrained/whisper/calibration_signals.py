"""Synthetic signals of many kinds, from which a model's mean and covariance are estimated."""

from collections.abc import Iterator

import numpy as np

from earmark.array_types import Float32Array, FloatArray

_SIGNAL_COUNT = 48
# Duration alone moves an embedding, so these span the durations of real events.
_DURATIONS = (0.05, 0.1, 0.2, 0.4, 0.6, 1.0, 2.5, 5.0)


def iter_calibration_signals(sample_rate: int) -> Iterator[Float32Array]:
    """Yield noise, pulse trains and inharmonic tones with seeded spectra and envelopes."""
    random = np.random.RandomState(0)

    def make_random_curve(knot_count: int, length: int) -> FloatArray:
        knots = np.arange(knot_count) + 1
        return np.interp(np.linspace(1, knot_count, length), knots, random.randn(knot_count))

    for index in range(_SIGNAL_COUNT):
        length = round(_DURATIONS[index * len(_DURATIONS) // _SIGNAL_COUNT] * sample_rate)
        pitch = 2 ** (random.uniform(6, 10) + random.uniform(0, 0.3) * make_random_curve(3, length))
        cycles = np.cumsum(pitch) / sample_rate
        pulses = np.diff(np.floor(cycles), prepend=0)
        partials = np.sin(2 * np.pi * np.outer(random.uniform(1, 7, 4), cycles)).sum(axis=0)
        source = (random.randn(length), pulses - pulses.mean(), partials)[index % 3]
        source = source / source.std() + random.randn(length) * 10 ** random.uniform(-3, -0.5)
        octaves = np.log2(np.fft.rfftfreq(length, 1 / sample_rate) + 100)
        slope = random.uniform(-1, 0.3) * octaves
        response = np.exp(np.interp(octaves, np.linspace(6.5, 13, 16), random.randn(16)) + slope)
        envelope = np.linspace(0, -6, length) if index % 2 else make_random_curve(8, length)
        filtered = np.fft.irfft(np.fft.rfft(source) * response, length)
        yield (filtered * np.exp(envelope)).astype(np.float32)
