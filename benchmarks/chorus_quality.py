"""Score the default summary method on real songs that it was not trained on.

    python benchmarks/chorus_quality.py DATA [--check] [--instrumentals DIRECTORY]

DATA holds songs/billboard, songs/karaoke, clips/digits and attributes/loops. Each Billboard fold
is scored by the shipped networks that did not see it. The tables are Markdown.
"""

import argparse
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np

import earmark
from earmark.audio.preprocessing import load_mono_blocks
from earmark.evaluation import overlap
from earmark.evaluation.labels import read_choruses, read_labels
from earmark.evaluation.segmentation import compute_boundary_f, compute_frame_accuracy
from earmark.structure.default.frontend import RATE
from earmark.structure.default.weights import load_ensemble

sys.path.insert(0, str(Path(__file__).parents[1] / "training"))
from chorus_dataset import predict_held_out, read_songs

BILLBOARD_MINIMUMS = {"F": 0.75, "Start within 2 s": 0.6, "Frame-level F": 0.70}
BILLBOARD_MINIMUMS |= {"Section accuracy": 0.70, "Boundary F": 0.75}
MAX_CALIBRATION_ERROR = 0.08
CONFIDENCE_EDGES = (0, 0.3, 0.5, 0.6, 0.7, 0.8, 1)
AUDIO_COLUMNS = {"F": "f", "Chorus covered": "overlap", "Start within 2 s": "start_within_2s"}
AUDIO_COLUMNS |= {"Frame-level F": "frame_f", "Seconds": "seconds"}
AUDIO_MINIMUMS = {
    ("As recorded", "f"): 0.88,
    ("As recorded", "frame_f"): 0.80,
    ("`--length 30`", "overlap"): 0.88,
    ("Opening on the first chorus", "f"): 0.75,
    ("With three minutes of silence", "f"): 0.82,
}


def print_header(*headings):
    print("\n|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")


