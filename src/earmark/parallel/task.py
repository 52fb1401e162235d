"""What a worker process runs, and how items are batched for it."""

import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass

from earmark.errors import EarmarkError, InternalError, ModelError

# Small files are sent in batches, so that the overhead per task is small beside the work.
_MAX_BATCH_FILES, _MAX_BATCH_BYTES = 32, 4 << 20

#: Each item's index with its result or its error, in order of completion.
type IndexedResults[Result] = Generator[tuple[int, Result | EarmarkError]]


@dataclass(frozen=True, slots=True)
class Timeout:
    """How long a task may run before it counts as hung."""

    base_seconds: float
    seconds_per_megabyte: float

    def get_seconds(self, byte_count: int) -> float:
        """Return the timeout of a task whose files hold `byte_count` bytes."""
        return self.base_seconds + self.seconds_per_megabyte * byte_count / 1e6

    def format_message(self, byte_count: int) -> str:
        """Return the error message for a file of `byte_count` bytes that timed out."""
        return (
            f"analysis timed out after {self.get_seconds(byte_count):.0f} s "
            f"({self.base_seconds:g} s + {self.seconds_per_megabyte:g} s per MB; "
            f"file size {byte_count / 1e6:.1f} MB)"
        )


def run_batch[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result | EarmarkError]:
    """Return the result or the error of `function` for each item. A `ModelError` propagates."""
    results: list[Result | EarmarkError] = []
    for item in items:
        try:
            results.append(function(item))
        except ModelError:
            raise
        except EarmarkError as error:
            # A traceback keeps the task's frames alive, with their open files and buffers.
            error.__cause__ = error.__context__ = None
            results.append(error.with_traceback(None))
        except Exception as error:
            failure = InternalError(f"internal error: {error!r}; --verbose shows the traceback")
            failure.add_note(traceback.format_exc().rstrip())
            results.append(failure)
    return results


def split_into_batches(sizes: Sequence[int], worker_count: int) -> Iterator[Sequence[int]]:
    """Yield ranges of indices, which shrink towards the end so that workers finish together."""
    start = byte_count = 0
    for stop, size in enumerate(sizes, 1):
        byte_count += size
        max_length = min(_MAX_BATCH_FILES, (len(sizes) - stop) / (2 * worker_count))
        if byte_count >= _MAX_BATCH_BYTES or stop - start >= max_length:
            yield range(start, stop)
            start, byte_count = stop, 0
