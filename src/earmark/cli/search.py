"""`earmark search`."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Annotated, Any

import typer
from typer import Argument, Option

import earmark
from earmark.cli.filter_options import add_filter_options
from earmark.cli.hits import (
    CopyToOption,
    CsvOption,
    CutToOption,
    PlaylistOption,
    export_hits,
    print_hits,
)
from earmark.cli.library import update_index
from earmark.cli.options import (
    FocusOption,
    ForceOption,
    InOption,
    InterferenceOption,
    JobsOption,
    JsonOption,
    LibraryOption,
    ModelOption,
    OrderOption,
    SearchMethodOption,
)
from earmark.cli.output import print_json, print_message, show_progress
from earmark.errors import AudioError, EarmarkError, UsageError
lazy from earmark.fileio.output_registry import check_report_path
lazy from earmark.fileio.paths import make_absolute
lazy from earmark.library.results import Hit
lazy from earmark.library.retrieval.request import SearchRequest


def _define_query_option(name: str, metavar: str, help: str, **limits: Any) -> Any:
    return Option(name, metavar=metavar, help=help, rich_help_panel="Query", **limits)


@add_filter_options
def search_command(
    queries: Annotated[
        list[str] | None, Argument(metavar="QUERY", help="Audio files, each searched for.")
    ] = None,
    within: InOption = None,
    top: Annotated[int, Option(metavar="N", min=1, help="Hits for each query.")] = 10,
    per_file: Annotated[int, Option(metavar="N", min=1, help="Hits in one file.")] = 1,
    all_copies: Annotated[
        bool,
        Option("--all-copies", metavar="", help="List each copy of a recording as its own hit."),
    ] = False,
    start: Annotated[float, _define_query_option("--from", "S", "Its start time.", min=0)] = 0.0,
    end: Annotated[float | None, _define_query_option("--to", "S", "Its end time.", min=0)] = None,
    like: Annotated[
        list[str] | None, _define_query_option("--like", "FILE", "A further example; repeatable.")
    ] = None,
    unlike: Annotated[
        list[str] | None,
        _define_query_option("--unlike", "FILE", "A negative example; repeatable."),
    ] = None,
    text: Annotated[
        str | None, _define_query_option("--text", "WORDS", 'What it sounds like: "dog bark".')
    ] = None,
    directories: Annotated[
        list[str] | None,
        Option(
            "--folder", metavar="PATH", help="Only here, without a scan.", rich_help_panel="Filters"
        ),
    ] = None,
    focus: FocusOption = None,
    order: OrderOption = None,
    interference: InterferenceOption = None,
    csv: CsvOption = None,
    playlist: PlaylistOption = None,
    copy_to: CopyToOption = None,
    cut_to: CutToOption = None,
    force: ForceOption = False,
    library_directory: LibraryOption = None,
    method: SearchMethodOption = "default",
    model: ModelOption = None,
    jobs: JobsOption = None,
    json: JsonOption = False,
    **filters: Any,
) -> None:
    """Find the sounds in the library that are most like each query, and where in their files."""
    filters = {
        name: value for name, value in filters.items() if value is not None and value is not False
    }
    if not (queries or like or text is not None or filters):
        raise UsageError(
            "give a sound to search with, words as --text, or a filter such as --match"
        )
    if within and directories:
        raise UsageError("give --in, which scans a directory first, or --folder, which does not")
    for output in (csv, playlist):
        check_report_path(output, [*(queries or ()), *(like or ()), *(unlike or ())])
    sources: Sequence[str | None] = queries or [None]
    # Invalid options are rejected here, before a long scan.
    requests = [
        SearchRequest(
            query=query,
            start=start,
            end=end,
            like=like or (),
            unlike=unlike or (),
            text=text,
            top=top,
            per_file=per_file,
            all_copies=all_copies,
            method=method,
            focus=focus,
            order=order,
            interference=interference,
            within=directories or within or (),
            **filters,
        )
        for query in sources
    ]
    results: list[tuple[str, list[Hit]]] = []
    with ExitStack() as stack:
        setup_error = None  # reported once for each query
        try:
            library = stack.enter_context(
                earmark.Library(library_directory, model=model, jobs=jobs, create=bool(within))
            )
            _prepare_library(library, within or (), directories or (), method)
        except EarmarkError as error:
            setup_error = error
        for request in requests:
            label = _format_label(request, filters)
            try:
                if setup_error:
                    raise setup_error
                hits = _run_search(library, request, label)
            except UsageError:
                raise
            except EarmarkError as error:
                _print_failure(label, error, json=json)
            else:
                results.append((label, hits))
                total = (
                    library.count(within=request.within, **filters) if request.is_listing else None
                )
                print_hits(label, hits, total=total, json=json)
    is_exported = not results or export_hits(
        results, csv=csv, playlist=playlist, copy_to=copy_to, cut_to=cut_to, force=force
    )
    _suggest_text_option(queries or ())
    if not is_exported or len(results) < len(requests):
        raise typer.Exit(1)


def _prepare_library(
    library: earmark.Library, within: Sequence[str], directories: Sequence[str], method: str
) -> None:
    """Scan the paths of `--in`, and check that there is something to search."""
    if within:
        update_index(library, within, method)
    elif library.is_empty:
        raise EarmarkError("the library is empty; run `earmark index PATH`, or add --in PATH")
    for directory in directories:
        if not library.count(within=directory):
            raise EarmarkError(f"the library has nothing in {directory}; --in would scan it")


def _format_label(request: SearchRequest, filters: dict[str, Any]) -> str:
    """Return what names a request in the output: its first example, its text or its filters."""
    if request.positive_examples:
        return str(make_absolute(str(request.positive_examples[0][0])))
    filter_text = ", ".join(f"{name}={value}" for name, value in filters.items())
    return request.text or request.match or request.name or filter_text


def _run_search(library: earmark.Library, request: SearchRequest, label: str) -> list[Hit]:
    if request.query and make_absolute(label).is_dir():
        raise AudioError(f"{label}: a directory, not a file; to search it, put --in before it")
    with show_progress("Backfilling") as progress:
        return library.search(request, progress=progress)


def _suggest_text_option(queries: Sequence[str]) -> None:
    """Print a hint if no query exists or has a directory or an extension, as with `dog bark`."""
    if queries and not any(re.search(r"[/\\]|\.\w+$", q) or os.path.lexists(q) for q in queries):
        text = shlex.quote(" ".join(queries))
        print_message(f"To search by words, run: earmark search --text {text}")


def _print_failure(label: str, error: EarmarkError, *, json: bool) -> None:
    if json:
        print_json({"query": label, "error": str(error).removeprefix(f"{label}: ")})
    print_message(f"earmark: {error}")
