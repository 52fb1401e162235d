"""Load a model once in each process, and report its failures as `ModelError`."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec

import numpy as np
lazy import torch

from earmark.array_types import Float32Array, FloatArray
from earmark.errors import EarmarkError, ModelError
from earmark.pretrained.model_files import require_extra, summarize_error
from earmark.pretrained.model_spec import ModelSpec
lazy from earmark.pretrained.clap.encoder import ClapEncoder
lazy from earmark.pretrained.whisper.encoder import WhisperEncoder

# Each holds a copy of the model on the GPU, and a few keep it busy.
_GPU_WORKER_COUNT = 4
_load_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class PretrainedEncoder:
    """A picklable handle to `model`, which is loaded on first use.

    With `is_indexing`, the model may be downloaded, and runs on a GPU if there is one. Queries do
    neither: PyTorch takes longer to import than the CPU takes to embed one.
    """

    model: ModelSpec
    is_indexing: bool = False

    @property
    def sample_rate(self) -> int:
        """The rate at which `embed_events` takes audio, in Hz."""
        with self._use_encoder() as encoder:
            return encoder.sample_rate

    @property
    def device(self) -> str:
        """The PyTorch name of the device that runs the model."""
        return _detect_device(self.model.architecture) if self.is_indexing else "cpu"

    @property
    def is_calibrated(self) -> bool:
        """Whether the weights are the recommended CLAP's, whose vectors have a fitted subspace."""
        with self._use_encoder() as encoder:
            return isinstance(encoder, ClapEncoder) and encoder.subspace is not None

    def embed_events(self, samples: Float32Array, spans: FloatArray) -> Float32Array:
        """Embed each event of a chunk of audio.

        Parameters
        ----------
        samples : ndarray, shape (sample_count,)
            Mono audio at `sample_rate`, at any gain.
        spans : ndarray, shape (event_count, 2)
            The start and end of each event in seconds, sorted by start. Events may overlap.

        Returns
        -------
        ndarray, shape (event_count, dimension)
            Unit vectors.
        """
        with self._use_encoder() as encoder:
            return encoder.embed_events(samples, spans)

    def embed_text(self, text: str) -> Float32Array:
        """Embed `text` as a unit vector in the space of `embed_events`."""
        with self._use_encoder() as encoder:
            if not isinstance(encoder, ClapEncoder):
                raise TypeError("it has no text tower")
            return encoder.embed_text(text)

    def check_model(self) -> None:
        """Load the model and embed one sample. Raise `ModelError` if that fails."""
        self.embed_events(np.ones(1, np.float32), np.array([[0.0, 1.0]]))

    def prepare_workers(self) -> int | None:
        """Download the model if need be. Return its worker count, or None for one on each core."""
        self.model.get_directory(allow_download=True)
        return None if self.device == "cpu" else _GPU_WORKER_COUNT

    @contextmanager
    def _use_encoder(self) -> Iterator[ClapEncoder | WhisperEncoder]:
        try:
            with _load_lock:
                encoder = _load_encoder(self.model, self.device, self.is_indexing)
            yield encoder
        except EarmarkError:
            raise
        except Exception as error:  # Damaged files and full GPUs raise errors of many types.
            reason = summarize_error(error)
            raise ModelError(f"cannot use the model {self.model.name}: {reason}") from error


@lru_cache(4)
def _load_encoder(
    model: ModelSpec, device: str, allow_download: bool
) -> ClapEncoder | WhisperEncoder:
    if model.architecture == "clap":
        directory = model.get_directory(allow_download=allow_download)
        return ClapEncoder(directory, model.revision, device, use_subspace=model.may_be_recommended)
    require_extra("torch", "transformers")
    return WhisperEncoder(model.get_directory(allow_download=allow_download), device)


@cache
def _detect_device(architecture: str) -> str:
    # CLAP does not otherwise need PyTorch, so it is imported only if a GPU driver is installed.
    has_driver = shutil.which("nvidia-smi") or shutil.which("rocm-smi")
    if find_spec("torch") is None or (architecture == "clap" and not has_driver):
        return "cpu"
    accelerator = torch.accelerator
    return str(accelerator.current_accelerator()) if accelerator.is_available() else "cpu"
