import tracemalloc
from functools import cache

import numpy as np
import pytest
import soxr
from fingerprint_helpers import make_stereo_music
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from synthesis import make_chirp, make_noise, make_time_axis, make_tone, write_audio

import earmark
from earmark import Audio
from earmark.similarity.verification.alignment import estimate_lag
from earmark.similarity.verification.cross_spectrum import compute_cross_spectrum
from earmark.similarity.verification.preference import select_best
from earmark.similarity.verification.profile import measure_profile
from earmark.similarity.verification.stream import SampleStream
from earmark.similarity.verification.verifier import Segment, verify_pair

RATE = 44_100
SONG = make_stereo_music(4)
WORD = slice(2 * RATE, round(2.3 * RATE))


def verify(a, b, offset=0.0):
    a, b = (Audio(x, RATE) if isinstance(x, np.ndarray) else x for x in (a, b))
    return verify_pair(Segment(a), Segment(b), offset)


def replace_word(samples):
    edited = SONG.copy()
    edited[:, WORD] = samples
    return edited


def apply_filter(samples, hz, kind):
    return signal.sosfiltfilt(signal.butter(6, hz, kind, fs=RATE, output="sos"), samples)


@cache
def make_edits():
    response = make_noise(0.5, RATE, seed=7, decay=10)
    reverb = signal.fftconvolve(SONG, response[None] / np.linalg.norm(response))[:, : 4 * RATE]
    hi_hat = apply_filter(make_noise(0.3, RATE, seed=8, decay=10), 9000, "high")
    return {
        "muted word": replace_word(0),
        "bleep": replace_word(make_tone(1000, 0.3, RATE) / 3),
        "reversed word": replace_word(SONG[:, WORD][:, ::-1]),
        "watermark": replace_word(SONG[:, WORD] + make_tone(300, 0.3, RATE) / 6),
        "hi-hat": replace_word(SONG[:, WORD] + hi_hat),
        "low-pass": apply_filter(SONG, 4000, "low"),
        "reverb": SONG + reverb / 4,
        "saturation": np.tanh(2 * SONG / np.abs(SONG).max()) / 2,
        "fade-out": SONG * np.interp(make_time_axis(4, RATE), [3, 4], [1, 0]),
        "truncation": SONG[:, : round(3.7 * RATE)],
        "left channel": SONG[:1],
        "swapped channels": SONG[::-1],
        "balance": SONG * [[1], [0.6]],
        "one channel inverted": SONG * [[1], [-1]],
    }


@pytest.mark.parametrize("suffix", [".flac", ".mp3"])
@pytest.mark.parametrize("name", list(make_edits()))
def test_verify_pair_reports_edit_as_variant(tmp_path, name, suffix):
    edited = write_audio(tmp_path / f"edit{suffix}", make_edits()[name], RATE)
    assert verify(SONG, edited).relation == "variant"
    assert verify(edited, SONG).relation == "variant"


@pytest.mark.parametrize("suffix", [".wav", ".mp3", ".m4a", ".opus"])
@pytest.mark.parametrize("channels", [1, 2])
def test_verify_pair_accepts_quiet_padded_encoding(tmp_path, suffix, channels):
    samples = np.pad(SONG if channels == 2 else SONG.mean(axis=0)[None], ((0, 0), (12_345, 999)))
    assert verify(SONG, write_audio(tmp_path / f"a{suffix}", samples / 3, RATE), 0.3) == (
        "copy",
        (),
    )


def test_verify_pair_accepts_two_independent_encodings(tmp_path):
    a, b = (write_audio(tmp_path / name, SONG, RATE) for name in ("a.mp3", "b.opus"))
    assert verify(a, b).relation == "copy"


@pytest.mark.parametrize("rate", [8000, 22_050, 48_000, 96_000])
def test_verify_pair_accepts_resampled_copy_at_fractional_lag(rate):
    resampled = soxr.resample(np.pad(SONG.T, ((1001, 0), (0, 0))), RATE, rate)
    assert verify(SONG, Audio(-resampled, rate), 0.02).relation == "copy"


def test_verify_pair_accepts_standard_surround_downmix_only(tmp_path):
    channels = np.stack([make_noise(1, RATE, seed=seed) for seed in range(6)])
    surround = write_audio(tmp_path / "a.flac", channels, RATE, layout="5.1")
    downmix = channels[:2] + (channels[2] + channels[4:]) * 0.5**0.5
    assert verify(surround, downmix / 3).relation == "copy"
    assert verify(surround, channels[:2]).relation != "copy"


def test_verify_pair_compares_every_channel():
    channels = np.stack([make_noise(1, RATE, seed=seed) for seed in range(8)])
    edited = channels.copy()
    edited[7, :13_000] = 0
    assert verify(channels, edited).relation == "variant"


def test_verify_pair_compares_up_to_nyquist_frequency():
    ambience = np.pad(soxr.resample(SONG[0, :RATE], RATE, 192_000), (0, 10))[:192_000]
    a, b = (
        Audio(ambience + make_chirp(hz, hz + 9000, 1, 192_000) / 10, 192_000)
        for hz in (40_000, 60_000)
    )
    assert verify(a, b) == ("variant", ("above 40.3 kHz",))


def test_verify_pair_locates_differences():
    assert verify(SONG, np.pad(make_edits()["muted word"], ((0, 0), (RATE, 0))), 1).differences == (
        "0:03.0-0:03.3",
    )
    assert verify(SONG, make_edits()["low-pass"]).differences == ("above 2.52 kHz",)


