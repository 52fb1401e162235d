import os

import pytest

from earmark.fileio.directory_walk import walk_directories
from earmark.fileio.file_status import FileStat, compute_stat_signature, replace_change_time


def create_files(directory, *names, content=b"x"):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def list_names(directory, attribute):
    return sorted(
        name for each in walk_directories([directory]) for name in getattr(each, attribute)
    )


@pytest.mark.parametrize("name", ["$Recycle.Bin", "$RECYCLE.BIN", "@Recycle", ".Trash-1000"])
def test_walk_directories_skips_recycle_bins_silently(tmp_path, name):
    create_files(tmp_path, f"{name}/deleted.wav", "@Recycled Beats/a.wav")
    assert (list_names(tmp_path, "files"), list_names(tmp_path, "ignored")) == (["a.wav"], [])


def test_walk_directories_reports_audio_that_it_leaves_out(tmp_path):
    create_files(tmp_path, "a.XM", "._a.xm", "go.mod", "a.txt", ".old/deep/b.wav", ".config/c.ini")
    assert (list_names(tmp_path, "files"), list_names(tmp_path, "ignored")) == (
        [],
        [".old", "a.XM"],
    )
    assert list_names(tmp_path / ".old", "files") == ["b.wav"]


def test_walk_directories_tells_transport_streams_from_typescript(tmp_path):
    create_files(tmp_path, "broadcast.ts", content=b"G".ljust(188, b"\xff") * 10)
    create_files(tmp_path, "main.ts", content=b"Game.start();\n" * 100)
    assert list_names(tmp_path, "files") == ["broadcast.ts"]


def test_stat_signature_changes_with_a_retag_that_restores_the_mtime(tmp_path):
    create_files(tmp_path, "a.wav")
    path, status = str(tmp_path / "a.wav"), (tmp_path / "a.wav").stat()
    before = FileStat.from_path(path)
    for _ in range(100_000):  # until the file system's clock has ticked
        create_files(tmp_path, "a.wav", content=b"y")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        if FileStat.from_path(path) != before:
            break
    assert FileStat.from_path(path).signature != before.signature


def test_replace_change_time_converts_a_windows_filetime(tmp_path):
    status = tmp_path.stat()
    replaced = replace_change_time(status, 116_444_736_000_000_007)
    assert (replaced.st_ctime_ns, replaced.st_mtime_ns) == (700, status.st_mtime_ns)
    assert (replaced.st_size, replaced.st_mode) == (status.st_size, status.st_mode)
    assert compute_stat_signature(replaced) != compute_stat_signature(status)
