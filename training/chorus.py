"""Train the default summary method's ensemble on Billboard, and replace the package's model.

    python training/chorus.py DATA [--members N] [--copies N] [--updates N] [--jobs N]

DATA holds songs/billboard. Each member is trained on four of the five folds, so
`benchmarks/chorus_quality.py` can score the model on songs that its members did not see.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from chorus_dataset import augment_song, predict_held_out, read_songs
from chorus_network import BatchSampler, train_ensemble
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from earmark.evaluation.overlap import f_measure
from earmark.structure.default.confidence import compute_confidence_features
from earmark.structure.default.weights import MODEL_PATH, Ensemble

#: `confidence` is the probability that the chorus reaches this F-measure.
TARGET_F = 0.7


def make_examples(song, seed, *, copy_count):
    rng = np.random.default_rng(seed)
    with threadpool_limits(1):
        return [(song.fold, augment_song(song, rng)) for _ in range(copy_count)]


def calibrate_ensemble(ensemble, songs):
    """Fit the confidence to the held-out results."""
    # This intercept makes the regression's output 1, so that it rejects no chorus.
    structures = predict_held_out(songs, replace(ensemble, calibration=np.array([0, 0, 20.0])))
    pairs = [(s, song) for s, song in zip(structures, songs, strict=True) if s.chorus]
    features = [compute_confidence_features(*s.statistics[:2]) for s, _ in pairs]
    is_correct = [f_measure(s.chorus, song.choruses) >= TARGET_F for s, song in pairs]
    regression = LogisticRegression(alpha=1e-3).fit(np.array(features)[:, :-1], is_correct)
    return replace(ensemble, calibration=np.append(regression.coef_, regression.intercept_))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--members", type=int, default=1, help="networks for each fold")
    parser.add_argument("--copies", type=int, default=10, help="augmented examples of each song")
    parser.add_argument("--updates", type=int, default=900)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--output", type=Path, default=MODEL_PATH)
    options = parser.parse_args()

    songs = read_songs(options.data / "songs/billboard")
    with ProcessPoolExecutor(options.jobs) as pool:
        batches = pool.map(
            partial(make_examples, copy_count=options.copies), songs, range(len(songs))
        )
        sampler = BatchSampler(example for batch in batches for example in batch)
    held_out_folds = sorted({song.fold for song in songs}) * options.members
    weights = train_ensemble(sampler, held_out_folds, update_count=options.updates)
    weights = {name: values.astype(np.float32) for name, values in weights.items()}
    ensemble = Ensemble(weights, np.array(held_out_folds), calibration=np.zeros(3))
    calibrate_ensemble(ensemble, songs).save(options.output)


if __name__ == "__main__":
    main()
