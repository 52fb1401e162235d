from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from synthesis import RATE, make_noise, make_silence, make_tone

from earmark import AudioError, UsageError
from earmark.structure.base import LengthRange
from earmark.structure.papers import base, logan2000, xu2002
from earmark.structure.papers.base import PaperFeatures
from earmark.structure.papers.kim2007 import MEASURES, Kim2007, rank_windows
from earmark.structure.papers.lag_search import MIN_DISTANCE
from earmark.structure.papers.vector_quantization import quantize_vectors, whiten_vectors
from earmark.structure.registry import get_summary_method
from earmark.time_span import Span

METHODS = ["kim2007", "logan2000", "xu2002"]


def compute_reference_similarities(features, measure, levels):
    """Equations 4 to 6, summed over the levels, for every pair of frames."""
    inverse = np.linalg.inv(np.cov(features.T, bias=True))
    inverse_distances = 1 / np.maximum(
        cdist(features, features, "mahalanobis", VI=inverse), MIN_DISTANCE
    )
    codebooks = [
        quantize_vectors(features, size) for size in ([1] if measure == "mahalanobis" else levels)
    ]
    alpha = max(1 / mse for _, mse in codebooks)
    agreement = sum((1 / mse + alpha) * (codes[:, None] == codes) for codes, mse in codebooks)
    return agreement if measure == "csm" else agreement * inverse_distances


def compute_reference_scores(similarities, min_frames, max_frames):
    """Equations 3 and 9, by (i, S, j - i)."""
    n = len(similarities)
    return {
        (i, size, j - i): sum(similarities[i + s, j + s] for s in range(size))
        for size in range(min_frames, max_frames + 1)
        for i in range(n)
        for j in range(i + size + 1, n - size + 1)
    }


@pytest.mark.parametrize("measure", MEASURES)
@given(st.integers(20, 40), st.integers(1, 9), st.sampled_from([0, 3, 15]), st.integers(0, 999))
def test_find_best_repeats_matches_paper_equations(measure, frames, min_frames, extra, seed):
    features, levels = np.random.default_rng(seed).normal(size=(frames, 4)), (3, 6)
    expected = compute_reference_scores(
        compute_reference_similarities(features, measure, levels), min_frames, min_frames + extra
    )
    by_start = {}
    for (i, _, _), score in expected.items():
        by_start[i] = max(score, by_start.get(i, 0))
    similarity = Kim2007(measure, levels).build_similarity(features)
    scores, _ = similarity.find_best_repeats(min_frames, min_frames + extra)
    assert dict(enumerate(scores)) == pytest.approx(by_start, rel=1e-4)

    first, size, lag = next(rank_windows(similarity, min_frames, min_frames + extra))
    best = expected[first, size, lag]
    assert best == pytest.approx(max(expected.values()), rel=1e-4)
    assert all(expected.get((i, size - 1, lag), -1) < best for i in (first, first + 1))


def test_quantize_vectors_recovers_separated_clusters_and_error():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=400)
    points = 50 * np.eye(4)[labels] + rng.normal(size=(400, 4))
    codes, error = quantize_vectors(points, 4)
    assert len(set(zip(codes, labels, strict=True))) == len(set(codes)) == 4
    centroids = np.array([points[codes == code].mean(axis=0) for code in range(4)])
    assert error == pytest.approx(np.square(points - centroids[codes]).sum(axis=1).mean())


def test_quantize_vectors_accepts_more_codewords_than_distinct_points():
    codes, error = quantize_vectors(np.tile(np.eye(3), (5, 1)), 64)
    assert (len(set(codes)), error) == (3, pytest.approx(0))


def make_melody(seconds, seed):
    pitches = 220 * 2 ** np.random.default_rng(seed).uniform(0, 3, 2 * seconds)
    return np.concatenate([make_tone(hz, 0.5, decay=2) for hz in pitches])


def concatenate_with_noise(*parts):
    samples = np.concatenate(parts)
    return samples + (samples != 0) * make_noise(len(samples) / RATE) / 20


CHORUS = make_melody(8, 0)
SONG = concatenate_with_noise(
    make_melody(7, 1), CHORUS, make_melody(11, 2), CHORUS, make_melody(5, 3)
)


def flatten_spans(*spans):
    return [time for span in spans for time in (span.start, span.end)]


@pytest.mark.parametrize("measure", MEASURES)
def test_kim2007_selects_repeated_segment(measure):
    result = Kim2007(measure).summarize([SONG], length=LengthRange(8, 8))
    assert flatten_spans(result.preview) == pytest.approx([7, 15], abs=0.35)
    assert flatten_spans(*result.repeats) == pytest.approx([7, 15, 26, 34], abs=0.35)
    assert result.confidence > 0.7


def test_kim2007_reports_file_times_after_dropping_silence():
    song = concatenate_with_noise(
        make_silence(13),
        make_melody(7, 1),
        CHORUS,
        make_melody(5, 2),
        make_silence(20),
        make_melody(3, 3),
        CHORUS,
    )
    result = Kim2007().summarize([song], length=LengthRange(8, 8))
    assert flatten_spans(*result.repeats) == pytest.approx([20, 28, 56, 64], abs=0.35)


