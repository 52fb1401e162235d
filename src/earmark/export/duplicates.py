"""Export groups of duplicates as CSV."""

from collections.abc import Iterable

from earmark.fileio.atomic_write import Output
from earmark.fileio.csv_writer import write_csv_rows
from earmark.fileio.output_registry import open_output
from earmark.library.results import Duplicates

_FILE_COLUMNS = ("format", "codec", "sample_rate", "bit_depth", "channels", "bit_rate", "size")


def write_duplicates_csv(
    groups: Iterable[Duplicates], output: Output, *, force: bool = False
) -> None:
    """Write one CSV row for each file of each group.

    Parameters
    ----------
    groups : iterable of Duplicates
    output : path or binary file
    force : bool
        Overwrite an existing file that Earmark did not write.
    """
    header = ["group", "path", "keep", "relation", "duration", *_FILE_COLUMNS]
    header += ["reason", "freed_bytes", "differences"]
    rows = (
        [
            *(number, entry.path, entry.path == group.keep, entry.relation or group.relation),
            round(entry.duration, 3),
            *(getattr(entry, column) for column in _FILE_COLUMNS),
            *((group.reason, group.freed_bytes) if entry.path == group.keep else (None, None)),
            ", ".join(entry.differences),
        ]
        for number, group in enumerate(groups, 1)
        for entry in group.entries
    )
    with open_output(output, force=force) as file:
        write_csv_rows(file, header, rows)
