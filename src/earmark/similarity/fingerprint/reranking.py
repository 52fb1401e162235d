"""Rank the query's own recording, then its variants, before the sounds that are only similar."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from earmark.similarity.base import Match, Query
from earmark.similarity.description import DescriptionBatch
from earmark.similarity.fingerprint.matching import (
    TIME_TOLERANCE_SECONDS,
    FingerprintMatch,
    find_matches,
    find_partial_match,
)

SAME_RECORDING, VARIANT = "same recording", "variant"
#: The same recording scores from here to 1, and every other match at most this.
MAX_SIMILARITY_SCORE = 0.99
# A fingerprint match that cannot be verified, as in an offline file, claims no more than this.
_UNVERIFIED_VERDICT = "very close"
# Music repeats, so the best positions by fingerprint may be other repeats than the query's own.
_EXTRA_POSITIONS = 3
# Verification decodes audio, so it stops after this many failures beyond `Query.top`.
_EXTRA_VERIFICATIONS = 8
# This many of the most similar items are tested for being another edit of the query.
_PARTIAL_MATCH_ITEMS = 5


def rerank_exact_matches(
    query: Query, batch: DescriptionBatch, similar: Sequence[Match], *, aspects: Sequence[str] = ()
) -> list[Match]:
    """Put the fingerprint matches of the primary example before the `similar` matches.

    `similar` is a ranking for the same query and batch. The result keeps its invariants: at most
    `top` matches and `per_file` an item, none overlapping another or an excluded range.
    """
    if not query.examples[0].fingerprint.size:
        return list(similar)
    exact: dict[str, list[Match]] = {SAME_RECORDING: [], _UNVERIFIED_VERDICT: [], VARIANT: []}
    for candidate, verdict in _verify_candidates(query, _find_candidates(query, batch, similar)):
        exact[verdict].append(_build_match(candidate, verdict, similar, aspects))
    if not any(exact.values()):
        return list(similar)

    used_ranges = defaultdict(list)
    for item, start, end in query.excluded:
        used_ranges[item].append((start, end))
    omitted_counts = Counter({match.item_index: match.more for match in similar})
    returned_counts: Counter[int] = Counter()
    matches: list[Match] = []
    for match in chain(*exact.values(), similar):
        if any(_overlaps(match, *span) for span in used_ranges[match.item_index]):
            continue
        used_ranges[match.item_index].append((match.start, match.end))
        if returned_counts[match.item_index] < query.per_file and len(matches) < query.top:
            returned_counts[match.item_index] += 1
            matches.append(match)
        elif match.verdict != "distant":
            omitted_counts[match.item_index] += 1
    return [match._replace(more=omitted_counts[match.item_index]) for match in matches]


def _find_candidates(
    query: Query, batch: DescriptionBatch, similar: Sequence[Match]
) -> list[FingerprintMatch]:
    fingerprint, references = query.examples[0].fingerprint, [x.fingerprint for x in batch.items]
    # An excluded range matches too, and must not use up the item's positions.
    per_item = query.per_file + len(query.excluded) + _EXTRA_POSITIONS
    candidates = find_matches(fingerprint, references, per_item=per_item)
    skipped_items = {candidate.item_index for candidate in candidates}
    other_items = dict.fromkeys(m.item_index for m in similar if m.item_index not in skipped_items)
    for item in islice(other_items, _PARTIAL_MATCH_ITEMS):
        if partial_match := find_partial_match(fingerprint, references[item], item):
            candidates.append(partial_match)
    return [
        candidate
        for candidate in candidates
        if not any(
            item == candidate.item_index and _overlaps(candidate, start, end)
            for item, start, end in query.excluded
        )
    ]


def _verify_candidates(
    query: Query, candidates: Iterable[FingerprintMatch]
) -> Iterator[tuple[FingerprintMatch, str]]:
    """Yield the verdict of each candidate that is related, until the result is full."""
    copy_counts: Counter[int] = Counter()
    failure_count = 0
    for candidate in candidates:
        if copy_counts.total() >= query.top or failure_count >= query.top + _EXTRA_VERIFICATIONS:
            return
        if copy_counts[candidate.item_index] >= query.per_file:
            continue
        relation = query.verifier(candidate) if query.verifier else "unverified"
        if relation in ("identical", "copy"):
            copy_counts[candidate.item_index] += 1
            yield candidate, SAME_RECORDING
            continue
        failure_count += relation != "unverified"
        if relation == "variant" or candidate.kind == "partial":
            yield candidate, VARIANT
        elif relation == "unverified":
            yield candidate, _UNVERIFIED_VERDICT


def _build_match(
    candidate: FingerprintMatch, verdict: str, similar: Sequence[Match], aspects: Sequence[str]
) -> Match:
    item, start, end = candidate.item_index, candidate.start, candidate.end
    if verdict == VARIANT:
        # A variant keeps its measured similarity, whose aspects show how it differs.
        for match in similar:
            if match.item_index == item and _overlaps(match, start, end):
                return match._replace(
                    start=start, end=end, verdict=verdict, relevance=MAX_SIMILARITY_SCORE
                )
    score = MAX_SIMILARITY_SCORE
    if verdict == SAME_RECORDING:
        score = 1 - (1 - MAX_SIMILARITY_SCORE) * candidate.distance
    factors = {"acoustic": score, "order": 1.0, "interference": 1.0}
    return Match(item, start, end, score, factors, dict.fromkeys(aspects, score), verdict)


def _overlaps(match: Match | FingerprintMatch, start: float, end: float) -> bool:
    overlap = min(match.end, end) - max(match.start, start)
    return overlap >= min(TIME_TOLERANCE_SECONDS, (match.end - match.start) / 2)
