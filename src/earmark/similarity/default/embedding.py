"""Map pooled features to the int8 vectors that are stored and compared.

Each block of a vector comes from its own MLP, which `training/search_network.py` trains
contrastively on augmented views of one sound.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from earmark.array_types import Array, Float32Array
from earmark.similarity.description import INT8_SCALE

#: Standardized inputs are clipped to this many standard deviations of the training data.
MAX_Z_SCORE = 5


class EmbeddingBlock(NamedTuple):
    """Adjacent columns that are compared by their cosine, named after their aspect."""

    name: str
    width: int


EVENT_BLOCKS = (
    EmbeddingBlock("timbre", 28),
    EmbeddingBlock("pitch", 16),
    EmbeddingBlock("envelope", 20),
    EmbeddingBlock("texture", 32),
    EmbeddingBlock("movement", 32),
)
SEGMENT_BLOCK = EmbeddingBlock("segment", 40)


class Mlp(NamedTuple):
    """Standardization, then two linear layers with a ReLU. The fields are keys of `weights.npz`."""

    mean: Float32Array
    deviation: Float32Array
    hidden: Float32Array
    hidden_bias: Float32Array
    output: Float32Array
    output_bias: Float32Array

    def embed(self, features: Float32Array) -> Array:
        """Map rows of pooled features to int8 rows of norm `INT8_SCALE`."""
        standardized = ((features - self.mean) / self.deviation).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        rows = np.maximum(standardized @ self.hidden + self.hidden_bias, 0) @ self.output
        rows += self.output_bias
        rows *= INT8_SCALE / np.sqrt(np.vecdot(rows, rows))[:, None]
        quantized: Array = np.rint(rows).astype(np.int8)
        return quantized


@cache
def load_networks() -> dict[str, Mlp]:
    """Load the network of each embedding block, by the block's name."""
    with (files(__package__) / "weights.npz").open("rb") as file, np.load(file) as arrays:
        return {
            name: Mlp(*(arrays[f"{name}.{key}"].astype(np.float32) for key in Mlp._fields))
            for name, _ in (*EVENT_BLOCKS, SEGMENT_BLOCK)
        }
