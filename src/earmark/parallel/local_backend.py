"""Worker processes on this machine, which are replaced when a file crashes or hangs one."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from multiprocessing import Pipe, connection
from typing import Any

import loky

from earmark.errors import AudioError, EarmarkError
from earmark.parallel.allocator import retain_freed_memory
from earmark.parallel.task import IndexedResults, Timeout, run_batch, split_into_batches

_IDLE_TIMEOUT_SECONDS = 60
_STARTUP_TIMEOUT_SECONDS = 90
_WORKER_ENVIRONMENT = {
    # The workers use all the cores between them, so threads inside each would only contend.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    # Loky restarts a worker that has grown by this many bytes. Its default is less than a model.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "16e9",
}


class LocalBackend:
    """A pool of up to `jobs` interpreters. Unlike `multiprocessing`, loky reruns no script."""

    def __init__(self, jobs: int | None) -> None:
        self._max_workers: int = jobs or loky.cpu_count()
        self._executor: Any = None
        self._worker_count = 0
        # Workers watch the read end, which closes when this process exits for any reason.
        self._parent_pipe_reader, self._parent_pipe_writer = Pipe(duplex=False)

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        sizes: Sequence[int],
        timeout: Timeout,
    ) -> IndexedResults[Result]:
        """Apply `function` to `items`, whose files have `sizes` bytes. See `WorkerPool.map`."""
        if min(len(items), self._max_workers) > self._worker_count:
            self._kill_workers()
            self._worker_count = min(len(items), self._max_workers)
        pending = deque(split_into_batches(sizes, self._worker_count))
        retries: deque[int] = deque()
        running: dict[Future[list[Result | EarmarkError]], Sequence[int]] = {}
        try:
            while pending or retries or running:
                # After a failure, the items in flight are retried one by one to find its cause.
                is_retry = bool(retries)
                queue = deque([[retries.popleft()]]) if is_retry else pending
                while queue and len(running) < 2 * self._worker_count:
                    batch = queue.popleft()
                    running[self._submit(run_batch, function, [items[i] for i in batch])] = batch
                byte_count = max(sum(sizes[i] for i in batch) for batch in running.values())
                done, _ = wait(running, timeout.get_seconds(byte_count), FIRST_COMPLETED)
                finished = [f for f in done if not isinstance(f.exception(), BrokenExecutor)]
                for future in finished:
                    yield from zip(running.pop(future), future.result(), strict=True)
                if finished:
                    continue
                self._kill_workers()
                interrupted = [*batch for batch in running.values()]
                running.clear()
                if not is_retry:
                    retries.extend(interrupted)
                    continue
                self._check_workers_start()
                reason = (
                    "the worker process crashed" if done else timeout.format_message(byte_count)
                )
                yield interrupted[0], AudioError(reason)
        finally:
            if running:
                self._kill_workers()

    def close(self) -> None:
        """Stop the workers."""
        self._kill_workers()
        self._parent_pipe_reader.close()
        self._parent_pipe_writer.close()

    def _submit[Result](self, function: Callable[..., Result], *args: object) -> Future[Result]:
        self._executor = self._executor or loky.ProcessPoolExecutor(
            self._worker_count,
            timeout=_IDLE_TIMEOUT_SECONDS,
            initializer=_initialize_worker,
            initargs=(self._parent_pipe_reader,),
            env=_WORKER_ENVIRONMENT,
        )
        future: Future[Result] = Future()
        try:
            future = self._executor.submit(function, *args)
        except BrokenExecutor as error:
            future.set_exception(error)
        return future

    def _kill_workers(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
            self._executor = None

    def _check_workers_start(self) -> None:
        """Raise if even a trivial task fails, so that no file is blamed for a broken install."""
        try:
            self._submit(int).result(_STARTUP_TIMEOUT_SECONDS)
        except (BrokenExecutor, TimeoutError) as error:
            raise EarmarkError("the workers have stopped, and new ones fail to start") from error


def _initialize_worker(parent_pipe: connection.Connection) -> None:
    """Leave Ctrl-C to the parent process, and exit when it does, even if it is killed."""

    def exit_with_parent() -> None:
        connection.wait([parent_pipe])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    retain_freed_memory()