def test_kim2007_is_invariant_to_gain_and_block_size():
    reference, quiet = (
        Kim2007().summarize(blocks, length=LengthRange(8, 8)).preview
        for blocks in ([SONG], np.array_split(SONG / 32, 97))
    )
    assert reference == quiet


@pytest.mark.parametrize("name", METHODS)
def test_summarize_has_low_confidence_on_noise(name):
    assert (
        get_summary_method(name).summarize([make_noise(40)], length=LengthRange(8, 8)).confidence
        < 0.3
    )


def compute_reference_clusters(features):
    def compute_divergence(a, b):
        (m, s), (n, t) = ((x.mean(axis=0), x.var(axis=0) + logan2000.RIDGE) for x in (a, b))
        return np.mean(s / t + t / s + (m - n) ** 2 * (1 / s + 1 / t) - 2) / 2

    clusters = {n // 10: features[n : n + 10] for n in range(0, len(features), 10)}
    assignments = list(clusters)
    while len(clusters) > 1:
        pairs = combinations(sorted(clusters), 2)
        distance, a, b = min((compute_divergence(clusters[a], clusters[b]), a, b) for a, b in pairs)
        if distance > logan2000.MAX_DIVERGENCE:
            break
        clusters[a] = np.vstack([clusters[a], clusters.pop(b)])
        assignments = [a if cluster == b else cluster for cluster in assignments]
    return assignments


@given(st.integers(1, 150), st.integers(0, 999))
def test_cluster_seconds_matches_reference(frames, seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(rng.normal(0, 1, (15, 3)).repeat(10, axis=0))[:frames]
    assert logan2000.cluster_seconds(features).tolist() == compute_reference_clusters(features)


def test_logan2000_selects_longest_run_of_largest_cluster():
    song = concatenate_with_noise(
        make_tone(300, 6),
        make_tone(2000, 12),
        make_tone(300, 9),
        make_tone(900, 4),
        make_tone(300, 3),
    )
    result = logan2000.Logan2000().summarize([song], length=LengthRange(4, 30))
    assert flatten_spans(result.preview) == pytest.approx([18, 27], abs=1.01)
    assert len(result.repeats) == 2


def test_xu2002_selects_window_with_most_frames_of_largest_cluster():
    features = PaperFeatures.extract([SONG], xu2002.compute_frame_features).features
    codes = quantize_vectors(whiten_vectors(features), xu2002.CLUSTERS)[0].tolist()
    largest = max(sorted(set(codes)), key=codes.count)
    best = max(range(len(codes) - 79), key=lambda i: codes[i : i + 80].count(largest))
    result = xu2002.Xu2002().summarize([SONG], length=LengthRange(8, 8))
    assert result.repeats[0].start == pytest.approx(best / 10)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("seconds", [0.01, 0.25, 4.9, 5.0, 5.3, 10.1, 39])
@pytest.mark.parametrize("length", [LengthRange(5, 5), LengthRange(5.25, 9), None])
def test_summarize_returns_disjoint_previews_of_requested_length(name, seconds, length):
    song = SONG[: round(seconds * RATE)]
    duration, allowed = len(song) / RATE, length or base.AUTO_LENGTH
    result = get_summary_method(name).summarize([song], length=length, top=3)
    previews = [result.preview, *result.alternatives]
    for preview in previews:
        assert (
            min(allowed.min_seconds, duration) - 1e-5
            < preview.end - preview.start
            < allowed.max_seconds + 1e-5
        )
    assert all(0 <= span.start <= span.end <= duration for span in [*previews, *result.repeats])
    assert all(a.end <= b.start or b.end <= a.start for a, b in combinations(previews, 2))
    assert 0 <= result.confidence <= 1
    assert len(previews) > 1 or seconds < 39 or length != LengthRange(5, 5)


@pytest.mark.parametrize("name", METHODS)
def test_summarize_handles_click_and_stationary_tone(name):
    click = np.concatenate([make_silence(12), make_noise(0.001), make_silence(12)])
    preview = get_summary_method(name).summarize([click], length=LengthRange(5, 5)).preview
    assert preview.start <= 12 < preview.end
    stationary = np.tile(make_tone(440, 0.1), 50)
    assert get_summary_method(name).summarize(
        [stationary], length=LengthRange(5, 5)
    ).preview == Span(0, 5)


@pytest.mark.parametrize("name", METHODS)
def test_summarize_rejects_audio_over_max_hours(name, monkeypatch):
    monkeypatch.setattr(base, "MAX_HOURS", 1 / 30)
    with pytest.raises(AudioError, match="limit of 2 minutes"):
        get_summary_method(name).summarize((SONG for _ in range(10**9)), length=None)


@pytest.mark.parametrize(
    "options", [{"measure": "l2"}, *({"levels": n} for n in ([], [1], [8, 5000], [8.5], [8] * 11))]
)
def test_kim2007_rejects_invalid_options(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        get_summary_method("kim2007", **options)
