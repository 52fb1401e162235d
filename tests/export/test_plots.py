import io

import numpy as np
from PIL import Image
from synthesis import make_chirp, make_noise, make_silence, make_tone, write_audio

import earmark
from earmark import Audio
from earmark.export.plots import compute_self_similarity, plot_comparison


def test_compute_self_similarity_shows_a_repeat_as_a_diagonal():
    features = np.random.default_rng(0).normal(size=(300, 12))
    features[200:260] = features[50:110]
    matrix = compute_self_similarity(features, 150)
    assert matrix.diagonal(150)[55:105].min() > 0.99
    assert matrix.diagonal(140).max() < 0.5


def test_plot_comparison_accepts_any_file_name(tmp_path):
    a = write_audio(
        tmp_path / "$\\frac{ 曲 \udce9$.wav",
        np.concatenate([make_tone(), make_noise(), make_chirp()]),
    )
    b = Audio(np.concatenate([make_silence(20), make_chirp(), make_tone(), make_noise()]), 22_050)
    comparison, matched_plot = earmark.compare(a, b), io.BytesIO()
    plot_comparison(a, b, comparison, matched_plot)
    plot_comparison(a, b, type(comparison)(0, {}), tmp_path / "unmatched.png")
    connector_regions = [
        np.asarray(Image.open(f))[355:400, 100:-40]
        for f in (matched_plot, tmp_path / "unmatched.png")
    ]
    assert connector_regions[0].min() < 255 == connector_regions[1].min()
