"""Synthetic sounds at `RATE` Hz. Each call draws another variation from `rng`."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from earmark.array_types import FloatArray

RATE = 22_050


def synthesize_kick(rng: Generator) -> FloatArray:
    """A sine that drops in pitch."""
    t = _make_time_axis(rng.uniform(0.3, 0.45))
    hz = rng.uniform(45, 60) + rng.uniform(90, 140) * np.exp(-t * rng.uniform(25, 40))
    return _mix_signals(
        _synthesize_sweep(hz) * _make_decay_envelope(t),
        0.2 * _synthesize_band_noise(rng, t, 1000, 4000) * np.exp(-300 * t),
    )


def synthesize_snare(rng: Generator) -> FloatArray:
    """A short tone under a burst of noise."""
    t = _make_time_axis(rng.uniform(0.2, 0.3))
    shell = np.sin(2 * np.pi * rng.uniform(170, 230) * t) * np.exp(-30 * t)
    wires = _synthesize_band_noise(rng, t, rng.uniform(700, 1200), 7000) * _make_decay_envelope(t)
    return _mix_signals(0.5 * shell, 0.8 * wires)


def synthesize_hat(rng: Generator) -> FloatArray:
    """A short burst of treble noise."""
    t = _make_time_axis(rng.uniform(0.06, 0.14))
    return _synthesize_band_noise(rng, t, rng.uniform(4500, 6000), 10_000) * _make_decay_envelope(t)


def synthesize_bell(rng: Generator) -> FloatArray:
    """Inharmonic partials, of which the upper ones decay fastest."""
    t, hz = _make_time_axis(rng.uniform(1.2, 1.8)), rng.uniform(450, 750)
    ratios = np.array([1, 2.76, 5.4, 8.93])[:, None] * rng.uniform(0.98, 1.02, (4, 1))
    partials = np.sin(2 * np.pi * hz * ratios * t) * np.exp(-ratios * t) / ratios
    return _mix_signals(*partials) * _make_decay_envelope(t)


def synthesize_bird(rng: Generator) -> FloatArray:
    """Three to five rising chirps."""
    chirp_count, chirps_per_second = rng.integers(3, 6), rng.uniform(6, 9)
    phase = _make_time_axis(chirp_count / chirps_per_second) * chirps_per_second % 1
    hz = rng.uniform(2200, 3000) * (1 + rng.uniform(0.3, 0.6) * phase)
    envelope: FloatArray = np.sin(np.pi * np.minimum(phase / 0.6, 1)) ** 2
    return _synthesize_sweep(hz) * envelope


def synthesize_whoosh(rng: Generator) -> FloatArray:
    """Band-limited noise with a Hann envelope."""
    t = _make_time_axis(rng.uniform(0.7, 1.1))
    noise = _synthesize_band_noise(rng, t, rng.uniform(150, 300), rng.uniform(1500, 2500))
    return noise * np.hanning(len(t))


SYNTHESIZERS_BY_NAME: dict[str, Callable[[Generator], FloatArray]] = {
    "kick": synthesize_kick,
    "snare": synthesize_snare,
    "hat": synthesize_hat,
    "bell": synthesize_bell,
    "bird": synthesize_bird,
    "whoosh": synthesize_whoosh,
}
SYNTHESIZERS = tuple(SYNTHESIZERS_BY_NAME.values())


def synthesize_note(pitch: float, seconds: float, *, partial_count: int) -> FloatArray:
    """A plucked note at a MIDI pitch."""
    t, harmonics = _make_time_axis(seconds), np.arange(1, partial_count + 1)[:, None]
    waves = np.sin(2 * np.pi * 440 * 2 ** ((pitch - 69) / 12) * harmonics * t) / harmonics
    envelope = np.exp(-1.5 * t / seconds) * np.minimum(1, 100 * np.minimum(t, t[::-1]))
    return _mix_signals(*(waves * envelope))


def _mix_signals(*signals: FloatArray) -> FloatArray:
    total: FloatArray = np.sum(signals, axis=0)
    return total


def _make_time_axis(seconds: float) -> FloatArray:
    return np.arange(round(seconds * RATE)) / RATE


def _make_decay_envelope(t: FloatArray) -> FloatArray:
    envelope: FloatArray = np.exp(-6 * t / t[-1])
    return envelope


def _synthesize_sweep(hz: FloatArray) -> FloatArray:
    return np.sin(2 * np.pi * np.cumsum(hz) / RATE)


def _synthesize_band_noise(
    rng: Generator, t: FloatArray, low_hz: float, high_hz: float
) -> FloatArray:
    hz = np.fft.rfftfreq(len(t), 1 / RATE)
    response = (hz / low_hz) ** 2 / (1 + (hz / low_hz) ** 2) / (1 + (hz / high_hz) ** 4)
    noise = np.fft.irfft(np.fft.rfft(rng.normal(size=len(t))) * response, len(t))
    scaled: FloatArray = noise / np.abs(noise).max()
    return scaled
