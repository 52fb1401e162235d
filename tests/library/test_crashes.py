"""Interrupted scans, in real processes."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
from synthesis import write_audio

import earmark
from earmark.synthesis.instruments import RATE, SYNTHESIZERS

FILE_COUNT = 300
# Commits are frequent, so that kills interrupt them.
SCAN_SCRIPT = """
import sys, time, earmark
from earmark.library.indexing import ingestion
ingestion.COMMIT_INTERVAL_SECONDS = 0.002
def progress(done, total):
    print(done, flush=True)
    time.sleep(0.002)
with earmark.Library(sys.argv[1], jobs=2) as library:
    library.index(sys.argv[2], progress=progress)
"""
SLOW_INDEX_SCRIPT = """
import signal, time
from earmark.cli import main
from earmark.library.indexing.ingestion import Ingester
# A test run in the background would pass on that it ignores the signal.
signal.signal(signal.SIGINT, signal.default_int_handler)
record_file = Ingester._record_file
Ingester._record_file = lambda *a: (record_file(*a), print(flush=True), time.sleep(0.01))
main()
"""


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("audio"), np.random.default_rng(0)
    for number in range(FILE_COUNT):
        sound = SYNTHESIZERS[number % len(SYNTHESIZERS)](rng)
        write_audio(
            directory / f"{number % 7}/{number}.wav", 0.4 * sound / np.abs(sound).max(), RATE
        )
    return directory


def index_and_search(directory, audio):
    with earmark.Library(directory, jobs=2) as library:
        library.index(audio)
        assert library.check() == []
        vector_count = library._database.fetch_value("SELECT sum(row_count) FROM vector_blocks")
        searches = [library.search(audio / f"{n}/{n}.wav", top=20) for n in range(6)]
        hits = [[(hit.path, hit.score, hit.start) for hit in each] for each in searches]
        return library.status().files, vector_count, len(library.search(name="*", top=999)), hits


@pytest.fixture(scope="module")
def expected_state(audio, tmp_path_factory):
    return index_and_search(tmp_path_factory.mktemp("expected_state"), audio)


def count_files(directory):
    with earmark.Library(directory) as library:
        return library.status().files


def start_python(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, start_new_session=True, **pipes, **options)


def wait_for_process_group(scan):
    """Wait for the scan's whole process group, and return its standard error."""
    errors = scan.communicate(timeout=30)[1]  # its workers hold the pipes too
    for _ in range(100):
        alive = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if os.getpgid(process.pid) == scan.pid and process.status() != "zombie":
                    alive.append(process)
        if not alive:
            return errors
        time.sleep(0.1)
    raise AssertionError(f"still running: {alive}")


@pytest.mark.parametrize("kill_count", [3, pytest.param(25, marks=pytest.mark.slow)])
def test_index_loses_nothing_when_killed_at_random_times(
    audio, expected_state, tmp_path, kill_count
):
    rng, directory, committed_count = np.random.default_rng(0), tmp_path / "library", 0
    for kill_index in range(kill_count):
        scan = start_python("-c", SCAN_SCRIPT, directory, audio)
        # One kill in four interrupts the start-up, and the others the analysis.
        for _ in range(0 if kill_index % 4 == 0 else rng.integers(1, 60)):
            scan.stdout.readline()
        time.sleep(rng.uniform(0, 0.5 if kill_index % 4 == 0 else 0.01))
        scan.kill()
        wait_for_process_group(scan)
        assert count_files(directory) >= committed_count
        committed_count = count_files(directory)
        if committed_count > FILE_COUNT - 60 or kill_index == kill_count - 1:
            assert index_and_search(directory, audio) == expected_state
            shutil.rmtree(directory)
            committed_count = 0


def test_index_keeps_finished_work_on_ctrl_c(audio, expected_state, tmp_path):
    scan = start_python("-c", SLOW_INDEX_SCRIPT, "index", audio, "--library", tmp_path)
    for _ in range(20):
        scan.stdout.readline()
    os.killpg(scan.pid, signal.SIGINT)
    assert "Traceback" not in wait_for_process_group(scan)
    assert scan.returncode == 130
    assert 20 <= count_files(tmp_path) < FILE_COUNT
    assert index_and_search(tmp_path, audio) == expected_state


def test_index_reports_a_full_disk_and_keeps_finished_work(audio, expected_state, tmp_path):
    with earmark.Library(tmp_path, jobs=1) as library:
        committed_count, size_limit = (
            library.index(audio / "0").added,
            library.status().bytes + 40_000,
        )

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))

    scan = start_python(
        "-m", "earmark", "index", audio, "--library", tmp_path, preexec_fn=limit_file_size
    )
    (message,) = wait_for_process_group(scan).splitlines()
    assert (scan.returncode, "full" in message) == (1, True)
    assert committed_count <= count_files(tmp_path) < FILE_COUNT
    assert index_and_search(tmp_path, audio) == expected_state


@pytest.mark.slow
def test_index_runs_concurrently_with_another_scan_and_searches(audio, expected_state, tmp_path):
    scans = [start_python("-c", SCAN_SCRIPT, tmp_path, audio) for _ in range(2)]
    counts = set()
    with earmark.Library(tmp_path) as library:
        while any(scan.poll() is None for scan in scans):
            counts.add(len(library.search(audio / "0/0.wav", top=FILE_COUNT)))
            time.sleep(0.05)
    assert [(wait_for_process_group(scan), scan.returncode) for scan in scans] == [("", 0)] * 2
    assert counts - {0, FILE_COUNT - 1}
    assert index_and_search(tmp_path, audio) == expected_state
