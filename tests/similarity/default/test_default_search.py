from dataclasses import replace
from functools import cache
from itertools import combinations, pairwise, permutations

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from synthesis import make_chirp, make_noise, make_silence, make_time_axis, make_tone, write_audio

import earmark
from earmark.similarity.api import extract_description
from earmark.similarity.base import Query
from earmark.similarity.default import DefaultSearch, manifold_ranking
from earmark.similarity.default.frontend import SAMPLE_RATE as RATE
from earmark.similarity.default.manifold_ranking import build_knn_graph, diffuse_scores
from earmark.similarity.default.scoring import FACTORS
from earmark.similarity.description import INT8_SCALE, DescriptionBatch
from earmark.similarity.score_options import ASPECTS, ScoreOptions

METHOD = DefaultSearch()
CLASSES = ("bark", "bell", "hat", "sweep")
CLIPS_PER_CLASS = 20

make_batch = DescriptionBatch.from_descriptions


def make_reference(*signals, query=False):
    return extract_description(earmark.Audio(np.concatenate(signals), RATE), METHOD, query=query)


def make_example(*signals):
    return make_reference(*signals, query=True)


def compare_signals(a, b, **options):
    pair = make_example(*a), make_reference(*b)
    return METHOD.compare_descriptions(*pair, ScoreOptions(**options))


def make_bark(seed):
    rng = np.random.default_rng(seed)
    t = make_time_axis(rng.uniform(0.25, 0.35), RATE)
    phase = 2 * np.pi * np.cumsum(rng.uniform(400, 500) * (1.3 - t / t[-1] / 2)) / RATE
    voice = sum(np.sin(k * phase) / k for k in range(1, 9)) + rng.normal(0, 0.2, len(t))
    return (0.3 * voice * np.minimum(t * 50, 1) * np.exp(-9 * t)).astype(np.float32)


def make_sound(label, seed):
    scale = np.random.default_rng(seed).uniform(0.8, 1.25)
    return {
        "bark": lambda: make_bark(seed),
        "bell": lambda: make_tone(1200 * scale, scale, RATE, decay=5 / scale),
        "hat": lambda: np.diff(make_noise(0.2 * scale, RATE, seed=seed, decay=25 / scale)),
        "sweep": lambda: make_chirp(300 * scale, 3000 / scale, 0.6 * scale, RATE),
    }[label]()


@cache
def get_clip_batch(clips_per_class=CLIPS_PER_CLASS):
    seeds = range(100, 100 + clips_per_class)
    return make_batch([make_reference(make_sound(label, n)) for label in CLASSES for n in seeds])


