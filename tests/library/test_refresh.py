"""What a scan reports about partly read and ignored files, and how it refreshes old contents."""

import shutil
import subprocess
import sys

import pytest
from file_builders import make_apev2, write_video
from synthesis import make_chirp, make_noise, write_audio

import earmark
from earmark.library.indexing import ingestion

# What release 0.1.0 stored for these files, as the migration leaves it.
DOWNGRADE_SQL = """
UPDATE contents SET reader_version = 0, description = '', search_text = '', warning = NULL;
UPDATE keywords SET tags = '';
UPDATE contents SET duration = 1 WHERE duration > 4;
"""


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


def test_index_refreshes_tags_and_analyzes_only_files_with_other_samples(
    library, write_sound, tmp_path, run_sql, analyzed_names
):
    tagged = write_sound("drive/a.mp3")
    tagged.write_bytes(tagged.read_bytes() + make_apev2({b"Title": b"Puffin"}))
    for name in ("b.wav", "c.flac", "d.m4a", "e.opus"):
        write_sound(f"drive/{name}")
    truncated = truncate_file(write_audio(tmp_path / "drive/f.wav", make_noise(2)))
    video = write_video(
        tmp_path / "drive/late.mp4", [[(4, make_chirp(seconds=1))]], video_seconds=5
    )
    shutil.copy(video, tmp_path / "drive/copy.mp4")
    library.index(tmp_path / "drive")
    ids = {hit.path: hit.id for hit in library.search(name="*")}
    run_sql(library.folder, DOWNGRADE_SQL)
    assert library.search(match="puffin") == []
    analyzed_names.clear()

    report = library.index()
    assert (report.updated, report.unchanged, analyzed_names) == (2, 6, ["copy.mp4"])
    assert [file.path for file in report.partial] == [truncated]
    assert [(h.path, h.description) for h in library.search(match="puffin")] == [(tagged, "Puffin")]
    assert {hit.path: hit.id for hit in library.search(name="*")} == ids
    assert library.entry(ids[video]).duration == pytest.approx(5, abs=0.1)
    assert (library.index().unchanged, analyzed_names) == (8, ["copy.mp4"])


def test_index_refreshes_an_offline_file_when_it_returns(library, write_sound, tmp_path, run_sql):
    write_sound("drive/a.flac", tags={"title": "Puffin"})
    library.index(tmp_path / "drive")
    run_sql(library.folder, DOWNGRADE_SQL)
    (tmp_path / "drive").rename(tmp_path / "unmounted")
    assert library.index().offline == 1
    (tmp_path / "unmounted").rename(tmp_path / "drive")
    library.index()
    assert len(library.search(match="puffin")) == 1


def test_index_and_status_report_partly_read_and_ignored_files(
    write_sound, tmp_path, earmark_cli, open_library
):
    truncated = truncate_file(write_audio(tmp_path / "drive/a.wav", make_noise(2)))
    for name in (".old/b.wav", "$Recycle.Bin/c.wav", "@Recycle/d.wav"):
        write_sound(f"drive/{name}")
    (tmp_path / "drive/song.xm").write_bytes(b"Extended Module: ")
    run = earmark_cli("index", tmp_path / "drive")
    assert run.stdout.strip() == "1 added, 1 read in part, 2 ignored"
    assert "song.xm: unsupported: tracker module" in run.stderr
    (partial,) = earmark_cli("status", "--json").records[0]["partial"]
    assert partial["path"] == str(truncated)
    assert partial["reason"].startswith("truncated source")
    assert "Read in part" in earmark_cli("status").stdout


def test_index_removes_the_files_of_a_recycle_bin(library, write_sound, tmp_path):
    write_sound("drive/a.wav")
    library.index(write_sound("drive/$Recycle.Bin/b.wav").parent)
    assert library.index(tmp_path / "drive") == earmark.IndexReport(added=1, removed=1)


def test_index_reports_an_internal_error_without_storing_it(library, write_sound, monkeypatch):
    path = write_sound("drive/a.wav")
    with monkeypatch.context() as patch:
        patch.setattr(ingestion, "analyze_file", lambda path, analyzers: 1 / 0)
        (skip,) = library.index(path.parent).skipped
    assert (skip.path, "ZeroDivisionError" in skip.reason) == (path, True)
    assert library.status().skipped == ()
    assert library.index() == earmark.IndexReport(added=1)


FAILING_INDEX_SCRIPT = """
from earmark.cli import main
from earmark.library.indexing import ingestion
def analyze_with_bug(path, analyzers):
    return 1 / 0
ingestion.analyze_file = analyze_with_bug
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--verbose"]])
def test_verbose_shows_the_traceback_of_an_internal_error(write_sound, options):
    command = [sys.executable, "-c", FAILING_INDEX_SCRIPT, "index", write_sound("a.wav"), *options]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (run.returncode, "ZeroDivisionError" in run.stderr) == (1, True)
    assert ("in analyze_with_bug" in run.stderr) == bool(options)


@pytest.mark.parametrize("option", ["--csv", "--playlist"])
@pytest.mark.parametrize("name", ["query", "example", "drive/kick.wav", "unindexed.wav"])
def test_search_export_never_replaces_audio_even_with_force(
    drive, library, tmp_path, earmark_cli, option, name
):
    for copy_name in ("query", "example", "unindexed.wav"):
        shutil.copy(drive / "kick.wav", tmp_path / copy_name)
    content = (drive / "kick.wav").read_bytes()
    arguments = [tmp_path / "query", "--like", tmp_path / "example", "--library", library.folder]
    run = earmark_cli("search", *arguments, option, tmp_path / name, "--force")
    assert (run.returncode, "never overwritten" in run.stderr) == (1, True)
    assert (tmp_path / name).read_bytes() == content
