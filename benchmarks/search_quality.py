"""Measure the default search on labelled clips: its components, its verdicts, and long files.

    python benchmarks/search_quality.py DATA [--check] [--only NAME...]

DATA holds clips/*/labels.csv, attributes/{loops,notes}/expected.csv and songs/karaoke/choruses.csv.
The tables are Markdown. `--check` measures a subset, and exits with 1 if a figure is too low.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from variations import RATE as GENERATED_RATE
from variations import ClipGenerator

from earmark import Audio
from earmark.analysis.pipeline import open_pipeline
from earmark.audio.preprocessing import load_mono_blocks
from earmark.evaluation import evaluate
from earmark.evaluation.labels import read_choruses, read_labels
from earmark.fileio.csv_reader import read_csv
from earmark.similarity.base import Query
from earmark.similarity.default import DefaultSearch
from earmark.similarity.description import Description, DescriptionBatch

SETS = ("esc10", "drums", "digits", "ui", "foley")
METHOD = DefaultSearch()
MIXED_LIBRARY_SIZE = 3000
#: The sample rate of the long files.
RATE = 32_000

make_batch = DescriptionBatch.from_descriptions


class ClipSet(NamedTuple):
    paths: list[Path]
    labels: np.ndarray
    groups: np.ndarray
    examples: list[Description]
    batch: DescriptionBatch


def describe_source(source, *, query=False):
    with open_pipeline(source) as pipeline:
        return METHOD.extract_description(pipeline, query=query)


@cache
def load_clip_set(data, name):
    paths, labels, groups = read_labels(data / "clips" / name / "labels.csv")
    references = [describe_source(path) for path in paths]
    examples = [
        reference if len(reference.sounds) == 1 else describe_source(path, query=True)
        for path, reference in zip(paths, references, strict=True)
    ]
    return ClipSet(paths, np.array(labels), np.array(groups), examples, make_batch(references))


def reduce_by_item(batch, values):
    """Return the maximum of `values` over the events of each item."""
    return np.maximum.reduceat(values, np.searchsorted(batch.item_indices, range(len(batch.items))))


def rank_items(query, batch, method=METHOD):
    """Return the item indices by decreasing relevance, without the excluded items."""
    relevances = reduce_by_item(batch, method.rank_events(query, batch).relevances)
    order = np.argsort(-relevances, kind="stable")
    return order[~np.isin(order, [item for item, _, _ in query.excluded])]


def make_query(example, excluded_items=()):
    return Query([example], excluded=[(item, 0, np.inf) for item in excluded_items])


def print_table(title, columns, rows):
    lines = [columns, ["---"] * len(columns), *([name, *row] for name, row in rows.items())]
    cells = ([f"{cell:.3f}" if isinstance(cell, float) else cell for cell in row] for row in lines)
    print(f"\n{title}\n", *(f"| {' | '.join(row)} |" for row in cells), sep="\n", flush=True)


def remove_embeddings(description, names):
    kept = {name: rows for name, rows in description.embeddings.items() if name not in names}
    return replace(description, embeddings=kept)


def measure_components(data, is_subset):
    """Mean average precision of the method, and of the method without each component."""

    def measure_row(method=METHOD, *, missing=(), stride=1, is_prefiltered=False):
        results = []
        for name in SETS:
            _, labels, groups, examples, batch = load_clip_set(data, name)
            items = [
                remove_embeddings(item, missing if index % stride == 0 else ())
                for index, item in enumerate(batch.items)
            ]
            batch = make_batch(items, is_prefiltered=is_prefiltered)
            scores = [
                reduce_by_item(
                    batch, method.rank_events(make_query(example, [n]), batch).relevances
                )
                for n, example in enumerate(examples)
            ]
            metrics = evaluate("search", scores=scores, labels=labels, groups=groups)["own"].metrics
            results.append((metrics["map"], metrics["p_at_1"]))
        return [*(mean_ap for mean_ap, _ in results), *np.mean(results, axis=0)]

    def change_scoring(**changes):
        return replace(METHOD, scoring=replace(METHOD.scoring, **changes))

    rows = {"`default`": measure_row()}
    if not is_subset:
        ungated = [w._replace(speech_weight=w.weight) for w in METHOD.scoring.embedding_weights]
        rows |= {
            "With a local graph, as in a large library": measure_row(is_prefiltered=True),
            "Without the graph": measure_row(replace(METHOD, uses_context=False)),
            "Without the learned embedding": measure_row(change_scoring(embedding_weights=())),
            "Without its speech gate": measure_row(change_scoring(embedding_weights=(*ungated,))),
            "Without the high bands": measure_row(missing=["high_band"]),
            "Without segments": measure_row(
                change_scoring(segment_weight=0, order=0, interference=0)
            ),
            "With half of the files described by 0.1.0": measure_row(
                missing=["learned", "high_band"], stride=2
            ),
        }
    print_table("mAP", ["", *SETS, "Mean", "Mean P@1"], rows)
    yield "mean mAP", rows["`default`"][len(SETS)], 0.66
    yield "mAP of spoken digits", rows["`default`"][SETS.index("digits")], 0.72


def measure_verdicts(data, is_subset):
    """The fraction of pairs from different groups that have the same label, by their verdict."""
    scoring, rows = METHOD.scoring, defaultdict(list)
    for name in SETS:
        _, labels, groups, examples, batch = load_clip_set(data, name)
        outcomes = defaultdict(list)
        for n in range(0, len(examples), 4 if is_subset else 1):
            scores = reduce_by_item(batch, METHOD.rank_events(Query([examples[n]]), batch).scores)
            for item in np.flatnonzero(groups != groups[n]):
                outcomes[scoring.get_verdict(scores[item])].append(labels[item] == labels[n])
        for verdict in "very close", "related", "distant":
            rows[verdict].append(np.mean(outcomes[verdict]))
    print_table("Pairs with the same label", ["Verdict", *SETS], rows)
    yield "very close pairs with one label", np.mean(rows["very close"]), 0.65
    yield "distant pairs with two labels", 1 - np.mean(rows["distant"]), 0.93


def measure_feedback(data, is_subset):
    """P@10 with the first relevant hit as an example, or the first irrelevant one as a negative."""
    rows = {"The query alone": [], "With one `--like`": [], "With one `--unlike`": []}
    for name in SETS:
        _, labels, groups, examples, batch = load_clip_set(data, name)
        precisions = []
        for n in range(0, len(examples), 8 if is_subset else 2):
            hits = rank_items(make_query(examples[n], [n]), batch)
            hits = hits[groups[hits] != groups[n]]
            if not (is_relevant := labels[hits] == labels[n]).any():
                continue
            positive, negative = hits[is_relevant][0], hits[~is_relevant][0]
            marked = [*np.flatnonzero(np.isin(groups, groups[[n, positive]])), negative]
            alone = make_query(examples[n], marked)
            like = replace(alone, examples=[examples[n], examples[positive]])
            unlike = replace(alone, negative_examples=[examples[negative]])
            top_hits = [rank_items(query, batch)[:10] for query in (alone, like, unlike)]
            precisions.append(np.mean(labels[top_hits] == labels[n], axis=1))
        for row, precision in zip(rows.values(), np.mean(precisions, axis=0), strict=True):
            row.append(precision)
    print_table("P@10", ["", *SETS], rows)
    alone, like, unlike = np.mean(list(rows.values()), axis=1)
    yield "gain from an example", like - alone, 0.01
    yield "gain from a negative example", unlike - alone, 0.002


def measure_mixed_library(data, is_subset):
    """The songs among the top 10 of 3,000 files, for queries whose own set is not among them."""

    def describe_table(name):
        rows = read_csv(data / "attributes" / name / "expected.csv", required=["path"])
        return [describe_source(row.get_path()) for row in rows]

    songs = [describe_source(path) for path in read_choruses(data / "songs/karaoke/choruses.csv")]
    sets = {name: list(load_clip_set(data, name).batch.items) for name in SETS}
    sets |= {name: describe_table(name) for name in ("loops", "notes")}
    rows = {}
    for name in "foley", "esc10", "loops":
        others = [*items for other, items in sets.items() if other != name]
        generated = describe_generated_clips(data, MIXED_LIBRARY_SIZE - len(songs + others))
        batch = make_batch([*songs, *others, *generated])
        examples = sets[name] if name == "loops" else load_clip_set(data, name).examples
        fractions = []
        for example in examples[:: max(1, len(examples) // (30 if is_subset else 100))]:
            ranking = METHOD.rank_events(Query([example]), batch)
            orders = (
                np.argsort(-reduce_by_item(batch, x)) for x in (ranking.scores, ranking.relevances)
            )
            fractions.append([np.mean(order[:10] < len(songs)) for order in orders])
        rows[name] = [*np.mean(fractions, axis=0), *np.max(fractions, axis=0)]
    columns = ["Queries", "By score", "By relevance", "Worst, by score", "Worst, by relevance"]
    print_table(f"Songs among the top 10 of {MIXED_LIBRARY_SIZE:,} files", columns, rows)
    yield "hits for effects that are no song", 1 - max(rows["foley"][1], rows["esc10"][1]), 0.95
    yield "hits for loops that are no song", 1 - rows["loops"][1], 0.9


def describe_generated_clips(data, count):
    """Return `count` filler clips, which are cut from none of the sets that give queries."""
    descriptions, clips = get_clip_stream(data)
    while len(descriptions) < count:
        descriptions.append(describe_source(Audio(next(clips)[1], GENERATED_RATE)))
    return descriptions[:count]


@cache
def get_clip_stream(data):
    return [], ClipGenerator(data, ["drums", "ui"]).iter_clips(seed=0)


def cut_loudest_range(samples, seconds):
    energy, length = np.cumsum(np.square(samples, dtype=float)), seconds * RATE
    start = (energy[length:] - energy[:-length]).argmax()
    return samples[start : start + length]


def measure_long_files(data, is_subset):
    """P@1 when half of the groups of esc10 are concatenated, and the other half search in them."""
    paths, labels, groups, examples, _ = load_clip_set(data, "esc10")
    audio = [np.concatenate(list(load_mono_blocks(path, rate=RATE))) for path in paths]
    audio = [np.pad(samples, (0, 5 * RATE))[: 5 * RATE] for samples in audio]
    rng = np.random.default_rng(0)
    is_stored = rng.random(len(paths))[np.unique(groups, return_inverse=True)[1]] < 0.5
    queries = {
        n: (examples[n], describe_source(Audio(cut_loudest_range(audio[n], 2), RATE), query=True))
        for n in np.flatnonzero(~is_stored)
    }

    def measure_row(clips_per_file, gap_seconds=0, noise_gain=0.0):
        stored = rng.permutation(np.flatnonzero(is_stored))
        files, items = np.split(stored, range(clips_per_file, len(stored), clips_per_file)), []
        for clips in files:
            samples = np.concatenate([np.pad(audio[n], (0, gap_seconds * RATE)) for n in clips])
            if noise_gain:
                samples += noise_gain * rng.standard_normal(len(samples), np.float32)
            items.append(describe_source(Audio(samples, RATE)))
        batch, is_correct = make_batch(items), []
        for n, pair in queries.items():
            events = [METHOD.rank_events(Query([each]), batch).relevances.argmax() for each in pair]
            slots = (batch.sounds[events].mean(axis=1) // (5 + gap_seconds)).astype(int)
            clips = [
                files[i][slot] for i, slot in zip(batch.item_indices[events], slots, strict=True)
            ]
            is_correct.append(labels[clips] == labels[n])
        return np.mean(is_correct, axis=0)

    rows = {"Separate clips": measure_row(1), "50 clips a file, no gaps": measure_row(50)}
    if not is_subset:
        rows["50 clips a file, 1 s of silence between"] = measure_row(50, gap_seconds=1)
        rows["One file, no gaps, noise at -60 dBFS"] = measure_row(len(paths), noise_gain=1e-3)
    print_table("P@1", ["Library", "5 s query", "2 s query"], rows)
    separate, *concatenated = rows.values()
    yield (
        "P@1 in long files, minus that on clips",
        np.min(np.subtract(concatenated, separate)),
        -0.1,
    )


MEASUREMENTS = {
    "components": measure_components,
    "verdicts": measure_verdicts,
    "feedback": measure_feedback,
    "mixed_library": measure_mixed_library,
    "long_files": measure_long_files,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--check", action="store_true", help="exit with 1 below a minimum")
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    options = parser.parse_args()
    figures = [*MEASUREMENTS[name](options.data, options.check) for name in options.only]
    failures = [f"{name}: {value:.3f} < {low}" for name, value, low in figures if not value >= low]
    if options.check and failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
