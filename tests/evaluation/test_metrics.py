import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.evaluation import overlap, ranking
from earmark.time_span import Span

RANKS = st.sets(st.integers(1, 60), min_size=1, max_size=10).map(lambda s: np.array(sorted(s)))
SPANS = st.builds(lambda a, n: Span(a / 10, (a + n) / 10), st.integers(0, 300), st.integers(1, 150))
SPAN_LISTS = st.lists(SPANS, min_size=1, max_size=5)


def test_ranking_metrics_match_known_values():
    ranks = np.array([1, 3, 5, 20])
    assert ranking.nmrr(ranks, 4, most_wanted=10) == pytest.approx(0.2714, abs=1e-4)
    assert ranking.window_recall(ranks, 4, most_wanted=10) == 0.75
    assert ranking.average_precision(ranks, 4) == pytest.approx((1 + 2 / 3 + 3 / 5 + 4 / 20) / 4)
    assert ranking.precision_by_rank(ranks, depth=4) == pytest.approx([1, 1 / 2, 2 / 3, 2 / 4])
    assert ranking.recall_by_rank(ranks, 4, depth=5) == pytest.approx([0.25, 0.25, 0.5, 0.5, 0.75])
    assert ranking.window(10, most_wanted=10) == 20


@given(st.integers(1, 10))
def test_ranking_metrics_are_extreme_for_perfect_and_empty_rankings(relevant_count):
    for ranks, quality in [(np.arange(1, relevant_count + 1), 1), (np.array([], int), 0)]:
        assert ranking.average_precision(ranks, relevant_count) == quality
        assert ranking.window_recall(ranks, relevant_count, most_wanted=10) == quality
        assert ranking.nmrr(ranks, relevant_count, most_wanted=10) == pytest.approx(1 - quality)


@given(RANKS, st.integers(0, 9))
def test_ranking_metrics_never_improve_with_an_inserted_irrelevant_item(ranks, index):
    shifted, relevant_count = ranks + (np.arange(len(ranks)) >= index % len(ranks)), len(ranks)
    assert ranking.average_precision(shifted, relevant_count) < ranking.average_precision(
        ranks, relevant_count
    )
    before, after = (ranking.nmrr(row, relevant_count, most_wanted=10) for row in (ranks, shifted))
    assert 0 <= before <= after <= 1


@given(RANKS)
def test_average_precision_is_the_area_under_precision_against_recall(ranks):
    gains = np.diff(ranking.recall_by_rank(ranks, 12, depth=60), prepend=0)
    area = gains @ ranking.precision_by_rank(ranks, depth=60)
    assert ranking.average_precision(ranks, 12) == pytest.approx(area)


def test_overlap_metrics_match_known_values():
    span, choruses = Span(20, 40), [Span(0, 32), Span(32, 42), Span(100, 130)]
    assert overlap.first_overlap(span, choruses) == 12 / 32
    assert overlap.overlap(span, choruses) == 8 / 10
    assert overlap.precision(span, choruses) == 12 / 20
    assert overlap.f_measure(span, choruses) == 2 * 8 / 30
    assert overlap.in_chorus(span, choruses) == 1
    assert overlap.start_error(span, choruses) == 12
    assert overlap.frame_f([span, Span(120, 140)], choruses) == 2 * 30 / (40 + 72)
    assert overlap.frame_f([], choruses) == 0


def make_frame_mask(spans):
    centres = np.arange(500) / 10 + 0.05
    return np.any([(span.start < centres) & (centres < span.end) for span in spans], axis=0)


@given(SPAN_LISTS, SPAN_LISTS)
def test_overlap_metrics_count_overlapping_spans_once(repeats, choruses):
    estimated, reference, span = (
        make_frame_mask(repeats),
        make_frame_mask(choruses),
        make_frame_mask(repeats[:1]),
    )
    expected = 2 * (estimated & reference).sum() / (estimated.sum() + reference.sum())
    assert overlap.frame_f(repeats, choruses) == pytest.approx(expected)
    assert overlap.in_chorus(repeats[0], choruses) == pytest.approx(reference[span].mean())


@given(SPANS, SPAN_LISTS)
def test_overlap_metrics_bound_each_other(span, choruses):
    precision, recall = overlap.precision(span, choruses), overlap.overlap(span, choruses)
    assert 0 <= overlap.first_overlap(span, choruses) <= recall <= 1
    assert overlap.f_measure(span, choruses) <= max(precision, recall) + 1e-9
    assert precision <= overlap.in_chorus(span, choruses) + 1e-9
    assert overlap.f_measure(span, [*choruses, span]) == 1
