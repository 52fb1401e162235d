"""Find the groups of duplicates in a library: fingerprints propose, and decoded audio decides."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, fields
from itertools import chain

import numpy as np

from earmark.array_types import Array
from earmark.library.results import DuplicateEntry, Duplicates, Entry
from earmark.library.retrieval.copies import Content, CopyFinder, Group
from earmark.library.retrieval.excerpts import ExcerptIndex
from earmark.library.storage.entries import load_entries
from earmark.library.storage.files import FileRecord, select_files
from earmark.library.storage.filters import FileFilter
from earmark.library.storage.results import ResultStore
from earmark.library.storage.volumes import VolumeTracker
from earmark.parallel.worker_pool import ProgressCallback
from earmark.similarity.fingerprint.clustering import cluster_fingerprints, merge_clusters
from earmark.similarity.fingerprint.extractor import Fingerprint
from earmark.similarity.fingerprint.shared_segments import find_shared_segments
from earmark.similarity.verification.preference import select_best
from earmark.similarity.verification.verifier import Verification

# Each content is tested for shared segments with this many others that have this many votes.
_EDIT_CANDIDATE_COUNT, _MIN_EDIT_VOTES = 4, 3


def find_duplicate_groups(
    fingerprints: ResultStore,
    file_filter: FileFilter,
    *,
    variants: bool,
    jobs: int | None,
    progress: ProgressCallback | None,
) -> list[Duplicates]:
    """Return the groups of identical files and copies and, if requested, of variants, by path."""
    with closing(CopyFinder(fingerprints)) as finder:
        search = _DuplicateSearch(fingerprints, finder, file_filter, progress)
        clusters = search.propose_copies()
        groups = _map_clusters(search.verify_copies, clusters, jobs, progress)
        if variants:
            clusters = merge_clusters([*clusters, *search.propose_variants()])
            groups += _map_clusters(search.verify_variants, clusters, jobs, progress)
            groups += search.unverified_groups
    return sorted(groups, key=lambda group: group.paths)


def _map_clusters(
    verify: Callable[[list[int]], list[Duplicates]],
    clusters: list[list[int]],
    jobs: int | None,
    progress: ProgressCallback | None,
) -> list[Duplicates]:
    groups = []
    # Threads suffice, since the decoders and the FFT release the GIL.
    executor = ThreadPoolExecutor(jobs or os.process_cpu_count())
    try:
        for done_count, cluster_groups in enumerate(executor.map(verify, clusters), 1):
            groups += cluster_groups
            if progress:
                progress(done_count, len(clusters))
    finally:
        executor.shutdown(cancel_futures=True)
    return groups


class _DuplicateSearch:
    """The state of one search. A cluster is a list of content ids."""

    def __init__(
        self,
        fingerprints: ResultStore,
        finder: CopyFinder,
        file_filter: FileFilter,
        progress: ProgressCallback | None,
    ) -> None:
        self._fingerprints, self._finder, self._progress = fingerprints, finder, progress
        self._volumes = VolumeTracker(fingerprints.database)
        self._files_by_content = defaultdict[int, list[FileRecord]](list)
        for file in select_files(fingerprints.database, file_filter):
            self._files_by_content[file.content_id].append(file)
        # A group of copies is represented among variants by the content that is kept.
        self._redundant_ids: set[int] = set()
        #: Offline and modified files, each with the file that it may be a copy of.
        self.unverified_groups: list[Duplicates] = []

    def propose_copies(self) -> list[list[int]]:
        """Return the clusters of matching fingerprints, and the contents with several files."""
        clusters = cluster_fingerprints(self._iter_fingerprints(), self._load_fingerprint)
        repeated = [[key] for key, files in self._files_by_content.items() if len(files) > 1]
        return merge_clusters(clusters + repeated)

    def propose_variants(self) -> Iterator[list[int]]:
        """Yield the clusters of close global descriptors, and the pairs that share segments."""
        yield from cluster_fingerprints(
            self._iter_fingerprints(), self._load_fingerprint, include_variants=True
        )
        index = ExcerptIndex(self._fingerprints)
        allowed = np.zeros(max(self._files_by_content, default=0) + 1, bool)
        allowed[list(self._files_by_content.keys() - self._redundant_ids)] = True
        for content_id, data in self._iter_fingerprints():
            if not allowed[content_id]:
                continue
            # Each pair is tested once, from the content that comes first.
            allowed[content_id] = False
            for other_id in index.find_content_ids(
                data, _EDIT_CANDIDATE_COUNT, allowed, min_votes=_MIN_EDIT_VOTES
            ):
                pair = map(Fingerprint.from_bytes, (data, self._load_fingerprint(other_id)))
                if find_shared_segments(*pair):
                    yield [content_id, other_id]

    def verify_copies(self, cluster: list[int]) -> list[Duplicates]:
        """Split a cluster into groups of verified copies."""
        if len(entries := self._load_entries(cluster)) < 2:
            return []
        contents = self._finder.load_contents(entries)
        groups = self._finder.group_contents(contents, as_variants=False)
        self._redundant_ids.update(content.id for group in groups for content in group.others)
        if unverified := sorted(entries.keys() - {*content.files for content in contents}):
            members = [_describe_file(entries[file], None, _UNVERIFIED) for file in unverified]
            for keep, _ in groups[:1]:
                members.insert(0, _describe_file(entries[keep.files[0]], keep, None))
            self.unverified_groups.append(_build_duplicates(members, "not compared"))
        return [
            _describe_group(group, entries, file_limit=None)
            for group in groups
            if group.others or len(group.keep.files) > 1
        ]

    def verify_variants(self, cluster: list[int]) -> list[Duplicates]:
        """Split a cluster into groups of variants, with one file for each group of copies."""
        if len(content_ids := set(cluster) - self._redundant_ids) < 2:
            return []
        entries = self._load_entries(sorted(content_ids))
        groups = self._finder.group_contents(self._finder.load_contents(entries), as_variants=True)
        return [_describe_group(group, entries, file_limit=1) for group in groups if group.others]

    def _load_entries(self, content_ids: Sequence[int]) -> dict[FileRecord, Entry]:
        files = sorted(chain.from_iterable(self._files_by_content[key] for key in content_ids))
        return load_entries(self._fingerprints.database, self._volumes, files)

    def _iter_fingerprints(self) -> Iterator[tuple[int, Array]]:
        content_ids = sorted(self._files_by_content)
        for count, (content_id, arrays) in enumerate(self._fingerprints.load(content_ids), 1):
            if self._progress:
                self._progress(count, len(content_ids))
            yield content_id, arrays["fingerprint"]

    def _load_fingerprint(self, content_id: int) -> Array:
        return next(self._fingerprints.load([content_id]))[1]["fingerprint"]


_UNVERIFIED, _IDENTICAL = Verification("unverified"), Verification("identical")


def _describe_group(
    group: Group, entries: dict[FileRecord, Entry], *, file_limit: int | None
) -> Duplicates:
    members = [_describe_file(entries[group.keep.files[0]], group.keep, None)]
    for content, verification in {group.keep: _IDENTICAL, **group.others}.items():
        files = content.files[content is group.keep : file_limit]
        members += [_describe_file(entries[file], content, verification) for file in files]
    _, reason = select_best([content.profile for content in (group.keep, *group.others)])
    return _build_duplicates(members, reason or "equal quality")


def _build_duplicates(members: list[DuplicateEntry], reason: str) -> Duplicates:
    """Build the group whose first member is kept."""
    keep, *others = members
    relations = {member.relation for member in others}
    is_redundant = relations <= {"identical", "copy"}
    return Duplicates(
        entries=tuple(sorted(members, key=lambda member: str(member.path))),
        relation="identical"
        if relations == {"identical"}
        else "copy"
        if is_redundant
        else "variant",
        keep=keep.path,
        reason=reason,
        # Deleting a symbolic link frees nothing.
        freed_bytes=sum(m.size or 0 for m in others if is_redundant and not m.path.is_symlink()),
    )


def _describe_file(
    entry: Entry, content: Content | None, verification: Verification | None
) -> DuplicateEntry:
    values = {field.name: getattr(entry, field.name) for field in fields(entry)}
    if content:
        values |= asdict(content.profile.format) | {"size": content.size}
    if verification:
        values |= verification._asdict()
    return DuplicateEntry(**values, format=entry.path.suffix[1:].lower())
