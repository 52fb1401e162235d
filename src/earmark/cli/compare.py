"""`earmark compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import earmark
from earmark.cli.options import (
    FocusOption,
    ForceOption,
    InterferenceOption,
    JsonOption,
    ModelOption,
    OrderOption,
    SearchMethodOption,
)
from earmark.cli.output import format_time, print_json, print_line, print_table
from earmark.errors import AudioError
lazy from earmark.export.plots import plot_comparison, resolve_plot_format
lazy from earmark.fileio.paths import make_absolute


def compare_command(
    a: Annotated[str, Argument(metavar="A", help="The query.")],
    b: Annotated[str, Argument(metavar="B", help="The sound, or a long file, to compare it with.")],
    plot: Annotated[
        Path | None,
        Option(metavar="FILE", help="Draw both spectrograms and the matches: PNG, SVG or PDF."),
    ] = None,
    force: ForceOption = False,
    focus: FocusOption = None,
    order: OrderOption = None,
    interference: InterferenceOption = None,
    method: SearchMethodOption = "default",
    model: ModelOption = None,
    json: JsonOption = False,
) -> None:
    """Score one pair of sounds, with the factors and the matched segments."""
    if plot:
        resolve_plot_format(plot)
    try:
        comparison = earmark.compare(
            a, b, method=method, model=model, focus=focus, order=order, interference=interference
        )
    except AudioError as error:
        if json:
            print_json({"query": make_absolute(a), "path": make_absolute(b), "error": str(error)})
        raise
    if json:
        print_json(comparison)
    else:
        print_line(
            f"Score    {comparison.score:.2f}"
            + (f" ({comparison.verdict})" if comparison.verdict else "")
        )
        for title, values in (("Factors", comparison.factors), ("Aspects", comparison.aspects)):
            if values:
                print_line(f"{title}  " + ", ".join(f"{k} {v:.2f}" for k, v in values.items()))
        if comparison.matches:
            print_line()
            rows = [
                (_format_span(m.a), _format_span(m.b), f"{m.weight:.2f}")
                for m in comparison.matches
            ]
            print_table(["In A", "In B", "Weight"], rows)
    if plot:
        plot_comparison(a, b, comparison, plot, force=force)


def _format_span(span: tuple[float, float]) -> str:
    return "-".join(map(format_time, span))
