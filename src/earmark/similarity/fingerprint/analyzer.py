"""The analyzer that computes a fingerprint, from the default method's front end."""

from collections.abc import Callable
from dataclasses import dataclass

from earmark.analysis.analyzer import AnalyzerResult
lazy from earmark.analysis.pipeline import Pipeline, iter_16khz_blocks
lazy from earmark.similarity.default.frontend import iter_frame_features
lazy from earmark.similarity.fingerprint.extractor import FingerprintExtractor


@dataclass(frozen=True, slots=True)
class FingerprintAnalyzer:
    """Computes the array "fingerprint". A `query` has more sub-fingerprints than a reference."""

    query: bool = False

    name = "fingerprint"
    version = "1"
    compatible_versions = ()

    def attach(self, pipeline: Pipeline) -> Callable[[], AnalyzerResult]:
        extractor = FingerprintExtractor(query=self.query)
        pipeline.subscribe(iter_16khz_blocks, extractor.add_samples)
        pipeline.subscribe(iter_frame_features, lambda frames: extractor.add_frames(frames.mel))

        def finish_analysis() -> AnalyzerResult:
            pipeline.drain(iter_frame_features)
            return AnalyzerResult({"fingerprint": extractor.finalize()})

        return finish_analysis
