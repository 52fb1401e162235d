"""`earmark evaluate`: score methods against labels."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from earmark.cli.options import (
    FocusOption,
    ForceOption,
    InterferenceOption,
    JobsOption,
    JsonOption,
    LengthOption,
    LevelsOption,
    MeasureOption,
    ModelOption,
    OrderOption,
    parse_levels,
)
from earmark.cli.output import (
    format_count,
    print_json,
    print_line,
    print_message,
    print_table,
    show_progress,
)
lazy from earmark.evaluation import (
    Evaluation,
    evaluate_search,
    evaluate_sections,
    evaluate_summary,
    plot_curves,
)
lazy from earmark.export.plots import resolve_plot_format

evaluate_app = typer.Typer(no_args_is_help=True, help="Score methods against your own labels.")

_PlotOption = Annotated[
    Path | None, Option("--plot", metavar="FILE", help="Draw the curves: .png, .svg or .pdf.")
]
_PerQueryOption = Annotated[
    bool, Option("--per-query", metavar="", help="Show each query's metrics too.")
]

_METHOD_LIST_HELP = "Give several with commas, or all."
_RANKS = (1, 2, 5, 10, 20, 50, 100)
_HEADINGS = {
    "p_at_1": "P@1",
    "map": "mAP",
    "ar": "AR",
    "anmrr": "ANMRR",
    "f": "F",
    "first_overlap": "first",
    "in_chorus": "inside",
    "start_within_2s": "start",
    "frame_f": "frame F",
    "frame_accuracy": "accuracy",
    "boundary_f_3s": "F 3 s",
    "boundary_f_500ms": "F 0.5 s",
}


@evaluate_app.command("search")
def evaluate_search_command(
    labels: Annotated[Path, Argument(metavar="LABELS.csv", help="Columns: path,label,group.")],
    method: Annotated[
        list[str] | None,
        Option(metavar="NAME", help=f"default, peng2006, l2, kl or gu2004. {_METHOD_LIST_HELP}"),
    ] = None,
    model: ModelOption = None,
    focus: FocusOption = None,
    order: OrderOption = None,
    interference: InterferenceOption = None,
    plot: _PlotOption = None,
    force: ForceOption = False,
    per_query: _PerQueryOption = False,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Let each clip query the rest: P@1, mAP, AR, ANMRR, and precision and recall by rank.

    Clips with the query's label are relevant. Clips of its own group are ignored.
    """
    _check_plot(plot)
    with show_progress("Evaluating") as progress:
        results = evaluate_search(
            labels,
            method=_parse_methods(method),
            model=model,
            focus=focus,
            order=order,
            interference=interference,
            jobs=jobs,
            progress=progress,
        )
    _report_results(results, "clip", plot, force=force, per_query=per_query, as_json=as_json)


@evaluate_app.command("summary")
def evaluate_summary_command(
    choruses: Annotated[Path, Argument(metavar="CHORUSES.csv", help="Columns: path,start,end.")],
    method: Annotated[
        list[str] | None,
        Option(metavar="NAME", help=f"default, kim2007, logan2000 or xu2002. {_METHOD_LIST_HELP}"),
    ] = None,
    length: LengthOption = "auto",
    measure: MeasureOption = None,
    levels: LevelsOption = None,
    plot: _PlotOption = None,
    force: ForceOption = False,
    per_query: _PerQueryOption = False,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score each song's summary against its reference choruses: F, precision and overlap.

    The file has a row for each occurrence of a chorus, with times such as 83.5 or 1:23.5.
    """
    _check_plot(plot)
    with show_progress("Evaluating") as progress:
        results = evaluate_summary(
            choruses,
            method=_parse_methods(method),
            length=length,
            measure=measure,
            levels=parse_levels(levels),
            jobs=jobs,
            progress=progress,
        )
    _report_results(results, "song", plot, force=force, per_query=per_query, as_json=as_json)


@evaluate_app.command("sections")
def evaluate_sections_command(
    sections: Annotated[
        Path, Argument(metavar="SECTIONS.csv", help="Columns: path,start,end,label.")
    ],
    plot: _PlotOption = None,
    force: ForceOption = False,
    per_query: _PerQueryOption = False,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score each song's sections against a reference: frame accuracy and boundary F."""
    _check_plot(plot)
    with show_progress("Evaluating") as progress:
        results = evaluate_sections(sections, jobs=jobs, progress=progress)
    _report_results(results, "song", plot, force=force, per_query=per_query, as_json=as_json)


def _parse_methods(values: list[str] | None) -> list[str]:
    return [name.strip() for name in ",".join(values or ["default"]).split(",")]


def _check_plot(plot: Path | None) -> None:
    """Reject an invalid plot path before the evaluation, not after it."""
    if plot is not None:
        resolve_plot_format(plot)


def _report_results(
    results: Mapping[str, Evaluation],
    noun: str,
    plot: Path | None,
    *,
    force: bool,
    per_query: bool,
    as_json: bool,
) -> None:
    failures = dict.fromkeys(*each.failures.items() for each in results.values())
    for name, reason in failures:
        print_message(f"earmark: {name}: {reason}")
    if as_json:
        for result in results.values():
            print_json(_build_record(result, per_query=per_query))
    else:
        _print_tables(list(results.values()), noun, per_query=per_query)
    if plot is not None:
        plot_curves(results, plot, force=force)
    if failures:
        print_message(f"earmark: a {noun} that could not be used gets the worst score")
        raise typer.Exit(1)


def _build_record(result: Evaluation, *, per_query: bool) -> dict[str, object]:
    record = {
        "method": result.method,
        "n": len(result.queries),
        **result.metrics,
        "intervals": result.intervals,
        "curves": result.curves,
        "failures": [{"path": path, "error": error} for path, error in result.failures.items()],
    }
    if per_query:
        record["queries"] = [
            {"path": path} | {name: values[index] for name, values in result.per_query.items()}
            for index, path in enumerate(result.queries)
        ]
    return record


def _print_tables(results: list[Evaluation], noun: str, *, per_query: bool) -> None:
    first = results[0]
    headings = [_HEADINGS.get(name, name) for name in first.metrics]
    for result in results if per_query else []:
        rows = zip(result.queries, *result.per_query.values(), strict=True)
        cells = ([*_format_cells(values), path] for path, *values in rows)
        print_table([*headings, noun], cells, title=result.method)
        print_line()
    means = ([result.method, *_format_cells(result.metrics.values())] for result in results)
    print_table(
        ["method", *headings], means, title=f"Mean of {format_count(len(first.queries), noun)}"
    )
    print_line()
    intervals = (
        [result.method, *("-".join(_format_cells(ends)) for ends in result.intervals.values())]
        for result in results
    )
    print_table(["method", *headings], intervals, title="95% confidence intervals")
    for name, curve in first.curves.items():
        if curve.x_label == "rank":
            ranks = [rank for rank in _RANKS if rank <= len(curve.x)]
            by_rank = (
                [r.method, *_format_cells(r.curves[name].y[k - 1] for k in ranks)] for r in results
            )
            print_line()
            print_table(["method", *map(str, ranks)], by_rank, title=f"{name.title()} by rank")


def _format_cells(values: Iterable[float]) -> list[str]:
    return [f"{value:.3f}" for value in values]
