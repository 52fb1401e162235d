"""The GPU backend. It needs the `neural` extra."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from earmark.array_types import Array, Float32Array


class TorchBackend:
    """Implements `Backend` on PyTorch tensors on `device`."""

    def __init__(self, device: str) -> None:
        self._device = device

    def from_numpy(self, array: Array) -> Tensor:
        # PyTorch cannot wrap read-only memory, such as mapped weights.
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(self._device)

    def to_numpy(self, tensor: Tensor) -> Float32Array:
        return tensor.float().cpu().numpy()

    def gather_tokens(self, x: Tensor, indices: Tensor) -> Tensor:
        return x.index_select(1, indices)

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return functional.linear(x, weight, bias)

    def linear_gelu(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.gelu(functional.linear(x, weight, bias))

    def layer_norm(self, x: Tensor, weight: Tensor, bias: Tensor, epsilon: float) -> Tensor:
        return functional.layer_norm(x, weight.shape, weight, bias, epsilon)

    def attention(
        self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, mask: Tensor
    ) -> Tensor:
        # Sequences that are one period apart form a batch, so the logit offsets broadcast.
        shape = (-1, len(mask), query.shape[1], len(bias), query.shape[2] // len(bias))
        heads = [x.reshape(shape).transpose(2, 3).flatten(1, 2) for x in (query, key, value)]
        offsets = (bias + mask[:, None]).flatten(0, 1).mT.contiguous().to(query.dtype)
        output = functional.scaled_dot_product_attention(
            heads[0], heads[1], heads[2], offsets[None]
        )
        return (
            output.reshape(-1, len(mask), len(bias), *output.shape[2:])
            .transpose(2, 3)
            .reshape(query.shape)
        )
