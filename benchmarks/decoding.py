"""Time decoding, and cutting a preview, beside peers that do the same job.

    python benchmarks/decoding.py DATA

Times are medians of CPU time. The preview's peer is the `ffmpeg` program, which must be installed.
"""

import io
import os
import statistics
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time

import av
import numpy as np
import soundfile

from earmark.audio.clip import ClipOptions, write_clip
from earmark.audio.decoder import open_audio
from earmark.parallel.allocator import retain_freed_memory


def measure_milliseconds(function: Callable[[], object], repeat_count: int) -> float:
    """Return the median CPU time of `function`, with that of its child processes."""
    times = []
    for _ in range(repeat_count):
        start = process_time() + sum(os.times()[2:4])
        function()
        times.append(process_time() + sum(os.times()[2:4]) - start)
    return 1000 * statistics.median(times)


def decode_with_earmark(path: Path) -> None:
    with open_audio(path) as reader:
        deque(reader.iter_blocks(), maxlen=0)


def decode_with_pyav(path: Path) -> None:
    with av.open(path) as container:
        deque(container.decode(audio=0), maxlen=0)


def cut_with_earmark(song: Path, loudness: float | None) -> None:
    write_clip(song, io.BytesIO(), start=60, end=90, options=ClipOptions("mp3", loudness=loudness))


def cut_with_ffmpeg(song: Path, loudness: float | None) -> None:
    filters = ["-af", f"loudnorm=I={loudness}", "-ar", "44100"] if loudness else []
    command = ["ffmpeg", "-ss", "60", "-t", "30", "-i", song, *filters, "-b:a", "192k"]
    subprocess.run([*command, "-f", "mp3", "-"], capture_output=True, check=True)


def main() -> None:
    retain_freed_memory()
    song = min(Path(sys.argv[1]).glob("songs/karaoke/**/*.mp3"))
    noise = np.random.default_rng(0).normal(0, 0.1, (240_000, 2))
    print("| Decoding, ms | Earmark | soundfile | PyAV, frames only |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as directory:
        inputs = []
        for bit_depth in (16, 24):
            path = Path(directory, f"{bit_depth}.wav")
            soundfile.write(path, noise, 48_000, f"PCM_{bit_depth}")
            inputs.append((f"5 s stereo WAV, {bit_depth} bits", path, 51))
        for label, path, repeat_count in [*inputs, ("MP3 song", song, 3)]:
            decoders = (
                decode_with_earmark,
                partial(soundfile.read, dtype="float32"),
                decode_with_pyav,
            )
            times = (measure_milliseconds(partial(each, path), repeat_count) for each in decoders)
            print(f"| {label} | {' | '.join(f'{time:.2f}' for time in times)} |")
    print("\n| 30 s MP3 preview, ms | Earmark | ffmpeg |\n| --- | --- | --- |")
    for label, loudness in (("plain", None), ("at -14 LUFS", -14)):
        cutters = cut_with_earmark, cut_with_ffmpeg
        times = (measure_milliseconds(partial(each, song, loudness), 3) for each in cutters)
        print(f"| {label} | {' | '.join(f'{time:.0f}' for time in times)} |")


if __name__ == "__main__":
    main()
