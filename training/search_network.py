"""Train the MLPs of the built-in embedding. No labelled audio is used.

    python training/search_network.py SAMPLES

Each MLP is trained with a contrastive loss on positive sets: the views of one synth patch, of a
pseudoword in several voices, or of a recording at several speeds.

SAMPLES is a directory of unlabelled recordings: the shipped weights used the 165 CC0
samples of Debian's `sonic-pi-samples`. This needs PyTorch and `espeak-ng`, and takes about six
minutes on one core. Change `DefaultSearch.version` when the weights change.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from augmentation import extract_recording_views, simulate_recording, synthesize_word_views
from synth_patches import VIEW_COUNT, synthesize_aspect_views, synthesize_views
from torch import nn

from earmark.audio.preprocessing import load_mono_blocks
from earmark.similarity.default import embedding, event_detection
from earmark.similarity.default.embedding import EVENT_BLOCKS, MAX_Z_SCORE, SEGMENT_BLOCK, Mlp
from earmark.similarity.default.frontend import SAMPLE_RATE, extract_frames
from earmark.similarity.default.pooling import PooledFeatures, pool_features
from earmark.similarity.default.segmentation import MAX_SEGMENTS
from earmark.similarity.score_options import ASPECTS

PATCH_COUNT, WORD_LIST_COUNT, EXCERPT_COUNT = 10_000, 140, 1_400
# An aspect's MLP also trains on sets that share only that aspect, repeated ASPECT_WEIGHT times.
ASPECT_PATCH_COUNT, ASPECT_WEIGHT = 2_000, 3
HIDDEN_SIZE, STEP_COUNT, SETS_PER_BATCH, TEMPERATURE, LEARNING_RATE = 256, 1_500, 96, 0.07, 3e-3


def iter_positive_sets(sample_directory: Path) -> Iterator[list[np.ndarray]]:
    yield from map(synthesize_views, range(PATCH_COUNT))
    for seed in range(WORD_LIST_COUNT):
        yield from synthesize_word_views(seed)
    paths = sorted(
        path for path in sample_directory.rglob("*") if path.suffix in (".flac", ".wav", ".ogg")
    )
    recordings = [np.concatenate(list(load_mono_blocks(path, rate=SAMPLE_RATE))) for path in paths]
    for seed in range(EXCERPT_COUNT):
        yield extract_recording_views(recordings[seed % len(recordings)], seed)


def extract_view_features(positive_sets: Iterable[list[np.ndarray]]) -> list[PooledFeatures]:
    """Return the pooled features of every view, after an independent recording simulation."""
    rng = np.random.default_rng(0)
    views = (
        simulate_recording(view, rng)[: 5 * SAMPLE_RATE]
        for positive_set in positive_sets
        for view in positive_set
    )
    return [
        pool_features(next(event_detection.detect_events(extract_frames([view]), query=True))[1])
        for view in views
    ]


def compute_contrastive_loss(vectors: torch.Tensor) -> torch.Tensor:
    """Return the InfoNCE loss, where each run of `VIEW_COUNT` rows is a positive set."""
    vectors = nn.functional.normalize(vectors)
    positive_set, identity = torch.arange(len(vectors)) // VIEW_COUNT, torch.eye(len(vectors))
    log_probabilities = (vectors @ vectors.T / TEMPERATURE - 1e4 * identity).log_softmax(1)
    positives = (positive_set[:, None] == positive_set).float() - identity
    return -(log_probabilities * positives).sum() / positives.sum()


def train_mlp(rows: np.ndarray, pooling: np.ndarray, width: int) -> Mlp:
    """Train an MLP on `rows`, (views, rows, features), with the loss on `pooling @ embedded`."""
    used = rows[pooling.any(axis=1)]
    mean, deviation = used.mean(axis=0), used.std(axis=0) + 1e-3
    inputs = torch.tensor(((rows - mean) / deviation).clip(-MAX_Z_SCORE, MAX_Z_SCORE))
    torch.manual_seed(0)
    hidden, output = nn.Linear(len(mean), HIDDEN_SIZE), nn.Linear(HIDDEN_SIZE, width)
    network = nn.Sequential(nn.Dropout(0.1), hidden, nn.ReLU(), output)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, STEP_COUNT, pct_start=0.1
    )
    for _ in range(STEP_COUNT):
        set_indices = torch.randperm(len(rows) // VIEW_COUNT)[:SETS_PER_BATCH, None]
        views = (set_indices * VIEW_COUNT + torch.arange(VIEW_COUNT)).flatten()
        embedded = nn.functional.normalize(network(inputs[views]), dim=2)
        optimizer.zero_grad()
        compute_contrastive_loss(
            (torch.from_numpy(pooling)[views] @ embedded).flatten(1)
        ).backward()
        optimizer.step()
        schedule.step()
    layers = (hidden.weight.T, hidden.bias, output.weight.T, output.bias)
    return Mlp(mean, deviation, *(layer.detach().half().numpy() for layer in layers))


def train_event_mlp(views: list[PooledFeatures], name: str, width: int) -> Mlp:
    rows = np.array([view.event_features[name] for view in views])[:, None]
    return train_mlp(rows, np.ones((len(views), 1, 1), np.float32), width)


def train_segment_mlp(views: list[PooledFeatures]) -> Mlp:
    """Pool segments around four relative times, so that positives must agree at each of them."""
    rows = np.zeros((len(views), MAX_SEGMENTS, views[0].segment_features.shape[1]), np.float32)
    pooling = np.zeros((len(views), 4, MAX_SEGMENTS), np.float32)
    for index, (_, segments, _) in enumerate(views):
        energy_fractions = segments[:, -2]
        offsets = (
            np.cumsum(energy_fractions) - energy_fractions / 2 - np.linspace(0.1, 0.9, 4)[:, None]
        )
        weights = np.exp(-((offsets / 0.2) ** 2)) * energy_fractions
        rows[index, : len(segments)] = segments
        pooling[index, :, : len(segments)] = weights / weights.sum(axis=1, keepdims=True)
    return train_mlp(rows, pooling, SEGMENT_BLOCK.width)


def train_networks(sample_directory: Path, output: Path) -> None:
    views = extract_view_features(iter_positive_sets(sample_directory))
    networks = {SEGMENT_BLOCK.name: train_segment_mlp(views)}
    for name, width in EVENT_BLOCKS:
        patch_ids = range(ASPECT_PATCH_COUNT if name in ASPECTS else 0)
        aspect_views = extract_view_features(
            synthesize_aspect_views(name, patch_id) for patch_id in patch_ids
        )
        networks[name] = train_event_mlp(views + aspect_views * ASPECT_WEIGHT, name, width)
    arrays = {
        f"{name}.{key}": np.ascontiguousarray(array)
        for name, network in networks.items()
        for key, array in network._asdict().items()
    }
    np.savez(output, **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sample_directory", type=Path)
    default_output = Path(embedding.__file__).with_name("weights.npz")
    parser.add_argument("--output", type=Path, default=default_output)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    train_networks(arguments.sample_directory, arguments.output)


if __name__ == "__main__":
    main()
