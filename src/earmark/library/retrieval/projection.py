"""Project embeddings to two dimensions: t-SNE on landmarks, and interpolation for other rows.

Embeddings are unit rows, shape (count, dimension_count). Positions have shape (count, 2), and
landmarks lie in [-1, 1]. A row's position depends only on the landmarks, so adding rows moves none.
"""

import numpy as np
lazy from sklearn.manifold import TSNE  # type: ignore[import-untyped]

from earmark.array_types import FloatArray, IntArray

MAX_LANDMARK_COUNT = 2500
_PERPLEXITY = 30.0
_NEIGHBOR_COUNT = 8
# A neighbor's weight falls by e for this much less cosine than the nearest landmark has.
_TEMPERATURE = 0.04
_BATCH_SIZE = 2000
# The approximate radius of a converged t-SNE layout, for each square root of its row count.
_TSNE_RADIUS_PER_ROOT_COUNT = 1.0


def select_landmarks(count: int) -> IntArray:
    """Return the sorted indices of a seeded sample of `count` rows."""
    return np.sort(np.random.default_rng(0).permutation(count)[:MAX_LANDMARK_COUNT])


def fit_landmarks(embeddings: FloatArray, initial: FloatArray | None = None) -> FloatArray:
    """Return the t-SNE positions of `embeddings`, which stay near the `initial` ones if given."""
    count, rng = len(embeddings), np.random.default_rng(0)
    if count < 5:
        angles = 2 * np.pi * np.arange(count) / count
        return np.column_stack([np.cos(angles) / 2, np.sin(angles) / 2])
    scale = _TSNE_RADIUS_PER_ROOT_COUNT * np.sqrt(count)
    tsne = TSNE(
        perplexity=min(_PERPLEXITY, (count - 1) / 3),
        max_iter=500,
        init="pca" if initial is None else scale * initial + rng.normal(0, 0.01, (count, 2)),
        early_exaggeration=12.0 if initial is None else 2.0,
        random_state=0,
    )
    # The noise keeps the PCA initialization finite when all rows are equal.
    positions: FloatArray = tsne.fit_transform(embeddings + rng.normal(0, 1e-4, embeddings.shape))
    positions -= positions.mean(axis=0)
    if initial is not None:
        # Orthogonal Procrustes: t-SNE does not fix the rotation or the reflection.
        left, _, right = np.linalg.svd(positions.T @ (initial - initial.mean(axis=0)))
        positions = positions @ left @ right
    positions -= (positions.min(axis=0) + positions.max(axis=0)) / 2
    return positions / float(np.abs(positions).max())


def interpolate_positions(
    embeddings: FloatArray, landmark_embeddings: FloatArray, landmark_positions: FloatArray
) -> FloatArray:
    """Place each row among its nearest landmarks."""
    neighbor_count = min(_NEIGHBOR_COUNT, len(landmark_positions))
    spacing = 1 / np.sqrt(max(len(landmark_positions), 100))
    jitter_axes = np.random.default_rng(0).normal(size=(embeddings.shape[1], 2))
    positions = np.empty((len(embeddings), 2))
    for offset in range(0, len(embeddings), _BATCH_SIZE):
        batch = embeddings[offset : offset + _BATCH_SIZE]
        similarities = batch @ landmark_embeddings.T
        neighbors = np.argpartition(similarities, -neighbor_count)[:, -neighbor_count:]
        cosines = np.take_along_axis(similarities, neighbors, axis=1)
        nearest = neighbors[np.arange(len(batch)), cosines.argmax(axis=1)]
        # Landmarks far from the nearest one are ignored, or rows would land between clusters.
        offsets = landmark_positions[neighbors] - landmark_positions[nearest, None]
        weights = np.exp(
            (cosines - cosines.max(axis=1, keepdims=True)) / _TEMPERATURE
            - (offsets**2).sum(axis=2) / (6 * spacing) ** 2
        )
        shifts = (weights[..., None] * offsets).sum(axis=1) / weights.sum(axis=1, keepdims=True)
        # A random projection of the residual separates the rows that share a nearest landmark.
        jitter = spacing * (batch - landmark_embeddings[nearest]) @ jitter_axes
        positions[offset : offset + _BATCH_SIZE] = landmark_positions[nearest] + shifts + jitter
    return positions
