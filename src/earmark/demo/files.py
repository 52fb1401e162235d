"""Write the demo's audio and its labels to a directory."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.array_types import FloatArray
from earmark.audio.clip import ClipOptions, write_clip
from earmark.audio.source import Audio
from earmark.fileio.output_registry import open_output
from earmark.fileio.paths import make_absolute
from earmark.synthesis.instruments import RATE, SYNTHESIZERS_BY_NAME, synthesize_kick
from earmark.synthesis.song import synthesize_song

VARIATION_COUNT = 5


class DemoFiles(NamedTuple):
    """The paths of the demo's inputs and outputs."""

    sounds: Path
    query: Path
    song: Path
    preview: Path
    library: Path


def write_demo(output_directory: Path, *, force: bool = False) -> DemoFiles:
    """Write the same files on every call. Only `force` overwrites files from another source."""
    output_directory, rng = make_absolute(output_directory), np.random.default_rng(0)
    names = ("sounds", "kick.wav", "song.flac", "preview.mp3", "demo.earmark")
    files = DemoFiles(*(output_directory / name for name in names))
    files.sounds.mkdir(parents=True, exist_ok=True)

    def write_audio(path: Path, samples: FloatArray) -> None:
        pcm = (samples / np.abs(samples).max() * 0.8 * 2**15).astype(np.int16)
        with open_output(path, force=force) as file:
            write_clip(Audio(pcm, RATE), file, options=ClipOptions(path.suffix[1:]))

    def write_lines(path: Path, lines: list[str]) -> None:
        with open_output(path, force=force) as file:
            file.write("".join(f"{line}\n" for line in lines).encode())

    labels = ["path,label,group"]
    for label, synthesize in SYNTHESIZERS_BY_NAME.items():
        for variation in range(1, VARIATION_COUNT + 1):
            name = f"{label}_{variation}.wav"
            write_audio(files.sounds / name, synthesize(rng))
            labels.append(f"{name},{label},{variation}")
    write_lines(files.sounds / "labels.csv", labels)
    write_audio(files.query, synthesize_kick(rng))
    samples, choruses = synthesize_song(rng)
    write_audio(files.song, samples)
    rows = [f"{files.song.name},{chorus.start},{chorus.end}" for chorus in choruses]
    write_lines(output_directory / "choruses.csv", ["path,start,end", *rows])
    return files
