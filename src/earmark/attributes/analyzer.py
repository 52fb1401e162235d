"""The analyzer that computes `Attributes` from a decode that it may share with others."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from earmark.analysis.analyzer import AnalyzerResult
from earmark.array_types import Float32Array
from earmark.attributes.record import SOURCED_FIELDS, Attributes
from earmark.music_theory import format_note, parse_key
lazy from earmark.analysis.pipeline import Pipeline, iter_16khz_blocks, iter_native_blocks
lazy from earmark.attributes.stated_values import (
    StatedValues,
    apply_stated_values,
    get_chunk_values,
)
lazy from earmark.audio.channel_layout import get_layout
lazy from earmark.audio.reader import FileReader
lazy from earmark.audio.tag_reader import Tags, read_tags
lazy from earmark.features.loudness import LoudnessMeter
lazy from earmark.features.musical_attributes import (
    MAX_ANALYZED_SECONDS,
    RATE,
    estimate_musical_attributes,
)


@dataclass(frozen=True)
class AttributeAnalyzer:
    """Its result's `record` is the `Attributes` of the content, which ignore the file's name."""

    name: str = "attributes"
    version: str = "1"
    compatible_versions: tuple[str, ...] = ()

    def attach(self, pipeline: Pipeline) -> Callable[[], AnalyzerResult]:
        reader = pipeline.reader
        meter = LoudnessMeter(
            reader.rate, [channel.name for channel in get_layout(reader).channels]
        )
        blocks: list[Float32Array] = []
        remaining_count = MAX_ANALYZED_SECONDS * RATE

        def keep_block(block: Float32Array) -> None:
            nonlocal remaining_count
            if remaining_count:
                blocks.append(block[:remaining_count])
                remaining_count -= len(blocks[-1])

        def finish() -> AnalyzerResult:
            pipeline.drain(iter_16khz_blocks)
            samples = np.concatenate(blocks)
            blocks.clear()
            attributes = _measure_attributes(pipeline, samples, meter)
            # What a file states is about the whole file, not about a part of it.
            if isinstance(reader, FileReader) and (pipeline.start, pipeline.end) == (0, None):
                attributes = _apply_tags(attributes, read_tags(reader))
            return AnalyzerResult(record=attributes)

        pipeline.subscribe(iter_native_blocks, meter.add_block)
        pipeline.subscribe(iter_16khz_blocks, keep_block)
        return finish


def _measure_attributes(
    pipeline: Pipeline, samples: Float32Array, meter: LoudnessMeter
) -> Attributes:
    reader = pipeline.reader
    duration = reader.position - pipeline.start
    kind, bpm, key, pitch = estimate_musical_attributes(samples, duration)
    stream = reader.stream_info if isinstance(reader, FileReader) else None
    loudness = meter.compute_loudness()
    values = zip(SOURCED_FIELDS, (kind, bpm, key, pitch), strict=True)
    return Attributes(
        duration=duration,
        sample_rate=reader.rate,
        channels=reader.channels,
        bit_depth=stream.bit_depth if stream else None,
        codec=stream.codec if stream else None,
        # Adding 0.0 turns a negative zero into zero.
        peak_db=round(20 * math.log10(meter.peak), 2) + 0.0,
        loudness_lufs=None if loudness is None else round(loudness, 2),
        kind=kind,
        bpm=bpm,
        key=key,
        root_note=None if pitch is None else format_note(round(pitch)),
        root_cents=None if pitch is None else round(100 * (pitch - round(pitch))),
        sources={name: "audio" for name, value in values if value is not None},
    )


def _apply_tags(attributes: Attributes, tags: Tags) -> Attributes:
    tag_values = StatedValues("tag", bpm=tags.bpm, key=parse_key(tags.key or ""))
    loop = tags.loop
    # Apple Loops state a number of beats and no tempo.
    bpm = loop.bpm or round(60 * (loop.beat_count or 0) / attributes.duration, 2) or None
    chunk_values = get_chunk_values(is_one_shot=loop.is_one_shot, bpm=bpm, pitch=loop.root_note)
    return apply_stated_values(apply_stated_values(attributes, tag_values), chunk_values)
