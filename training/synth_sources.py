"""Signal generators with random parameters: noise, harmonic tones, pulse trains and modes."""

import numpy as np
from scipy import fft

from earmark.similarity.default.frontend import SAMPLE_RATE


class PatchParameters:
    """Random parameters that the views of one synth patch share, each with its own jitter."""

    def __init__(self, patch_id: int | tuple[int, ...], view: int) -> None:
        self.patch_rng = np.random.default_rng(np.r_[1, patch_id])
        self.view_rng = np.random.default_rng(np.r_[2, patch_id, view])
        self._jitter = self.patch_rng.uniform(0.03, 0.1)

    def sample_uniform(self, low, high, size=None, jitter_scale=1.0):
        jitter = self._jitter * jitter_scale * self.view_rng.normal(size=size)
        return low + (high - low) * np.clip(self.patch_rng.random(size) + jitter, 0, 1)

    def sample_log_uniform(self, low, high, size=None, jitter_scale=1.0):
        return np.exp(self.sample_uniform(np.log(low), np.log(high), size, jitter_scale))

    def sample_flag(self, probability):
        return self.patch_rng.random() < probability


def interpolate_points(points, sample_count):
    """Interpolate evenly spaced `points` linearly to `sample_count` values."""
    return np.interp(np.linspace(0, len(points) - 1, sample_count), np.arange(len(points)), points)


def normalize_rms(samples):
    return (samples / (np.sqrt(np.mean(samples**2)) + 1e-12)).astype(np.float32)


LOG2_FREQUENCIES = np.linspace(np.log2(20), np.log2(SAMPLE_RATE / 2), 256)


def apply_filter(samples, decibels):
    """Apply the gain `decibels`, given at each of `LOG2_FREQUENCIES`."""
    size = fft.next_fast_len(len(samples) + 256, real=True)
    gains = np.interp(
        fft.rfftfreq(size, 1 / SAMPLE_RATE), 2**LOG2_FREQUENCIES, 10 ** (decibels / 20)
    )
    spectrum = fft.rfft(samples.astype(np.float32), size) * gains.astype(np.float32)
    return fft.irfft(spectrum, size)[: len(samples)]


def sample_spectral_envelope(parameters):
    """Return a band-pass response with three resonances, in dB at `LOG2_FREQUENCIES`."""
    offsets = LOG2_FREQUENCIES - np.log2(parameters.sample_log_uniform(60, 8000, jitter_scale=0.7))
    decibels = np.minimum(
        offsets * parameters.sample_uniform(0, 14), -offsets * parameters.sample_uniform(0, 14)
    )
    for center in np.log2(parameters.sample_log_uniform(250, 6000, 3, jitter_scale=0.7)):
        width = parameters.sample_log_uniform(0.05, 0.5)
        decibels += max(0, parameters.sample_uniform(-10, 22)) / (
            1 + ((LOG2_FREQUENCIES - center) / width) ** 2
        )
    return decibels


def synthesize_noise(parameters, sample_count):
    return parameters.view_rng.standard_normal(sample_count, np.float32)


def synthesize_crackle(parameters, sample_count):
    count = 1 + parameters.view_rng.poisson(
        parameters.sample_log_uniform(8, 3000) * sample_count / SAMPLE_RATE
    )
    samples = synthesize_noise(parameters, sample_count) * parameters.sample_log_uniform(0.001, 0.1)
    amplitudes = parameters.view_rng.normal(size=count) * parameters.view_rng.lognormal(
        0, parameters.sample_uniform(0.3, 1.5), count
    )
    samples[parameters.view_rng.integers(sample_count, size=count)] += amplitudes
    return samples


