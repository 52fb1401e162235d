"""From a search request to hits."""

import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

from earmark.audio.source import Audio
from earmark.fileio.file_status import FileStat
from earmark.fileio.paths import make_absolute
from earmark.fileio.spelling import SpellingResolver
from earmark.library.results import Hit
from earmark.library.retrieval.candidates import CandidateRetriever, Candidates
from earmark.library.retrieval.categories import classify_match
from earmark.library.retrieval.request import ExampleSpan, SearchRequest
from earmark.library.retrieval.songs import (
    expand_tracks,
    is_song_query,
    label_tracks,
    rank_whole_songs,
)
from earmark.library.storage.database import Database
from earmark.library.storage.entries import load_entries
from earmark.library.storage.files import FileRecord, count_files, rank_files_by_keywords
from earmark.library.storage.volumes import VolumeTracker
from earmark.similarity.base import Match, Query, SearchMethod
from earmark.similarity.description import Description
lazy from earmark.audio.source import prefix_errors_with_path
lazy from earmark.library.retrieval.exact_matches import (
    LibraryMatchVerifier,
    RankedFile,
    select_distinct_rows,
)
lazy from earmark.similarity.api import extract_description
lazy from earmark.similarity.text_search import encode_text, rank_by_text
lazy from earmark.similarity.verification.verifier import Segment

_HIT_FIELDS = {field.name for field in fields(Hit)}
# This many rows beyond `top` are ranked, to replace the copies that collapse.
_COPY_LOOKAHEAD = 10
# A smaller `top` is a page of results, even if it exceeds the number of files.
_MIN_FULL_RANKING_TOP = 100
# An exact match that is longer, or starts sooner, is the whole sound without its silent ends.
_MAX_EXCERPT_FRACTION, _MAX_LEADING_SILENCE_SECONDS = 0.8, 0.25


def build_query(method: SearchMethod, request: SearchRequest) -> Query:
    """Analyze the examples and the text of `request`."""
    return Query(
        [_describe_example(method, example) for example in request.positive_examples],
        [_describe_example(method, example) for example in request.negative_examples],
        top=request.top,
        per_file=request.per_file,
        score_options=request.score_options,
        text=None if request.text is None else encode_text(method, request.text),
    )


def search_by_audio(
    retriever: CandidateRetriever, query: Query, request: SearchRequest
) -> list[Hit]:
    """Return the best time ranges for `query` among the files that pass the request's filter."""
    examples = request.positive_examples + request.negative_examples
    method, file_filter, top = retriever.stores.method, request.file_filter, query.top
    database, fingerprints = retriever.stores.database, retriever.stores.by_name.get("fingerprint")
    rank_candidates = partial(rank_by_text, method) if query.text else method.rank_candidates
    example_paths: set[str] = set()
    descriptions: dict[int, Description] = {}
    compares_songs = is_song_query(query, request)

    def rank_files(top: int) -> list[tuple[FileRecord, Match]]:
        candidates = retriever.get_candidates(query, file_filter, top + len(examples))
        if candidates.batch is None:
            return []
        excluded = _find_excluded_ranges(candidates, examples)
        example_paths.update(candidates.files[index].path for index, _, _ in excluded)
        verifier = None
        if request.positive_examples:
            segment = Segment(*request.positive_examples[0])
            verifier = LibraryMatchVerifier(segment, candidates.files, database)
        batch_query = replace(query, top=top, excluded=excluded, verifier=verifier)
        if compares_songs:
            matches = rank_whole_songs(method, batch_query, candidates, database)
        else:
            matches = rank_candidates(batch_query, candidates.batch)
        for match in matches:
            index = match.item_index
            descriptions[candidates.files[index].id] = candidates.batch.items[index]
        return [(candidates.files[match.item_index], match) for match in matches]

    if fingerprints is None or request.all_copies or _is_full_ranking(database, request):
        rows = _select_first_rows(_iter_rankings(database, rank_files, top, example_paths), top)
    else:
        rankings = _iter_rankings(database, rank_files, top + _COPY_LOOKAHEAD, example_paths)
        rows = select_distinct_rows(fingerprints, rankings, top)
    hits = [
        replace(
            _build_hit(row),
            categories=classify_match(row.entry, descriptions[row.entry.id], row.match),
        )
        for row in rows
    ]
    return label_tracks(database, hits)


