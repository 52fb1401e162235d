"""Compare the file system with the library's rows, without opening any audio."""

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field

from earmark.errors import format_os_error
from earmark.fileio.directory_walk import is_system_directory, walk_directories
from earmark.fileio.export_provenance import read_export_sources
from earmark.fileio.file_status import FileStat, compute_stat_signature, stat_file
from earmark.fileio.spelling import SpellingResolver
from earmark.library.storage.database import Database
from earmark.library.storage.directories import select_directories
from earmark.library.storage.files import find_file, select_stat_signatures
from earmark.library.storage.path_encoding import iter_ancestors
from earmark.library.storage.volumes import VolumeTracker


@dataclass(slots=True)
class ChangeSet:
    """How some directories and files differ from the library."""

    #: Those of the scanned paths that are directories.
    roots: list[str]
    #: Indexed directories that are among the roots, or under one, in another spelling.
    misspelled_roots: list[str] = field(default_factory=list)
    mount_points: list[str] = field(default_factory=list)
    #: Files that are new, or whose stat signature has changed.
    changed_files: list[FileStat] = field(default_factory=list)
    deleted_ids: list[int] = field(default_factory=list)
    present_count: int = 0
    offline_count: int = 0
    #: Why directories cannot be listed, and why named paths cannot be indexed.
    directory_errors: dict[str, str] = field(default_factory=dict)
    path_errors: dict[str, str] = field(default_factory=dict)
    #: Why audio-like files, and hidden directories that hold audio, were not opened.
    ignored: dict[str, str] = field(default_factory=dict)
    #: The names of the CUE sheets in each directory that was listed.
    cue_sheets: dict[str, list[str]] = field(default_factory=dict)


def detect_changes(database: Database, volumes: VolumeTracker, paths: Sequence[str]) -> ChangeSet:
    """Compare the directories and files at `paths` with the library."""
    detector = _ChangeDetector(database, volumes, [path for path in paths if os.path.isdir(path)])
    detector.walk_roots()
    roots = set(detector.changes.roots)
    for path in paths:
        is_known = detector.visit_known_directories(path)
        if path not in roots and not is_known and (error := detector.visit_file(path)):
            detector.changes.path_errors[path] = error
    for path in paths:
        detector.changes.ignored.pop(path, None)
    for root in volumes.get_roots("indexed"):
        if root not in roots and detector.is_misspelled(root, roots):
            detector.visit_known_directories(root)
            detector.changes.misspelled_roots.append(root)
    return detector.changes


class _ChangeDetector:
    def __init__(self, database: Database, volumes: VolumeTracker, roots: list[str]) -> None:
        self._database, self._volumes = database, volumes
        self.changes, self._spelling = ChangeSet(roots), SpellingResolver()
        # By directory, since a file can be reached from several of the scanned paths.
        self._visited_names: dict[str, set[str]] = {}

    def walk_roots(self) -> None:
        """Visit every audio file under the roots."""
        changes, roots = self.changes, set(self.changes.roots)
        for listing in walk_directories(changes.roots):
            if listing.error:
                changes.directory_errors[listing.path] = listing.error
            if listing.is_mount_point:
                changes.mount_points.append(listing.path)
            for name, reason in listing.ignored.items():
                changes.ignored[os.path.join(listing.path, name)] = reason
            if not listing.files:
                continue
            changes.cue_sheets[listing.path] = listing.cue_sheets
            # An exported hit adds nothing to a scan that also contains its source.
            for name, source in read_export_sources(listing.path, listing.files).items():
                if not roots.isdisjoint(iter_ancestors(source)) and os.path.isfile(source):
                    del listing.files[name]
            self._visited_names[listing.path] = set(listing.files)
            changes.present_count += len(listing.files)
            stored = select_stat_signatures(self._database, listing.path)
            current = {name: compute_stat_signature(each) for name, each in listing.files.items()}
            if current == stored:
                continue
            for name, signature in sorted(current.items() - stored.items()):
                path = os.path.join(listing.path, name)
                changes.changed_files.append(FileStat(path, listing.files[name].st_size, signature))
            for name in stored.keys() - current.keys():
                self.visit_file(os.path.join(listing.path, name))

    def is_misspelled(self, path: str, roots: set[str]) -> bool:
        """Return whether `path` is listed in another spelling, which is under one of `roots`."""
        spelling = self._spelling.resolve_path(path)
        return spelling != path and not roots.isdisjoint(iter_ancestors(spelling))

    def visit_known_directories(self, root: str) -> bool:
        """Visit the stored files under `root` that the walk missed. Return whether it has any."""
        directories = select_directories(self._database, root)
        for directory in directories:
            if directory in self._visited_names:
                continue
            # Release 0.1.0 indexed some recycle bins.
            is_excluded = any(map(is_system_directory, directory.removeprefix(root).split(os.sep)))
            for name in select_stat_signatures(self._database, directory):
                path = os.path.join(directory, name)
                if is_excluded and (row := find_file(self._database, path)):
                    self.changes.deleted_ids.append(row[0])
                else:
                    self.changes.ignored.pop(directory, None)
                    self.visit_file(path)
        return bool(directories) and not os.path.isfile(root)

    def visit_file(self, path: str) -> str | None:
        """Visit one file of any extension. Return why it cannot be indexed, if it is new."""
        directory, name = os.path.split(path)
        visited_names = self._visited_names.setdefault(directory, set())
        if name in visited_names:
            return None
        visited_names.add(name)
        file_id, stored_signature, _ = find_file(self._database, path) or (None, None, None)
        try:
            file_stat = stat_file(path)
        except OSError as error:
            if file_id is None:
                return format_os_error(error)
            if self._volumes.is_deleted(path):
                self.changes.deleted_ids.append(file_id)
            else:
                self.changes.offline_count += 1
            return None
        if not stat.S_ISREG(file_stat.st_mode):
            if file_id is None:
                return "not a regular file"
            self.changes.deleted_ids.append(file_id)
            return None
        # On a case-insensitive drive, a file's former spelling still resolves.
        if file_id is not None and self._spelling.resolve_path(path) != path:
            self.changes.deleted_ids.append(file_id)
            return None
        self.changes.present_count += 1
        if (signature := compute_stat_signature(file_stat)) != stored_signature:
            self.changes.changed_files.append(FileStat(path, file_stat.st_size, signature))
        return None
