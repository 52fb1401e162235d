"""A model's weights by name, and the layers that apply them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
lazy import torch

from earmark.array_types import Array
from earmark.pretrained.backends import Backend, Tensor
from earmark.pretrained.model_files import find_weight_files, require_extra

_FLOAT_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def map_safetensors(path: Path) -> dict[str, Array]:
    """Memory-map the floating-point tensors of a safetensors file, as float32.

    The `safetensors` package copies each tensor; a mapping is shared by all processes, and only
    the pages in use are read. Tensors of another precision are converted, and so copied.
    """
    data = np.asarray(np.memmap(path, np.uint8, "r"))
    header_end = 8 + int.from_bytes(data[:8].tobytes(), "little")
    if header_end > len(data):
        raise ValueError(f"{path.name} is not a safetensors file")
    tensors = {}
    for name, entry in json.loads(data[8:header_end].tobytes()).items():
        if dtype := _FLOAT_DTYPES.get(entry.get("dtype")):
            start, stop = entry["data_offsets"]
            tensor = data[header_end + start : header_end + stop].view(dtype)
            if entry["dtype"] == "BF16":
                tensor = (tensor.astype(np.uint32) << 16).view(np.float32)
            tensors[name] = np.require(tensor.reshape(entry["shape"]), np.float32, "A")
    return tensors


def load_weights(directory: Path) -> dict[str, Array]:
    """Map the weights in a model directory. Only PyTorch's own format needs PyTorch."""
    arrays: dict[str, Array] = {}
    for path in find_weight_files(directory):
        if path.suffix == ".safetensors":
            arrays |= map_safetensors(path)
        else:
            require_extra("torch")
            tensors = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
            arrays |= {name: tensor.detach().float().numpy() for name, tensor in tensors.items()}
    return arrays


class Checkpoint:
    """Applies the layers of a Transformers checkpoint, given their names, on `backend`."""

    def __init__(self, arrays: Mapping[str, Any], backend: Backend) -> None:
        self.backend = backend
        self._arrays = arrays
        self._tensors: dict[str, Tensor] = {}

    def get_array(self, name: str) -> Array:
        """Return the parameter `name` in host memory."""
        if name not in self._arrays:
            raise ValueError(f"its checkpoint has no tensor {name}")
        array: Array = self._arrays[name]
        return array

    def get_tensor(self, name: str) -> Tensor:
        """Return the parameter `name` on the backend's device."""
        if name not in self._tensors:
            self._tensors[name] = self.backend.from_numpy(self.get_array(name))
        return self._tensors[name]

    def apply_linear(self, name: str, x: Tensor) -> Tensor:
        """Apply the linear layer `name`, with its bias if it has one."""
        bias = self.get_tensor(f"{name}.bias") if f"{name}.bias" in self._arrays else None
        return self.backend.linear(x, self.get_tensor(f"{name}.weight"), bias)

    def apply_layer_norm(self, name: str, x: Tensor, epsilon: float = 1e-5) -> Tensor:
        """Apply the layer normalization `name`."""
        return self.backend.layer_norm(x, *self._get_affine(name), epsilon)

    def apply_attention(self, block: str, x: Tensor, bias: Tensor, mask: Tensor) -> Tensor:
        """Apply the self-attention of `block`. See `Backend.attention` for the shapes."""
        query, key, value = (
            self.apply_linear(f"{block}.attention.self.{name}", x)
            for name in ("query", "key", "value")
        )
        context = self.backend.attention(query, key, value, bias, mask)
        return self.apply_linear(f"{block}.attention.output.dense", context)

    def apply_feed_forward(self, block: str, x: Tensor) -> Tensor:
        """Apply the two-layer GELU network of `block`."""
        hidden = self.backend.linear_gelu(x, *self._get_affine(f"{block}.intermediate.dense"))
        return self.apply_linear(f"{block}.output.dense", hidden)

    def apply_projection(self, name: str, x: Tensor) -> Tensor:
        """Apply the two-layer ReLU head `name`, and scale each row to unit length."""
        hidden = self.apply_linear(f"{name}.linear1", x).clip(min=0)
        output = self.apply_linear(f"{name}.linear2", hidden)
        return output / (output * output).sum(-1)[..., None] ** 0.5

    def _get_affine(self, name: str) -> tuple[Tensor, Tensor]:
        return self.get_tensor(f"{name}.weight"), self.get_tensor(f"{name}.bias")
