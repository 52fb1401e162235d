import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import earmark
from earmark.cli.hits import print_hits
from earmark.demo import write_demo


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        files = write_demo(tmp_path_factory.mktemp("demo"))
    with earmark.Library(files.library, jobs=1) as library:
        library.index(files.sounds)
    return files


@pytest.fixture
def run_search(demo, earmark_cli):
    return lambda *arguments: earmark_cli("search", *arguments, "--library", demo.library)


def test_demo_finds_kicks_and_the_chorus_and_can_be_repeated(tmp_path, earmark_cli):
    found, summary = earmark_cli("demo", tmp_path, "--json").records
    assert ["kick_" in hit["path"] for hit in found["hits"]] == [True] * 5
    assert min(abs(summary["start"] - start) for start in (24, 56, 80)) < 1
    assert summary["end"] - summary["start"] == pytest.approx(16, abs=2)
    assert earmark.describe(tmp_path / "preview.mp3").sounds.max() > 10
    assert "The chorus of song.flac" in earmark_cli("demo", tmp_path).stdout


def test_demo_replaces_no_user_file(tmp_path, earmark_cli):
    (tmp_path / "kick.wav").write_text("mine")
    assert earmark_cli("demo", tmp_path).returncode == 1
    assert (tmp_path / "kick.wav").read_text() == "mine"


def test_search_prints_one_record_for_each_query_and_continues_after_an_error(
    demo, run_search, tmp_path
):
    result = run_search(
        tmp_path / "missing.wav", demo.query, "--in", demo.sounds, "--top", 2, "--json"
    )
    bad, good = result.records
    assert result.returncode == 1
    assert bad == {"query": str(tmp_path / "missing.wav"), "error": "no such file or directory"}
    assert good["query"] == str(demo.query)
    assert len(good["hits"]) == 2
    assert {"acoustic", "order", "interference"} <= good["hits"][0]["factors"].keys()


def test_search_accepts_match_without_a_query(run_search):
    (record,) = run_search("--match", "bell", "--json").records
    assert len(record["hits"]) == 5


def test_search_reports_that_nothing_is_close(demo, run_search):
    assert "Nothing in the library is close" in run_search(demo.query, "--name", "bird").stderr
    assert run_search(demo.query).stderr == ""


def test_search_in_an_empty_library_suggests_index(demo, earmark_cli):
    result = earmark_cli("search", demo.query, "--json")
    assert (result.returncode, "earmark index" in result.records[0]["error"]) == (1, True)


def test_search_writes_every_export(demo, run_search, tmp_path):
    names = {"--csv": "a.csv", "--playlist": "a.m3u8", "--copy-to": "copies", "--cut-to": "cuts"}
    options = [part for option, name in names.items() for part in (option, tmp_path / name)]
    assert run_search(demo.query, "--top", 3, *options).returncode == 0
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 4
    assert (tmp_path / "a.m3u8").read_text().count(str(demo.sounds)) == 3
    assert len(list(tmp_path.glob("c*/*.wav"))) == 6


def test_compare_gives_factors_matches_and_a_plot(demo, earmark_cli, tmp_path):
    pair = [demo.query, demo.sounds / "kick_1.wav"]
    (record,) = earmark_cli("compare", *pair, "--json", "--plot", tmp_path / "a.png").records
    assert record["score"] == pytest.approx(earmark.compare(*pair).score)
    assert record["matches"][0].keys() == {"a", "b", "weight"}
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "acoustic" in earmark_cli("compare", *pair).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["a.wav", "--top", 0],
        ["a.wav", "--method", "magic"],
        ["a.wav", "--order", 2],
        ["--match", "bell", "--from", 1],
        ["--match", "bell", "--to", 1],
        ["a.wav", "--in", "a", "--folder", "b"],
        ["a.wav", "--in", ""],
        ["a.wav", "--in", "missing", "--focus", "colour"],
        ["a.wav", "--in", "missing", "--min-duration", 2, "--max-duration", 1],
    ],
)
def test_search_exits_with_2_on_invalid_usage(run_search, arguments):
    result = run_search(*arguments, "--json")
    assert (result.returncode, result.stdout) == (2, "")


def test_search_labels_the_result_with_the_first_example(demo, run_search):
    assert run_search("--like", demo.query, "--json").records[0]["query"] == str(demo.query)


def test_search_with_a_directory_as_query_or_filter_suggests_in(demo, run_search, tmp_path):
    for arguments in ([demo.sounds], [demo.query, "--folder", tmp_path]):
        result = run_search(*arguments, "--json")
        assert (result.returncode, "--in" in result.records[0]["error"]) == (1, True)


