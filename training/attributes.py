"""Fit the tempo, key and tonality models, and cross-validate the tonic on Billboard.

    python training/attributes.py DATA [SOUNDFONT CACHE_DIRECTORY]

With DATA alone, it only cross-validates.

Music is generated (attributes_music.py) and rendered with SOUNDFONT; the shipped weights used
FluidR3_GM (MIT). Examples without a tempo or key are made from DATA's `foley` (Oculus Audio Pack,
CC BY 4.0) and `ui` (Kenney, CC0) clips, from eSpeak and from noise. The key models learn
from the chroma and tonics of McGill Billboard (CC0). This needs PyTorch, `fluidsynth` and
`espeak-ng`, and takes about seven minutes on one core. Increase the attributes analyzer's version
when the weights change.
"""

import argparse
import csv
import pickle
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from attributes_examples import generate_music_example, generate_other_example, synthesize_speech
from attributes_music import RATE, iter_pieces
from scipy.optimize import minimize
from scipy.special import softmax
from torch import nn

from earmark.audio.preprocessing import load_mono_blocks
from earmark.features import musical_attributes as attributes
from earmark.features.chroma import compute_chroma
from earmark.features.key import MIN_CONFIDENCE, compute_key_features, compute_tonality_features
from earmark.features.onset_strength import compute_onset_strength
from earmark.features.perceptron import WEIGHTS_PATH, Perceptron
from earmark.features.tempo import build_candidates, compute_periodicity
from earmark.music_theory import parse_key

PIECE_COUNT, MUSIC_EXAMPLES_PER_PIECE, OTHER_EXAMPLES_PER_PIECE = 500, 24, 10
MAX_CANDIDATE_COUNT, BATCH_SIZE = 56, 128
MASKED_LOGIT = -1e4


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def make_key_target(tonic, is_minor):
    """A mask over (tonic from A, mode), flattened."""
    return np.arange(24) == 2 * ((tonic + 3) % 12) + is_minor


def add_example(datasets, example):
    """Append (features, mask of the correct outputs) to each dataset that `example` can teach."""
    decimated, rate = attributes.decimate_by_two(example.samples), attributes.DECIMATED_RATE
    periodicity = compute_periodicity(compute_onset_strength([decimated], rate=rate), rate=rate)
    bpms, beat_counts, features = build_candidates(periodicity, example.duration)
    if example.beat_count:
        is_correct = beat_counts == example.beat_count
    else:
        is_correct = (np.abs(bpms / (example.bpm or np.inf) - 1) < 0.01) & (beat_counts == 0)
    if 0 < len(bpms) <= MAX_CANDIDATE_COUNT and (is_correct.any() or not example.bpm):
        datasets["tempo"].append((features.astype(np.float16), is_correct))
    if len(spectra := attributes.compute_pitch_spectra(decimated)) < 3:
        return
    is_tonal = np.array([example.key is not None])
    datasets["tonality"].append((compute_tonality_features(spectra)[None], is_tonal))
    if example.key and len(datasets["tonality"]) % 2:
        features = compute_key_features(compute_chroma(spectra), attributes.CHROMA_HOP_SECONDS)
        datasets["key"].append((features.astype(np.float16), make_key_target(*example.key)))


def generate_datasets(data, soundfont, cache_directory):
    rng, datasets = np.random.default_rng(0), defaultdict(list)
    speech = synthesize_speech(rng, 24)
    clips = [
        np.concatenate(list(load_mono_blocks(data / "clips" / name / row["path"], rate=RATE)))
        for name in ("foley", "ui")
        for row in read_rows(data / "clips" / name / "labels.csv")
    ]
    for piece, stems in iter_pieces(PIECE_COUNT, soundfont, cache_directory / "stems"):
        stems = stems.astype(np.float32)
        for _ in range(MUSIC_EXAMPLES_PER_PIECE):
            add_example(datasets, generate_music_example(rng, piece, stems, speech))
        for _ in range(OTHER_EXAMPLES_PER_PIECE):
            add_example(datasets, generate_other_example(rng, clips, speech))
    return dict(datasets)


class Song(NamedTuple):
    """A Billboard song's key examples: the whole song, and phrases from the start of sections."""

    fold: str
    whole: tuple
    phrases: list[tuple]


