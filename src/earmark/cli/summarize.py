"""`earmark summarize`: find choruses and sections, and write previews and annotations."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer import Argument, Option

from earmark.cli.options import (
    ClusterOption,
    JobsOption,
    JsonOption,
    LengthOption,
    LevelsOption,
    MeasureOption,
    parse_levels,
)
from earmark.cli.output import (
    format_count,
    format_time,
    print_json,
    print_line,
    print_message,
    show_progress,
)
from earmark.errors import UsageError
lazy from earmark.previews import Outcome, summarize_all
lazy from earmark.previews.api import FADE_IN, FADE_OUT
lazy from earmark.time_span import Span


def _make_preview_option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Previews")


def _make_annotation_option(help: str, metavar: str = "FILE_OR_DIR") -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Times and plots")


# Outputs are strings, since a `Path` would lose the slash that marks a directory.
def summarize(
    paths: Annotated[
        list[str] | None, Argument(metavar="PATH", help="Songs, CUE sheets or directories.")
    ] = None,
    manifest: Annotated[
        str | None,
        Option(metavar="CSV", help="Songs by path, with optional id, output, start, end, length."),
    ] = None,
    length: LengthOption = "auto",
    top: Annotated[int, Option(metavar="N", min=1, help="Previews to list for each song.")] = 1,
    lead_in: Annotated[
        float | None,
        Option(metavar="SECONDS", help="The most that plays before the chorus; 5 by default."),
    ] = None,
    start: Annotated[
        float, Option("--from", metavar="SECONDS", min=0, help="Analyze from this time.")
    ] = 0.0,
    end: Annotated[
        float | None, Option("--to", metavar="SECONDS", min=0, help="Analyze up to this time.")
    ] = None,
    method: Annotated[
        str, Option(metavar="NAME", help="default, kim2007, logan2000 or xu2002.")
    ] = "default",
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="FILE_OR_DIR",
            help="Write the preview to a file, or each song's into a directory.",
            rich_help_panel="Previews",
        ),
    ] = None,
    format: Annotated[
        str | None,
        _make_preview_option(
            "NAME", "wav, flac, mp3, m4a or opus. In a directory, mp3 by default."
        ),
    ] = None,
    bitrate: Annotated[
        str | None, _make_preview_option("KBPS", "For stereo, 192 by default, and 128 for opus.")
    ] = None,
    fade_in: Annotated[float | None, _make_preview_option("SECONDS", "By default, 0.05.")] = None,
    fade_out: Annotated[float | None, _make_preview_option("SECONDS", "By default, 1.")] = None,
    loudness: Annotated[
        float | None, _make_preview_option("LUFS", "Such as -14. The true peak stays under -1 dB.")
    ] = None,
    csv: Annotated[
        str | None, _make_annotation_option("A table with a row for each song.", "FILE")
    ] = None,
    rekordbox: Annotated[
        str | None,
        _make_annotation_option("Rekordbox XML: tempo, key, beat grid and section cues.", "FILE"),
    ] = None,
    labels: Annotated[str | None, _make_annotation_option("Audacity labels: .txt or .lab.")] = None,
    regions: Annotated[str | None, _make_annotation_option("Reaper regions: .csv.")] = None,
    jams: Annotated[str | None, _make_annotation_option("JAMS annotations: .jams.")] = None,
    plot: Annotated[
        str | None, _make_annotation_option("Waveform, sections and self-similarity: .png.")
    ] = None,
    measure: MeasureOption = None,
    levels: LevelsOption = None,
    force: Annotated[
        bool,
        Option(
            "--force", metavar="", help="Replace files that Earmark did not write; never a song."
        ),
    ] = False,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find each song's chorus and sections, and write a preview. Needs no library.

    A second run skips the files that are up to date.
    """

    def report_outcome(outcome: Outcome) -> None:
        if as_json:
            print_json(outcome.as_dict())
        else:
            _print_outcome(outcome)
        if outcome.summary is None:
            print_message(f"earmark: {_format_name(outcome)}: {outcome.error}")

    with show_progress("Summarizing") as progress:
        outcomes = summarize_all(
            paths or [],
            manifest=manifest,
            length=length,
            top=top,
            lead_in=lead_in,
            start=start,
            end=end,
            method=method,
            measure=measure,
            levels=parse_levels(levels),
            output=output,
            format=format,
            bitrate=_parse_bitrate(bitrate),
            fade_in=FADE_IN if fade_in is None else fade_in,
            fade_out=FADE_OUT if fade_out is None else fade_out,
            loudness=loudness,
            labels=labels,
            regions=regions,
            jams=jams,
            plot=plot,
            csv=csv,
            rekordbox=rekordbox,
            force=force,
            jobs=jobs,
            cluster=cluster,
            on_outcome=report_outcome,
            progress=progress,
        )
    failed, skipped = sum(o.summary is None for o in outcomes), sum(o.skipped for o in outcomes)
    if len(outcomes) > 1:
        counts = {"done": len(outcomes) - failed - skipped, "up to date": skipped, "failed": failed}
        parts = ", ".join(f"{number:,} {state}" for state, number in counts.items() if number)
        print_message(f"{format_count(len(outcomes), 'song')}: {parts}")
    if failed:
        raise typer.Exit(1)


def _parse_bitrate(text: str | None) -> int | None:
    if text is None:
        return None
    number = re.fullmatch(r"(\d{1,9}) ?(k|kbps)?", text, re.IGNORECASE)
    if number is None:
        raise UsageError(f"invalid bitrate={text!r}; expected kbit/s, such as 192")
    return int(number[1])


def _print_outcome(outcome: Outcome) -> None:
    if (summary := outcome.summary) is None:
        return
    name = _format_name(outcome)
    print_line(name if outcome.id is None else f"{outcome.id}: {name}")
    details = f"{summary.end - summary.start:.1f} s, confidence {summary.confidence:.2f}"
    state = " (up to date)" if outcome.skipped else ""
    lines = [
        ("cut", f"{format_time(summary.start)}-{format_time(summary.end)}  ({details})"),
        ("repeats", _format_spans(summary.repeats)),
        ("others", _format_spans(summary.alternatives)),
        ("sections", "  ".join(f"{format_time(s.start)} {s.label}" for s in summary.sections)),
        ("tempo", f"{summary.bpm:g} BPM" if summary.bpm else ""),
        ("key", summary.key or ""),
        *((kind, f"{path}{state}") for kind, path in outcome.files.items()),
        *(("warning", warning) for warning in summary.warnings),
    ]
    for label, text in lines:
        if text:
            print_line(f"  {label:9}{text}")


def _format_name(outcome: Outcome) -> str:
    track = outcome.track
    return f"{outcome.path}, track {track.number} ({track.title})" if track else str(outcome.path)


def _format_spans(spans: Sequence[Span]) -> str:
    return "  ".join(f"{format_time(span.start)}-{format_time(span.end)}" for span in spans)
