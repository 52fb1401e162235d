"""Train the distilled network on the shards of `distill_label.py`.

    python training/distill_train.py LABEL_DIRECTORY TEXTS.npz

Replaces the shipped weights after each tenth of the steps, and finally writes the teacher's and the
student's vector of every excerpt to LABEL_DIRECTORY/corpus.npz. Change `DefaultSearch.version` and
run `distill_tables.py` when the weights change.
"""

import argparse
import random
from pathlib import Path

import numpy as np
import torch
from distill_label import compute_rarity_weights, load_examples
from distill_network import TIME_STRIDE, StudentNetwork
from distill_views import is_validation_path, sample_curves
from torch import Tensor
from torch.nn import functional

from earmark.pretrained.clap.subspace import load_subspace
from earmark.similarity.semantic.frontend import BAND_COUNT, DYNAMIC_RANGE_DB
from earmark.similarity.semantic.network import WEIGHTS_PATH

BATCH_SIZE, LEARNING_RATE, MOMENTUM, WEIGHT_DECAY = 192, 4e-3, 0.9, 0.1
#: Of the softmax over terms, and of that over the other examples of a batch.
TEXT_TEMPERATURE, BATCH_TEMPERATURE = 0.07, 0.1
# Multiplies a level to give the natural logarithm of a power.
_LOG_POWER_SCALE = DYNAMIC_RANGE_DB * np.log(10) / 10
_NEWTON_SCHULZ_COEFFICIENTS = (
    *((4.08, -6.89, 2.93), (3.95, -6.30, 2.64)),
    *((3.74, -5.59, 2.30), (2.88, -3.14, 1.20)),
)


