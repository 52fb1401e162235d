"""Evaluate summaries: one time range for each song, against every occurrence of its chorus."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from earmark.audio.source import Source
from earmark.errors import UsageError
from earmark.evaluation import overlap
from earmark.evaluation.labels import read_choruses
from earmark.evaluation.results import Curve, Evaluation, InputId
from earmark.evaluation.runner import (
    analyze_inputs,
    check_inputs,
    get_input_ids,
    make_progress_callback,
    name_user_results,
    resolve_method_names,
)
from earmark.parallel.worker_pool import ProgressCallback
from earmark.previews.api import LengthLike, run_summary_method
from earmark.structure.base import LengthRange, SummaryMethod
from earmark.structure.registry import SUMMARY_METHODS, get_summary_method
from earmark.time_span import Span, check_time_range

_OVERLAP_METRICS = {
    "f": overlap.f_measure,
    "precision": overlap.precision,
    "overlap": overlap.overlap,
    "first_overlap": overlap.first_overlap,
    "in_chorus": overlap.in_chorus,
}
_START_TOLERANCE_SECONDS = 2.0


class _Prediction(NamedTuple):
    span: Span
    repeats: Sequence[Span]


def evaluate_summary(
    songs: str | os.PathLike[str] | Sequence[Source] | None = None,
    *,
    choruses: Iterable[Iterable[Span | Sequence[float]]] | None = None,
    method: str | Sequence[str] | None = None,
    summaries: Iterable[Any] | Mapping[str, Iterable[Any]] | None = None,
    length: LengthLike = "auto",
    measure: str | None = None,
    levels: Sequence[int] | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> dict[str, Evaluation]:
    """Compute the F-measure, precision, both overlap ratios and the frame-level F-measure.

    Parameters
    ----------
    songs : str, path, or sequence of paths and Audio, optional
        A CSV file of `path,start,end`, or the songs that `choruses` refer to.
    choruses : iterable of iterables of (start, end), optional
        The reference choruses of each song, in seconds.
    method : str or sequence of str, optional
        Method names, or "all". The default is "default", or no method if there are `summaries`.
    summaries : iterable, or mapping of str to iterables, optional
        The caller's own result for each song: (start, end), an object with `start`, `end` and
        optionally `repeats`, or None. They need no audio.
    length, measure, levels
        As in `summarize`. `measure` and `levels` apply to `kim2007`.
    jobs : int, optional
        The number of worker processes. The default is one for each core.
    progress : callable, optional
        Called with the number of completed steps and their total.

    Returns
    -------
    dict of str to Evaluation
        The result of each method and of each list of summaries, by name.
    """
    names = resolve_method_names(method, SUMMARY_METHODS, has_user_results=summaries is not None)
    length_range = LengthRange.parse(length)
    # When kim2007 is among the methods, `measure` and `levels` are not passed to the others.
    methods = {
        name: get_summary_method(name)
        if name != "kim2007" and "kim2007" in names
        else get_summary_method(name, measure=measure, levels=levels)
        for name in names
    }
    if isinstance(songs, str | os.PathLike):
        if choruses is not None:
            raise UsageError("give choruses in a CSV file or as lists, not both")
        table = read_choruses(songs)
        songs, choruses = list(table), table.values()
    references = [] if choruses is None else [list(map(_parse_span, song)) for song in choruses]
    if not (references and all(references)):
        raise UsageError("give a CSV file of choruses, or choruses= with one or more for each song")
    check_inputs(songs, len(references), required=bool(methods))
    input_ids = get_input_ids(songs, len(references))
    user_predictions = {
        name: _parse_predictions(values, len(references))
        for name, values in name_user_results(summaries, methods).items()
    }

    advance, results = make_progress_callback(progress, len(methods) * len(input_ids)), {}
    for name, instance in methods.items():
        task = partial(_predict_chorus, method=instance, length=length_range)
        outputs, failures = analyze_inputs(task, songs or [], jobs=jobs, advance=advance)
        predictions = {}
        for song, (prediction, duration) in outputs.items():
            last_start = max(chorus.start for chorus in references[song])
            if last_start < duration:
                predictions[song] = prediction
            else:  # a spreadsheet converts a typed 1:23 to 01:23:00
                failures[input_ids[song]] = (
                    f"a chorus is marked at {last_start:g} s, but the song lasts {duration:.1f} s"
                )
        results[name] = _compute_metrics(name, predictions, references, input_ids, failures)
    for name, predictions in user_predictions.items():
        results[name] = _compute_metrics(name, predictions, references, input_ids, {})
    return results


def _predict_chorus(
    song: Source, method: SummaryMethod, length: LengthRange | None
) -> tuple[_Prediction, float]:
    summary = run_summary_method(song, method, length=length)
    return _Prediction(Span(summary.start, summary.end), summary.repeats), summary.duration


def _parse_predictions(summaries: Iterable[Any], song_count: int) -> dict[int, _Prediction]:
    values = list(summaries)
    if len(values) != song_count:
        raise UsageError(f"there are {song_count} songs, but {len(values)} summaries")
    return {
        song: _Prediction(
            _parse_span(value), list(map(_parse_span, getattr(value, "repeats", [value])))
        )
        for song, value in enumerate(values)
        if value is not None
    }


def _parse_span(value: Any) -> Span:
    try:
        start, end = map(float, (value.start, value.end) if hasattr(value, "end") else value)
    except TypeError, ValueError:
        raise UsageError(
            f"invalid time range {value!r}; expected (start, end), 0 <= start < end"
        ) from None
    check_time_range(start, end)
    return Span(start, end)


def _compute_metrics(
    method: str,
    predictions: Mapping[int, _Prediction],
    references: Sequence[Sequence[Span]],
    input_ids: Sequence[InputId],
    failures: Mapping[InputId, str],
) -> Evaluation:
    """A song without a prediction scores zero."""
    keys = [*_OVERLAP_METRICS, "start_within_2s", "frame_f", "seconds"]
    values = {key: np.zeros(len(references)) for key in keys}
    errors = np.full(len(references), np.inf)
    for song, (span, repeats) in predictions.items():
        for key, metric in _OVERLAP_METRICS.items():
            values[key][song] = metric(span, references[song])
        values["frame_f"][song] = overlap.frame_f(repeats, references[song])
        values["seconds"][song] = span.end - span.start
        errors[song] = overlap.start_error(span, references[song])
    values["start_within_2s"][:] = errors <= _START_TOLERANCE_SECONDS
    thresholds, tolerances = np.arange(101) / 100, np.arange(101) / 10
    curves = {
        "reaching_f": Curve("F", thresholds, (values["f"] >= thresholds[:, None]).mean(axis=1)),
        "starting_within": Curve("seconds", tolerances, (errors <= tolerances[:, None]).mean(1)),
    }
    return Evaluation(method, tuple(input_ids), values, curves, failures)
