"""Rebuild every table of results of Peng et al. (2006) and Kim et al. (2007) on real audio.

    python benchmarks/papers.py DATA [--check] [--jobs N] [--plots DIR]

DATA holds clips/*/labels.csv and songs/karaoke/choruses.csv, and may hold songs/billboard.
The tables are Markdown, with the papers' own figures in brackets. `--check` skips the tables that
have no minimum.
"""

import argparse
import sys
from functools import cache
from pathlib import Path

import numpy as np

from earmark.audio.preprocessing import load_mono_blocks
from earmark.evaluation import evaluate, plot_curves
from earmark.evaluation.labels import read_choruses
from earmark.structure.base import LengthRange
from earmark.structure.papers.base import FRAMES_PER_SECOND, RATE, PaperFeatures
from earmark.structure.papers.kim2007 import MEASURES, Kim2007

# Peng et al., Table 2: AR and ANMRR.
PENG_RESULTS = {
    "peng2006": (0.72, 0.26),
    "gu2004": (0.66, 0.33),
    "kl": (0.67, 0.32),
    "l2": (0.66, 0.33),
}
CLIP_SETS = ("digits", "drums", "esc10", "ui")
RANKS = (1, 2, 5, 10, 20, 50)

# Kim et al., Tables 1, 2, 4 and 5: the overlap in per cent with CSM and with DSM.
CODEBOOK_SIZES = (8, 16, 32, 64, 128, 256, 512)
SINGLE_LEVEL_OVERLAPS = [
    (61.3, 64.9),
    (63.7, 65.2),
    (59.9, 64.6),
    (64.4, 63.9),
    (64.4, 64.6),
    (62.7, 61.9),
]
SINGLE_LEVEL_OVERLAPS += [(61.4, 62.6)]
MULTI_LEVEL_OVERLAPS = [
    (63.3, 66.8),
    (61.1, 65.9),
    (64.5, 66.5),
    (64.8, 66.2),
    (65.1, 63.9),
    (66.0, 63.5),
]
FIXED_LENGTH_OVERLAPS = {
    "20": (72.6, 75.1),
    "30": (80.9, 80.8),
    "40": (84.9, 86.4),
    "50": (89.4, 90.2),
}
LENGTH_RANGE_RESULTS = {
    "20-40": ((87.3, 37.1), (88.2, 37.6)),
    "20-50": ((90.3, 42.3), (90.7, 43.3)),
}
# Table 3, and the text above it.
BASELINE_OVERLAPS = {
    "logan2000": 47.2,
    "xu2002": 47.5,
    "kim2007 mahalanobis": 61.2,
    "kim2007 dsm": 66.8,
}

MINIMUMS = {
    "peng2006 mAP": 0.275,
    "gu2004 mAP": 0.28,
    "kl mAP": 0.31,
    "l2 mAP": 0.30,
    "kim2007 overlap at 20 s": 0.70,
    "kim2007 lead in F over its baselines": 0.10,
}


