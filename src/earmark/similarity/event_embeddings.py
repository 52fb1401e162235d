"""Run encoders on the detected events of a stream, and attach their embeddings to a description."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from earmark.array_types import Array, Float32Array, FloatArray
from earmark.similarity.description import INT8_SCALE, Description
lazy from earmark.analysis.pipeline import Pipeline, iter_mono_blocks
lazy from earmark.audio.resampling import resample

#: A longer query is represented by a regular subset of at least half this many events.
MAX_QUERY_EVENTS = 24
# An event takes the embedding of a span only if their intersection over union reaches this.
_MIN_OVERLAP = 0.5


class EventEncoder(Protocol):
    """Maps events to vectors that are compared by their cosine."""

    @property
    def sample_rate(self) -> int:
        """The rate at which `embed_events` takes audio, in Hz."""

    def embed_events(self, samples: Float32Array, spans: FloatArray) -> Float32Array:
        """Embed the events of one chunk of audio.

        Parameters
        ----------
        samples : ndarray, shape (sample_count,)
            Mono audio of up to about 90 s, at any gain.
        spans : ndarray, shape (event_count, 2)
            The start and end of each event in seconds, sorted by start. Events may overlap.

        Returns
        -------
        ndarray, shape (event_count, dimension)
            Values in [-1, 1], usually unit rows.
        """


class EventEmbeddings(NamedTuple):
    """The output of one encoder for one file."""

    #: (event_count, 2): the start and end of each event in seconds, sorted by start.
    spans: FloatArray
    #: (event_count, dimension), int8, scaled by `INT8_SCALE`. A row of zeros is missing.
    vectors: Array


class EventEmbedder:
    """Buffers the samples of `pipeline` until the events of their chunk have been embedded."""

    def __init__(
        self, pipeline: Pipeline, encoders: Mapping[str, EventEncoder], *, query: bool
    ) -> None:
        self._encoders, self._query, self._rate = encoders, query, pipeline.reader.rate
        self._blocks: deque[Float32Array] = deque()
        self._buffer_start = self._sample_count = self._event_count = 0
        self._vectors: dict[str, list[Array]] = {name: [] for name in encoders}
        pipeline.subscribe(iter_mono_blocks, self._add_block)

    @property
    def seconds(self) -> float:
        """The duration of the audio received so far."""
        return self._sample_count / self._rate

    def add_chunk(self, spans: FloatArray, chunk_end: float) -> None:
        """Embed the events `spans` of the next chunk, then discard the samples up to its end."""
        indices = self._event_count + np.arange(len(spans))
        self._event_count += len(spans)
        is_selected = indices % (get_query_stride(self._event_count) if self._query else 1) == 0
        if is_selected.any():
            selected = spans[is_selected].astype(np.float64)
            start = min(int(selected.min() * self._rate), self._sample_count - 1)
            samples = self._read_samples(start, int(selected.max() * self._rate) + 1)
            for name, encoder in self._encoders.items():
                resampled = resample(samples, self._rate, encoder.sample_rate, "MQ")
                if not len(resampled):
                    resampled = samples[:1]
                vectors = encoder.embed_events(resampled, (selected - start / self._rate).clip(0))
                self._vectors[name].append(np.zeros((len(spans), vectors.shape[1]), np.int8))
                self._vectors[name][-1][is_selected] = np.rint(vectors * INT8_SCALE)
        elif len(spans):
            for chunks in self._vectors.values():
                chunks.append(np.zeros((len(spans), chunks[0].shape[1]), np.int8))
        while len(self._blocks) > 1 and (
            self._buffer_start + len(self._blocks[0]) < chunk_end * self._rate - 1
        ):
            self._buffer_start += len(self._blocks.popleft())

    def get_embeddings(self) -> dict[str, Array]:
        """Return each encoder's int8 rows for all events so far."""
        return {name: np.concatenate(chunks) for name, chunks in self._vectors.items()}

    def _add_block(self, block: Float32Array) -> None:
        self._blocks.append(block)
        self._sample_count += len(block)

    def _read_samples(self, start: int, stop: int) -> Float32Array:
        slices, offset = [], self._buffer_start
        for block in self._blocks:
            slices.append(block[max(0, start - offset) : max(0, stop - offset)])
            offset += len(block)
        return np.concatenate(slices)


def get_query_stride(event_count: int) -> int:
    """Return the stride of the events that represent a query. It is a power of two."""
    return 1 << (max(0, event_count - 1) // MAX_QUERY_EVENTS).bit_length()


def attach_embeddings(
    description: Description, name: str, embeddings: EventEmbeddings
) -> Description:
    """Return `description` with `embeddings` under the key `name`, aligned to its events by time.

    The two may come from different versions of the event detection. An event that no span overlaps
    well gets a row of zeros.
    """
    spans, vectors = embeddings
    if not np.array_equal(spans, description.sounds):
        starts, ends = description.sounds.T[..., None]
        # A span that overlaps an event well starts near it, so only its neighbours are tested.
        neighbours = np.searchsorted(spans[:, 0], starts[:, 0])[:, None] + np.arange(-4, 5)
        neighbours = neighbours.clip(0, len(spans) - 1)
        other_starts, other_ends = spans[neighbours, 0], spans[neighbours, 1]
        intersections = np.minimum(ends, other_ends) - np.maximum(starts, other_starts)
        unions = np.maximum(ends, other_ends) - np.minimum(starts, other_starts)
        overlaps = (intersections + 1e-3) / (unions + 1e-3)
        best = neighbours[np.arange(len(overlaps)), overlaps.argmax(axis=1)]
        vectors = vectors[best] * (overlaps.max(axis=1, keepdims=True) >= _MIN_OVERLAP)
    return replace(description, embeddings={**description.embeddings, name: vectors})
