import tracemalloc

import numpy as np
import pytest
from fingerprint_helpers import SAMPLE_RATE, extract_fingerprint, make_bass_note, make_music
from hypothesis import given
from hypothesis import strategies as st

from earmark.similarity.fingerprint import FingerprintExtractor, global_descriptor, subfingerprints
from earmark.similarity.fingerprint.bass_peaks import find_bass_peaks
from earmark.similarity.fingerprint.distance import compute_distances
from earmark.similarity.fingerprint.extractor import Fingerprint
from earmark.similarity.fingerprint.modulation import compute_modulation_depth


def make_mel_power(frames, seed=0):
    rng = np.random.default_rng(seed)
    envelope = np.exp(rng.normal(0, 0.02, (frames, 40)).cumsum(axis=0).clip(-4, 4))
    return (envelope * rng.exponential(size=(frames, 40))).astype(np.float32)


def extract_in_batches(frames, batch_size):
    extractor = FingerprintExtractor()
    for first in range(0, len(frames), batch_size):
        extractor.add_frames(frames[first : first + batch_size])
    return Fingerprint.from_bytes(extractor.finalize())


def compute_distance(a, b, limit=np.inf):
    a_offsets, b_offsets = np.array([0]), np.array([global_descriptor.SIZE])
    return compute_distances(np.concatenate([a, b]), a_offsets, b_offsets, limit=limit)[0]


def test_extractor_uses_at_most_360_bytes_for_five_seconds():
    assert extract_fingerprint(make_music(5)).nbytes <= 360


@given(frames=st.integers(1, 20_000), batch_size=st.integers(50, 9000))
def test_extractor_is_independent_of_batch_size(frames, batch_size):
    mel = make_mel_power(frames)
    whole, parts = extract_in_batches(mel, frames), extract_in_batches(mel, batch_size)
    assert np.array_equal(parts.hashes, whole.hashes)
    assert parts.frame_count == frames
    assert parts.centroid == pytest.approx(whole.centroid, abs=0.1)
    assert compute_distance(parts.descriptor, whole.descriptor) < 0.05


def test_extractor_uses_bounded_memory():
    extractor, second, mel = (
        FingerprintExtractor(),
        np.ones(SAMPLE_RATE, np.float32),
        make_mel_power(100),
    )
    extract_in_batches(mel, 100)
    tracemalloc.start()
    for _ in range(3600):
        extractor.add_samples(second.copy())
        extractor.add_frames(mel)
    whole = Fingerprint.from_bytes(extractor.finalize())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6
    assert whole.centroid == pytest.approx(180_000, abs=100)


@pytest.mark.parametrize("level", [0, 1e-25, 1e20])
@pytest.mark.filterwarnings("error")
def test_extractor_does_not_overflow_at_any_level(level):
    fingerprint = extract_in_batches(make_mel_power(300) * np.float32(level), 128)
    assert np.isfinite([fingerprint.centroid, fingerprint.spread]).all()
    assert compute_distance(fingerprint.descriptor, fingerprint.descriptor) == 0


def test_compute_subfingerprints_matches_naive_version():
    mel, window = make_mel_power(200).astype(float), np.hanning(22)[1:-1]
    expected = []
    for first in range(0, 200 - subfingerprints.SUPPORT_FRAMES + 1, subfingerprints.HOP_FRAMES):
        before, after = (window @ mel[at : at + 20] for at in (first, first + 8))
        total = before.sum() + after.sum()
        ratio = ((after + 1e-7 * total) / (before + 1e-7 * total))[5:30]
        bits = sum(1 << bit for bit in range(24) if ratio[bit + 1] > 1.05 * ratio[bit])
        expected.append(bits | int(10 * np.log10(total) + 128) << 24)
    assert (
        subfingerprints.compute_subfingerprints(
            mel.astype(np.float32), subfingerprints.HOP_FRAMES
        ).tolist()
        == expected
    )


@given(seed=st.integers(0, 100), length=st.integers(0, 5000))
def test_scan_error_rates_matches_naive_version(seed, length):
    pattern = subfingerprints.QueryPattern.from_hashes(
        subfingerprints.compute_subfingerprints(make_mel_power(200, seed), 2), 2
    )
    stored = np.random.default_rng(seed).integers(2**32, size=length, dtype=np.uint32)
    probes, steps = np.array([3, 13, 48]), np.array([0, 2, 9])
    aligned = stored[np.arange(max(0, length - 9))[:, None] + steps]
    ratios = [
        (1 + pattern.count_bit_errors(probes + phase, aligned).sum(axis=1))
        / (1 + np.bitwise_count(pattern.masks[probes + phase]).sum())
        for phase in range(5)
    ]
    assert pattern.scan_error_rates(probes, stored) == pytest.approx(np.min(ratios, axis=0))


