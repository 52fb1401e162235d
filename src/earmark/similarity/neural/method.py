"""The default search method with one more embedding: that of a pretrained model."""

from dataclasses import dataclass

from earmark.pretrained.encoder import PretrainedEncoder
from earmark.pretrained.model_spec import ModelSpec
from earmark.similarity.default import DefaultSearch
from earmark.similarity.default.fusion import EmbeddingWeight
from earmark.similarity.default.scoring import Scoring
from earmark.similarity.event_embeddings import EventEncoder
from earmark.similarity.neural.analyzer import MODEL_EMBEDDING

_BUILTIN_WEIGHTS = Scoring().embedding_weights
_SCORING_BY_ARCHITECTURE = {
    # CLAP cannot tell spoken words apart, so it has little weight between two speech events. The
    # network that was distilled from it adds nothing beside it.
    "clap": Scoring(
        (EmbeddingWeight(MODEL_EMBEDDING, 0.55, speech_weight=0.15),),
        segment_weight=0.15,
        very_close_threshold=0.76,
        related_threshold=0.61,
    ),
    # Whisper adds little to anything but speech.
    "whisper": Scoring(
        (*_BUILTIN_WEIGHTS, EmbeddingWeight(MODEL_EMBEDDING, 0.1, speech_weight=0.45))
    ),
}


@dataclass(frozen=True, kw_only=True)
class NeuralSearch(DefaultSearch):
    """Describes events with the default method and with `model`, and fuses their cosines."""

    model: ModelSpec

    @classmethod
    def from_model(cls, model: ModelSpec) -> NeuralSearch:
        """Create the method with the weights and verdict thresholds of the model's architecture."""
        return cls(_SCORING_BY_ARCHITECTURE[model.architecture], model=model)

    def check_model(self) -> None:
        PretrainedEncoder(self.model).check_model()

    def prepare_model(self) -> int | None:
        return PretrainedEncoder(self.model).prepare_workers()

    def get_encoders(self, sample_rate: int) -> dict[str, EventEncoder]:
        return super().get_encoders(sample_rate) | {MODEL_EMBEDDING: PretrainedEncoder(self.model)}
