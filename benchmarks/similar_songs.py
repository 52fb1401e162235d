"""Score whole-song similarity by same-album retrieval, beside one Gaussian of MFCCs for each song.

    python benchmarks/similar_songs.py ALBUMS [--model clap] [--per-album N] [--seconds S]

ALBUMS has a directory for each album or artist. Each song queries all the others, and those of
its own directory are relevant. The tables are Markdown.
"""

import argparse
from pathlib import Path

import numpy as np

import earmark
from earmark.audio.preprocessing import load_mono_blocks
from earmark.features.mfcc import compute_mfcc
from earmark.features.spectrum import iter_frames
from earmark.fileio.directory_walk import is_audio_name
from earmark.pretrained.model_spec import resolve_model
from earmark.similarity.api import extract_description
from earmark.similarity.default.songs import (
    CLAP_SONG_SCORING,
    SONG_SCORING,
    embed_song,
    score_songs,
)
from earmark.similarity.registry import get_search_method

RATE = 22_050


def list_songs(directory, per_album):
    albums = sorted(path for path in directory.iterdir() if path.is_dir())
    return [
        (album.name, path)
        for album in albums
        for path in sorted(each for each in album.rglob("*") if is_audio_name(each.name))[
            :per_album
        ]
    ]


def score_gaussians(paths, seconds):
    """Compute the negative symmetric KL divergence of full-covariance Gaussians of 20 MFCCs."""
    means, covariances = [], []
    for path in paths:
        batches = iter_frames(
            load_mono_blocks(path, rate=RATE, end=seconds), frame_length=1024, hop_length=1024
        )
        frames = np.vstack(
            [compute_mfcc(b, rate=RATE, band_count=40, coefficient_count=20) for b in batches]
        )
        means.append(frames.mean(axis=0))
        covariances.append(np.cov(frames.T))
    precisions, differences = np.linalg.inv(covariances), np.array(means)[:, None] - means
    divergences = np.einsum("aij,bji->ab", precisions, covariances)
    divergences += np.einsum("abi,aij,abj->ab", differences, precisions, differences)
    return -(divergences + divergences.T)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("albums", type=Path)
    parser.add_argument("--model", help="also score with this CLAP model")
    parser.add_argument("--per-album", type=int, default=10)
    parser.add_argument("--seconds", type=float, help="use only this much of each song")
    options = parser.parse_args()

    labels, paths = zip(*list_songs(options.albums, options.per_album), strict=True)
    method = get_search_method("default", resolve_model(options.model))
    songs = [embed_song(extract_description(path, method, end=options.seconds)) for path in paths]
    scorings = {"Earmark": SONG_SCORING}
    if options.model:
        scorings["Earmark with CLAP"] = CLAP_SONG_SCORING
    scores = {"One Gaussian of MFCCs": score_gaussians(paths, options.seconds)}
    for name, scoring in scorings.items():
        scores[name] = np.array([score_songs(song, songs, scoring) for song in songs])
    print(f"{len(paths)} songs\n\n| Method | P@1 | mAP |\n|---|---|---|")
    for name, result in earmark.evaluate("search", labels=labels, scores=scores).items():
        print(f"| {name} | {result.metrics['p_at_1']:.2f} | {result.metrics['map']:.2f} |")

    is_same = np.equal.outer(labels, labels)
    print("\n| Method | At least | Same-album pairs | Other pairs |\n|---|---|---|---|")
    for name, scoring in scorings.items():
        same, other = (
            scores[name][is_same & ~np.eye(len(paths), dtype=bool)],
            scores[name][~is_same],
        )
        thresholds = {
            "very close": scoring.very_close_threshold,
            "related": scoring.related_threshold,
        }
        for verdict, threshold in thresholds.items():
            fractions = np.mean(same >= threshold), np.mean(other >= threshold)
            print(f"| {name} | {verdict} | {fractions[0]:.0%} | {fractions[1]:.1%} |")


if __name__ == "__main__":
    main()
