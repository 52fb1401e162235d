"""A search method made of the caller's own embedding function."""

import inspect
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from earmark.analysis.pipeline import Pipeline
from earmark.array_types import Float32Array, FloatArray
from earmark.errors import AudioError, UsageError
from earmark.features.sample_counter import SampleCounter
from earmark.similarity.description import Description, DescriptionBatch
from earmark.similarity.papers.base import WholeClipMethod, make_clip_description
from earmark.similarity.score_options import ScoreOptions

#: The function receives a whole file at once.
MAX_HOURS = 1


class EmbeddingMethod(WholeClipMethod):
    """Compares files by the cosine of the vectors that `function` computes.

    A plain function that is passed as `method` is wrapped in this class with its defaults.

    Parameters
    ----------
    function : callable
        Maps mono float32 samples, shape (n,), to a vector of fixed length. If it requires a
        second parameter, that is the sample rate.
    sample_rate : int
        The rate to which files are resampled, in Hz.
    name : str, optional
        The name of its results and of its stored vectors. The default is the function's.
    version : str, optional
        A library recomputes its vectors when this changes. The default is a hash of the vector of
        a test signal, so it changes with the function's behaviour.
    """

    def __init__(
        self,
        function: Callable[..., ArrayLike],
        *,
        sample_rate: int = 22_050,
        name: str | None = None,
        version: str | None = None,
    ) -> None:
        self._function, self._sample_rate = function, sample_rate
        self.name = name or str(getattr(function, "__name__", type(function).__name__))
        # Calling the function here reports its errors once, with their traceback.
        time = np.arange(2 * sample_rate) / sample_rate
        noise = np.random.RandomState(0).standard_normal(len(time)) * np.exp(-4 * time)
        vector = self._embed_samples((np.sin(3000 * time**2) / 3 + noise / 8).astype(np.float32))
        self._width = len(vector)
        rounded = (vector / (np.abs(vector).max() or 1)).astype(np.float16)
        self.version = version or f"{sample_rate}-{zlib.crc32(rounded.tobytes()):08x}"

    def extract_description(self, pipeline: Pipeline, *, query: bool = False) -> Description:
        blocks = pipeline.iter_blocks_at(self._sample_rate)
        counter = SampleCounter(blocks, rate=self._sample_rate, max_hours=MAX_HOURS)
        vector = self._embed_samples(np.concatenate([np.empty(0, np.float32), *counter]))
        if len(vector) != self._width or not np.isfinite(vector).all():
            raise AudioError(
                f"method={self.name!r} returned {np.isfinite(vector).sum()} finite values of "
                f"{len(vector)}; expected {self._width}, as for every input"
            )
        edges = np.array([0, counter.seconds])
        return make_clip_description(edges=edges, vector=vector, features=np.zeros((1, 1)))

    def compute_scores(
        self, example: Description, batch: DescriptionBatch, options: ScoreOptions, *, top: int
    ) -> FloatArray:
        """Return (1 + cosine) / 2 for each item, as the score and as its only factor."""
        self._reject_options(options)
        if (norms := batch.cache.get("norms")) is None:
            norms = batch.cache["norms"] = np.linalg.norm(batch.vectors, axis=1)
        [vector] = example.vectors
        cosines = np.vecdot(batch.vectors, vector) / np.maximum(
            norms * np.linalg.norm(vector), 1e-30
        )
        return np.tile((1 + cosines.astype(float)[:, None]) / 2, 2).clip(0, 1)

    @cached_property
    def _extra_arguments(self) -> tuple[Any, ...]:
        try:
            inspect.signature(self._function).bind(None)
        except TypeError:
            return (self._sample_rate,)
        return ()

    def _embed_samples(self, samples: Float32Array) -> Float32Array:
        vector = np.asarray(self._function(samples, *self._extra_arguments), np.float32)
        if vector.squeeze().ndim > 1 or not vector.size:
            raise UsageError(
                f"method={self.name!r} returned shape {vector.shape}; expected one vector, so "
                "pool the frames over time"
            )
        return vector.ravel()
