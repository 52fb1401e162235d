"""Export search hits as CSV, an M3U8 playlist, or audio files in a directory."""

import filecmp
import itertools
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from earmark.attributes.record import SOURCED_FIELDS
from earmark.audio.clip import ClipOptions, write_clip
from earmark.errors import AudioError, EarmarkError, format_os_error
from earmark.fileio.atomic_write import Output, open_atomic
from earmark.fileio.csv_writer import write_csv_rows
from earmark.fileio.export_provenance import read_export_sources, record_export_sources
from earmark.fileio.output_registry import open_report
from earmark.fileio.paths import make_absolute, normalize_path_key
from earmark.fileio.sanitize import escape_control_characters, sanitize_stem
from earmark.library.results import Hit, Skip

#: Padding around a hit, so that its attack and its decay are not truncated.
PRE_ROLL_SECONDS, POST_ROLL_SECONDS = 0.1, 0.25
_CATEGORY_COLUMNS = ("category", "category_group", "ucs", "category_confidence", "other_categories")


def write_csv(
    results: Iterable[tuple[object, Iterable[Hit]]], output: Output, *, force: bool = False
) -> None:
    """Write one CSV row for each hit, with a column for each factor and aspect.

    Parameters
    ----------
    results : iterable of (query, hits)
        Each query is written as text, beside its hits in rank order.
    output : path or binary file
    force : bool
        Overwrite an existing file that Earmark did not write.
    """
    ranked = [(query, rank, hit) for query, hits in results for rank, hit in enumerate(hits, 1)]
    score_names = list(
        dict.fromkeys(name for *_, hit in ranked for name in (*hit.factors, *hit.aspects))
    )
    header = ["rank", "query", "path", "score", "verdict", "start", "end", "duration", "more"]

    def build_row(query: object, rank: int, hit: Hit) -> list[object]:
        values = {**hit.factors, **hit.aspects}
        times = (round(float(time), 3) for time in (hit.start, hit.end, hit.duration))
        scores = (round(float(values[name]), 4) if name in values else None for name in score_names)
        attributes = (getattr(hit.attributes, name, None) for name in SOURCED_FIELDS)
        leading_cells = [rank, query, hit.path, round(float(hit.score), 4), hit.verdict]
        relevance = round(float(hit.relevance or 0), 4)
        file_cells = [hit.more, hit.offline, hit.description]
        return [
            *leading_cells,
            *times,
            *file_cells,
            *scores,
            *_get_category_cells(hit),
            *attributes,
            relevance,
        ]

    inputs = (path for query, _, hit in ranked for path in (query, hit.path))
    with open_report(output, force=force, inputs=inputs) as file:
        rows = itertools.starmap(build_row, ranked)
        header += ["offline", "description", *score_names, *_CATEGORY_COLUMNS, *SOURCED_FIELDS]
        write_csv_rows(file, [*header, "relevance"], rows)


def _get_category_cells(hit: Hit) -> list[object]:
    if not hit.categories:
        return [None] * len(_CATEGORY_COLUMNS)
    first, *others = hit.categories
    alternatives = ", ".join(f"{each.name} {each.confidence:.2f}" for each in others)
    return [first.name, first.group, first.ucs, first.confidence, alternatives]


def write_playlist(hits: Iterable[Hit], output: Output, *, force: bool = False) -> None:
    """Write an M3U8 playlist. VLC plays each hit's segment; other players play the whole file.

    Parameters
    ----------
    hits : iterable of Hit
    output : path or binary file
    force : bool
        Overwrite an existing file that Earmark did not write.
    """
    hits, lines = list(hits), ["#EXTM3U"]
    for hit in hits:
        lines.append(
            f"#EXTINF:{max(1, round(hit.duration))},{escape_control_characters(hit.path.stem)}"
        )
        if not _covers_whole_file(hit):
            start, end = _get_padded_range(hit)
            lines += [f"#EXTVLCOPT:start-time={start:.3f}", f"#EXTVLCOPT:stop-time={end:.3f}"]
        # A path with control characters or surrounding whitespace is written as a file URL.
        path = make_absolute(hit.path)
        lines.append(
            str(path)
            if escape_control_characters(str(path)).strip() == str(path)
            else path.as_uri()
        )
    with open_report(output, force=force, inputs=(hit.path for hit in hits)) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())


