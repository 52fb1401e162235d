"""Categories from embeddings: a calibrated softmax over the cosines to each category's prompts."""

from functools import cache
from pathlib import Path

import numpy as np

from earmark.array_types import Array, Float32Array, FloatArray
from earmark.similarity.semantic.taxonomy import (
    MIN_CONFIDENCE,
    Category,
    EncoderName,
    FileCategories,
    create_category,
    load_taxonomy,
)

CLASSIFIER_PATH = Path(__file__).with_name("classifier.npz")
MAX_CATEGORY_COUNT = 3
#: If no category reaches `MIN_CONFIDENCE`, a group is reported from this total probability.
MIN_GROUP_CONFIDENCE = 0.7
#: Beside a confident category or group, others are reported from this probability.
MIN_ALTERNATIVE_CONFIDENCE = 0.25
# The best third of many events overstates a probability, so it needs more evidence.
_MIN_PART_CONFIDENCE = 0.7


class CategoryClassifier:
    """Assigns categories to the embeddings of one encoder.

    Parameters
    ----------
    prototypes : ndarray, shape (prompt_count, 128)
        The scaled vector of each prompt of the taxonomy, in its order.
    biases : ndarray, shape (category_count,)
        Added to each category's largest product with a prototype. The logit of "none" is 0.
    """

    def __init__(self, prototypes: Float32Array, biases: Float32Array) -> None:
        definitions = load_taxonomy().values()
        self._prototypes, self._biases = prototypes, biases
        self._names = [definition.name for definition in definitions]
        self._groups = [definition.group for definition in definitions]
        self._is_same_group = np.equal.outer(self._groups, self._groups)
        self._prompt_starts = np.cumsum([0, *(len(each.prompts) for each in definitions)])[:-1]

    def compute_probabilities(self, vectors: Array) -> Float32Array:
        """Map `vectors`, (event_count, 128) at any scale, to (event_count, category_count)."""
        rows = vectors.astype(np.float32)
        norms = np.linalg.norm(rows, axis=1, keepdims=True)
        products = rows / np.maximum(norms, 1e-12) @ self._prototypes.T
        odds = np.exp(np.maximum.reduceat(products, self._prompt_starts, axis=1) + self._biases)
        probabilities: Float32Array = (norms > 0) * odds / (1 + odds.sum(axis=1, keepdims=True))
        return probabilities

    def classify_event(self, vector: Array) -> tuple[Category, ...]:
        """Return up to three categories of one event, or none if all are uncertain."""
        return self._select_categories(self.compute_probabilities(vector[None])[0])

    def classify_file(self, vectors: Array, spans: FloatArray) -> tuple[Category, ...]:
        """Return up to three categories of a file, given its events.

        A clip is classified by the event that covers it. In a longer recording, each category's
        probability is averaged over the events, by duration, where it is highest: a third of the
        total, so that three sources that take turns can all be reported.

        Parameters
        ----------
        vectors : ndarray, shape (event_count, 128)
        spans : ndarray, shape (event_count, 2)
            The start and end of each event, in seconds.
        """
        durations = np.maximum(spans[:, 1] - spans[:, 0], 1e-3)
        if durations.max() >= 0.99 * (spans.max() - spans.min()):
            return self.classify_event(vectors[durations.argmax()])
        probabilities = self.compute_probabilities(vectors)
        order = np.argsort(-probabilities, axis=0)
        limit = durations.sum() / MAX_CATEGORY_COUNT
        weights = np.diff(np.minimum(durations[order].cumsum(axis=0), limit), axis=0, prepend=0)
        pooled = (np.take_along_axis(probabilities, order, axis=0) * weights).sum(axis=0) / limit
        mean = np.average(probabilities, axis=0, weights=durations)
        return self._select_categories(np.where(pooled >= _MIN_PART_CONFIDENCE, pooled, mean))

    def _select_categories(self, probabilities: FloatArray) -> tuple[Category, ...]:
        best = np.argsort(-probabilities)[:MAX_CATEGORY_COUNT]
        selected = [
            (self._names[index], float(probabilities[index]))
            for index in best
            if probabilities[index] >= MIN_ALTERNATIVE_CONFIDENCE
        ]
        if probabilities[best[0]] < MIN_CONFIDENCE:
            totals = self._is_same_group @ probabilities
            if totals.max() < MIN_GROUP_CONFIDENCE:
                return ()
            selected.insert(0, (self._groups[totals.argmax()], min(1.0, float(totals.max()))))
        return tuple(
            create_category(name, round(p, 2)) for name, p in selected[:MAX_CATEGORY_COUNT]
        )


def categorize_file(encoder_name: EncoderName, vectors: Array, spans: FloatArray) -> FileCategories:
    """Return an analyzer's record for the events `spans`, with the `vectors` of `encoder_name`."""
    return FileCategories(encoder_name, load_classifier(encoder_name).classify_file(vectors, spans))


@cache
def load_classifier(encoder_name: EncoderName) -> CategoryClassifier:
    """Load the shipped classifier for the vectors of `encoder_name`."""
    with np.load(CLASSIFIER_PATH) as arrays:
        prototypes, biases = (arrays[f"{encoder_name}.{key}"] for key in ("prototypes", "biases"))
    return CategoryClassifier(prototypes.astype(np.float32), biases)
