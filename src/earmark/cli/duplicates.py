"""`earmark duplicates`."""

from pathlib import Path
from typing import Annotated

from typer import Option
lazy from rich.filesize import decimal as format_size

import earmark
from earmark.cli.library import EMPTY_LIBRARY_MESSAGE, update_index
from earmark.cli.options import ForceOption, InOption, JobsOption, JsonOption, LibraryOption
from earmark.cli.output import (
    format_count,
    format_time,
    print_json,
    print_message,
    print_table,
    show_progress,
)
lazy from earmark.export.duplicates import write_duplicates_csv
lazy from earmark.library.results import DuplicateEntry, Duplicates

_COLUMNS = ("Group", "Relation", "Length", "Format", "Rate", "Bits", "Ch", "kbit/s", "Size")
_MAX_PRINTED_DIFFERENCES = 6


def duplicates_command(
    within: InOption = None,
    variants: Annotated[
        bool,
        Option(
            "--variants",
            metavar="",
            help="Also list edited versions, and files that cannot be verified.",
        ),
    ] = False,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write one row for each file.")] = None,
    force: ForceOption = False,
    library_directory: LibraryOption = None,
    jobs: JobsOption = None,
    json: JsonOption = False,
) -> None:
    """List identical files and verified copies, and which one to keep. Nothing is deleted."""
    with earmark.Library(library_directory, jobs=jobs, create=bool(within)) as library:
        if within:
            update_index(library, within)
        with show_progress("Comparing") as progress:
            groups = library.duplicates(within=within or (), variants=variants, progress=progress)
        if library.is_empty:
            print_message(EMPTY_LIBRARY_MESSAGE)
    if json:
        for group in groups:
            print_json(group)
    else:
        _print_groups(groups)
    if csv:
        write_duplicates_csv(groups, csv, force=force)


def _print_groups(groups: list[Duplicates]) -> None:
    rows = [
        (number, *_format_entry(entry), _format_note(group, entry))
        for number, group in enumerate(groups, 1)
        for entry in sorted(group.entries, key=lambda entry: entry.path != group.keep)
    ]
    if rows:
        print_table([*_COLUMNS, "File", "Note"], rows, note_column_count=1)
    variant_count = sum(group.relation == "variant" for group in groups)
    summary = f"{format_count(len(groups) - variant_count, 'group')} of duplicates"
    if freed_bytes := sum(group.freed_bytes for group in groups):
        summary += f"; keeping one file of each would free {format_size(freed_bytes)}"
    print_message(summary)
    if variant_count:
        print_message(f"{format_count(variant_count, 'group')} of variants, which are not copies")


def _format_entry(entry: DuplicateEntry) -> tuple[object, ...]:
    return (
        *(entry.relation or "keep", format_time(entry.duration), entry.format),
        *(entry.sample_rate or "", entry.bit_depth or "", entry.channels or ""),
        round(entry.bit_rate / 1000) if entry.bit_rate else "",
        format_size(entry.size) if entry.size else "",
        entry.path,
    )


def _format_note(group: Duplicates, entry: DuplicateEntry) -> str:
    if entry.relation == "unverified":
        return "offline" if entry.offline else "changed or unreadable since the last scan"
    if entry.path == group.keep:
        freed = f"; frees {format_size(group.freed_bytes)}" if group.freed_bytes else ""
        return group.reason + freed
    if not entry.differences:
        return ""
    omitted_count = len(entry.differences) - _MAX_PRINTED_DIFFERENCES
    omitted = f" and {omitted_count} more" if omitted_count > 0 else ""
    return f"differs: {', '.join(entry.differences[:_MAX_PRINTED_DIFFERENCES])}{omitted}"