def collect(
    hits: Iterable[Hit], folder: str | os.PathLike[str], *, passages: bool = False
) -> list[Path | Skip]:
    """Copy the hits' files into a directory, under names that start with the rank.

    Numbering continues after that of earlier exports there, so two searches do not interleave.
    No existing file is overwritten, and a file that was already exported is not added again.

    Parameters
    ----------
    hits : iterable of Hit
    folder : path
        The output directory. It is created if necessary.
    passages : bool
        Write each hit's segment as a WAV file, instead of copying each file once.

    Returns
    -------
    list of Path or Skip
        For each export, its path, or the reason why its source could not be read.
    """
    directory = make_absolute(folder)
    if directory.is_file():
        raise EarmarkError(f"output directory {directory} is a file; expected a directory")
    directory.mkdir(parents=True, exist_ok=True)
    used_names = {normalize_path_key(path.name) for path in directory.iterdir()}
    unique_hits = list(
        {(hit.path, passages and (hit.start, hit.end)): hit for hit in hits}.values()
    )
    results: list[Path | Skip] = []
    sources = {}
    last_number, earlier_exports = _list_earlier_exports(directory)
    digit_count = max(2, len(str(last_number + len(unique_hits))))
    for hit in unique_hits:
        label = format_clip_stem(hit) if passages else sanitize_stem(hit.path.stem)
        stem = f"{last_number + 1:0{digit_count}} {label}"
        names = _iter_numbered_names(stem, ".wav" if passages else hit.path.suffix)
        path = directory / next(n for n in names if normalize_path_key(n) not in used_names)
        try:
            if passages:
                write_hit_clip(hit, path)
            else:
                _copy_file(hit.path, path)
        except AudioError as error:
            results.append(Skip(hit.path, str(error)))
            continue
        candidates = (each for each in earlier_exports[path.stat().st_size] if label in each.name)
        if existing := next((each for each in candidates if _has_same_bytes(each, path)), None):
            path.unlink()
        else:
            sources[path.name], last_number = make_absolute(hit.path), last_number + 1
        results.append(existing or path)
    if sources:
        record_export_sources(directory, sources)
    return results


def write_hit_clip(hit: Hit, output: Output) -> None:
    """Write a padded hit as WAV, with its file's sample rate, bit depth and channels."""
    start, end = _get_padded_range(hit)
    write_clip(hit.path, output, start=start, end=end, options=ClipOptions("wav"))


def format_clip_stem(hit: Hit) -> str:
    """Format the file name stem of a hit's clip: the source's stem and the start time."""
    position = (
        "" if _covers_whole_file(hit) else f" at {int(hit.start // 60)}m{hit.start % 60:04.1f}s"
    )
    return sanitize_stem(hit.path.stem) + position


def _list_earlier_exports(directory: Path) -> tuple[int, defaultdict[int, list[Path]]]:
    """Return the highest number that Earmark gave a file, and all numbered files by their size."""
    paths = (path for path in directory.iterdir() if re.match(r"[0-9]+ ", path.name))
    files = {path.name: path.stat() for path in paths if path.is_file()}
    by_size = defaultdict[int, list[Path]](list)
    for name, status in files.items():
        by_size[status.st_size].append(directory / name)
    numbers = (int(name.partition(" ")[0]) for name in read_export_sources(str(directory), files))
    return max(numbers, default=0), by_size


def _copy_file(source: Path, target: Path) -> None:
    try:
        original = source.open("rb")
    except OSError as error:
        raise AudioError(format_os_error(error)) from error
    with original, open_atomic(target) as file:
        shutil.copyfileobj(original, file)


def _has_same_bytes(path: Path, other: Path) -> bool:
    return path.is_file() and filecmp.cmp(path, other, shallow=False)


def _get_padded_range(hit: Hit) -> tuple[float, float]:
    return max(0.0, hit.start - PRE_ROLL_SECONDS), hit.end + POST_ROLL_SECONDS


def _covers_whole_file(hit: Hit) -> bool:
    start, end = _get_padded_range(hit)
    return start == 0 and end >= hit.duration


def _iter_numbered_names(stem: str, suffix: str) -> Iterator[str]:
    yield stem + suffix
    yield from (f"{stem} ({number}){suffix}" for number in itertools.count(2))
