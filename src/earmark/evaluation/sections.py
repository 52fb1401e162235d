"""Evaluate the sections of songs against reference annotations."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from earmark.audio.source import Source
from earmark.errors import UsageError
from earmark.evaluation.labels import normalize_section_label, read_sections
from earmark.evaluation.results import Curve, Evaluation, InputId
from earmark.evaluation.runner import (
    analyze_inputs,
    check_inputs,
    get_input_ids,
    make_progress_callback,
    name_user_results,
)
from earmark.evaluation.segmentation import compute_boundary_f, compute_frame_accuracy
from earmark.parallel.worker_pool import ProgressCallback
from earmark.previews.api import run_summary_method
from earmark.structure.base import Section
from earmark.structure.registry import get_summary_method
from earmark.time_span import check_time_range

_TOLERANCES = np.arange(21) / 4


def evaluate_sections(
    songs: str | os.PathLike[str] | Sequence[Source] | None = None,
    *,
    sections: Iterable[Iterable[Any]] | None = None,
    estimates: Iterable[Iterable[Any]] | Mapping[str, Iterable[Iterable[Any]]] | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> dict[str, Evaluation]:
    """Compute the frame accuracy, and the boundary F-measure within 3 s and within 0.5 s.

    Parameters
    ----------
    songs : str, path, or sequence of paths and Audio, optional
        A CSV file of `path,start,end,label`, or the songs that `sections` refer to.
    sections : iterable of iterables of (start, end, label), optional
        The reference sections of each song, in seconds.
    estimates : iterable, or mapping of str to iterables, optional
        The caller's own sections for each song, which are scored instead of the default method's.
        They need no audio.
    jobs : int, optional
        The number of worker processes. The default is one for each core.
    progress : callable, optional
        Called with the number of completed songs and their total.

    Returns
    -------
    dict of str to Evaluation
        The result of the default method, or of each list of estimates, by name.
    """
    if isinstance(songs, str | os.PathLike):
        if sections is not None:
            raise UsageError("expected sections in a CSV file or as lists, not both")
        table = read_sections(songs)
        songs, sections = list(table), table.values()
    references = [] if sections is None else list(map(_parse_sections, sections))
    if not (references and all(references)):
        raise UsageError("expected a CSV file, or sections= with one or more for each song")
    check_inputs(songs, len(references), required=estimates is None)
    input_ids = get_input_ids(songs, len(references))
    if estimates is None:
        advance = make_progress_callback(progress, len(references))
        outputs, failures = analyze_inputs(_find_sections, songs or [], jobs=jobs, advance=advance)
        predictions = [outputs.get(index, ()) for index in range(len(references))]
        return {
            "default": _compute_metrics("default", predictions, references, input_ids, failures)
        }
    results = {}
    for name, values in name_user_results(estimates, ()).items():
        parsed = list(map(_parse_sections, values))
        if len(parsed) != len(references):
            raise UsageError(f"there are {len(references)} songs, but {len(parsed)} estimates")
        results[name] = _compute_metrics(name, parsed, references, input_ids, {})
    return results


def _find_sections(song: Source) -> tuple[Section, ...]:
    return run_summary_method(song, get_summary_method(), length=None).sections


def _parse_sections(values: Iterable[Any]) -> list[Section]:
    sections = []
    for value in values:
        try:
            fields = (value.start, value.end, value.label) if isinstance(value, Section) else value
            start, end, label = fields
            sections.append(Section(float(start), float(end), normalize_section_label(label)))
        except (TypeError, ValueError) as error:
            raise UsageError(f"invalid section {value!r}; expected (start, end, label)") from error
        check_time_range(sections[-1].start, sections[-1].end)
    sections.sort(key=lambda section: section.start)
    for previous, section in pairwise(sections):
        if section.end <= previous.end:
            raise UsageError(f"invalid sections: {section} lies inside {previous}")
    return sections


def _compute_metrics(
    method: str,
    predictions: Sequence[Sequence[Section]],
    references: Sequence[Sequence[Section]],
    input_ids: Sequence[InputId],
    failures: Mapping[InputId, str],
) -> Evaluation:
    pairs = list(zip(predictions, references, strict=True))
    by_tolerance = {
        tolerance: np.array([compute_boundary_f(*pair, tolerance=tolerance) for pair in pairs])
        for tolerance in _TOLERANCES.tolist()
    }
    values = {
        "frame_accuracy": np.array([compute_frame_accuracy(*pair) for pair in pairs]),
        "boundary_f_3s": by_tolerance[3.0],
        "boundary_f_500ms": by_tolerance[0.5],
    }
    curve = Curve("seconds", _TOLERANCES, np.mean(list(by_tolerance.values()), axis=1))
    return Evaluation(method, tuple(input_ids), values, {"boundary_f": curve}, failures)
