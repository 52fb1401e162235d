"""The rows of the speed table for indexing and summarizing files."""

import contextlib
import io
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import librosa
import numpy as np
import pychorus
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
from variations import ClipGenerator, write_wav

import earmark
from earmark.audio.preprocessing import load_mono_blocks
from earmark.evaluation.labels import read_choruses, read_labels
from earmark.structure.registry import get_summary_method


def _list_songs(data):
    return list(read_choruses(data / "songs/karaoke/choruses.csv"))


def _write_five_second_wavs(data, directory, gains=(1,)):
    for path in read_labels(data / "clips/esc10/labels.csv")[0]:
        samples = np.concatenate(list(load_mono_blocks(path, rate=44_100)))
        for gain in gains:
            write_wav(directory / f"{gain}/{path.stem}.wav", samples * gain, 44_100)
    return sorted(directory.rglob("*.wav"))


def _extract_librosa_mfcc(paths):
    for path in paths:
        samples, rate = librosa.load(path)
        librosa.feature.mfcc(y=samples, sr=rate, n_mfcc=20)


def _time_fresh_index(library, directory):
    """Seconds to index `directory` from nothing, with the workers already started."""
    library.forget(directory)
    return time_call(library.index, directory)


def measure_indexing(data: Path, work_directory: Path):
    """Against librosa, with the writer and its one worker sharing a core."""
    workloads = [
        ("5 s WAV", _write_five_second_wavs(data, work_directory / "wav"), 2),
        ("5 s Ogg", read_labels(data / "clips/esc10/labels.csv")[0], 1.6),
        ("MP3 songs", [song for song in _list_songs(data) if song.suffix == ".mp3"], 1.6),
    ]
    with limit_cores(1), earmark.Library(work_directory / "library", jobs=1) as library:
        for name, paths, min_speedup in workloads:
            (directory := work_directory / name).mkdir()
            paths = [shutil.copy(path, directory) for path in paths]
            rounds = [
                (time_call(_extract_librosa_mfcc, paths), _time_fresh_index(library, directory))
                for _ in range(4)
            ]
            peer_seconds, own_seconds = np.min(rounds, axis=0) / len(paths)
            yield make_speedup_row(
                f"Index {name}, a file",
                "librosa",
                peer_seconds,
                own_seconds,
                min_speedup=min_speedup,
            )


def measure_core_scaling(data: Path, work_directory: Path):
    """Whole commands, their start included."""
    _write_five_second_wavs(data, work_directory / "wav", gains=np.linspace(0.5, 1, 12).round(2))
    for copy in range(8):
        shutil.copytree(_list_songs(data)[0].parent, work_directory / f"songs/{copy}")

    def run_with_jobs(jobs, name, directory):
        with limit_cores(jobs), tempfile.TemporaryDirectory(dir=work_directory) as library:
            environment = os.environ | {"EARMARK_LIBRARY": library}
            run_command(*EARMARK, name, work_directory / directory, "--jobs", jobs, env=environment)

    for name, directory, files in (
        ("index", "wav", "4,800 clips"),
        ("summarize", "songs", "104 songs"),
    ):
        one_core_seconds, two_core_seconds = time_interleaved(
            *(partial(run_with_jobs, jobs, name, directory) for jobs in (1, 2)), rounds=2
        )
        yield make_speedup_row(
            f"`earmark {name}`, {files}, two cores",
            "one core",
            one_core_seconds,
            two_core_seconds,
            min_speedup=1.8,
        )


def measure_summarizing(data: Path, work_directory: Path):
    """From file to result, on one core."""
    songs, rate = _list_songs(data), get_summary_method().rate

    def run_pychorus():
        with contextlib.redirect_stdout(io.StringIO()):
            for song in songs:
                pychorus.find_and_output_chorus(str(song), None, 20)

    with limit_cores(1):
        seconds = time_interleaved(
            run_pychorus,
            lambda: [list(load_mono_blocks(song, rate=rate)) for song in songs],
            lambda: [earmark.summarize(song) for song in songs],
        )
    peer_seconds, decoding_seconds, own_seconds = np.array(seconds) / len(songs)
    yield make_speedup_row(
        "Summarize, a song", "pychorus", peer_seconds, own_seconds, min_speedup=5
    )
    ratio = own_seconds / decoding_seconds
    yield Row(
        "Summarize, a song", f"{ratio:.2f}x the time of decoding", "1.5x at most", ratio <= 1.5
    )


def measure_size_scaling(data: Path, work_directory: Path):
    """Whole commands at one size and at ten times that, and on very long files."""
    generator = ClipGenerator(data)
    results = {"index": [], "duplicates": [], "summarize": []}
    for size in (1, 10):
        directory, library = (
            work_directory / f"clips{size}",
            ("--library", work_directory / f"library{size}"),
        )
        generator.write_clips(directory, 2000 * size, seed=size)
        mix = _write_mix(data, work_directory / f"mix{size}.wav", minutes=12 * size)
        results["index"].append(measure_time_and_memory(*EARMARK, "index", directory, *library))
        results["duplicates"].append(measure_time_and_memory(*EARMARK, "duplicates", *library))
        results["summarize"].append(measure_time_and_memory(*EARMARK, "summarize", mix))
    for name, ((small_seconds, small_mb), (large_seconds, large_mb)) in results.items():
        sizes = "a mix of 12 and 120 minutes" if name == "summarize" else "2,000 and 20,000 clips"
        times = f"{small_seconds:.1f} s and {large_seconds:.1f} s"
        measured = f"{times}; {small_mb:.0f} MB and {large_mb:.0f} MB"
        is_met = large_seconds <= 11 * small_seconds and large_mb < 1000
        yield Row(f"`earmark {name}`, {sizes}", measured, "in proportion", is_met)
    long = _write_mix(data, work_directory / "long.wav", minutes=180)
    seconds, peak = measure_time_and_memory(
        *EARMARK, "index", long, "--library", work_directory / "long"
    )
    yield Row(
        "`earmark index`, a 3-hour file", f"{seconds:.1f} s, {peak:.0f} MB", "500 MB", peak < 500
    )


def _write_mix(data, path, *, minutes):
    """Concatenate the songs, with each repetition a little faster than the previous one."""
    parts, rate = [], 22_050
    while sum(map(len, parts)) < minutes * 60 * 22_050:
        parts += [
            block for song in _list_songs(data) for block in load_mono_blocks(song, rate=rate)
        ]
        rate -= 900
    write_wav(path, np.concatenate(parts)[: minutes * 60 * 22_050], 22_050)
    return path


def measure_first_run(data: Path, work_directory: Path):
    """The demo, which uses both default methods, without and with compiled kernels."""
    caches = {
        "NUMBA_CACHE_DIR": str(work_directory / "numba"),
        "XDG_CACHE_HOME": str(work_directory / "cache"),
    }
    stderr_outputs = []

    def run_demo(name):
        stderr_outputs.append(
            run_command(*EARMARK, "demo", work_directory / name, env=os.environ | caches).stderr
        )

    seconds = time_call(run_demo, "first") - time_call(run_demo, "second")
    counts = [text.count("Compiling") for text in stderr_outputs]
    measured = f"{seconds:.1f} s of compiling; announced {counts[0]} time, then {counts[1]}"
    yield Row("First `earmark demo`", measured, "15 s, once", seconds < 15 and counts == [1, 0])
