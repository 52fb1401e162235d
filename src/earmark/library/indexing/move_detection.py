"""Recognize new files as known ones that have moved, and give them their ids back."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

from earmark.library.storage.database import Database
from earmark.library.storage.files import count_files, select_file_ids
from earmark.library.storage.filters import FileFilter
from earmark.library.storage.removed_files import (
    MoveCandidate,
    remove_files,
    restore_file_ids,
    select_move_candidates,
    select_new_file_ids,
    select_possible_sources,
    select_result_checksums,
)
from earmark.library.storage.volumes import VolumeTracker, delete_volume_roots, is_missing


def detect_moves(
    database: Database, volumes: VolumeTracker, deleted_ids: list[int]
) -> tuple[set[int], int]:
    """Remove the files `deleted_ids` and those that have moved, and restore ids.

    Returns the ids under which the moved files were added, and the number of readable files that
    were removed and did not reappear.
    """
    new_ids = select_new_file_ids(database)
    if not new_ids and not deleted_ids:
        return set(), 0
    source_ids, moved_roots = _find_moved_sources(database, volumes)
    with database.write_transaction():
        removed_ids = set(remove_files(database, [*source_ids, *deleted_ids]))
        previous_ids = _match_tombstones(database)
        restore_file_ids(database, new_ids, previous_ids)
        for root in moved_roots:
            if not count_files(database, FileFilter(within=root)):
                # What remains are its skipped files, which have no content to be recognized by.
                remove_files(database, select_file_ids(database, FileFilter(within=root)))
                delete_volume_roots(database, root)
    moved_ids = {file_id for file_id, previous in previous_ids.items() if previous in removed_ids}
    return moved_ids, len(removed_ids) - len(moved_ids)


def _find_moved_sources(database: Database, volumes: VolumeTracker) -> tuple[list[int], set[str]]:
    """Return the missing files whose content is in a new file, and the offline roots that moved.

    An offline root has moved only if half of its files have reappeared: a few are copies.
    """
    missing = [
        (file, volumes.find_offline_root(file.path))
        for file in select_possible_sources(database)
        if is_missing(file.path)
    ]
    moved_roots = {
        root
        for root, count in Counter(root for _, root in missing).items()
        if root is not None and 2 * count >= count_files(database, FileFilter(within=root))
    }
    return [file.id for file, root in missing if root is None or root in moved_roots], moved_roots


def _match_tombstones(database: Database) -> dict[int, int]:
    """Return the previous id of each new file that matches a tombstone."""
    tombstones, new_files = select_move_candidates(database)
    if not new_files:
        return {}
    content_ids = (candidate.content_id for candidate in (*tombstones, *new_files))
    fingerprints = select_result_checksums(database, "fingerprint", content_ids)
    # From the strongest evidence to the weakest. A retag changes the bytes but not the audio.
    key_functions: list[Callable[[MoveCandidate], Hashable]] = [
        lambda file: (file.content_id, file.name),
        lambda file: file.content_id,
        lambda file: (file.duration, fingerprints.get(file.content_id, file.content_id)),
    ]
    previous_ids: dict[int, int] = {}
    for get_key in key_functions:
        matched_ids, available_ids = set(previous_ids.values()), defaultdict(list)
        for tombstone in reversed(tombstones):
            if tombstone.id not in matched_ids:
                available_ids[get_key(tombstone)].append(tombstone.id)
        for file in new_files:
            if file.id not in previous_ids and (ids := available_ids.get(get_key(file))):
                previous_ids[file.id] = ids.pop()
    return previous_ids
