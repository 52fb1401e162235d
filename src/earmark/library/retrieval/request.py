"""The one description of a search, shared by Python, the command line and HTTP."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from earmark.audio.source import Audio, Source
from earmark.errors import UsageError
from earmark.library.storage.filters import FileFilter
from earmark.similarity.registry import MethodLike
from earmark.similarity.score_options import ScoreOptions

#: A whole sound, or the part of one from a start to an end in seconds.
type Example = Source | ExampleSpan
type ExampleSpan = tuple[Source, float, float | None]

MAX_EXAMPLES = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchRequest(FileFilter):
    """What to search for, and among which files. It also takes every field of `FileFilter`.

    With no example and no `text`, a search lists whole files that pass the filter.

    Parameters
    ----------
    query : path or Audio, optional
        The main example.
    start, end : float, optional
        The time range of `query` to use, in seconds.
    like, unlike : sequence of examples
        Further positive and negative examples: a path, an `Audio`, or `(source, start, end)`.
    text : str, optional
        A description of the sound, such as "glass breaking".
    top, per_file : int
        The maximum number of hits in all, and in one file.
    all_copies : bool
        List each copy of a recording as a hit of its own, instead of collapsing them into one.
    method : str, callable or SearchMethod
        The search method, as `earmark.describe` takes it.
    focus, order, interference : optional
        What counts in the score, as in `earmark.compare`.
    """

    query: Source | None = None
    start: float = 0.0
    end: float | None = None
    like: Sequence[Example] = ()
    unlike: Sequence[Example] = ()
    text: str | None = None
    top: int = 10
    per_file: int = 1
    all_copies: bool = False
    method: MethodLike = "default"
    focus: str | None = None
    order: float | None = None
    interference: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        ScoreOptions(self.focus, self.order, self.interference)
        if self.top < 1 or self.per_file < 1:
            raise UsageError(f"top={self.top} and per_file={self.per_file} must be at least 1")
        if self.query is None and (self.start or self.end is not None):
            raise UsageError(
                "start and end select a time range of the query, and there is no query"
            )
        if self.relative_filters and not self.positive_examples:
            raise UsageError(f"{self.relative_filters[0]}=same needs a query to take it from")
        if self.is_listing and (self.negative_examples or self.file_filter == FileFilter()):
            raise UsageError("give a sound to search with, a text, or a filter such as match")

    @property
    def positive_examples(self) -> list[ExampleSpan]:
        """The query, then the examples in `like`."""
        query = [] if self.query is None else [(self.query, self.start, self.end)]
        return query + _normalize_examples(self.like)

    @property
    def negative_examples(self) -> list[ExampleSpan]:
        """The examples in `unlike`."""
        return _normalize_examples(self.unlike)

    @property
    def score_options(self) -> ScoreOptions:
        """The focus and the factor weights."""
        return ScoreOptions(self.focus, self.order, self.interference)

    @property
    def is_listing(self) -> bool:
        """Whether there is nothing to rank by but the filter."""
        return not self.positive_examples and self.text is None

    @property
    def ranks_by_note(self) -> bool:
        """Whether the files with the root note of the only example come first."""
        is_single_example = len(self.positive_examples) == 1 and self.text is None
        is_pitch_focus = self.focus == "pitch" and self.method == "default"
        return is_pitch_focus and is_single_example and self.note is None

    @property
    def needs_current_analysis(self) -> bool:
        """Whether results of earlier analyzer versions cannot answer it."""
        return self.text is not None or self.category is not None


def _normalize_examples(examples: Sequence[Example]) -> list[ExampleSpan]:
    sequence = [examples] if isinstance(examples, str | os.PathLike | Audio) else examples
    if len(sequence) > MAX_EXAMPLES:
        raise UsageError(f"there are {len(sequence)} examples; the limit is {MAX_EXAMPLES}")
    return [each if isinstance(each, tuple) else (each, 0.0, None) for each in sequence]