def get_labels(matches):
    return [CLASSES[match.item_index // CLIPS_PER_CLASS] for match in matches]


def make_field_recording(seconds, events_by_second):
    samples = make_noise(seconds, RATE) / 20
    for second, event in events_by_second.items():
        samples[second * RATE :][: len(event)] += event
    return make_reference(samples)


def make_sequence(first_seed, labels, count=60):
    sounds = (make_sound(labels[n % len(labels)], first_seed + n) for n in range(count))
    return np.concatenate([np.r_[sound, make_silence(1, RATE)] for sound in sounds])


@pytest.mark.parametrize("label", CLASSES)
def test_rank_candidates_puts_the_query_class_first(label):
    query = Query([make_example(make_sound(label, 0))], top=80)
    matches = METHOD.rank_candidates(query, get_clip_batch())
    assert get_labels(matches[:20]) == [label] * 20
    assert matches[0].verdict in ("very close", "same recording")
    assert matches[-1].verdict == "distant"


def test_rank_candidates_scores_depend_on_the_pair_alone():
    example, options = make_example(make_bark(0)), ScoreOptions("pitch", order=0.2)
    batch = get_clip_batch()
    matches = METHOD.rank_candidates(Query([example], top=30, score_options=options), batch)
    assert len(matches) == 30
    for match in matches:
        pair = METHOD.compare_descriptions(example, batch.items[match.item_index], options)
        assert (match.score, match.aspects) == (pair.score, pair.aspects)
        assert {name: match.factors[name] for name in FACTORS} == pair.factors
        values = [*match.factors.values(), *match.aspects.values()]
        assert 0 <= min(values) <= max(values) <= 1


def test_rank_candidates_sorts_by_a_relevance_that_the_factors_explain():
    long_file = make_reference(make_sequence(300, CLASSES, 12))
    query = Query([make_example(make_bark(0))], [make_example(make_sound("sweep", 0))], top=81)
    matches = METHOD.rank_candidates(query, make_batch([*get_clip_batch().items, long_file]))
    assert len(matches) == 81
    assert all(a.relevance >= b.relevance for a, b in pairwise(matches))
    for match in matches:
        multipliers = [match.factors[name] for name in ("context", "length", "unlike")]
        assert match.relevance == pytest.approx(match.score * np.prod(multipliers))


def test_rank_candidates_puts_a_near_copy_in_a_long_file_above_a_cluster():
    beep, gap = make_tone(1000, 1, RATE), make_silence(9, RATE)
    cluster = [make_reference(make_tone(hz, 1, RATE)) for hz in np.linspace(640, 680, 12)]
    long_file = make_reference(gap, make_noise(rate=RATE), gap, beep, gap)
    batch = make_batch([long_file, *cluster, *get_clip_batch().items])
    first = METHOD.rank_candidates(Query([make_example(beep)]), batch)[0]
    assert (first.item_index, first.factors.get("context", 1)) == (0, 1)


def test_rank_candidates_does_not_favour_a_file_for_its_number_of_events():
    rng = np.random.default_rng(0)

    def make_random_sound():
        low, high, hz = np.exp(rng.uniform(5, 8, 3))
        signals = make_chirp(low, high, 0.3, RATE), make_tone(hz, 0.3, RATE, decay=9)
        return rng.random(2, np.float32) @ signals

    # Each long file holds 30 draws from the distribution of the clips, so its best is closer.
    clips = [make_reference(make_random_sound()) for _ in range(30)]
    gap = make_silence(0.4, RATE)
    sequences = [[np.r_[make_random_sound(), gap] for _ in range(30)] for _ in range(5)]
    batch = make_batch([*clips, *(make_reference(*signals) for signals in sequences)])
    counts = np.zeros(2)
    for _ in range(10):
        query = Query([make_example(make_random_sound())], top=35)
        matches = replace(METHOD, uses_context=False).rank_candidates(query, batch)
        by_score = sorted(matches, key=lambda match: -match.score)
        counts += [sum(m.item_index >= 30 for m in each[:5]) for each in (by_score, matches)]
    assert counts[1] < 0.8 * counts[0]


@pytest.mark.parametrize("name", ["copy.flac", "copy.mp3", "copy.opus"])
@pytest.mark.parametrize("seconds", [0.02, 0.3])
def test_rank_candidates_puts_a_quiet_padded_stereo_copy_first(tmp_path, name, seconds):
    def make_click(seed):
        return make_noise(seconds, RATE, seed=seed, decay=4 / seconds) * 3

    padded = np.concatenate([make_silence(0.317, RATE), make_click(0) / 4, make_silence(1, RATE)])
    copy = earmark.describe(write_audio(tmp_path / name, np.stack([padded, padded]), RATE))
    batch = make_batch([*(make_reference(make_click(seed)) for seed in range(1, 60)), copy])
    assert METHOD.rank_candidates(Query([make_example(make_click(0))]), batch)[0].item_index == 59


def test_rank_candidates_with_two_examples_finds_both_classes():
    examples = [make_example(make_sound(label, 0)) for label in ("bark", "hat")]
    labels = get_labels(METHOD.rank_candidates(Query(examples, top=30), get_clip_batch()))
    assert len(labels) == 30
    assert set(labels) <= {"bark", "hat"}


def test_rank_candidates_demotes_the_class_of_a_negative_example():
    query = Query([make_example(make_sound("bell", 0))], top=80)
    runner_up = get_labels(METHOD.rank_candidates(query, get_clip_batch()))[20]
    query = replace(query, negative_examples=[make_example(make_sound(runner_up, 0))])
    labels = get_labels(METHOD.rank_candidates(query, get_clip_batch()))
    assert labels[:20] == ["bell"] * 20
    assert runner_up not in labels[20:40]


def test_rank_candidates_locates_events_in_a_field_recording():
    barks = {second: make_bark(second) for second in (7, 59, 64, 130, 171)}
    others = {n: make_sound(label, n) for n, label in zip((20, 90, 150), CLASSES[1:], strict=True)}
    clips = [make_reference(make_sound(label, 0)) for label in CLASSES[1:]]
    batch = make_batch([make_field_recording(180, barks | others), *clips])
    query = Query([make_example(make_bark(0))], top=5, per_file=5)

    matches = METHOD.rank_candidates(query, batch)
    assert sorted(match.start for match in matches) == pytest.approx(list(barks), abs=0.1)
    [best] = METHOD.rank_candidates(replace(query, top=1, per_file=1), batch)
    assert best.more == 4
    matches = METHOD.rank_candidates(replace(query, top=3, excluded=[(0, 58, 66)]), batch)
    assert sorted(match.start for match in matches) == pytest.approx([7, 130, 171], abs=0.1)


def test_rank_candidates_returns_disjoint_ranges_of_one_file():
    query = Query([make_example(make_noise(2, RATE, seed=5))], top=50, per_file=50)
    batch = make_batch([make_field_recording(60, {30: make_bark(0)})])
    matches = METHOD.rank_candidates(query, batch)
    assert len(matches) >= 10
    assert all(a.end <= b.start or b.end <= a.start for a, b in combinations(matches, 2))


def test_rank_candidates_prefers_the_file_that_covers_a_long_query():
    sequences = (
        make_sequence(100, ["bark"]),
        make_sequence(200, CLASSES),
        make_sequence(300, ["hat"]),
    )
    batch = make_batch([make_reference(samples) for samples in sequences])
    # Three classes, since a stride of four events would sample only one of four.
    query = Query([make_example(make_sequence(0, CLASSES[:3]))])
    assert METHOD.rank_candidates(query, batch)[0].item_index == 1


@pytest.mark.slow
def test_compute_query_vectors_selects_the_top_of_the_exhaustive_ranking():
    batch, example = replace(get_clip_batch(80), is_prefiltered=True), make_example(make_bark(0))
    query_vectors = METHOD.compute_query_vectors(example)
    products = [
        sum(rows[0] @ query_vectors[name][0] for name, rows in vectors.items())
        for vectors in map(METHOD.compute_index_vectors, batch.items)
    ]
    nearest = np.sort(np.argsort(products)[-290:])
    candidates = make_batch([batch.items[n] for n in nearest], is_prefiltered=True)
    expected = [match.item_index for match in METHOD.rank_candidates(Query([example]), batch)]
    matches = METHOD.rank_candidates(Query([example]), candidates)
    assert [nearest[match.item_index] for match in matches] == expected


def test_compare_descriptions_scores_identical_audio_as_one():
    result = compare_signals([make_bark(0)], [make_bark(0)])
    assert result.score >= 0.99
    assert len(result.matches) > 1
    assert all(match.a == match.b and match.weight == 1 for match in result.matches)


def test_compare_descriptions_aligns_the_whole_of_an_excerpt():
    rng = np.random.default_rng(0)
    notes = [make_tone(hz, 0.25, RATE, decay=6) for hz in rng.uniform(200, 1500, 160)]
    samples = np.concatenate(notes) + make_noise(40, RATE) / 10
    matches = compare_signals([samples[10 * RATE : 30 * RATE]], [samples]).matches
    assert sum(match.a[1] - match.a[0] for match in matches) == pytest.approx(20, abs=0.1)
    assert [match.b[0] - match.a[0] for match in matches] == pytest.approx(
        [10] * len(matches), 0.01
    )


def test_compare_descriptions_detects_reordered_and_inserted_segments():
    query = [make_tone(262, rate=RATE), make_noise(rate=RATE)]
    tone, noise = make_tone(277, 0.45, RATE), make_noise(0.55, RATE, seed=1)
    ordered, swapped, inserted = (
        compare_signals(query, signals).factors
        for signals in (
            [tone, noise],
            [noise, tone],
            [tone, make_chirp(2000, 6000, 0.8, RATE), noise],
        )
    )
    assert swapped["order"] < ordered["order"] - 0.2
    assert inserted["interference"] < min(ordered["interference"], swapped["interference"]) - 0.1


def test_compare_descriptions_score_is_the_weighted_sum_of_its_factors():
    result = compare_signals([make_bark(0)], [make_sound("sweep", 0)], order=0.5, interference=0.2)
    assert result.score == pytest.approx(np.dot(list(result.factors.values()), (0.3, 0.5, 0.2)))


def make_note(timbre, pitch, envelope, texture, detuning):
    t, hz = make_time_axis(1.5, RATE), (196, 523)[pitch] * detuning
    k = np.arange(1, 7000 // hz, dtype=float)
    samples = (1 / k**3, 1 / k**0.5 / 3)[timbre] @ np.sin(2 * np.pi * hz * k[:, None] * t)
    samples *= (np.exp(-5 * t), np.minimum(1, 40 * np.minimum(t, 1.5 - t)))[envelope]
    return (0.1 * samples * (1 + 0.8 * texture * np.sin(2 * np.pi * 14 * t))).astype(np.float32)


@cache
def make_changed_note(aspect):
    changes = {name: int(name == aspect) for name in ASPECTS}
    return make_note(**changes, detuning=1.03 if aspect else 1)


@pytest.mark.parametrize(("focus", "other"), list(permutations(ASPECTS, 2)))
def test_compare_descriptions_with_a_focus_prefers_that_aspect_unchanged(focus, other):
    unchanged, changed = (
        compare_signals([make_changed_note(None)], [make_changed_note(aspect)], focus=focus)
        for aspect in (other, focus)
    )
    assert unchanged.score > changed.score
    assert unchanged.aspects[focus] > changed.aspects[focus]


def test_match_segments_matches_scipy():
    a = make_example(make_bark(0), make_sound("hat", 0))
    b = make_reference(make_sound("hat", 1)[:900])
    result = METHOD.scoring.compute_factors(a, make_batch([b]), None).assignments
    differences = a.features[:, None].astype(float) - b.features
    cosines = 1 - (differences**2).sum(axis=2) / (2 * INT8_SCALE**2)
    a_positions, b_positions = ((np.arange(n) + 0.5) / n for n in cosines.shape)
    rows, columns = linear_sum_assignment(0.4 * abs(a_positions[:, None] - b_positions) - cosines)
    assert len(b.features) < len(a.features)
    assert result.assignment[0, rows].tolist() == columns.tolist()
    assert result.cosines[0] == pytest.approx(cosines[rows, columns].mean(), abs=1e-5)


def make_graph(vectors):
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    return build_knn_graph(len(vectors), lambda rows: vectors[rows] @ vectors.T)


def test_diffuse_scores_follows_a_chain_past_a_nearer_cluster():
    angles = np.r_[np.linspace(0, 0.6, 40), np.linspace(-0.3, -0.25, 24)]
    graph = make_graph(np.column_stack([np.cos(angles), np.sin(angles)]))
    context = diffuse_scores(graph, np.cos(angles - 0.05))
    assert context[30] > context[40:].max()


def test_diffuse_scores_matches_matrix_powers():
    rng = np.random.default_rng(0)
    graph, scores = make_graph(rng.standard_normal((300, 8))), rng.random(300)
    matrix = np.zeros((300, 300))
    np.put_along_axis(matrix, graph.neighbours, graph.weights, axis=1)
    adjusted = scores - manifold_ranking._SEED_DENSITY_WEIGHT * graph.densities
    seeds = np.maximum(adjusted - np.sort(adjusted)[-manifold_ranking._SEED_COUNT], 0)
    mass = sum(np.linalg.matrix_power(matrix + matrix.T, n) @ seeds for n in range(16))
    assert not matrix.diagonal().any()
    expected = (mass / mass.max()) ** manifold_ranking._EXPONENT
    assert diffuse_scores(graph, scores) == pytest.approx(expected, abs=1e-5)
