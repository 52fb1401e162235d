"""Embed the vocabulary and the category prompts with CLAP's text tower.

    python training/distill_text.py MODEL_DIRECTORY TEXTS.npz

MODEL_DIRECTORY is a snapshot of laion/clap-htsat-fused. Terms that TEXTS.npz holds are kept.
"""

import argparse
from itertools import batched
from pathlib import Path

import numpy as np

from earmark.pretrained.clap.encoder import CAPTION_TEMPLATES, ClapEncoder
from earmark.pretrained.vectors import normalize_rows
from earmark.similarity.semantic.taxonomy import load_taxonomy

VOCABULARY_PATH = Path(__file__).with_name("distill_vocabulary.txt")


def read_terms() -> list[str]:
    """Return the vocabulary, with the categories' names and prompts and every word of a term."""
    terms = set()
    for line in VOCABULARY_PATH.read_text().splitlines():
        if not line.startswith("#"):
            heads, _, tails = (part.split(",") for part in line.partition(":"))
            terms.update(f"{head.strip()} {tail.strip()}" for head in heads for tail in tails)
            terms.update(heads, tails)
    for definition in load_taxonomy().values():
        terms.update([definition.group, definition.name, *definition.prompts])
    words = {word for term in terms for word in term.split()}
    return sorted({term.strip() for term in terms | words} - {""})


def embed_terms(model_directory: Path, output_path: Path) -> None:
    """Write the terms, and the mean unit embedding of each one's prompts."""
    encoder = ClapEncoder(model_directory, model_directory.name)
    vectors = {}
    if output_path.exists():
        with np.load(output_path) as saved:
            vectors = dict(zip(saved["terms"].tolist(), saved["vectors"], strict=True))
    terms = read_terms()
    # Terms of similar lengths need little padding.
    for batch in batched(sorted(set(terms) - vectors.keys(), key=len), 64, strict=False):
        embeddings = [
            encoder.compute_text_embeddings([template.format(term) for term in batch])
            for template in CAPTION_TEMPLATES
        ]
        vectors.update(zip(batch, normalize_rows(np.mean(embeddings, axis=0)), strict=True))
    np.savez(output_path, terms=terms, vectors=np.float16([vectors[term] for term in terms]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Embed the vocabulary with CLAP.")
    parser.add_argument("model_directory", type=Path)
    parser.add_argument("output_path", type=Path)
    embed_terms(**vars(parser.parse_args()))
