"""Verify the fingerprint matches of one query."""

from collections.abc import Callable
from functools import cached_property

from earmark.errors import AudioError
from earmark.similarity.fingerprint.matching import FingerprintMatch
from earmark.similarity.verification.profile import measure_profile
from earmark.similarity.verification.verifier import (
    SEARCH_RADIUS_SECONDS,
    Relation,
    Segment,
    verify_pair,
)

# A codec spreads the cut at either end of an excerpt over about this time.
_EDGE_SECONDS = 0.06
# A shorter query that differs from its whole match is a variant, and not an excerpt of it.
_MIN_EXCERPT_SECONDS = 1.0


class MatchVerifier:
    """The `Query.verifier` for the audio of `query`.

    `get_reference` returns the audio of an item of the batch, or None if it is unavailable.
    """

    def __init__(self, query: Segment, get_reference: Callable[[int], Segment | None]) -> None:
        self._query, self._get_reference = query, get_reference

    def __call__(self, match: FingerprintMatch) -> Relation:
        if (reference := self._get_reference(match.item_index)) is None:
            return "unverified"
        if match.kind == "whole" and reference == self._query:
            return "identical"
        try:
            # A query that spans the reference is no excerpt, even if one of its ends is muted.
            is_inside = match.end - match.start < match.reference_duration - 2 * _EDGE_SECONDS
            if is_inside and match.kind != "whole":
                return self._verify_excerpt(reference, match)
            relation = self.verify_whole(reference, match)
            if relation == "variant" and is_inside and self._has_excerpt_length():
                return "copy" if self._verify_excerpt(reference, match) == "copy" else relation
        except AudioError:
            return "unverified"
        return relation

    def verify_whole(self, reference: Segment, match: FingerprintMatch) -> Relation:
        """Compare all of the query with all of `reference`."""
        return verify_pair(self._query, reference, match.offset).relation

    @cached_property
    def _audible_range(self) -> tuple[float, float]:
        profile = measure_profile(*self._query)
        return profile.audible_start + _EDGE_SECONDS, profile.audible_end - _EDGE_SECONDS

    def _has_excerpt_length(self) -> bool:
        start, end = self._audible_range
        return end - start >= _MIN_EXCERPT_SECONDS

    def _verify_excerpt(self, reference: Segment, match: FingerprintMatch) -> Relation:
        start, end = self._audible_range
        if end <= start:
            return "unrelated"
        first = max(0.0, match.offset - 2 * SEARCH_RADIUS_SECONDS)
        last = reference.start + match.offset + end + 2 * SEARCH_RADIUS_SECONDS
        segment = Segment(
            reference.source, reference.start + first, min(last, reference.end or last)
        )
        return verify_pair(
            self._query, segment, match.offset - first, excerpt=(start, end)
        ).relation
