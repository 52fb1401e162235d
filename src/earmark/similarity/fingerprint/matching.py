"""Find the references that a query may be a copy or an excerpt of."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from earmark.array_types import Array
from earmark.similarity.fingerprint.copy_alignment import align_copy
from earmark.similarity.fingerprint.distance import compute_distances
from earmark.similarity.fingerprint.excerpt_search import locate_excerpt
from earmark.similarity.fingerprint.extractor import FRAME_SECONDS, Fingerprint
from earmark.similarity.fingerprint.shared_segments import find_shared_segments

#: Whether the query matches all of a reference, lies within it, or shares segments with it.
type MatchKind = Literal["whole", "excerpt", "partial"]

#: The precision of a match's times. Segments that overlap by less count as adjacent.
TIME_TOLERANCE_SECONDS = 0.04
_MIN_PARTIAL_SECONDS = 8


@dataclass(frozen=True, slots=True)
class FingerprintMatch:
    """A segment of a reference whose fingerprint matches the query's."""

    item_index: int
    #: Where the query's first sample aligns, in seconds; 0 if that is before the item starts.
    start: float
    end: float
    #: From 0, for identical fingerprints, to 0.5 for a whole copy; from 0.5 to 1 for an excerpt.
    distance: float
    kind: MatchKind
    #: `start` before it is clipped to the item.
    offset: float
    reference_duration: float


def find_matches(
    query_bytes: Array, references: Sequence[Array], *, per_item: int = 1
) -> list[FingerprintMatch]:
    """Find the segments of the stored fingerprints `references` that match a query, best first.

    Whole copies precede excerpt positions. The segments of one item do not overlap.
    """
    query = Fingerprint.from_bytes(query_bytes)
    data = np.concatenate([*references, query_bytes]).ravel()
    item_offsets = np.cumsum([0, *map(len, references)])

    query_offsets = np.full(len(references), 4 * item_offsets[-1])
    distances = compute_distances(data, 4 * item_offsets[:-1], query_offsets)
    copies = {}
    for item in np.flatnonzero(distances < 1).tolist():
        frame = align_copy(query, Fingerprint.from_bytes(references[item]))
        if frame is not None:
            distance = float(distances[item]) / 2
            copies[item] = _build_match("whole", query, references[item], item, frame, distance)

    excerpts, start_frames = [], defaultdict[int, list[float]](list)
    min_spacing = (query.duration - TIME_TOLERANCE_SECONDS) / FRAME_SECONDS
    hashes = data.view("<u4")[: item_offsets[-1]]
    for item, frame, distance in locate_excerpt(query, hashes, item_offsets, per_item):
        accepted = start_frames[item]
        is_full = item in copies or len(accepted) >= per_item
        if not is_full and all(abs(frame - other) >= min_spacing for other in accepted):
            accepted.append(frame)
            excerpts.append(
                _build_match("excerpt", query, references[item], item, frame, (1 + distance) / 2)
            )
    return sorted(copies.values(), key=lambda match: match.distance) + excerpts


def find_partial_match(query_bytes: Array, reference: Array, item: int) -> FingerprintMatch | None:
    """Match a long query with a reference that shares only some segments with it."""
    query = Fingerprint.from_bytes(query_bytes)
    if query.duration < _MIN_PARTIAL_SECONDS:
        return None
    if (shared := find_shared_segments(query, Fingerprint.from_bytes(reference))) is None:
        return None
    return _build_match("partial", query, reference, item, shared.offset / FRAME_SECONDS, 1.0)


def _build_match(
    kind: MatchKind, query: Fingerprint, reference: Array, item: int, frame: float, distance: float
) -> FingerprintMatch:
    offset, duration = frame * FRAME_SECONDS, Fingerprint.from_bytes(reference).duration
    start, end = (round(min(max(0.0, t), duration), 3) for t in (offset, offset + query.duration))
    return FingerprintMatch(item, start, end, distance, kind, offset, duration)
