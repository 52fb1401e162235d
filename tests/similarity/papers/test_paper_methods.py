import math
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from synthesis import RATE, make_chirp, make_noise, make_silence, make_tone

from earmark import Audio, AudioError, UsageError, compare, describe
from earmark.audio.preprocessing import load_mono_blocks
from earmark.similarity.assignment import count_ordered_matches, create_workspace, solve_assignment
from earmark.similarity.base import Query
from earmark.similarity.description import DescriptionBatch
from earmark.similarity.papers import gu2004, l2, moments, peng2006
from earmark.similarity.papers.base import HOP_LENGTH, iter_frame_features, make_clip_description
from earmark.similarity.papers.peng2006 import Peng2006
from earmark.similarity.papers.upper_bounds import compute_upper_bounds
from earmark.similarity.registry import get_search_method
from earmark.similarity.score_options import ScoreOptions

METHODS = ["peng2006", "l2", "kl", "gu2004"]
LOW_TONE, NOISE, HIGH_TONE = make_tone(220, 1.5), make_noise(1.5), make_tone(1700, 1.5)


def make_description(features):
    edges = np.arange(len(features) + 1.0)
    return make_clip_description(edges=edges, vector=features[0], features=features)


def make_audio(*signals):
    """Concatenate `signals` over a noise floor."""
    samples = np.concatenate(signals)
    return Audio(samples + make_noise(len(samples) / RATE, seed=9) / 50, RATE)


def compute_frames(audio):
    return np.concatenate(list(iter_frame_features(load_mono_blocks(audio, rate=RATE))))


def compute_naive_peng(x, y):
    """Evaluate equations 1 to 6 by enumerating every assignment."""
    p, q = len(x), len(y)
    w = [[math.exp(-math.dist(a, b) / 2) for b in y] for a in x]
    if p <= q:
        assignments = [set(enumerate(columns)) for columns in permutations(range(q), p)]
    else:
        assignments = [{(i, j) for j, i in enumerate(rows)} for rows in permutations(range(p), q)]
    m = max(assignments, key=lambda edges: sum(w[i][j] for i, j in edges))
    c = np.zeros((p + 1, q + 1))
    for i in range(1, p + 1):
        for j in range(1, q + 1):
            c[i, j] = c[i - 1, j - 1] + 1 if (i - 1, j - 1) in m else max(c[i, j - 1], c[i - 1, j])
    factors = sum(w[i][j] for i, j in m) / max(p, q), c[p, q] / p, 2 * len(m) / (p + q)
    return factors, m


@given(st.integers(1, 6), st.integers(1, 6), st.integers(0, 1000))
def test_peng2006_matches_the_published_equations(p, q, seed):
    x, y = np.split(np.random.default_rng(seed).normal(0, 0.5, (p + q, 13)), [p])
    factors, edges = compute_naive_peng(x, y)
    pair = make_description(x), make_description(y)
    result = Peng2006().compare_descriptions(*pair, ScoreOptions())
    assert tuple(result.factors.values()) == pytest.approx(factors, abs=1e-6)
    assert result.score == pytest.approx(np.dot(factors, [0.4, 0.3, 0.3]), abs=1e-6)
    assert {(match.a[0], match.b[0]) for match in result.matches} == edges
    weighted = Peng2006().compare_descriptions(*pair, ScoreOptions(order=0.1, interference=0.2))
    assert weighted.score == pytest.approx(np.dot(factors, [0.7, 0.1, 0.2]), abs=1e-6)


def assert_bounds_hold(weights):
    p, q, _ = weights.shape
    workspace = create_workspace(max(p, q))
    max_weights, max_ordered = compute_upper_bounds(weights)
    for n, graph in enumerate(np.ascontiguousarray(weights.transpose(2, 0, 1))):
        assert solve_assignment(graph, p, q, workspace) <= max_weights[n]
        assert count_ordered_matches(p, workspace) <= max_ordered[n]


@given(arrays(np.float32, array_shapes(min_dims=3, max_dims=3), elements=st.floats(0, 1, width=32)))
def test_compute_upper_bounds_holds_with_ties(weights):
    assert_bounds_hold(weights)


@pytest.mark.parametrize("shape", [(10, 10), (4, 9), (9, 4), (1, 5), (40, 37)])
@pytest.mark.parametrize("exponent", [1, 8, 60])
def test_compute_upper_bounds_holds_on_random_graphs(shape, exponent):
    assert_bounds_hold(np.random.default_rng(0).random((*shape, 300), np.float32) ** exponent)


def test_compute_upper_bounds_prunes_most_unordered_graphs():
    weights = np.random.default_rng(0).random((10, 10, 300), np.float32) ** 8
    assert (compute_upper_bounds(weights)[1] <= 7).mean() > 0.8


