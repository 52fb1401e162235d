"""Shared by the duplicate and excerpt benchmarks: data sets, FFmpeg conversion and reporting."""

import csv
import subprocess
import sys
from itertools import batched

import numpy as np

from earmark.audio.decoder import open_audio
from earmark.audio.preprocessing import load_mono_blocks
from earmark.similarity.default.frontend import SAMPLE_RATE, extract_frames

CLIP_SETS = ("esc10", "drums", "digits", "ui")


def read_clip_rows(data_directory):
    """The rows of every clip set's label file, with absolute paths and the set's name."""
    rows = []
    for name in CLIP_SETS:
        directory = data_directory / "clips" / name
        with (directory / "labels.csv").open(encoding="utf-8", newline="") as file:
            rows += [r | {"path": directory / r["path"], "set": name} for r in csv.DictReader(file)]
    return rows


def list_songs(data_directory):
    return sorted((data_directory / "songs/karaoke/audio").iterdir())


def load_samples(path, start=0.0, end=None):
    """Samples of shape (channels, n), and their sample rate."""
    with open_audio(path) as reader:
        return np.concatenate(list(reader.iter_blocks(start, end)), axis=1), reader.rate


def load_mono(path):
    return np.concatenate(list(load_mono_blocks(path, rate=SAMPLE_RATE)))


def compute_mel_power(path):
    mel_power = np.concatenate([frames.mel for frames in extract_frames([load_mono(path)])])
    return mel_power / mel_power.max()


def convert_files(jobs):
    """Run each (source, output stem, "suffix and FFmpeg options"), and return the output paths."""
    outputs = []
    for batch in batched(jobs, 40, strict=False):
        inputs = list(dict.fromkeys(source for source, _, _ in batch))
        command = ["ffmpeg", "-v", "error", *(x for path in inputs for x in ("-i", path))]
        for source, stem, encoding in batch:
            suffix, *options = encoding.split()
            outputs.append(stem.with_name(stem.name + suffix))
            command += ["-map", f"{inputs.index(source)}:a", *options, outputs[-1]]
        subprocess.run(command, check=True)
    return outputs


def report_results(results, *, check):
    """Print each (name, value, whether its limit holds or None). With `check`, exit 1 on a miss."""
    has_failure = False
    for name, value, is_met in results:
        is_missed = is_met is not None and not is_met
        text = value if isinstance(value, int | np.integer) else f"{value:.3f}"
        print(f"{name:62}{text:>8}{'  MISSED' * is_missed}", flush=True)
        has_failure |= is_missed
    sys.exit(check and has_failure)
