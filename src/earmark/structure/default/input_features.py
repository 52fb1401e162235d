"""Node and edge features for the network. All are invariant to transposition and gain.

The constants only scale each feature to about zero mean and unit variance. After any change here,
retrain with `training/chorus.py`.
"""

from dataclasses import dataclass

import numpy as np

from earmark.array_types import Array, Float32Array, FloatArray
from earmark.structure.default.key_normalization import normalize_key
from earmark.structure.default.recurrence import RecurrenceGraph, build_recurrence_graph
from earmark.structure.default.time_grid import (
    NETWORK_HOP_SECONDS,
    compute_moving_average,
    pool_frames,
    standardize_columns,
)

# Window lengths of the novelty features, in output frames.
_NOVELTY_WINDOWS = (3, 8, 20, 40)


@dataclass(frozen=True, slots=True)
class GraphFeatures:
    """The network's input. Leading axes, if any, are ensemble member and batch."""

    #: (nodes, features)
    nodes: Array
    #: (nodes, edges, features)
    edges: Array
    #: (nodes, edges): the node that each edge points to.
    targets: Array


def compute_graph_features(chroma: FloatArray) -> tuple[GraphFeatures, RecurrenceGraph]:
    """Compute the recurrence graph of `chroma`, shape (4 * nodes, 24), and its features."""
    chroma = normalize_key(np.sqrt(chroma / (chroma.mean() + 1e-9)))
    graph = build_recurrence_graph(chroma)
    columns = [
        _encode_position(len(graph.targets)),
        _compute_texture_features(chroma),
        _compute_novelty_features(chroma),
        _compute_repetition_features(graph),
        _compute_occurrence_features(graph),
    ]
    nodes = np.hstack(columns, dtype=np.float32)
    features = GraphFeatures(nodes, _compute_edge_features(graph), graph.targets // 2)
    return features, graph


def _encode_position(node_count: int) -> FloatArray:
    """Encode each node's relative position in the song, and its proximity to either end."""
    times = (np.arange(node_count) + 0.5) * NETWORK_HOP_SECONDS
    proximities = [np.exp(-time / scale) for time in (times, times[::-1]) for scale in (10, 40)]
    positions = times / (node_count * NETWORK_HOP_SECONDS)
    return np.column_stack([2 * positions - 1, *np.multiply(2, proximities)])


def _compute_texture_features(chroma: FloatArray) -> Float32Array:
    """Compute the mean, energy, maximum and flux of bass and treble, as z-scores in the song."""
    registers = chroma.reshape(-1, 2, 12)
    flux = np.abs(np.diff(registers, axis=0, prepend=registers[:1]))
    statistics = [
        registers.mean(axis=2),
        np.square(registers).mean(axis=2),
        registers.max(axis=2),
        flux.mean(axis=2),
    ]
    return standardize_columns(pool_frames(np.hstack(statistics), 4))


def _compute_novelty_features(chroma: FloatArray) -> Float32Array:
    """Compute the chroma distance across each output frame, and the distance from the mean."""
    frames = pool_frames(chroma, 2)
    frames -= frames.mean(axis=0)
    novelties, deviations = [], []
    for window in _NOVELTY_WINDOWS:
        before = compute_moving_average(frames, -window, 0)
        after = compute_moving_average(frames, 0, window)
        novelties.append(np.sqrt(np.square(after - before).reshape(-1, 2, 12).sum(axis=2)))
        deviations.append(np.linalg.norm(before + after, axis=1)[1::2])
    by_node = standardize_columns(np.hstack(novelties)).reshape(len(frames) // 2, -1)
    return np.hstack([by_node, standardize_columns(np.transpose(deviations))])


def _compute_repetition_features(graph: RecurrenceGraph) -> FloatArray:
    """Sum the earlier and the later repeats that continue through, start at or end at each node."""
    node_count, frame_count = graph.past.shape
    lags = np.arange(frame_count) - 2 * np.arange(node_count)[:, None] - 1
    threshold = np.float32(0.6 * np.median(graph.similarities[:, 0, :, :, 1].mean(axis=(1, 2))))
    past, future = np.maximum(graph.past - threshold, 0), np.maximum(graph.future - threshold, 0)
    continuing = np.minimum(past, future)
    starting, ending = future - continuing, past - continuing
    masks = (lags < -8).astype(np.float32), (lags > 8).astype(np.float32)
    sums = [np.vecdot(values, mask) for values in (continuing, starting, ending) for mask in masks]
    strongest = graph.similarities[:, :3].mean(axis=3)[..., 1].reshape(node_count, -1)
    return np.hstack([standardize_columns(np.sqrt(sums).T), standardize_columns(strongest)])


def _compute_occurrence_features(graph: RecurrenceGraph) -> FloatArray:
    """Compute each node's number of repeats, and the positions of its first and last occurrence."""
    node_count = len(graph.targets)
    strengths = graph.similarities[..., 1].mean(axis=(2, 3)) * graph.valid_mask
    is_repeat = strengths > 0.7 * np.quantile(strengths[:, 0], 0.75)
    own = np.arange(node_count)[:, None] / node_count
    positions = np.where(is_repeat, graph.targets / (2 * node_count), own)
    first, last = np.minimum(positions, own).min(axis=1), np.maximum(positions, own).max(axis=1)
    return np.column_stack([np.sqrt(is_repeat.sum(axis=1)) - 1.5, 4 * first - 1, 4 * last - 3])


def _compute_edge_features(graph: RecurrenceGraph) -> Float32Array:
    """Compute each edge's similarities, lag, target position and rank."""
    node_count, edge_count = graph.targets.shape
    similarities = graph.similarities.reshape(node_count, edge_count, -1)
    # Recordings differ in how exactly they repeat, so the song's strongest edges set the scale.
    baseline = graph.similarities[:, :2].mean(axis=(0, 1, 3), keepdims=True)
    relative = (graph.similarities - baseline).reshape(node_count, edge_count, -1)
    relative = relative / (relative[:, :4].std() + 0.02)
    lags = graph.lags
    columns = [
        np.sign(lags),
        np.log1p(np.abs(lags)) - 3.5,
        2 * np.exp(-np.abs(lags) / 15),
        4 * graph.targets / (2 * node_count) - 2,
        4 * similarities.mean(axis=2) - 2,
        np.broadcast_to(np.linspace(1, -1, edge_count), lags.shape),
    ]
    features = np.concatenate([relative, np.stack(columns, axis=2)], axis=2, dtype=np.float32)
    return np.asarray(features * graph.valid_mask[..., None], np.float32)
