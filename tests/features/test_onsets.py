import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthesis import make_noise, make_silence

from earmark.features.onsets import compute_onset_powers, snap_to_beat

RATE, HOP_LENGTH = 11_025, 64


def snap_time(samples, time, latest=99.0):
    powers = compute_onset_powers(
        samples[: len(samples) // HOP_LENGTH * HOP_LENGTH], hop_length=HOP_LENGTH
    )
    return snap_to_beat(powers, time, bounds=(0, latest), hop_seconds=HOP_LENGTH / RATE)


def make_drum_track(hits):
    samples = make_noise(14, RATE) / 30
    for time, level in hits:
        hit = level * make_noise(0.15, RATE, seed=1, decay=30)
        samples[round(time * RATE) :][: len(hit)] += hit
    return samples


@given(st.floats(0.33, 0.85), st.floats(0, 10))
def test_snap_to_beat_finds_an_adjacent_beat_at_any_tempo(period, time):
    beats = np.arange(0, 13, period)
    snapped = snap_time(make_drum_track((beat, 1) for beat in beats), time)
    assert np.abs(beats - snapped).min() < 0.015
    assert abs(snapped - time) < period


def test_snap_to_beat_ignores_an_off_grid_onset():
    hits = [(beat, 1) for beat in np.arange(0, 13, 0.5)] + [(6.17, 1)]
    assert snap_time(make_drum_track(hits), 6.15) == pytest.approx(6.0, abs=0.015)


def test_snap_to_beat_respects_bounds():
    samples = make_drum_track((beat, 1) for beat in np.arange(0, 13, 0.5))
    assert snap_time(samples, 6.45, latest=6.45) == pytest.approx(6.0, abs=0.015)


def test_snap_to_beat_keeps_time_without_onsets():
    assert snap_time(make_silence(10, RATE), 3.21) == 3.21
