import numpy as np
import pytest
from audio_measurements import measure_integrated_loudness
from hypothesis import given
from hypothesis import strategies as st
from synthesis import make_noise, make_silence, make_time_axis, make_tone

from earmark.features.loudness import LoudnessMeter


def measure_blocks(blocks, rate, channel_names=("FL", "FR")):
    meter = LoudnessMeter(rate, channel_names[: len(blocks[0])])
    for block in blocks:
        meter.add_block(block.astype(np.float32))
    return meter.compute_loudness(), meter.peak


def make_sine(seconds, rate):
    return np.sin(2 * np.pi * 997 * make_time_axis(seconds, rate))


@given(st.lists(st.integers(0, 144_000), max_size=5), st.floats(30, 4000))
def test_loudness_meter_matches_reference_for_any_block_sizes(offsets, hz):
    left = np.concatenate([make_tone(hz, 2, 48_000, decay=2), make_silence(1, 48_000)])
    samples = np.array([left, make_noise(3, 48_000, decay=3) - 0.1])
    loudness, peak = measure_blocks(np.split(samples, sorted(offsets), axis=1), 48_000)
    assert loudness == pytest.approx(measure_integrated_loudness(samples, 48_000), abs=0.02)
    assert peak == np.abs(samples).max()


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100, 192_000])
def test_loudness_meter_reads_the_standards_calibration_tone(rate):
    assert measure_blocks([make_sine(1, rate)[None]], rate)[0] == pytest.approx(-3.01, abs=0.1)


def test_loudness_meter_weights_surround_and_ignores_lfe():
    samples = np.tile(make_sine(1, 48_000), (2, 1))
    loudness, _ = measure_blocks([samples], 48_000, ("LFE", "SL"))
    assert loudness == pytest.approx(-3.01 + 1.49, abs=0.02)


def test_loudness_meter_pads_short_audio_and_gates_quiet_audio():
    loudness, _ = measure_blocks([make_sine(0.04, 48_000)[None]], 48_000)
    assert loudness == pytest.approx(-13.01, abs=0.05)
    assert measure_blocks([make_sine(1, 48_000)[None] / 5000], 48_000)[0] is None
