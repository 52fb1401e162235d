"""Tables, JSON, messages and progress. A user's text is always escaped."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache

lazy from rich.console import Console
lazy from rich.progress import MofNCompleteColumn, Progress
lazy from rich.table import Table
lazy from rich.text import Text

from earmark.fileio.sanitize import escape_control_characters
from earmark.serialization import to_jsonable

_NUMBER_PATTERN = re.compile(r"[-+\d.,:%\s]*s?")


def escape_text(value: object) -> str:
    """Return `value` on one line, with terminal control characters escaped."""
    return escape_control_characters(str(value))


def format_time(seconds: float) -> str:
    """Format a time as `m:ss.cc`, or `h:mm:ss.cc` from one hour up."""
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{hours}:{hundredths / 100:05.2f}"


def format_count(number: int, noun: str) -> str:
    """Format a number with its noun: `1 file`, `2,000 files`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def print_json(record: object) -> None:
    """Print one line of JSON on standard output."""
    print(json.dumps(to_jsonable(record)), flush=True)


def print_line(text: str = "") -> None:
    """Print one line of results on standard output."""
    print(escape_text(text), flush=True)


def print_message(text: str) -> None:
    """Print one message on standard error."""
    print(escape_text(text), file=sys.stderr, flush=True)


def print_table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    title: str | None = None,
    note_column_count: int = 0,
) -> None:
    """Print a table on standard output, without its empty columns. Numbers align right.

    In a terminal, the last `note_column_count` columns go under the column before them.
    """
    cells = [[escape_text(cell) for cell in row] for row in rows]
    column_count = len(columns) - (note_column_count if sys.stdout.isatty() else 0)
    column_indices = [index for index in range(column_count) if any(row[index] for row in cells)]
    table = Table(box=None, pad_edge=False, header_style="bold")
    for index in column_indices:
        is_numeric = all(_NUMBER_PATTERN.fullmatch(row[index]) for row in cells)
        table.add_column(
            Text(columns[index]),
            justify="right" if is_numeric else "left",
            overflow="fold",
            no_wrap=is_numeric,
        )
    for row in cells:
        texts = [Text(row[index]) for index in column_indices]
        if note := ", ".join(filter(None, row[column_count:])):
            texts[-1].append(f"\n  {note}", style="dim")
        table.add_row(*texts)
    # A pipe has no width, and a path folded over two lines is of no use to `grep`.
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    if title is not None:
        console.print(Text(escape_text(title), style="bold cyan"), soft_wrap=True)
    console.print(table)


@contextmanager
def show_progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback for (done, total), which draws a bar if standard error is a terminal."""
    with ExitStack() as stack:

        @cache
        def start_bar() -> Progress:
            bar = Progress(
                *Progress.get_default_columns(),
                MofNCompleteColumn(),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=sys.stdout.isatty(),
                # A long recording can take minutes, which would swing a short-term estimate.
                speed_estimate_period=600,
            )
            stack.enter_context(bar).add_task(label)
            return bar

        def update_bar(done: int, total: int) -> None:
            bar = start_bar()
            [task] = bar.tasks
            if done < task.completed:  # another pass has begun, at another speed
                bar.reset(task.id)
            bar.update(task.id, completed=done, total=total)

        yield update_bar if sys.stderr.isatty() else lambda done, total: None
