"""Synthesized positive sets: the views of one random synth patch, with jittered parameters."""

import numpy as np
from synth_sources import (
    PatchParameters,
    apply_filter,
    interpolate_points,
    normalize_rms,
    sample_phase,
    sample_spectral_envelope,
    synthesize_dense_partials,
    synthesize_harmonics,
    synthesize_layer,
    synthesize_noise,
)

from earmark.similarity.default.frontend import SAMPLE_RATE
from earmark.similarity.score_options import ASPECTS

VIEW_COUNT = 4


def sample_envelope(parameters, sample_count, *, percussive):
    """Return an amplitude envelope: an attack and a decay if `percussive`, else random levels."""
    if percussive:
        attack = np.minimum(
            1,
            np.arange(sample_count) / (SAMPLE_RATE * parameters.sample_log_uniform(0.0002, 0.015)),
        )
        return attack * np.exp(
            -7 * np.linspace(0, 1, sample_count) ** parameters.sample_log_uniform(0.5, 1.2)
        )
    levels = parameters.sample_log_uniform(
        0.15, 1, parameters.patch_rng.integers(1, 8), jitter_scale=2
    )
    return interpolate_points(np.r_[0, levels, 0], sample_count) ** parameters.sample_log_uniform(
        0.5, 2.5
    )


def synthesize_event(parameters, seconds):
    """Mix up to three overlapping layers."""
    sample_count, percussive = max(160, int(seconds * SAMPLE_RATE)), parameters.sample_flag(0.55)
    samples = np.zeros(sample_count, np.float32)
    for index in range(parameters.patch_rng.integers(1, 4)):
        size = (
            max(80, int(sample_count * min(1, parameters.sample_log_uniform(0.05, 3))))
            if index
            else sample_count
        )
        envelope = sample_envelope(parameters, size, percussive=percussive)
        start = int(
            (sample_count - size)
            * parameters.sample_uniform(0, 1)
            * parameters.sample_flag(0.2 if percussive else 0.8)
        )
        gain = parameters.sample_log_uniform(0.08, 1.5, jitter_scale=2) if index else 1
        samples[start : start + size] += synthesize_layer(parameters, size) * envelope * gain
    return samples


def synthesize_texture(parameters, sample_count):
    samples = np.zeros(sample_count, np.float32)
    for _ in range(parameters.patch_rng.integers(1, 4)):
        log_gains = parameters.view_rng.normal(
            size=2 + int(parameters.sample_log_uniform(0.4, 20) * sample_count / SAMPLE_RATE)
        )
        gains = interpolate_points(
            np.exp(log_gains * parameters.sample_log_uniform(0.03, 1.2))
            * parameters.sample_log_uniform(0.1, 1, jitter_scale=2),
            sample_count,
        )
        samples += synthesize_layer(parameters, sample_count) * gains
    return samples


def synthesize_sequence(parameters, sample_count):
    """Repeat one event at regular or irregular intervals."""
    seconds = parameters.sample_log_uniform(0.02, 1.0)
    period = max(
        0.04,
        seconds * parameters.sample_log_uniform(0.7, 3)
        + parameters.sample_uniform(0, 0.5) * parameters.sample_flag(0.6),
    )
    timing_jitter = 0.01 if parameters.sample_flag(0.4) else 0.5
    event, start = synthesize_event(parameters, seconds), 0
    samples = np.zeros(2 * len(event) + sample_count, np.float32)
    while start < sample_count:
        speed = np.clip(parameters.view_rng.lognormal(0, timing_jitter / 6), 0.6, 1.6)
        resampled = np.interp(np.arange(0, len(event), speed), np.arange(len(event)), event)
        samples[start : start + len(resampled)] += resampled * parameters.view_rng.lognormal(
            0, 0.1 + timing_jitter / 2
        )
        start += int(period * SAMPLE_RATE * parameters.view_rng.lognormal(0, timing_jitter))
    return samples


def synthesize_views(patch_id: int) -> list[np.ndarray]:
    views = []
    for view in range(VIEW_COUNT):
        parameters = PatchParameters(patch_id, view)
        kind, sample_count = (
            parameters.patch_rng.random(),
            int(parameters.view_rng.uniform(1.5, 4.5) * SAMPLE_RATE),
        )
        if kind < 0.45:
            views.append(synthesize_event(parameters, parameters.sample_log_uniform(0.03, 3.5)))
        elif kind < 0.6:
            events = [
                synthesize_event(parameters, parameters.sample_log_uniform(0.04, 0.7))
                for _ in range(2 + parameters.sample_flag(0.4))
            ]
            views.append(
                np.concatenate(
                    [
                        normalize_rms(event) * parameters.sample_log_uniform(0.2, 1)
                        for event in events
                    ]
                )
            )
        elif kind < 0.8:
            views.append(
                synthesize_sequence(
                    parameters,
                    sample_count if parameters.view_rng.random() < 0.8 else sample_count // 4,
                )
            )
        else:
            views.append(synthesize_texture(parameters, sample_count))
    return views


def synthesize_note(pitch, timbre, envelope, texture, *, pitched):
    """Synthesize a note with independent parameters for each aspect."""
    sample_count = int(envelope.sample_log_uniform(0.15, 3) * SAMPLE_RATE)
    if pitched or timbre.sample_flag(0.7):
        samples = synthesize_harmonics(
            timbre,
            sample_phase(pitch, sample_count, 55, 1800, jitter_scale=0.15, glide_probability=0.25),
        )
    else:
        samples = (synthesize_noise, synthesize_dense_partials)[timbre.sample_flag(0.3)](
            timbre, sample_count
        )
    samples = apply_filter(samples, sample_spectral_envelope(timbre) * timbre.sample_uniform(0, 1))
    phase = np.arange(sample_count, dtype=np.float32) * float(
        texture.sample_log_uniform(4, 60) / SAMPLE_RATE
    )
    log_gains = interpolate_points(
        texture.view_rng.normal(
            size=2 + int(texture.sample_log_uniform(6, 300) * sample_count / SAMPLE_RATE)
        ),
        sample_count,
    )
    modulations = (1, 1 + np.sin(2 * np.pi * phase), np.exp(-8 * (phase % 1)), np.exp(log_gains))
    samples *= 1 + (modulations[texture.patch_rng.integers(4)] - 1) * texture.sample_uniform(0.4, 1)
    percussive = sample_envelope(envelope, sample_count, percussive=True)[
        :: -1 if envelope.sample_flag(0.2) else 1
    ]
    sustained = np.minimum(
        1,
        sample_count
        / SAMPLE_RATE
        * np.minimum(
            interpolate_points([0, 1], sample_count), interpolate_points([1, 0], sample_count)
        )
        * 50,
    )
    return (
        samples
        * (
            percussive,
            percussive,
            sustained,
            sample_envelope(envelope, sample_count, percussive=False),
        )[envelope.patch_rng.integers(4)]
    )


def synthesize_aspect_views(aspect: str, patch_id: int) -> list[np.ndarray]:
    """Synthesize views that share only the parameters of `aspect`."""
    views = []
    for view in range(VIEW_COUNT):
        parameters = [
            PatchParameters(
                (
                    patch_id,
                    ASPECTS.index(aspect),
                    ASPECTS.index(name),
                    0 if name == aspect else 1 + view,
                ),
                view,
            )
            for name in ("pitch", "timbre", "envelope", "texture")
        ]
        views.append(synthesize_note(*parameters, pitched=aspect == "pitch"))
    return views
