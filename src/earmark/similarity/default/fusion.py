"""The cosine of two events, fused from the built-in vector and every other embedding."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from earmark.array_types import Array, Float32Array, IntArray
from earmark.jit.decorator import kernel
from earmark.pretrained.vectors import normalize_rows
from earmark.similarity.default import high_band
from earmark.similarity.default.embedding import EVENT_BLOCKS
from earmark.similarity.default.high_band import HighBands, adjust_cosines
from earmark.similarity.default.speech import compute_speech_probability
from earmark.similarity.description import Description, DescriptionBatch

#: The aspect in focus gets this fraction of the weight, beside its usual part of the rest.
FOCUS_WEIGHT = 0.8
# Over this range of probabilities an event goes from not counting as speech to counting fully.
_SPEECH_RANGE = (0.1, 0.6)
# A missing embedding's cosine is estimated as this multiple of the other evidence. It is below 1
# by regression to the mean: otherwise the files that lack an embedding would outrank the rest.
_IMPUTATION_SLOPE = 0.85


class EmbeddingWeight(NamedTuple):
    """The weight of one of `Description.embeddings`, against all the evidence before it."""

    name: str
    #: In [0, 1].
    weight: float
    #: The weight if both events are speech.
    speech_weight: float = 0.0


#: Words differ in how the spectrum moves, whereas the other aspects mostly identify the speaker.
MOVEMENT_WEIGHT = EmbeddingWeight("movement", 0.0, 0.5)
#: The columns of that aspect in a built-in vector.
MOVEMENT_COLUMNS = slice(-EVENT_BLOCKS[-1].width, None)


class EventVectors(NamedTuple):
    """The vectors of some events, converted for `compute_cosines`."""

    #: (event_count, 128): unit rows, whose products are the weighted mean cosine of the aspects.
    builtin: Float32Array
    #: (event_count,): from 0 to 1.
    speech: Float32Array
    #: Unit rows by name. A row of zeros is missing.
    embeddings: dict[str, Float32Array]
    high_bands: HighBands

    @classmethod
    def from_description(
        cls, source: Description | DescriptionBatch, focus: str | None
    ) -> EventVectors:
        embeddings = {**source.embeddings, "movement": source.vectors[:, MOVEMENT_COLUMNS]}
        descriptors = embeddings.pop("high_band", None)
        if descriptors is None or descriptors.shape[1] != high_band.WIDTH:
            descriptors = np.zeros((len(source.vectors), high_band.WIDTH), np.int8)
        speech = np.interp(compute_speech_probability(source.vectors), _SPEECH_RANGE, (0, 1))
        return cls(
            normalize_rows(source.vectors * get_column_scales(focus)),
            speech.astype(np.float32),
            {name: normalize_rows(rows) for name, rows in embeddings.items()},
            HighBands.from_descriptors(descriptors),
        )

    def select_events(self, indices: IntArray) -> EventVectors:
        return EventVectors(
            self.builtin[indices],
            self.speech[indices],
            {name: rows[indices] for name, rows in self.embeddings.items()},
            HighBands._make(array[indices] for array in self.high_bands),
        )


def compute_cosines(
    a: EventVectors,
    b: EventVectors,
    weights: Sequence[EmbeddingWeight],
    focus: str | None,
    *,
    reproducible: bool = True,
) -> Float32Array:
    """Return the fused cosine of each event of `a` with each of `b`, shape (len(a), len(b)).

    If `reproducible`, the rounding of a pair's cosine does not depend on the other events.
    Otherwise a faster matrix product is used.
    """

    def multiply_rows(x: Float32Array, y: Float32Array) -> Float32Array:
        products: Float32Array = np.vecdot(x[:, None], y) if reproducible else x @ y.T
        return products

    cosines = multiply_rows(a.builtin, b.builtin)
    scale = 1 - FOCUS_WEIGHT if focus else 1.0
    for name, weight, speech_weight in (MOVEMENT_WEIGHT, *weights):
        if not (weight or (a.speech.any() and b.speech.any())):
            continue
        x, y = a.embeddings.get(name), b.embeddings.get(name)
        if x is None or y is None or x.shape[1] != y.shape[1]:
            x, y = (np.zeros((len(side.speech), 1), np.float32) for side in (a, b))
        _blend_cosines(
            cosines,
            multiply_rows(x, y),
            *(x.any(axis=1), y.any(axis=1), a.speech, b.speech),
            *(scale * weight, scale * speech_weight),
        )
    # The high bands are part of the timbre.
    adjust_cosines(cosines, a.high_bands, b.high_bands, 1.0 if focus == "timbre" else scale)
    return cosines


@cache
def get_column_scales(focus: str | None) -> Float32Array:
    """Return the factor of each built-in column that gives its block's cosine its weight."""
    names, widths = [b.name for b in EVENT_BLOCKS], [b.width for b in EVENT_BLOCKS]
    weights = np.full(len(names), 1 / len(names))
    if focus:
        weights += FOCUS_WEIGHT * ((np.array(names) == focus) - weights)
    return np.repeat(np.sqrt(weights), widths).astype(np.float32)


@kernel
def _blend_cosines(
    cosines: Float32Array,
    embedding_cosines: Float32Array,
    is_present_a: Array,
    is_present_b: Array,
    speech_a: Float32Array,
    speech_b: Float32Array,
    weight: float,
    speech_weight: float,
) -> None:
    for i in range(cosines.shape[0]):
        for j in range(cosines.shape[1]):
            is_present = is_present_a[i] and is_present_b[j]
            target = embedding_cosines[i, j] if is_present else _IMPUTATION_SLOPE * cosines[i, j]
            pair_weight = weight + (speech_weight - weight) * speech_a[i] * speech_b[j]
            cosines[i, j] += pair_weight * (target - cosines[i, j])
