"""The features that a search method stores for one file, and their batch form for scoring."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
lazy from statistics import mode

import numpy as np

from earmark.array_types import Array, FloatArray, IntArray

#: Embeddings are multiplied by this and rounded to int8.
INT8_SCALE = 127

_REQUIRED_ARRAYS = ("sounds", "vectors", "members", "segments", "features")
_EMBEDDING_PREFIX = "embeddings."


@dataclass(frozen=True, slots=True, eq=False)
class Description:
    """The features of one file: one or more events, each a sequence of segments.

    Every array has two dimensions, and a width and dtype that the search method fixes. Times are
    seconds from the first analyzed sample.

    Attributes
    ----------
    sounds : ndarray, shape (event_count, 2)
        The start and end of each event. A short clip has one; a long file has many.
    vectors : ndarray, shape (event_count, d)
        The embedding of each event.
    members : ndarray, shape (event_count, 2)
        The half-open range of segment indices of each event.
    segments : ndarray, shape (segment_count, 2)
        The start and end of each segment.
    features : ndarray, shape (segment_count, k)
        The features of each segment.
    fingerprint : ndarray of uint8
        Identifies this recording. It is empty if the method does not use one.
    embeddings : mapping of str to ndarray of int8, shape (event_count, width)
        Further vectors of each event, by the name of their encoder. A row of zeros is missing.
    """

    sounds: FloatArray
    vectors: Array
    members: IntArray
    segments: FloatArray
    features: Array
    fingerprint: Array = field(default_factory=lambda: np.empty((0, 0), np.uint8))
    embeddings: Mapping[str, Array] = field(default_factory=dict)

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays by their stored names, without the separately stored fingerprint."""
        arrays = {name: getattr(self, name) for name in _REQUIRED_ARRAYS}
        return arrays | {_EMBEDDING_PREFIX + name: rows for name, rows in self.embeddings.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Description:
        """Invert `to_arrays`. An array "fingerprint" is read too, and unknown names are ignored."""
        fields = {
            name: arrays[name] for name in (*_REQUIRED_ARRAYS, "fingerprint") if name in arrays
        }
        embeddings = {
            name.removeprefix(_EMBEDDING_PREFIX): rows
            for name, rows in arrays.items()
            if name.startswith(_EMBEDDING_PREFIX)
        }
        return cls(**fields, embeddings=embeddings)


@dataclass(frozen=True, eq=False)
class DescriptionBatch:
    """Many descriptions, called items, concatenated so that one kernel call scores them all.

    The arrays are those of `Description`, and `members` indexes the batch's segments.
    """

    items: Sequence[Description]
    #: (event_count,): the item of each event, ascending.
    item_indices: IntArray
    sounds: FloatArray
    vectors: Array
    members: IntArray
    segments: FloatArray
    features: Array
    #: Whether the items are the candidates of one query, rather than the whole collection.
    is_prefiltered: bool = False
    #: Values that a method derives from this batch and reuses for later queries.
    cache: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def from_descriptions(
        cls, items: Sequence[Description], *, is_prefiltered: bool = False
    ) -> DescriptionBatch:
        """Concatenate one or more descriptions from the same method."""
        item_indices = np.repeat(np.arange(len(items)), [len(item.sounds) for item in items])
        segment_offsets = np.cumsum([0] + [len(item.segments) for item in items])
        return cls(
            items,
            item_indices,
            np.concatenate([item.sounds for item in items]),
            np.concatenate([item.vectors for item in items]),
            np.concatenate([item.members for item in items]) + segment_offsets[item_indices, None],
            np.concatenate([item.segments for item in items]),
            np.concatenate([item.features for item in items]),
            is_prefiltered,
        )

    @cached_property
    def embeddings(self) -> dict[str, Array]:
        """The embeddings that any item has, with rows of zeros for the items that lack them.

        Rows of another width than the most common one come from another version, and count as
        missing.
        """
        embeddings = {}
        for name in dict.fromkeys(*item.embeddings for item in self.items):
            arrays = [item.embeddings.get(name) for item in self.items]
            width = mode([rows.shape[1] for rows in arrays if rows is not None])
            embeddings[name] = np.concatenate(
                [
                    np.zeros((len(item.sounds), width), np.int8)
                    if rows is None or rows.shape[1] != width
                    else rows
                    for item, rows in zip(self.items, arrays, strict=True)
                ]
            )
        return embeddings
