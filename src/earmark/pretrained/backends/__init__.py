"""The tensor operations of a transformer, so that each forward pass is written once.

A forward pass uses these, and otherwise only what NumPy arrays and PyTorch tensors have in
common: arithmetic, indexing, `reshape`, `mean` and `clip`.
"""

from typing import Any, Protocol

from earmark.array_types import Array, Float32Array

#: A NumPy array or a PyTorch tensor, depending on the backend.
type Tensor = Any


class Backend(Protocol):
    """Inference-only operations on float32 tensors. The last axis holds the channels."""

    def from_numpy(self, array: Array) -> Tensor:
        """Convert `array` to a tensor on the backend's device."""

    def to_numpy(self, tensor: Tensor) -> Float32Array:
        """Convert `tensor` to an array in host memory."""

    def gather_tokens(self, x: Tensor, indices: Tensor) -> Tensor:
        """Return `x[:, indices]`, contiguous."""

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Return `x @ weight.T + bias`."""

    def linear_gelu(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Return the exact (error function) GELU of `x @ weight.T + bias`."""

    def layer_norm(self, x: Tensor, weight: Tensor, bias: Tensor, epsilon: float) -> Tensor:
        """Standardize each token over its channels, then scale by `weight` and add `bias`."""

    def attention(
        self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, mask: Tensor
    ) -> Tensor:
        """Apply multi-head scaled dot-product attention within each sequence.

        `query`, `key`, `value` and the result have shape (sequences, tokens, channels). `bias`,
        of shape (heads, keys, queries), and `mask`, of shape (period, keys, queries), are added
        to the logits; sequence `i` gets `mask[i % period]`.
        """