def augment_levels(levels: Tensor, backgrounds: list[Tensor]) -> Tensor:
    """Crop, stretch, equalize and mix a spectrogram, mildly enough to keep its label."""
    x, length = levels / 255, len(levels)
    if length > 200 or (length > 100 and random.random() < 0.5):
        cropped = random.randint(min(length * 6 // 10, 170), min(length, 240))
        x = x[random.randint(0, length - cropped) * (random.random() < 0.6) :][:cropped]
    length = max(1, round(len(x) * 2 ** random.gauss(0, 0.12)))
    band_count = BAND_COUNT + random.choice([-2, -1, 0, 0, 0, 1, 2])
    x = functional.interpolate(x[None, None], (length, band_count), mode="bilinear")[0, 0]
    x = functional.pad(x, (0, BAND_COUNT - band_count))
    x = (x + sample_curves(1, 7, BAND_COUNT) * random.uniform(0, 0.04) * (x > 0)).clamp(min=0)
    if backgrounds and random.random() < 0.25:
        other = random.choice(backgrounds)
        other = other[torch.arange(length) % len(other)] / 255 - random.uniform(0.22, 0.55)
        x = (
            torch.logaddexp(x * _LOG_POWER_SCALE, other * _LOG_POWER_SCALE) / _LOG_POWER_SCALE
            - 0.02
        )
    if random.random() < 0.06:  # a low sample rate
        x[:, random.randint(40, 60) :] = 0
    if random.random() < 0.3:
        x[:, random.randrange(60) :][:, : random.randint(1, 5)] -= 0.1
    # A quiet event of a long recording does not reach the level 1.
    attenuation = random.uniform(0, 0.2) * (random.random() < 0.15)
    return (x + 1 - x.max() - attenuation).clamp(min=0) * (x > 0)


def embed_levels(network: StudentNetwork, levels: list[Tensor]) -> Tensor:
    """Run `network` on groups of spectrograms of similar lengths, which need little padding."""
    frame_counts = torch.tensor([len(each) for each in levels])
    order, outputs = frame_counts.argsort(), []
    for indices in order.split(32):
        batch = torch.nn.utils.rnn.pad_sequence([levels[i] for i in indices], batch_first=True)
        batch = functional.pad(batch, (0, 0, 0, -batch.shape[1] % TIME_STRIDE))
        outputs.append(network(batch, frame_counts[indices]))
    return torch.cat(outputs)[order.argsort()]


@torch.no_grad()
def predict_vectors(network: StudentNetwork, levels: list[Tensor]) -> Tensor:
    vectors = embed_levels(network.eval(), [each / 255 for each in levels])
    network.train()
    return vectors


def compute_loss(predicted: Tensor, targets: Tensor, text: Tensor) -> Tensor:
    """Add to the cosine distance the KL divergences of the similarities to terms and examples."""

    def compute_divergence(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
        logits = ((scores / temperature).log_softmax(1) for scores in (student, teacher))
        return functional.kl_div(*logits, reduction="batchmean", log_target=True)

    diagonal = 9 * torch.eye(len(targets))
    similarities = predicted @ predicted.T - diagonal, targets @ targets.T - diagonal
    return (
        (1 - (predicted * targets).sum(1)).mean()
        + 0.25 * compute_divergence(predicted @ text.T, targets @ text.T, TEXT_TEMPERATURE)
        + 0.15 * compute_divergence(*similarities, BATCH_TEMPERATURE)
    )


@torch.no_grad()
def apply_muon_step(parameter: Tensor, momentum: Tensor, learning_rate: float) -> None:
    """Step along the orthogonalized Nesterov momentum (Muon, Jordan et al. 2024).

    `torch.optim.Muon` works in bfloat16, which is many times slower on most CPUs.
    """
    momentum.mul_(MOMENTUM).add_(parameter.grad)
    x = (parameter.grad + MOMENTUM * momentum).flatten(1)
    is_tall = x.shape[0] > x.shape[1]
    x = (x.T if is_tall else x) / (x.norm() + 1e-7)
    for linear, cubic, quintic in _NEWTON_SCHULZ_COEFFICIENTS:
        gram = x @ x.T
        x = linear * x + (cubic * gram + quintic * gram @ gram) @ x
    update = (x.T if is_tall else x).reshape(parameter.shape) * 0.2 * max(x.shape) ** 0.5
    parameter.mul_(1 - learning_rate * WEIGHT_DECAY).sub_(update, alpha=learning_rate)


def train_network(label_directory: Path, texts_path: Path, step_count: int) -> None:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    random.seed(0)
    excerpts, views = (load_examples(label_directory, kind) for kind in ("excerpts", "views"))
    subspace, levels = load_subspace(), excerpts.levels + views.levels
    embeddings = torch.cat([excerpts.embeddings, views.embeddings]).numpy()
    targets = torch.tensor(subspace.project_audio(embeddings))
    text = torch.tensor(subspace.project_text(np.load(texts_path)["vectors"]))
    is_validation = torch.tensor([is_validation_path(path) for path in excerpts.paths])
    validation = is_validation.nonzero()[:, 0]
    weights = compute_rarity_weights(excerpts) * len(is_validation) * ~is_validation
    weights = torch.cat([weights, torch.full([len(views.levels)], 2.0)])
    backgrounds = [
        x
        for x, weight in zip(levels, weights, strict=True)
        if weight and len(x) > 190 and x.float().mean(1).std() < 12
    ]

    network = StudentNetwork().to(memory_format=torch.channels_last)
    parameters = dict(network.named_parameters())
    # Orthogonalizing the head's large matrix would take as long as the rest of a step.
    names = {name for name in parameters if name.endswith("weight")}
    names -= {"convolutions.0.weight", "hidden.weight"}
    momenta = [(parameters[name], torch.zeros_like(parameters.pop(name))) for name in sorted(names)]
    optimizer = torch.optim.AdamW(parameters.values(), betas=(0.9, 0.98), weight_decay=0.05)
    for step in range(1, step_count + 1):
        learning_rate = LEARNING_RATE * min(step / 20, 1, (1 - step / step_count) / 0.6)
        optimizer.param_groups[0]["lr"] = 0.4 * learning_rate
        indices = torch.multinomial(weights, BATCH_SIZE, replacement=True)
        predicted = embed_levels(network, [augment_levels(levels[i], backgrounds) for i in indices])
        network.zero_grad()
        compute_loss(predicted, targets[indices], text).backward()
        optimizer.step()
        for parameter, momentum in momenta:
            apply_muon_step(parameter, momentum, learning_rate)
        if (step_count - step) % max(1, step_count // 10) == 0:
            predicted = predict_vectors(network, [levels[index] for index in validation])
            cosine = (predicted * targets[validation]).sum(1).mean()
            print(f"step {step}: cosine to the teacher on held-out packs {cosine:.3f}", flush=True)
            np.savez(WEIGHTS_PATH, **network.export_weights())
    np.savez(
        label_directory / "corpus.npz",
        paths=np.array([path.encode() for path in excerpts.paths]),
        is_validation=is_validation,
        clap=targets[: len(is_validation)].half(),
        distilled=predict_vectors(network, excerpts.levels).half(),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train the distilled network.")
    parser.add_argument("label_directory", type=Path)
    parser.add_argument("texts_path", type=Path)
    parser.add_argument("--step-count", type=int, default=3_400)
    train_network(**vars(parser.parse_args()))
