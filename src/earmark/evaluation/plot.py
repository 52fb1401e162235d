"""Plot the metric curves of several methods."""

from collections.abc import Mapping
from typing import Any

from earmark.errors import import_extra
from earmark.evaluation.results import Evaluation
from earmark.export.plots import resolve_plot_format
from earmark.fileio.atomic_write import Output
from earmark.fileio.output_registry import open_report

_Y_LABELS = {
    "reaching_f": "fraction of songs reaching",
    "starting_within": "fraction of songs starting within",
    "boundary_f": "boundary F-measure",
}


def plot_curves(
    results: Mapping[str, Evaluation], output: Output | None = None, *, force: bool = False
) -> Any:
    """Plot each curve of an evaluation in its own panel, with one line for each method.

    Parameters
    ----------
    results : mapping of str to Evaluation
        The return value of `evaluate`.
    output : str or path, optional
        The image file to write. Its extension selects the format.
    force : bool
        Whether to replace a file that Earmark did not write.

    Returns
    -------
    matplotlib.figure.Figure
    """
    curves = next(iter(results.values())).curves
    figure_module = import_extra("matplotlib.figure", "plot")
    figure = figure_module.Figure(figsize=(5 * len(curves), 4), layout="constrained")
    for axes, (name, curve) in zip(
        figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True
    ):
        lines = [axes.plot(curve.x, result.curves[name].y)[0] for result in results.values()]
        axes.set(xlabel=curve.x_label, ylabel=_Y_LABELS.get(name, name), ylim=(0, 1.02))
        if curve.x_label == "rank":
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
        axes.legend(lines, [str(method).replace("$", r"\$") for method in results])
    if output is not None:
        image_format = resolve_plot_format(output)
        with open_report(output, force=force) as file:
            figure.savefig(file, format=image_format, dpi=120)
    return figure
