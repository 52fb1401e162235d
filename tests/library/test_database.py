import os
import signal
import sqlite3
import threading
import time
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

import earmark
from earmark.library.storage.blobs import deserialize_arrays, is_intact, serialize_arrays
from earmark.library.storage.database import FILE_NAME, FORMAT

ARRAYS_BY_NAME = st.dictionaries(
    st.from_regex(r"[a-z_.]{1,20}", fullmatch=True),
    numpy_strategies.arrays(
        st.sampled_from(["i1", "u1", "<i4", ">i8", "<f2", "<f4", "<f8"]),
        numpy_strategies.array_shapes(min_dims=2, max_dims=2, min_side=0),
    ),
    max_size=9,
)


@given(ARRAYS_BY_NAME)
def test_serialize_arrays_round_trips_any_fields(arrays):
    restored = deserialize_arrays(serialize_arrays(arrays))
    assert list(restored) == list(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(restored[name], array)
        assert restored[name].flags.aligned


@given(ARRAYS_BY_NAME, st.integers(0, 10_000), st.integers(1, 255))
def test_is_intact_detects_any_changed_byte(arrays, offset, mask):
    blob = bytearray(serialize_arrays(arrays))
    assert is_intact(bytes(blob))
    blob[offset % len(blob)] ^= mask
    assert not is_intact(bytes(blob))


@pytest.mark.parametrize(
    ("condition", "expected_message"),
    [
        ("newer", "upgrade Earmark"),
        ("truncated", "damaged"),
        ("other files", "no Earmark library"),
        ("text", "no Earmark library"),
        ("other database", "no Earmark library"),
    ],
)
def test_library_refuses_an_unusable_directory_unchanged(
    tmp_path, run_sql, condition, expected_message
):
    path = tmp_path / FILE_NAME
    if condition in ("newer", "truncated"):
        earmark.Library(tmp_path).close()
    {
        "newer": lambda: run_sql(tmp_path, f"PRAGMA user_version = {FORMAT + 1}"),
        "truncated": lambda: path.write_bytes(path.read_bytes()[:20_000]),
        "other files": lambda: (tmp_path / "notes.txt").write_text("mine"),
        "text": lambda: path.write_text("mine" * 99),
        "other database": lambda: run_sql(tmp_path, "CREATE TABLE mine (x)"),
    }[condition]()
    original_bytes = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(earmark.EarmarkError, match=expected_message):
        earmark.Library(tmp_path)
    assert {file: file.read_bytes() for file in original_bytes} == original_bytes


@pytest.mark.parametrize(
    "command", [["status"], ["duplicates"], ["forget", "x"], ["index"], ["backfill"]]
)
def test_commands_without_paths_to_scan_create_no_library(tmp_path, earmark_cli, command):
    earmark_cli(*command, "--library", tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


def test_database_waits_for_a_lock_and_handles_ctrl_c_meanwhile(library):
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    other = sqlite3.connect(library.folder / FILE_NAME, autocommit=True, check_same_thread=False)
    with closing(other):
        other.execute("BEGIN EXCLUSIVE")
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        start = time.monotonic()
        with pytest.raises(KeyboardInterrupt):
            library.status()
        assert time.monotonic() - start < 30  # the lock timeout is 120 s
        threading.Timer(0.3, other.execute, ["COMMIT"]).start()
        assert library.status().files == 0
    signal.signal(signal.SIGINT, previous_handler)
