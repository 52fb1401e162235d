"""Build the shipped vocabulary and category classifiers.

    python training/distill_tables.py TEXTS.npz CORPUS.npz

TEXTS.npz is from `distill_text.py`, CORPUS.npz from `distill_train.py`. A classifier starts from
the text embeddings of the categories' prompts, and is adjusted to labels that a rule derives from
the corpus's file names. Its confidence is calibrated on the held-out packs.
"""

import argparse
import re
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from earmark.pretrained.clap.subspace import load_subspace
from earmark.similarity.semantic.classifier import CLASSIFIER_PATH
from earmark.similarity.semantic.taxonomy import load_taxonomy
from earmark.similarity.semantic.vocabulary import VOCABULARY_PATH, stem_word

#: Words of file names that identify a category, besides its name and its prompts.
KEYWORDS = {
    "hi-hat": "hihat hat hh", "cymbal": "ride crash", "rimshot": "rim sidestick",
    "hand drum": "conga bongo darbuka cajon", "bass": "contrabass", "strings": "viola",
    "speech": "voiceover voice talk", "singing": "vocal", "shout": "yell", "grunt": "pain hurt",
    "creature": "monster zombie beast troll goblin dragon alien", "eating": "eat chew",
    "drinking": "drink gulp", "dog": "bark", "cat": "meow", "sheep": "goat", "songbird": "bird",
    "insect": "bee fly", "lion": "tiger leopard", "footsteps": "step walk", "paper": "page card",
    "switch": "click button", "squelch": "slime mud squish splat", "metal impact": "metal clang",
    "wood impact": "wood", "glass clink": "glass", "rocks": "stone", "typing": "keyboard keypress",
    "machinery": "machine", "airplane": "jet plane", "gunshot": "gun shot pistol rifle",
    "sword": "blade", "arrow": "bow", "telephone": "phone", "interface": "ui menu select",
    "retro game": "retro 8bit arcade", "whoosh": "swoosh swosh woosh swing", "magic": "spell",
    "noise": "static", "electricity": "electric spark", "cartoon": "boing", "thud": "thump",
}  # fmt: skip
#: A name's label is dropped as noise unless the teacher ranks it among this many categories.
MAX_LABEL_RANK = 25
#: A category at this cosine is as probable as none of them.
NULL_COSINE = 0.4
#: The inverse temperature before calibration.
INITIAL_SCALE = 15
#: Lowers the calibrated scale, since dropping labels by rank makes the held-out packs too easy.
CONFIDENCE_FACTOR = 0.9
#: The L2 penalties on the changes to the prototypes and to the biases.
PROTOTYPE_PENALTY, BIAS_PENALTY = 0.02, 0.002


def extract_stems(text: str) -> set[str]:
    words = re.findall(r"8bit|[a-z]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", text).lower())
    return set(map(stem_word, words))


def label_paths(paths: list[str]) -> Tensor:
    """Return the (path, category) mask of the categories that a file's name, or else pack, has."""
    definitions = load_taxonomy().values()
    patterns = [
        [extract_stems(x) for x in (name, *prompts, *KEYWORDS.get(name, "").split())]
        for _, name, _, prompts in definitions
    ]
    rows = []
    for path in map(Path, paths):
        for stems in map(extract_stems, (path.stem, path.parent.name)):
            row = [any(pattern <= stems for pattern in each) for each in patterns]
            if any(row):
                break
        is_music = path.parts[0] == "music"
        rows.append(
            [definition.group == "music" for definition in definitions] if is_music else row
        )
    return torch.tensor(rows)


def compute_scores(vectors: Tensor, prototypes: Tensor) -> Tensor:
    """Return each vector's largest product with the prototypes of each category."""
    counts = [len(definition.prompts) for definition in load_taxonomy().values()]
    return torch.stack([x.amax(1) for x in (vectors @ prototypes.T).split(counts, dim=1)], dim=1)


