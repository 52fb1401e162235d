"""Workers on a Dask cluster.

Each Dask thread runs its tasks in a child process. So a timeout starts when the task does, not
while it is queued, and a hung or crashing file costs the cluster neither a thread nor a worker.
"""

import multiprocessing
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait

from earmark.errors import EarmarkError, UnavailableError, import_extra
from earmark.parallel.local_backend import LocalBackend
from earmark.parallel.task import IndexedResults, Timeout, split_into_batches
from earmark.version import __version__

CONNECT_TIMEOUT_SECONDS = 10
#: A cluster that has had no workers for this long is not waited for.
NO_WORKERS_TIMEOUT_SECONDS = 90
_POLL_SECONDS = 2

_thread_state = threading.local()


class DaskBackend:
    """A connection to a scheduler, which reassigns the tasks of a lost worker by itself."""

    def __init__(self, address: str) -> None:
        self._distributed = import_extra("distributed", "cluster")
        self._address = address
        try:
            self._client = self._distributed.Client(
                address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise EarmarkError(f"no Dask scheduler answers at {address}: {error}") from error
        self._executor = self._client.get_executor(pure=False)

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        sizes: Sequence[int],
        timeout: Timeout,
        sample_path: str | None,
    ) -> IndexedResults[Result]:
        """Apply `function` to `items`, on workers that must be able to read `sample_path`."""
        running: dict[Future[list[Result | EarmarkError]], Sequence[int]] = {}
        try:
            self._check_workers(sample_path)
            thread_count = max(1, self._count_threads())
            pending = deque(split_into_batches(sizes, thread_count))
            while pending or running:
                while pending and len(running) < 2 * thread_count:
                    batch = pending.popleft()
                    args = function, [items[i] for i in batch], [sizes[i] for i in batch], timeout
                    running[self._executor.submit(_run_in_child_process, *args)] = batch
                for future in self._wait_for_any(list(running)):
                    batch = running.pop(future)
                    if isinstance(future.exception(), self._distributed.KilledWorker):
                        error = UnavailableError("every Dask worker that was given it died")
                        yield from ((index, error) for index in batch)
                    else:
                        yield from zip(batch, future.result(), strict=True)
        except (CancelledError, OSError, self._distributed.client.ClosedClientError) as error:
            raise self._make_connection_error() from error
        finally:
            for future in running:
                future.cancel()

    def close(self) -> None:
        """Disconnect from the scheduler."""
        self._client.close()

    def _check_workers(self, path: str | None) -> None:
        # A nested function is pickled by value, so it runs on a worker without Earmark too.
        def inspect_worker() -> tuple[str, bool]:
            import os
            from importlib.util import find_spec

            version = __import__("earmark").__version__ if find_spec("earmark") else "none"
            return version, path is None or os.access(path, os.R_OK)

        self._count_threads()
        try:
            self._client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise EarmarkError(f"the cluster at {self._address} has no workers") from error
        replies = self._client.run(inspect_worker, on_error="ignore")
        for worker, (version, can_read) in replies.items():
            if version != __version__:
                raise EarmarkError(
                    f"the worker at {worker} has Earmark {version} and this is "
                    f"{__version__}; install the same version on every machine"
                )
            if not can_read:
                raise EarmarkError(
                    f"the worker at {worker} cannot read {path}; "
                    "every worker must see the files at the same paths"
                )

    def _count_threads(self) -> int:
        if self._client.status != "running":
            raise self._make_connection_error()
        return sum(self._client.nthreads().values())

    def _wait_for_any[Result](self, futures: Sequence[Future[Result]]) -> list[Future[Result]]:
        """Wait until a future is done, for as long as the cluster has workers."""
        last_seen = time.monotonic()
        while not (done := wait(futures, _POLL_SECONDS, FIRST_COMPLETED).done):
            if self._count_threads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > NO_WORKERS_TIMEOUT_SECONDS:
                raise EarmarkError(f"the cluster at {self._address} has lost all its workers")
        return list(done)

    def _make_connection_error(self) -> EarmarkError:
        return EarmarkError(
            f"lost the connection to the Dask scheduler at {self._address}; "
            "run the command again to resume"
        )


def _run_in_child_process[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    sizes: Sequence[int],
    timeout: Timeout,
) -> list[Result | EarmarkError]:
    """Run a batch on a Dask worker, in the calling thread's child process."""
    if not hasattr(_thread_state, "backend"):
        # Dask's workers are daemonic, which forbids children lest they outlive it. Ours cannot.
        multiprocessing.current_process().daemon = False
        _thread_state.backend = LocalBackend(jobs=1)
    results = dict(_thread_state.backend.map(function, items, sizes, timeout))
    return [results[index] for index in range(len(items))]
