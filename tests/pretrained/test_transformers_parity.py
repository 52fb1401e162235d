"""The networks against Transformers' own output, with random and with the published weights."""

import json
from functools import cache

import numpy as np
import pytest
from synthesis import make_chirp, make_noise, make_tone

from earmark.pretrained.checkpoint import Checkpoint, load_weights
from earmark.pretrained.clap.audio_tower import ClapAudioTower
from earmark.pretrained.clap.encoder import ClapEncoder
from earmark.pretrained.model_spec import resolve_model

pytestmark = pytest.mark.slow

RATE = 48_000
CAPTIONS = ["A dog barks.", "Glass breaking on a stone floor", "Tür 🚪"]


@pytest.fixture(scope="module", params=["published", "random, unfused"])
def model_spec(request):
    if request.param == "published":
        return request.getfixturevalue("published_clap")
    return resolve_model(request.getfixturevalue("clap"))


@pytest.fixture(scope="module")
def directory(model_spec):
    return model_spec.get_directory()


@pytest.fixture(scope="module")
def encoder(model_spec, directory):
    return ClapEncoder(directory, model_spec.revision)


@pytest.fixture(scope="module")
def stock_model(transformers, directory):
    return transformers.ClapModel.from_pretrained(directory).requires_grad_(False)


@cache
def make_test_signal():
    signal = np.tile(make_chirp(200, 9000, 2.5, RATE), 4) + make_noise(10, RATE) / 30
    return (signal / np.abs(signal).max() * 0.9).astype(np.float32)


def extract_stock_features(transformers, directory, samples):
    extractor = transformers.ClapFeatureExtractor.from_pretrained(directory)
    return extractor(samples, sampling_rate=RATE, return_tensors="pt").input_features.float()


def embed_with_stock_model(stock_model, features):
    import torch

    is_longer = torch.zeros(1, 1, dtype=torch.bool)
    return stock_model.get_audio_features(features, is_longer=is_longer).pooler_output.numpy()


def test_clap_frontend_matches_transformers(transformers, directory, encoder, monkeypatch):
    expected = extract_stock_features(transformers, directory, make_test_signal())[0, 0].numpy()
    monkeypatch.setattr(encoder.frontend, "hop_length", 480)
    actual = encoder.frontend.compute_log_mel(make_test_signal())
    # Transformers pads by reflection, which changes the two frames at each end.
    np.testing.assert_allclose(actual[2:-2], expected[2:-2], atol=0.01)


def test_clap_audio_tower_matches_transformers(transformers, directory, encoder, stock_model):
    import torch

    from earmark.pretrained.backends.numpy_backend import NumpyBackend
    from earmark.pretrained.backends.torch_backend import TorchBackend

    features = extract_stock_features(transformers, directory, make_test_signal())
    expected = embed_with_stock_model(stock_model, features)
    resized = torch.nn.functional.interpolate(
        features, (1024, 64), mode="bicubic", align_corners=True
    )[:, 0]
    config = json.loads((directory / "config.json").read_bytes())["audio_config"]
    blas_tower, torch_tower = (
        ClapAudioTower(Checkpoint(load_weights(directory), backend), config)
        for backend in (NumpyBackend(), TorchBackend("cpu"))
    )
    for tower, log_mel, tolerance in [
        (encoder.audio_tower, resized.numpy(), 5e-4),
        (blas_tower, resized.numpy(), 1e-5),
        (torch_tower, resized, 1e-5),
    ]:
        actual = tower.project_features(tower.encode_columns(log_mel, strip_count=4).mean(1))
        np.testing.assert_allclose(actual, expected, atol=tolerance)
    for frame_count in (128, 512):
        strip = resized[:, :frame_count]
        actual = torch_tower.encode_columns(strip)
        np.testing.assert_allclose(actual, blas_tower.encode_columns(strip.numpy()), atol=1e-3)


def test_clap_text_tower_matches_transformers(transformers, directory, encoder, stock_model):
    tokenizer = transformers.RobertaTokenizer.from_pretrained(directory)
    inputs = tokenizer(CAPTIONS, padding=True, return_tensors="pt")
    expected = stock_model.get_text_features(**inputs).pooler_output.numpy()
    np.testing.assert_allclose(encoder.compute_text_embeddings(CAPTIONS), expected, atol=1e-3)
    assert np.abs(expected[0] - expected[1]).max() > 0.01


def test_clap_strip_is_close_to_the_stock_embedding(transformers, published_clap):
    directory = published_clap.get_directory()
    encoder = ClapEncoder(directory, published_clap.revision)
    stock_model = transformers.ClapModel.from_pretrained(directory).requires_grad_(False)
    clips = [make_tone(440, 1, RATE, decay=4), make_noise(2, RATE), make_test_signal()[: 5 * RATE]]
    actual, expected = [], []
    for clip in clips:
        clip = (clip / np.abs(clip).max() * 0.9).astype(np.float32)
        actual += [*encoder.compute_audio_embeddings(clip, np.array([[0, len(clip) / RATE]]))]
        features = extract_stock_features(transformers, directory, clip)
        expected += [*embed_with_stock_model(stock_model, features)]
    cosines = np.array(actual) @ np.array(expected).T
    assert cosines.diagonal().min() > 0.75
    assert cosines.argmax(axis=1).tolist() == [0, 1, 2]


def test_whisper_encoder_matches_transformers_on_thirty_seconds(transformers, whisper):
    from earmark.pretrained.whisper.encoder import WhisperEncoder

    samples = np.pad(make_chirp(seconds=2, rate=16_000), (8000, 480_000 - 40_000))
    encoder = WhisperEncoder(whisper)
    mel_power = encoder.compute_mel_power(samples)
    actual = encoder.compute_hidden_states(mel_power[None])[0]
    extractor = transformers.WhisperFeatureExtractor()
    features = extractor(samples, sampling_rate=16_000, return_tensors="pt").input_features
    # A gain only shifts these logarithms.
    features += (np.log10(mel_power.max()) + 4) / 4 - features.max()
    stock_encoder = transformers.WhisperModel.from_pretrained(whisper).encoder
    expected = stock_encoder(features, output_hidden_states=True)
    np.testing.assert_allclose(actual[:, 0], expected.hidden_states[1][0].detach(), atol=2e-3)
    np.testing.assert_allclose(actual[:, 1], expected.last_hidden_state[0].detach(), atol=2e-3)