def load_billboard(directory):
    rng, songs, section_starts = np.random.default_rng(0), [], defaultdict(list)
    folds = {row["path"]: row["fold"] for row in read_rows(directory / "songs.csv")}
    for row in read_rows(directory / "sections.csv"):
        if row["label"] != "silence" and float(row["end"]) - float(row["start"]) >= 12:
            section_starts[row["path"]].append(float(row["start"]))
    for row in read_rows(directory / "tonics.csv"):
        with np.load(directory / row["path"]) as arrays:
            chroma = np.hstack([arrays["bass"], arrays["treble"]]) * arrays["scale"]
            hop_seconds = 3 * float(arrays["hop"])
        chroma = chroma[: len(chroma) // 3 * 3].reshape(-1, 3, 24).mean(axis=1, dtype=np.float32)
        # The mode is not annotated, so the stronger third above the tonic stands for it.
        tonic = parse_key(row["tonic"]).tonic
        minor_third, major_third = np.roll(chroma[:, 12:].mean(axis=0), -tonic - 3)[3:5]
        target = make_key_target(tonic, minor_third > major_third)
        phrases = [
            chroma[round(start / hop_seconds) :][: round(rng.uniform(6, 20) / hop_seconds)]
            for start in section_starts[row["path"]][:5]
        ]
        whole, *phrases = (
            (compute_key_features(part, hop_seconds), target) for part in [chroma, *phrases]
        )
        songs.append(Song(folds[row["path"]], whole, phrases))
    return songs


def train_perceptron(examples, *, hidden_size, epoch_count, dropout):
    """Maximize the probability of each example's correct outputs, in a softmax over its rows.

    A logit of 0 stands for none of the rows, and is the correct output of
    an example that has no other.
    """
    torch.manual_seed(0)
    rows = np.concatenate([features for features, _ in examples[::4]], dtype=np.float32)
    mean, scale = rows.mean(axis=0), np.maximum(rows.std(axis=0), 0.15)

    def pad(arrays):
        return nn.utils.rnn.pad_sequence([torch.from_numpy(a) for a in arrays], batch_first=True)

    inputs = pad((features - mean) / scale for features, _ in examples)
    is_correct = pad(target for _, target in examples)
    is_valid = pad(np.ones_like(target) for _, target in examples)
    is_correct = torch.column_stack([is_correct, ~is_correct.any(dim=1)])
    is_valid = nn.functional.pad(is_valid, (0, 1), value=True)
    hidden, output = nn.Linear(len(mean), hidden_size), nn.Linear(hidden_size, 1)
    model = nn.Sequential(hidden, nn.ReLU(), output)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.1)
    step_count = epoch_count * -(-len(examples) // BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=step_count)
    for _ in range(epoch_count):
        for batch in torch.randperm(len(examples)).split(BATCH_SIZE):
            # One dropout mask for all the rows of an example keeps them comparable.
            mask = nn.functional.dropout(torch.ones(len(batch), 1, len(mean)), dropout)
            logits = nn.functional.pad(model(inputs[batch] * mask).flatten(1), (0, 1))
            log_probabilities = logits.masked_fill(~is_valid[batch], MASKED_LOGIT).log_softmax(1)
            correct = log_probabilities.masked_fill(~is_correct[batch], MASKED_LOGIT)
            optimizer.zero_grad()
            (-correct.logsumexp(1).mean()).backward()
            optimizer.step()
            schedule.step()
    weights, bias, *output_layer = (p.detach().numpy() for p in model.parameters())
    weights = weights / scale
    return Perceptron(weights.T, bias - weights @ mean, output_layer[0].T, output_layer[1])


def fit_key_weights(examples, *, penalty):
    """Multinomial logistic regression over the 24 keys. Returns shape (feature_count, 2)."""
    features = np.concatenate([rows for rows, _ in examples], dtype=np.float32)
    targets = np.array([target for _, target in examples])

    def compute_loss_and_gradient(parameters):
        weights = parameters.reshape(-1, 2).astype(np.float32)
        probabilities = softmax((features @ weights).reshape(-1, 24), axis=1)
        # What the two modes share is penalized less than their difference.
        shrinkage = penalty * (weights - 0.7 * weights.mean(axis=1, keepdims=True))
        loss = -np.log(probabilities[targets]).sum() + (weights * shrinkage).sum() / 2
        return loss, (features.T @ (probabilities - targets).reshape(-1, 2) + shrinkage).ravel()

    initial = np.zeros(2 * features.shape[1])
    result = minimize(compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B", tol=1e-5)
    return result.x.reshape(-1, 2)


def fit_song_key_weights(songs):
    return fit_key_weights([song.whole for song in songs], penalty=4)


def cross_validate_tonic(songs):
    """The accuracy of the tonic over folds that keep an artist together. No key counts as wrong."""
    correct_count = 0
    for fold in {song.fold for song in songs}:
        weights = fit_song_key_weights([song for song in songs if song.fold != fold])
        for features, target in (song.whole for song in songs if song.fold == fold):
            probabilities = softmax(features @ weights).sum(axis=1)
            is_correct = probabilities.argmax() == target.argmax() // 2
            correct_count += is_correct and probabilities.max() >= MIN_CONFIDENCE
    return correct_count / len(songs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    for name in ("soundfont", "cache_directory"):
        parser.add_argument(name, type=Path, nargs="?")
    options = parser.parse_args()
    songs = load_billboard(options.data / "songs/billboard")
    print(f"Billboard tonic, cross-validated: {cross_validate_tonic(songs):.3f}", flush=True)
    if not options.cache_directory:
        return
    if not (cache := options.cache_directory / "datasets.pickle").exists():
        datasets = generate_datasets(options.data, options.soundfont, options.cache_directory)
        cache.write_bytes(pickle.dumps(datasets))
    datasets = pickle.loads(cache.read_bytes())
    models = {
        "tempo": train_perceptron(datasets["tempo"], hidden_size=96, epoch_count=16, dropout=0.2),
        "tonality": train_perceptron(
            datasets["tonality"], hidden_size=24, epoch_count=20, dropout=0.05
        ),
    }
    arrays = {
        f"{name}.{field}": array
        for name, model in models.items()
        for field, array in model._asdict().items()
    }
    phrases = [phrase for song in songs for phrase in song.phrases]
    arrays["song_key"] = fit_song_key_weights(songs)
    arrays["loop_key"] = fit_key_weights(datasets["key"] + phrases, penalty=40)
    np.savez_compressed(WEIGHTS_PATH, **{name: a.astype(np.float16) for name, a in arrays.items()})


if __name__ == "__main__":
    main()
