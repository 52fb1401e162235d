"""Routes for search and comparison."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import Field

import earmark
from earmark.library.retrieval.request import MAX_EXAMPLES, SearchRequest
from earmark.web.app_state import AppState, AppStateDependency
from earmark.web.schemas import (
    EscapedText,
    Filter,
    RequestModel,
    RequestText,
    ResponseModel,
    Seconds,
    Sound,
    SoundId,
)

router = APIRouter(tags=["search"])

MAX_HITS = 500
Count = Annotated[int, Field(ge=1, le=MAX_HITS)]


class Passage(RequestModel):
    """A sound, or the part of it from `start` to `end` seconds."""

    id: SoundId
    start: Seconds = 0.0
    end: Seconds | None = None

    def resolve_example(self, state: AppState) -> tuple[Path, float, float | None]:
        return state.resolve_path(self.id), self.start, self.end


class ScoreOptions(RequestModel):
    """Options of the score."""

    focus: RequestText | None = None
    """timbre, pitch, envelope or texture."""
    order: Annotated[float, Field(ge=0, le=1)] | None = None
    interference: Annotated[float, Field(ge=0, le=1)] | None = None


class Search(Filter, ScoreOptions):
    """The fields of `SearchRequest`. With no example and no text, it lists files."""

    query: Passage | None = None
    like: list[Passage] = Field([], max_length=MAX_EXAMPLES)
    unlike: list[Passage] = Field([], max_length=MAX_EXAMPLES)
    text: RequestText | None = None
    """A description of the sound, such as "glass breaking"."""
    top: Count = 10
    per_file: Count = 1
    all_copies: bool = False
    """Whether each copy of a recording is a hit of its own."""


class Pair(ScoreOptions):
    """A query and a sound to compare with it."""

    a: Passage
    b: Passage


class Hit(Sound):
    """A passage of a library file that is like the query."""

    start: float
    end: float
    score: float
    """In [0, 1], where 1 is the same sound."""
    relevance: float
    """The key that hits are sorted by."""
    verdict: str | None
    factors: dict[str, float]
    aspects: dict[str, float]
    more: int
    """How many further good passages the file holds."""
    copy_paths: list[EscapedText]
    """Copies of this file, which have no hit of their own."""


class Hits(ResponseModel):
    """Best first."""

    hits: list[Hit]


class Match(ResponseModel):
    """A segment of each sound, and how alike they are."""

    a: tuple[float, float]
    b: tuple[float, float]
    weight: float


class Comparison(ResponseModel):
    """How alike two sounds are, and why."""

    score: float
    verdict: str | None
    factors: dict[str, float]
    aspects: dict[str, float]
    matches: list[Match]


@router.post("/search", operation_id="search")
def search_library(request: Search, state: AppStateDependency) -> Hits:
    """The passages of the library that are most like the examples."""
    query, start, end = request.query.resolve_example(state) if request.query else (None, 0.0, None)
    examples: dict[str, Any] = {
        "query": query,
        "like": [example.resolve_example(state) for example in request.like],
        "unlike": [example.resolve_example(state) for example in request.unlike],
    }
    search_request = SearchRequest(start=start, end=end, **request.to_options() | examples)
    return Hits(hits=[Hit.from_file(hit) for hit in state.library.search(search_request)])


@router.post("/compare", operation_id="compare")
def compare_sounds(pair: Pair, state: AppStateDependency) -> Comparison:
    """The score of a pair, its factors, and the segments that were matched."""
    a, b = pair.a, pair.b
    comparison = earmark.compare(
        state.resolve_path(a.id),
        state.resolve_path(b.id),
        a_span=(a.start, a.end),
        b_span=(b.start, b.end),
        model=state.library.model,
        **pair.model_dump(exclude={"a", "b"}),
    )
    return Comparison.model_validate(comparison)
