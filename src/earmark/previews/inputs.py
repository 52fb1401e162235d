"""Build song requests from files, directories and CUE sheets."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from earmark.errors import UsageError
from earmark.fileio.cue_sheet import (
    CueSheetError,
    CueTrack,
    find_image_tracks,
    is_cue_sheet,
    read_cue_sheet,
)
from earmark.fileio.directory_walk import walk_directories
from earmark.fileio.paths import StrPath, make_absolute
from earmark.fileio.sanitize import sanitize_stem, truncate_stem
from earmark.structure.base import LengthRange


@dataclass(frozen=True, slots=True)
class SongRequest:
    """A song to summarize, with the settings that can differ between songs."""

    path: Path
    #: The path of its files inside an output directory, without an extension.
    output_stem: PurePath
    id: str | None = None
    #: The manifest's `output` and `start`.
    output: str | None = None
    preview_start: float | None = None
    length: LengthRange | None = None
    track: CueTrack | None = None
    #: The time range to analyze, in seconds.
    start: float = 0.0
    end: float | None = None
    #: Set if the request is already known to fail.
    error: str | None = None

    @property
    def tags(self) -> dict[str, str] | None:
        """A CUE track's tags. They also clear the image's title and ISRC, which are the album's."""
        return {"isrc": "", **self.track.tags, "title": self.track.title} if self.track else None


def find_songs(
    paths: Iterable[StrPath], *, length: LengthRange | None, is_preview: Callable[[Path], bool]
) -> list[SongRequest]:
    """List the songs of files, CUE sheets and directories once each, without earlier previews.

    The output stems of one directory are relative to it. With several `paths`, they begin with
    the directory's own name.
    """
    if "" in (paths := list(paths)):
        raise UsageError("a path is empty; use . for the working directory")
    roots = list(dict.fromkeys(map(make_absolute, paths)))
    requests: dict[tuple[Path, int | None], SongRequest] = {}
    for root in roots:
        if root.is_dir():
            found = list(_walk_songs(root, base=root if len(roots) == 1 else root.parent))
            # A directory that holds only previews was named on purpose.
            found = [request for request in found if not is_preview(request.path)] or found
            found = found or [
                SongRequest(root, PurePath(), error="no audio files in this directory")
            ]
        else:
            found = expand_path(root, base=root.parent)
        for request in found:
            key = request.path, request.track.number if request.track else None
            requests.setdefault(key, replace(request, length=length))
    # `earmark summarize *` names a sheet and its image, which is then not a song of its own.
    images = {path for path, number in requests if number is not None}
    return [each for each in requests.values() if each.track or each.path not in images]


def expand_path(path: Path, *, base: Path) -> list[SongRequest]:
    """Make a request for an audio file, or one for each track of a CUE sheet."""
    if not is_cue_sheet(path):
        return [SongRequest(path, make_output_stem(path, base))]
    try:
        return [make_track_request(track, base) for track in read_cue_sheet(path)]
    except CueSheetError as error:
        return [SongRequest(path, PurePath(), error=str(error))]


def make_track_request(track: CueTrack, base: Path) -> SongRequest:
    """Make the request for `track`, whose output stem is `<sheet>/<number> <title>`."""
    stem = make_output_stem(track.cue_sheet, base) / sanitize_stem(
        f"{track.number:02} {track.title}"
    )
    return SongRequest(track.path, stem, track=track, start=track.start, end=track.end)


def make_output_stem(path: Path, base: Path) -> PurePath:
    """Return `path` relative to `base` and without its extension; outside `base`, only its stem."""
    depth = len(base.parts)
    directories = path.parts[depth:-1] if path.parts[:depth] == base.parts else ()
    # The stem of "...mp3" is "..", which would leave the output directory.
    return PurePath(*directories, truncate_stem(path.stem) if path.stem.strip(".") else "_")


def restrict_time_range(
    requests: list[SongRequest], start: float, end: float | None
) -> list[SongRequest]:
    """Intersect each request's time range with `start` to `end`, and drop CUE tracks outside it."""
    if start == 0 and end is None:
        return requests
    restricted = []
    for request in requests:
        first = max(request.start, start)
        last = min((time for time in (request.end, end) if time is not None), default=None)
        if first < (math.inf if last is None else last):
            restricted.append(replace(request, start=first, end=last))
    if not restricted:
        raise UsageError(f"no CUE track lies between start={start:g} and end={end} seconds")
    return restricted


def _walk_songs(root: Path, *, base: Path) -> Iterator[SongRequest]:
    for listing in walk_directories([root]):
        directory = Path(listing.path)
        if listing.error is not None:
            yield SongRequest(directory, PurePath(), error=listing.error)
        tracks, errors = find_image_tracks(directory, listing.cue_sheets, listing.files)
        for cue_sheet, error in errors.items():
            yield SongRequest(cue_sheet, PurePath(), error=error)
        for name in sorted(listing.files):
            if name in tracks:
                yield from (make_track_request(track, base) for track in tracks[name])
            else:
                yield from expand_path(directory / name, base=base)
