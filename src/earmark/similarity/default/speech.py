"""The probability that an event is speech, in any language.

Encoders of what a sound is cannot tell words apart, so their weight depends on this. The classifier
reads the built-in vector, which every stored event has. `training/speech_gate.py` trains it.
"""

from functools import cache
from importlib.resources import files

import numpy as np

from earmark.array_types import Array, Float32Array
from earmark.similarity.description import INT8_SCALE


def compute_speech_probability(vectors: Array) -> Float32Array:
    """Map built-in vectors, shape (event_count, 128), to probabilities, shape (event_count,)."""
    weights = _load_weights()
    # Integer weights make the product exact, so a row's result does not depend on its batch.
    hidden = vectors.astype(np.float32) @ weights["hidden"]
    hidden = np.maximum(hidden * weights["hidden_scale"] + weights["hidden_bias"], 0)
    logits = np.vecdot(hidden, weights["output"]) + weights["output_bias"]
    probabilities: Float32Array = (1 + np.tanh(logits / 2)) / 2
    return probabilities


@cache
def _load_weights() -> dict[str, Float32Array]:
    with (files(__package__) / "speech.npz").open("rb") as file, np.load(file) as arrays:
        weights = {name: array.astype(np.float32) for name, array in arrays.items()}
    step = np.abs(weights["hidden"]).max(keepdims=True) / 1000
    return weights | {
        "hidden": np.rint(weights["hidden"] / step),
        "hidden_scale": step / INT8_SCALE,
    }
