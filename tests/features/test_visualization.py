import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthesis import make_noise, make_time_axis, make_tone

from earmark import Audio, AudioError, UsageError
from earmark.features.visualization import compute_display_spectrogram, compute_waveform_peaks


@given(st.integers(1, 700_000), st.floats(0, 1), st.integers(1, 500))
def test_compute_waveform_peaks_locates_a_click_at_any_length(length, fraction, width):
    samples, click = np.zeros((2, length + 2), np.float32), int(fraction * length)
    samples[:, click] = 0.5, -0.75
    view = compute_waveform_peaks(Audio(samples, 8000), width=width)
    assert (view.highs.max(), view.lows.min(), len(view.lows)) == (0.5, -0.75, width)
    columns = np.flatnonzero(view.highs)
    assert abs(columns[0] - click * width / (length + 2)) <= 1.1
    assert len(columns) <= width / (length + 2) + 1


def test_compute_waveform_peaks_clips_range_to_duration():
    view = compute_waveform_peaks(Audio(np.linspace(0, 1, 80_000), 8000), start=5, end=99, width=5)
    assert (view.start, view.end) == (5, 10)
    assert view.highs == pytest.approx([0.6, 0.7, 0.8, 0.9, 1], abs=0.01)


def test_compute_display_spectrogram_locates_tones():
    tones = [np.sin(2 * np.pi * hz * make_time_axis(1)) for hz in (300, 1000, 5000)]
    view = compute_display_spectrogram(Audio(np.concatenate(tones), 22_050), start=1, width=20)
    assert view.levels.shape == (128, 20)
    assert (view.levels.min(), view.levels.max()) == (-80, 0)
    assert view.frequencies[view.levels.argmax(axis=0)[[4, 15]]] == pytest.approx(
        [1000, 5000], 0.03
    )


@pytest.mark.parametrize("compute_view", [compute_waveform_peaks, compute_display_spectrogram])
def test_visualization_memory_is_bounded(compute_view):
    source = Audio(np.tile(make_noise(1, 32_000), 600), 32_000)
    tracemalloc.start()
    compute_view(source)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 25e6


@pytest.mark.parametrize("compute_view", [compute_waveform_peaks, compute_display_spectrogram])
def test_visualization_rejects_invalid_range_or_width(compute_view):
    source = Audio(make_tone(), 22_050)
    with pytest.raises(AudioError, match="no audio after 9 s"):
        compute_view(source, start=9)
    for invalid_options in (
        {"width": 0},
        {"width": 10**9},
        {"start": 2, "end": 1},
        {"start": np.nan},
    ):
        with pytest.raises(UsageError):
            compute_view(source, **invalid_options)
