"""Long operations, run in sequence by one thread while other threads handle requests."""

import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from earmark.errors import EarmarkError
from earmark.fileio.sanitize import escape_control_characters
from earmark.parallel.worker_pool import ProgressCallback

type TaskPhase = Literal["idle", "waiting", "running", "done", "failed"]

# Windows delivers Ctrl-C only between waits.
_POLL_INTERVAL_SECONDS = 0.2


@dataclass(frozen=True, slots=True)
class TaskStatus[Result]:
    """An immutable snapshot of a task's state."""

    phase: TaskPhase = "idle"
    done: int = 0
    total: int = 0
    #: The number of runs that have ended.
    runs: int = 0
    result: Result | None = None
    error: str | None = None


class _TaskCanceled(BaseException):
    """Raised by a progress callback. Like KeyboardInterrupt, it passes `except Exception`."""


class TaskQueue:
    """A FIFO queue of functions."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    def add_function(self, function: Callable[[], None]) -> None:
        """Queue `function` after those that are already waiting."""
        self._queue.put(function)

    def run_while(self, should_continue: Callable[[], bool]) -> None:
        """Call the queued functions in this thread, until `should_continue` returns False."""
        while should_continue():
            with suppress(queue.Empty):
                self._queue.get(timeout=_POLL_INTERVAL_SECONDS)()


class BackgroundTask[Result]:
    """One kind of operation, and the status of its latest run."""

    def __init__(self, task_queue: TaskQueue) -> None:
        self._task_queue = task_queue
        self._lock = threading.Lock()
        self._pending_count = 0
        self._canceled = threading.Event()
        self.status: TaskStatus[Result] = TaskStatus()

    def submit_run(
        self, function: Callable[[ProgressCallback], Result], *, even_if_busy: bool = False
    ) -> None:
        """Queue a run of `function`. By default this does nothing if a run is pending."""
        with self._lock:
            if self._pending_count and not (even_if_busy or self._canceled.is_set()):
                return
            if not self._pending_count:
                self.status = TaskStatus("waiting", runs=self.status.runs)
            if self._canceled.is_set():
                self._canceled = threading.Event()
            self._pending_count += 1
            canceled = self._canceled
            self._task_queue.add_function(lambda: self._run_function(function, canceled))

    def cancel_runs(self) -> None:
        """Stop each pending run at its next progress report."""
        self._canceled.set()

    def discard_result(self) -> None:
        """Drop a result that may be stale."""
        with self._lock:
            if self.status.phase == "done":
                self.status = TaskStatus(runs=self.status.runs)

    def _run_function(
        self, function: Callable[[ProgressCallback], Result], canceled: threading.Event
    ) -> None:
        def report_progress(done: int, total: int) -> None:
            if canceled.is_set():
                raise _TaskCanceled
            self.status = replace(self.status, phase="running", done=done, total=total, error=None)

        try:
            report_progress(0, 0)
            status = TaskStatus("done", result=function(report_progress))
        except _TaskCanceled:
            status = TaskStatus()
        except Exception as error:
            is_expected = isinstance(error, EarmarkError | OSError)
            logging.getLogger("earmark").error(
                "earmark: %s", escape_control_characters(str(error)), exc_info=not is_expected
            )
            status = TaskStatus("failed", error=str(error))
        with self._lock:
            self._pending_count -= 1
            phase = "waiting" if self._pending_count else status.phase
            self.status = replace(status, phase=phase, runs=self.status.runs + 1)
