"""One scan: bring a library up to date with some directories and files."""

import os
from collections.abc import Sequence
from pathlib import Path

from earmark.library.indexing.analyzers import MethodStores
from earmark.library.indexing.backfill import backfill_results
from earmark.library.indexing.change_detection import ChangeSet, detect_changes
from earmark.library.indexing.cue_sheets import replace_cue_sheets, update_cue_tracks
from earmark.library.indexing.ingestion import Ingester
from earmark.library.indexing.move_detection import detect_moves
from earmark.library.indexing.refresh import refresh_contents
from earmark.library.results import IndexReport, Skip
from earmark.library.storage.contents import select_partial_files
from earmark.library.storage.database import Database
from earmark.library.storage.directories import record_directory_errors, select_directory_errors
from earmark.library.storage.excerpt_index import update_excerpt_index
from earmark.library.storage.files import rebuild_keywords, select_skips, select_stat_signatures
from earmark.library.storage.filters import FileFilter, normalize_paths
from earmark.library.storage.path_encoding import iter_ancestors
from earmark.library.storage.volumes import VolumeTracker, delete_volume_roots, is_missing
from earmark.parallel.worker_pool import ProgressCallback, WorkerPool


def index_paths(
    stores: MethodStores,
    workers: WorkerPool,
    paths: Sequence[str],
    progress: ProgressCallback | None,
    *,
    backfill: bool = True,
) -> IndexReport:
    """Scan `paths`, or every indexed path if there is none. It can be interrupted at any point."""
    database = stores.database
    volumes = VolumeTracker(database)
    paths = paths or normalize_paths(_get_indexed_paths(database, volumes))
    paths = replace_cue_sheets(paths)
    changes = detect_changes(database, volumes, paths)
    _add_volume_roots(database, volumes, changes, paths)
    _update_directory_errors(database, changes, paths)

    if changes.changed_files:
        volumes.set_complete(changes.roots, is_complete=False)
    ingester = Ingester(database, volumes, workers, progress)
    ingester.ingest_files(changes.changed_files, stores.passes[0])
    # A drive may have been disconnected since the scan began.
    volumes = VolumeTracker(database)
    moved_ids, removed_count = detect_moves(database, volumes, changes.deleted_ids)
    for root in changes.misspelled_roots:
        delete_volume_roots(database, root)
    if not any(map(volumes.find_offline_root, ingester.vanished_paths)):
        volumes.set_complete(changes.roots, is_complete=True)
    update_cue_tracks(database, changes.cue_sheets, paths)
    file_filter = FileFilter(within=paths)
    outdated_files = refresh_contents(database, workers, file_filter, progress)
    ingester.ingest_files(outdated_files, stores.passes[0])
    for pass_stores in stores.passes if backfill else ():
        backfill_results(ingester, pass_stores, file_filter)
    if fingerprints := stores.by_name.get("fingerprint"):
        update_excerpt_index(fingerprints)

    skips = select_skips(database, file_filter, stores.primary.id)
    skips = [skip for skip in skips if os.path.exists(skip.path)]
    skips += [Skip(Path(path), error) for path, error in ingester.internal_errors.items()]
    errors = changes.directory_errors | changes.path_errors
    moved_count = len(moved_ids & ingester.added_ids)
    read_count = len(ingester.added_ids) + len(ingester.updated_ids)
    return IndexReport(
        added=len(ingester.added_ids) - moved_count,
        updated=len(ingester.updated_ids),
        moved=moved_count,
        removed=removed_count,
        unchanged=max(
            0, changes.present_count - read_count - len(skips) - len(ingester.vanished_paths)
        ),
        offline=changes.offline_count,
        skipped=(*(Skip(Path(path), reason) for path, reason in errors.items()), *skips),
        unread=_count_offline_paths(database, ingester.vanished_paths),
        partial=tuple(select_partial_files(database, file_filter)),
        ignored=tuple(Skip(Path(path), reason) for path, reason in sorted(changes.ignored.items())),
    )


def _get_indexed_paths(database: Database, volumes: VolumeTracker) -> list[str]:
    single_files = [
        os.path.join(directory, name)
        for directory in volumes.get_roots("parent")
        for name in select_stat_signatures(database, directory)
    ]
    return volumes.get_roots("indexed") + single_files


def _add_volume_roots(
    database: Database, volumes: VolumeTracker, changes: ChangeSet, paths: Sequence[str]
) -> None:
    for root in sorted(changes.roots):
        if volumes.add_root("indexed", root):
            # The directories between the new root and the replaced ones become keywords.
            rebuild_keywords(database, root)
    parents = sorted({os.path.dirname(path) for path in paths if os.path.isfile(path)})
    for parent in parents:
        volumes.add_root("parent", parent)
    ancestors = {*list(iter_ancestors(path))[:-1] for path in [*changes.roots, *parents]}
    for mount_point in [*changes.mount_points, *filter(os.path.ismount, ancestors)]:
        volumes.add_root("mount", mount_point)


def _update_directory_errors(database: Database, changes: ChangeSet, paths: Sequence[str]) -> None:
    stored_errors, scanned_paths = select_directory_errors(database), set(paths)
    cleared = {
        directory: None
        for directory in stored_errors
        if not scanned_paths.isdisjoint(iter_ancestors(directory)) or is_missing(directory)
    }
    updates = (cleared | changes.directory_errors).items() - stored_errors.items()
    record_directory_errors(database, dict(updates))


def _count_offline_paths(database: Database, paths: set[str]) -> int:
    volumes = VolumeTracker(database)
    return sum(volumes.find_offline_root(path) is not None for path in paths)
