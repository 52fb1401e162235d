"""Search with a song as the query, and present the tracks of CUE sheets as songs."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from earmark.library.results import Hit
from earmark.library.retrieval.candidates import Candidates
from earmark.library.retrieval.request import SearchRequest
from earmark.library.storage.cue_tracks import TrackRecord, filter_tracks, select_tracks
from earmark.library.storage.database import Database
from earmark.similarity.base import Match, ModelMethod, Query, SearchMethod
from earmark.similarity.description import Description
lazy from earmark.attributes.api import compute_attributes
lazy from earmark.similarity.default.songs import (
    CLAP_SONG_SCORING,
    SONG_SCORING,
    SongRange,
    rank_songs,
)

# The limits of a song's duration, in seconds. A longer file is a mix or a field recording.
_MIN_SONG_SECONDS, _MAX_SONG_SECONDS = 45, 1200
_EXACT_VERDICTS = ("same recording", "variant")


def is_song_query(query: Query, request: SearchRequest) -> bool:
    """Return whether the examples are songs, and the request does not ask for several segments."""
    if request.method != "default" or request.text is not None or request.per_file > 1:
        return False
    if not all(map(_has_song_duration, query.examples)):
        return False
    return compute_attributes(*request.positive_examples[0]).kind == "track"


def rank_whole_songs(
    method: SearchMethod, query: Query, candidates: Candidates, database: Database
) -> list[Match]:
    """Rank the query's own recording, then songs as wholes, then segments of the other files."""
    assert candidates.batch is not None
    tracks = select_tracks(database, (file.id for file in candidates.files))
    songs = []
    for index, (file, item) in enumerate(
        zip(candidates.files, candidates.batch.items, strict=True)
    ):
        if file.id in tracks:
            songs += [SongRange(index, track.start, track.end) for track in tracks[file.id]]
        elif _has_song_duration(item):
            songs.append(SongRange(index, 0.0, math.inf))
    song_items = {song.item_index for song in songs}
    segments = method.rank_candidates(
        replace(query, top=query.top + len(song_items)), candidates.batch
    )
    exact = [match for match in segments if match.verdict in _EXACT_VERDICTS]
    others = [m for m in segments if m.item_index not in song_items and m not in exact]
    covered = [*query.excluded, *((match.item_index, match.start, match.end) for match in exact)]
    songs = [song for song in songs if not any(_overlaps_song(song, *each) for each in covered)]
    uses_clap = isinstance(method, ModelMethod) and method.model.supports_text
    scoring = CLAP_SONG_SCORING if uses_clap else SONG_SCORING
    ranked = exact + rank_songs(query, candidates.batch, songs, scoring)
    # Segments of other files follow every song, so their sort key must not exceed a song's.
    limit = min((m.score if m.relevance is None else m.relevance for m in ranked), default=1)
    ranked += [m._replace(relevance=limit * (m.relevance or m.score)) for m in others]
    return ranked[: query.top]


def label_tracks(database: Database, hits: Sequence[Hit]) -> list[Hit]:
    """Give each hit in a CUE image the number and the description of the track at its midpoint."""
    tracks, labelled = select_tracks(database, (hit.id for hit in hits)), []
    for hit in hits:
        midpoint = (hit.start + hit.end) / 2
        track = next((t for t in tracks.get(hit.id, ()) if t.start <= midpoint < t.end), None)
        labelled.append(_assign_track(hit, track) if track else hit)
    return labelled


def expand_tracks(database: Database, hits: Sequence[Hit], match: str | None) -> list[Hit]:
    """Replace each whole-file hit of a CUE image by those of its tracks that `match` selects."""
    tracks_by_file, expanded = select_tracks(database, (hit.id for hit in hits)), []
    for hit in hits:
        tracks = [track for track in tracks_by_file.get(hit.id, ()) if track.start < hit.duration]
        if tracks and match:
            tracks = filter_tracks(database, hit.id, tracks, match)
        expanded += [
            replace(_assign_track(hit, track), start=track.start, end=min(track.end, hit.duration))
            for track in tracks
        ] or [hit]
    return expanded


def _assign_track(hit: Hit, track: TrackRecord) -> Hit:
    return replace(hit, cue_track=track.number, description=track.description)


def _has_song_duration(description: Description) -> bool:
    seconds = float(np.ptp(description.sounds)) if len(description.sounds) else 0.0
    return _MIN_SONG_SECONDS <= seconds <= _MAX_SONG_SECONDS


def _overlaps_song(song: SongRange, item_index: int, start: float, end: float) -> bool:
    """Return whether they share over a second, which is more than a rounding of track times."""
    return item_index == song.item_index and min(song.end, end) - max(song.start, start) > 1
