import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.similarity.papers import bic
from earmark.similarity.papers.bic import find_change_points


def compute_naive_gain(window, i):
    n, d = window.shape

    def compute_cost(frames):
        covariance = np.atleast_2d(np.cov(frames.T, bias=True)) + bic.RIDGE * np.eye(d)
        return len(frames) / 2 * np.linalg.slogdet(covariance)[1]

    likelihood = compute_cost(window) - compute_cost(window[:i]) - compute_cost(window[i:])
    return likelihood - bic.PENALTY / 2 * (d + d * (d + 1) / 2) * np.log(n)


def find_naive_change_points(features):
    """Return the gain of each change point, recomputing the covariances for every split."""
    features, min_length, gains = features.astype(float), bic.MIN_SEGMENT, {}
    start, end, is_refining = 0, 2 * min_length, False
    while len(window := features[start:end]) >= 2 * min_length:
        step = 1 if is_refining else bic.COARSE_STEP
        splits = range(min_length, len(window) - min_length + 1, step)
        gain, split = max((compute_naive_gain(window, i), i) for i in splits)
        if gain > 0 and is_refining:
            start += split
            gains[start] = gain
            end, is_refining = start + 2 * min_length, False
        elif gain <= 0 and end >= len(features):
            break
        else:
            end, is_refining = min(end + bic.WINDOW_GROWTH, len(features)), gain > 0
            start = start if is_refining else max(start, end - bic.MAX_WINDOW)
    return gains


def make_gaussian_segments(lengths, d=13, seed=0, mean_std=4.0):
    rng = np.random.default_rng(seed)
    segments = [
        rng.normal(rng.normal(0, mean_std, d), rng.uniform(0.3, 1), (n, d)) for n in lengths
    ]
    return np.concatenate(segments).astype(np.float32)


@given(
    st.lists(st.integers(1, 90), min_size=1, max_size=4),
    st.sampled_from([1, 3, 13]),
    st.integers(0, 1000),
    st.sampled_from([0.5, 4.0]),
)
def test_find_change_points_matches_naive(lengths, d, seed, mean_std):
    features = make_gaussian_segments(lengths, d, seed, mean_std)
    expected = list(find_naive_change_points(features))
    assert find_change_points(features, max_count=99).tolist() == expected


def test_find_change_points_is_exact_after_the_window_slides():
    features = make_gaussian_segments([bic.MAX_WINDOW + 150, 100], d=4)
    expected = list(find_naive_change_points(features))
    assert find_change_points(features, max_count=99).tolist() == expected == [406]


def test_find_change_points_locates_large_changes():
    features = make_gaussian_segments([80, 120, 100], mean_std=8)
    assert find_change_points(features, max_count=99).tolist() == [80, 200]


def test_find_change_points_keeps_the_highest_gains():
    features = make_gaussian_segments([60] * 8, d=4)
    gains = find_naive_change_points(features)
    assert len(gains) > 3
    expected = sorted(sorted(gains, key=gains.get)[-3:])
    assert find_change_points(features, max_count=3).tolist() == expected


@pytest.mark.parametrize("frame_count", [1, 31, 1000])
def test_find_change_points_finds_none_in_silence(frame_count):
    assert len(find_change_points(np.full((frame_count, 13), -10, np.float32), max_count=99)) == 0
