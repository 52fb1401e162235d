"""Train all members of the ensemble at once with PyTorch, on a GPU if there is one."""

from collections import defaultdict

import numpy as np
import torch
from chorus_dataset import Example
from torch.nn import functional

from earmark.structure.default.input_features import GraphFeatures
from earmark.structure.default.network import (
    ATTENTION_HEADS,
    LABELS,
    OUTPUTS_PER_FRAME,
    STAGES,
    Network,
)
from earmark.structure.default.semi_markov import MAX_SECTION_FRAMES, MIN_SECTION_FRAMES

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
WIDTH, EDGE_WIDTH = 48, 16
BATCH_SIZE, DROPOUT, WEIGHT_DECAY = 8, 0.25, 0.3
# The weights in the loss of the boundary outputs and of the CRF, relative to the label outputs.
BOUNDARY_WEIGHT, CRF_WEIGHT = 9, 0.007
# A length's log potential is a log-normal curve plus a piecewise linear one with this many knots.
KNOT_COUNT = 10
# A finite stand-in for log(0), whose gradient is defined.
LOG_ZERO = -1e4


class TrainableNetwork(Network):
    xp = torch

    def relu(self, values):
        return values.relu()

    def normalize(self, values):
        with torch.autocast(DEVICE.type, enabled=False):
            return functional.layer_norm(values, values.shape[-1:])

    def gather(self, values, targets):
        offsets = torch.arange(0, values.shape[:3].numel(), values.shape[2], device=DEVICE)
        rows = targets + offsets.view(*values.shape[:2], 1, 1)
        return values.flatten(0, 2).index_select(0, rows.flatten()).unflatten(0, rows.shape)

    def dropout(self, values):
        # Adjacent frames are correlated, so a channel is dropped for the whole song.
        mask = torch.rand(*values.shape[:2], 1, values.shape[3], device=DEVICE) > DROPOUT
        return values * (mask / (1 - DROPOUT)).to(values.dtype)


class BatchSampler:
    """Examples on the device, grouped by length. `examples` are (fold, `Example`) pairs."""

    def __init__(self, examples):
        by_length = defaultdict(list)
        for fold, example in examples:
            by_length[len(example.labels)].append((fold, *example))
        self.buckets = [
            [torch.from_numpy(np.stack(column)).to(DEVICE) for column in zip(*rows, strict=True)]
            for rows in by_length.values()
            if len({row[0] for row in rows}) > 1
        ]
        self.sizes = torch.tensor([len(bucket[0]) for bucket in self.buckets], dtype=torch.float32)

    def sample_batch(self, held_out_folds):
        """Sample a batch for each member, from outside that member's held-out fold."""
        folds, *columns = self.buckets[torch.multinomial(self.sizes, 1).item()]
        is_allowed = folds != held_out_folds[:, None]
        indices = torch.multinomial(is_allowed.float(), BATCH_SIZE, replacement=True)
        return Example(*(column[indices] for column in columns))


def train_ensemble(sampler, held_out_folds, *, update_count):
    """Train one member for each entry of `held_out_folds`, and return the stacked weights."""
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    folds = torch.tensor(held_out_folds, device=DEVICE)
    weights = _initialize_weights(sampler.sample_batch(folds))
    hidden = [
        name
        for name in weights
        if name.endswith(".weights") and "attention" not in name and "output" not in name
    ]
    muon = BatchedMuon([weights[name] for name in hidden])
    adam = torch.optim.AdamW([weights[name] for name in weights if name not in hidden], fused=True)
    for update in range(update_count):
        _compute_loss(TrainableNetwork(weights), sampler.sample_batch(folds)).backward()
        schedule = min((update + 1) / 30, 1, 1.2 * (1 - update / update_count))
        adam.param_groups[0]["lr"] = 0.004 * schedule
        adam.step()
        adam.zero_grad()
        muon.step(0.02 * schedule)
    weights["lengths"] = _compute_length_potentials(weights.pop("knots"))
    weights["transitions"] = 3 * weights["transitions"]
    return {name: values.detach().half().cpu().numpy() for name, values in weights.items()}


class BatchedMuon:
    """The Muon optimizer for stacks of matrices, which `torch.optim.Muon` does not accept."""

    MOMENTUM = 0.9

    def __init__(self, parameters):
        self.groups = defaultdict(list)
        for parameter in parameters:
            self.groups[parameter.shape].append(parameter)
        self.momenta = dict.fromkeys(self.groups, 0)

    @torch.no_grad()
    def step(self, learning_rate):
        for shape, parameters in self.groups.items():
            gradients = torch.stack([parameter.grad for parameter in parameters])
            self.momenta[shape] = self.MOMENTUM * self.momenta[shape] + gradients
            updates = _orthogonalize_matrices(gradients + self.MOMENTUM * self.momenta[shape])
            updates *= learning_rate * max(1, shape[2] / shape[1]) ** 0.5
            decay = 1 - learning_rate * WEIGHT_DECAY
            for parameter, update in zip(parameters, updates, strict=True):
                parameter.mul_(decay).sub_(update)
                parameter.grad = None


def _orthogonalize_matrices(matrices):
    """Move all singular values toward 1 by five Newton-Schulz iterations."""
    matrices = matrices / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-9)
    for _ in range(5):
        gram = matrices.mT @ matrices
        matrices = 3.4445 * matrices + matrices @ (2.0315 * gram @ gram - 4.775 * gram)
    return matrices


