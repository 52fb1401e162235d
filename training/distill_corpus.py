"""Pack a directory of audio into the shards that `distill_label.py` reads.

    python training/distill_corpus.py CORPUS_DIRECTORY PACKED_DIRECTORY

Files lie at CORPUS_DIRECTORY/KIND/PACK/NAME, where KIND is a key of `MAX_EXCERPTS` and a pack
holds the files of one source. A shard is one Opus stream of trimmed, peak-normalized excerpts, with
a CSV of their sample ranges: about 15 MB an hour.
Files that earlier shards list are skipped, so that a corpus can grow.
"""

import argparse
import csv
from collections.abc import Iterator
from itertools import batched
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

SAMPLE_RATE = 48_000
BIT_RATE = 32_000
FILES_PER_SHARD = 300
#: By kind: the maximum number of excerpts of a file, and their maximum length in seconds.
MAX_EXCERPTS = {"effect": (4, 10), "instrument": (1, 4), "music": (2, 8), "speech": (4, 10)}
#: Silence between excerpts, longer than the codec's window.
GAP_SAMPLES = 1920
#: The ends of an excerpt are trimmed while their amplitude is below this fraction of the peak.
TRIM_THRESHOLD = 2e-3


def iter_excerpts(path: Path, kind: str) -> Iterator[NDArray[np.float32]]:
    """Yield mono excerpts at `SAMPLE_RATE`, evenly spaced over the file."""
    max_count, max_seconds = MAX_EXCERPTS[kind]
    with soundfile.SoundFile(path) as file:
        length = max_seconds * file.samplerate
        count = min(max_count, max(1, round(file.frames / length)))
        for index in range(count):
            file.seek(index * file.frames // count)
            channels = file.read(length, "float32", always_2d=True)
            samples = channels @ np.ones(file.channels, np.float32)
            peak = np.abs(samples).max(initial=0)
            if 1e-4 < peak < 100:
                audible = np.flatnonzero(np.abs(samples) > peak * TRIM_THRESHOLD)
                trimmed = samples[audible[0] : audible[-1] + 1] * (0.7 / peak)
                if len(trimmed) > file.samplerate // 200:
                    yield soxr.resample(trimmed, file.samplerate, SAMPLE_RATE, "MQ")


def write_shard(corpus_directory: Path, paths: tuple[Path, ...], shard_path: Path) -> None:
    """Write the excerpts of `paths`, relative to `corpus_directory`, and their CSV."""
    pieces, rows, position = [], [], 0
    for path in paths:
        try:
            excerpts = list(iter_excerpts(corpus_directory / path, path.parts[0]))
        except soundfile.LibsndfileError as error:
            print(f"skipped {path}: {error.error_string}")
            continue
        for excerpt in excerpts:
            pieces.append(np.pad(excerpt, (0, GAP_SAMPLES)))
            rows.append((path.as_posix(), position, len(excerpt)))
            position += len(pieces[-1])
    if not rows:
        return
    with av.open(shard_path, "w", "ogg") as container:
        options = {"application": "lowdelay", "compression_level": "2", "b": str(BIT_RATE)}
        stream = container.add_stream("libopus", SAMPLE_RATE, options, layout="mono", format="flt")
        assert isinstance(stream, av.AudioStream)
        for piece in pieces:
            frame = av.AudioFrame.from_ndarray(piece[None], "flt", "mono")
            frame.sample_rate = SAMPLE_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    with shard_path.with_suffix(".csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def pack_corpus(corpus_directory: Path, packed_directory: Path) -> None:
    """Add to `packed_directory` the files of `corpus_directory` that it does not list."""
    packed_directory.mkdir(parents=True, exist_ok=True)
    indexes = list(packed_directory.glob("*.csv"))
    packed = {
        Path(row[0]) for index in indexes for row in csv.reader(index.read_text().splitlines())
    }
    paths = {path.relative_to(corpus_directory) for path in corpus_directory.glob("*/*/*")}
    batches = batched(sorted(paths - packed), FILES_PER_SHARD, strict=False)
    first_number = max((int(index.stem) for index in indexes), default=-1) + 1
    for number, batch in enumerate(batches, first_number):
        write_shard(corpus_directory, batch, packed_directory / f"{number:03}.opus")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Pack a corpus into Opus shards.")
    parser.add_argument("corpus_directory", type=Path)
    parser.add_argument("packed_directory", type=Path)
    pack_corpus(**vars(parser.parse_args()))
