"""Print and export hits."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from earmark.attributes.record import Attributes
from earmark.cli.output import format_time, print_json, print_message, print_table
lazy from earmark.export.hits import collect, write_csv, write_playlist
lazy from earmark.library.results import Hit

_MAX_DESCRIPTION_LENGTH = 80
_SCORE_TOLERANCE = 0.005
#: The multipliers of a hit's relevance, and how each lowers it.
_RANK_REASONS = {
    "context": "unlike the other hits",
    "length": "many events in the file",
    "unlike": "near an --unlike example",
}


def _define_export_option(name: str, metavar: str, help: str) -> Any:
    return Option(name, metavar=metavar, help=help, rich_help_panel="Exports")


CsvOption = Annotated[Path | None, _define_export_option("--csv", "FILE", "A table.")]
PlaylistOption = Annotated[
    Path | None, _define_export_option("--playlist", "FILE", "An M3U8 file.")
]
CopyToOption = Annotated[
    Path | None, _define_export_option("--copy-to", "DIR", "Copies of the files.")
]
CutToOption = Annotated[
    Path | None, _define_export_option("--cut-to", "DIR", "WAV files of the matched time ranges.")
]


def print_hits(
    query: str, hits: Sequence[Hit], *, total: int | None = None, json: bool = False
) -> None:
    """Print the hits of one query. `total` is the number of files that a listing matches."""
    is_nothing_close = all(hit.verdict == "distant" for hit in hits)
    if json:
        record = {"query": query, "hits": hits, "nothing_close": is_nothing_close}
        print_json(record if total is None else record | {"total": total})
        return
    # The sort key gets a column only where the scores alone would not explain the order.
    has_relevance = any(a.score < b.score - _SCORE_TOLERANCE for a, b in pairwise(hits))
    rows = [
        (
            f"{hit.relevance:.2f}" if has_relevance else "",
            f"{hit.score:.2f}" if hit.factors else "",
            hit.verdict or "",
            f"{format_time(hit.start)}-{format_time(hit.end)}",
            _make_relative(hit.path),
            ", ".join(f"{each.name} {each.confidence:.0%}" for each in hit.categories),
            _format_attributes(hit.attributes),
            _explain_rank(hit, hits[:rank]),
            f"+{hit.more} more" if hit.more else "",
            f"+{hit.copies} {'copy' if hit.copies == 1 else 'copies'}" if hit.copies else "",
            "offline" if hit.offline else "",
            _truncate_text(hit.description),
        )
        for rank, hit in enumerate(hits)
    ]
    if rows:
        columns = [
            "Relevance",
            "Score",
            "Verdict",
            "Where",
            "File",
            "Category",
            "Attributes",
            "Order",
            "In it",
            "Copies",
            "State",
            "Description",
        ]
        title = query if total is None else f"{query} ({len(hits):,} of {total:,})"
        print_table(columns, rows, title=title, note_column_count=7)
    if is_nothing_close:
        print_message(f"Nothing in the library {'is close to' if hits else 'matches'} {query}.")


def export_hits(
    results: Sequence[tuple[str, list[Hit]]],
    *,
    csv: Path | None = None,
    playlist: Path | None = None,
    copy_to: Path | None = None,
    cut_to: Path | None = None,
    force: bool = False,
) -> bool:
    """Write the requested exports of each query's hits. Return whether all succeeded."""
    hits = [*query_hits for _, query_hits in results]
    if csv:
        write_csv(results, csv, force=force)
    if playlist:
        write_playlist(hits, playlist, force=force)
    outcomes = [
        *(collect(hits, copy_to) if copy_to else ()),
        *(collect(hits, cut_to, passages=True) if cut_to else ()),
    ]
    failures = [outcome for outcome in outcomes if not isinstance(outcome, Path)]
    for failure in failures:
        print_message(f"earmark: {failure.path}: {failure.reason}")
    return not failures


def _format_attributes(attributes: Attributes | None) -> str:
    """Return the kind with the tempo, key and root note, if any of those three is known."""
    if attributes is None:
        return ""
    values = [attributes.bpm and f"{attributes.bpm:g} BPM", attributes.key, attributes.root_note]
    known_values = [value for value in values if value]
    return ", ".join([attributes.kind, *known_values]) if known_values else ""


def _explain_rank(hit: Hit, preceding: Sequence[Hit]) -> str:
    """Name the factor that most lowered `hit`, if a hit with a lower score precedes it."""
    lower = next((other for other in preceding if other.score < hit.score - _SCORE_TOLERANCE), None)
    if lower is None:
        return ""
    ratios = {
        reason: hit.factors.get(name, 1) / max(lower.factors.get(name, 1), 1e-9)
        for name, reason in _RANK_REASONS.items()
    }
    reason = min(ratios, key=ratios.__getitem__)
    return f"ranked lower: {reason}" if ratios[reason] < 1 else ""


def _truncate_text(text: str) -> str:
    if len(text) <= _MAX_DESCRIPTION_LENGTH:
        return text
    return f"{text[: _MAX_DESCRIPTION_LENGTH - 3]}..."


def _make_relative(path: Path) -> Path:
    """Return `path` relative to the working directory, if it lies below it."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
