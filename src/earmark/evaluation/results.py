"""The result types of an evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from earmark.array_types import FloatArray

_BOOTSTRAP_SAMPLE_COUNT = 1000

#: A file's path, or the index of an input that was given in memory.
type InputId = Path | int


@dataclass(frozen=True, slots=True, eq=False)
class Curve:
    """A metric as a function of a parameter.

    Attributes
    ----------
    x_label : str
        The name of the parameter, such as "rank".
    x, y : ndarray, shape (point_count,)
        The parameter's values, and the metric's mean over the queries at each.
    """

    x_label: str
    x: FloatArray
    y: FloatArray


@dataclass(frozen=True, slots=True, eq=False)
class Evaluation:
    """The metrics of one method.

    Attributes
    ----------
    method : str
        The method's name.
    queries : tuple of Path or int
        The clips or songs that were scored: a path, or the index of an input in memory.
    per_query : mapping of str to ndarray, shape (query_count,)
        Each metric's value for each of `queries`.
    curves : mapping of str to Curve
        The curves of the task, by name.
    failures : mapping of Path or int to str
        The error of each input that could not be analyzed. It counts as the worst result.
    metrics : mapping of str to float
        Each metric's mean over the queries.
    intervals : mapping of str to (low, high)
        The 95% percentile bootstrap interval of each mean, from resampling the queries.
    """

    method: str
    queries: tuple[InputId, ...] = field(repr=False)
    per_query: Mapping[str, FloatArray] = field(repr=False)
    curves: Mapping[str, Curve] = field(repr=False)
    failures: Mapping[InputId, str] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(init=False)
    intervals: Mapping[str, tuple[float, float]] = field(init=False)

    def __post_init__(self) -> None:
        means = {name: float(values.mean()) for name, values in self.per_query.items()}
        object.__setattr__(self, "metrics", means)
        intervals = {name: _bootstrap_mean(values) for name, values in self.per_query.items()}
        object.__setattr__(self, "intervals", intervals)


def _bootstrap_mean(values: FloatArray) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    means = [rng.choice(values, len(values)).mean() for _ in range(_BOOTSTRAP_SAMPLE_COUNT)]
    low, high = np.percentile(means, (2.5, 97.5)).tolist()
    return low, high