def sample_phase(parameters, sample_count, low, high, *, jitter_scale=0.8, glide_probability=0.6):
    """Return the phase, in cycles, of a pitch with optional glides, steps, vibrato and jitter."""
    octaves = np.full(
        sample_count, np.log2(parameters.sample_log_uniform(low, high, jitter_scale=jitter_scale))
    )
    contour = parameters.sample_uniform(
        -1, 1, parameters.patch_rng.integers(2, 5), jitter_scale=2
    ) * parameters.sample_log_uniform(0.1, 1.2)
    pitch_jitter = interpolate_points(
        parameters.view_rng.normal(size=2 + sample_count // 80), sample_count
    ) * parameters.sample_log_uniform(0.002, 0.1)
    drift = interpolate_points(
        parameters.view_rng.normal(size=2 + sample_count // 3000), sample_count
    ) * parameters.sample_log_uniform(0.01, 0.2)
    vibrato = (
        parameters.sample_log_uniform(4, 14) * 2 * np.pi / SAMPLE_RATE,
        parameters.sample_log_uniform(0.01, 0.2),
    )
    if parameters.sample_flag(glide_probability):
        octaves += interpolate_points(contour, sample_count) + pitch_jitter + drift
    elif parameters.sample_flag(glide_probability / 2):
        octaves += contour[np.arange(sample_count) * len(contour) // sample_count]
    if parameters.sample_flag(0.15):
        octaves += np.sin(np.arange(sample_count, dtype=np.float32) * vibrato[0]) * vibrato[1]
    return np.cumsum(2**octaves) / SAMPLE_RATE


def synthesize_voice(parameters, sample_count):
    return synthesize_harmonics(parameters, sample_phase(parameters, sample_count, 70, 1800))


def synthesize_harmonics(parameters, phase):
    sample_count = len(phase)
    count = int(
        np.clip(
            SAMPLE_RATE / 2 * sample_count / SAMPLE_RATE / phase[-1] / 1.3,
            1,
            parameters.sample_log_uniform(2, 400),
        )
    )
    amplitudes = np.arange(1, count + 1) ** -parameters.sample_uniform(
        0, 1.2
    ) * parameters.view_rng.lognormal(0, 0.3, count)
    amplitudes[1::2] *= min(1, parameters.sample_uniform(0, 4))
    table = fft.irfft(
        np.r_[0, amplitudes * np.exp(1j * parameters.view_rng.uniform(0, 3, count))], 4096
    )
    return normalize_rms(table[(phase * 4096).astype(int) % 4096]) + synthesize_noise(
        parameters, sample_count
    ) * parameters.sample_log_uniform(0.003, 0.7)


def synthesize_engine(parameters, sample_count):
    pulses = np.exp(
        -(sample_phase(parameters, sample_count, 6, 160) % 1) * parameters.sample_log_uniform(2, 30)
    )
    return normalize_rms(pulses - pulses.mean()) * parameters.sample_log_uniform(
        0.1, 3
    ) + normalize_rms(pulses * synthesize_noise(parameters, sample_count))


def synthesize_modes(parameters, sample_count):
    """Sum up to eight damped modes, with an optional initial pitch bend."""
    seconds = np.arange(sample_count, dtype=np.float32) / SAMPLE_RATE
    bend = max(0, parameters.sample_uniform(-1, 1.2)) * 0.03 * (1 - np.exp(-seconds / 0.03))
    count, lowest = (
        parameters.patch_rng.integers(1, 9),
        parameters.sample_log_uniform(40, 4000, jitter_scale=0.8),
    )
    ratios = np.r_[1, 1 + np.cumsum(parameters.sample_log_uniform(0.1, 2, count - 1))]
    damping, rolloff = (
        parameters.sample_uniform(0, 6) / seconds[-1],
        parameters.sample_uniform(0, 2.5),
    )
    samples = np.zeros(sample_count, np.float32)
    for ratio in ratios[ratios * lowest < SAMPLE_RATE / 2].tolist():
        partial = np.sin(
            np.float32(2 * np.pi * lowest * ratio) * (seconds + bend.astype(np.float32))
        )
        samples += (
            partial * np.exp(seconds * float(-damping * np.log(ratio))) * ratio ** float(-rolloff)
        )
    return samples


def synthesize_dense_partials(parameters, sample_count):
    """Sum many inharmonic partials and noise, as in a cymbal."""
    size = fft.next_fast_len(sample_count, real=True)
    spectrum = np.zeros(size // 2 + 1, np.complex64)
    count = int(parameters.sample_log_uniform(20, 600))
    amplitudes = parameters.view_rng.lognormal(0, 1, count) * np.exp(
        2j * np.pi * parameters.view_rng.random(count)
    )
    spectrum[parameters.view_rng.integers(len(spectrum), size=count)] = amplitudes
    return normalize_rms(fft.irfft(spectrum, size)[:sample_count]) + synthesize_noise(
        parameters, sample_count
    ) * parameters.sample_log_uniform(0.05, 1)


SOURCES = (
    synthesize_noise,
    synthesize_noise,
    synthesize_crackle,
    synthesize_voice,
    synthesize_voice,
    synthesize_voice,
    synthesize_engine,
    synthesize_modes,
    synthesize_modes,
    synthesize_dense_partials,
)


def synthesize_layer(parameters, sample_count):
    """Filter one source with a spectral envelope that may change over time."""
    source = SOURCES[parameters.patch_rng.integers(len(SOURCES))]
    samples, first, last = (
        source(parameters, sample_count),
        sample_spectral_envelope(parameters),
        sample_spectral_envelope(parameters),
    )
    depth = 0.3 if source is synthesize_modes else 1
    early = normalize_rms(apply_filter(samples, first * depth))
    if parameters.sample_flag(0.5):
        return early
    late = normalize_rms(
        apply_filter(
            samples, (first + last) / 2 * depth - parameters.sample_uniform(0, 5) * LOG2_FREQUENCIES
        )
    )
    blend = np.linspace(0, 1, sample_count, dtype=np.float32) ** float(
        parameters.sample_log_uniform(0.2, 1.5)
    )
    return early + (late - early) * blend
