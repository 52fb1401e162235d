"""`earmark status`."""

from typing import Annotated

from typer import Option

import earmark
from earmark.cli.library import EMPTY_LIBRARY_MESSAGE
from earmark.cli.options import JsonOption, LibraryOption
from earmark.cli.output import (
    format_count,
    format_time,
    print_json,
    print_line,
    print_message,
    print_table,
)
from earmark.errors import DamagedLibraryError
lazy from earmark.library.results import IndexedDirectory, Status

_MAX_CATEGORY_COUNT = 12


def status_command(
    library_directory: LibraryOption = None,
    check: Annotated[
        bool, Option("--check", metavar="", help="Read the whole library, and report damage.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Show what the library holds, and what it skipped."""
    with earmark.Library(library_directory, create=False) as library:
        if check and (damage := library.check()):
            if json:
                print_json({"path": library.folder, "damage": damage})
            for description in damage:
                print_message(description)
            raise DamagedLibraryError(
                f"the library {library.folder} is damaged; `earmark index` repairs it"
            )
        status = library.status()
    if json:
        print_json(status)
        return
    _print_status(status)
    if check:
        print_line()
        print_line("No damage was found.")


def _print_status(status: Status) -> None:
    print_line(f"Library  {status.path} ({status.bytes / 1e6:,.1f} MB)")
    offline = f", {status.offline:,} of them offline" if status.offline else ""
    files = format_count(status.files, "file")
    print_line(f"Holds    {files}{offline}, lasting {format_time(status.seconds)}")
    if status.methods:
        print_line(f"Methods  {', '.join(f'{name} ({n:,})' for name, n in status.methods.items())}")
    if status.model:
        print_line(f"Model    {status.model}")
    if status.pending:
        print_line(f"Pending  {format_count(status.pending, 'file')}, for `earmark backfill`")
    if status.categories:
        counts = [f"{name} ({count:,})" for name, count in status.categories.items()]
        if len(counts) > _MAX_CATEGORY_COUNT:
            counts[_MAX_CATEGORY_COUNT:] = [f"{len(counts) - _MAX_CATEGORY_COUNT} more in --json"]
        uncertain_count = status.files - sum(status.categories.values())
        print_line(f"Category {', '.join(counts)}; none ({uncertain_count:,})")
    if status.folders:
        print_line()
        rows = [(f"{each.files:,}", each.path, _format_state(each)) for each in status.folders]
        print_table(["Files", "Directory", "State"], rows)
    else:
        print_message(EMPTY_LIBRARY_MESSAGE)
    if status.skipped:
        print_line()
        print_table(["Skipped", "Reason"], [(skip.path, skip.reason) for skip in status.skipped])
    if status.partial:
        print_line()
        partial_rows = [(file.path, file.reason) for file in status.partial]
        print_table(["Read in part", "Reason"], partial_rows)


def _format_state(directory: IndexedDirectory) -> str:
    if directory.offline:
        return "offline"
    return "" if directory.complete else "scan not finished"
