"""Cluster the fingerprints that may be of one recording, without comparing all pairs.

A random-projection forest splits the global descriptors into small leaves, and only the pairs
within a leaf are compared. A pair that one tree separates shares a leaf in another.
"""

from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache

import numpy as np

from earmark.array_types import Array, IntArray
from earmark.similarity.fingerprint import global_descriptor
from earmark.similarity.fingerprint.copy_alignment import align_copy
from earmark.similarity.fingerprint.distance import compute_distances, project_descriptors
from earmark.similarity.fingerprint.extractor import Fingerprint

_TREE_COUNT, _LEAF_SIZE = 16, 32
# An item is skipped after this many of its close pairs were rejected, which bounds the work.
_MAX_REJECTIONS = 8
# Clusters merge only if their roots are within this multiple of the limit, which prevents chaining.
_ROOT_DISTANCE_FACTOR = 1.5
_MAX_VARIANT_DISTANCE = 2.0
_PROJECTION_BATCH_SIZE = 4096


def cluster_fingerprints(
    fingerprints: Iterable[tuple[int, Array]],
    load: Callable[[int], Array],
    *,
    include_variants: bool = False,
) -> list[list[int]]:
    """Find the clusters of two or more ids whose fingerprints match, sorted by id.

    `fingerprints` is read once, and about 250 bytes are kept of each. `load` returns the
    fingerprint of an id again, and is called only for close pairs. With `include_variants`, the
    distance limit is wider and the sub-fingerprints are not compared.
    """
    ids, buffer = array("q"), bytearray()
    for item_id, fingerprint in fingerprints:
        ids.append(item_id)
        buffer += fingerprint.ravel()[: global_descriptor.SIZE].data
    if not ids:
        return []
    descriptors = np.frombuffer(buffer, np.uint8).reshape(len(ids), global_descriptor.SIZE)
    batches = np.array_split(descriptors, -(-len(ids) // _PROJECTION_BATCH_SIZE))
    vectors = np.concatenate([project_descriptors(batch) for batch in batches])

    clusters = _UnionFind(
        descriptors, lambda item: Fingerprint.from_bytes(load(ids[item])), include_variants
    )
    rng = np.random.default_rng(0)
    for _ in range(_TREE_COUNT if len(ids) > _LEAF_SIZE else 1):
        for leaf in _iter_leaves(vectors, rng.permutation(len(ids)), rng):
            clusters.merge_matching_pairs(leaf)
    return sorted(sorted(ids[item] for item in cluster) for cluster in clusters.members.values())


def _iter_leaves(vectors: Array, items: IntArray, rng: np.random.Generator) -> Iterator[IntArray]:
    """Split `items` recursively at the median along the line between two random ones."""
    if len(items) <= _LEAF_SIZE:
        yield items
        return
    a, b = vectors[items[rng.integers(len(items), size=2)]].astype(np.int32)
    half = len(items) // 2
    order = np.argpartition(np.einsum("nk,k->n", vectors[items], a - b), half)
    yield from _iter_leaves(vectors, items[order[:half]], rng)
    yield from _iter_leaves(vectors, items[order[half:]], rng)


@cache
def _get_pair_indices(count: int) -> IntArray:
    return np.array(np.triu_indices(count, 1))


class _UnionFind:
    """Disjoint sets of items, which are rows of `descriptors`."""

    def __init__(
        self,
        descriptors: Array,
        load_fingerprint: Callable[[int], Fingerprint],
        include_variants: bool,
    ) -> None:
        self._include_variants = include_variants
        self._max_distance = _MAX_VARIANT_DISTANCE if include_variants else 1.0
        self._data = descriptors.ravel()
        self._load_fingerprint = lru_cache(_LEAF_SIZE)(load_fingerprint)
        self._roots = np.arange(len(descriptors))
        self._rejection_counts = np.zeros(len(descriptors), np.uint8)
        self._rejected_pairs: set[tuple[int, int]] = set()
        #: The sets of two or more items, by root.
        self.members: dict[int, list[int]] = {}

    def merge_matching_pairs(self, items: IntArray) -> None:
        """Merge the sets of every matching pair of `items`, closest pair first."""
        items = np.sort(items[self._rejection_counts[items] < _MAX_REJECTIONS])
        pairs = items[_get_pair_indices(len(items))]
        pairs = pairs[:, self._roots[pairs[0]] != self._roots[pairs[1]]]
        distances = self._compute_distances(pairs[0], pairs[1], self._max_distance)
        close = np.flatnonzero(distances < self._max_distance)
        for a, b in pairs.T[close[np.argsort(distances[close], kind="stable")]].tolist():
            if (
                self._roots[a] == self._roots[b]
                or max(self._rejection_counts[a], self._rejection_counts[b]) >= _MAX_REJECTIONS
                or (a, b) in self._rejected_pairs
            ):
                continue
            if self._is_match(a, b):
                self._merge_sets(int(self._roots[a]), int(self._roots[b]))
            else:
                self._rejected_pairs.add((a, b))
                self._rejection_counts[[a, b]] += 1

    def _compute_distances(self, a_items: IntArray, b_items: IntArray, limit: float) -> Array:
        offsets = (items * global_descriptor.SIZE for items in (a_items, b_items))
        return compute_distances(self._data, *offsets, limit=limit)

    def _is_match(self, a: int, b: int) -> bool:
        limit = _ROOT_DISTANCE_FACTOR * self._max_distance
        [distance] = self._compute_distances(self._roots[[a]], self._roots[[b]], limit)
        if distance >= limit:
            return False
        if self._include_variants:
            return True
        return align_copy(self._load_fingerprint(a), self._load_fingerprint(b)) is not None

    def _merge_sets(self, *roots: int) -> None:
        sets = (self.members.pop(root, [root]) for root in roots)
        larger, smaller = sorted(sets, key=len, reverse=True)
        larger += smaller
        self._roots[smaller] = larger[0]
        self.members[larger[0]] = larger


def merge_clusters(clusters: Iterable[list[int]]) -> list[list[int]]:
    """Return the unions of the clusters that share an id, sorted."""
    sets_by_id: dict[int, set[int]] = {}
    for cluster in clusters:
        largest, *others = sorted((sets_by_id.get(i, {i}) for i in cluster), key=len, reverse=True)
        new_ids = {*other for other in others if other is not largest}
        largest |= new_ids
        sets_by_id |= dict.fromkeys([*cluster, *new_ids], largest)
    return sorted(sorted(ids) for key, ids in sets_by_id.items() if key == next(iter(ids)))
