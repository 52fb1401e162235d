"""The analyzer that stores a search method's descriptions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from earmark.analysis.analyzer import AnalyzerResult
from earmark.similarity.base import SearchMethod
lazy from earmark.analysis.pipeline import Pipeline
lazy from earmark.similarity.semantic.classifier import categorize_file


@dataclass(frozen=True, slots=True)
class MethodAnalyzer:
    """Adapts `method` to `Analyzer`. It consumes the pipeline, so it is the first of its pass."""

    method: SearchMethod

    @property
    def name(self) -> str:
        return self.method.name

    @property
    def version(self) -> str:
        return self.method.version

    @property
    def compatible_versions(self) -> Sequence[str]:
        return self.method.compatible_versions

    def attach(self, pipeline: Pipeline) -> Callable[[], AnalyzerResult]:
        def finish_analysis() -> AnalyzerResult:
            description = self.method.extract_description(pipeline)
            index_vectors = self.method.compute_index_vectors(description)
            vectors = description.embeddings.get("learned")
            categories = (
                None
                if vectors is None
                else categorize_file("distilled", vectors, description.sounds)
            )
            return AnalyzerResult(description.to_arrays(), index_vectors, categories)

        return finish_analysis
