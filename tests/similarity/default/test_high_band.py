import numpy as np
import pytest
from synthesis import make_noise, make_time_axis, make_tone, write_audio

import earmark
from earmark import Audio
from earmark.audio.resampling import resample
from earmark.library.retrieval import candidates
from earmark.similarity.api import extract_description
from earmark.similarity.base import Query
from earmark.similarity.default import DefaultSearch
from earmark.similarity.default.high_band import HighBandEncoder, HighBands, adjust_cosines
from earmark.similarity.description import DescriptionBatch

RATE, ULTRASONIC_RATE = 44_100, 192_000
#: The start and end frequency of each species' call in Hz, and its duration in seconds.
CALLS = {
    "narrow": (48e3, 45e3, 0.008),
    "low": (27e3, 21e3, 0.012),
    "falling": (90e3, 35e3, 0.005),
    "rising": (35e3, 90e3, 0.005),
}


def make_hi_hat(seed=0):
    return np.diff(make_noise(0.3, RATE, seed=seed, decay=18), 2)


def apply_low_pass(samples, cutoff_hz):
    spectrum = np.fft.rfft(samples)
    spectrum[np.fft.rfftfreq(len(samples), 1 / RATE) > cutoff_hz] = 0
    return np.fft.irfft(spectrum, len(samples)).astype(np.float32)


def make_bat_recording(species, seed, *, wind_gain=0.0):
    rng = np.random.default_rng(seed)
    start_hz, end_hz, seconds = CALLS[species]
    hz = np.geomspace(start_hz, end_hz, round(seconds * ULTRASONIC_RATE)) * rng.uniform(0.98, 1.02)
    call = 0.3 * np.sin(2 * np.pi * np.cumsum(hz) / ULTRASONIC_RATE) * np.hanning(len(hz))
    samples = make_noise(1, ULTRASONIC_RATE, seed=seed) / 300
    samples += wind_gain * resample(make_noise(1, 1000, seed=seed), 1000, ULTRASONIC_RATE)
    for start in np.arange(0.02, 0.9, rng.uniform(0.08, 0.1)):
        samples[round(start * ULTRASONIC_RATE) :][: len(call)] += call
    return Audio(samples, ULTRASONIC_RATE)


def encode_high_band(samples, rate):
    rows = HighBandEncoder(rate).embed_events(samples, np.array([[0, len(samples) / rate]]))
    return HighBands.from_descriptors(np.rint(127 * rows).astype(np.int8))


def compute_adjusted_cosine(a, b):
    cosines = np.ones((1, 1), np.float32)
    adjust_cosines(cosines, encode_high_band(*a), encode_high_band(*b), 1.0)
    return cosines.item()


@pytest.mark.parametrize("species", CALLS)
def test_compare_separates_ultrasonic_calls(species):
    query = make_bat_recording(species, 0)
    results = {name: earmark.compare(query, make_bat_recording(name, 1)) for name in CALLS}
    assert results.pop(species).verdict == "very close"
    assert {result.verdict for result in results.values()} == {"distant"}


def test_compare_ranks_ultrasonic_calls_under_louder_wind():
    query = make_bat_recording("narrow", 0, wind_gain=1)
    same, other = (
        earmark.compare(query, make_bat_recording(name, 1, wind_gain=1)).score
        for name in ("narrow", "low")
    )
    assert same > other + 0.1


def test_compare_tells_a_hi_hat_from_its_low_pass():
    query = Audio(make_hi_hat(), RATE)
    other = earmark.compare(query, Audio(make_hi_hat(1), RATE))
    low_passed = earmark.compare(query, Audio(apply_low_pass(make_hi_hat(1), 8000), RATE))
    assert low_passed.score < other.score - 0.1
    assert low_passed.aspects["timbre"] < other.aspects["timbre"] - 0.2


@pytest.mark.parametrize("rate", [8000, 16_000, 22_050, 32_000, 48_000, 96_000])
def test_adjust_cosines_does_not_penalize_another_sample_rate(rate):
    samples = make_noise(0.5, RATE, decay=5) + make_tone(500, 0.5, RATE, decay=5)
    assert compute_adjusted_cosine((samples, RATE), (resample(samples, RATE, rate), rate)) > 0.995


def test_adjust_cosines_hardly_penalizes_the_low_pass_of_a_lossy_codec():
    samples = make_noise(0.5, RATE, decay=5)
    assert compute_adjusted_cosine((samples, RATE), (apply_low_pass(samples, 16_000), RATE)) > 0.99


def test_adjust_cosines_separates_tones_that_the_front_end_cannot_hold():
    def make_sine(hz):
        return np.sin(2 * np.pi * hz * make_time_axis(1, RATE)).astype(np.float32), RATE

    assert compute_adjusted_cosine(make_sine(15_000), make_sine(15_020)) > 0.99
    assert compute_adjusted_cosine(make_sine(15_000), make_sine(18_000)) < 0.1


@pytest.mark.parametrize(("name", "rate"), [("a.wav", 16_000), ("a.wav", 192_000), ("a.mp3", RATE)])
def test_rank_candidates_puts_a_resampled_or_lossy_copy_first(tmp_path, name, rate):
    copy = write_audio(tmp_path / name, resample(make_hi_hat(), RATE, rate), rate)
    sources = [*(Audio(make_hi_hat(seed), RATE) for seed in range(1, 6)), copy]
    batch = DescriptionBatch.from_descriptions([earmark.describe(source) for source in sources])
    query = Query([extract_description(Audio(make_hi_hat(), RATE), DefaultSearch(), query=True)])
    assert DefaultSearch().rank_candidates(query, batch)[0].item_index == 5


@pytest.mark.slow
def test_search_draws_ultrasonic_candidates_from_their_own_index(tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "MAX_EXHAUSTIVE_EVENTS", 0)
    monkeypatch.setattr(candidates, "CANDIDATE_COUNT", 1)
    for seed, species in enumerate(["narrow", "low", "falling"] * 8):
        samples = make_bat_recording(species, seed).samples
        write_audio(tmp_path / "audio" / f"{species} {seed}.wav", samples, ULTRASONIC_RATE)
    with earmark.Library(tmp_path / "library", jobs=1) as library:
        library.index(tmp_path / "audio")
        hits = library.search(make_bat_recording("low", 99), top=3)
    assert [hit.path.stem.split()[0] for hit in hits] == ["low"] * 3
