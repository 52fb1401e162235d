from itertools import pairwise

import mir_eval
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import earmark
from earmark.evaluation.labels import read_sections
from earmark.evaluation.segmentation import compute_boundary_f, compute_frame_accuracy
from earmark.structure.base import Section


def make_sections(rng):
    edges = [0, *np.sort(rng.uniform(1, 59, rng.integers(1, 12))).round(3), 60]
    labels = ["verse", "chorus", "bridge"]
    return [Section(start, end, str(rng.choice(labels))) for start, end in pairwise(edges)]


def get_intervals(sections):
    return np.array([(section.start, section.end) for section in sections])


@given(st.integers(0, 999), st.sampled_from([0.5, 3]))
def test_compute_boundary_f_matches_mir_eval(seed, tolerance):
    rng = np.random.default_rng(seed)
    estimate, reference = make_sections(rng), make_sections(rng)
    *_, expected = mir_eval.segment.detection(
        get_intervals(reference), get_intervals(estimate), window=tolerance, trim=True
    )
    assert compute_boundary_f(estimate, reference, tolerance=tolerance) == pytest.approx(expected)


@given(st.integers(0, 999))
def test_compute_frame_accuracy_matches_mir_eval_frames(seed):
    rng = np.random.default_rng(seed)
    songs = make_sections(rng), make_sections(rng)
    estimate, reference = (
        mir_eval.util.intervals_to_samples(get_intervals(song), [s.label for s in song])[1]
        for song in songs
    )
    expected = np.mean(np.array(estimate) == np.array(reference))
    assert compute_frame_accuracy(*songs) == pytest.approx(expected, abs=0.002)


def test_read_sections_normalizes_labels_and_skips_markers(tmp_path):
    rows = ["0;5;Verse 2", "5;5;key change", "5;9;Pre Chorus", "9;12;SOLO", "12;14;applause"]
    (tmp_path / "a.csv").write_text("\n".join(["Path;Start;End;Label", *(f"a;{r}" for r in rows)]))
    (sections,) = read_sections(tmp_path / "a.csv").values()
    assert [s.label for s in sections] == ["verse", "pre-chorus", "instrumental", "applause"]


def test_evaluate_sections_ignores_frames_with_unknown_reference_label():
    reference = [(0, 10, "verse"), (10, 20, "chorus"), (20, 40, "applause")]
    estimate = [(0, 12, "verse"), (12, 40, "chorus")]
    result = earmark.evaluate("sections", sections=[reference], estimates=[estimate])["own"]
    expected = {"frame_accuracy": 0.9, "boundary_f_3s": 2 / 3, "boundary_f_500ms": 0}
    assert result.metrics == pytest.approx(expected)


@pytest.mark.parametrize("sections", [[], [(0, 5)], [(5, 1, "verse")], [(0, 9, "a"), (1, 2, "b")]])
def test_evaluate_sections_rejects_invalid_reference(sections):
    with pytest.raises(earmark.UsageError):
        earmark.evaluate("sections", sections=[sections], estimates=[[]])
