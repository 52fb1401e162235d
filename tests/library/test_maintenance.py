import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import earmark
from earmark.errors import DamagedLibraryError
from earmark.library.storage.database import FILE_NAME

BLOCK_SIZE = 512


def get_ranking(library, query):
    return [(hit.path, hit.score) for hit in library.search(query)]


@pytest.mark.parametrize("table", ["results", "vector_blocks"])
def test_index_repairs_a_blob_that_fails_its_checksum(
    drive, write_sound, library, open_library, run_sql, earmark_cli, table
):
    query = write_sound("query.wav")
    expected_ranking = get_ranking(library, query)
    library.add_to_collection("favorites", drive / "kick.wav")
    run_sql(library.folder, f"UPDATE {table} SET arrays = zeroblob(length(arrays)) WHERE rowid = 1")
    with open_library(library.folder) as damaged:
        with pytest.raises(DamagedLibraryError, match="earmark index"):
            damaged.search(query)
        result = earmark_cli("status", "--check", "--library", library.folder)
        assert (result.returncode, "checksum" in result.stderr) == (1, True)
        assert damaged.index() == earmark.IndexReport(unchanged=4)
        assert damaged.check() == []
        assert get_ranking(damaged, query) == expected_ranking
        assert damaged.list_collections() == {"favorites": 1}


@pytest.mark.parametrize("trial_count", [12, pytest.param(120, marks=pytest.mark.slow)])
def test_overwritten_blocks_give_a_clear_error_and_are_repaired(
    drive, write_sound, library, open_library, tmp_path, trial_count
):
    query, rng = write_sound("query.wav"), np.random.default_rng(trial_count)
    expected_ranking = get_ranking(library, query)
    blocks = np.fromfile(library.folder / FILE_NAME, np.uint8).reshape(-1, BLOCK_SIZE)
    # The first page holds the schema, without which only a backup helps.
    used_indices = 32 + np.flatnonzero(blocks[32:].any(axis=1))
    detected_count = 0
    for block_index in rng.permutation(used_indices)[:trial_count]:
        damaged_blocks, directory = blocks.copy(), tmp_path / f"damaged{block_index}"
        damaged_blocks[block_index] = rng.integers(256, size=BLOCK_SIZE)
        directory.mkdir()
        damaged_blocks.tofile(directory / FILE_NAME)
        with open_library(directory) as damaged:
            try:
                damaged.search(query)
            except earmark.EarmarkError as error:
                assert "damaged" in str(error), block_index  # noqa: PT017
            detected_count += bool(damaged.check())
            damaged.index(drive)
            assert damaged.check() == [], block_index
            assert get_ranking(damaged, query) == expected_ranking, block_index
    assert detected_count > 0


def test_backup_is_a_library_without_uncommitted_changes(drive, library, open_library, tmp_path):
    with closing(sqlite3.connect(library.folder / FILE_NAME, autocommit=True)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        writer.execute("DELETE FROM files")
        library.backup(tmp_path / "backup")
    with open_library(tmp_path / "backup") as backup:
        assert (backup.check(), backup.status().files) == ([], 4)


def test_backup_command_replaces_only_a_backup_and_only_with_force(
    drive, library, earmark_cli, tmp_path
):
    def run_backup(*arguments):
        return earmark_cli("backup", *arguments, "--library", library.folder).returncode

    assert [run_backup(tmp_path / "backup") for _ in range(2)] == [0, 1]
    assert run_backup(tmp_path / "backup", "--force") == 0
    assert run_backup(library.folder, "--force") == 1


def test_index_reports_a_drive_that_is_disconnected_during_the_scan(
    write_sound, library, tmp_path, earmark_cli, monkeypatch
):
    for number in range(12):
        write_sound(f"drive/{number}.wav")
    monkeypatch.setattr("earmark.library.indexing.ingestion._BATCH_SIZE", 4)
    drive, disconnected = tmp_path / "drive", tmp_path / "disconnected"

    def disconnect_drive(done, total):
        if done == 4 and drive.exists():
            drive.rename(disconnected)

    report = library.index(drive, progress=disconnect_drive)
    assert report == earmark.IndexReport(added=4, unread=8)
    assert not library.status().folders[0].complete
    shutil.move(disconnected, drive)
    assert library.index() == earmark.IndexReport(added=8, unchanged=4)
    assert library.status().folders[0].complete

    monkeypatch.setattr(earmark.Library, "index", lambda *_, **__: report)
    result = earmark_cli("index", drive)
    assert (result.returncode, result.stdout) == (1, "4 added, 8 unread\n")