@given(frames=st.integers(1, 60), seed=st.integers(0, 100))
def test_compute_modulation_depth_matches_naive_version(frames, seed):
    mel, weights = (
        make_mel_power(frames, seed),
        np.random.default_rng(seed).dirichlet(np.ones(frames)),
    )
    padded, expected = np.pad(np.sqrt(mel.astype(float)), [(8, 8), (0, 0)]), []
    for lag in (1, 2, 4, 8):
        residuals = padded - (np.roll(padded, lag, axis=0) + np.roll(padded, -lag, axis=0)) / 2
        ratios = np.minimum((residuals[8:-8] ** 2).sum(axis=1) / mel.sum(axis=1), 1)
        expected.append(weights @ (10 * np.log10(1 + ratios / 4e-4)))
    assert compute_modulation_depth(mel, weights) == pytest.approx(expected, rel=1e-4)


def compute_naive_level_error(a, b, weights, cap):
    gain = 0
    for _ in range(3):
        differences = np.clip(a - b - gain, -cap, cap)
        gain += np.average(differences, weights=weights)
    return np.average(np.abs(differences), weights=weights)


@given(seed=st.integers(0, 1000), noise=st.integers(1, 40))
def test_compute_distances_matches_naive_version(seed, noise):
    rng = np.random.default_rng(seed)
    a = rng.integers(50, 200, global_descriptor.SIZE, dtype=np.uint8)
    a[0] = 0
    a[global_descriptor.PURITY] = rng.integers(40, 70)
    b = (a + rng.integers(-noise, noise + 1, global_descriptor.SIZE)).clip(0).astype(np.uint8)
    x, y = a.astype(float), b.astype(float)
    weaker, stronger = np.maximum(x, y) / 4, np.minimum(x, y) / 4
    bands, slices = slice(40), slice(40, 57)
    spectrum, peaks, top, envelope = (
        compute_naive_level_error(x[part] / 4, y[part] / 4, np.maximum(1e-9, weights[part]), cap)
        for part, weights, cap in [
            (bands, 63.75 - weaker, 3),
            (bands, 35 - stronger, 12),
            (bands, 10 - stronger, 12),
            (slices, 40 - weaker, 6),
        ]
    )
    contrast, spread = min(1, min(x[58], y[58]) / 80), max(0, abs(x[57] - y[57]) - 3)
    tonal_weight = np.interp(min(x[59], y[59]), [30, 50], [0, 1])
    bass = max(np.abs(x[60] - y[60:63]).min(), np.abs(y[60] - x[60:63]).min())
    modulation = np.abs(x - y)[63:67].max() / 4
    bit_errors = np.unpackbits((a ^ b)[67:], bitorder="little")
    detail = np.average(
        bit_errors, weights=global_descriptor.compute_detail_weights(np.maximum(a, b)[None])[0]
    )
    expected = (
        contrast * (spread / 22 + spectrum / 3.1 + detail / 0.365)
        + (1 - contrast) * (spread / 5.1 + spectrum / 1.5)
        + tonal_weight * (spread / 1.5 + top / 0.85)
        + (peaks / 7.3 + envelope / 3.1 + max(0, bass - 1) / 2.2 + max(0, modulation - 2.5) / 3)
    )
    assert compute_distance(a, b) == pytest.approx(expected, rel=1e-4)
    assert compute_distance(b, a) == pytest.approx(expected, rel=1e-4)
    assert min(1, compute_distance(a, b, limit=1.0)) == pytest.approx(min(1, expected), rel=1e-4)


def test_find_bass_peaks_has_63_steps_per_octave():
    low, high = (int(find_bass_peaks(make_bass_note(semitone, 8), 0.3)[0]) for semitone in (0, 12))
    assert high - low == 63


def test_find_bass_peaks_finds_none_in_noise():
    noise = np.random.default_rng(0).normal(size=SAMPLE_RATE).astype(np.float32)
    assert not find_bass_peaks(noise, 0.5).any()
