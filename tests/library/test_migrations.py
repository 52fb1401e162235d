"""Libraries that releases wrote, of synthesized sounds on a drive that is not connected.

The files in `stored/` are never regenerated: every later release must open them.
"""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import earmark
from earmark.library.storage.database import FILE_NAME, FORMAT
from earmark.synthesis.instruments import RATE, synthesize_kick

STORED_PATHS = sorted(Path(__file__).parent.glob("stored/*.sqlite.gz"))
# Opens a library, and dies without any cleanup at the nth SQL statement.
KILL_AT_STATEMENT = """
import itertools, os, sqlite3, sys
connect, counter = sqlite3.connect, itertools.count(1)
def connect_with_trace(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.execute("PRAGMA cache_size = 2")  # spill uncommitted pages into the file
    connection.set_trace_callback(lambda _: next(counter) == int(sys.argv[2]) and os._exit(9))
    return connection
sqlite3.connect = connect_with_trace
import earmark
earmark.Library(sys.argv[1])
"""


def unpack_library(path, directory):
    directory.mkdir()
    (directory / FILE_NAME).write_bytes(gzip.decompress(path.read_bytes()))
    return directory


def search_kick(library, method="default"):
    query = earmark.Audio(0.5 * synthesize_kick(np.random.default_rng(9)), RATE)
    return library.search(query, method=method)


@pytest.fixture(params=STORED_PATHS, ids=lambda path: path.name)
def stored(request, tmp_path, open_library):
    with open_library(unpack_library(request.param, tmp_path / "stored")) as library:
        yield library


def test_stored_library_keeps_its_files_directories_skips_and_keywords(stored):
    status = stored.status()
    assert (status.files, status.offline) == (7, 7)
    assert [root.path.name for root in status.folders] == ["Sounds"]
    assert [skip.path.name for skip in status.skipped] == ["quiet.wav"]
    (hit,) = stored.search(match="outdoors eglise")
    assert (hit.path.name, hit.description) == ("bell 1.flac", "Église tower")
    assert stored.check() == []


@pytest.mark.parametrize("method", ["default", "peng2006"])
def test_stored_library_is_searched_by_sound_while_offline(stored, method):
    stored.index()
    hits = search_kick(stored, method)
    assert sum(1 + hit.copies for hit in hits) == 7
    assert hits[0].path.name.startswith("kick")


def test_stored_library_accepts_new_files_with_new_ids(stored, write_sound):
    max_id = max(hit.id for hit in stored.search(name="*"))
    path = write_sound("new/hat.wav")
    assert stored.index(path).added == 1
    assert stored.search(within=path)[0].id > max_id


def test_migration_gives_the_schema_of_a_new_library(stored, library):
    sql = "SELECT name, sql FROM sqlite_master ORDER BY name"
    assert stored._database.execute(sql) == library._database.execute(sql)
    assert stored._database.fetch_value("PRAGMA user_version") == FORMAT


def test_migration_leaves_a_read_only_library_unchanged(tmp_path, monkeypatch):
    path = unpack_library(STORED_PATHS[0], tmp_path / "stored") / FILE_NAME
    original_bytes, access = path.read_bytes(), os.access
    # Permissions do not restrict an administrator, who may be running the tests.
    monkeypatch.setattr(os, "access", lambda other, mode: other != path and access(other, mode))
    with earmark.Library(path.parent) as library:
        assert search_kick(library)[0].path.name.startswith("kick")
    assert path.read_bytes() == original_bytes


@pytest.mark.parametrize("step", [150, pytest.param(19, marks=pytest.mark.slow)])
def test_migration_loses_nothing_when_killed(tmp_path, step):
    with earmark.Library(unpack_library(STORED_PATHS[0], tmp_path / "expected")) as library:
        expected_hits = search_kick(library)
    kill_count = 0
    while True:
        directory = unpack_library(STORED_PATHS[0], tmp_path / str(kill_count))
        arguments = [KILL_AT_STATEMENT, directory, str(15 + step * kill_count)]
        exit_status = subprocess.run([sys.executable, "-c", *arguments]).returncode
        with earmark.Library(directory) as library:
            assert (library.check(), search_kick(library)) == ([], expected_hits)
        if exit_status != 9:
            break
        kill_count += 1
    assert (exit_status, kill_count > 1) == (0, True)
