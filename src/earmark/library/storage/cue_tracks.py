"""The tracks into which CUE sheets divide a library's files."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import NamedTuple

from earmark.library.storage.database import IN_IDS, Database, encode_ids
from earmark.library.storage.keywords import parse_keyword_query, tokenize_text


class TrackRecord(NamedTuple):
    """One track. Times are seconds in the audio file."""

    number: int
    start: float
    #: Infinite for the last track.
    end: float
    title: str
    artist: str
    album: str

    @property
    def description(self) -> str:
        """The artist and the title."""
        return f"{self.artist} - {self.title}" if self.artist else self.title

    @property
    def search_text(self) -> str:
        """The text that keywords match."""
        return f"{self.title} {self.artist} {self.album}"


def select_tracks(
    database: Database, file_ids: Iterable[int] | None = None
) -> dict[int, list[TrackRecord]]:
    """Return the tracks, in time order, of those of `file_ids` (or of all files) that have any."""
    condition, parameters = (
        ("1", []) if file_ids is None else (f"file_id {IN_IDS}", [encode_ids(file_ids)])
    )
    rows = database.execute(
        "SELECT file_id, number, start_seconds, end_seconds, title, artist, album FROM cue_tracks"
        f" WHERE {condition} ORDER BY file_id, start_seconds",
        *parameters,
    )
    tracks = defaultdict(list)
    for file_id, *values in rows:
        tracks[file_id].append(TrackRecord(*values))
    return dict(tracks)


def replace_tracks(database: Database, file_id: int, tracks: Sequence[TrackRecord]) -> None:
    """Replace the tracks of one file. The caller rewrites its keywords."""
    database.execute("DELETE FROM cue_tracks WHERE file_id = ?", file_id)
    for track in tracks:
        database.execute(
            "INSERT INTO cue_tracks (file_id, number, start_seconds, end_seconds, title, artist,"
            " album) VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(file_id, *track),
        )


def filter_tracks(
    database: Database, file_id: int, tracks: Sequence[TrackRecord], match: str
) -> list[TrackRecord]:
    """Keep the tracks that have the words of `match` in their tags, file name or directories."""
    query = parse_keyword_query(match)
    if not query.included:
        return list(tracks)
    sql = "SELECT name || ' ' || directory FROM keywords WHERE rowid = ?"
    file_tokens = database.fetch_value(sql, file_id)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(
            """CREATE VIRTUAL TABLE tracks USING fts5(tokens, tokenize = "ascii tokenchars '#'")"""
        )
        connection.executemany(
            "INSERT INTO tracks (rowid, tokens) VALUES (?, ?)",
            enumerate(f"{tokenize_text(track.search_text)} {file_tokens}" for track in tracks),
        )
        rows = connection.execute(
            "SELECT rowid FROM tracks WHERE tracks MATCH ? ORDER BY rowid", [query.included]
        )
        return [tracks[index] for (index,) in rows]
