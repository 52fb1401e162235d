"""CLAP's text tower: RoBERTa (Liu et al. 2019), pooled at the first token."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from earmark.array_types import Float32Array
from earmark.pretrained.checkpoint import Checkpoint

_PADDING_LOGIT = -1e9


class ClapTextTower:
    """The text half of a CLAP `checkpoint`, where `config` is its `text_config`."""

    def __init__(self, checkpoint: Checkpoint, config: Mapping[str, Any]) -> None:
        self._checkpoint = checkpoint
        self._layer_count = config.get("num_hidden_layers", 12)
        self._head_count = config.get("num_attention_heads", 12)
        self._epsilon = config.get("layer_norm_eps", 1e-12)
        words, positions, token_types = (
            checkpoint.get_array(f"text_model.embeddings.{kind}_embeddings.weight")
            for kind in ("word", "position", "token_type")
        )
        self._words, self._token_type = words, token_types[0]
        # RoBERTa's positions start after the padding token's id.
        self._positions = positions[config.get("pad_token_id", 1) + 1 :]
        #: The longest text, in tokens, including the start and end tokens.
        self.max_token_count = len(self._positions)

    def embed_tokens(self, token_ids: Sequence[Sequence[int]]) -> Float32Array:
        """Map each sequence of token ids to a unit vector in CLAP's joint space."""
        checkpoint, backend = self._checkpoint, self._checkpoint.backend
        length = max(map(len, token_ids))
        embeddings = np.zeros((len(token_ids), length, self._words.shape[1]), np.float32)
        padding = np.zeros((len(token_ids), length, length), np.float32)
        for index, ids in enumerate(token_ids):
            embeddings[index, : len(ids)] = self._words[list(ids)]
            padding[index, len(ids) :] = _PADDING_LOGIT
        x = backend.from_numpy(embeddings + self._token_type + self._positions[:length])
        mask = backend.from_numpy(padding)
        bias = backend.from_numpy(np.zeros((self._head_count, length, length), np.float32))

        x = checkpoint.apply_layer_norm("text_model.embeddings.LayerNorm", x, self._epsilon)
        for index in range(self._layer_count):
            name = f"text_model.encoder.layer.{index}"
            x = x + checkpoint.apply_attention(name, x, bias, mask)
            x = checkpoint.apply_layer_norm(f"{name}.attention.output.LayerNorm", x, self._epsilon)
            x = x + checkpoint.apply_feed_forward(name, x)
            x = checkpoint.apply_layer_norm(f"{name}.output.LayerNorm", x, self._epsilon)
        pooled = backend.to_numpy(checkpoint.apply_linear("text_model.pooler.dense", x[:, 0]))
        activated = backend.from_numpy(np.tanh(pooled))
        return backend.to_numpy(checkpoint.apply_projection("text_projection", activated))
