import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest
from audio_measurements import measure_duration
from synthesis import make_noise, make_tone, write_audio

from earmark import summarize_all
from earmark.previews import batch
from earmark.previews.results import deserialize_summary


def list_files(directory):
    """List every file except the output registry, including hidden ones."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return sorted(p.relative_to(directory).as_posix() for p in files if p.name != ".earmark-ledger")


def assert_previews_match_sources(outcomes):
    assert outcomes
    for outcome in outcomes:
        assert measure_duration(outcome.output) == pytest.approx(
            measure_duration(outcome.path), abs=0.002
        )


@pytest.fixture
def run_batch(tmp_path, run_in_process):
    def run_batch(paths=tmp_path / "music", output=tmp_path / "out", **options):
        return summarize_all(paths, output=output, **options)

    return run_batch


def test_summarize_command_mirrors_directory_and_prints_line_per_song(
    tmp_path, write_songs, earmark_cli
):
    write_songs("A/one.flac", "A/B/two.WAV", "caf\udce9\n=.wav")
    (tmp_path / "music/bad.mp3").write_text("not audio")
    (tmp_path / "music/notes.txt").write_text("not a song")
    result = earmark_cli(
        "summarize", tmp_path / "music", "-o", tmp_path / "out", "--format", "opus", "--json",
        "--jobs", 2,
    )  # fmt: skip
    assert list_files(tmp_path / "out") == ["A/B/two.opus", "A/one.opus", "caf\udce9\n=.opus"]
    bad, *good = result.records
    assert (result.returncode, len(good)) == (1, 3)
    assert bad["path"] == str(tmp_path / "music/bad.mp3")
    assert "not audio" in bad["error"]
    assert "bad.mp3: not audio" in result.stderr
    for record in good:
        assert "error" not in record
        assert measure_duration(record["output"]) == pytest.approx(record["end"], abs=0.002)


def test_summarize_all_skips_up_to_date_files_with_equal_results(write_songs, run_batch):
    write_songs("a.wav", "b.wav")
    first = run_batch()
    mtimes = [outcome.output.stat().st_mtime_ns for outcome in first]
    second = run_batch()
    assert [o.as_dict() | {"skipped": True} for o in first] == [o.as_dict() for o in second]
    assert [outcome.output.stat().st_mtime_ns for outcome in second] == mtimes
    assert [outcome.skipped for outcome in first] == [False, False]


@pytest.mark.parametrize(
    "change", [{"length": 1}, {"bitrate": 64}, {"fade_in": 0}, {"loudness": -20}]
)
def test_summarize_all_rewrites_preview_after_setting_changes(write_songs, run_batch, change):
    write_songs("a.wav")
    before = run_batch()[0].output.read_bytes()
    (outcome,) = run_batch(**change)
    assert outcome.output.read_bytes() != before
    assert run_batch(**change)[0].skipped


def test_summarize_all_rewrites_only_changed_and_missing(tmp_path, write_songs, run_batch):
    _, changed, _, retagged = write_songs("a.wav", "b.wav", "c.wav", "d.wav")
    status = write_audio(retagged, make_tone(seconds=2), tags={"title": "old"}).stat()
    run_batch()
    write_audio(changed, make_tone(seconds=4))
    (tmp_path / "out/c.mp3").unlink()
    write_audio(retagged, make_tone(seconds=2), tags={"title": "new"})
    os.utime(retagged, ns=(status.st_atime_ns, status.st_mtime_ns))
    outcomes = run_batch()
    assert [outcome.skipped for outcome in outcomes] == [True, False, False, False]
    assert_previews_match_sources(outcomes)


def test_summarize_all_adds_labels_without_rewriting_previews(tmp_path, write_songs, run_batch):
    write_songs("a.wav")
    before = run_batch()[0].output.stat().st_ino
    (outcome,) = run_batch(labels=tmp_path / "out")
    assert (outcome.output.stat().st_ino, list_files(tmp_path / "out")) == (
        before,
        ["a.mp3", "a.txt"],
    )


def test_summarize_all_recognizes_moved_sources_and_copied_outputs(
    tmp_path, write_songs, run_batch
):
    write_songs("a.wav", "a.flac")
    run_batch()
    (tmp_path / "music").rename(tmp_path / "moved")
    shutil.copytree(tmp_path / "out", tmp_path / "copy", copy_function=shutil.copyfile)
    outcomes = run_batch(tmp_path / "moved", tmp_path / "copy")
    assert [outcome.skipped for outcome in outcomes] == [True, True]
    assert_previews_match_sources(outcomes)
    write_audio(tmp_path / "moved/a.wav", make_tone(seconds=3))
    assert_previews_match_sources(run_batch(tmp_path / "moved", tmp_path / "copy"))
    assert list_files(tmp_path / "copy") == ["a (wav).mp3", "a.mp3"]


def test_allocate_path_avoids_case_and_normalization_collisions(tmp_path, write_songs, run_batch):
    names = ["s.flac", "s.wav", "S.aiff", "s (wav).flac", "\u00e9.wav", "e\u0301.flac", "d.wav"]
    write_songs(
        *names, "d.mp3/subdirectory.wav", "x" * 250 + "a.wav", "x" * 250 + "b.wav", "...wav"
    )
    outcomes = run_batch()
    assert len({outcome.output.name.casefold() for outcome in outcomes}) == 11
    assert (tmp_path / "out/\u00e9 (wav).mp3").exists()
    assert_previews_match_sources(outcomes)
    assert [outcome.skipped for outcome in run_batch()] == [True] * 11


def test_allocate_path_is_stable_across_runs(tmp_path, write_songs, run_batch):
    (old,) = write_songs("one/song.wav")
    (first,) = run_batch(old)
    (second,) = run_batch(write_songs("two/SONG.wav"))
    outcomes = run_batch([*write_songs("three/song.aiff"), old])
    assert [o.output.name for o in (first, second, *outcomes)] == [
        "song.mp3", "SONG (wav).mp3", "song (aiff).mp3", "song.mp3",
    ]  # fmt: skip
    assert_previews_match_sources([first, second, *outcomes])


def test_find_songs_keeps_directory_names_and_deduplicates(tmp_path, write_songs, run_batch):
    a, _ = write_songs("A/x.wav", "B/x.wav")
    assert len(run_batch([a.parent, a, tmp_path / "music/B", a.parent])) == 2
    assert list_files(tmp_path / "out") == ["A/x.mp3", "B/x.mp3"]


@pytest.mark.parametrize(
    ("subdirectory", "name"), [("previews", "previews/a.wav"), ("", "a (preview).wav")]
)
def test_find_songs_excludes_earlier_previews(tmp_path, write_songs, run_batch, subdirectory, name):
    (source,) = write_songs("a.wav")
    before = source.read_bytes()
    for skipped in (False, True):
        (outcome,) = run_batch(output=tmp_path / "music" / subdirectory, format="wav", force=True)
        assert outcome.skipped == skipped
    assert list_files(tmp_path / "music") == sorted(["a.wav", name])
    assert source.read_bytes() == before


@pytest.mark.parametrize("option", ["output", "csv"])
def test_summarize_command_never_overwrites_source(tmp_path, write_songs, earmark_cli, option):
    (source,) = write_songs("a.wav")
    before = source.read_bytes()
    (tmp_path / "link").symlink_to(source.parent)
    result = earmark_cli("summarize", source, f"--{option}", tmp_path / "link/a.wav", "--force")
    assert (result.returncode, source.read_bytes()) == (1, before)
    assert "never overwritten" in result.stderr


def test_summarize_all_overwrites_foreign_file_only_with_force(tmp_path, write_songs, run_batch):
    write_songs("edited.wav")
    run_batch()
    write_songs("foreign.wav", "new.wav")
    for name in ("edited.mp3", "foreign.mp3"):
        (tmp_path / "out" / name).write_text("foreign_bytes")
    edited, foreign, new = run_batch(bitrate=64)
    assert ("--force" in edited.error, "--force" in foreign.error, new.error) == (True, True, None)
    assert (tmp_path / "out/edited.mp3").read_text() == "foreign_bytes"
    assert_previews_match_sources(run_batch(force=True))


def test_summarize_all_recognizes_outputs_in_nested_directories(tmp_path, write_songs, run_batch):
    (song,) = write_songs("A/x.wav")
    run_batch(song, tmp_path / "out/loose.mp3")
    run_batch()
    assert run_batch(song, tmp_path / "out/A")[0].skipped
    assert run_batch(song, tmp_path / "out/loose.mp3")[0].skipped
    run_batch(song, tmp_path / "out/new")
    (tmp_path / "out/new").rename(tmp_path / "elsewhere")
    assert run_batch(song, tmp_path / "elsewhere")[0].skipped


def test_summarize_all_reports_corrupt_registry_and_keeps_outputs(tmp_path, write_songs, run_batch):
    write_songs("a.wav")
    before = run_batch()[0].output.read_bytes()
    (tmp_path / "out/.earmark-ledger").write_text("garbage" * 100)
    assert "earmark-ledger: file is not a database; delete it" in run_batch(bitrate=64)[0].error
    assert (tmp_path / "out/a.mp3").read_bytes() == before


def test_summarize_all_isolates_write_error(tmp_path, write_songs, run_batch):
    write_songs("A/x.wav", "B/x.wav")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/A").write_text("a file, where a directory is needed")
    blocked, done = run_batch()
    assert (blocked.error[:12], done.error) == ("cannot write", None)


def test_summarize_command_fails_on_empty_directory_and_missing_file(tmp_path, earmark_cli):
    result = earmark_cli("summarize", tmp_path, tmp_path / "gone.mp3", "--json")
    errors = [record["error"] for record in result.records]
    assert errors == ["no audio files in this directory", "no such file or directory"]
    assert result.returncode == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o one.mp3", "expected a directory for 2 songs"),
        ("-o one.ogg", "cannot write the preview as .ogg"),
        ("-o out --format aiff", "choose from wav"),
        ("-o out --bitrate 900k", "takes 8 to 320"),
        ("-o out --bitrate high", "expected kbit/s"),
        ("-o out --loudness 14", "such as -14"),
        ("--loudness -14", "needs an output"),
        ("--length 50-20", "invalid length="),
        ("--plot a.bmp", "cannot write the plot"),
        ("--from 9 --to 3", "invalid time range"),
        ("--lead-in -1", "invalid lead_in=-1"),
        ("--lead-in 2 --method kim2007", "only method=default accepts lead_in"),
        ("--rekordbox a.xml --method xu2002", "rekordbox needs"),
        ("--manifest a.csv", "or else a manifest"),
    ],
)
def test_summarize_command_rejects_invalid_options_before_writing(
    tmp_path, write_songs, earmark_cli, monkeypatch, options, message
):
    write_songs("a.wav", "b.wav")
    monkeypatch.chdir(tmp_path)
    result = earmark_cli("summarize", "music", "--json", *options.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["music"]


@pytest.mark.slow
def test_summarize_all_resumes_after_kill_without_partial_files(tmp_path, run_batch):
    for number in range(12):
        write_audio(tmp_path / f"music/{number:02}.wav", make_noise(15, seed=number))
    out = tmp_path / "out"
    command = [sys.executable, "-m", "earmark", "summarize", tmp_path / "music", "-o", out]
    with subprocess.Popen([*command, "--jobs", "1"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        while not list(out.glob(".*.part")):
            assert process.poll() is None
            time.sleep(0.002)
        workers = psutil.Process(process.pid).children()
        process.kill()
    psutil.wait_procs(workers, timeout=2)
    clips = list(out.glob("*.mp3"))
    assert 0 < len(clips) < 12
    assert [measure_duration(clip) for clip in clips] == [15] * len(clips)
    outcomes = run_batch()
    assert sum(outcome.skipped for outcome in outcomes) == len(clips)
    assert list_files(out) == [f"{number:02}.mp3" for number in range(12)]


@pytest.mark.slow
def test_summarize_all_on_cluster_matches_local(tmp_path, write_songs):
    from distributed import LocalCluster

    write_songs("a.wav", "b/c.flac")
    with LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        address = cluster.scheduler_address
        remote = summarize_all(tmp_path / "music", output=tmp_path / "far", cluster=address)
    assert len(remote) == 2
    for outcome in remote:
        (local,) = summarize_all(outcome.path, output=tmp_path / "near.mp3")
        assert outcome.summary == local.summary
        assert outcome.output.read_bytes() == local.output.read_bytes()
    assert list_files(tmp_path / "far") == ["a.mp3", "b/c.mp3"]


def test_summarize_all_takes_over_outputs_of_release_0_1_0(tmp_path, write_songs, run_batch):
    (source,) = write_songs("a.wav")
    result = {"start": 0.0, "end": 2.0, "confidence": 0.0, "repeats": [{"start": 0.0, "end": 2.0}]}
    result |= {"alternatives": [], "duration": 2.0, "warnings": []}
    output = write_audio(tmp_path / "out/a.mp3", make_tone(seconds=1))
    status = output.stat()
    row = (b"a.mp3", b"a.mp3", "0", status.st_size, status.st_mtime_ns)
    row += (json.dumps([None, str(source)]), "signature", "settings", json.dumps(result))
    with closing(sqlite3.connect(tmp_path / "out/.earmark-ledger", autocommit=True)) as connection:
        connection.execute(
            "CREATE TABLE written (key BLOB, name BLOB, digest TEXT, size INTEGER,"
            " modified INTEGER, owner TEXT, fingerprint TEXT, recipe TEXT, result TEXT,"
            " PRIMARY KEY (key, name, digest))"
        )
        connection.execute("INSERT INTO written VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
    (outcome,) = run_batch()
    assert (outcome.error, outcome.output, measure_duration(output)) == (None, output, 2)
    summary = deserialize_summary(json.dumps(result), source)
    assert (summary.repeats[0].end, summary.sections, summary.beats) == (2, (), ())


def test_summarize_all_reports_first_song_before_planning_all(
    tmp_path, write_songs, run_batch, monkeypatch
):
    monkeypatch.setattr(batch, "_FIRST_CHUNK_SIZE", 1)
    monkeypatch.setattr(batch, "_CHUNK_SIZE", 2)
    *_, last = write_songs("a.flac", "a.wav", "b.wav", "c.wav")

    def replace_last_song(outcome):
        if outcome.path.name == "a.flac":
            write_audio(last, make_tone(seconds=3))

    outcomes = run_batch(on_outcome=replace_last_song)
    assert list_files(tmp_path / "out") == ["a (wav).mp3", "a.mp3", "b.mp3", "c.mp3"]
    assert_previews_match_sources(outcomes)
    assert [outcome.skipped for outcome in run_batch()] == [True] * 4
