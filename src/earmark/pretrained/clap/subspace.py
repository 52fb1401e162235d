"""The centred 128-dimensional subspace in which the recommended CLAP's vectors are stored.

Audio and text embeddings lie in two separate cones. Subtracting each one's mean improves search by
text, and the principal components keep nearly all of the remaining variance.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.array_types import Float32Array
from earmark.pretrained.vectors import normalize_rows

SUBSPACE_PATH = Path(__file__).with_name("subspace.npz")


class Subspace(NamedTuple):
    """The means, shape (512,), and the orthonormal components, shape (512, 128)."""

    audio_mean: Float32Array
    text_mean: Float32Array
    components: Float32Array

    def project_audio(self, embeddings: Float32Array) -> Float32Array:
        """Map the audio tower's embeddings to unit vectors in the subspace."""
        return normalize_rows((embeddings - self.audio_mean) @ self.components)

    def project_text(self, embeddings: Float32Array) -> Float32Array:
        """Map the text tower's embeddings to unit vectors in the subspace."""
        return normalize_rows((embeddings - self.text_mean) @ self.components)


@cache
def load_subspace() -> Subspace:
    """Load the shipped subspace."""
    with np.load(SUBSPACE_PATH) as arrays:
        return Subspace(*(arrays[name].astype(np.float32) for name in Subspace._fields))
