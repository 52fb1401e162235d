import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from synthesis import write_audio

import earmark
from earmark.library.indexing.ingestion import Ingester
from earmark.library.storage.database import FILE_NAME
from earmark.synthesis.instruments import RATE, SYNTHESIZERS, SYNTHESIZERS_BY_NAME


class SoundFactory:
    """Writes a different sound at each call, of the instrument in the file's name if it has one."""

    def __init__(self, directory):
        self.directory, self._rng = directory, np.random.default_rng(0)

    def synthesize_samples(self, name):
        named = [each for key, each in SYNTHESIZERS_BY_NAME.items() if key in name.lower()]
        synthesizers = named or SYNTHESIZERS
        samples = synthesizers[self._rng.integers(len(synthesizers))](self._rng)
        return 0.5 * samples / np.abs(samples).max()

    def __call__(self, name, **options):
        return write_audio(self.directory / name, self.synthesize_samples(name), RATE, **options)


@pytest.fixture
def write_sound(tmp_path):
    return SoundFactory(tmp_path)


@pytest.fixture(scope="session")
def shared_workers():
    """One worker process for all tests, since starting one takes longer than most tests."""
    from earmark.parallel.worker_pool import WorkerPool

    with closing(WorkerPool(jobs=1)) as workers:
        yield workers


@pytest.fixture
def open_library(shared_workers, monkeypatch):
    """Like `earmark.Library`, on the shared worker."""

    class SharedPool:
        def __init__(self, **_):
            self.map = shared_workers.map

        def close(self):
            pass

    monkeypatch.setattr("earmark.library.library.WorkerPool", SharedPool)
    return earmark.Library


@pytest.fixture
def library(tmp_path, open_library):
    with open_library(tmp_path / "library") as opened:
        yield opened


@pytest.fixture
def drive(write_sound, library, tmp_path):
    """An indexed directory of four files."""
    for name in ("kick.wav", "snare.wav", "inner/bell.flac", "inner/bird.wav"):
        write_sound(f"drive/{name}")
    assert library.index(tmp_path / "drive") == earmark.IndexReport(added=4)
    return tmp_path / "drive"


@pytest.fixture
def analyzed_names(monkeypatch):
    """The names of the files that were dispatched to workers for analysis."""
    names, analyze_groups = [], Ingester._analyze_groups

    def record_names(self, groups):
        names.extend(os.path.basename(group[0].path) for group in groups)  # noqa: PTH119
        analyze_groups(self, groups)

    monkeypatch.setattr(Ingester, "_analyze_groups", record_names)
    return names


@pytest.fixture
def run_sql():
    """Run a script on a library's database, from another connection."""

    def run_script(directory, sql):
        with closing(sqlite3.connect(directory / FILE_NAME)) as connection:
            connection.executescript(sql)

    return run_script
