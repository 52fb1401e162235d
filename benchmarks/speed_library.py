"""The rows of the speed table that are about large libraries, made by `large_library.py`."""

import os
import statistics
import sys
from functools import partial
from pathlib import Path

import faiss
import numpy as np
from large_library import build_library
from timing import (
    EARMARK,
    Row,
    limit_cores,
    make_speedup_row,
    measure_time_and_memory,
    run_command,
    time_call,
    time_interleaved,
)
from variations import ClipGenerator

import earmark
from earmark.library.retrieval import candidates
from earmark.library.storage.database import FILE_NAME

FILTERS = {"no filter": {}, "a name filter": {"name": "*7.wav"}, "2 s or more": {"min_duration": 2}}
FOCUS = {"focus": "pitch"}
# Ranking a measure_large_search clips in full takes seconds a query.
EXHAUSTIVE_QUERY_COUNT = 30
SEARCH_SCRIPT = """
import sys, earmark
with earmark.Library(sys.argv[1]) as library:
    for query in sys.argv[2:]:
        library.search(query)
"""


def _ensure_library(data, directory, clips):
    """Build the library unless it exists, and yield the rows that building it measures."""
    if not directory.exists():
        rate = build_library(data, directory, clips)
        os.sync()  # or what is timed next would share the machine with the disk's backlog
        yield Row(f"The writer alone, {clips:,} clips", f"{rate:,.0f} files a second")


def measure_startup(data: Path, scratch: Path):
    """Time a rescan and a search of 100,000 clips in a new process."""
    yield from _ensure_library(data, scratch / "built", 100_000)
    audio, library = scratch / "built/audio", ("--library", scratch / "built/library")
    query = min(scratch.glob("built/queries/*/*.wav"))

    def walk_and_stat():
        for directory, _, names in os.walk(audio):
            for name in names:
                os.stat(os.path.join(directory, name))  # noqa: PTH116, PTH118

    with earmark.Library(library[1]) as library_object:
        walk_seconds, api, command = time_interleaved(
            walk_and_stat,
            partial(library_object.index, audio),
            partial(run_command, *EARMARK, "index", audio, *library),
            rounds=5,
        )
    for name, seconds in (("`Library.index`", api), ("`earmark index`", command)):
        measured = (
            f"{seconds / walk_seconds:.2f}x the time of `os.walk` and `stat` ({seconds:.2f} s)"
        )
        yield Row(
            f"Rescan of 100,000 files, {name}", measured, "2x at most", seconds <= 2 * walk_seconds
        )
    importing = partial(run_command, sys.executable, "-c", "import librosa.feature.spectral")
    peer_seconds, own_seconds = time_interleaved(
        importing, partial(run_command, *EARMARK, "search", query, *library), rounds=5
    )
    yield make_speedup_row(
        "`earmark search`, 100,000 clips",
        "importing librosa",
        peer_seconds,
        own_seconds,
        min_speedup=2,
    )


def measure_large_search(data: Path, scratch: Path):
    """Time warm searches of 1,000,000 clips, from the query's file to the hits."""
    clips = 1_000_000
    yield from _ensure_library(data, scratch / "built", clips)
    directory, queries = scratch / "built/library", sorted(scratch.glob("built/queries/*/*.wav"))
    flat = faiss.IndexFlatIP(128)
    vectors = np.random.default_rng(0).standard_normal((clips, 128), np.float32)
    flat.add(vectors)
    hits_by_filter = {}
    # Warm: the library's file is in the system's cache, as FAISS's vectors are in memory.
    (directory / FILE_NAME).read_bytes()
    with earmark.Library(directory) as library:
        for name, options in FILTERS.items():
            search = partial(library.search, **options)
            search(queries[-1])
            with limit_cores(1):
                peer_seconds = statistics.median(
                    time_call(flat.search, v[None], 10) for v in vectors[:30]
                )
                own_seconds = statistics.median(time_call(search, query) for query in queries)
            yield make_speedup_row(
                f"Search 1,000,000 clips, {name}",
                "FAISS flat",
                peer_seconds,
                own_seconds,
                min_speedup=2,
            )
            hits_by_filter[name] = [search(query) for query in queries[:EXHAUSTIVE_QUERY_COUNT]]
        with limit_cores(1):
            seconds = statistics.median(time_call(library.search, q, **FOCUS) for q in queries)
        yield Row("Search 1,000,000 clips, a focus", f"{seconds * 1000:.1f} ms")
        hits_by_filter["a focus"] = [
            library.search(q, **FOCUS) for q in queries[:EXHAUSTIVE_QUERY_COUNT]
        ]
        size = library.status().bytes / library.status().files
        yield Row("That library on disk", f"{size:,.0f} bytes a clip", "2,000", size <= 2000)
    peak = measure_time_and_memory(sys.executable, "-c", SEARCH_SCRIPT, directory, *queries)[1]
    yield Row("That library, searching", f"{peak:.0f} MB resident", "1,000", peak <= 1000)
    del flat, vectors
    yield from _measure_recall(directory, queries, hits_by_filter)
    yield _measure_adding(data, scratch, directory, queries[0])


def _measure_recall(directory, queries, hits_by_filter):
    limit, candidates.MAX_EXHAUSTIVE_EVENTS = candidates.MAX_EXHAUSTIVE_EVENTS, sys.maxsize
    for name, options in (FILTERS | {"a focus": FOCUS}).items():
        with earmark.Library(directory) as library:
            recalls = [
                len({h.path for h in hits} & {h.path for h in library.search(query, **options)})
                / 10
                for query, hits in zip(queries, hits_by_filter[name], strict=False)
            ]
        recall = statistics.mean(recalls)
        yield Row(
            f"Recall of the exhaustive top 10, {name}", f"{recall:.1%}", "95%", recall >= 0.95
        )
    candidates.MAX_EXHAUSTIVE_EVENTS = limit


def _measure_adding(data, scratch, directory, query):
    added = ClipGenerator(data).write_clips(scratch / "more", 101, seed=2)
    with earmark.Library(directory) as library:
        library.index(added.pop())
        library.search(query)
        adding, searching = (
            time_call(library.index, scratch / "more"),
            time_call(library.search, query),
        )
        library.forget(scratch / "more")
    measured = f"{adding:.2f} s, and {searching * 1000:.0f} ms for the next search"
    return Row("Adding 100 files to it", measured, "nothing rebuilt", adding + searching < 1)
