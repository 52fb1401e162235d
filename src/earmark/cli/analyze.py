"""`earmark analyze`."""

from contextlib import ExitStack
from dataclasses import asdict, fields
from itertools import starmap
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from typer import Argument, Exit, Option

from earmark.attributes.record import SOURCED_FIELDS, Attributes
from earmark.cli.options import ClusterOption, ForceOption, JobsOption, JsonOption
from earmark.cli.output import format_time, print_json, print_message, print_table, show_progress
from earmark.errors import EarmarkError
lazy from earmark.attributes.api import analyze_all
lazy from earmark.fileio.csv_writer import write_csv_rows
lazy from earmark.fileio.output_registry import open_report

_TABLE_COLUMNS = ("Kind", "BPM", "Key", "Note", "Length", "LUFS", "Peak", "Format", "File")


def analyze_command(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Files or directories.")],
    csv: Annotated[
        Path | None, Option("--csv", metavar="FILE", help="Also write the results as CSV.")
    ] = None,
    force: ForceOption = False,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
    json: JsonOption = False,
) -> None:
    """Show the kind, tempo, key, root note, loudness and format of files."""
    results: list[tuple[Path, Attributes | EarmarkError]] = []
    with ExitStack() as stack:
        # Opening the output first reports a refusal before the analysis, not after it.
        csv_file = csv and stack.enter_context(open_report(csv, force=force, inputs=paths))
        progress = stack.enter_context(show_progress("Analyzing"))
        for path, result in analyze_all(paths, jobs=jobs, cluster=cluster, progress=progress):
            results.append((path, result))
            if json:
                print_json(_build_record(path, result))
            elif isinstance(result, EarmarkError):
                print_message(f"{path}: {result}")
        if not results:
            raise EarmarkError(f"no audio files in {', '.join(paths)}")
        if csv_file:
            _write_csv(csv_file, results)
    rows = [_format_row(path, result) for path, result in results if isinstance(result, Attributes)]
    if rows and not json:
        print_table(_TABLE_COLUMNS, rows)
    if len(rows) < len(results):
        raise Exit(1)


def _build_record(path: Path, result: Attributes | EarmarkError) -> dict[str, Any]:
    values = asdict(result) if isinstance(result, Attributes) else {"error": str(result)}
    return {"path": path, **values}


def _write_csv(file: BinaryIO, results: list[tuple[Path, Attributes | EarmarkError]]) -> None:
    names = [field.name for field in fields(Attributes) if field.name != "sources"]
    header = ["path", *names, *(f"{name}_source" for name in SOURCED_FIELDS), "error"]

    def build_row(path: Path, result: Attributes | EarmarkError) -> list[object]:
        record = _build_record(path, result)
        record |= {f"{name}_source": source for name, source in record.get("sources", {}).items()}
        return [record.get(column) for column in header]

    write_csv_rows(file, header, starmap(build_row, results))


def _format_row(path: Path, attributes: Attributes) -> list[object]:
    def mark_source(name: str, text: str | None) -> str:
        source = attributes.sources.get(name, "audio")
        return (text or "") if source == "audio" else f"{text} ({source})"

    cents = f" {attributes.root_cents:+}c" if attributes.root_cents else ""
    depth = f" {attributes.bit_depth}-bit" if attributes.bit_depth else ""
    return [
        mark_source("kind", attributes.kind),
        mark_source("bpm", f"{attributes.bpm:g}" if attributes.bpm else None),
        mark_source("key", attributes.key),
        mark_source("root_note", attributes.root_note and attributes.root_note + cents),
        format_time(attributes.duration),
        "" if attributes.loudness_lufs is None else f"{attributes.loudness_lufs:.1f}",
        f"{attributes.peak_db:.1f}",
        f"{attributes.codec} {attributes.sample_rate / 1000:g} kHz{depth} {attributes.channels} ch",
        path,
    ]
