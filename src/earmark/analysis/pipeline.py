"""Decoded audio as a chain of streaming stages, each computed once for all its consumers."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from earmark.array_types import Float32Array
from earmark.audio.source import Source
lazy from earmark.audio.decoder import AudioReader, open_audio
lazy from earmark.audio.preprocessing import downmix_blocks
lazy from earmark.audio.resampling import resample_blocks

#: A function that derives a stream from the pipeline's reader or from an earlier stage.
type Stage[Item] = Callable[[Pipeline], Iterable[Item]]


class Pipeline:
    """The audio of `reader` from `start` to `end` seconds.

    One consumer iterates a stage, and subscribers receive the items of that stage and of the
    stages before it. Nothing is buffered, so memory does not grow with the duration.
    """

    def __init__(self, reader: AudioReader, start: float = 0.0, end: float | None = None) -> None:
        self.reader, self.start, self.end = reader, start, end
        self._iterators: dict[Stage[Any], Iterator[Any]] = {}
        self._subscribers = defaultdict[Stage[Any], list[Callable[[Any], object]]](list)

    def subscribe[Item](self, stage: Stage[Item], callback: Callable[[Item], object]) -> None:
        """Call `callback` with each item of `stage`, which it must not modify."""
        self._subscribers[stage].append(callback)

    def iterate[Item](self, stage: Stage[Item]) -> Iterator[Item]:
        """Return the items of `stage`. A stage has one consumer; others must subscribe."""
        if stage in self._iterators:
            raise RuntimeError(f"stage={stage!r} already has a consumer")
        self._iterators[stage] = self._publish(stage)
        return self._iterators[stage]

    def drain(self, stage: Stage[Any]) -> None:
        """Run `stage` to its end, so that its subscribers have received every item."""
        deque(self._iterators.get(stage) or self.iterate(stage), maxlen=0)

    def iter_blocks_at(self, sample_rate: int) -> Iterator[Float32Array]:
        """Return mono blocks, shape (n,), resampled to `sample_rate` Hz."""
        blocks = self.iterate(iter_mono_blocks)
        return resample_blocks(blocks, self.reader.rate, sample_rate, quality="MQ")

    def _publish[Item](self, stage: Stage[Item]) -> Iterator[Item]:
        for item in stage(self):
            for callback in self._subscribers[stage]:
                callback(item)
            yield item


@contextmanager
def open_pipeline(
    source: Source, start: float = 0.0, end: float | None = None
) -> Iterator[Pipeline]:
    """Open `source` for analysis from `start` to `end` seconds."""
    with open_audio(source) as reader:
        yield Pipeline(reader, start, end)


def iter_native_blocks(pipeline: Pipeline) -> Iterator[Float32Array]:
    """Stage: blocks of shape (channel_count, n) at the file's sample rate."""
    return pipeline.reader.iter_blocks(pipeline.start, pipeline.end)


def iter_mono_blocks(pipeline: Pipeline) -> Iterator[Float32Array]:
    """Stage: mono blocks without DC offset, shape (n,), at the file's sample rate."""
    blocks = pipeline.iterate(iter_native_blocks)
    return downmix_blocks(blocks, pipeline.reader.rate, start=pipeline.start)


def iter_16khz_blocks(pipeline: Pipeline) -> Iterator[Float32Array]:
    """Stage: mono blocks at 16 kHz."""
    return pipeline.iter_blocks_at(16_000)
