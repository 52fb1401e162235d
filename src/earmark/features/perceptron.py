"""The small models that score tempo and key candidates. `training/attributes.py` fits them."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.array_types import Float32Array, FloatArray

WEIGHTS_PATH = Path(__file__).with_name("weights.npz")


class Perceptron(NamedTuple):
    """One hidden layer of rectified linear units."""

    hidden_weights: Float32Array
    hidden_bias: Float32Array
    output_weights: Float32Array
    output_bias: Float32Array

    def compute_logits(self, features: Float32Array) -> Float32Array:
        """Map shape (..., feature_count) to shape (..., output_count)."""
        hidden = np.maximum(features @ self.hidden_weights + self.hidden_bias, 0)
        logits: Float32Array = hidden @ self.output_weights + self.output_bias
        return logits


@cache
def load_weights() -> dict[str, Float32Array]:
    """Load the shipped arrays by name."""
    with np.load(WEIGHTS_PATH) as arrays:
        return {name: array.astype(np.float32) for name, array in arrays.items()}


def load_perceptron(name: str) -> Perceptron:
    """Load the shipped network `name`: "tempo" or "tonality"."""
    return Perceptron(*(load_weights()[f"{name}.{field}"] for field in Perceptron._fields))


def compute_softmax(logits: FloatArray) -> FloatArray:
    """Probabilities of the same shape as `logits`, which sum to 1 over all axes."""
    weights: FloatArray = np.exp(logits - logits.max())
    weights /= weights.sum()
    return weights