@pytest.mark.parametrize("segment_range", [(10, 11), (1, 15)])
@pytest.mark.parametrize("options", [ScoreOptions(), ScoreOptions(order=0, interference=0)])
def test_peng2006_pruning_keeps_the_exhaustive_top(segment_range, options):
    rng = np.random.default_rng(1)
    sizes = rng.integers(*segment_range, 2000)
    items = [make_description(rng.normal(0, 1, (size, 13))) for size in sizes]
    batch = DescriptionBatch.from_descriptions(items + items[:3])
    for example in items[:3]:
        pruned, exhaustive = (
            Peng2006().rank_candidates(
                Query([example], excluded=[(0, 0, 99)], top=top, score_options=options), batch
            )
            for top in (10, 9999)
        )
        assert pruned == exhaustive[:10]
        assert len(exhaustive) == 2002


def test_peng2006_segments_start_at_changes_and_hold_mean_frames():
    audio = make_audio(LOW_TONE, NOISE, HIGH_TONE)
    description, frames = describe(audio, method="peng2006"), compute_frames(audio)
    np.testing.assert_allclose(description.segments, [[0, 1.5], [1.5, 3], [3, 4.5]], atol=0.04)
    centres = np.arange(len(frames)) * HOP_LENGTH / RATE
    means = [frames[(a <= centres) & (centres < b)].mean(axis=0) for a, b in description.segments]
    np.testing.assert_allclose(description.features, means, atol=1e-4)


def test_peng2006_reversed_segments_lower_only_the_order_factor():
    a, b = make_audio(LOW_TONE, NOISE, HIGH_TONE), make_audio(HIGH_TONE, NOISE, LOW_TONE)
    factors = compare(a, b, method="peng2006").factors
    assert factors["acoustic"] > 0.85
    assert (factors["order"], factors["interference"]) == pytest.approx((1 / 3, 1))


def test_peng2006_refuses_audio_over_its_duration_limit(monkeypatch):
    monkeypatch.setattr(peng2006, "MAX_HOURS", 1 / 60)
    with pytest.raises(AudioError, match="1 minutes"):
        describe(Audio(np.tile(NOISE, 41), RATE), method="peng2006")


def compute_moments(audio):
    frames = compute_frames(audio).astype(float)
    return frames.mean(axis=0), np.cov(frames.T, bias=True) + moments.RIDGE * np.eye(13)


def compute_naive_l2(a, b):
    x, y = (np.r_[mean, np.sqrt(np.diag(cov))] / l2.FEATURE_SCALES for mean, cov in (a, b))
    return 1 / (1 + math.dist(x, y) / math.sqrt(26))


def compute_naive_kl(a, b):
    def compute_divergence(p, q):
        terms = zip(p[0], np.diag(p[1]), q[0], np.diag(q[1]), strict=True)
        return sum(math.log(t / s) + (s + (m - n) ** 2) / t - 1 for m, s, n, t in terms) / 2

    return 1 / (1 + (compute_divergence(a, b) + compute_divergence(b, a)) / 13)


def compute_naive_gu(a, b):
    (u, s, _), (v, t, _) = np.linalg.svd(a[1]), np.linalg.svd(b[1])
    top = range(gu2004.COMPONENT_COUNT)
    total = sum(s[i] * t[j] * (u[:, i] @ v[:, j]) ** 2 for i in top for j in top)
    return total / math.hypot(*s[top]) / math.hypot(*t[top])


@pytest.mark.parametrize(
    ("method", "compute_naive"),
    [("l2", compute_naive_l2), ("kl", compute_naive_kl), ("gu2004", compute_naive_gu)],
)
def test_moment_method_matches_its_formula(method, compute_naive):
    a = Audio(np.tile(np.r_[LOW_TONE, NOISE], 4), RATE)  # several batches of frames
    b = Audio(np.r_[make_chirp(), NOISE / 3, HIGH_TONE], RATE)
    expected = compute_naive(compute_moments(a), compute_moments(b))
    assert compare(a, b, method=method).score == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "signals",
    [[make_noise(0.002)], [*(LOW_TONE, make_silence(1)) * 2, NOISE, make_silence(1)]],
    ids=["2 ms", "equal segments"],
)
def test_compare_scores_identical_audio_as_one(method, signals):
    audio = Audio(np.concatenate(signals), RATE)
    assert compare(audio, audio, method=method).score == pytest.approx(1)


@pytest.mark.parametrize("method", METHODS)
def test_rank_candidates_averages_examples_and_penalizes_negatives(method):
    signals = make_chirp(), make_noise(decay=9), make_tone(decay=5)
    items = [describe(Audio(samples, RATE), method=method) for samples in signals]
    batch = DescriptionBatch.from_descriptions(items)

    def get_scores(*examples, negatives=()):
        matches = get_search_method(method).rank_candidates(Query(examples, negatives), batch)
        return np.array([match.score for match in sorted(matches)])

    first, second = get_scores(items[0]), get_scores(items[1])
    np.testing.assert_allclose(get_scores(items[0], items[1]), (first + second) / 2)
    ratios = get_scores(items[0], negatives=[items[1]]) / first
    assert ratios[1] < 0.5 < ratios[0]


@pytest.mark.parametrize("method", METHODS)
def test_compare_refuses_an_unsupported_focus(method):
    with pytest.raises(UsageError, match="no focus"):
        compare(make_audio(LOW_TONE), make_audio(HIGH_TONE), method=method, focus="pitch")
