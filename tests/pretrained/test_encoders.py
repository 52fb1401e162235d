"""The encoders' own behaviour. `test_transformers_parity.py` checks their arithmetic."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthesis import make_chirp, make_noise, make_tone

from earmark.errors import UsageError
from earmark.pretrained.clap.audio_tower import ClapAudioTower
from earmark.pretrained.clap.frontend import split_into_strips
from earmark.pretrained.encoder import PretrainedEncoder
from earmark.pretrained.model_spec import resolve_model

RATE = 48_000


def create_encoder(model):
    return PretrainedEncoder(resolve_model(model))


def embed_clip(encoder, samples):
    spans = np.array([[0, len(samples) / encoder.sample_rate]])
    return encoder.embed_events(samples.astype(np.float32), spans)[0]


@given(st.integers(1, 3000))
def test_split_into_strips_covers_every_frame_with_bounded_waste(frame_count):
    strips = split_into_strips(frame_count)
    assert {len(strip) for strip in strips} <= {128, 256, 512}
    assert set(np.concatenate(strips)) == set(range(frame_count))
    assert sum(map(len, strips)) < frame_count + 256


def test_embed_events_ignores_gain_and_separate_neighbours(model):
    encoder = create_encoder(model)
    rate = encoder.sample_rate
    chirp = make_chirp(seconds=1, rate=rate)
    samples = np.r_[make_noise(1, rate), chirp / 64, make_tone(seconds=2, rate=rate)]
    vectors = encoder.embed_events(samples, np.array([[0, 1], [1, 2], [2, 4]]))
    np.testing.assert_allclose(vectors[1], embed_clip(encoder, chirp), atol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert np.abs(vectors[0] - vectors[1]).max() > 0.01


@pytest.mark.parametrize("samples", [np.ones(1), np.zeros(500), np.zeros(0)], ids=len)
def test_embed_events_is_finite_for_one_sample_and_for_silence(model, samples):
    assert np.linalg.norm(embed_clip(create_encoder(model), samples)) == pytest.approx(1)


def test_embed_events_encodes_overlapping_events_once(clap, monkeypatch):
    frame_counts, encode_columns = [], ClapAudioTower.encode_columns

    def count_frames(self, log_mel):
        frame_counts.append(log_mel.shape[1])
        return encode_columns(self, log_mel)

    encoder = create_encoder(clap)
    halves = [make_tone(330, 10, RATE), make_noise(10, RATE)]
    halves = [half / np.abs(half).max() for half in halves]
    alone = np.array([embed_clip(encoder, half[: 3 * RATE]) for half in halves])
    monkeypatch.setattr(ClapAudioTower, "encode_columns", count_frames)
    starts = np.arange(0, 17.1, 1.0)
    vectors = encoder.embed_events(np.concatenate(halves), np.c_[starts, starts + 3])
    assert frame_counts == [512] * 4
    nearest = (vectors @ alone.T).argmax(axis=1)
    assert (nearest[:8].tolist(), nearest[10:].tolist()) == ([0] * 8, [1] * 8)


def test_embed_text_accepts_any_text_up_to_the_token_limit(clap):
    encoder = create_encoder(clap)
    for text in ("x" * 48, "Tür 🚪 {0} \udcff"):
        assert np.linalg.norm(encoder.embed_text(text)) == pytest.approx(1)
    with pytest.raises(UsageError, match="token_count=65; the limit is 64"):
        encoder.embed_text("x" * 49)


def test_pretrained_encoder_pickles_without_its_weights(clap):
    encoder = create_encoder(clap)
    expected = encoder.embed_text("rain")
    data = pickle.dumps(encoder)
    assert len(data) < 1000
    np.testing.assert_array_equal(pickle.loads(data).embed_text("rain"), expected)


@pytest.mark.slow
def test_whisper_restores_the_callers_pytorch_settings(whisper):
    import torch

    thread_count = torch.get_num_threads()
    torch.set_num_threads(3)
    embed_clip(create_encoder(whisper), make_noise(0.1))
    assert (torch.get_num_threads(), torch.is_grad_enabled()) == (3, True)
    torch.set_num_threads(thread_count)
