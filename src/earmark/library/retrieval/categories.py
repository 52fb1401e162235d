"""The categories of the event that a hit covers."""

import numpy as np

from earmark.library.results import Entry
from earmark.similarity.base import Match
from earmark.similarity.description import Description
from earmark.similarity.semantic.classifier import load_classifier
from earmark.similarity.semantic.taxonomy import Category, EncoderName

# A hit is classified as an event if their intersection over union reaches this.
_MIN_OVERLAP = 0.5
# In order of precedence. Of the pretrained models, only the recommended CLAP has 128 dimensions.
_EMBEDDING_KEYS: dict[EncoderName, str] = {"clap": "model", "distilled": "learned"}


def classify_match(entry: Entry, description: Description, match: Match) -> tuple[Category, ...]:
    """Return the categories of the time range of `match`.

    A range of several events, or one whose event has no embedding, gets those of its file.
    """
    starts, ends = description.sounds.T
    intersections = np.minimum(ends, match.end) - np.maximum(starts, match.start)
    overlaps = intersections / (
        np.maximum(ends, match.end) - np.minimum(starts, match.start) + 1e-9
    )
    index = overlaps.argmax()
    for encoder_name, key in _EMBEDDING_KEYS.items():
        vectors = description.embeddings.get(key, np.empty((0, 0)))
        if overlaps[index] >= _MIN_OVERLAP and vectors.shape[1] == 128 and vectors[index].any():
            return load_classifier(encoder_name).classify_event(vectors[index])
    return entry.categories
