"""Verify which of some library files are copies or variants of each other."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from earmark.errors import AudioError
from earmark.fileio.file_status import FileStat
from earmark.fileio.hashing import hash_file
from earmark.library.storage.contents import ContentHash, find_content_id
from earmark.library.storage.database import Database
from earmark.library.storage.files import FileRecord
from earmark.library.storage.results import ResultStore
from earmark.library.storage.verifications import VerificationStore
from earmark.similarity.fingerprint.copy_alignment import align_copy
from earmark.similarity.fingerprint.extractor import FRAME_SECONDS, Fingerprint
from earmark.similarity.fingerprint.shared_segments import (
    HASH_SECONDS,
    SharedSegments,
    find_shared_segments,
)
from earmark.similarity.verification.preference import select_best
from earmark.similarity.verification.profile import AudioProfile, measure_profile
from earmark.similarity.verification.ranges import format_time_ranges
from earmark.similarity.verification.verifier import Segment, Verification, verify_pair

# A content is compared with at most this many groups, so that the work stays linear.
_MAX_COMPARED_GROUPS = 12
# If the audible durations differ by more, no single alignment can describe the differences.
_MAX_ALIGNED_DIFFERENCE_SECONDS = 2.0
# Unshared runs that are shorter come from the sub-fingerprints' own errors.
_MIN_UNSHARED_SECONDS = 2.0


@dataclass(frozen=True, slots=True, eq=False)
class Content:
    """Byte-identical files that are online and unchanged, the preferred path first."""

    id: int
    size: int
    files: Sequence[FileRecord]
    profile: AudioProfile


class Group(NamedTuple):
    """A content to keep, and the relation of each other content to it."""

    keep: Content
    others: dict[Content, Verification]


def identify_content(database: Database, path: str) -> int | None:
    """Return the id of the content whose bytes the file at `path` has now, if there is one."""
    with suppress(OSError):
        return find_content_id(database, ContentHash(os.path.getsize(path), hash_file(path)))
    return None


def is_current(database: Database, file: FileRecord) -> bool:
    """Return whether a file is online and still has the content that was indexed."""
    stat = FileStat.from_path(file.path)
    return stat is not None and (
        stat.signature == file.stat_signature
        or identify_content(database, file.path) == file.content_id
    )


class CopyFinder:
    """Decodes and compares contents, through the library's cache. Close it to store the results."""

    def __init__(self, fingerprints: ResultStore) -> None:
        self._fingerprints, self._database = fingerprints, fingerprints.database
        self._store = VerificationStore(self._database)

    def close(self) -> None:
        """Store the pending results."""
        self._store.flush()

    def load_contents(self, files: Iterable[FileRecord]) -> list[Content]:
        """Group `files` by content, without those that cannot be decoded as they were indexed."""
        files_by_content = defaultdict(list)
        for file in sorted(files, key=_get_path_preference):
            if is_current(self._database, file):
                files_by_content[file.content_id].append(file)
        contents = []
        for content_id, current_files in files_by_content.items():
            with suppress(AudioError, OSError):
                if (profile := self._store.load_profile(content_id)) is None:
                    profile = measure_profile(current_files[0].path)
                    self._store.save_profile(content_id, profile)
                size = os.path.getsize(current_files[0].path)
                contents.append(Content(content_id, size, current_files, profile))
        return contents

    def group_files(self, files: Collection[FileRecord]) -> list[list[FileRecord]]:
        """Partition the current `files` into groups of copies, without decoding one content."""
        if len({file.content_id for file in files}) == 1:
            return [[file for file in files if len(files) == 1 or is_current(self._database, file)]]
        groups = self.group_contents(self.load_contents(files), as_variants=False)
        return [[*content.files for content in (keep, *others)] for keep, others in groups]

    def group_contents(self, contents: Collection[Content], *, as_variants: bool) -> list[Group]:
        """Partition `contents` into groups of copies or, with `as_variants`, of variants too."""
        groups: list[Group] = []
        remaining = list(contents)
        failure_counts = dict.fromkeys(contents, 0)
        while remaining:
            keep = remaining.pop(select_best([content.profile for content in remaining])[0])
            group = Group(keep, {})
            # The widest come first, since each narrower content must match them too.
            for content in sorted(remaining, key=_get_coverage, reverse=True):
                verification = self.verify_contents(keep, content)
                if as_variants:
                    is_member = verification.relation != "unrelated"
                else:
                    is_member = _is_copy(verification) and self._matches_members(group, content)
                if is_member:
                    group.others[content] = verification
                failure_counts[content] += 1
            groups.append(group)
            ungrouped = [content for content in remaining if content not in group.others]
            groups += [Group(c, {}) for c in ungrouped if failure_counts[c] >= _MAX_COMPARED_GROUPS]
            remaining = [c for c in ungrouped if failure_counts[c] < _MAX_COMPARED_GROUPS]
        return groups

    def verify_contents(self, a: Content, b: Content) -> Verification:
        """Return the relation of `b` to `a`."""
        if a.profile.sample_digest == b.profile.sample_digest:
            return Verification("identical")
        if (verification := self._store.load_verification(a.id, b.id)) is None:
            try:
                verification = self._compare_audio(a, b)
            except AudioError:
                return Verification("unverified")
            self._store.save_verification(a.id, b.id, verification)
        return verification

    def _matches_members(self, group: Group, content: Content) -> bool:
        """Compare `content` with the members that hold what the kept file cannot.

        A lossless mono file can be the downmix of two different stereo files, for example.
        """
        for index, keep_value in enumerate(_get_coverage(group.keep)):
            if _get_coverage(content)[index] > keep_value and group.others:
                widest = max(group.others, key=lambda member: _get_coverage(member)[index])
                if not _is_copy(self.verify_contents(widest, content)):
                    return False
        return True

    def _compare_audio(self, a: Content, b: Content) -> Verification:
        arrays = dict(self._fingerprints.load([a.id, b.id]))
        a_print, b_print = (Fingerprint.from_bytes(arrays[x.id]["fingerprint"]) for x in (a, b))
        frame = align_copy(a_print, b_print)
        shared = find_shared_segments(a_print, b_print) if frame is None else None
        if frame is None:
            frame = b_print.centroid - a_print.centroid
        a_seconds, b_seconds = (x.profile.audible_end - x.profile.audible_start for x in (a, b))
        offset = shared.offset if shared else frame * FRAME_SECONDS
        verification = verify_pair(Segment(a.files[0].path), Segment(b.files[0].path), offset)
        is_reedited = abs(a_seconds - b_seconds) > _MAX_ALIGNED_DIFFERENCE_SECONDS
        is_unaligned = verification.relation == "unrelated"
        if shared and (is_unaligned or (is_reedited and verification.relation == "variant")):
            return Verification("variant", _describe_unshared(shared))
        return verification


def _is_copy(verification: Verification) -> bool:
    return verification.relation in ("identical", "copy")


def _get_coverage(content: Content) -> tuple[int, float]:
    audio_format = content.profile.format
    return audio_format.channels, audio_format.guaranteed_bandwidth_hz


def _get_path_preference(file: FileRecord) -> tuple[bool, int, str]:
    """Prefer a file to a link, and "kick.wav" to "kick copy.wav"."""
    return os.path.islink(file.path), len(file.path), file.path


def _describe_unshared(shared: SharedSegments) -> tuple[str, ...]:
    added, removed = (
        format_time_ranges(~mask, 0, HASH_SECONDS, min_seconds=_MIN_UNSHARED_SECONDS)
        for mask in (shared.b_mask, shared.a_mask)
    )
    return (*added, *(f"lacks {span} of the kept file" for span in removed)) or ("timing",)
