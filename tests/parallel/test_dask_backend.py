"""A real Dask scheduler and two workers, on loopback."""

import os
import socket
import time
from contextlib import closing

import numpy as np
import pytest
from distributed import Client, LocalCluster
from synthesis import write_audio

import earmark
from earmark.parallel import dask_backend, worker_pool
from earmark.parallel.worker_pool import WorkerPool, map_ordered
from earmark.synthesis.instruments import RATE, SYNTHESIZERS

pytestmark = pytest.mark.slow

CLUSTER_OPTIONS = {
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "scheduler_port": 0,
    "dashboard_address": None,
    "worker_dashboard_address": None,
}


@pytest.fixture(scope="module")
def address():
    with LocalCluster(n_workers=2, **CLUSTER_OPTIONS) as cluster:
        yield cluster.scheduler_address


def synthesize_sounds(count, seed=0):
    random = np.random.default_rng(seed)
    sounds = (SYNTHESIZERS[random.integers(len(SYNTHESIZERS))](random) for _ in range(count))
    return [0.5 * sound / np.abs(sound).max() for sound in sounds]


@pytest.fixture(scope="module")
def audio_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("audio")
    for index, sound in enumerate(synthesize_sounds(60)):
        write_audio(directory / f"{index}.wav", sound, RATE)
    (directory / "bad.wav").write_text("not audio")
    return directory


def test_index_loses_nothing_when_a_worker_is_killed(address, audio_directory, tmp_path):
    with Client(address, set_as_default=False) as client:
        worker_pids = [min(client.run(os.getpid).values())]

    def kill_worker_once(done, total):
        if done >= 10 and worker_pids:
            os.kill(worker_pids.pop(), 9)

    with (
        earmark.Library(tmp_path / "remote", cluster=address) as remote,
        earmark.Library(tmp_path / "local", jobs=1) as local,
    ):
        report = remote.index(audio_directory, progress=kill_worker_once)
        assert report == local.index(audio_directory)
        remote_hits, local_hits = (
            [(hit.path, hit.score) for hit in library.search(audio_directory / "0.wav", top=100)]
            for library in (remote, local)
        )
    assert (report.added, worker_pids) == (60, [])
    assert remote_hits == local_hits != []


def test_summarize_on_a_cluster_matches_a_local_run(address, tmp_path, earmark_cli):
    for seed in range(2):
        song = np.concatenate(2 * synthesize_sounds(40, seed))
        write_audio(tmp_path / f"songs/{seed}.flac", song, RATE)
    command = ["summarize", tmp_path / "songs", "--length", 10, "--json"]
    remote = earmark_cli(*command, "--cluster", address)
    assert remote.records == earmark_cli(*command, "--jobs", 1).records
    assert (remote.returncode, len(remote.records)) == (0, 2)


def test_dask_backend_frees_the_threads_of_hung_and_crashed_tasks(
    address, double_or_fail, monkeypatch
):
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2)
        worker_pids = client.run(os.getpid)
        monkeypatch.setattr(worker_pool, "BASE_TIMEOUT_SECONDS", 4)
        items = ["hang", "hang", "crash", 1, 2]
        results = [result for _, result in map_ordered(double_or_fail, items, cluster=address)]
        assert ["timed out" in str(result) for result in results[:2]] == [True, True]
        assert ("crashed" in str(results[2]), results[3:]) == (True, [2, 4])
        assert not any(client.run(lambda dask_worker: len(dask_worker.state.executing)).values())
        assert client.run(os.getpid) == worker_pids


def test_dask_backend_does_not_count_queued_time(address, double_or_fail, monkeypatch):
    monkeypatch.setattr(worker_pool, "BASE_TIMEOUT_SECONDS", 3)
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2)
        blockers = [
            client.submit(time.sleep, 7, workers=[worker], pure=False, priority=9)
            for worker in client.nthreads()
        ]
        assert dict(map_ordered(double_or_fail, [1, 2], cluster=address)) == {1: 2, 2: 4}
        assert any(blocker.done() for blocker in blockers)


def test_dask_backend_reports_a_lost_scheduler(monkeypatch):
    monkeypatch.setattr(dask_backend, "CONNECT_TIMEOUT_SECONDS", 3)
    with (
        LocalCluster(n_workers=1, **CLUSTER_OPTIONS) as cluster,
        closing(WorkerPool(cluster=cluster.scheduler_address)) as pool,
    ):
        results = pool.map(time.sleep, [0.05] * 200)
        next(results)
        cluster.close()
        with pytest.raises(earmark.EarmarkError, match="lost the connection to the Dask scheduler"):
            list(results)


def test_dask_backend_names_an_unreachable_scheduler(audio_directory, earmark_cli, monkeypatch):
    monkeypatch.setattr(dask_backend, "CONNECT_TIMEOUT_SECONDS", 1)
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed_port.getsockname()[1]}"
        run = earmark_cli("index", audio_directory, "--cluster", address)
    assert run.returncode == 1
    assert f"no Dask scheduler answers at {address}" in run.stderr


def test_dask_backend_rejects_another_version(address, audio_directory, earmark_cli, monkeypatch):
    monkeypatch.setattr(dask_backend, "__version__", "99")
    run = earmark_cli("index", audio_directory, "--cluster", address)
    assert (run.returncode, "install the same version" in run.stderr) == (1, True)


def test_dask_backend_rejects_a_worker_without_the_files(address, tmp_path, monkeypatch):
    (tmp_path / "local.wav").write_text("content")
    # The workers have another working directory, so they cannot resolve this relative path.
    monkeypatch.chdir(tmp_path)
    with pytest.raises(earmark.EarmarkError, match=r"cannot read local\.wav"):
        list(map_ordered(len, ["local.wav"], cluster=address))