def compute_label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return each row's negative log probability of any of its labels."""
    return -(logits.softmax(1) * labels).sum(1).log()


def minimize_loss(compute_loss, *parameters: Tensor) -> None:
    optimizer = torch.optim.LBFGS(parameters, max_iter=40, line_search_fn="strong_wolfe")

    def compute_gradients() -> Tensor:
        optimizer.zero_grad()
        loss = compute_loss()
        loss.backward()
        return loss

    optimizer.step(compute_gradients)


def fit_classifier(
    vectors: Tensor, labels: Tensor, is_validation: Tensor, prompts: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the scaled prototypes and the biases of a `CategoryClassifier`."""
    is_labelled = labels.any(1)
    train, validation = is_labelled & ~is_validation, is_labelled & is_validation
    # Weight the categories nearly equally, so that the corpus's proportions are not learned.
    weights = (labels[train] / (labels[train].sum(0) + 10)).sum(1) / labels[train].sum(1)
    offsets = torch.zeros_like(prompts, requires_grad=True)
    biases = torch.zeros(labels.shape[1], requires_grad=True)

    def compute_training_loss() -> Tensor:
        logits = INITIAL_SCALE * compute_scores(vectors[train], prompts + offsets) + biases
        loss = weights @ compute_label_loss(logits, labels[train]) / weights.sum()
        return loss + PROTOTYPE_PENALTY * offsets.square().sum() + BIAS_PENALTY * biases @ biases

    minimize_loss(compute_training_loss, offsets, biases)
    prototypes, biases = INITIAL_SCALE * (prompts + offsets.detach()), biases.detach()
    logits = compute_scores(vectors[validation], prototypes) + biases
    factor = torch.ones((), requires_grad=True)
    minimize_loss(lambda: compute_label_loss(factor * logits, labels[validation]).mean(), factor)
    scale = CONFIDENCE_FACTOR * factor.item()
    shift = -scale * INITIAL_SCALE * NULL_COSINE
    print(f"{train.sum()} and {validation.sum()} labelled excerpts; {scale=:.2f}, {shift=:.2f}")
    return scale * prototypes, scale * biases + shift


def build_tables(texts_path: Path, corpus_path: Path) -> None:
    subspace, texts, corpus = load_subspace(), np.load(texts_path), np.load(corpus_path)
    terms = texts["terms"].tolist()
    vectors = subspace.project_text(texts["vectors"])
    indices = [terms.index(x) for each in load_taxonomy().values() for x in each.prompts]
    np.savez_compressed(
        VOCABULARY_PATH,
        terms=np.frombuffer("\n".join(terms).encode(), np.uint8),
        vectors=np.rint(vectors * (127 / np.abs(vectors).max())).astype(np.int8),
        # A source such as "dog" is near a category, and must outweigh a modifier such as "angry".
        weights=((vectors @ vectors[indices].T).max(axis=1) ** 3).astype(np.float16),
    )

    prompts = torch.tensor(vectors[indices])
    embeddings = {name: torch.tensor(corpus[name]).float() for name in ("clap", "distilled")}
    labels = label_paths([path.decode() for path in corpus["paths"]])
    ranks = compute_scores(embeddings["clap"], prompts).argsort(descending=True).argsort()
    labels &= ranks < MAX_LABEL_RANK
    arrays = {}
    for name, rows in embeddings.items():
        is_validation = torch.tensor(corpus["is_validation"])
        prototypes, biases = fit_classifier(rows, labels, is_validation, prompts)
        arrays |= {
            f"{name}.prototypes": prototypes.half().numpy(),
            f"{name}.biases": biases.numpy(),
        }
    np.savez(CLASSIFIER_PATH, **arrays)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Build the vocabulary and the classifiers.")
    parser.add_argument("texts_path", type=Path)
    parser.add_argument("corpus_path", type=Path)
    build_tables(**vars(parser.parse_args()))
