"""Write a Rekordbox collection XML with tempo, key, beat grid and section cues."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from earmark.audio.clip_metadata import read_clip_metadata
from earmark.audio.decoder import open_audio
from earmark.audio.reader import FileReader
from earmark.errors import EarmarkError
from earmark.fileio.sanitize import escape_control_characters
from earmark.previews.api import Summary
from earmark.previews.results import Outcome
from earmark.version import __version__

_HOT_CUE_COUNT = 8
_MEMORY_CUE = -1
_ATTRIBUTE_BY_TAG = {"title": "Name", "artist": "Artist", "album": "Album", "genre": "Genre"}
# With more sections than hot cues, the labels get one in this order.
_HOT_CUE_PRIORITY = ("chorus", "intro", "outro", "verse", "bridge", "instrumental", "pre-chorus")


def write_rekordbox_xml(outcomes: Iterable[Outcome], file: BinaryIO) -> None:
    """Write a track for each audio file that was summarized, and a playlist of all of them.

    Rekordbox identifies a track by its file, so the tracks of a CUE sheet share one entry.
    """
    summaries: dict[Path, dict[float, Summary]] = defaultdict(dict)
    for outcome in outcomes:
        if outcome.summary is not None:
            summaries[outcome.path].setdefault(outcome.summary.offset, outcome.summary)
    count = str(len(summaries))
    product = Element("PRODUCT", Name="Earmark", Version=__version__, Company="")
    # Tracks are serialized one at a time, so that a large collection is never one tree in memory.
    file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n<DJ_PLAYLISTS Version="1.0.0">\n')
    _write_element(product, file, level=1)
    file.write(f'  <COLLECTION Entries="{count}">\n'.encode())
    for track_id, (path, by_offset) in enumerate(summaries.items(), 1):
        songs = [by_offset[offset] for offset in sorted(by_offset)]
        _write_element(_build_track(track_id, path, songs), file, level=2)
    file.write(b"  </COLLECTION>\n")
    playlists = Element("PLAYLISTS")
    root = SubElement(playlists, "NODE", Type="0", Name="ROOT", Count="1")
    playlist = SubElement(root, "NODE", Type="1", Name="Earmark", KeyType="0", Entries=count)
    playlist.extend(Element("TRACK", Key=str(index + 1)) for index in range(len(summaries)))
    _write_element(playlists, file, level=1)
    file.write(b"</DJ_PLAYLISTS>\n")


def _write_element(element: Element, file: BinaryIO, *, level: int) -> None:
    indent(element, level=level)
    file.write(f"{'  ' * level}{tostring(element, 'unicode')}\n".encode())


def _build_track(track_id: int, path: Path, songs: Sequence[Summary]) -> Element:
    track = Element("TRACK", TrackID=str(track_id), Name=_escape_text(path.stem))
    try:
        with open_audio(path) as reader:
            tags = read_clip_metadata(reader).tags if isinstance(reader, FileReader) else {}
    except EarmarkError:  # the file has gone since it was summarized
        tags = {}
    for name, values in tags.items():
        if name.lower() in _ATTRIBUTE_BY_TAG and values:
            track.set(_ATTRIBUTE_BY_TAG[name.lower()], _escape_text(", ".join(values)))
    track.set("TotalTime", str(math.ceil(songs[-1].span.end)))
    track.set("Location", path.as_uri().replace("file:///", "file://localhost/", 1))
    if bpms := [song.bpm for song in songs if song.bpm]:
        track.set("AverageBpm", f"{sum(bpms) / len(bpms):.2f}")
    if len(keys := {song.key for song in songs}) == 1 and (key := keys.pop()):
        track.set("Tonality", key.replace(" major", "").replace(" minor", "m"))
    for song in songs:
        for segment in song.beat_grid:
            SubElement(
                track,
                "TEMPO",
                Inizio=f"{segment.start:.3f}",
                Bpm=f"{segment.bpm:.2f}",
                Metro=f"{segment.beats_per_bar}/4",
                Battito=str(segment.first_beat),
            )
    cues = [cue for song in songs for cue in _list_cues(song)]
    by_priority = sorted(cues, key=lambda cue: _HOT_CUE_PRIORITY.index(cue[1]))
    marks = [(_MEMORY_CUE, cue) for cue in cues] + list(
        enumerate(sorted(by_priority[:_HOT_CUE_COUNT]))
    )
    for number, (start, _, name) in marks:
        SubElement(
            track, "POSITION_MARK", Name=name, Type="0", Start=f"{start:.3f}", Num=str(number)
        )
    return track


def _list_cues(song: Summary) -> Iterator[tuple[float, str, str]]:
    """Yield the start, label and name, such as "Chorus 2", of each section that is not silence."""
    totals, counts = Counter(section.label for section in song.sections), Counter[str]()
    prefix = f"{_escape_text(song.tags['title'])}: " if song.tags else ""
    for section in song.sections:
        if section.label != "silence":
            counts[section.label] += 1
            suffix = f" {counts[section.label]}" if totals[section.label] > 1 else ""
            yield section.start, section.label, f"{prefix}{section.label.capitalize()}{suffix}"


def _escape_text(text: str) -> str:
    """Replace the characters that XML 1.0 cannot hold."""
    return escape_control_characters(text).replace("\ufffe", "").replace("\uffff", "")
