"""The results that a library returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from earmark.attributes.record import Attributes
from earmark.similarity.semantic.taxonomy import Category


@dataclass(frozen=True, slots=True)
class Hit:
    """A time range of a library file that matches a search.

    Attributes
    ----------
    path : Path
        The file.
    score : float
        In [0, 1], where 1 is the same sound. It depends on the query and this time range alone.
    start, end : float
        The time range, in seconds of the file. For a loop or a one-shot, the whole file.
    factors : mapping of str to float
        The terms of the score.
    aspects : mapping of str to float
        The similarity in each aspect, such as timbre or pitch.
    verdict : str or None
        A calibrated label for the score, such as "very close"; None for the papers' methods.
    more : int
        The number of further good time ranges in the file, beyond those returned.
    copies : int
        The number of verified copies of the file that were collapsed into this hit.
    copy_paths : tuple of Path
        Those copies.
    cue_track : int or None
        The number of its track, if a CUE sheet divides the file. `description` is then the track's.
    relevance : float
        In [0, 1]: the key that hits are sorted by; the score times the factors context, length
        and unlike.
    categories : tuple of Category
        Up to three, of the event that the time range covers, or else of the file.
    duration, description, offline, id, favorite, attributes, modified
        Those of the file's `Entry`.
    """

    path: Path
    score: float
    start: float
    end: float
    factors: Mapping[str, float] = field(default_factory=dict)
    aspects: Mapping[str, float] = field(default_factory=dict)
    verdict: str | None = None
    more: int = 0
    duration: float = 0.0
    description: str = ""
    offline: bool = False
    id: int = 0
    favorite: bool = False
    modified: bool = False
    relevance: float | None = None
    attributes: Attributes | None = None
    categories: tuple[Category, ...] = ()
    copies: int = 0
    copy_paths: tuple[Path, ...] = ()
    cue_track: int | None = None

    def __post_init__(self) -> None:
        if self.relevance is None:
            object.__setattr__(self, "relevance", self.score)


@dataclass(frozen=True, slots=True)
class Entry:
    """A file of the library.

    Attributes
    ----------
    id : int
        Identifies the file in this library. It survives a move, a rename and a retag.
    path : Path
        The file.
    duration : float
        In seconds.
    description : str
        What the file's tags say that it is.
    offline : bool
        Whether it is on a drive that is not connected.
    favorite : bool
        Whether it is in the collection "favorites".
    modified : bool
        Whether it has changed on disk since it was indexed.
    categories : tuple of Category
        Up to three, the most probable first; none if all are uncertain.
    attributes : Attributes or None
        Its kind, tempo, key and so on. None until an older library is backfilled.
    """

    id: int
    path: Path
    duration: float
    description: str
    offline: bool
    favorite: bool = False
    modified: bool = False
    attributes: Attributes | None = None
    categories: tuple[Category, ...] = ()


@dataclass(frozen=True, slots=True)
class DuplicateEntry(Entry):
    """A file of a group of `Duplicates`. It also has the attributes of `Entry`.

    Attributes
    ----------
    format : str
        The file's extension, in lower case.
    codec, sample_rate, bit_depth, channels, bit_rate, size
        How it is encoded, in Hz, bit/s and bytes. `bit_depth` is None for a lossy codec, and all
        are None for an unverified file.
    relation : {"identical", "copy", "variant", "unverified"} or None
        Its relation to the file to keep; None for that file.
    differences : tuple of str
        Where a variant differs, such as "1:02.0-1:02.5" and "above 4 kHz".
    """

    format: str = ""
    codec: str | None = None
    sample_rate: int | None = None
    bit_depth: int | None = None
    channels: int | None = None
    bit_rate: int | None = None
    size: int | None = None
    relation: str | None = None
    differences: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Duplicates:
    """Files that hold the same recording, or variants of it.

    Attributes
    ----------
    paths : tuple of Path
        The files, sorted.
    entries : tuple of DuplicateEntry
        The same files, in the same order.
    relation : {"identical", "copy", "variant"}
        Identical files have the same samples. Copies differ only in gain, encoding, sample rate,
        a downmix or silence at the ends. Variants differ audibly, or could not be verified.
    keep : Path
        The best file.
    reason : str
        Why it is the best, such as "lossless, most channels".
    freed_bytes : int
        The size of the other files; 0 for variants, which are not redundant.
    """

    paths: tuple[Path, ...] = field(init=False)
    entries: tuple[DuplicateEntry, ...]
    relation: str
    keep: Path
    reason: str
    freed_bytes: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "paths", tuple(entry.path for entry in self.entries))


@dataclass(frozen=True, slots=True)
class Skip:
    """A file or directory that could not be read, and the reason."""

    path: Path
    reason: str


@dataclass(frozen=True, slots=True)
class IndexReport:
    """The number of files that a scan found in each state.

    Attributes
    ----------
    added, updated, moved, removed, unchanged : int
        File counts.
    offline : int
        Files that were kept although their drive is not connected.
    skipped : tuple of Skip
        What could not be read.
    unread : int
        Files that were not read, because their drive was disconnected during the scan.
    partial : tuple of Skip
        Files that are indexed, but are truncated or damaged and so were read only in part.
    ignored : tuple of Skip
        Audio-like files that were not opened, and hidden directories that hold audio.
    """

    added: int = 0
    updated: int = 0
    moved: int = 0
    removed: int = 0
    unchanged: int = 0
    offline: int = 0
    skipped: tuple[Skip, ...] = ()
    unread: int = 0
    partial: tuple[Skip, ...] = ()
    ignored: tuple[Skip, ...] = ()

    @property
    def read_nothing(self) -> bool:
        """Whether the scanned paths hold no readable file."""
        return not (self.added or self.updated or self.moved or self.unchanged)


@dataclass(frozen=True, slots=True)
class IndexedDirectory:
    """A directory that was indexed. It is not `complete` until a scan of it has finished."""

    path: Path
    files: int
    offline: bool
    complete: bool = True


@dataclass(frozen=True, slots=True)
class Status:
    """What a library holds, and what it skipped.

    Attributes
    ----------
    path : Path
        The library's directory.
    files, offline : int
        The number of readable files, and of those on drives that are not connected.
    seconds : float
        Their total duration.
    bytes : int
        The size of the library itself.
    folders : tuple of IndexedDirectory
        The outermost indexed directories.
    methods : mapping of str to int
        The number of distinct contents that each search method can search.
    skipped : tuple of Skip
        What could not be read.
    model : str or None
        The pretrained model that extends the default method.
    pending : int
        The number of files that lack a current result, which `Library.backfill` computes.
    partial : tuple of Skip
        Files that are indexed, but were read only in part.
    categories : mapping of str to int
        The number of files by their first category, the most frequent first.
    """

    path: Path
    files: int
    offline: int
    seconds: float
    bytes: int
    folders: tuple[IndexedDirectory, ...]
    methods: Mapping[str, int]
    skipped: tuple[Skip, ...]
    model: str | None = None
    pending: int = 0
    partial: tuple[Skip, ...] = ()
    categories: Mapping[str, int] = field(default_factory=dict)