def test_verify_pair_reports_other_audio_as_unrelated():
    assert verify(SONG, make_stereo_music(4, seed=5)).relation == "unrelated"
    assert verify(*(make_tone(hz, 1, RATE) for hz in (15_000, 16_000))).relation == "unrelated"


@pytest.mark.slow
def test_verify_pair_does_not_hold_long_audio_in_memory():
    samples = Audio(np.tile(make_noise(7, 16_000), 180), 16_000)
    tracemalloc.start()
    assert verify(samples, samples).relation == "copy"
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < samples.samples.nbytes / 2


@given(block_length=st.integers(1, 40), starts=st.lists(st.integers(-20, 120), max_size=8))
def test_sample_stream_matches_padded_array(block_length, starts):
    samples = np.arange(1, 101, dtype=np.float32)[None]
    stream = SampleStream(np.split(samples, range(block_length, 100, block_length), axis=1), 1)
    padded = np.pad(samples, ((0, 0), (20, 60)))
    for start in sorted(starts):
        assert np.array_equal(stream.read(start, start + 30), padded[:, start + 20 : start + 50])
    assert stream.get_length(1000) == 100


@given(lag=st.floats(-300, 300))
def test_estimate_lag_is_accurate_to_a_hundredth_of_a_sample(lag):
    a = np.pad(apply_filter(make_noise(0.1, RATE), 15_000, "low"), 1000)[None]
    b = np.fft.irfft(np.fft.rfft(a) * np.exp(-2j * np.pi * lag * np.fft.rfftfreq(a.size)), a.size)
    streams = (SampleStream([x.astype(np.float32)], 1) for x in (a, b))
    estimate = estimate_lag(*streams, sample_rate=RATE, initial_lag=50, search_radius=400)
    assert estimate == pytest.approx(lag, abs=0.01)


def test_compute_cross_spectrum_sums_to_time_domain_products():
    a, b = (np.diff(x).astype(np.float32) for x in (SONG, SONG / 2 + SONG[::-1]))
    spectrum = compute_cross_spectrum(
        *(SampleStream([x], 2) for x in (a, b)),
        sample_rate=RATE,
        lag=0,
        band_limit=9000,
        excerpt=None,
    )
    for cells, product in zip(spectrum[:3], (a * a, b * b, a * b), strict=True):
        energy = cells.sum(axis=(0, 2)) * spectrum.cell_seconds * RATE
        assert energy == pytest.approx(product.sum(axis=1), rel=0.01)


def test_measure_profile_hashes_samples_not_bytes(tmp_path):
    wav, flac, aiff = (
        write_audio(tmp_path / name, np.round(SONG * 2**15) / 2**15 * gain, RATE)
        for name, gain in (("a.wav", 1), ("a.flac", 1), ("a.aiff", 0.5))
    )
    digests = [measure_profile(path).sample_digest for path in (wav, flac, aiff)]
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    ("best", "other", "reason"),
    [
        ("narrow.wav", "full.mp3", "lossless"),
        ("mono.wav", "upsampled.wav", "widest bandwidth"),
        ("full.wav", "mono.wav", "most channels"),
        ("full.wav", "trimmed.wav", "most complete"),
    ],
)
def test_select_best_applies_criteria_in_order(tmp_path, best, other, reason):
    narrow = soxr.resample(SONG.T, RATE, 22_050)
    sources = {
        "full": (SONG, RATE),
        "narrow": (narrow.T, 22_050),
        "upsampled": (soxr.resample(narrow, 22_050, 96_000).T, 96_000),
        "mono": (SONG.mean(axis=0), RATE),
        "trimmed": (SONG[:, : -RATE // 2], RATE),
    }
    paths = [write_audio(tmp_path / name, *sources[name.split(".")[0]]) for name in (other, best)]
    assert select_best([measure_profile(path) for path in paths]) == (1, reason)


@pytest.mark.parametrize("name", ["muted word", "hi-hat", "low-pass", "swapped channels"])
def test_compare_reports_edit_as_variant(name):
    comparison = earmark.compare(Audio(SONG, RATE), Audio(make_edits()[name], RATE))
    assert comparison.verdict == "variant"
    assert comparison.score <= 0.99


def test_compare_does_not_take_muted_ending_for_excerpt():
    muted = SONG * (make_time_axis(4, RATE) < 2.5)
    assert earmark.compare(Audio(muted, RATE), Audio(SONG, RATE)).verdict == "variant"


def test_compare_verifies_excerpts(tmp_path):
    song, muted = Audio(SONG, RATE), Audio(make_edits()["watermark"], RATE)
    padded = np.pad(SONG[:, RATE : 3 * RATE].mean(axis=0), RATE // 2)
    excerpt = write_audio(tmp_path / "excerpt.mp3", padded, RATE)
    assert earmark.compare(excerpt, song).verdict == "same recording"
    assert earmark.compare(excerpt, song, b_span=(0.2, 3.8)).verdict == "same recording"
    assert earmark.compare(song, muted, a_span=(0.2, 1.9)).verdict == "same recording"
    assert earmark.compare(song, muted, a_span=(1, 3.5)).verdict == "variant"
    assert earmark.compare(song, song, a_span=(0, 3.8)).verdict == "same recording"


def test_compare_does_not_relate_tones_above_the_fingerprint_band():
    a, b = (Audio(make_tone(hz, 2, RATE), RATE) for hz in (15_000, 16_000))
    assert earmark.compare(a, b).verdict not in ("same recording", "variant")
