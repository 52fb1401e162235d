"""Embed events and text with a CLAP checkpoint."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
lazy from tokenizers import Tokenizer

from earmark.array_types import Float32Array, FloatArray, IntArray
from earmark.errors import UsageError
from earmark.pretrained.backends.numpy_backend import NumpyBackend
from earmark.pretrained.backends.weight_cache import load_packed_weights
from earmark.pretrained.checkpoint import Checkpoint, load_weights
from earmark.pretrained.clap.audio_tower import COLUMN_FRAMES, ClapAudioTower
from earmark.pretrained.clap.frontend import ClapFrontend, split_into_strips
from earmark.pretrained.clap.subspace import load_subspace
from earmark.pretrained.clap.text_tower import ClapTextTower
from earmark.pretrained.vectors import normalize_rows, project_randomly
lazy from earmark.pretrained.backends.torch_backend import TorchBackend

#: CLAP was trained on captions, so a query is embedded as these sentences, which are averaged.
CAPTION_TEMPLATES = ("{}.", "The sound of {}.")
# The digest of this tensor identifies the recommended weights, under any name or directory.
_IDENTIFYING_TENSOR, _RECOMMENDED_DIGEST = "audio_projection.linear2.bias", "6e95d7de66c419e1"


class ClapEncoder:
    """The CLAP model in `directory`, on `device`. `revision` is the key of its weight cache."""

    def __init__(
        self, directory: Path, revision: str, device: str = "cpu", *, use_subspace: bool = True
    ) -> None:
        self._directory = directory
        self._config = json.loads((directory / "config.json").read_bytes())
        arrays = load_weights(directory)
        if device == "cpu":
            self._checkpoint = Checkpoint(
                arrays | load_packed_weights(arrays, revision), NumpyBackend()
            )
        else:
            self._checkpoint = Checkpoint(arrays, TorchBackend(device))
        audio_config = self._config["audio_config"]
        self.audio_tower = ClapAudioTower(self._checkpoint, audio_config)
        self.frontend = ClapFrontend(
            _read_frontend_config(directory), has_fusion=audio_config.get("enable_fusion", False)
        )
        self.sample_rate = self.frontend.sample_rate
        digest = xxhash.xxh3_64_hexdigest(self._checkpoint.get_array(_IDENTIFYING_TENSOR).tobytes())
        #: None for any other CLAP, whose embeddings are stored in full.
        self.subspace = load_subspace() if use_subspace and digest == _RECOMMENDED_DIGEST else None

    def embed_events(self, samples: Float32Array, spans: FloatArray) -> Float32Array:
        """Embed each of the (start, end) `spans` of `samples`, in seconds and sorted by start."""
        embeddings = self.compute_audio_embeddings(samples, spans)
        return (
            self.subspace.project_audio(embeddings)
            if self.subspace
            else _rotate_embeddings(embeddings)
        )

    def embed_text(self, text: str) -> Float32Array:
        """Embed a query in the space of `embed_events`."""
        phrase = text.strip().removesuffix(".")
        captions = [template.format(phrase) for template in CAPTION_TEMPLATES]
        embedding = normalize_rows(self.compute_text_embeddings(captions).mean(axis=0))
        return (
            self.subspace.project_text(embedding)
            if self.subspace
            else _rotate_embeddings(embedding)
        )

    def compute_audio_embeddings(self, samples: Float32Array, spans: FloatArray) -> Float32Array:
        """Like `embed_events`, in CLAP's own space.

        Each run of overlapping events is encoded once, and the silence between runs not at all.
        """
        bounds = np.rint(np.asarray(spans, float) * self.sample_rate).astype(int).clip(0)
        features = [self._pool_events(samples, group) for group in _group_overlapping(bounds)]
        backend = self._checkpoint.backend
        pooled = backend.from_numpy(np.concatenate(features))
        return backend.to_numpy(self.audio_tower.project_features(pooled))

    def compute_text_embeddings(self, captions: Sequence[str]) -> Float32Array:
        """Embed each of `captions` as it is, in CLAP's own space."""
        # A command line can hold lone surrogates, which the tokenizer rejects.
        texts = [caption.encode(errors="replace").decode() for caption in captions]
        token_ids = [self._tokenizer.encode(text).ids for text in texts]
        token_count, max_token_count = max(map(len, token_ids)), self._text_tower.max_token_count
        if token_count > max_token_count:
            raise UsageError(
                f"the text is too long: {token_count=}; the limit is {max_token_count}"
            )
        return self._text_tower.embed_tokens(token_ids)

    def _pool_events(self, samples: Float32Array, bounds: IntArray) -> Float32Array:
        """Encode the samples that `bounds` cover, and average the columns over each event."""
        start, stop = bounds.min(), bounds.max()
        log_mel = self.frontend.compute_log_mel(samples[start:stop])
        first_frames, last_frames = ((bounds - start) // self.frontend.hop_length).T
        # An event that reaches the end includes the padding, as it would if it were alone.
        last_frames[bounds[:, 1] == stop] = len(log_mel)

        backend, strips = self._checkpoint.backend, split_into_strips(len(log_mel))
        outputs = [
            self.audio_tower.encode_columns(backend.from_numpy(log_mel[None, s])) for s in strips
        ]
        columns = np.concatenate([backend.to_numpy(output)[0] for output in outputs])
        frames = np.concatenate(strips)
        is_inside = (first_frames[:, None] <= frames) & (frames <= last_frames[:, None])
        weights = is_inside.reshape(len(bounds), -1, COLUMN_FRAMES).sum(axis=2, dtype=np.float32)
        pooled: Float32Array = weights @ columns / weights.sum(axis=1, keepdims=True).clip(1)
        return pooled

    @cached_property
    def _text_tower(self) -> ClapTextTower:
        return ClapTextTower(self._checkpoint, self._config["text_config"])

    @cached_property
    def _tokenizer(self) -> Any:
        if not (path := self._directory / "tokenizer.json").exists():
            raise ValueError("it has no tokenizer.json")
        tokenizer = Tokenizer.from_str(path.read_text("utf-8"))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer


def _rotate_embeddings(embeddings: Float32Array) -> Float32Array:
    """Apply the fixed rotation in which libraries have always stored a CLAP's full vectors."""
    return normalize_rows(project_randomly(embeddings, 512))


def _group_overlapping(bounds: IntArray) -> list[IntArray]:
    """Split sorted (start, stop) rows wherever one starts after all earlier ones have stopped."""
    is_new_group = bounds[1:, 0] >= np.maximum.accumulate(bounds[:-1, 1])
    return np.split(bounds, np.flatnonzero(is_new_group) + 1)


def _read_frontend_config(directory: Path) -> Any:
    # Transformers 5 nests these settings in the processor's file.
    if (path := directory / "preprocessor_config.json").exists():
        return json.loads(path.read_bytes())
    return json.loads((directory / "processor_config.json").read_bytes())["feature_extractor"]
