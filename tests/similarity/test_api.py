from dataclasses import dataclass

import pytest
from synthesis import RATE, make_noise

import earmark
from earmark.parallel.worker_pool import WorkerPool
from earmark.similarity import api
from earmark.similarity.default import DefaultSearch


@dataclass(frozen=True)
class FakeModelSearch(DefaultSearch):
    """The default method with the interface of one that uses a pretrained model."""

    name = "fake"
    model = None

    def check_model(self):
        pass

    def prepare_model(self):
        return 1


class PoolConfiguredError(Exception):
    pass


@pytest.mark.parametrize(
    "run",
    [
        lambda sounds, method: earmark.pairwise(sounds, method=method),
        lambda sounds, method: earmark.evaluate("search", sounds, labels="aa", method=method),
    ],
    ids=["pairwise", "evaluate"],
)
def test_model_method_gets_the_model_timeout(run, monkeypatch):
    def stop_at_configuration(pool, jobs):
        raise PoolConfiguredError

    monkeypatch.setattr(api, "_MIN_PARALLEL_SOURCES", 2)
    monkeypatch.setattr(WorkerPool, "configure_for_model", stop_at_configuration)
    with pytest.raises(PoolConfiguredError):
        run([earmark.Audio(make_noise(seed=seed), RATE) for seed in range(2)], FakeModelSearch())
