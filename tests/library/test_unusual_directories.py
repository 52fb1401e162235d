import csv
import os
import shutil
import unicodedata
from pathlib import Path

import pytest

from earmark import IndexReport

NAMES = [
    "雷の音.wav",
    unicodedata.normalize("NFD", "café.wav"),
    os.fsdecode(b"latin\xe9.wav"),
    "two\nlines.wav",
    "-dash.wav",
    "[bold]x[red].wav",
    "\x1b[31mred.wav",
    "=SUM(1).wav",
    "http:x.wav",
    "a%d.wav",
    'it\'s "so"; DROP TABLE files.WAV',
]


def test_search_accepts_and_escapes_any_file_name(write_sound, tmp_path, earmark_cli):
    paths = {write_sound(f"odd/{name}") for name in NAMES}
    search = [
        "search",
        write_sound("query.wav"),
        "--in",
        tmp_path / "odd",
        "--top",
        99,
        "--jobs",
        1,
    ]
    (record,) = earmark_cli(*search, "--json", "--csv", tmp_path / "hits.csv").records
    assert {Path(hit["path"]) for hit in record["hits"]} == paths
    with (tmp_path / "hits.csv").open(encoding="utf-8-sig", newline="") as file:
        assert len(list(csv.DictReader(file))) == len(NAMES)
    table = earmark_cli(*search).stdout
    assert "\x1b" not in table
    assert "[bold]x[red].wav" in table
    assert len(table.splitlines()) == 2 + len(NAMES)


def test_index_ignores_sidecars_and_documents(write_sound, library, tmp_path):
    write_sound("pack/kick.wav")
    for name in ("._kick.wav", "licence.pdf", "cover.jpg", ".DS_Store", "__MACOSX/kick.wav"):
        (tmp_path / "pack" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "pack" / name).write_bytes(b"\0\5\26\7")
    assert library.index(tmp_path / "pack") == IndexReport(added=1)


def test_index_terminates_on_link_loops_and_pipes(write_sound, library, tmp_path):
    pack = write_sound("pack/kick.wav").parent
    (pack / "loop").symlink_to(pack)
    (pack / "self.wav").symlink_to(pack / "self.wav")
    os.mkfifo(pack / "pipe.wav")
    assert library.index(pack) == IndexReport(added=1)
    assert [skip.reason for skip in library.index(pack / "pipe.wav").skipped] == [
        "not a regular file"
    ]


def test_index_reports_an_unreadable_directory_and_keeps_its_files(
    write_sound, library, tmp_path, monkeypatch
):
    locked = write_sound("pack/locked/kick.wav").parent
    library.index(tmp_path / "pack")
    original_scandir = os.scandir

    def deny_scandir(path):
        if path == str(locked):  # permissions would not stop a test that runs as root
            raise PermissionError(13, "Permission denied")
        return original_scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", deny_scandir)
        (skip,) = library.index(tmp_path / "pack").skipped
    assert (skip.path, skip.reason) == (locked, "permission denied")
    assert (library.status().files, library.status().skipped) == (1, (skip,))
    library.index(tmp_path / "pack")
    assert library.status().skipped == ()


@pytest.mark.parametrize("content", [None, b"", b"only text"])
def test_index_command_fails_if_nothing_was_read(tmp_path, earmark_cli, content):
    if content is not None:
        (tmp_path / "pack").mkdir()
        (tmp_path / "pack/a.wav").write_bytes(content)
    result = earmark_cli("index", tmp_path / "pack", "--json")
    assert result.returncode == 1
    assert len(result.records[0]["skipped"]) == 1
    assert "no audio could be read" in result.stderr


def test_index_command_succeeds_if_some_files_were_skipped(write_sound, tmp_path, earmark_cli):
    good = write_sound("pack/good.wav")
    shutil.copy(__file__, good.with_name("bad.mp3"))
    result = earmark_cli("index", tmp_path / "pack", "--json")
    assert (result.returncode, result.records[0]["added"]) == (0, 1)
    assert "bad.mp3" in earmark_cli("status").stdout
