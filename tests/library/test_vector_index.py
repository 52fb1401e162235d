import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from earmark.library.retrieval.vector_index import (
    IndexSnapshot,
    compute_binary_codes,
    find_nearest_fused,
)
from earmark.library.storage.vectors import quantize_vectors


def make_unit_rows(rng, row_count, width):
    vectors = rng.normal(size=(row_count, 12)) @ np.random.default_rng(0).normal(size=(12, width))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def make_snapshot(content_ids, vectors):
    quantized = quantize_vectors(vectors)
    return IndexSnapshot(content_ids, quantized, compute_binary_codes(quantized))


@given(st.integers(0, 99), st.sampled_from([24, 128, 200]), st.integers(1, 40))
def test_find_nearest_equals_an_exhaustive_ranking_of_few_rows(seed, width, count):
    rng = np.random.default_rng(seed)
    content_ids, is_allowed = rng.integers(0, 60, 300), rng.random(60) < 0.7
    snapshot = make_snapshot(content_ids, make_unit_rows(rng, 300, width))
    [query] = make_unit_rows(rng, 1, width)
    order = np.argsort(-(snapshot.vectors @ np.rint(query * 4096)), kind="stable")
    expected = list(dict.fromkeys(each for each in content_ids[order] if is_allowed[each]))
    mask = snapshot.build_exclusion_mask(is_allowed)
    assert snapshot.find_nearest(query, mask, count).tolist() == expected[:count]


def test_find_nearest_recalls_the_neighbours_among_many_rows():
    rng = np.random.default_rng(1)
    snapshot = make_snapshot(np.arange(200_000), make_unit_rows(rng, 200_000, 128))
    mask = snapshot.build_exclusion_mask(np.ones(200_000, bool))
    for query in make_unit_rows(rng, 3, 128):
        expected = np.argsort(-(snapshot.vectors @ query))[:50]
        assert set(expected) <= set(snapshot.find_nearest(query, mask, 100))


def test_find_nearest_returns_other_contents_beside_a_long_file():
    vectors = make_unit_rows(np.random.default_rng(2), 30_020, 128)
    vectors[:30_000] = vectors[0]
    snapshot = make_snapshot(np.r_[np.zeros(30_000, int), 1:21], vectors)
    mask = snapshot.build_exclusion_mask(np.ones(21, bool))
    assert len(snapshot.find_nearest(vectors[0], mask, 30)) == 21


def test_find_nearest_fused_equals_a_naive_ranking_with_missing_and_long_contents():
    rng, weights = np.random.default_rng(0), (0.7, 0.3)
    is_allowed = np.r_[rng.random(300) < 0.8, False]
    lookups, products = [], np.full((2, 300), np.nan)
    for index, min_row_count in enumerate((1, 0)):
        content_ids = np.repeat(np.arange(300), rng.integers(min_row_count, 4, 300))
        vectors = rng.integers(-20, 20, (len(content_ids), 128), np.int8)
        query = rng.standard_normal(128)
        query *= weights[index] / np.linalg.norm(query)
        snapshot = IndexSnapshot(content_ids, vectors, compute_binary_codes(vectors))
        lookups.append((snapshot.apply_mask(is_allowed), query))
        for content_id in np.unique(content_ids):
            rows = vectors[content_ids == content_id]
            products[index, content_id] = (rows @ query).max() * (1 - 0.02 * np.log(len(rows)))
    scores = np.nansum(products, axis=0) / (weights @ ~np.isnan(products))
    expected = [each for each in np.argsort(-scores) if is_allowed[each]][:20]
    assert set(find_nearest_fused(lookups, 20).tolist()) == set(expected)
