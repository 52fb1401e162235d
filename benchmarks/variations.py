"""Generate any number of distinct short clips from real audio."""

import wave
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from earmark.audio.preprocessing import load_mono_blocks
from earmark.evaluation.labels import read_labels

RATE = 22_050


class ClipGenerator:
    """Each clip is up to 5 s of a real sound: cut, resampled, filtered and mixed with another."""

    def __init__(self, data: Path, set_names: Sequence[str] = ("*",)):
        tables = sorted([*data.glob(f"clips/{name}/labels.csv") for name in set_names])
        paths = [path for table in tables for path in read_labels(table)[0]]
        self._sounds = [(p, np.concatenate(list(load_mono_blocks(p, rate=RATE)))) for p in paths]

    def iter_clips(self, *, seed: int) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the name of the source and the samples of each clip, without end."""
        rng = np.random.default_rng(seed)
        while True:
            name, clip = self._sample_excerpt(rng)
            background = np.resize(self._sample_excerpt(rng)[1], len(clip))
            clip = clip + background * rng.uniform(0, 0.3)
            yield name, clip / np.abs(clip).max() * 0.9

    def write_clips(self, directory: Path, count: int, *, seed: int) -> list[Path]:
        """Write `count` WAV files, 100 in each subdirectory, named after their sources."""
        paths = []
        for index, (name, clip) in enumerate(islice(self.iter_clips(seed=seed), count)):
            paths.append(directory / f"{index // 100:04}" / f"{name} {index}.wav")
            write_wav(paths[-1], clip, RATE)
        return paths

    def _sample_excerpt(self, rng):
        while True:
            path, sound = self._sounds[rng.integers(len(self._sounds))]
            start = int(rng.uniform(0, 0.3) ** 2 * len(sound))
            speed = 2 ** rng.uniform(-0.5, 0.5)
            positions = np.arange(start, len(sound), speed)[: int(rng.uniform(0.2, 5) * RATE)]
            clip = np.interp(positions, np.arange(len(sound)), sound)
            clip[1:] += rng.uniform(-0.9, 0.9) * clip[:-1]
            if (peak := np.abs(clip).max()) > 1e-3:
                return path.stem, clip / peak


def write_wav(path: Path, samples, rate: int) -> None:
    """Write mono samples as 16-bit WAV."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes())
