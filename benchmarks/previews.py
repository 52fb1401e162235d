"""Encode previews of real songs in every format, and measure them with an independent meter.

    python benchmarks/previews.py DATA [--check] [--songs N] [--scaling]

`--scaling` also times whole directories on one and on two cores; run it on an idle machine.
"""

import argparse
import io
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import earmark
from earmark.audio.clip import ClipOptions, write_clip
from earmark.audio.formats import FORMATS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from audio_measurements import (
    decode_audio,
    find_clip_offset,
    measure_integrated_loudness,
    measure_true_peak,
)

LENGTH, LOUDNESS = 10, -14
LIMITS = {"start (ms)": 10, "end (ms)": 10, "loudness (LU)": 0.5, "true peak (dB)": -1}
SEEK_COUNT, SEEK_LIMIT_MS = 20, 10
COPY_COUNT, MIN_SPEEDUP = 10, 1.8


def measure_errors(summary, decoded, format):
    file = io.BytesIO()
    summary.save(file, format=format, loudness=LOUDNESS)
    samples, rate = decode_audio(file.getvalue())
    start = find_clip_offset((samples, rate), decoded, near=summary.start)
    end = start + samples.shape[1] / rate
    times = 1000 * abs(start - summary.start), 1000 * abs(end - summary.end)
    return (
        *times,
        abs(measure_integrated_loudness(samples, rate) - LOUDNESS),
        measure_true_peak(samples),
    )


def measure_seek_error(song, decoded, start):
    """In ms. Equal samples give 0, since music can correlate better with a louder bar."""
    file, (samples, rate) = io.BytesIO(), decoded
    write_clip(song, file, start=start, end=start + 1, options=ClipOptions("wav"))
    clip = decode_audio(file.getvalue())
    if np.allclose(clip[0], samples[:, round(start * rate) :][:, :rate].clip(-1, 1), atol=1e-3):
        return 0.0
    return 1000 * abs(find_clip_offset(clip, decoded, near=start) - start)


def check_accuracy(songs):
    errors, seeks = {format: [] for format in FORMATS}, []
    for song in songs:
        summary, decoded = earmark.summarize(song, length=LENGTH), decode_audio(song)
        for format, values in errors.items():
            values.append(measure_errors(summary, decoded, format))
        starts = np.linspace(11, summary.duration - 2, SEEK_COUNT).round(2)
        seeks += [measure_seek_error(song, decoded, start) for start in starts]
    print(f"The worst of {len(songs)} songs, at {LOUDNESS} LUFS\n")
    print("| format |", " | ".join(LIMITS), "|\n" + "|---" * (len(LIMITS) + 1) + "|")
    worst = {format: np.max(values, axis=0) for format, values in errors.items()}
    for format, values in worst.items():
        print(f"| {format} |", " | ".join(f"{value:.2f}" for value in values), "|")
    print(f"\nThe worst of {len(seeks)} clips extracted by seeking: {max(seeks):.2f} ms")
    is_within_limits = all((values < list(LIMITS.values())).all() for values in worst.values())
    return is_within_limits and max(seeks) < SEEK_LIMIT_MS


def check_scaling(songs):
    def time_batch(directory, output, jobs):
        start_time = time.perf_counter()
        outcomes = earmark.summarize_all(directory, output=output, length=30, jobs=jobs)
        assert {outcome.error for outcome in outcomes} == {None}
        return time.perf_counter() - start_time

    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for copy in range(COPY_COUNT):
            (root / f"songs/{copy}").mkdir(parents=True)
            for song in songs:
                shutil.copyfile(song, root / f"songs/{copy}" / song.name)
        small_seconds = time_batch(root / "songs/0", root / "small_seconds", 1)
        one, two = (time_batch(root / "songs", root / str(jobs), jobs) for jobs in (1, 2))
        rerun = time_batch(root / "songs", root / "2", 2)
    print(
        f"\nTo 30 s MP3 previews on one core: {len(songs)} songs in {small_seconds:.1f} s,", end=" "
    )
    print(f"{COPY_COUNT * len(songs)} in {one:.1f} s")
    print(f"On two cores: {two:.1f} s, {one / two:.2f}x as fast. A second run: {rerun:.2f} s")
    return one / two >= MIN_SPEEDUP


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--songs", type=int)
    parser.add_argument("--scaling", action="store_true")
    options = parser.parse_args()
    songs = sorted((options.data / "songs/karaoke/audio").iterdir())[: options.songs]
    passed = [check_accuracy(songs), not options.scaling or check_scaling(songs)]
    sys.exit(1 if options.check and not all(passed) else 0)