def print_table(title, columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    print(f"\n{title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n")
    sys.stdout.flush()


def require_no_failures(results):
    for result in results.values():
        for name, reason in result.failures.items():
            sys.exit(f"{name}: {reason}")
    return results


def report_peng_tables(data, jobs, plots):
    sets = {
        labels.parent.name: require_no_failures(
            evaluate("search", labels, method=list(PENG_RESULTS), jobs=jobs)
        )
        for labels in (data / "clips" / name / "labels.csv" for name in CLIP_SETS)
    }

    def get_metric_row(method, metric):
        values = [results[method].metrics[metric] for results in sets.values()]
        return [*values, np.mean(values)]

    rows = []
    for method, published in PENG_RESULTS.items():
        pairs = zip(get_metric_row(method, "ar"), get_metric_row(method, "anmrr"), strict=True)
        cells = [f"{ar:.2f} / {anmrr:.2f}" for ar, anmrr in pairs]
        rows.append([method, *cells, "({:.2f} / {:.2f})".format(*published)])
    print_table("Peng, Table 2: AR / ANMRR", ["method", *sets, "mean", "paper"], rows)
    rows = [
        [method, *(f"{value:.3f}" for value in get_metric_row(method, "map"))]
        for method in PENG_RESULTS
    ]
    print_table("Mean average precision", ["method", *sets, "mean"], rows)

    def format_rank(method, rank):
        def compute_mean(name):
            curves = [results[method].curves[name] for results in sets.values()]
            return np.mean([np.interp(rank, curve.x, curve.y) for curve in curves])

        return f"{compute_mean('recall'):.2f} / {compute_mean('precision'):.2f}"

    rows = [[method, *(format_rank(method, rank) for rank in RANKS)] for method in PENG_RESULTS]
    print_table("Peng, Figures 2 and 3: recall / precision by rank", ["method", *RANKS], rows)
    for name, results in sets.items() if plots else []:
        plot_curves(results, plots / f"{name}.png")
    return {f"{method} mAP": get_metric_row(method, "map")[-1] for method in PENG_RESULTS}


def make_kim_scorer(songs, references):
    """Return a function from a setting of kim2007 to its metrics, on cached features."""

    @cache
    def compute_metrics(measure, levels=(8, 16), length="20"):
        method, lengths = Kim2007(measure, levels), LengthRange.parse(length)
        previews = [method.summarize_features(song, length=lengths).preview for song in songs]
        return evaluate("summary", choruses=references, summaries=previews)["own"].metrics

    return compute_metrics


def report_kim_tables(choruses, jobs, is_subset):
    references = read_choruses(choruses)
    compute_metrics = make_kim_scorer(
        [PaperFeatures.extract(load_mono_blocks(path, rate=RATE)) for path in references],
        references.values(),
    )

    def format_with_published(metric, published, **setting):
        measured = [compute_metrics(measure, **setting) for measure in ("csm", "dsm")]
        percentages = [
            f"{100 * m[metric]:.1f} ({p})" for m, p in zip(measured, published, strict=True)
        ]
        return [*percentages, *(f"{metrics['f']:.2f}" for metrics in measured)]

    columns = ["CSM", "DSM", "F, CSM", "F, DSM"]
    for title, settings, published in (
        []
        if is_subset
        else [
            ("Table 1: one level", [(size,) for size in CODEBOOK_SIZES], SINGLE_LEVEL_OVERLAPS),
            (
                "Table 2: several levels",
                [CODEBOOK_SIZES[:n] for n in range(2, len(CODEBOOK_SIZES) + 1)],
                MULTI_LEVEL_OVERLAPS,
            ),
        ]
    ):
        rows = [
            [
                ",".join(map(str, levels)),
                *format_with_published("first_overlap", figures, levels=levels),
            ]
            for levels, figures in zip(settings, published, strict=True)
        ]
        print_table(f"Kim, {title}, 20 s, equation 10", ["levels", *columns], rows)

    baselines = evaluate("summary", choruses, method=["logan2000", "xu2002"], length=20, jobs=jobs)
    by_method = {name: result.metrics for name, result in require_no_failures(baselines).items()}
    by_method |= {
        f"kim2007 {measure}": compute_metrics(measure) for measure in ("mahalanobis", "dsm")
    }
    rows = [
        [
            name,
            f"{100 * m['first_overlap']:.1f} ({BASELINE_OVERLAPS[name]})",
            f"{100 * m['overlap']:.1f}",
            f"{m['f']:.2f}",
        ]
        for name, m in by_method.items()
    ]
    print_table(
        "Kim, Table 3: former methods, 20 s", ["method", "equation 10", "equation 11", "F"], rows
    )

    rows = [
        [f"{n} s", *format_with_published("overlap", figures, length=n)]
        for n, figures in FIXED_LENGTH_OVERLAPS.items()
    ]
    print_table("Kim, Table 4: fixed lengths, equation 11", ["length", *columns], rows)
    rows = []
    for length, published in LENGTH_RANGE_RESULTS.items():
        overlaps, seconds = zip(*published, strict=True)
        measured = [
            compute_metrics(measure, length=length)["seconds"] for measure in ("csm", "dsm")
        ]
        means = [f"{a:.1f} ({b})" for a, b in zip(measured, seconds, strict=True)]
        rows.append(
            [f"{length} s", *format_with_published("overlap", overlaps, length=length), *means]
        )
    columns += ["seconds, CSM", "seconds, DSM"]
    print_table("Kim, Table 5: optimal length, equation 11", ["range", *columns], rows)
    lead = compute_metrics("dsm")["f"] - max(by_method[name]["f"] for name in baselines)
    return {
        "kim2007 overlap at 20 s": compute_metrics("dsm")["overlap"],
        "kim2007 lead in F over its baselines": lead,
    }


def load_chroma_features(path):
    """Billboard has no audio, so its chroma replaces the MFCC, at ten frames a second."""
    with np.load(path) as stored:
        chroma, hop = np.hstack([stored["bass"], stored["treble"]]) * stored["scale"], stored["hop"]
    duration = len(chroma) * float(hop)
    chroma = chroma[
        (np.arange(int(duration * FRAMES_PER_SECOND)) / FRAMES_PER_SECOND / hop).astype(int)
    ]
    return PaperFeatures(duration, chroma, np.flatnonzero(chroma.any(axis=1)))


def report_billboard_table(choruses):
    references = read_choruses(choruses)
    compute_metrics = make_kim_scorer(
        [load_chroma_features(path) for path in references], references.values()
    )
    rows = [
        [
            m,
            *(f"{100 * compute_metrics(m)[key]:.1f}" for key in ("first_overlap", "overlap")),
            f"{compute_metrics(m)['f']:.2f}",
        ]
        for m in MEASURES
    ]
    title = f"kim2007 on the chroma of {len(references)} Billboard songs, 20 s"
    print_table(title, ["measure", "equation 10", "equation 11", "F"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--check", action="store_true", help="exit 1 if a figure is below its minimum"
    )
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--plots", type=Path, metavar="DIR", help="draw Peng's figures here")
    options = parser.parse_args()

    figures = report_peng_tables(options.data, options.jobs, options.plots)
    figures |= report_kim_tables(
        options.data / "songs/karaoke/choruses.csv", options.jobs, options.check
    )
    if (billboard := options.data / "songs/billboard/choruses.csv").exists() and not options.check:
        report_billboard_table(billboard)
    rows = [[name, f"{figures[name]:.3f}", minimum] for name, minimum in MINIMUMS.items()]
    print_table("Minimums", ["figure", "measured", "minimum"], rows)
    failures = [name for name, minimum in MINIMUMS.items() if figures[name] < minimum]
    if options.check and failures:
        sys.exit(f"below the minimum: {', '.join(failures)}")


if __name__ == "__main__":
    main()
