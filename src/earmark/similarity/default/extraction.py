"""Samples to `Description`: extract frames, detect events, then pool and embed each event."""

from collections.abc import Iterator, Mapping

import numpy as np

from earmark.analysis.pipeline import Pipeline
from earmark.array_types import Array, Float32Array
from earmark.similarity.default.embedding import EVENT_BLOCKS, SEGMENT_BLOCK, load_networks
from earmark.similarity.default.event_detection import Event, detect_events_by_chunk
from earmark.similarity.default.frontend import FRAME_RATE, PADDING_FRAMES, iter_frame_features
from earmark.similarity.default.pooling import pool_features
from earmark.similarity.description import Description
from earmark.similarity.event_embeddings import EventEmbedder, EventEmbeddings, EventEncoder


def extract_description(
    pipeline: Pipeline, encoders: Mapping[str, EventEncoder], *, query: bool
) -> Description:
    """Describe each event by the built-in features, and by each of `encoders` under its name.

    Apart from the result, memory use does not grow with the duration.
    """
    embedder, networks = EventEmbedder(pipeline, encoders, query=query), load_networks()
    vectors, features, boundaries = [], [], []
    for events, _ in _iter_embedded_chunks(pipeline, embedder, query):
        pooled = [pool_features(event.frames) for event in events]
        blocks = [
            networks[name].embed(np.array([row.event_features[name] for row in pooled]))
            for name, _ in EVENT_BLOCKS
        ]
        vectors.append(np.concatenate(blocks, axis=1))
        segment_features = np.concatenate([row.segment_features for row in pooled])
        features.append(networks[SEGMENT_BLOCK.name].embed(segment_features))
        boundaries += [
            _convert_to_seconds(event.start + row.boundaries, embedder.seconds)
            for event, row in zip(events, pooled, strict=True)
        ]

    segment_offsets = np.cumsum([0, *(len(times) - 1 for times in boundaries)])
    return Description(
        np.array([(times[0], times[-1]) for times in boundaries]),
        np.concatenate(vectors),
        _convert_to_ranges(segment_offsets.astype(np.int32)),
        np.concatenate([_convert_to_ranges(times) for times in boundaries]),
        np.concatenate(features),
        embeddings=embedder.get_embeddings(),
    )


def extract_event_embeddings(
    pipeline: Pipeline, encoder: EventEncoder, *, query: bool = False
) -> EventEmbeddings:
    """Embed each event with `encoder` alone. The events are those of `extract_description`."""
    embedder = EventEmbedder(pipeline, {"": encoder}, query=query)
    spans = [chunk_spans for _, chunk_spans in _iter_embedded_chunks(pipeline, embedder, query)]
    return EventEmbeddings(np.concatenate(spans), embedder.get_embeddings()[""])


def _iter_embedded_chunks(
    pipeline: Pipeline, embedder: EventEmbedder, query: bool
) -> Iterator[tuple[list[Event], Float32Array]]:
    """Yield the events of each chunk and their spans in seconds, once `embedder` has seen them."""
    frames = pipeline.iterate(iter_frame_features)
    for events, chunk_stop in detect_events_by_chunk(frames, query=query):
        ranges = [(event.start, event.start + len(event.frames.power)) for event in events]
        spans = _convert_to_seconds(np.array(ranges).reshape(-1, 2), embedder.seconds)
        embedder.add_chunk(spans, (chunk_stop - PADDING_FRAMES - 1) / FRAME_RATE)
        if events:
            yield events, spans


def _convert_to_seconds(frame_boundaries: Array, duration: float) -> Float32Array:
    seconds = (frame_boundaries - PADDING_FRAMES - 0.5) / FRAME_RATE
    return np.asarray(seconds.clip(0, duration), np.float32)


def _convert_to_ranges(boundaries: Array) -> Array:
    return np.column_stack([boundaries[:-1], boundaries[1:]])
