"""Score methods, or the caller's own results, against labels."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Literal

from earmark.audio.source import Source
from earmark.errors import UsageError
from earmark.evaluation.plot import plot_curves
from earmark.evaluation.results import Curve, Evaluation
from earmark.evaluation.search import evaluate_search
from earmark.evaluation.sections import evaluate_sections
from earmark.evaluation.summary import evaluate_summary

__all__ = [
    "Curve",
    "Evaluation",
    "evaluate",
    "evaluate_search",
    "evaluate_sections",
    "evaluate_summary",
    "plot_curves",
]

_TASKS: dict[str, Callable[..., dict[str, Evaluation]]] = {
    "search": evaluate_search,
    "summary": evaluate_summary,
    "sections": evaluate_sections,
}


def evaluate(
    task: Literal["search", "summary", "sections"],
    data: str | os.PathLike[str] | Sequence[Source] | None = None,
    **options: Any,
) -> dict[str, Evaluation]:
    """Compute the metrics of one or more methods on labelled audio.

    Parameters
    ----------
    task : {"search", "summary", "sections"}
        Retrieval of clips by example, detection of choruses, or labelling of sections.
    data : str, path, or sequence of paths and Audio, optional
        A CSV file of labels, or the audio that the annotations in `options` refer to.
    **options
        The keyword parameters of `evaluate_search`, `evaluate_summary` or `evaluate_sections`.

    Returns
    -------
    dict of str to Evaluation
        The result of each method, by its name.

    Examples
    --------
    ::

        evaluate("search", "labels.csv", method=["peng2006", "kl"])
        evaluate("search", sounds, labels=labels, groups=groups)
        evaluate("search", labels=labels, scores=my_matrix)
        evaluate("summary", "choruses.csv", method="kim2007", length=20)
        evaluate("summary", songs, choruses=[[(61, 83), (131, 153)], ...])
        evaluate("summary", "choruses.csv", summaries=[(60, 80), ...])
        evaluate("sections", "sections.csv")
    """
    if task not in list(_TASKS):
        raise UsageError(f"invalid task={task!r}; give the task first: {', '.join(_TASKS)}")
    return _TASKS[task](data, **options)
