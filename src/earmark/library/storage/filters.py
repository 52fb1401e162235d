"""The conditions that select files, and their SQL.

A field of `FileFilter` is at once a keyword of `Library.search`, an option of `earmark search`
and a field of the HTTP request.
"""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from earmark.errors import UsageError
from earmark.library.storage.attribute_filters import (
    SAME,
    build_attribute_conditions,
    normalize_bpm,
)
from earmark.library.storage.database import IN_IDS, Database, encode_ids
lazy from earmark.fileio.paths import StrPath, make_absolute
lazy from earmark.fileio.spelling import SpellingResolver
lazy from earmark.library.storage.keywords import fold_text, parse_keyword_query
lazy from earmark.library.storage.path_encoding import (
    PATH_IN_RANGE,
    encode_path,
    get_directory_range,
)
lazy from earmark.similarity.semantic.taxonomy import MIN_CONFIDENCE, resolve_category

MAX_NAME_LENGTH = 1000


def _define_option(metavar: str, help: str, default: object = None) -> Any:
    """Return a field that the command line offers as an option of the same name."""
    return field(default=default, metadata={"metavar": metavar, "help": help})


@dataclass(frozen=True, slots=True, kw_only=True)
class FileFilter:
    """Conditions that a file must all meet.

    Parameters
    ----------
    within : path or sequence of paths
        Directories or files that contain it.
    match : str, optional
        Words of its name, directories or tags. `cre*` is a prefix, and `-word` excludes.
    name : str, optional
        Part of its name, or a pattern with `*` and `?` for the whole name.
    min_duration, max_duration : float, optional
        Limits of its duration, in seconds.
    category : str, optional
        A category such as "dog", a group such as "animals", or a UCS id such as "ANMLDog".
    kind : str, optional
        "one-shot", "loop", "track" or "recording". Commas separate alternatives, as they do in
        `key` and `note`.
    bpm : str, float or (float, float), optional
        A tempo such as 124, a range such as "120-128", or "same" for the query's.
    bpm_octaves : bool
        Whether double and half of `bpm` pass too.
    key : str, optional
        A name such as "A minor" or "F#m", a Camelot code such as "8A", or "same".
    compatible_keys : bool
        Whether the relative key and the keys a fifth away pass too.
    note : str, optional
        A root note such as "C4", a pitch class such as "C" for any octave, or "same".
    sample_rate, channels : int, optional
        Its sample rate in Hz, and its number of channels.
    min_loudness, max_loudness : float, optional
        Limits of its integrated loudness, in LUFS.
    collection : str, optional
        The name of a collection that holds it.
    """

    within: StrPath | Sequence[StrPath] = ()
    match: str | None = _define_option("WORDS", "Words of the name, directories or tags.")
    name: str | None = _define_option("TEXT", "Part of the name, or a * pattern.")
    min_duration: float | None = _define_option("S", "Files at least this long.")
    max_duration: float | None = _define_option("S", "Files at most this long.")
    category: str | None = _define_option("NAME", "A category such as dog, or a group of them.")
    kind: str | None = _define_option("KIND", "one-shot, loop, track or recording.")
    bpm: str | None = _define_option("TEMPO", "124, a range such as 120-128, or same.")
    bpm_octaves: bool = _define_option("", "Also double and half of --bpm.", False)
    key: str | None = _define_option("KEY", '"A minor", F#m, a Camelot code such as 8A, or same.')
    compatible_keys: bool = _define_option("", "Also the keys that mix with --key.", False)
    note: str | None = _define_option("NOTE", "A root note: C4, C for any octave, or same.")
    sample_rate: int | None = _define_option("HZ", "Files with this sample rate.")
    channels: int | None = _define_option("N", "Files with this many channels.")
    min_loudness: float | None = _define_option("LUFS", "Files at least this loud.")
    max_loudness: float | None = _define_option("LUFS", "Files at most this loud.")
    collection: str | None = _define_option("NAME", "Files in this collection, such as favorites.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "within", normalize_paths(self.within))
        object.__setattr__(self, "bpm", normalize_bpm(self.bpm))
        build_attribute_conditions(self)
        if self.category is not None:
            resolve_category(self.category)
        if self.match is not None:
            parse_keyword_query(self.match)
        if self.name and len(self.name) > MAX_NAME_LENGTH:
            raise UsageError(
                f"name has {len(self.name)} characters; the limit is {MAX_NAME_LENGTH}"
            )
        min_duration, max_duration = self._duration_range
        if not 0 <= min_duration <= max_duration:
            raise UsageError(
                f"invalid durations: min_duration={min_duration:g}, max_duration={max_duration:g}; "
                "expected 0 <= min_duration <= max_duration, in seconds"
            )

    @property
    def file_filter(self) -> FileFilter:
        """These conditions alone, without the fields of a subclass."""
        return FileFilter(**{each.name: getattr(self, each.name) for each in fields(FileFilter)})

    @property
    def relative_filters(self) -> list[str]:
        """The names of the filters whose value is to be taken from a query."""
        return [name for name in ("bpm", "key", "note") if getattr(self, name) == SAME]

    @property
    def uses_attributes(self) -> bool:
        """Whether a file needs attributes to pass."""
        return bool(self.relative_filters or build_attribute_conditions(self))

    def build_where_clause(
        self, database: Database, *, disable_indexes: bool = False
    ) -> tuple[str, list[object]]:
        """Return an SQL condition on the table `files`, and its parameters.

        With `disable_indexes`, it is written to test a few given rows, not to find all that pass.
        """
        conditions = list(self._iter_conditions(database, "+" if disable_indexes else ""))
        sql = " AND ".join(condition for condition, _ in conditions) or "1"
        return sql, [*parameters for _, parameters in conditions]

    def _iter_conditions(
        self, database: Database, prefix: str
    ) -> Iterator[tuple[str, Sequence[object]]]:
        """Yield conditions with their parameters. The `prefix` "+" disables an index."""
        if self.relative_filters:
            raise UsageError(f"{self.relative_filters[0]}={SAME} needs a query to take it from")
        if self.within:
            sql = f"({prefix}files.directory_id {IN_IDS} OR {prefix}files.id {IN_IDS})"
            yield sql, [encode_ids(ids) for ids in self._resolve_path_ids(database)]
        if self.name:
            pattern = fold_text(self.name).replace("[", "[[]")
            is_pattern = not {"*", "?"}.isdisjoint(pattern)
            yield "files.folded_name GLOB ?", [pattern if is_pattern else f"*{pattern}*"]
        if self.match is not None:
            matches = "SELECT rowid FROM keywords WHERE keywords MATCH ?"
            matches += " AND rowid = files.id" if prefix else ""
            query = parse_keyword_query(self.match)
            for operator, expression in (("IN", query.included), ("NOT IN", query.excluded)):
                if expression:
                    yield f"{prefix}files.id {operator} ({matches})", [expression]
        if self._duration_range != (0, math.inf):
            sql = "(SELECT duration FROM contents WHERE id = files.content_id) BETWEEN ? AND ?"
            yield sql, self._duration_range
        yield from build_attribute_conditions(self)
        if self.category is not None:
            names = resolve_category(self.category)
            members = (
                "SELECT content_id FROM categories WHERE confidence >= ?"
                f" AND {prefix}categories.name IN ({', '.join('?' * len(names))})"
            )
            members += " AND categories.content_id = files.content_id" if prefix else ""
            yield f"{prefix}files.content_id IN ({members})", [MIN_CONFIDENCE, *names]
        if self.collection is not None:
            members = (
                "SELECT file_id FROM collection_members"
                " WHERE collection_id = (SELECT id FROM collections WHERE name = ?)"
            )
            yield f"{prefix}files.id IN ({members})", [self.collection]

    @property
    def _duration_range(self) -> tuple[float, float]:
        return self.min_duration or 0, math.inf if self.max_duration is None else self.max_duration

    def _resolve_path_ids(self, database: Database) -> tuple[list[int], list[int]]:
        """Return the ids of the directories and of the files that `within` names."""
        directory_ids, file_ids = [], []
        for path in normalize_paths(self.within):
            for alias in {path, os.path.realpath(path)}:
                directory_ids += database.fetch_column(
                    f"SELECT id FROM directories WHERE {PATH_IN_RANGE}", *get_directory_range(alias)
                )
                file_ids += database.fetch_column(
                    "SELECT files.id FROM files JOIN directories ON directories.id = directory_id"
                    " WHERE path = ? AND name = ?",
                    *encode_path(alias),
                )
        return directory_ids, file_ids


def normalize_paths(paths: StrPath | Sequence[StrPath]) -> tuple[str, ...]:
    """Return one path or several as distinct absolute strings."""
    sequence = [paths] if isinstance(paths, str | os.PathLike) else paths
    if "" in sequence:  # as from an unset shell variable; it would mean the working directory
        raise UsageError("a path is empty; give . for the working directory")
    resolve_spelling = SpellingResolver().resolve_path
    return tuple(dict.fromkeys(resolve_spelling(str(make_absolute(path))) for path in sequence))
