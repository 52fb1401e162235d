"""CLAP's audio tower, HTS-AT (Chen et al. 2022): a Swin transformer over a log-mel spectrogram.

The stock model pads every input to 1,024 frames, and folds them into four stacked strips of 256.
Its attention is local, so it also runs on a single strip of the input's own length. Where the
token grid is then smaller than an attention window, the window is treated as holding copies of it.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from earmark.array_types import Float32Array, IntArray
from earmark.pretrained.backends import Tensor
from earmark.pretrained.checkpoint import Checkpoint

#: Spectrogram frames for each column of the last stage.
COLUMN_FRAMES = 32
_PATCH_SIZE, _WINDOW_SIZE = 4, 8
_MASKED_LOGIT = -100
_ENCODER = "audio_model.audio_encoder"


class _WindowLayout(NamedTuple):
    """How one block partitions the token grid."""

    #: (tokens,): the row-major grid index of each token, window by window.
    order: IntArray
    #: (windows, keys, queries): separates the tokens that a cyclic shift brought together.
    mask: Float32Array


class ClapAudioTower:
    """The audio half of a CLAP `checkpoint`, where `config` is its `audio_config`."""

    def __init__(self, checkpoint: Checkpoint, config: Mapping[str, Any]) -> None:
        self._checkpoint, self._backend = checkpoint, checkpoint.backend
        self._depths = config.get("depths", (2, 2, 6, 2))
        self._stock_size = config.get("spec_size", 256) // _PATCH_SIZE
        mean, variance, weight, bias = (
            checkpoint.get_array(f"{_ENCODER}.batch_norm.{name}")
            for name in ("running_mean", "running_var", "weight", "bias")
        )
        scale = weight / np.sqrt(variance + np.float32(1e-5))
        self._band_scale = self._backend.from_numpy(scale)
        self._band_offset = self._backend.from_numpy(bias - mean * scale)
        self._get_position_bias = cache(self._compute_position_bias)
        self._get_block_layout = cache(self._compute_block_layout)

    def encode_columns(self, log_mel: Tensor, *, strip_count: int = 1) -> Tensor:
        """Compute the last stage's output, averaged over frequency.

        Parameters
        ----------
        log_mel : tensor, shape (batch, frames, 64)
            In dB. `frames` is 128, or a multiple of 256.
        strip_count : int
            4 reproduces the stock model, given 1,024 frames.

        Returns
        -------
        tensor, shape (batch, frames / COLUMN_FRAMES, channels)
        """
        batch_size, frame_count, band_count = log_mel.shape
        height = strip_count * band_count // _PATCH_SIZE
        width = frame_count // strip_count // _PATCH_SIZE
        x = self._embed_patches(log_mel * self._band_scale + self._band_offset, strip_count)
        for stage, depth in enumerate(self._depths):
            name, stock_size = f"{_ENCODER}.layers.{stage}", self._stock_size >> stage
            for index in range(depth):
                is_shifted = index % 2 == 1 and stock_size > _WINDOW_SIZE
                x = self._apply_block(
                    f"{name}.blocks.{index}", x, (height, width), stock_size, is_shifted
                )
            if stage < len(self._depths) - 1:
                height, width = height // 2, width // 2
                x = self._merge_patches(f"{name}.downsample", x, height, width)
        x = self._checkpoint.apply_layer_norm(f"{_ENCODER}.norm", x)
        columns = x.reshape(batch_size, strip_count, height // strip_count, width, -1).mean(2)
        return columns.reshape(batch_size, strip_count * width, -1)

    def project_features(self, features: Tensor) -> Tensor:
        """Map means of columns, shape (..., channels), to unit vectors in CLAP's joint space."""
        return self._checkpoint.apply_projection("audio_projection", features)

    def _embed_patches(self, log_mel: Tensor, strip_count: int) -> Tensor:
        batch_size, _, band_count = log_mel.shape
        size = _PATCH_SIZE
        # From (strip, column, frame, row, band) to (strip, row, column, band, frame).
        patches = log_mel.reshape(batch_size, strip_count, -1, size, band_count // size, size)
        patches = patches.swapaxes(2, 4).swapaxes(3, 4).swapaxes(4, 5)
        weight = self._checkpoint.get_tensor(f"{_ENCODER}.patch_embed.proj.weight")
        x = self._backend.linear(
            patches.reshape(batch_size, -1, size * size),
            weight.reshape(-1, size * size),
            self._checkpoint.get_tensor(f"{_ENCODER}.patch_embed.proj.bias"),
        )
        return self._checkpoint.apply_layer_norm(f"{_ENCODER}.patch_embed.norm", x)

    def _apply_block(
        self, name: str, x: Tensor, grid_shape: tuple[int, int], stock_size: int, is_shifted: bool
    ) -> Tensor:
        checkpoint, backend = self._checkpoint, self._backend
        order, inverse_order, mask = self._get_block_layout(grid_shape, stock_size, is_shifted)
        bias = self._get_position_bias(name, *(min(size, _WINDOW_SIZE) for size in grid_shape))
        windows = backend.gather_tokens(x, order).reshape(-1, mask.shape[1], x.shape[2])
        normalized = checkpoint.apply_layer_norm(f"{name}.layernorm_before", windows)
        windows += checkpoint.apply_attention(name, normalized, bias, mask)
        normalized = checkpoint.apply_layer_norm(f"{name}.layernorm_after", windows)
        windows += checkpoint.apply_feed_forward(name, normalized)
        return backend.gather_tokens(windows.reshape(x.shape), inverse_order)

    def _merge_patches(self, name: str, x: Tensor, height: int, width: int) -> Tensor:
        """Join each 2 x 2 group of tokens, in column-major order, into a (height, width) grid."""
        groups = x.reshape(len(x), height, 2, width, 2, -1).swapaxes(2, 3).swapaxes(3, 4)
        x = groups.reshape(len(x), height * width, -1)
        x = self._checkpoint.apply_layer_norm(f"{name}.norm", x)
        return self._checkpoint.apply_linear(f"{name}.reduction", x)

    def _compute_block_layout(
        self, grid_shape: tuple[int, int], stock_size: int, is_shifted: bool
    ) -> tuple[Tensor, ...]:
        order, mask = _partition_windows(grid_shape, stock_size, is_shifted)
        return tuple(map(self._backend.from_numpy, (order, np.argsort(order), mask)))

    def _compute_position_bias(self, name: str, height: int, width: int) -> Tensor:
        """Compute the (heads, keys, queries) bias for a window of `height` x `width` tokens.

        A window smaller than the trained one is tiled to that size. The copies of a key share its
        attention weight (a log-sum-exp), and the copies of a query are averaged.
        """
        table = self._checkpoint.get_array(f"{name}.attention.self.relative_position_bias_table")
        rows, columns = np.divmod(np.arange(_WINDOW_SIZE**2), _WINDOW_SIZE)
        row_offsets, column_offsets = (
            position - position[:, None] + _WINDOW_SIZE - 1 for position in (rows, columns)
        )
        bias = table.T[:, row_offsets * (2 * _WINDOW_SIZE - 1) + column_offsets]
        tiling = (_WINDOW_SIZE // height, height, _WINDOW_SIZE // width, width)
        tiled = bias.reshape(len(bias), *tiling, *tiling).astype(np.float64)
        folded = np.log(np.exp(tiled).sum(axis=(1, 3))).mean(axis=(3, 5))
        return self._backend.from_numpy(
            folded.reshape(len(bias), height * width, -1).astype(np.float32)
        )


def _partition_windows(
    grid_shape: tuple[int, int], stock_size: int, is_shifted: bool
) -> _WindowLayout:
    """Partition a grid into attention windows, shifted cyclically by half a window if asked.

    An axis shorter than `stock_size` stands for copies of itself, so it wraps without a mask.
    """
    shift = _WINDOW_SIZE // 2 if is_shifted else 0
    positions = [
        (np.arange(size) + shift).reshape(-1, min(size, _WINDOW_SIZE)) for size in grid_shape
    ]
    rows, columns = positions[0][:, None, :, None], positions[1][None, :, None, :]
    height, width = grid_shape
    order = rows % height * width + columns % width
    regions = 2 * ((rows >= height) & (height >= stock_size))
    regions = regions + ((columns >= width) & (width >= stock_size))
    regions = regions.reshape(-1, rows.shape[2] * columns.shape[3])
    is_masked = regions[:, :, None] != regions[:, None, :]
    mask = is_masked if is_masked.any() else is_masked[:1]
    return _WindowLayout(order.ravel(), mask * np.float32(_MASKED_LOGIT))
