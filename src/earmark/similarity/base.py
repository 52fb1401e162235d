"""The search method protocol, with its query and result types."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

from earmark.array_types import Float32Array, FloatArray
from earmark.pretrained.model_spec import ModelSpec
from earmark.similarity.description import Description, DescriptionBatch
from earmark.similarity.score_options import ScoreOptions
lazy from earmark.analysis.pipeline import Pipeline
lazy from earmark.similarity.fingerprint.matching import FingerprintMatch
lazy from earmark.similarity.verification.verifier import Relation


class TextQuery(NamedTuple):
    """A text, encoded for each embedding that can represent it."""

    #: Unit vectors by embedding name, in order of preference.
    vectors: Mapping[str, Float32Array]
    #: The words that the built-in vocabulary lacks. Empty with a CLAP model, which reads any text.
    unknown_words: tuple[str, ...]
    #: The words that a file's name, directories or tags must hold to count as a match.
    keywords: tuple[str, ...]
    #: False for a CLAP other than the recommended one, whose hits get no verdict.
    is_calibrated: bool = True
    #: Whether every item that is searched holds the `keywords`.
    matches_keywords: bool = False


@dataclass(frozen=True, slots=True)
class Query:
    """A search of a `DescriptionBatch`."""

    #: The positive examples. The first is the primary one.
    examples: Sequence[Description]
    negative_examples: Sequence[Description] = ()
    #: (item_index, start, end): time ranges that no match may overlap, since they are the query.
    excluded: Sequence[tuple[int, float, float]] = ()
    #: The maximum number of matches, in all and in one item.
    top: int = 10
    per_file: int = 1
    score_options: ScoreOptions = field(default_factory=ScoreOptions)
    #: A query with a text is ranked by `rank_by_text`, and needs no example.
    text: TextQuery | None = None
    #: Compares the primary example's audio with a fingerprint match. Without it, no match has
    #: the verdict "same recording".
    verifier: Callable[[FingerprintMatch], Relation] | None = None


class Match(NamedTuple):
    """A time range of one item of a batch, and its similarity to the query."""

    item_index: int
    start: float
    end: float
    #: In [0, 1]. It depends on the query and this time range alone.
    score: float
    factors: Mapping[str, float]
    #: The score in each aspect (timbre, pitch, ...), if the method has aspects.
    aspects: Mapping[str, float]
    #: "same recording", "variant", "very close", "related" or "distant", if it is calibrated.
    verdict: str | None = None
    #: The number of further matches in the item, `related` or better, that were not returned.
    more: int = 0
    #: In [0, 1]: the key that matches are sorted by. None means `score`.
    relevance: float | None = None


@dataclass(frozen=True, slots=True)
class SegmentMatch:
    """One edge of the segment assignment.

    Attributes
    ----------
    a, b : (start, end)
        A segment of the query and the segment of the reference assigned to it, in seconds.
    weight : float
        Their similarity, in [0, 1].
    """

    a: tuple[float, float]
    b: tuple[float, float]
    weight: float


@dataclass(frozen=True, slots=True)
class Comparison:
    """The similarity of two sounds.

    Attributes
    ----------
    score : float
        In [0, 1], where 1 is identical audio.
    factors : mapping of str to float
        The terms of the score: `acoustic`, and for some methods `order` and `interference`.
    matches : tuple of SegmentMatch
        The segment assignment. It is empty if the method has no segments.
    aspects : mapping of str to float
        The score in each aspect, such as `timbre`, if the method has aspects.
    verdict : str or None
        As in `Hit`.
    """

    score: float
    factors: Mapping[str, float]
    matches: tuple[SegmentMatch, ...] = ()
    aspects: Mapping[str, float] = field(default_factory=dict)
    verdict: str | None = None


class SearchMethod(Protocol):
    """Extracts descriptions and scores them. It must be picklable and thread-safe."""

    @property
    def name(self) -> str:
        """The value of `--method`."""

    @property
    def version(self) -> str:
        """Changes whenever the descriptions or the index vectors change."""

    @property
    def compatible_versions(self) -> Sequence[str]:
        """Earlier versions, newest first, whose descriptions can still be scored."""

    @property
    def uses_fingerprint(self) -> bool:
        """Whether ranking reads `Description.fingerprint`, which a separate analyzer computes."""

    def extract_description(self, pipeline: Pipeline, *, query: bool = False) -> Description:
        """Consume audio of any length in bounded memory, as a reference or as a `query`."""

    def compute_index_vectors(self, description: Description) -> Mapping[str, FloatArray]:
        """Return the unit rows that represent `description`, by the name of their vector index.

        The index "default" has one row for each event. A method without a vector index returns an
        empty mapping, and scores every item.
        """

    def compute_query_vectors(
        self, example: Description, *, focus: str | None = None
    ) -> Mapping[str, FloatArray]:
        """Return the rows to look up for `example`, equally many for each index that it uses.

        A row's norm is its index's weight. The candidates for row `i` are the items with the
        highest sum, over the indexes, of the best dot product with row `i`.
        """

    def rank_candidates(self, query: Query, batch: DescriptionBatch) -> list[Match]:
        """Return the `query.top` best matches, best first. Those of one item do not overlap."""

    def compare_descriptions(
        self, query: Description, reference: Description, score_options: ScoreOptions
    ) -> Comparison:
        """Score `query` against the most similar time range of `reference`."""


@runtime_checkable
class ModelMethod(Protocol):
    """The additional interface of a search method that uses a pretrained model."""

    @property
    def model(self) -> ModelSpec:
        """The pretrained model."""

    def check_model(self) -> None:
        """Raise `ModelError` unless the model can be loaded."""

    def prepare_model(self) -> int | None:
        """Download the model, and return its worker count, or None for one on each core."""


def prepare_method(method: SearchMethod) -> int | None:
    """Download the model of `method`, if any, and return its preferred worker count or None."""
    return method.prepare_model() if isinstance(method, ModelMethod) else None
