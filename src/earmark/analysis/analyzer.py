"""The protocol of an analyzer, and the function that runs several on one decode."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from earmark.array_types import Array, FloatArray
lazy from earmark.analysis.pipeline import Pipeline


@dataclass(frozen=True, slots=True)
class AnalyzerResult:
    """What one analyzer computed from one file."""

    #: Two-dimensional arrays by name, which a library stores exactly.
    arrays: Mapping[str, Array] = field(default_factory=dict)
    #: Unit rows for candidate retrieval, by the name of their vector index.
    index_vectors: Mapping[str, FloatArray] = field(default_factory=dict)
    #: Values for the typed tables that filters read.
    record: Any = None


class Analyzer(Protocol):
    """Computes one kind of result from decoded audio. It must be picklable."""

    @property
    def name(self) -> str:
        """The name under which results are stored."""

    @property
    def version(self) -> str:
        """Changes whenever the same audio would give another result."""

    @property
    def compatible_versions(self) -> Sequence[str]:
        """Earlier versions, newest first, whose results are read until a backfill replaces them."""

    def attach(self, pipeline: Pipeline) -> Callable[[], AnalyzerResult]:
        """Subscribe to stages of `pipeline`, and return the function that finishes the analysis."""


def run_analyzers(analyzers: Sequence[Analyzer], pipeline: Pipeline) -> list[AnalyzerResult]:
    """Run `analyzers` on one decode. The first must read the last stage that any of them uses."""
    finishers = [analyzer.attach(pipeline) for analyzer in analyzers]
    return [finish() for finish in finishers]
