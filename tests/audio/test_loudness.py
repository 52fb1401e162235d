import av
import numpy as np
import pytest
from audio_measurements import measure_integrated_loudness, measure_true_peak
from hypothesis import given
from hypothesis import strategies as st
from synthesis import RATE

from earmark.audio.loudness import measure_loudness


@given(st.floats(100, 0.4 * RATE), st.floats(0, 6), st.lists(st.integers(0, RATE), max_size=3))
def test_measure_loudness_matches_literal_meters_for_any_split(hz, phase, split_points):
    signal = 0.5 * np.sin(2 * np.pi * hz * np.arange(RATE) / RATE + phase) * np.hanning(RATE)
    samples = np.stack([0.2 * signal, signal]).astype(np.float32)
    blocks = np.split(samples, sorted(split_points), axis=1)
    measurement = measure_loudness(blocks, rate=RATE, layout=av.AudioLayout("stereo"))
    assert measurement.peak == pytest.approx(measure_true_peak(samples), abs=0.1)
    assert measurement.loudness == pytest.approx(
        measure_integrated_loudness(samples, RATE), abs=0.5
    )


def test_measure_loudness_finds_a_peak_between_samples():
    signal = np.sin(np.pi / 2 * np.arange(RATE) + np.pi / 4) * np.hanning(RATE)
    measurement = measure_loudness(
        [signal[None].astype("f4")], rate=RATE, layout=av.AudioLayout("mono")
    )
    assert np.abs(signal).max() < 0.71
    assert measurement.peak == pytest.approx(0, abs=0.05)
