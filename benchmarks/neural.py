"""Measure search with a pretrained model, by example and by text, or its speed.

    python benchmarks/neural.py DATA [--check] [--model NAME_OR_DIR]
    python benchmarks/neural.py DATA --speed

DATA holds clips/*/labels.csv and songs/karaoke. The model is downloaded on first use. `--check`
scores a fixed subset of each set. `--model none` scores the built-in search by text.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import soxr

import earmark
from earmark.library.indexing.analyzers import get_analyzer_passes
from earmark.library.indexing.worker import analyze_file
from earmark.pretrained.model_spec import resolve_model
from earmark.similarity.api import extract_description
from earmark.similarity.base import Query
from earmark.similarity.description import DescriptionBatch
from earmark.similarity.registry import get_search_method
from earmark.similarity.text_search import encode_text, rank_by_text

TEXT_SETS = ("esc10", "drums", "foley")
# The sets that hold nothing like the labels of another, for the rate of false verdicts.
UNRELATED_SETS = {"esc10": ("drums", "ui", "digits"), "drums": ("esc10", "digits")}
# `--check` takes every nth clip of these sets.
CHECK_STRIDES = {"esc10": 3, "digits": 3}
# Lower limits for `--check`: (by example, by text).
MIN_MAP = {
    "digits": (0.6, None),
    "drums": (0.7, 0.75),
    "esc10": (0.93, 0.96),
    "foley": (0.5, 0.35),
    "ui": (0.52, None),
}
MIN_VERDICT_RATE = 0.7


class ClipSet:
    """The labelled clips of one directory, each analyzed once."""

    def __init__(self, labels_path, method, stride):
        with labels_path.open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))[::stride]
        self.labels, self.groups = (
            np.array([row[key] for row in rows]) for key in ("label", "group")
        )
        self.method = method
        self.batch = DescriptionBatch.from_descriptions(
            [extract_description(labels_path.parent / row["path"], method) for row in rows]
        )

    def search_by_text(self, text):
        query = Query([], top=len(self.labels), text=text)
        return rank_by_text(self.method, query, self.batch)

    def compute_example_map(self):
        """Each clip queries those of other groups, with the description that a library stores."""
        precisions = []
        for example, label, group in zip(self.batch.items, self.labels, self.groups, strict=True):
            matches = self.method.rank_candidates(
                Query([example], top=len(self.labels)), self.batch
            )
            indices = np.array([match.item_index for match in matches])
            is_relevant = self.labels[indices[self.groups[indices] != group]] == label
            if is_relevant.any():
                precisions.append(compute_average_precision(is_relevant))
        return np.mean(precisions)


def compute_average_precision(is_relevant):
    ranks = np.flatnonzero(is_relevant) + 1
    return np.mean(np.arange(1, len(ranks) + 1) / ranks)


def score_text_queries(name, clip_sets):
    """Return the mAP, and how often the top verdict is right with and without the sound."""
    clips, precisions, accepted, rejected = clip_sets[name], [], [], []
    for label in sorted(set(clips.labels)):
        text = encode_text(clips.method, label.replace("_", " "))
        matches = clips.search_by_text(text)
        is_relevant = clips.labels[[match.item_index for match in matches]] == label
        precisions.append(compute_average_precision(is_relevant))
        accepted.append(matches[is_relevant.argmax()].verdict != "distant")
        others = [clip_sets[other] for other in UNRELATED_SETS.get(name, ())]
        verdicts = {match.verdict for other in others for match in other.search_by_text(text)}
        rejected.append(verdicts == {"distant"} if others else np.nan)
    return np.mean(precisions), np.mean(accepted), np.mean(rejected)


def print_row(title, values, spec=""):
    cells = ("" if value is None or value != value else format(value, spec) for value in values)
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def report_quality(data, model, *, check):
    method = get_search_method("default", model)
    clip_sets = {
        path.parent.name: ClipSet(
            path, method, CHECK_STRIDES.get(path.parent.name, 1) if check else 1
        )
        for path in sorted(data.glob("clips/*/labels.csv"))
    }
    if clip_sets.keys() != MIN_MAP.keys():
        sys.exit(f"expected clips/*/labels.csv in {data} for {', '.join(MIN_MAP)}")
    by_example = {name: clips.compute_example_map() for name, clips in clip_sets.items()}
    by_text = {name: score_text_queries(name, clip_sets) for name in TEXT_SETS}
    print_row("", [*clip_sets, "mean"])
    print_row("---", ["---"] * (len(clip_sets) + 1))
    print_row("mAP by example", [*by_example.values(), np.mean([*by_example.values()])], ".3f")
    titles = ("mAP by text", "present: best is `related` or closer", "absent: all are `distant`")
    for index, title in enumerate(titles):
        values = [by_text[name][index] if name in by_text else None for name in clip_sets]
        print_row(title, [*values, None], ".3f" if index == 0 else ".0%")

    failures = [f"{n} by example" for n, value in by_example.items() if value < MIN_MAP[n][0]]
    failures += [f"{n} by text" for n, values in by_text.items() if values[0] < MIN_MAP[n][1]]
    failures += [f"{n} verdicts" for n in UNRELATED_SETS if min(by_text[n][1:]) < MIN_VERDICT_RATE]
    if check and failures:
        sys.exit(f"below the limit: {', '.join(failures)}")


def measure_cpu_seconds(function, items):
    if len(items) > 1:  # The song comes last, when everything is loaded.
        function(items[0])
    start = time.process_time()
    for item in items:
        function(item)
    return (time.process_time() - start) / len(items)


def create_stock_pipeline(directory):
    """Return a function that embeds each 10 s of a file with Transformers, on one thread."""
    import torch
    from transformers import ClapFeatureExtractor, ClapModel

    torch.set_num_threads(1)
    extractor = ClapFeatureExtractor.from_pretrained(directory)
    network = ClapModel.from_pretrained(directory).requires_grad_(False)

    def embed_file(path):
        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        samples = soxr.resample(samples.mean(axis=1), rate, 48_000)
        for start in range(0, len(samples), 480_000):
            window = samples[start : start + 480_000]
            inputs = extractor(window, sampling_rate=48_000, return_tensors="pt")
            # The extractor would send one clip of every batch through the slower fusion branch.
            inputs["is_longer"][:] = False
            network.get_audio_features(**inputs)

    return embed_file


def analyze_passes(passes, path):
    for analyzers in passes:
        analyze_file(str(path), analyzers)


def report_speed(data, model):
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    passes = get_analyzer_passes(get_search_method("default", model))
    embed_file = create_stock_pipeline(model.get_directory())
    drums = sorted(data.glob("clips/drums/**/*.flac"))
    files = {
        "clips of 0.7 to 1.25 s": [p for p in drums if 0.7 < soundfile.info(p).duration < 1.25][
            :16
        ],
        "clips of 5 s": sorted(data.glob("clips/esc10/**/*.ogg"))[::25],
        "a song": sorted(data.glob("songs/karaoke/**/*.mp3"))[:1],
    }
    print_row("CPU ms a file", ["Transformers", "every analyzer", "the model's pass"])
    print_row("---", ["---"] * 3)
    for title, paths in files.items():
        stock, *ours = (
            1000 * measure_cpu_seconds(function, paths)
            for function in (
                embed_file,
                *(partial(analyze_passes, p) for p in (passes, passes[1:])),
            )
        )
        duration = np.mean([soundfile.info(path).duration for path in paths])
        cells = [f"{stock:.0f}", *(f"{ms:.0f} ({stock / ms:.1f}x)" for ms in ours)]
        print_row(f"{title} (mean {duration:.1f} s)", cells)

    with (
        tempfile.TemporaryDirectory() as directory,
        earmark.Library(directory, model=model) as library,
    ):
        library.index(*files["clips of 5 s"])
        texts = ["a dog barking", "rain on a roof", "glass breaking on a stone floor"]
        seconds = measure_cpu_seconds(lambda text: library.search(text=text), texts)
        print(f"\nA text query, once loaded: {1000 * seconds:.0f} ms")
        command = [
            sys.executable,
            "-m",
            "earmark",
            "search",
            "--text",
            "rain",
            "--library",
            directory,
        ]
        durations = []
        for _ in range(3):
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            durations.append(time.perf_counter() - start)
        print(f"A text query in a new process: {min(durations):.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--check", action="store_true", help="exit 1 if a score is below its limit")
    parser.add_argument("--speed", action="store_true", help="time CLAP against Transformers")
    parser.add_argument("--model", default="clap", metavar="NAME_OR_DIR")
    options = parser.parse_args()
    if options.speed:
        report_speed(options.data, resolve_model(options.model))
    else:
        report_quality(options.data, resolve_model(options.model), check=options.check)


if __name__ == "__main__":
    main()
