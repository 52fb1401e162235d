"""Give every content a position on the map, and keep the positions stable as the library grows."""

import numpy as np

from earmark.array_types import FloatArray, IntArray
from earmark.library.retrieval.projection import (
    fit_landmarks,
    interpolate_positions,
    select_landmarks,
)
from earmark.library.storage.database import Database
from earmark.library.storage.map_points import (
    MapPoints,
    get_fitted_count,
    load_map_points,
    store_map_points,
)
from earmark.library.storage.results import ResultStore
from earmark.library.storage.vectors import iter_vector_blocks

#: The landmarks are chosen again once the library has grown by this factor.
REFIT_GROWTH_FACTOR = 2


def update_map_points(database: Database, store: ResultStore) -> None:
    """Position the contents that have index vectors in `store` and no position yet.

    Stored positions do not move, until the landmarks no longer represent the library. Then t-SNE
    continues from the current layout.
    """
    content_ids, embeddings = _load_embeddings(database, store)
    stored = load_map_points(database)
    is_new = ~np.isin(content_ids, stored.content_ids)
    if not is_new.any():
        return
    positions = np.zeros((len(content_ids), 2))
    positions[~is_new] = stored.positions[np.isin(stored.content_ids, content_ids)]
    is_landmark = np.isin(content_ids, stored.content_ids[stored.is_landmark])

    def project_rows(rows: IntArray) -> None:
        landmarks = embeddings[is_landmark], positions[is_landmark]
        positions[rows] = interpolate_positions(embeddings[rows], *landmarks)

    # Forgetting a directory can delete most landmarks.
    has_layout = 2 * is_landmark.sum() > len(select_landmarks(get_fitted_count(database)))
    needs_fit = not has_layout or len(content_ids) > REFIT_GROWTH_FACTOR * get_fitted_count(
        database
    )
    if needs_fit:
        rows = select_landmarks(len(content_ids))
        if has_layout:
            project_rows(rows[is_new[rows]])
        positions[rows] = fit_landmarks(embeddings[rows], positions[rows] if has_layout else None)
        is_landmark = np.isin(np.arange(len(content_ids)), rows)
        is_new[:] = True
    project_rows(np.flatnonzero(is_new & ~is_landmark))
    points = MapPoints(content_ids[is_new], positions[is_new], is_landmark[is_new])
    store_map_points(database, points, replace_all=needs_fit)


def _load_embeddings(database: Database, store: ResultStore) -> tuple[IntArray, FloatArray]:
    """Return the sorted content ids, and for each the normalized sum of its events' vectors."""
    blocks = []
    with database.read_transaction():
        for block in iter_vector_blocks(database, store.analyzer_ids, "default"):
            blocks.append(_sum_by_id(block.content_ids, block.vectors))
    if not blocks:
        return np.zeros(0, np.int64), np.zeros((0, 0), np.float32)
    content_ids, sums = _sum_by_id(*map(np.concatenate, zip(*blocks, strict=True)))
    sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1)
    return content_ids, sums


def _sum_by_id(ids: IntArray, rows: IntArray | FloatArray) -> tuple[IntArray, FloatArray]:
    order = np.argsort(ids, kind="stable")
    unique_ids, offsets = np.unique(ids[order], return_index=True)
    return unique_ids, np.add.reduceat(rows[order], offsets, dtype=np.float32)
