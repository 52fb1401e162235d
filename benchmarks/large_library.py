"""Build a library of any size from the analysis of real audio.

    python benchmarks/large_library.py DATA DIRECTORY [--clips N]

Up to 10,000 variations of the real clips are written and analyzed. Each further entry is a hard
link to one of them, so that it can be scanned and played, and has that clip's embeddings rotated
by 15 to 45 degrees towards another's. DIRECTORY gets `audio`, `queries` and `library`.
"""

import argparse
import os
import time
from contextlib import closing
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
from variations import ClipGenerator

from earmark.analysis.analyzer import AnalyzerResult
from earmark.fileio.file_status import FileStat
from earmark.library.indexing.analyzers import MethodStores
from earmark.library.indexing.ingestion import Ingester
from earmark.library.indexing.worker import analyze_file, compute_content_hash
from earmark.library.storage.blobs import deserialize_arrays
from earmark.library.storage.database import Database
from earmark.library.storage.results import encode_result
from earmark.library.storage.volumes import VolumeTracker
from earmark.parallel.worker_pool import WorkerPool, map_ordered
from earmark.similarity.default.embedding import EVENT_BLOCKS, INT8_SCALE
from earmark.similarity.description import Description
from earmark.similarity.registry import get_search_method

MAX_ANALYZED_CLIPS, QUERY_COUNT, BATCH_SIZE = 10_000, 100, 20_000


class PrecomputedPool(WorkerPool):
    """Returns precomputed analyses, so that only the writer is timed."""

    def __init__(self, analyses):
        super().__init__()
        self._analyses = analyses

    def map(self, function, paths):
        analyses = (self._analyses[path] for path in paths)
        is_hashing = function is compute_content_hash
        return enumerate(each.content.hash if is_hashing else each for each in analyses)


def rotate_rows(rows, targets, angle, widths):
    """Rotate int8 `rows` towards `targets`. Each block of `widths` columns keeps its norm."""
    mixed = np.cos(angle) * rows + np.sin(angle) * np.resize(targets, rows.shape)
    norms = np.sqrt(np.add.reduceat(mixed**2, np.cumsum([0, *widths[:-1]]), axis=1))
    return np.rint(mixed * np.repeat(INT8_SCALE / norms, widths, axis=1)).astype(rows.dtype)


def blend_analysis(analysis, arrays, target_arrays, rng):
    """Return `analysis` with a new hash, and its description rotated towards another."""
    angle, blended = np.radians(rng.uniform(15, 45)), dict(arrays)
    for name in ("vectors", "features", "embeddings.learned"):
        if name in arrays:
            blocks = [block.width for block in EVENT_BLOCKS]
            widths = blocks if name == "vectors" else [arrays[name].shape[1]]
            blended[name] = rotate_rows(arrays[name], target_arrays[name], angle, widths)
    index_vectors = get_search_method().compute_index_vectors(Description.from_arrays(blended))
    result = encode_result(AnalyzerResult(blended, index_vectors, analysis.results[0].record))
    content_hash = analysis.content.hash._replace(digest=rng.bytes(16))
    return analysis._replace(
        content=analysis.content._replace(hash=content_hash),
        results=[result, *analysis.results[1:]],
    )


def build_library(data: Path, directory: Path, clip_count: int, *, jobs=None) -> float:
    """Build the library, and return its writer's throughput in files a second."""
    generator, audio, rng = ClipGenerator(data), directory / "audio", np.random.default_rng(0)
    generator.write_clips(directory / "queries", QUERY_COUNT, seed=1)
    real_count = min(clip_count, MAX_ANALYZED_CLIPS)
    paths = [str(path) for path in generator.write_clips(audio, real_count, seed=0)]
    with closing(Database(directory / "library")) as database:
        stores = MethodStores(database, get_search_method()).passes[0]
        task = partial(analyze_file, analyzers=[store.analyzer for store in stores])
        analyses = [analysis for _, analysis in map_ordered(task, paths, jobs=jobs)]
        arrays = [deserialize_arrays(analysis.results[0].arrays) for analysis in analyses]
        for index in range(real_count, clip_count):
            source = Path(paths[index % real_count])
            link = audio / f"{index // 100:04}" / f"{source.stem.rsplit(' ', 1)[0]} {index}.wav"
            link.parent.mkdir(exist_ok=True)
            os.link(source, link)
            paths.append(str(link))

        def make_analysis(index):
            if index < real_count:
                return analyses[index]
            source_index, target = index % real_count, arrays[rng.integers(real_count)]
            return blend_analysis(analyses[source_index], arrays[source_index], target, rng)

        volumes, seconds = VolumeTracker(database), 0.0
        volumes.add_root("indexed", str(audio))
        for indices in batched(range(clip_count), BATCH_SIZE, strict=False):
            batch = {paths[index]: make_analysis(index) for index in indices}
            files = [FileStat.from_path(path) for path in batch]
            start = time.perf_counter()
            Ingester(database, volumes, PrecomputedPool(batch)).ingest_files(files, stores)
            seconds += time.perf_counter() - start
        database.execute("UPDATE files SET is_new = 0")
    return clip_count / seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--clips", type=int, default=100_000)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    rate = build_library(
        options.data, options.directory.resolve(), options.clips, jobs=options.jobs
    )
    print(f"{options.clips:,} clips in {options.directory}, written at {rate:,.0f} a second")
