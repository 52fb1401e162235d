import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthesis import make_chirp, make_noise, make_silence, make_time_axis

from earmark.features.root_note import estimate_fundamental

RATE = 16_000


def make_partials(hz, amplitudes, *, vibrato=0.0):
    time = make_time_axis(1, RATE)
    phase = 2 * np.pi * hz * time + vibrato * hz / 6 * np.sin(2 * np.pi * 6 * time)
    partials = (a * np.sin(k * phase) for k, a in enumerate(amplitudes, 1) if k * hz < RATE / 2)
    return (sum(partials) / 10).astype(np.float32)


@given(st.floats(21, 108))
def test_estimate_fundamental_is_within_three_cents_over_the_piano_range(pitch):
    hz = 440 * 2 ** ((pitch - 69) / 12)
    samples = np.concatenate([make_silence(0.3, RATE), make_partials(hz, [1, 0.5, 0.3, 0.2])])
    assert estimate_fundamental(samples, rate=RATE) == pytest.approx(hz, rel=0.0017)


@pytest.mark.parametrize(
    "amplitudes",
    [[1], [0, 1, 0.7, 0.5, 0.4], [1, 0, 0.6, 0, 0.4], [0.08, 1, 0.08, 0.7, 0.06, 0.5]],
    ids=["sine", "missing fundamental", "odd harmonics", "octave doubling"],
)
def test_estimate_fundamental_finds_the_octave(amplitudes):
    samples = make_partials(110, amplitudes, vibrato=0.01) + make_noise(1, RATE) / 30
    assert estimate_fundamental(samples, rate=RATE) == pytest.approx(110, rel=0.005)


def test_estimate_fundamental_is_none_without_a_stable_pitch():
    signals = [make_noise(1, RATE), make_chirp(300, 400, 1, RATE), make_silence(1, RATE)]
    signals += [make_partials(440, [1])[:100], make_partials(40, [1])[:2000]]
    assert [estimate_fundamental(samples, rate=RATE) for samples in signals] == [None] * 5