def print_row(*cells):
    print("|", " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells), "|")


def score_structure(structure, song):
    """Compute the metrics in the order of `BILLBOARD_MINIMUMS`. No chorus scores 0."""
    chorus, sections = structure.chorus, structure.sections
    return (
        overlap.f_measure(chorus, song.choruses) if chorus else 0,
        bool(chorus) and overlap.start_error(chorus, song.choruses) <= 2,
        overlap.frame_f([each for each in sections if each.label == "chorus"], song.choruses),
        compute_frame_accuracy(sections, song.sections),
        compute_boundary_f(sections, song.sections),
    )


def check_billboard(directory):
    """Print the Billboard tables, and yield each failed check."""
    songs = read_songs(directory)
    structures = predict_held_out(songs, load_ensemble())
    scores = np.array(list(map(score_structure, structures, songs, strict=True)))
    folds = np.array([song.fold for song in songs])
    print_header("Fold", "Songs", *BILLBOARD_MINIMUMS)
    for fold in np.unique(folds):
        print_row(fold, sum(folds == fold), *scores[folds == fold].mean(axis=0))
    print_row("all", len(songs), *scores.mean(axis=0))
    for (name, minimum), mean in zip(BILLBOARD_MINIMUMS.items(), scores.mean(axis=0), strict=True):
        if mean < minimum:
            yield f"Billboard: {name} is {mean:.3f}, below {minimum}"

    confidences, error = np.array([structure.confidence for structure in structures]), 0.0
    print_header("Confidence", "Songs", "Mean confidence", "Fraction with F of 0.7", "Mean F")
    for low, high in pairwise(CONFIDENCE_EDGES):
        if (mask := (low <= confidences) & (confidences < high)).any():
            f, confidence = scores[mask, 0], confidences[mask].mean()
            print_row(f"{low} to {high}", len(f), confidence, np.mean(f >= 0.7), f.mean())
            error += mask.mean() * abs(confidence - np.mean(f >= 0.7))
    print(f"\nExpected calibration error: {error:.3f}")
    print("Reported as having no chorus:", sum(each.chorus is None for each in structures))
    if error > MAX_CALIBRATION_ERROR:
        yield f"the calibration error is {error:.3f}, above {MAX_CALIBRATION_ERROR}"


def load_samples(path):
    return np.concatenate(list(load_mono_blocks(path, rate=RATE)))


def trim_to_first_chorus(samples, choruses):
    return samples[round(choruses[0, 0] * RATE) :], choruses - choruses[0, 0]


def insert_silences(samples, choruses):
    """Insert a minute before the song, one after its first chorus, and one at its end."""
    minute, (head, tail) = np.zeros(60 * RATE), np.split(samples, [round(choruses[0, 1] * RATE)])
    delays = np.where(np.arange(len(choruses)) == 0, 60, 120)[:, None]
    return np.concatenate([minute, head, minute, tail, minute], dtype="f"), choruses + delays


def summarize_samples(samples, **options):
    return earmark.summarize(earmark.Audio(samples, RATE), **options)


def check_audio(songs):
    """Print the table for `songs`, as (samples, choruses), and yield each failed check."""
    conditions = {
        "As recorded": (songs, "auto"),
        "`--length 20`": (songs, 20),
        "`--length 30`": (songs, 30),
        "Opening on the first chorus": ([trim_to_first_chorus(*song) for song in songs], "auto"),
        "With three minutes of silence": ([insert_silences(*song) for song in songs], "auto"),
    }
    print_header("Songs", *AUDIO_COLUMNS)
    for name, (pairs, length) in conditions.items():
        summaries = [summarize_samples(samples, length=length) for samples, _ in pairs]
        references = [choruses for _, choruses in pairs]
        metrics = earmark.evaluate("summary", choruses=references, summaries=summaries)[
            "own"
        ].metrics
        print_row(name, *(metrics[key] for key in AUDIO_COLUMNS.values()))
        for key, value in metrics.items():
            if value < (minimum := AUDIO_MINIMUMS.get((name, key), 0)):
                yield f"{name}: {key} is {value:.3f}, below {minimum}"


def check_no_chorus(songs, data):
    """Print how often audio without a chorus gets one, and yield each failed check."""
    clips = np.random.default_rng(0).permutation(read_labels(data / "clips/digits/labels.csv")[0])
    loops = [load_samples(path) for path in sorted((data / "attributes/loops/audio").iterdir())]
    excerpts = [
        samples[60 * RATE :][: seconds * RATE] for samples, _ in songs for seconds in (2, 8)
    ]
    inputs = {
        "Speech": ([np.concatenate([load_samples(clip) for clip in clips[:300]])], 0),
        "2 and 8 s of the songs, looped": ([np.resize(x, 90 * RATE) for x in excerpts], 0),
        "Sample loops, repeated": ([np.resize(x, 90 * RATE) for x in loops], 3),
    }
    print_header("Audio without a chorus", "Inputs", "Given a chorus", "Highest confidence")
    for name, (signals, max_count) in inputs.items():
        summaries = [summarize_samples(samples) for samples in signals]
        count = sum(bool(summary.repeats) for summary in summaries)
        print_row(name, len(summaries), count, max(summary.confidence for summary in summaries))
        if count > max_count:
            yield f"{name}: {count} get a chorus, above {max_count}"


def report_instrumentals(directory):
    summaries = [each.summary for each in earmark.summarize_all(directory) if each.summary]
    summaries = [summary for summary in summaries if summary.duration >= 60]
    print_header("Instrumental tracks", "No chorus", "Any warning", "Median confidence")
    print_row(
        len(summaries),
        sum(not summary.repeats for summary in summaries),
        sum(bool(summary.warnings) for summary in summaries),
        np.median([summary.confidence for summary in summaries]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--check", action="store_true", help="exit 1 if a check fails")
    parser.add_argument("--instrumentals", type=Path, help="a directory of instrumental music")
    options = parser.parse_args()

    songs = [
        (load_samples(path), np.array([(chorus.start, chorus.end) for chorus in choruses]))
        for path, choruses in read_choruses(options.data / "songs/karaoke/choruses.csv").items()
    ]
    failures = [
        *check_billboard(options.data / "songs/billboard"),
        *check_audio(songs),
        *check_no_chorus(songs, options.data),
    ]
    if options.instrumentals:
        report_instrumentals(options.instrumentals)
    if options.check and failures:
        sys.exit("; ".join(failures))


if __name__ == "__main__":
    main()
