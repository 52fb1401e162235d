"""Score the attributes on labelled audio, or time them against librosa.

    python benchmarks/attributes.py DATA [--check] [--extra EXPECTED_CSV...]
    python benchmarks/attributes.py DATA --speed

Files are analyzed without their names and tags. `--extra` adds sets with a `bpm`, `key` or
`root_note` column, such as those that attributes_midi.py writes. `--check` enforces the targets.
"""

import argparse
import csv
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from variations import write_wav
lazy import librosa

import earmark
from earmark.audio.decoder import open_audio
from earmark.music_theory import parse_key, parse_note

# The allowed range of each (set, measure).
TARGETS = {
    ("notes", "root note"): (0.97, 1),
    ("notes", "same note in the top ten of --focus pitch"): (0.9, 1),
    ("loops", "tempo"): (0.75, 1),
    ("loops", "tempo, double or half"): (0.9, 1),
    ("esc10", "has a tempo"): (0, 0.1),
    ("esc10", "has a key"): (0, 0.05),
    ("digits", "has a tempo"): (0, 0.1),
    ("digits", "has a key"): (0, 0.05),
}


def read_rows(path):
    with path.open(newline="") as file:
        return [row | {"path": path.parent / row["path"]} for row in csv.DictReader(file)]


def load_audio(path):
    with open_audio(path) as reader:
        return earmark.Audio(np.hstack(list(reader.iter_blocks())), reader.rate)


def score_file(row):
    """Whether each measure that `row` has a label for holds. A missing value is wrong."""
    actual = earmark.analyze(load_audio(row["path"]))
    if row.get("bpm"):
        ratio = (actual.bpm or 0) / float(row["bpm"])
        yield "tempo", abs(ratio - 1) <= 0.01
        yield "tempo, double or half", any(abs(ratio * k - 1) <= 0.01 for k in (0.5, 1, 2))
    if row.get("key"):
        expected = parse_key(row["key"])
        yield "key", actual.key == expected.name
        yield (
            "key or a compatible one",
            parse_key(actual.key or "") in expected.list_compatible_keys(),
        )
    if row.get("root_note"):
        yield "root note", parse_note(actual.root_note or "") == parse_note(row["root_note"])
    if row.get("label"):
        yield "has a tempo", actual.bpm is not None
        yield "has a key", actual.key is not None


def score_set(path):
    outcomes = {}
    for row in read_rows(path):
        for measure, outcome in score_file(row):
            outcomes.setdefault(measure, []).append(outcome)
    return outcomes


def score_pitch_focus(path):
    """For each note, the fraction of its top ten, or of as many as exist, that is the same note."""
    rows, precisions = read_rows(path), []
    with tempfile.TemporaryDirectory() as directory:
        (audio_directory := Path(directory, "audio").resolve()).mkdir()
        notes = {}
        for index, row in enumerate(rows):
            copy = row["path"].copy(audio_directory / f"x{index}x{row['path'].suffix}")
            notes[copy] = parse_note(row["root_note"])
        with earmark.Library(Path(directory, "library"), jobs=1) as library:
            library.index(audio_directory)
            for query, note in notes.items():
                if top := min(10, list(notes.values()).count(note) - 1):
                    hits = library.search(query, focus="pitch", top=top + 1)
                    others = [hit.path for hit in hits if hit.path != query][:top]
                    precisions.append(sum(notes[other] == note for other in others) / top)
    return precisions


def analyze_with_librosa(path, chroma_name):
    samples, rate = librosa.load(path)
    librosa.yin(samples, fmin=27.5, fmax=4200, sr=rate)
    librosa.beat.beat_track(y=samples, sr=rate)
    getattr(librosa.feature, chroma_name)(y=samples, sr=rate)


def decode_file(path):
    with open_audio(path) as reader:
        for _ in reader.iter_blocks():
            pass


def time_per_file(function, paths):
    start = time.process_time()
    for path in paths:
        function(path)
    return (time.process_time() - start) / len(paths)


def measure_speed(data):
    """Print CPU time per file. The peer is timed with constant-Q and with STFT chroma."""
    clips = [row["path"] for row in read_rows(data / "clips/esc10/labels.csv")[::20]]
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(1):
        wavs = [Path(directory, f"{index}.wav") for index in range(len(clips))]
        for clip, wav in zip(clips, wavs, strict=True):
            audio = load_audio(clip)
            write_wav(wav, audio.samples.mean(axis=0), audio.rate)
        workloads = {
            "5 s WAV": wavs,
            "5 s Ogg": clips,
            "MP3 song": sorted((data / "songs/karaoke/audio").glob("*.mp3"))[:2],
        }
        functions = {
            "Earmark": earmark.analyze,
            "Decoding alone": decode_file,
            "librosa, constant-Q chroma": partial(analyze_with_librosa, chroma_name="chroma_cqt"),
            "librosa, STFT chroma": partial(analyze_with_librosa, chroma_name="chroma_stft"),
        }
        print(f"| File | {' | '.join(functions)} |\n" + "| --- " * (1 + len(functions)) + "|")
        for name, paths in workloads.items():
            rounds = [[time_per_file(f, paths) for f in functions.values()] for _ in range(2)]
            timings = np.min(rounds, axis=0)
            cells = (
                f"{1000 * seconds:.1f} ms ({seconds / timings[0]:.1f}x)" for seconds in timings
            )
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--extra", nargs="+", type=Path, default=[])
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--speed", action="store_true")
    options = parser.parse_args()
    if options.speed:
        measure_speed(options.data)
        return
    paths = [options.data / f"attributes/{name}/expected.csv" for name in ("notes", "loops")]
    paths += [options.data / f"clips/{name}/labels.csv" for name in ("esc10", "digits")]
    results = {path.parent.name: score_set(path) for path in paths + options.extra}
    results["notes"]["same note in the top ten of --focus pitch"] = score_pitch_focus(paths[0])
    print("| Set | Files | Measure | Fraction |\n| --- | --- | --- | --- |")
    for name, measures in results.items():
        for measure, outcomes in measures.items():
            print(f"| {name} | {len(outcomes)} | {measure} | {np.mean(outcomes):.3f} |")
    failures = [
        f"{name}: {measure}"
        for (name, measure), (low, high) in TARGETS.items()
        if not low <= np.mean(results[name][measure]) <= high
    ]
    if options.check and failures:
        sys.exit(f"targets missed: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
