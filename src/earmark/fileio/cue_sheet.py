"""Read CUE sheets, which divide audio files into tracks."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path, PureWindowsPath

lazy import chardet

from earmark.errors import EarmarkError, format_os_error
from earmark.fileio.directory_walk import is_audio_name
from earmark.fileio.paths import normalize_path_key

MAX_CUE_SHEET_BYTES = 1 << 20
_FRAMES_PER_SECOND = 75
# Keywords and times, which would mislead the detection of the text's encoding.
_SYNTAX = re.compile(rb'(?m)^[ \t]*[A-Z]+ |[0-9:]{2,}|(?<=[ -~])"(?=[ -~\r\n])')
_COMMAND = re.compile(r"\s*(?:REM\s+)?([A-Z]+)\s+(.*?)\s*", re.IGNORECASE)
_FILE_ARGUMENTS = re.compile(r'"(.*)"\s*\w*|(.+?)(?:\s+\w+)?')
_TRACK_ARGUMENTS = re.compile(r"([0-9]{1,4})\s+(\S+)")
_INDEX_ARGUMENTS = re.compile(r"([0-9]{1,2})\s+([0-9]{1,5}):([0-5]?[0-9]):([0-6]?[0-9]|7[0-4])")
# Tag names by command, for commands before the first TRACK and for those inside a track.
_SHARED_TAGS = {"GENRE": "genre", "DATE": "date", "DISCNUMBER": "disc"}
_SHARED_TAGS |= {"SONGWRITER": "composer", "COMPOSER": "composer"}
_ALBUM_TAGS = _SHARED_TAGS | {"TITLE": "album", "PERFORMER": "album_artist"}
_TRACK_TAGS = _SHARED_TAGS | {"TITLE": "title", "PERFORMER": "artist", "ISRC": "isrc"}


class CueSheetError(EarmarkError):
    """A CUE sheet cannot be used. The message names the cause, and the line if there is one."""


@dataclass(frozen=True, slots=True)
class CueTrack:
    """An audio track of a CUE sheet. Times are seconds in the audio file."""

    cue_sheet: Path
    #: The audio file.
    path: Path
    number: int
    #: `INDEX 01`. A pregap belongs to the previous track, as in a player.
    start: float
    #: None for the last track of the audio file.
    end: float | None
    #: By FFmpeg's tag names, such as "title", "artist" and "album".
    tags: Mapping[str, str]

    @property
    def title(self) -> str:
        """The track's title, or "Track 03" if the sheet gives none."""
        return self.tags.get("title") or f"Track {self.number:02}"


def is_cue_sheet(path: Path) -> bool:
    """Return whether `path` has the extension of a CUE sheet."""
    return path.suffix.lower() == ".cue"


def read_cue_sheet(cue_sheet: Path) -> list[CueTrack]:
    """Read the audio tracks of the sheet at the absolute path `cue_sheet`.

    A track whose audio file cannot be found keeps the path that the sheet gives.

    Raises
    ------
    CueSheetError
        If the sheet is unreadable or malformed, or has no audio track.
    """
    tracks = list(_parse_tracks(cue_sheet, _read_text(cue_sheet).splitlines()))
    if not tracks:
        raise CueSheetError("the CUE sheet has no TRACK of type AUDIO")
    by_file = [list(group) for _, group in groupby(tracks, lambda track: track.path)]
    completed = []
    for group in by_file:
        path = _find_audio_file(group[0].path, cue_sheet, is_only_file=len(by_file) == 1)
        for track, end in zip(group, [*(each.start for each in group[1:]), None], strict=True):
            if end is not None and end <= track.start:
                raise CueSheetError(f"track {track.number} does not start before the next track")
            tags = {**track.tags, "track": f"{track.number}/{max(len(tracks), tracks[-1].number)}"}
            completed.append(replace(track, path=path, end=end, tags=tags))
    return completed


def find_image_tracks(
    directory: Path, cue_sheet_names: Iterable[str], audio_names: Collection[str]
) -> tuple[dict[str, list[CueTrack]], dict[Path, str]]:
    """Find the audio files of `directory` that a CUE sheet divides into two or more tracks.

    Returns
    -------
    tracks
        By audio file name. Of several sheets for one file, the first by name is used.
    errors
        The reason for each sheet that cannot be read.
    """
    tracks: dict[str, list[CueTrack]] = {}
    errors = {}
    for name in sorted(cue_sheet_names):
        try:
            sheet_tracks = read_cue_sheet(directory / name)
        except CueSheetError as error:
            errors[directory / name] = str(error)
            continue
        for path, group in groupby(sheet_tracks, lambda track: track.path):
            is_listed = path.parent == directory and path.name in audio_names
            if is_listed and len(file_tracks := list(group)) > 1:
                tracks.setdefault(path.name, file_tracks)
    return tracks, errors


