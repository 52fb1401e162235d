import numpy as np
import pytest

from earmark.library.retrieval.projection import fit_landmarks, interpolate_positions


def make_clusters(count, seed):
    """Return unit rows in six clusters, and each row's cluster."""
    centers = np.random.default_rng(0).normal(size=(6, 32))
    labels = np.arange(count) % len(centers)
    rows = centers[labels] + np.random.default_rng(seed).normal(0, 0.4, (count, 32))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True), labels


def compute_centroids(positions, labels):
    return np.array([positions[labels == label].mean(axis=0) for label in range(6)])


@pytest.fixture(scope="module")
def landmarks():
    embeddings, labels = make_clusters(90, seed=1)
    return embeddings, fit_landmarks(embeddings), labels


def test_interpolate_positions_keeps_rows_in_their_cluster(landmarks):
    landmark_embeddings, landmark_positions, landmark_labels = landmarks
    embeddings, labels = make_clusters(3000, seed=2)
    positions = interpolate_positions(embeddings, landmark_embeddings, landmark_positions)
    centroids = compute_centroids(landmark_positions, landmark_labels)
    nearest = np.linalg.norm(positions[:, None] - centroids, axis=2).argmin(axis=1)
    assert (nearest == labels).mean() > 0.98
    alone = interpolate_positions(embeddings[-1:], landmark_embeddings, landmark_positions)
    assert alone[0] == pytest.approx(positions[-1])


def test_fit_landmarks_stays_near_initial_positions(landmarks):
    embeddings, labels = make_clusters(300, seed=3)
    initial = interpolate_positions(embeddings, *landmarks[:2])
    positions = fit_landmarks(embeddings, initial)
    shifts = compute_centroids(positions, labels) - compute_centroids(initial, labels)
    assert np.linalg.norm(shifts, axis=1).max() < 0.35


@pytest.mark.parametrize("count", [1, 2, 4, 5, 7])
def test_fit_landmarks_handles_few_and_equal_rows(count):
    positions = fit_landmarks(np.full((count, 16), 0.25))
    assert positions.shape == (count, 2)
    assert np.abs(positions).max() <= 1