def _initialize_weights(batch):
    member_count = len(batch.nodes)
    shapes = {
        "edges": (batch.edges.shape[-1], EDGE_WIDTH),
        "nodes": (batch.nodes.shape[-1], WIDTH),
        "input.attention": (EDGE_WIDTH, ATTENTION_HEADS),
        "input": (ATTENTION_HEADS * EDGE_WIDTH, WIDTH),
        "output": (WIDTH, 2 * OUTPUTS_PER_FRAME),
    }
    for stage, dilations in enumerate(STAGES):
        for dilation in dilations:
            shapes[f"{stage}.{dilation}.hidden"] = (3 * WIDTH, WIDTH)
            shapes[f"{stage}.{dilation}.residual"] = (WIDTH, WIDTH)
        shapes[f"{stage}.attention"] = (EDGE_WIDTH, ATTENTION_HEADS)
        shapes[f"{stage}.message"] = (WIDTH, WIDTH // 2)
        shapes[f"{stage}.hidden"] = (WIDTH + ATTENTION_HEADS * WIDTH // 2, WIDTH)
        shapes[f"{stage}.context"] = shapes[f"{stage}.residual"] = (WIDTH, WIDTH)
    weights = {
        "knots": torch.zeros(member_count, len(LABELS), KNOT_COUNT),
        "transitions": torch.zeros(member_count, len(LABELS), len(LABELS)),
    }
    for name, shape in shapes.items():
        bound = (0.3 if name.endswith(("residual", "output")) else 1) / shape[0] ** 0.5
        weights[f"{name}.weights"] = torch.empty(member_count, *shape).uniform_(-bound, bound)
        weights[f"{name}.bias"] = torch.zeros(member_count, 1, shape[1])
    return {name: values.to(DEVICE).requires_grad_() for name, values in weights.items()}


def _compute_length_potentials(knots):
    """Compute `Potentials.lengths` for each member."""
    lengths = torch.arange(1, MAX_SECTION_FRAMES + 1, device=DEVICE)
    positions = torch.linspace(2, np.log(MAX_SECTION_FRAMES), KNOT_COUNT, device=DEVICE)
    basis = (1 - (lengths.log() - positions[:, None]).abs() / (positions[1] - positions[0])).relu()
    potentials = 3 * knots @ basis - (lengths.log() - 3.95).square()
    return potentials.masked_fill(lengths < MIN_SECTION_FRAMES, LOG_ZERO)


def _compute_loss(network, batch):
    """Sum the members' losses: frame-wise cross-entropies, plus the CRF's negative likelihood."""
    use_bfloat16 = DEVICE.type == "cuda"
    dtype = torch.bfloat16 if use_bfloat16 else torch.float32
    features = GraphFeatures(batch.nodes.to(dtype), batch.edges.to(dtype), batch.targets.long())
    with torch.autocast(DEVICE.type, torch.bfloat16, enabled=use_bfloat16):
        first, last, interior, label_logits, boundary_logits = (
            x.float() for x in network(features)
        )
    labels = functional.one_hot(batch.labels.long(), len(LABELS)).float()
    label_loss = -(label_logits.log_softmax(-1) * labels).sum(-1).mean((1, 2))
    boundary_loss = functional.binary_cross_entropy_with_logits(
        boundary_logits, batch.boundaries.float(), reduction="none"
    ).mean((1, 2, 3))

    lengths = _compute_length_potentials(network.weights["knots"])[:, None]
    transitions = 3 * network.weights["transitions"][:, None]
    is_first = (batch.lengths > 0)[..., None]
    length_indices = (batch.lengths.long() - 1).clamp(min=0)[..., None].expand_as(first)
    by_length = lengths.mT.expand(-1, first.shape[1], -1, -1).gather(2, length_indices)
    by_transition = functional.pad(labels[:, :, :-1] @ transitions, (0, 0, 1, 0))
    scores = interior + is_first * (first + by_length + by_transition) + is_first.roll(-1, 2) * last
    log_partition = compute_log_partition(first, last, interior, lengths, transitions)
    crf_loss = (log_partition - (scores * labels).sum((2, 3))).mean(1)
    return (label_loss + BOUNDARY_WEIGHT * boundary_loss + CRF_WEIGHT * crf_loss).sum()


def compute_log_partition(first, last, interior, lengths, transitions):
    """Run the forward algorithm of `semi_markov` on potentials with leading batch axes.

    No section is shorter than `MIN_SECTION_FRAMES`, so that many frames are computed at once.
    """
    block = MIN_SECTION_FRAMES
    frame_count = first.shape[-2]
    cumulative = interior.cumsum(-2)
    heads, tails = (first + interior - cumulative).mT, (last + cumulative).mT
    padding = -frame_count % block
    head_blocks = functional.pad(heads[..., 1:], (0, padding + 1)).split(block, -1)
    tail_blocks = functional.pad(tails, (0, padding)).split(block, -1)
    weights = lengths[..., block - 1 :].flip(-1)[..., None, :]
    # The log mass of the sections that start at each of the latest frames, up to the current one.
    history = functional.pad(heads[..., :1], (MAX_SECTION_FRAMES - 1, 0), value=LOG_ZERO)
    for head, tail in zip(head_blocks, tail_blocks, strict=True):
        ends = (history.unfold(-1, weights.shape[-1], 1) + weights).logsumexp(-1) + tail
        starts = (ends[..., None, :] + transitions[..., None]).logsumexp(-3) + head
        history = torch.cat([history[..., block:], starts], -1)
    return ends[..., block - 1 - padding].logsumexp(-1)
