"""A fault-tolerant map of one function over files, in local processes or on a cluster."""

import logging
import os
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress

from earmark.errors import EarmarkError, InternalError, UsageError
from earmark.parallel.task import IndexedResults, Timeout, run_batch
lazy from earmark.parallel.dask_backend import DaskBackend
lazy from earmark.parallel.local_backend import LocalBackend

#: Called with the number of completed files and the total.
type ProgressCallback = Callable[[int, int], None]

# Far longer than any real analysis takes.
BASE_TIMEOUT_SECONDS, _TIMEOUT_SECONDS_PER_MEGABYTE = 90.0, 40.0
# On one core, a large pretrained model runs slower than real time.
_MODEL_TIMEOUT_FACTOR = 30

_logger = logging.getLogger(__name__)


class WorkerPool:
    """Worker processes, started when first needed and kept until `close`.

    Parameters
    ----------
    jobs
        The number of local processes; by default, one per core.
    cluster
        The address of a Dask scheduler, whose workers are used instead.
    """

    def __init__(self, *, jobs: int | None = None, cluster: str | None = None) -> None:
        if jobs is not None and jobs < 1:
            raise UsageError(f"invalid jobs={jobs}; it must be at least 1")
        self._jobs, self._cluster = jobs, cluster
        self._local_backend: LocalBackend | None = None
        self._dask_backend: DaskBackend | None = None
        self._timeout_factor = 1

    def configure_for_model(self, jobs: int | None) -> None:
        """Extend the timeout for a pretrained model, and use `jobs` as the default worker count."""
        if jobs and not self._jobs:
            self.close()  # Running workers were started with the default count.
        self._jobs, self._timeout_factor = self._jobs or jobs, _MODEL_TIMEOUT_FACTOR

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        *,
        path: Callable[[Item], object] = lambda item: item,
    ) -> IndexedResults[Result]:
        """Yield each item's index with its result or its error, in order of completion.

        `path` returns the file of an item. An item that crashes or hangs its worker gets an
        `AudioError`, and the other items are unaffected. An unexpected exception becomes an
        `InternalError`, and its traceback is logged at level DEBUG.
        """
        if not items:
            return
        paths = [path(item) for item in items]
        sizes = [_get_file_size(each) for each in paths]
        factor = self._timeout_factor
        timeout = Timeout(factor * BASE_TIMEOUT_SECONDS, factor * _TIMEOUT_SECONDS_PER_MEGABYTE)
        if self._cluster is None:
            self._local_backend = self._local_backend or LocalBackend(self._jobs)
            results = self._local_backend.map(function, items, sizes, timeout)
        else:
            self._dask_backend = self._dask_backend or DaskBackend(self._cluster)
            sample_path = next((str(p) for p, size in zip(paths, sizes, strict=True) if size), None)
            results = self._dask_backend.map(function, items, sizes, timeout, sample_path)
        with closing(results):
            for index, result in results:
                _log_internal_error(paths[index], result)
                yield index, result

    def close(self) -> None:
        """Stop the local workers, or disconnect from the cluster."""
        if backend := self._local_backend or self._dask_backend:
            backend.close()
        self._local_backend = self._dask_backend = None


def map_ordered[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    path: Callable[[Item], object] = lambda item: item,
    uses_model: bool = False,
) -> Generator[tuple[Item, Result | EarmarkError]]:
    """Yield each item with its result or its error, in input order. See `WorkerPool.map`.

    A single item runs in this process, which saves starting another. `uses_model` extends the
    timeout for a pretrained model.
    """
    with closing(WorkerPool(jobs=jobs, cluster=cluster)) as pool:
        if len(items) == 1 and cluster is None:
            (result,) = run_batch(function, items)
            _log_internal_error(path(items[0]), result)
            yield items[0], result
            return
        if uses_model:
            pool.configure_for_model(jobs)
        completed: dict[int, Result | EarmarkError] = {}
        next_index = 0
        for index, result in pool.map(function, items, path=path):
            completed[index] = result
            while next_index in completed:
                yield items[next_index], completed.pop(next_index)
                next_index += 1


def _log_internal_error(path: object, result: object) -> None:
    if isinstance(result, InternalError):
        _logger.debug("internal error in the task for %r\n%s", str(path), *result.__notes__)


def _get_file_size(path: object) -> int:
    if isinstance(path, str | os.PathLike):
        with suppress(OSError, ValueError):
            return os.path.getsize(path)
    return 0
