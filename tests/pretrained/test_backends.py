"""Each kernel against a literal float64 version."""

import platform

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from scipy import special

from earmark.pretrained.backends import weight_cache
from earmark.pretrained.backends.int16_gemm import multiply_packed, pack_matrix
from earmark.pretrained.backends.numpy_backend import NumpyBackend
from earmark.pretrained.checkpoint import map_safetensors

BACKEND = NumpyBackend()


def make_array(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@given(st.integers(1, 140), st.integers(1, 200), st.integers(1, 4), st.sampled_from([1e-6, 1, 1e6]))
def test_multiply_packed_matches_matmul(row_count, pair_count, panel_count, gain):
    rows = make_array(row_count, 2 * pair_count) * np.float32(gain)
    weight = make_array(16 * panel_count, 2 * pair_count, seed=1)
    bias = make_array(len(weight), seed=2) * np.float32(gain)
    actual = multiply_packed(rows, pack_matrix(weight), bias)
    bound = np.outer(np.linalg.norm(rows, axis=1), np.linalg.norm(weight, axis=1)) + gain
    assert np.abs((actual - (rows.astype(float) @ weight.T + bias)) / bound).max() < 1e-4


def test_multiply_packed_cannot_overflow():
    rows = np.vstack([np.ones(4096), -np.ones(4096), np.zeros(4096), np.eye(13, 4096) * 9])
    rows = rows.astype(np.float32)
    actual = multiply_packed(rows, pack_matrix(rows), None)
    np.testing.assert_allclose(actual, rows @ rows.T, rtol=2e-3)


def test_multiply_packed_gives_each_row_the_same_result_in_any_batch():
    rows, weight = make_array(70, 96), pack_matrix(make_array(32, 96, seed=1))
    expected = multiply_packed(rows, weight, None)[66:67]
    np.testing.assert_array_equal(multiply_packed(rows[66:67], weight, None), expected)


def test_linear_gelu_matches_erf():
    x = np.r_[np.linspace(-12, 12, 4001), -1e6, 1e6].astype(np.float32)[:, None]
    actual = BACKEND.linear_gelu(x, np.ones((1, 1), np.float32), np.zeros(1, np.float32))
    expected = x * (1 + special.erf(x.astype(float) / 2**0.5)) / 2
    np.testing.assert_allclose(actual, expected, atol=3e-6, rtol=1e-6)


def test_layer_norm_matches_definition():
    x, weight, bias = make_array(2, 5, 37) + 50, make_array(37, seed=1), make_array(37, seed=2)
    expected = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    actual = BACKEND.layer_norm(x, weight, bias, 1e-5)
    np.testing.assert_allclose(actual, expected * weight + bias, atol=1e-4)


@given(st.integers(1, 20), st.integers(1, 3), st.sampled_from([1, 8]))
def test_attention_matches_definition(token_count, head_count, gain):
    query, key, value = make_array(3, 4, token_count, 6 * head_count)
    query, bias = query * gain, make_array(head_count, token_count, token_count, seed=1)
    mask = np.float32(-100) * (make_array(2, token_count, token_count, seed=2) > 1)
    expected = np.empty_like(value)
    for sequence, head in np.ndindex(4, head_count):
        part = sequence, slice(None), slice(6 * head, 6 * head + 6)
        logits = query[part] @ key[part].T / 6**0.5 + bias[head].T + mask[sequence % 2].T
        expected[part] = special.softmax(logits.astype(float), axis=1) @ value[part]
    actual = BACKEND.attention(query, key, value, bias, mask)
    np.testing.assert_allclose(actual, expected, atol=5e-5)


def is_memory_mapped(array):
    return isinstance(array, np.memmap) or (array is not None and is_memory_mapped(array.base))


def test_map_safetensors_maps_float32_and_converts_float16(tmp_path):
    arrays = {"single": make_array(3, 4), "half": make_array(6).astype(np.float16)}
    save_file(arrays | {"indices": np.arange(3)}, tmp_path / "weights", {"format": "pt"})
    tensors = map_safetensors(tmp_path / "weights")
    assert tensors.keys() == arrays.keys()
    assert is_memory_mapped(tensors["single"])
    for name, array in arrays.items():
        np.testing.assert_array_equal(tensors[name], array.astype(np.float32), strict=True)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="BLAS is used instead")
def test_load_packed_weights_maps_one_file_and_repairs_it(tmp_path, monkeypatch):
    monkeypatch.setattr(weight_cache.platformdirs, "user_cache_path", lambda *_, **__: tmp_path)
    arrays = {"a.weight": make_array(96, 96), "b.weight": make_array(1024, 1024, seed=1)}
    skipped = {"word_embeddings.weight": make_array(96, 96), "odd.weight": make_array(99, 96)}
    for _ in range(2):
        packed = weight_cache.load_packed_weights(arrays | skipped, "revision")
        assert packed.keys() == arrays.keys()
        for name, array in arrays.items():
            assert is_memory_mapped(packed[name].panels)
            np.testing.assert_equal(tuple(packed[name]), tuple(pack_matrix(array)))
        del packed
        [path] = (tmp_path / "weights").iterdir()
        path.write_bytes(b"truncated")


def test_load_packed_weights_falls_back_without_a_cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(weight_cache.platformdirs, "user_cache_path", lambda *_, **__: tmp_path)
    (tmp_path / "weights").touch()
    assert weight_cache.load_packed_weights({"a.weight": make_array(1024, 1024)}, "r") == {}
