"""The commands that maintain a library: `index`, `backfill`, `backup` and `forget`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import earmark
from earmark.cli.options import (
    ClusterOption,
    JobsOption,
    JsonOption,
    LibraryOption,
    ModelOption,
    SearchMethodOption,
)
from earmark.cli.output import format_count, print_json, print_line, print_message, show_progress
from earmark.errors import EarmarkError
lazy from earmark.library.results import IndexReport

EMPTY_LIBRARY_MESSAGE = "the library is empty; add a directory with `earmark index PATH`"
# Every `--in` reports the same unreadable files again, and they should not hide the results.
_MAX_SKIPS_SHOWN, _MAX_SKIPS_SHOWN_BY_IN = 20, 3


def index_command(
    paths: Annotated[
        list[str] | None,
        Argument(metavar="PATH", help="Directories or files. With none, all that were indexed."),
    ] = None,
    library_directory: LibraryOption = None,
    method: SearchMethodOption = "default",
    model: ModelOption = None,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
    json: JsonOption = False,
) -> None:
    """Add directories or files to the library, or bring them up to date."""
    with (
        earmark.Library(
            library_directory, model=model, jobs=jobs, cluster=cluster, create=bool(paths)
        ) as library,
        show_progress("Analyzing") as progress,
    ):
        report = library.index(*paths or (), method=method, progress=progress)
    if json:
        print_json(report)
    else:
        _print_skips(report, _MAX_SKIPS_SHOWN)
        states = ("added", "updated", "moved", "removed", "unchanged", "offline", "unread")
        counts = {state: getattr(report, state) for state in states}
        counts["skipped"] = len(report.skipped)
        counts |= {"read in part": len(report.partial), "ignored": len(report.ignored)}
        print_line(", ".join(f"{n:,} {state}" for state, n in counts.items() if n) or "no files")
    if report.read_nothing or report.unread:
        raise EarmarkError(_explain_failed_scan(report, paths or ()))


def update_index(library: earmark.Library, paths: Sequence[str], method: str = "default") -> None:
    """Scan `paths` for `--in`. The files of an offline drive can still be searched."""
    with show_progress("Analyzing") as progress:
        report = library.index(*paths, method=method, progress=progress)
    _print_skips(report, _MAX_SKIPS_SHOWN_BY_IN)
    if report.unread or (report.read_nothing and not report.offline):
        raise EarmarkError(_explain_failed_scan(report, paths))


def backfill_command(
    library_directory: LibraryOption = None,
    method: SearchMethodOption = "default",
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
    json: JsonOption = False,
) -> None:
    """Compute the analysis that indexed files lack, as after an upgrade. It can be resumed."""
    with (
        earmark.Library(library_directory, jobs=jobs, cluster=cluster, create=False) as library,
        show_progress("Backfilling") as progress,
    ):
        file_count = library.backfill(method=method, progress=progress)
    if json:
        print_json({"backfilled": file_count})
    else:
        print_line(f"{format_count(file_count, 'file')} backfilled")


def backup_command(
    output_directory: Annotated[
        Path, Argument(metavar="DIR", help="The directory of the copy, which --library can open.")
    ],
    library_directory: LibraryOption = None,
    force: Annotated[
        bool, Option("--force", metavar="", help="Replace an earlier backup.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Write a consistent copy of the library, even during a scan."""
    with earmark.Library(library_directory, create=False) as library:
        path = library.backup(output_directory, force=force)
    if json:
        print_json({"path": path})
    else:
        print_line(f"Wrote {path}")


def forget_command(
    paths: Annotated[list[str], Argument(metavar="PATH", help="Directories or files.")],
    library_directory: LibraryOption = None,
    json: JsonOption = False,
) -> None:
    """Remove directories or files from the library. The files themselves are not touched."""
    with earmark.Library(library_directory, create=False) as library:
        file_count = library.forget(*paths)
    if json:
        print_json({"forgotten": file_count})
    else:
        print_line(f"{format_count(file_count, 'file')} forgotten")


def _print_skips(report: IndexReport, max_count: int) -> None:
    for label, skips, command in (
        ("skipped", report.skipped, "status"),
        ("partly read", report.partial, "status"),
        ("ignored", report.ignored, "index --json"),
    ):
        for skip in skips[:max_count]:
            print_message(f"{label} {skip.path}: {skip.reason}")
        if (remaining_count := len(skips) - max_count) > 0:
            print_message(f"{label} {remaining_count:,} more; `earmark {command}` lists them")


def _explain_failed_scan(report: IndexReport, paths: Sequence[str]) -> str:
    if report.unread:
        return (
            f"a drive was disconnected during the scan, with {format_count(report.unread, 'file')} "
            "unread; connect it and scan again"
        )
    if report.offline:
        return (
            f"{format_count(report.offline, 'file')} offline and kept; connect the drive and retry"
        )
    if not paths:
        return EMPTY_LIBRARY_MESSAGE
    return f"no audio could be read in {paths[0] if len(paths) == 1 else 'these paths'}"
