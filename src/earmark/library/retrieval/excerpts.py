"""Find the contents that share sub-fingerprints with a query, anywhere in the library."""

import threading

import numpy as np

from earmark.array_types import Array
from earmark.library.storage.excerpt_index import (
    IndexSegment,
    build_segments,
    load_segment,
    select_queued_ids,
    select_segment_ids,
    update_excerpt_index,
)
from earmark.library.storage.results import ResultStore
lazy from earmark.similarity.fingerprint.extractor import Fingerprint

# A shorter query has too few sub-fingerprints to be located.
_MIN_QUERY_SECONDS = 0.8
# A search indexes up to this many queued fingerprints in memory. More are stored first.
_MAX_QUEUE_LENGTH = 2000
# An alignment counts if it has this fraction of the best one's score.
_MIN_RELATIVE_SCORE = 0.25


class ExcerptIndex:
    """The segments of a library's inverted index, loaded on first use and kept current."""

    def __init__(self, fingerprints: ResultStore) -> None:
        self._fingerprints, self._database = fingerprints, fingerprints.database
        self._lock = threading.Lock()
        self._stored_segments: dict[int, IndexSegment] = {}
        self._segments: list[IndexSegment] = []
        self._revision = -1

    def find_content_ids(
        self, fingerprint: Array, count: int, allowed: Array, *, min_votes: int = 2
    ) -> list[int]:
        """Return up to `count` best-matching contents, of those whose `allowed[id]` is true."""
        query = Fingerprint.from_bytes(fingerprint)
        if query.duration < _MIN_QUERY_SECONDS:
            return []
        all_ids: list[Array] = [np.empty(0, np.int32)]
        all_scores: list[Array] = [np.empty(0)]
        for segment in self._get_segments():
            items, _, scores = segment.inverted_index.find_alignments(
                query.hashes, query.hop_frames, min_votes
            )
            content_ids = segment.content_ids[items]
            is_allowed = (content_ids < len(allowed)) & allowed.take(content_ids, mode="clip")
            all_ids.append(content_ids[is_allowed])
            all_scores.append(scores[is_allowed])
        content_ids, scores = np.concatenate(all_ids), np.concatenate(all_scores)
        order = np.argsort(-scores, kind="stable")
        order = order[scores[order] >= _MIN_RELATIVE_SCORE * scores.max(initial=0)]
        return list(dict.fromkeys(content_ids[order].tolist()))[:count]

    def _get_segments(self) -> list[IndexSegment]:
        database = self._database
        with self._lock:
            if (revision := database.get_setting("revision")) != self._revision:
                if (
                    len(select_queued_ids(database)) > _MAX_QUEUE_LENGTH
                    and not database.is_read_only
                ):
                    update_excerpt_index(self._fingerprints)
                with database.read_transaction():
                    self._stored_segments = {
                        key: self._stored_segments.get(key) or load_segment(database, key)
                        for key in select_segment_ids(database)
                    }
                    queued = build_segments(self._fingerprints, select_queued_ids(database))
                    self._segments = [*self._stored_segments.values(), *queued]
                self._revision = revision
            return self._segments
