"""Bring the stored CUE tracks up to date with the sheets that a scan found."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from earmark.fileio.cue_sheet import (
    CueSheetError,
    CueTrack,
    find_image_tracks,
    is_cue_sheet,
    read_cue_sheet,
)
from earmark.library.storage.cue_tracks import TrackRecord, replace_tracks, select_tracks
from earmark.library.storage.database import Database
from earmark.library.storage.files import (
    find_file,
    select_files_by_id,
    select_stat_signatures,
    write_keywords,
)
from earmark.library.storage.volumes import VolumeTracker


def replace_cue_sheets(paths: Sequence[str]) -> list[str]:
    """Replace each CUE sheet among `paths` by its audio files."""
    replaced = []
    for path in paths:
        if is_cue_sheet(Path(path)) and os.path.isfile(path):
            try:
                replaced += [str(track.path) for track in read_cue_sheet(Path(path))]
            except CueSheetError as error:
                raise CueSheetError(f"{path}: {error}") from error
        else:
            replaced.append(path)
    return list(dict.fromkeys(replaced))


def update_cue_tracks(
    database: Database, sheets_by_directory: Mapping[str, Sequence[str]], paths: Sequence[str]
) -> None:
    """Store the tracks of each image, and remove those of files that no longer have a sheet.

    `sheets_by_directory` has the sheets' names in every directory that the scan of `paths` listed.
    """
    sheets_by_directory = dict(sheets_by_directory)
    # A file that was named on its own may have a sheet beside it too.
    for directory in {os.path.dirname(path) for path in paths if os.path.isfile(path)}:
        with suppress(OSError):
            names = [name for name in os.listdir(directory) if name.lower().endswith(".cue")]
            sheets_by_directory[directory] = names
    stored = select_tracks(database)
    current: dict[int, list[TrackRecord]] = {
        file.id: []
        for file in select_files_by_id(database, stored)
        if os.path.dirname(file.path) in sheets_by_directory
    }
    for directory, sheet_names in sheets_by_directory.items():
        if sheet_names:
            audio_names = select_stat_signatures(database, directory)
            tracks_by_name, _ = find_image_tracks(Path(directory), sheet_names, audio_names)
            for name, tracks in tracks_by_name.items():
                if row := find_file(database, os.path.join(directory, name)):
                    current[row[0]] = list(map(_make_record, tracks))
    changed_ids = [file_id for file_id in current if current[file_id] != stored.get(file_id)]
    if changed_ids:
        with database.write_transaction():
            volumes = VolumeTracker(database)
            for file in select_files_by_id(database, changed_ids):
                replace_tracks(database, file.id, current[file.id])
                write_keywords(database, volumes, file)


def _make_record(track: CueTrack) -> TrackRecord:
    artist, album = (track.tags.get(name, "") for name in ("artist", "album"))
    return TrackRecord(track.number, track.start, track.end or math.inf, track.title, artist, album)
