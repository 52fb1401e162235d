"""The parts of a search that depend on the query's own attributes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from earmark.attributes.record import Attributes
from earmark.errors import EarmarkError
from earmark.library.results import Hit
from earmark.library.retrieval.request import SearchRequest
from earmark.library.storage.attribute_filters import SAME
lazy from earmark.attributes.api import compute_attributes
lazy from earmark.audio.source import prefix_errors_with_path

_ATTRIBUTE_NAMES = {"bpm": "bpm", "key": "key", "note": "root_note"}


def analyze_query(request: SearchRequest) -> Attributes | None:
    """Return the attributes of the first example, if `request` depends on them."""
    if not (request.positive_examples and (request.relative_filters or request.ranks_by_note)):
        return None
    source, start, end = request.positive_examples[0]
    with prefix_errors_with_path(source):
        return compute_attributes(source, start, end)


def resolve_relative_filters(request: SearchRequest, attributes: Attributes) -> SearchRequest:
    """Replace each filter value "same" by that of `attributes`."""
    changes: dict[str, Any] = {}
    for name in request.relative_filters:
        if (value := getattr(attributes, _ATTRIBUTE_NAMES[name])) is None:
            raise EarmarkError(
                f"{name}={SAME} needs a query with a known {_ATTRIBUTE_NAMES[name]}, and this "
                f"{attributes.kind} has none; give a value instead"
            )
        changes[name] = value
    return replace(request, **changes)


def search_same_note_first(
    search: Callable[[SearchRequest], list[Hit]], request: SearchRequest, root_note: str
) -> list[Hit]:
    """Return the query's own recording, then the hits with its `root_note`, then the others."""
    same_note_hits, hits = search(replace(request, note=root_note)), search(request)
    leading = [hit for hit in hits if hit.verdict == "same recording"]
    leading_ids = {hit.id for hit in leading}
    leading += [hit for hit in same_note_hits if hit.id not in leading_ids]
    leading_ids |= {hit.id for hit in same_note_hits}
    others = [hit for hit in hits if hit.id not in leading_ids]
    if leading and others:
        # Relevance stays the key that hits are sorted by.
        limit, highest = leading[-1].relevance or 0, others[0].relevance or 1
        factor = min(1, limit / highest)
        others = [replace(h, relevance=min(limit, factor * (h.relevance or 0))) for h in others]
    return [*leading, *others][: request.top]
