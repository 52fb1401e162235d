import numpy as np
import pytest
from synthesis import RATE, make_chirp, make_noise, make_tone, write_audio

import earmark
from earmark import Audio, EarmarkError, UsageError, evaluate
from earmark.evaluation import plot_curves
from earmark.evaluation.labels import read_choruses, read_labels
from earmark.fileio.csv_reader import CsvError

SIGNALS = {
    "tone": lambda n: make_tone(300 * 1.5**n, 0.3 + n / 10, decay=4 * n),
    "noise": lambda n: make_noise(0.3 + n / 10, seed=n, decay=9 * n),
    "chirp": lambda n: make_chirp(300 + 400 * n, 3000 - 700 * n, 0.3 + n / 10),
}


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    directory, lines = tmp_path_factory.mktemp("clips"), ["path,label,group"]
    for label, make_signal in SIGNALS.items():
        for n in range(4):
            write_audio(directory / f"{label}{n}.wav", make_signal(n))
            lines.append(f"{label}{n}.wav,{label},{min(n, 2)}")
    (directory / "labels.csv").write_text("\n".join(lines))
    return directory / "labels.csv"


@pytest.fixture(scope="module")
def choruses(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("songs"), np.random.default_rng(0)
    notes = [make_tone(hz, 0.5, decay=2) for hz in 220 * 2 ** rng.uniform(0, 3, 50)]
    write_audio(directory / "song.wav", np.concatenate(notes[:40] + notes[10:26] + notes[40:]))
    (directory / "choruses.csv").write_text("Path;Start;End\nsong.wav;5,0;13\nsong.wav;0:20;0:28\n")
    return directory / "choruses.csv"


def test_evaluate_search_drops_the_query_group_from_user_scores():
    scores = [
        [np.nan, 9, 8, 7, 0],
        [0, 0, 1, 2, 0],
        [0, 0, 0, 0, 0],
        [5, 4, 3, 0, 6],
        [0, 0, 0, 0, 0],
    ]
    result = evaluate("search", labels="aabac", groups=[1, 1, 2, 3, None], scores=scores)["own"]
    assert result.queries == (0, 1, 3)
    assert result.per_query["p_at_1"].tolist() == [0, 1, 0]
    assert result.per_query["map"] == pytest.approx([1 / 2, 1, (1 / 2 + 2 / 3) / 2])
    assert result.metrics["map"] == pytest.approx(result.per_query["map"].mean())
    assert result.curves["recall"].y == pytest.approx([1 / 3, 5 / 6, 1, 1])


def test_evaluate_search_intervals_match_the_normal_approximation():
    rng = np.random.default_rng(0)
    result = evaluate("search", labels=rng.integers(2, size=400), scores=rng.random((400, 400)))
    mean = result["own"].metrics["p_at_1"]
    margin = 1.96 * np.sqrt(mean * (1 - mean) / 400)
    expected = mean - margin, mean + margin
    assert result["own"].intervals["p_at_1"] == pytest.approx(expected, abs=0.008)


def test_evaluate_search_ranks_irrelevant_clips_first_in_ties():
    labels = np.repeat([0, 1], 3)
    scores = {"flat": np.zeros((6, 6)), "right": labels[:, None] == labels}
    results = evaluate("search", labels=labels, scores=scores)
    assert results["flat"].metrics["p_at_1"] == 0
    assert results["right"].metrics == {"p_at_1": 1, "map": 1, "ar": 1, "anmrr": 0}


@pytest.mark.parametrize("method", ["default", "peng2006"])
@pytest.mark.slow
def test_evaluate_search_matches_library_search(labels, method, earmark_cli):
    paths, _, _ = read_labels(labels)
    options = ["--in", labels.parent, "--top", len(paths), "--method", method, "--jobs", 1]
    order = np.full((len(paths), len(paths)), -np.inf)
    for row, record in enumerate(earmark_cli("search", *paths, *options, "--json").records):
        for rank, hit in enumerate(record["hits"]):
            order[row, list(map(str, paths)).index(hit["path"])] = -rank
    results = evaluate("search", labels, method=method, scores=order, jobs=1)
    assert results[method].queries == tuple(paths)
    assert results[method].per_query["map"].tolist() == results["own"].per_query["map"].tolist()


def test_evaluate_search_accepts_arrays_and_scores_a_failure_as_zero():
    samples = [make_tone(300), make_tone(310), make_noise(), make_noise(seed=1), np.zeros(999)]
    sounds, steps = [Audio(signal, RATE) for signal in samples], []
    result = evaluate(
        "search", sounds, labels="aabbb", method="kl", jobs=1, progress=lambda *s: steps.append(s)
    )["kl"]
    assert result.per_query["map"].tolist() == [1, 1, 0.5, 0.5, 0]
    assert list(result.failures) == [4]
    assert steps == [(n, 10) for n in range(1, 11)]


def test_evaluate_summary_scores_methods_and_user_results_equally(choruses):
    summary = earmark.summarize(choruses.parent / "song.wav", method="kim2007", length=8)
    user_results = {"same": [summary], "half": [(9, 17)], "none": [None]}
    results = evaluate("summary", choruses, method="kim2007", length=8, summaries=user_results)
    assert results["kim2007"].metrics == results["same"].metrics
    assert results["same"].metrics["frame_f"] > 0.95
    half = results["half"].metrics
    assert (half["f"], half["frame_f"], half["start_within_2s"]) == (0.5, 1 / 3, 0)
    assert results["half"].curves["starting_within"].y[[39, 40]].tolist() == [0, 1]
    assert not any(results["none"].metrics.values())
    assert [len(axes.lines) for axes in plot_curves(results).axes] == [4, 4]


def test_evaluate_summary_reports_a_chorus_after_the_end_as_a_failure():
    songs, references = [Audio(make_noise(9), RATE)], [[(1, 3), (4980, 6300)]]
    result = evaluate("summary", songs, choruses=references, method="xu2002")["xu2002"]
    assert result.failures == {0: "a chorus is marked at 4980 s, but the song lasts 9.0 s"}


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("labels.csv", {}, "give the task first"),
        ("search", {}, "give a CSV file"),
        ("search", {"labels": "aa"}, "a method needs audio"),
        ("search", {"labels": "aa", "data": ["a.wav"]}, "1 sounds, but annotations for 2"),
        ("search", {"labels": "aa", "data": np.ones((2, 9))}, r"earmark\.Audio"),
        ("search", {"labels": "aa", "groups": "g"}, "2 labels, but 1 groups"),
        ("search", {"labels": "aa", "groups": "gg"}, "no query has a relevant clip"),
        ("search", {"labels": "aa", "scores": np.eye(3)}, r"shape \(2, 2\)"),
        ("search", {"labels": "aa", "scores": np.full((2, 2), np.nan)}, "row 0, column 1"),
        ("search", {"data": "labels.csv", "labels": "aa"}, "not both"),
        ("summary", {"choruses": [[]]}, "one or more for each song"),
        ("summary", {"choruses": [[(5, 2)]]}, "start < end"),
        ("summary", {"choruses": [[(1, 2)]], "summaries": []}, "1 songs, but 0 summaries"),
        ("summary", {"method": "xu2002", "measure": "csm"}, "only method=kim2007"),
    ],
)
def test_evaluate_refuses_inconsistent_inputs(task, options, message):
    with pytest.raises(UsageError, match=message):
        evaluate(task, **options)


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (read_labels, "path,label\na,x\n./a,y\n", "line 3: duplicate path, also on line 2"),
        (
            read_labels,
            "path,label\na,Dog\nb,dog\n",
            "line 3: label='dog' differs from 'Dog' on line 2",
        ),
        (read_labels, "path,label,group\na,x,G\nb,x,\nc,x,g\n", "line 4: group='g'"),
        (
            read_choruses,
            "path,start,end\na,60,20\n",
            "line 2: invalid time range: start=60, end=20",
        ),
    ],
)
def test_label_readers_refuse_contradictory_rows(tmp_path, reader, content, message):
    (tmp_path / "table.csv").write_text(content)
    with pytest.raises(CsvError, match=message):
        reader(tmp_path / "table.csv")


