"""The kinds of output file, and the worker task that writes them."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from earmark.audio.clip import ClipOptions
from earmark.audio.formats import FORMATS
from earmark.errors import EarmarkError, UsageError, format_os_error
from earmark.export.annotations import write_jams, write_labels, write_regions
from earmark.export.plots import PLOT_FORMATS
from earmark.fileio.atomic_write import open_temp_file
from earmark.fileio.paths import StrPath, make_absolute
from earmark.previews.api import Summary, run_summary_method, write_preview
from earmark.previews.inputs import SongRequest
from earmark.structure.base import SummaryMethod

#: The allowed extensions of each kind of output. The first is the default in a directory.
EXTENSIONS = {
    "preview": tuple(sorted(FORMATS, key=lambda name: name != "mp3")),
    "labels": ("txt", "lab"),
    "regions": ("csv",),
    "jams": ("jams",),
    "plot": PLOT_FORMATS,
}
_NAME_WITH_EXTENSION = re.compile(r".*\.([a-z][a-z0-9]{1,3})", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True, slots=True)
class Destination:
    """The target of one kind of output: one file, or a directory with a file for each song."""

    path: Path
    is_directory: bool
    extension: str

    @classmethod
    def parse(cls, kind: str, name: StrPath, default_extension: str | None) -> Destination:
        """Treat `name` as a file if it has an extension and is not an existing directory."""
        if not os.fspath(name):
            raise UsageError(f"the {kind} path is empty")
        path = make_absolute(name)
        if not path.is_dir() and (extension := parse_extension(kind, os.fspath(name))):
            return cls(path, False, extension)
        if path.exists() and not path.is_dir():
            raise UsageError(f"{path} is a file; expected a directory for the {kind}")
        return cls(path, True, default_extension or EXTENSIONS[kind][0])


def parse_extension(kind: str, name: str) -> str | None:
    """Return the extension of `name`, if any. Raise `UsageError` if `kind` does not allow it."""
    match = _NAME_WITH_EXTENSION.fullmatch(name)
    if match and match[1].lower() not in EXTENSIONS[kind]:
        raise UsageError(
            f"cannot write the {kind} as .{match[1]}; expected one of "
            f"{', '.join(EXTENSIONS[kind])}, or a directory name that ends in a slash"
        )
    return match[1].lower() if match else None


@dataclass(frozen=True, slots=True)
class OutputFile:
    """A worker writes `temp_path`, and the main process renames it to `path`."""

    kind: str
    path: Path
    temp_path: Path


@dataclass(frozen=True, slots=True)
class Job:
    """A song, and those of its files that are missing or out of date."""

    request: SongRequest
    outputs: tuple[OutputFile, ...]


def run_job(job: Job, *, method: SummaryMethod, top: int, options: ClipOptions) -> Summary:
    """Summarize a song and write its temporary files. The summary gains the clip's warnings."""
    request = job.request
    summary = run_summary_method(
        request.path,
        method,
        length=request.length,
        top=top,
        start=request.start,
        end=request.end,
        preview_start=request.preview_start,
    )
    summary = replace(summary, tags=request.tags)
    title = request.track.title if request.track else request.path.stem
    warnings = summary.warnings
    for output in job.outputs:
        try:
            with open_temp_file(output.temp_path, output.path) as file:
                warnings += _write_output(output, file, summary, title, options)
        except OSError as error:
            raise make_write_error(output.path, error) from error
    return replace(summary, warnings=warnings, features=None)


def make_write_error(path: Path, error: OSError) -> EarmarkError:
    """Convert an `OSError` from writing `path` to the song's error."""
    return EarmarkError(f"cannot write {path}: {format_os_error(error)}")


def _write_output(
    output: OutputFile, file: BinaryIO, summary: Summary, title: str, options: ClipOptions
) -> tuple[str, ...]:
    """Write one file, and return its warnings."""
    format = output.path.suffix[1:].lower()
    match output.kind:
        case "preview":
            return write_preview(summary, file, replace(options, format=format)).warnings
        case "labels":
            write_labels(summary.markers, file)
        case "regions":
            write_regions(summary.markers, file)
        case "jams":
            write_jams(summary.markers, file, title=title, duration=summary.span.end)
        case "plot":
            summary.plot(file, format=format)
    return ()
