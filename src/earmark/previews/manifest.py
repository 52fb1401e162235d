"""Build song requests from a manifest: a CSV file with a row for each preview."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePath

from earmark.errors import UsageError
from earmark.fileio.csv_reader import CsvError, CsvRow, read_csv
from earmark.fileio.cue_sheet import CueSheetError, CueTrack, is_cue_sheet, read_cue_sheet
from earmark.fileio.sanitize import sanitize_stem
from earmark.previews.api import TIME_TOLERANCE
from earmark.previews.inputs import SongRequest, expand_path, make_track_request
from earmark.structure.base import LengthRange

# Of these, a row has the last five only if `--csv` wrote it.
_OPTIONAL_COLUMNS = (
    *("id", "output", "start", "end", "length"),
    *("cue_sheet", "cue_track", "confidence", "original_start", "original_end"),
)


def read_manifest(
    manifest: Path,
    *,
    length: LengthRange | None,
    output_directory: Path | None,
    format: str | None,
) -> list[SongRequest]:
    """Make a request for each row, or for each track if the row names a CUE sheet.

    An invalid row gives a request with an `error`. The output stem is the row's id, or else its
    path relative to the directory that holds all songs. `output_directory` and `format` are those
    of this run, and override the `output` of a row that `--csv` wrote.
    """
    rows = read_csv(manifest, required=["path"], optional=_OPTIONAL_COLUMNS)
    paths = [row.get_path() if "path" in row else manifest for row in rows]
    base = _find_common_directory(paths)
    outputs = _resolve_outputs(rows, output_directory, format)
    read_tracks = cache(read_cue_sheet)
    line_by_id: dict[str, int] = {}
    requests = []
    for row, path, output in zip(rows, paths, outputs, strict=True):
        id = row.cells.get("id")
        try:
            row.get_text("path")
            os.fsencode(f"{path}{id}{output}")
            if id is not None and line_by_id.setdefault(id, row.line) != row.line:
                raise row.make_error(f"id={id!r} is already used on line {line_by_id[id]}")
            start, row_length = _resolve_times(row, length)
            songs = _expand_row(row, path, base, read_tracks)
            if len(songs) > 1 and (start is not None or output is not None):
                raise row.make_error("start, end and output need one track; set cue_track")
        except CsvError as error:
            requests.append(SongRequest(path, PurePath(), id, error=str(error)))
            continue
        except UnicodeEncodeError:
            message = str(row.make_error("this locale cannot encode its file names; use UTF-8"))
            requests.append(SongRequest(manifest, PurePath(), id, error=message))
            continue
        for song in songs:
            song_id = f"{id}-{song.track.number:02}" if id and song.track and len(songs) > 1 else id
            requests.append(
                replace(
                    song,
                    id=song_id,
                    output_stem=PurePath(sanitize_stem(song_id)) if song_id else song.output_stem,
                    output=output,
                    preview_start=start,
                    length=row_length,
                )
            )
    return requests


def _expand_row(
    row: CsvRow, path: Path, base: Path, read_tracks: Callable[[Path], list[CueTrack]]
) -> list[SongRequest]:
    if "cue_track" not in row:
        return expand_path(path, base=base)
    cue_sheet = path if is_cue_sheet(path) else row.get_path("cue_sheet")
    number = row.get_text("cue_track")
    try:
        tracks = read_tracks(cue_sheet)
    except CueSheetError as error:
        raise row.make_error(f"{cue_sheet}: {error}") from error
    for track in tracks:
        if str(track.number) == (number.lstrip("0") or "0"):
            return [make_track_request(track, base)]
    raise row.make_error(f"cue_track={number!r} is not a track of {cue_sheet}")


def _resolve_times(
    row: CsvRow, default_length: LengthRange | None
) -> tuple[float | None, LengthRange | None]:
    """Reduce the row's `start`, `end` and `length` to a start and a length."""
    start = row.get_seconds("start") if "start" in row else None
    length = _parse_length(row) if "length" in row else default_length
    if "end" not in row:
        return start, length
    end, has_length = row.get_seconds("end"), "length" in row
    # `--csv` writes all three columns. A cell that was not edited gives way to those that were.
    if "original_start" in row and "original_end" in row:
        original_end = row.get_seconds("original_end")
        original_length = original_end - row.get_seconds("original_start")
        if abs(end - original_end) <= TIME_TOLERANCE and (has_length or start is None):
            is_consistent = start is not None and _allows_duration(length, end - start)
            if length is None or not is_consistent:
                return start, length
        elif length and length.min_seconds == length.max_seconds:
            has_length &= not _allows_duration(length, original_length)
    if start is None:
        raise row.make_error(f"end={end:g} needs a start")
    if end <= start:
        raise row.make_error(f"end={end:g} is not after start={start:g}")
    seconds = round(end - start, 6)
    if has_length and not _allows_duration(length, seconds):
        raise row.make_error(
            f"length={row.get_text('length')} conflicts with start={start:g} and end={end:g}, "
            f"which are {seconds:g} s apart; clear length or end"
        )
    return start, LengthRange(seconds, seconds)


def _allows_duration(length: LengthRange | None, seconds: float) -> bool:
    return length is None or abs(length.clamp_duration(seconds) - seconds) <= TIME_TOLERANCE


def _parse_length(row: CsvRow) -> LengthRange | None:
    text = row.get_text("length").casefold().replace("\N{EN DASH}", "-")
    if text != "auto" and "-" not in text and "confidence" in row:
        # `--csv` records the length of a song under 1 s, which is below the limit for a request.
        seconds = row.get_seconds("length")
        if seconds > 0:
            return LengthRange(seconds, seconds)
    try:
        return LengthRange.parse(
            text if text == "auto" or "-" in text else row.get_seconds("length")
        )
    except UsageError as error:
        raise row.make_error(str(error)) from error


def _resolve_outputs(
    rows: Sequence[CsvRow], output_directory: Path | None, format: str | None
) -> list[str | None]:
    """Return each row's `output`, moving those that `--csv` recorded to this run's settings."""
    outputs = [row.cells.get("output") for row in rows]
    recorded = {
        index: Path(output)
        for index, (row, output) in enumerate(zip(rows, outputs, strict=True))
        if output and "confidence" in row and Path(output).is_absolute()
    }
    if recorded:
        old_directory = _find_common_directory(recorded.values())
        is_moved = output_directory and not old_directory.is_relative_to(output_directory)
        for index, path in recorded.items():
            if is_moved and path.is_relative_to(old_directory):
                path = path.relative_to(old_directory)
            outputs[index] = str(path.with_suffix(f".{format}") if format and path.name else path)
    return outputs


def _find_common_directory(paths: Iterable[Path]) -> Path:
    """Find the deepest directory that holds all `paths` on the drive of the first."""
    directories = list(dict.fromkeys(map(os.path.dirname, paths)))
    drive = os.path.splitdrive(directories[0])[0]
    return Path(os.path.commonpath([d for d in directories if os.path.splitdrive(d)[0] == drive]))
