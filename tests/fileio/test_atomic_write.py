import subprocess
import sys

import pytest

from earmark.fileio.atomic_write import open_atomic, remove_stale_temp_files

KILLED_WRITER_SCRIPT = """
import os, sys
from earmark.fileio.atomic_write import open_atomic
with open_atomic(sys.argv[1]) as file:
    file.write(b"half")
    file.flush()
    os._exit(9)
"""


def test_open_atomic_failure_keeps_the_existing_file_and_names_it(tmp_path):
    def fail_with_full_disk():
        with open_atomic(tmp_path / "a") as file:
            file.write(b"half")
            raise OSError(28, "No space left on device")

    (tmp_path / "a").write_text("earlier")
    with pytest.raises(OSError, match="No space") as failure:
        fail_with_full_disk()
    assert failure.value.filename == str(tmp_path / "a")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows removes them only by age")
def test_remove_stale_temp_files_keeps_those_of_live_processes(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WRITER_SCRIPT, tmp_path / "a"], check=False)
    assert [path.suffix for path in tmp_path.iterdir()] == [".part"]
    with open_atomic(tmp_path / "b") as file:
        remove_stale_temp_files(tmp_path)
        file.write(b"whole")
    assert [path.name for path in tmp_path.iterdir()] == ["b"]