def search_by_keywords(database: Database, request: SearchRequest) -> list[Hit]:
    """Return whole files that pass the request's filter: by relevance to its words, or by name."""
    whole_file = Match(0, 0.0, math.inf, 1.0, {}, {})

    def rank_files(top: int) -> list[tuple[FileRecord, Match]]:
        return [(file, whole_file) for file in rank_files_by_keywords(database, request, top)]

    rows = _select_first_rows(_iter_rankings(database, rank_files, request.top), request.top)
    return expand_tracks(database, list(map(_build_hit, rows)), request.match)[: request.top]


def _describe_example(method: SearchMethod, example: ExampleSpan) -> Description:
    source, start, end = example
    with prefix_errors_with_path(source):
        return extract_description(source, method, query=True, start=start, end=end)


def _build_hit(row: RankedFile) -> Hit:
    """Combine the fields that `Hit` shares with `Entry` and with `Match`."""
    _, entry, match, copies = row
    values = {field.name: getattr(entry, field.name) for field in fields(entry)} | match._asdict()
    values["end"] = min(match.end, entry.duration)
    values |= {"copies": len(copies), "copy_paths": tuple(sorted(Path(c.path) for c in copies))}
    return Hit(**{name: value for name, value in values.items() if name in _HIT_FIELDS})


def _extend_to_whole_files(
    ranking: list[RankedFile], example_paths: Collection[str]
) -> list[RankedFile]:
    """Make each loop and one-shot a single match of the whole file, so that a loop still loops.

    An excerpt that was found in its source keeps its position, as do the other parts of an
    example's own file.
    """
    extended_ids, extended = set(), []
    for file, entry, match, _ in ranking:
        is_whole = entry.attributes and entry.attributes.kind in ("loop", "one-shot")
        is_excerpt = (
            match.verdict == "same recording"
            and match.end - match.start < _MAX_EXCERPT_FRACTION * entry.duration
            and match.start > _MAX_LEADING_SILENCE_SECONDS
        )
        if entry.id in extended_ids:
            continue
        if is_whole and not is_excerpt and str(entry.path) not in example_paths:
            extended_ids.add(entry.id)
            match = match._replace(start=0.0, end=entry.duration, more=0)
        extended.append(RankedFile(file, entry, match))
    return extended


def _is_full_ranking(database: Database, request: SearchRequest) -> bool:
    """Return whether the request asks for the rank of every file, as an evaluation does."""
    top = request.top
    return top >= _MIN_FULL_RANKING_TOP and top >= count_files(database, request.file_filter)


def _iter_rankings(
    database: Database,
    rank_files: Callable[[int], list[tuple[FileRecord, Match]]],
    count: int,
    example_paths: Collection[str] = (),
) -> Iterator[list[RankedFile]]:
    """Yield ever longer rankings until one is complete, without the files that were deleted."""
    volumes = VolumeTracker(database)
    while True:
        ranking = rank_files(count)
        entries = load_entries(database, volumes, dict.fromkeys(file for file, _ in ranking))
        rows = [
            RankedFile(file, entries[file], match) for file, match in ranking if file in entries
        ]
        yield _extend_to_whole_files(rows, example_paths)
        if len(ranking) < count:
            return
        count *= 4


def _select_first_rows(rankings: Iterable[list[RankedFile]], top: int) -> list[RankedFile]:
    for ranking in rankings:
        if len(ranking) >= top:
            break
    return ranking[:top]


def _find_excluded_ranges(
    candidates: Candidates, examples: Sequence[ExampleSpan]
) -> list[tuple[int, float, float]]:
    """Return the examples as (candidate index, start, end), under any path of their files."""
    ranges, get_identities = [], SpellingResolver().get_file_identities
    for source, start, end in examples:
        if isinstance(source, Audio):
            continue
        path = str(make_absolute(source))
        real_path, stat = os.path.realpath(path), FileStat.from_path(path)
        signature, identities = stat and stat.signature, get_identities(path)
        ranges += [
            (index, start, math.inf if end is None else end)
            for index, file in enumerate(candidates.files)
            if file.path in (path, real_path)
            or (file.stat_signature == signature and identities & get_identities(file.path))
        ]
    return ranges
