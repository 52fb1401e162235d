import numpy as np
import pytest
from scipy.signal import correlate

from earmark.audio.resampling import resample
from earmark.similarity.semantic.frontend import SAMPLE_RATE, compute_levels
from earmark.similarity.semantic.network import (
    WEIGHTS_PATH,
    DistilledEncoder,
    encode_frames,
    load_weights,
)
from earmark.similarity.semantic.vocabulary import embed_text
from earmark.synthesis.instruments import RATE, SYNTHESIZERS_BY_NAME


def synthesize_samples(name, seed=0):
    samples = SYNTHESIZERS_BY_NAME[name](np.random.default_rng(seed)).astype(np.float32)
    return resample(samples, RATE, SAMPLE_RATE)


def embed_clip(samples):
    return DistilledEncoder().embed_events(samples, np.array([[0, len(samples) / SAMPLE_RATE]]))[0]


def encode_frames_naively(weights, levels):
    def apply_linear(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def standardize(x):
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)

    x = np.pad(levels, ((0, -len(levels) % 8), (0, 0)))[..., None].astype(float)
    for index in range(sum(name.startswith("convolutions") for name in weights) // 2):
        filters, bias = (weights[f"convolutions.{index}.{key}"] for key in ("weight", "bias"))
        margin, stride = len(filters) // 2, 2 if index < 3 else 1
        x = np.pad(x, ((margin, margin), (margin, margin), (0, 0)))
        outputs = [correlate(x, each, "valid") for each in np.moveaxis(filters, 3, 0)]
        x = np.maximum(np.concatenate(outputs, axis=2)[::stride, ::stride] + bias, 0)
    x = apply_linear("flatten", x.reshape(len(x), -1))
    for index in range(sum(name.endswith("taps") for name in weights)):
        padded, taps = np.pad(x, ((2, 2), (0, 0))), weights[f"blocks.{index}.taps"]
        filtered = sum(tap * padded[offset : offset + len(x)] for offset, tap in enumerate(taps))
        hidden = np.maximum(apply_linear(f"blocks.{index}.expand", standardize(filtered)), 0)
        x = x + apply_linear(f"blocks.{index}.contract", hidden)
    return np.maximum(apply_linear("features", standardize(x)), 0)


@pytest.mark.parametrize("frame_count", [1, 8, 53])
def test_encode_frames_matches_naive_version(frame_count):
    levels = np.random.default_rng(0).random((frame_count, 64), np.float32)
    weights = load_weights(WEIGHTS_PATH)
    expected = encode_frames_naively(weights, levels)
    assert expected.any()
    np.testing.assert_allclose(encode_frames(weights, levels), expected, atol=2e-3)


def test_compute_levels_is_relative_to_peak():
    tone = np.sin(np.arange(16_000, dtype=np.float32) * np.float32(2 * np.pi / 32))
    levels = compute_levels(np.concatenate([tone, tone / 100]))
    assert levels[[20, 60]].max(axis=1) == pytest.approx([1, 0.5], abs=0.01)


@pytest.mark.parametrize("gain", [1e-4, 30])
def test_embed_events_ignores_gain(gain):
    samples = synthesize_samples("snare")
    assert embed_clip(samples) @ embed_clip(samples * np.float32(gain)) > 0.9999


@pytest.mark.parametrize("rate", [16_000, 192_000])
def test_embed_events_tolerates_sample_rate(rate):
    samples = synthesize_samples("bell")
    converted = resample(resample(samples, SAMPLE_RATE, rate), rate, SAMPLE_RATE)
    assert embed_clip(samples) @ embed_clip(converted) > 0.9


def test_embed_events_ignores_audio_around_short_event():
    kick, bell = synthesize_samples("kick") / 100, synthesize_samples("bell")
    spans = np.array([[0, 2 * len(bell) + len(kick)], [len(bell), len(bell) + len(kick)]])
    vectors = DistilledEncoder().embed_events(np.r_[bell, kick, bell], spans / SAMPLE_RATE)
    np.testing.assert_allclose(vectors[1], embed_clip(kick), atol=1e-5)


def test_embed_events_pools_overlapping_windows_like_separate_clips():
    parts = [np.resize(synthesize_samples(name), 12 * SAMPLE_RATE) for name in ("bird", "kick")]
    samples, starts = np.concatenate(parts), np.arange(0, 21.1, 1.5)
    vectors = DistilledEncoder().embed_events(samples, np.c_[starts, starts + 3])
    clips = [samples[round(start * SAMPLE_RATE) :][: 3 * SAMPLE_RATE] for start in starts]
    cosines = np.sum(vectors * [embed_clip(clip) for clip in clips], axis=1)
    assert np.median(cosines) > 0.95
    assert vectors[0] @ vectors[-1] < 0.5


@pytest.mark.parametrize("sample_count", [1, 399, 3200, 6401])
@pytest.mark.parametrize("level", [0, 1])
def test_embed_events_accepts_degenerate_audio(sample_count, level):
    samples = np.full(sample_count, level, np.float32)
    vectors = DistilledEncoder().embed_events(samples, np.array([[0, 0.01], [0, 9], [8, 9]]))
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1, 1, 1])


def test_embed_events_agrees_with_text():
    texts = {"kick": "kick drum", "hat": "hi-hat", "bell": "bell", "bird": "bird chirping"}
    audio = np.array([embed_clip(synthesize_samples(name)) for name in texts])
    text = np.array([embed_text(text).vector for text in texts.values()])
    assert (text @ audio.T).argmax(axis=1).tolist() == [0, 1, 2, 3]