def test_read_labels_normalizes_unicode_and_whitespace(tmp_path):
    content = "path,label\na,caf\u00e9 door\nb,cafe\u0301\u00a0 door\n"
    (tmp_path / "table.csv").write_text(content, encoding="utf-8")
    assert read_labels(tmp_path / "table.csv")[1:] == (["café door"] * 2, [None] * 2)


def test_evaluate_raises_if_every_input_fails(tmp_path):
    with pytest.raises(EarmarkError, match=r"no input could be used; .*absent\.wav"):
        evaluate("summary", [tmp_path / "absent.wav"], choruses=[[(1, 2)]], method="kim2007")


@pytest.mark.slow
def test_evaluate_command_prints_one_table_and_plots_it(labels, earmark_cli, tmp_path):
    plot = tmp_path / "curves.png"
    run = earmark_cli(
        "evaluate", "search", labels, "--method", "kl,l2", "--plot", plot, "--jobs", 1
    )
    rows = [line.split() for line in run.stdout.splitlines()]
    assert (run.returncode, rows[1]) == (0, ["method", "P@1", "mAP", "AR", "ANMRR"])
    expected = evaluate("search", labels, method="l2", jobs=1)["l2"].metrics
    assert rows[3] == ["l2", *(f"{value:.3f}" for value in expected.values())]
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_evaluate_command_prints_one_json_line_for_each_method(choruses, earmark_cli):
    options = ["--method", "kim2007", "--method", "xu2002", "--measure", "csm", "--levels", "4,8"]
    run = earmark_cli(
        "evaluate", "summary", choruses, *options, "--length", 8, "--per-query", "--json"
    )
    kim, xu = run.records
    assert (kim["method"], xu["method"], kim["n"], kim["failures"]) == ("kim2007", "xu2002", 1, [])
    assert kim["f"] == kim["queries"][0]["f"] > 0.9
    assert len(kim["curves"]["reaching_f"]["y"]) == 101


def test_evaluate_command_reports_a_missing_song_and_scores_the_others(choruses, earmark_cli):
    table = choruses.with_name("more.csv")
    table.write_text(choruses.read_text() + "absent.wav;1;2\n")
    options = ["--method", "kim2007", "--length", 8, "--jobs", 1, "--json"]
    run = earmark_cli("evaluate", "summary", table, *options)
    assert (run.returncode, run.stderr.count("absent.wav")) == (1, 1)
    assert 0.45 < run.records[0]["f"] <= 0.5


def test_evaluate_command_never_overwrites_audio_with_a_plot(choruses, earmark_cli):
    song = choruses.with_name("song.wav")
    before = song.read_bytes()
    run = earmark_cli("evaluate", "summary", choruses, "--plot", song)
    assert (run.returncode, run.stdout, song.read_bytes()) == (2, "", before)
