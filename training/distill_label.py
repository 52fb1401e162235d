"""Label the corpus and augmented views of it with CLAP's audio tower.

    python training/distill_label.py MODEL_DIRECTORY PACKED_DIRECTORY TEXTS.npz LABEL_DIRECTORY

Writes shards of 8-bit spectrograms and embeddings to LABEL_DIRECTORY: `excerpts-*.npz` without
augmentation, then `views-*.npz`. Shards that exist are kept, so a run can be resumed or extended.
Between the two, `--fit-subspace` replaces the subspace that the package ships.
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from distill_views import SAMPLE_RATE, Corpus, render_views
from torch import Tensor
from torch.nn import functional

from earmark.array_types import Float32Array
from earmark.audio.resampling import resample
from earmark.pretrained.clap.encoder import ClapEncoder
from earmark.pretrained.clap.subspace import SUBSPACE_PATH, load_subspace
from earmark.similarity.semantic import frontend
from earmark.similarity.semantic.taxonomy import load_taxonomy

SHARD_SIZE = 500
#: By maximum length in samples (1.25, 2.5 and 5 s, which fill the teacher's strips): the number
#: of views in a shard.
VIEW_COUNTS = {60_000: 128, 120_000: 250, 240_000: 36}
KIND_WEIGHTS = {"effect": 1, "instrument": 0.3, "music": 0.5, "speech": 0.3}
#: Packs with these words in their names: field recordings are scarce, and game effects abundant.
PACK_WEIGHTS = {("antum", "nps", "ss14", "blanket"): 2.5, ("8-bit", "8bit", "retro", "laser"): 0.3}
#: Drums are a small part of the corpus, and a large part of many libraries.
DRUM_PATTERN = re.compile(r"kick|snare|hat|cymbal|crash|ride|\btom|clap|cowbell|stick|rim")


class Examples(NamedTuple):
    """The student's inputs and the teacher's outputs."""

    #: Each of shape (frames, bands), uint8.
    levels: list[Tensor]
    #: (count, 512).
    embeddings: Tensor
    #: Of each excerpt in the corpus directory; empty for a view.
    paths: list[str]


def load_examples(label_directory: Path, kind: str) -> Examples:
    """Read the shards of `kind`, which is "excerpts" or "views"."""
    shards = [np.load(path) for path in sorted(label_directory.glob(f"{kind}-*.npz"))]
    return Examples(
        [*torch.tensor(each["levels"]).split(each["frame_counts"].tolist()) for each in shards],
        torch.cat([torch.tensor(each["embeddings"]).float() for each in shards]),
        [*each["paths"].tolist() for each in shards],
    )


def write_shard(
    path: Path, teacher: ClapEncoder, clips: Iterable[tuple[str, Float32Array]]
) -> None:
    """Label the (name, samples) `clips` without their silent ends, unless `path` exists."""
    if path.exists():
        return
    names, levels, embeddings = [], [], []
    for name, samples in clips:
        power = np.add.reduceat(samples**2, np.arange(0, len(samples), 480))
        audible = 480 * np.flatnonzero(power >= 1e-5 * power.max())
        trimmed = samples[audible[0] : audible[-1] + 480]
        spans = np.array([[0, len(trimmed) / SAMPLE_RATE]])
        resampled = resample(trimmed, SAMPLE_RATE, frontend.SAMPLE_RATE, "MQ")
        names.append(name)
        levels.append(np.rint(255 * frontend.compute_levels(resampled)).astype(np.uint8))
        embeddings.append(teacher.compute_audio_embeddings(trimmed, spans)[0])
    np.savez(
        path,
        paths=names,
        levels=np.concatenate(levels),
        frame_counts=[len(each) for each in levels],
        embeddings=np.float16(embeddings),
    )
    print(path.name, flush=True)


def compute_prior_weights(corpus: Corpus) -> Tensor:
    """Weight excerpts by their kind and duration, and against the size of their pack."""
    packs = [tuple(path.split("/")[:2]) for path in corpus.paths]
    sizes = Counter(packs)
    weights = torch.tensor([KIND_WEIGHTS[pack[0]] * sizes[pack] ** -0.35 for pack in packs])
    for words, factor in PACK_WEIGHTS.items():
        weights[[any(word in pack for word in words) for _, pack in packs]] *= factor
    weights *= (corpus.lengths / SAMPLE_RATE).clamp(0.3, 6) ** 0.4
    return weights / weights.sum()


def compute_drum_weights(corpus: Corpus) -> Tensor:
    """Weight the instruments that `DRUM_PATTERN` names, against the frequency of their name."""
    matches = [x.startswith("instrument") and DRUM_PATTERN.search(x.lower()) for x in corpus.paths]
    counts = Counter(match[0] for match in matches if match)
    weights = torch.tensor([counts[match[0]] ** -0.6 if match else 0.0 for match in matches])
    return functional.normalize(weights, p=1, dim=0)


def compute_rarity_weights(examples: Examples) -> Tensor:
    """Weight examples against the density of their neighbors, and by their duration."""
    vectors = functional.normalize(examples.embeddings - examples.embeddings.mean(0))
    density = torch.cat([((x @ vectors.T - 1) / 0.15).exp().sum(1) for x in vectors.split(1024)])
    frame_counts = torch.tensor([len(each) for each in examples.levels])
    weights = density**-0.5 * frame_counts.clamp(24, 240) ** 0.3
    return weights / weights.sum()


def compute_prompt_weights(examples: Examples, texts_path: Path) -> Tensor:
    """Give each prompt of the categories an equal weight, shared by the examples nearest to it."""
    texts, subspace = np.load(texts_path), load_subspace()
    terms = texts["terms"].tolist()
    indices = [terms.index(x) for each in load_taxonomy().values() for x in each.prompts]
    prompts = subspace.project_text(texts["vectors"][indices])
    cosines = torch.tensor(subspace.project_audio(examples.embeddings.numpy()) @ prompts.T)
    return (cosines / 0.04).softmax(0).mean(1)


def fit_subspace(examples: Examples, texts_path: Path) -> None:
    """Fit 128 components to audio and text alike, so that rare words survive the projection."""
    audio, weights = examples.embeddings, compute_rarity_weights(examples)
    text = torch.tensor(np.load(texts_path)["vectors"]).float()
    covariances = audio.T.cov(correction=0, aweights=weights), text.T.cov()
    _, vectors = torch.linalg.eigh(sum(matrix / matrix.trace() for matrix in covariances))
    components = vectors[:, -128:].flip(1)
    np.savez(
        SUBSPACE_PATH, audio_mean=weights @ audio, text_mean=text.mean(0), components=components
    )
    load_subspace.cache_clear()


def iter_excerpts(corpus: Corpus, indices: Iterable[int]) -> Iterator[tuple[str, Float32Array]]:
    """Yield the middle 2.5 s of each excerpt, or 5 s of every third long one."""
    for number, index in enumerate(indices):
        start, length = int(corpus.starts[index]), int(corpus.lengths[index])
        limit = 240_000 if length >= 200_000 and number % 3 == 0 else 120_000
        start += (length - limit) // 2 if length > 1.5 * limit else 0
        yield corpus.paths[index], corpus.samples[start:][: min(length, limit)].float().numpy()


def iter_views(corpus: Corpus, weights: Tensor) -> Iterator[tuple[str, Float32Array]]:
    """Yield the views of one shard."""
    for sample_count, count in VIEW_COUNTS.items():
        for batch in batched(range(count), 5, strict=False):
            for samples in render_views(corpus, weights, len(batch), sample_count).numpy():
                yield "", samples


def main() -> None:
    parser = argparse.ArgumentParser(description="Label the corpus with CLAP.")
    for name in ("model_directory", "packed_directory", "texts_path", "label_directory"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--excerpt-count", type=int, default=8_500)
    parser.add_argument("--view-count", type=int, default=30_000)
    parser.add_argument("--fit-subspace", action="store_true")
    arguments = parser.parse_args()
    directory = arguments.label_directory
    directory.mkdir(parents=True, exist_ok=True)
    teacher = ClapEncoder(arguments.model_directory, arguments.model_directory.name)
    corpus = Corpus(arguments.packed_directory)

    torch.manual_seed(0)
    prior = compute_prior_weights(corpus)
    indices = torch.multinomial(prior**1.5, len(prior))[: arguments.excerpt_count]
    for number, batch in enumerate(indices.split(SHARD_SIZE)):
        clips = iter_excerpts(corpus, batch.tolist())
        write_shard(directory / f"excerpts-{number:04}.npz", teacher, clips)
    excerpts = load_examples(directory, "excerpts")
    if arguments.fit_subspace:
        fit_subspace(excerpts, arguments.texts_path)

    weights = 0.2 * prior + 0.1 * compute_drum_weights(corpus)
    weights[indices] += 0.4 * compute_rarity_weights(excerpts)
    weights[indices] += 0.4 * compute_prompt_weights(excerpts, arguments.texts_path)
    weights[corpus.is_validation] = 0
    for number in range(arguments.view_count // sum(VIEW_COUNTS.values())):
        torch.manual_seed(1 + number)
        write_shard(directory / f"views-{number:04}.npz", teacher, iter_views(corpus, weights))


if __name__ == "__main__":
    main()
