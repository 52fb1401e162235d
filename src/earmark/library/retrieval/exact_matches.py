"""Verify a search's fingerprint matches, and collapse the hits that are copies of each other."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

from earmark.audio.source import Audio
from earmark.fileio.paths import make_absolute
from earmark.library.results import Entry
from earmark.library.retrieval.copies import CopyFinder, identify_content, is_current
from earmark.library.storage.database import Database
from earmark.library.storage.files import FileRecord
from earmark.library.storage.results import ResultStore
from earmark.library.storage.verifications import VerificationStore
from earmark.similarity.base import Match
from earmark.similarity.fingerprint.clustering import cluster_fingerprints, merge_clusters
from earmark.similarity.fingerprint.matching import FingerprintMatch
from earmark.similarity.verification.match_verifier import MatchVerifier
from earmark.similarity.verification.verifier import Relation, Segment

# A search does not wait for longer files to be compared; they collapse only if byte-identical.
_MAX_COLLAPSED_SECONDS = 900


class RankedFile(NamedTuple):
    """One row of a ranking."""

    file: FileRecord
    entry: Entry
    match: Match
    #: The files that were collapsed into this row.
    copies: Sequence[FileRecord] = ()


class LibraryMatchVerifier(MatchVerifier):
    """Verifies matches in `files`, without decoding where the library already knows the result."""

    def __init__(self, query: Segment, files: Sequence[FileRecord], database: Database) -> None:
        super().__init__(query, self._get_segment)
        self._files, self._database = files, database

    def __call__(self, match: FingerprintMatch) -> Relation:
        if match.kind == "whole" and self._files[match.item_index].content_id == self._content_id:
            return "identical"
        return super().__call__(match)

    def verify_whole(self, reference: Segment, match: FingerprintMatch) -> Relation:
        if self._content_id is not None:
            store = VerificationStore(self._database)
            pair = self._content_id, self._files[match.item_index].content_id
            if stored := store.load_verification(*pair) or store.load_verification(*pair[::-1]):
                return stored.relation
        return super().verify_whole(reference, match)

    @cached_property
    def _content_id(self) -> int | None:
        """The query's content, if it is all of a file that the library holds."""
        source, start, end = self._query
        if isinstance(source, Audio) or start or end is not None:
            return None
        return identify_content(self._database, str(make_absolute(source)))

    def _get_segment(self, item_index: int) -> Segment | None:
        file = self._files[item_index]
        return Segment(file.path) if is_current(self._database, file) else None


def select_distinct_rows(
    fingerprints: ResultStore, rankings: Iterable[list[RankedFile]], top: int
) -> list[RankedFile]:
    """Collapse copies in the first of ever longer `rankings` that has `top` distinct rows."""
    for ranking in rankings:
        rows = _collapse_copies(fingerprints, ranking, top)
        # If the last row is a copy, further copies may follow it.
        if len(rows) == top and not any(ranking[-1].file in row.copies for row in rows):
            break
    return rows


def _collapse_copies(
    fingerprints: ResultStore, ranking: Sequence[RankedFile], top: int
) -> list[RankedFile]:
    """Return the first `top` rows that are no copy of an earlier row, each with its copies."""
    rows_by_content = defaultdict[int, list[RankedFile]](list)
    for row in ranking:
        rows_by_content[row.file.content_id].append(row)
    content_ids = [
        content_id
        for content_id, rows in rows_by_content.items()
        if rows[0].entry.duration <= _MAX_COLLAPSED_SECONDS
    ]
    arrays = {key: result["fingerprint"] for key, result in fingerprints.load(content_ids)}
    clusters = cluster_fingerprints(arrays.items(), arrays.__getitem__)
    clusters = merge_clusters(clusters + [[content_id] for content_id in rows_by_content])
    cluster_by_content = {content_id: cluster for cluster in clusters for content_id in cluster}

    groups: dict[FileRecord, list[FileRecord]] = {}
    representatives: dict[FileRecord, RankedFile] = {}
    collapsed: list[RankedFile] = []
    omitted_counts: Counter[FileRecord] = Counter()
    with closing(CopyFinder(fingerprints)) as finder:
        for row in ranking:
            if len(collapsed) == top:
                omitted_counts[row.file] += row.match.verdict != "distant"
                continue
            if row.file not in groups:
                cluster = cluster_by_content[row.file.content_id]
                files = dict.fromkeys(each.file for key in cluster for each in rows_by_content[key])
                groups |= {file: [file] for file in files}
                groups |= {file: group for group in finder.group_files(files) for file in group}
            group = groups[row.file]
            if representatives.setdefault(group[0], row).file == row.file:
                collapsed.append(row._replace(copies=[file for file in group if file != row.file]))
    return [
        row._replace(match=row.match._replace(more=row.match.more + omitted_counts[row.file]))
        for row in collapsed
    ]
