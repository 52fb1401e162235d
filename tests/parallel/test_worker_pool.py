import logging
import os
import weakref
from contextlib import closing

import pytest

from earmark import AudioError
from earmark.audio.resampling import Resampler
from earmark.errors import InternalError
from earmark.parallel import worker_pool
from earmark.parallel.task import run_batch
from earmark.parallel.worker_pool import WorkerPool, map_ordered


@pytest.mark.parametrize(
    ("bad_item", "reason"),
    [
        ("crash", "crashed"),
        pytest.param("hang", "timed out after 4 s", marks=pytest.mark.slow),
        ("bug", "KeyError"),
    ],
)
def test_map_ordered_isolates_a_failing_item(double_or_fail, monkeypatch, bad_item, reason):
    monkeypatch.setattr(worker_pool, "BASE_TIMEOUT_SECONDS", 4 if bad_item == "hang" else 60)
    results = dict(map_ordered(double_or_fail, [*range(20), bad_item, *range(20, 40)], jobs=2))
    error = results.pop(bad_item)
    assert isinstance(error, AudioError)
    assert reason in str(error)
    assert list(results.items()) == [(number, 2 * number) for number in range(40)]


@pytest.mark.parametrize("items", [["bug"], ["bug", 1]], ids=["in process", "in a worker"])
def test_map_ordered_keeps_and_logs_the_traceback_of_a_bug(double_or_fail, caplog, items):
    with caplog.at_level(logging.DEBUG, "earmark"):
        error = dict(map_ordered(double_or_fail, items, jobs=1))["bug"]
    assert isinstance(error, InternalError)
    assert "in double_or_fail" in error.__notes__[0]
    assert "in double_or_fail" in caplog.text


def test_worker_pool_starts_no_more_workers_than_items():
    with closing(WorkerPool(jobs=16)) as pool:
        assert dict(pool.map(lambda _: os.getpid(), [0]))[0] != os.getpid()
        assert len(pool._local_backend._executor._processes) == 1


def test_run_batch_releases_the_frames_of_a_failed_task():
    # A resampler that outlived its task was reported by nanobind as leaked, at exit.
    references = []

    def reject_item(item):
        references.append(weakref.ref(resampler := Resampler(44_100, 16_000)))
        raise AudioError(f"rejected while {resampler} was open")

    (error,) = run_batch(reject_item, [0])
    assert isinstance(error, AudioError)
    assert references[0]() is None