def test_commands_reject_an_empty_path(demo, earmark_cli, monkeypatch):
    monkeypatch.chdir(demo.sounds)
    assert earmark_cli("forget", "", "--library", demo.library).returncode == 2
    assert earmark_cli("summarize", "").returncode == 2


def test_search_limits_the_skips_that_it_prints(demo, earmark_cli, tmp_path):
    shutil.copy(demo.query, tmp_path)
    for number in range(10):
        (tmp_path / f"{number}.wav").write_text("junk")
    lines = earmark_cli("search", demo.query, "--in", tmp_path, "--jobs", 1).stderr.splitlines()
    assert lines[3:] == ["skipped 7 more; `earmark status` lists them"]


@pytest.mark.parametrize("option", ["--cut-to", "--copy-to"])
def test_index_ignores_exported_hits_until_they_are_edited(demo, earmark_cli, tmp_path, option):
    for name in ("kick_1.wav", "kick_2.wav", "snare_1.wav"):
        shutil.copy(demo.sounds / name, tmp_path)
    export_directory = tmp_path / "export_directory"

    def find_paths(*options):
        result = earmark_cli(
            "search", demo.query, "--in", tmp_path, "--jobs", 1, "--json", *options
        )
        return {hit["path"] for hit in result.records[0]["hits"]}

    before = find_paths(option, export_directory)
    assert find_paths(option, export_directory) == before
    edited, _, orphan = sorted(export_directory.glob("*.wav"))
    shutil.copy(demo.sounds / "kick_3.wav", edited)
    (tmp_path / "snare_1.wav").unlink()
    assert find_paths() - before == {str(edited), str(orphan)}
    (report,) = earmark_cli("index", export_directory, "--jobs", 1, "--json").records
    assert (report["added"], report["unchanged"]) == (1, 2)


def test_evaluate_runs_all_methods(demo):
    clips = [demo.sounds / f"{kind}_{n}.wav" for kind in ("kick", "snare") for n in (1, 2)]
    results = earmark.evaluate("search", clips, labels="kkss", method="all", jobs=1)
    assert list(results) == ["default", "peng2006", "l2", "kl", "gu2004"]


def test_search_prints_an_error_for_each_query_if_the_library_cannot_be_opened(
    demo, earmark_cli, tmp_path
):
    (tmp_path / "earmark.sqlite").write_text("no database" * 100)
    result = earmark_cli("search", demo.query, demo.song, "--library", tmp_path, "--json")
    assert result.returncode == 1
    assert ["damaged" in record["error"] for record in result.records] == [True, True]


def test_search_does_not_write_a_read_only_library(demo, tmp_path, monkeypatch):
    with earmark.Library(tmp_path, jobs=1) as library:
        for method in ("default", "kl"):
            library.index(demo.sounds / "kick_1.wav", method=method)
    file = tmp_path / "earmark.sqlite"
    before = file.read_bytes()
    # Permissions do not bind an administrator, who may be running the tests.
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: path != file and access(path, mode))
    with earmark.Library(tmp_path, jobs=1) as library:
        assert len(library.search(demo.query)) == 1
    assert file.read_bytes() == before


def test_index_drops_the_skips_of_a_moved_drive(demo, earmark_cli, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir()
    shutil.copy(demo.query, old)
    (old / "junk.wav").write_text("junk")
    earmark_cli("index", old, "--jobs", 1)
    earmark_cli("index", old.rename(new), "--jobs", 1)
    (status,) = earmark_cli("status", "--json").records
    assert [skip["path"] for skip in status["skipped"]] == [str(new / "junk.wav")]


def test_print_hits_truncates_a_long_description_in_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    path = Path("Samples/Field/2009/Harbour/gull_cry_03.wav")
    hit = earmark.Hit(path, 0.9, 0, 1, {"order": 1}, more=3, description="TAKE=001 " * 50)
    print_hits("query.wav", [hit])
    text = capsys.readouterr().out
    assert str(path) in text
    assert "+3 more" in text
    assert 0 < text.count("TAKE") < 10


def get_imported_modules(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "earmark", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_imports_no_numeric_library():
    assert get_imported_modules("--help") & {"typer", "numpy", "numba", "av", "scipy"} == {"typer"}


def test_rescan_imports_no_compiler_and_no_decoder(demo):
    imported = get_imported_modules("index", demo.sounds, "--library", demo.library)
    assert imported & {"sqlite3", "numba", "av"} == {"sqlite3"}
