"""Routes that explore the library without a query: listings, facets and the map."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from earmark.library.storage.browsing import SortKey
from earmark.web.app_state import AppStateDependency
from earmark.web.schemas import Filter, ResponseModel, Sound

router = APIRouter(tags=["browsing"])

MAX_LISTED_FILES = 2000


class ListingRequest(Filter):
    """A page of the files that pass a filter."""

    sort: SortKey | None = None
    """By default, by relevance to `match`, or else by name."""
    descending: bool = False
    offset: Annotated[int, Field(ge=0, le=2**31)] = 0
    limit: Annotated[int, Field(ge=1, le=MAX_LISTED_FILES)] = 100


class Listing(ResponseModel):
    """A page of files."""

    total: int
    """The number of files that pass the filter."""
    files: list[Sound]


class FacetValue(ResponseModel):
    """A value for the filter that has the facet's name, and the number of files that it selects."""

    value: str
    count: int


class SoundMap(ResponseModel):
    """Files in two dimensions, as parallel arrays."""

    ids: list[int]
    x: list[float]
    y: list[float]
    category_indices: list[int]
    """Indices into `categories`, or -1."""
    categories: list[str]
    pending: int
    """The number of files that have no position yet; POST /api/work/map computes them."""


@router.post("/browse")
def list_files(request: ListingRequest, state: AppStateDependency) -> Listing:
    """List the files that pass a filter, in a chosen order."""
    listing = state.library.browser.list_files(**request.to_options())
    return Listing(total=listing.total, files=[Sound.from_file(file) for file in listing.files])


@router.post("/facets")
def count_facets(request: Filter, state: AppStateDependency) -> dict[str, list[FacetValue]]:
    """Count the files by category, kind, bpm, key and note. Each facet ignores its own filter."""
    return {
        name: [FacetValue(value=value, count=count) for value, count in counts.items()]
        for name, counts in state.library.browser.count_facets(**request.to_options()).items()
    }


@router.post("/map")
def get_map(request: Filter, state: AppStateDependency) -> SoundMap:
    """Return the map positions of the files that pass a filter."""
    return SoundMap.model_validate(state.library.browser.get_map(**request.to_options()))
