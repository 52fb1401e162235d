"""An ensemble of small networks that score each output frame for each section label.

Dilated convolutions alternate with graph attention over the recurrence edges, so that all
occurrences of a section share their features. Every array has the ensemble member as its first
axis. The code runs on NumPy arrays, and on PyTorch tensors during training.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from earmark.array_types import Array
from earmark.structure.default.input_features import GraphFeatures

#: The labels that the network predicts. Silence is detected from the level instead.
LABELS = ("intro", "verse", "pre-chorus", "chorus", "bridge", "instrumental", "outro")
CHORUS = LABELS.index("chorus")
#: Each stage is two convolutions with these dilations, then one round of message passing.
STAGES = ((1, 2), (4, 8), (16, 1), (3, 9))
ATTENTION_HEADS = 4
OUTPUTS_PER_FRAME = 4 * len(LABELS) + 3


class NetworkOutputs(NamedTuple):
    """Arrays of shape (members, songs, output frames, n), where n is `len(LABELS)` by default."""

    #: Log potentials of a frame as the first, the last or any frame of a section.
    first: Array
    last: Array
    interior: Array
    #: Logits of a frame-wise classifier.
    label_logits: Array
    #: Logits of any boundary, a chorus start and a chorus end at the start of the frame; n is 3.
    boundary_logits: Array


class Network:
    """The forward pass. Training overrides `xp` and the last four methods."""

    xp: Any = np

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.weights = weights

    def __call__(self, features: GraphFeatures) -> NetworkOutputs:
        """Run on `features` whose leading axes are (members or 1, songs)."""
        edges = self.relu(self._project("edges", features.edges))
        state = self._project("nodes", self.dropout(features.nodes))
        state = state + self._project("input", self._attend("input", edges, edges))
        for stage, dilations in enumerate(STAGES):
            for dilation in dilations:
                state = state + self._convolve(f"{stage}.{dilation}", state, dilation)
            state = state + self._pass_messages(f"{stage}", state, edges, features.targets)
        outputs = self._project("output", self.normalize(state))
        outputs = outputs.reshape(*state.shape[:2], -1, OUTPUTS_PER_FRAME)
        first, last, interior, labels, boundaries = (
            outputs[..., start : start + len(LABELS)]
            for start in range(0, OUTPUTS_PER_FRAME, len(LABELS))
        )
        # The scales and offsets condition training. Interior potentials are summed over a section.
        interior = 0.25 * self.xp.tanh(interior / 3)
        return NetworkOutputs(2 * first - 3, 2 * last - 3, interior, labels, boundaries - 2)

    def _convolve(self, name: str, state: Array, dilation: int) -> Array:
        center = self.normalize(state)
        taps = [self.xp.roll(center, dilation, 2), center, self.xp.roll(center, -dilation, 2)]
        hidden = self._project(f"{name}.hidden", self.xp.concatenate(taps, -1))
        return self._project_residual(name, hidden)

    def _pass_messages(self, name: str, state: Array, edges: Array, targets: Array) -> Array:
        normalized = self.normalize(state)
        messages = self.gather(self._project(f"{name}.message", normalized), targets)
        inputs = self.xp.concatenate([normalized, self._attend(name, edges, messages)], -1)
        context = self._project(f"{name}.context", normalized.mean(2)[:, :, None])
        return self._project_residual(name, self._project(f"{name}.hidden", inputs) + context)

    def _attend(self, name: str, edges: Array, values: Array) -> Array:
        """Average `values` over each node's edges. If all edges are weak, the result tends to 0."""
        weights = self.xp.exp(self._project(f"{name}.attention", edges).clip(max=20))
        weights = weights.swapaxes(-1, -2)
        means: Array = (weights / (1 + weights.sum(-1)[..., None])) @ values
        return means.reshape(*means.shape[:3], -1)

    def _project_residual(self, name: str, hidden: Array) -> Array:
        return self._project(f"{name}.residual", self.dropout(self.relu(hidden)))

    def _project(self, name: str, values: Array) -> Array:
        rows = values.reshape(len(values), -1, values.shape[-1]) @ self.weights[f"{name}.weights"]
        rows += self.weights[f"{name}.bias"]
        projected: Array = rows.reshape(len(rows), *values.shape[1:-1], -1)
        return projected

    def relu(self, values: Array) -> Array:
        return values.clip(min=0)

    def normalize(self, values: Array) -> Array:
        """Apply layer normalization without affine parameters."""
        centered = values - values.mean(axis=-1, keepdims=True)
        centered /= np.sqrt(np.vecdot(centered, centered)[..., None] / values.shape[-1] + 1e-5)
        return np.asarray(centered)

    def gather(self, values: Array, targets: Array) -> Array:
        """Index (members, 1, nodes, n) by `targets`, giving (members, 1, nodes, edges, n)."""
        return np.asarray(values.take(targets[0, 0], axis=2))

    def dropout(self, values: Array) -> Array:
        return values
