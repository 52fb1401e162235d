"""Time the papers' methods against a SciPy loop and pychorus.

    python benchmarks/paper_speed.py DATA [--check] [--songs N]

Both sides run in this process, on one thread, after a warm-up. Times are CPU time.
"""

import argparse
import contextlib
import io
import sys
import time
from bisect import bisect_left
from pathlib import Path

import numpy as np
import pychorus
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import earmark
from earmark.audio.preprocessing import load_mono_blocks
from earmark.evaluation.labels import read_choruses, read_labels
from earmark.similarity.base import Query
from earmark.similarity.description import DescriptionBatch
from earmark.similarity.papers.base import make_clip_description
from earmark.similarity.papers.peng2006 import Peng2006
from earmark.structure.base import LengthRange
from earmark.structure.papers.base import RATE, PaperFeatures
from earmark.structure.papers.kim2007 import Kim2007

CLIP_COUNT, SEGMENT_COUNT, QUERY_COUNT, TOP = 10_000, 10, 5, 10


def measure_cpu_seconds(function, *arguments, rounds=3, **options):
    """Return the minimum CPU seconds of `rounds` calls, and the result."""
    seconds = []
    for _ in range(rounds):
        start_time = time.process_time()
        result = function(*arguments, **options)
        seconds.append(time.process_time() - start_time)
    return min(seconds), result


def rank_with_scipy(query, clips):
    scores = []
    for clip in clips:
        weights = np.exp(-0.5 * cdist(query, clip))
        rows, columns = linear_sum_assignment(weights, maximize=True)
        tails = []
        for column in columns.tolist():
            index = bisect_left(tails, column)
            tails[index : index + 1] = [column]
        p, q = weights.shape
        acoustic = weights[rows, columns].sum() / max(p, q)
        scores.append(0.4 * acoustic + 0.3 * len(tails) / p + 0.3 * 2 * len(rows) / (p + q))
    best = np.argsort(-np.array(scores), kind="stable")[:TOP]
    return best.tolist(), [scores[clip] for clip in best]


def time_peng2006(labels):
    """Return the seconds a query of SciPy and of Earmark. Each clip is ten random real segments."""
    paths = read_labels(labels)[0]
    real_segments = np.vstack(
        [earmark.describe(path, method="peng2006").features for path in paths]
    )
    # Two silences in a clip would have two best matchings, and either solver may take either.
    real_segments = np.unique(real_segments.round(2), axis=0)
    rng, edges = np.random.default_rng(0), np.arange(SEGMENT_COUNT + 1.0)
    clip_features = [
        rng.choice(real_segments, SEGMENT_COUNT, replace=False)
        for _ in range(QUERY_COUNT + CLIP_COUNT)
    ]
    items = [
        make_clip_description(edges=edges, vector=features.mean(axis=0), features=features)
        for features in clip_features
    ]
    batch, clips = (
        DescriptionBatch.from_descriptions(items[QUERY_COUNT:]),
        [features.astype(float) for features in clip_features[QUERY_COUNT:]],
    )
    seconds = np.zeros(2)
    for query in items[:QUERY_COUNT]:
        peer_seconds, (best, scores) = measure_cpu_seconds(
            rank_with_scipy, query.features.astype(float), clips
        )
        own_seconds, hits = measure_cpu_seconds(
            Peng2006().rank_candidates, Query([query], top=TOP), batch
        )
        same_scores = np.allclose([hit.score for hit in hits], scores, atol=1e-6)
        if [hit.item_index for hit in hits] != best or not same_scores:
            sys.exit("peng2006 and the SciPy loop give different rankings")
        seconds += peer_seconds, own_seconds
    return seconds / QUERY_COUNT


def run_pychorus(path):
    with contextlib.redirect_stdout(io.StringIO()):
        return pychorus.find_and_output_chorus(str(path), None, 20)


def time_kim2007(paths):
    """Return the seconds a song: pychorus; a fixed length and a range; both without extraction."""
    run_pychorus(paths[0])
    earmark.summarize(paths[0], method="kim2007")
    seconds = np.zeros(5)
    for path in paths:
        song, lengths = PaperFeatures.extract(load_mono_blocks(path, rate=RATE)), ("20", "20-50")
        seconds += [
            measure_cpu_seconds(run_pychorus, path, rounds=1)[0],
            *(
                measure_cpu_seconds(earmark.summarize, path, method="kim2007", length=n, rounds=1)[
                    0
                ]
                for n in lengths
            ),
            *(
                measure_cpu_seconds(
                    Kim2007().summarize_features, song, length=LengthRange.parse(n)
                )[0]
                for n in lengths
            ),
        ]
    return seconds / len(paths)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--check", action="store_true", help="exit 1 if a ratio is outside its limit"
    )
    parser.add_argument("--songs", type=int, metavar="N", help="time only the first N songs")
    options = parser.parse_args()

    songs = list(read_choruses(options.data / "songs/karaoke/choruses.csv"))[: options.songs]
    with threadpool_limits(1):
        loop, peng = time_peng2006(options.data / "clips/esc10/labels.csv")
        peer, fixed, ranged, fixed_search, ranged_search = time_kim2007(songs)
    rows = [
        ("SciPy loop / peng2006, top 10 of 10,000", loop, peng, 10, np.inf),
        ("pychorus / kim2007, file to result", peer, fixed, 4, np.inf),
        ("kim2007 20-50 s / 20 s, file to result", ranged, fixed, 0, 1.5),
        ("kim2007 20-50 s / 20 s, features to result", ranged_search, fixed_search, 0, 1.5),
    ]
    print("| comparison | ms | ratio | limit |\n| --- | --- | --- | --- |")
    for name, a, b, minimum, maximum in rows:
        limit = f"{minimum} or more" if minimum else f"{maximum} or less"
        print(f"| {name} | {1000 * a:.1f} / {1000 * b:.1f} | {a / b:.2f} | {limit} |")
    failures = [name for name, a, b, minimum, maximum in rows if not minimum <= a / b <= maximum]
    if options.check and failures:
        sys.exit(f"missed the limit: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
