"""Find the audio files under directories."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import islice

from earmark.errors import format_os_error
from earmark.fileio.file_status import stat_file

_AUDIO_EXTENSIONS = """aac ac3 adts aif aifc aiff alac amb amr ape au bwf caf dff dsf dts eac3 flac
    m4a m4b m4r mka mp1 mp2 mp3 mpa mpc oga ogg opus ra rf64 shn snd sph spx tak tta voc w64 wav
    wave weba wma wv"""
_VIDEO_EXTENSIONS = "3g2 3gp asf avi flv m2t m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv vob webm wmv"
_SUPPORTED_SUFFIXES = {f".{each}" for each in f"{_AUDIO_EXTENSIONS} {_VIDEO_EXTENSIONS}".split()}
# Files that users take for audio, but that hold none that can be decoded as one recording.
_UNSUPPORTED_KINDS = {
    f".{extension}": kind
    for kind, extensions in {
        "tracker module": "mod xm it s3m mptm mtm 669 okt mo3",
        "MIDI file": "mid midi kar",
        "sampler instrument or sound bank": "sf2 sf3 dls gig ncw nkx xi bnk fsb wem",
        "ReCycle loop": "rex rx2 rcy",
        "copy-protected audio": "m4p aa aax aaxc",
        "audio without a header": "pcm sd2",
    }.items()
    for extension in extensions.split()
}
# TypeScript shares this suffix with MPEG transport streams, whose packets start with "G".
_TRANSPORT_STREAM_SUFFIX, _TRANSPORT_PACKET_SIZE = ".ts", 188
# Directories in which operating systems and NAS devices keep deleted files, snapshots and caches.
_SYSTEM_DIRECTORY = re.compile(
    r"\$recycle\.bin|[@#.]recycle|\.trash.*|network trash folder|__macosx|\.appledouble|\.git"
    r"|system volume information|@eadir|\.@__thumb|[#.]snapshots?|@recently-snapshot",
    re.IGNORECASE,
)
# A hidden directory is searched for audio only this far, since it may be a large cache.
_MAX_HIDDEN_DIRECTORY_COUNT = 100


@dataclass(slots=True)
class DirectoryListing:
    """One directory's audio files by name, or the reason why it cannot be listed."""

    path: str
    files: dict[str, os.stat_result] = field(default_factory=dict)
    error: str | None = None
    is_mount_point: bool = False
    #: The names of the CUE sheets.
    cue_sheets: list[str] = field(default_factory=list)
    #: The reason for each audio-like file, and each hidden directory with audio, that is left out.
    ignored: dict[str, str] = field(default_factory=dict)


def walk_directories(roots: Iterable[str | os.PathLike[str]]) -> Iterator[DirectoryListing]:
    """Yield every directory under `roots` once, in a fixed order, except hidden and system ones.

    Symbolic links are followed last, so a directory with several paths gets its real one.
    """
    visited: set[object] = set()
    queue: deque[tuple[str, int | None]] = deque((os.fspath(root), None) for root in roots)
    while queue:
        path, parent_device = queue.popleft()
        listing = DirectoryListing(path)
        try:
            status = os.stat(path)
            # Some network file systems have no inode numbers.
            identity = (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
            if identity in visited:
                continue
            visited.add(identity)
            listing.is_mount_point = parent_device not in (None, status.st_dev)
            for name, is_link in sorted(_scan_directory(listing), reverse=True):
                enqueue = queue.append if is_link else queue.appendleft
                enqueue((os.path.join(path, name), status.st_dev))
        except OSError as error:
            listing.error = format_os_error(error)
        yield listing


def is_audio_name(name: str) -> bool:
    """Return whether a file of this name in a directory is opened. A named file always is."""
    return _get_suffix(name) in _SUPPORTED_SUFFIXES


def is_system_directory(name: str) -> bool:
    """Return whether a directory of this name holds deleted files, snapshots or caches."""
    return _SYSTEM_DIRECTORY.fullmatch(name) is not None


def _scan_directory(listing: DirectoryListing) -> list[tuple[str, bool]]:
    """Fill in `listing`, and return each subdirectory's name and whether it is a symbolic link."""
    subdirectories = []
    with ExitStack() as stack:
        directory: str | int = listing.path
        if os.scandir in os.supports_fd:  # then `stat` does not resolve the whole path again
            stack.callback(os.close, directory := os.open(listing.path, os.O_RDONLY))
        for entry in stack.enter_context(os.scandir(directory)):
            name, suffix = entry.name, _get_suffix(entry.name)
            try:
                if (suffix in _SUPPORTED_SUFFIXES and entry.is_file()) or (
                    suffix == _TRANSPORT_STREAM_SUFFIX
                    and entry.is_file()
                    and _is_transport_stream(os.path.join(listing.path, name))
                ):
                    listing.files[name] = stat_file(entry.path) if os.name == "nt" else entry.stat()
                elif not entry.is_dir():
                    if suffix == ".cue":
                        listing.cue_sheets.append(name)
                    elif suffix in _UNSUPPORTED_KINDS and name != "go.mod":
                        listing.ignored[name] = f"unsupported: {_UNSUPPORTED_KINDS[suffix]}"
                elif is_system_directory(name):
                    continue
                elif not name.startswith(".") or name.startswith(".."):  # as in "...And Justice"
                    subdirectories.append((name, entry.is_symlink()))
                elif _contains_audio(os.path.join(listing.path, name)):
                    listing.ignored[name] = "hidden directory with audio; name it to index it"
            except OSError:  # a symbolic link loop, or a file that was just deleted
                continue
    return subdirectories


def _get_suffix(name: str) -> str:
    """Return the lower-case suffix; empty for an AppleDouble file, which holds only metadata."""
    return "" if name[:2] == "._" else name[name.rfind(".") :].lower()


def _is_transport_stream(path: str) -> bool:
    with suppress(PermissionError), open(path, "rb", buffering=0) as file:
        return file.read(4 * _TRANSPORT_PACKET_SIZE)[::_TRANSPORT_PACKET_SIZE] == b"GGGG"
    return False


def _contains_audio(directory: str) -> bool:
    listings = islice(os.walk(directory), _MAX_HIDDEN_DIRECTORY_COUNT)
    return any(is_audio_name(name) for _, _, names in listings for name in names)
