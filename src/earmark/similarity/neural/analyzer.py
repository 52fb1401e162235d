"""The analyzer that stores a pretrained model's embedding of each event."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from earmark.analysis.analyzer import AnalyzerResult
from earmark.pretrained.model_spec import ModelSpec
lazy from earmark.analysis.pipeline import Pipeline
lazy from earmark.pretrained.encoder import PretrainedEncoder
lazy from earmark.pretrained.vectors import normalize_rows
lazy from earmark.similarity.default.extraction import extract_event_embeddings
lazy from earmark.similarity.semantic.classifier import categorize_file

#: The key of a model's vectors in `Description.embeddings`, and the name of their vector index.
MODEL_EMBEDDING = "model"


@dataclass(frozen=True, slots=True)
class ModelAnalyzer:
    """Stores the arrays of `EventEmbeddings`. It consumes the pipeline, in a pass of its own."""

    model: ModelSpec

    @property
    def name(self) -> str:
        return f"model:{self.model.name}"

    @property
    def version(self) -> str:
        return f"2+{self.model.revision}"

    @property
    def compatible_versions(self) -> Sequence[str]:
        # Version 1 stored every CLAP in full, which the recommended one's subspace cannot read.
        return () if self.model.may_be_recommended else (f"1+{self.model.revision}",)

    def prepare_workers(self) -> int | None:
        """Download the model if need be. Return its worker count, or None for one on each core."""
        return PretrainedEncoder(self.model, is_indexing=True).prepare_workers()

    def attach(self, pipeline: Pipeline) -> Callable[[], AnalyzerResult]:
        def finish_analysis() -> AnalyzerResult:
            encoder = PretrainedEncoder(self.model, is_indexing=True)
            embeddings = extract_event_embeddings(pipeline, encoder)
            index_vectors = {MODEL_EMBEDDING: normalize_rows(embeddings.vectors)}
            spans, vectors = embeddings
            record = categorize_file("clap", vectors, spans) if encoder.is_calibrated else None
            return AnalyzerResult(embeddings._asdict(), index_vectors, record)

        return finish_analysis
