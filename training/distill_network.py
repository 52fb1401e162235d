"""The student in PyTorch. `earmark.similarity.semantic.network` is its NumPy inference."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.similarity.semantic.frontend import BAND_COUNT

#: Spectrogram frames for each network frame.
TIME_STRIDE = 8


class ResidualBlock(nn.Module):
    """A depthwise convolution over time, then a two-layer MLP (ConvNeXt, Liu et al. 2022)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.taps = nn.Parameter(0.2 * torch.randn(5, width) + torch.eye(5)[2, :, None])
        self.expand, self.contract = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        image = (x * mask).mT[:, :, None]
        kernel = self.taps.T[:, None, None]
        mixed = functional.conv2d(image, kernel, padding=(0, 2), groups=x.shape[2])[:, :, 0].mT
        return x + self.contract(self.expand(normalize_frames(mixed)).relu())


def normalize_frames(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:])


class StudentNetwork(nn.Module):
    """Maps log-mel spectrograms to embeddings.

    Parameters
    ----------
    channels : tuple of int
        Of the 2-D convolutions. The first three have a stride of 2.
    width, depth : int
        The channels and the number of the residual blocks.
    """

    def __init__(
        self, channels: tuple[int, ...] = (16, 32, 48), width: int = 192, depth: int = 2
    ) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv2d(*pair, 3 if index else 5, 2 if index < 3 else 1, 1 if index else 2)
            for index, pair in enumerate(pairwise((1, *channels)))
        )
        for convolution in self.convolutions:
            nn.init.kaiming_normal_(convolution.weight)
        self.flatten = nn.Linear(channels[-1] * BAND_COUNT // 8, width)
        self.blocks = nn.ModuleList(ResidualBlock(width) for _ in range(depth))
        self.features = nn.Linear(width, 2 * width)
        self.hidden, self.output = nn.Linear(4 * width, 768), nn.Linear(768, 128)

    def forward(self, levels: Tensor, frame_counts: Tensor) -> Tensor:
        """Embed `levels`, of shape (batch, frames, bands), which are 0 past `frame_counts`."""
        mask = torch.arange(0, levels.shape[1], TIME_STRIDE) < frame_counts[:, None]
        mask = mask[..., None]
        x = levels[:, None]
        for index, convolution in enumerate(self.convolutions):
            x = convolution(x * mask[:, None] if index >= 3 else x).relu()
        x = self.flatten(x.permute(0, 2, 3, 1).flatten(2))
        for block in self.blocks:
            x = block(x, mask)
        x = self.features(normalize_frames(x)).relu() * mask
        pooled = torch.cat([x.sum(1) / mask.sum(1), x.amax(1)], 1)
        hidden = self.hidden(functional.dropout(pooled, 0.05, self.training)).relu()
        return functional.normalize(self.output(hidden).float())

    def export_weights(self) -> dict[str, np.ndarray]:
        """Return float16 parameters, with each weight's output channels on its last axis."""
        weights = {}
        for name, parameter in self.state_dict().items():
            if name.endswith("weight"):
                parameter = parameter.permute(*range(2, parameter.ndim), 1, 0)
            weights[name] = parameter.half().contiguous().cpu().numpy()
        return weights