def _read_text(cue_sheet: Path) -> str:
    try:
        with cue_sheet.open("rb") as file:
            content = file.read(MAX_CUE_SHEET_BYTES + 1)
    except OSError as error:
        raise CueSheetError(format_os_error(error)) from error
    if len(content) > MAX_CUE_SHEET_BYTES:
        raise CueSheetError(f"the CUE sheet exceeds the limit of {MAX_CUE_SHEET_BYTES:,} bytes")
    # The format states no encoding, and rippers write the code page of their system.
    guess = chardet.detect(
        _SYNTAX.sub(b"", content), encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True
    )
    return content.decode(guess["encoding"] or "utf-8", "replace")


def _parse_tracks(cue_sheet: Path, lines: Sequence[str]) -> Iterator[CueTrack]:
    """Yield the audio tracks, with unresolved paths and without ends."""
    album_tags: dict[str, str] = {}
    tags, tag_names = album_tags, _ALBUM_TAGS
    path, number, is_pending = None, 0, False
    numbers = set()
    for line_number, line in enumerate(lines, 1):
        if not (parsed := _COMMAND.fullmatch(line.strip())):
            continue
        command, arguments = parsed[1].upper(), parsed[2]
        if command in tag_names:
            if text := arguments.removeprefix('"').removesuffix('"').strip():
                tags[tag_names[command]] = text.replace("\0", "")
        elif line.lstrip()[:3].upper() == "REM":
            continue
        elif command == "FILE":
            quoted, bare = _match_arguments(_FILE_ARGUMENTS, parsed, line_number, '"a.wav" WAVE')
            path = cue_sheet.parent / (quoted or bare or "").replace("\\", "/").replace("\0", "")
        elif command == "TRACK":
            if is_pending:
                break
            digits, mode = _match_arguments(_TRACK_ARGUMENTS, parsed, line_number, "01 AUDIO")
            number, is_pending = int(digits), mode.upper() == "AUDIO"
            if number in numbers:
                raise CueSheetError(f"line {line_number}: track {number} is defined twice")
            numbers.add(number)
            tags, tag_names = dict(album_tags), _TRACK_TAGS
            if "album_artist" in tags:
                tags["artist"] = tags["album_artist"]
        elif command == "INDEX":
            fields = _match_arguments(_INDEX_ARGUMENTS, parsed, line_number, "01 mm:ss:ff, ff < 75")
            index, minutes, seconds, frames = map(int, fields)
            if path is None:
                raise CueSheetError(f"line {line_number}: INDEX comes before any FILE")
            if index == 1 and is_pending:
                start = 60 * minutes + seconds + frames / _FRAMES_PER_SECOND
                # `tags` is shared, so that commands after the INDEX still reach the track.
                yield CueTrack(cue_sheet, path, number, start, None, tags)
                is_pending = False
    if is_pending:
        raise CueSheetError(f"track {number} has no INDEX 01")


def _match_arguments(
    pattern: re.Pattern[str], line: re.Match[str], line_number: int, example: str
) -> tuple[str, ...]:
    if not (match := pattern.fullmatch(line[2])):
        raise CueSheetError(
            f"line {line_number}: invalid {line[0][:80]!r}; expected {line[1].upper()} {example}"
        )
    return match.groups()


def _find_audio_file(path: Path, cue_sheet: Path, *, is_only_file: bool) -> Path:
    """Find the file that a sheet calls `path`, which may since have been converted or renamed."""
    if path.is_file():
        return path.resolve() if ".." in path.parts else path
    stated = PureWindowsPath(path.name)
    for directory in (path.parent, cue_sheet.parent):
        try:
            candidates = sorted(each for each in directory.iterdir() if is_audio_name(each.name))
        except OSError:
            continue
        expected = [("name", stated.name), ("stem", stated.stem), ("stem", stated.name)]
        if is_only_file:
            expected += [("name", cue_sheet.stem), ("stem", cue_sheet.stem)]
        for attribute, text in expected:
            key = normalize_path_key(text)
            matches = [c for c in candidates if normalize_path_key(getattr(c, attribute)) == key]
            if matches:
                # Of a lossless and a lossy copy, the larger is the better source.
                return max(matches, key=lambda each: each.is_file() and each.stat().st_size)
    return path
