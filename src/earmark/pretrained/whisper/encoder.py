"""Embed events with Whisper's encoder, run on each event's own length.

An early layer represents timbre and the last one speech, so both are pooled. Their outputs share a
large mean and a few dominant directions. Those are estimated from synthetic signals at load time,
so any checkpoint works and nothing is fitted to one.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched, groupby
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import gelu

from earmark.array_types import Float32Array, FloatArray
from earmark.features.spectrum import build_mel_filterbank, compute_power_spectra, iter_frames
from earmark.pretrained.vectors import normalize_rows, project_randomly
from earmark.pretrained.whisper.calibration_signals import iter_calibration_signals
from earmark.pretrained.whisper.loading import load_network

_SAMPLE_RATE, _FRAME_LENGTH, _HOP_LENGTH = 16_000, 400, 160
# Silence at both ends, which also gives a click enough frames.
_PADDING_SECONDS = 0.1
#: Spectrograms are scaled so that their largest value is this power, as in ordinary speech.
PEAK_POWER = 10.0
# A frame's weight in pooling is its power to this exponent.
_POWER_EXPONENT = 0.3
# The weights of the (mean, trend) of the (early, last) layer.
_STATISTIC_WEIGHTS = np.array([[1.0, 1.3], [0.2, 0.5]], np.float32)
_BATCH_SIZE, _DIMENSION = 8, 256
_thread_count_lock = threading.Lock()


class WhisperEncoder:
    """The encoder of the Whisper model in `directory`, on `device`."""

    sample_rate = _SAMPLE_RATE

    def __init__(self, directory: Path, device: str = "cpu") -> None:
        self._network = load_network(directory, device)
        statistics = self._compute_statistics(list(iter_calibration_signals(_SAMPLE_RATE)))
        self._mean, self._std = statistics.mean(axis=0), statistics.std(axis=0) + 1e-6
        standardized = self._standardize(statistics)
        _, singular_values, self._components = np.linalg.svd(standardized, full_matrices=False)
        self._shrinkage = 1 - (1 + singular_values**2 / np.mean(singular_values**2)) ** -0.5

    def embed_events(self, samples: Float32Array, spans: FloatArray) -> Float32Array:
        """Embed each of the (start, end) `spans` of `samples`, in seconds and at most 30 s long."""
        bounds = np.rint(np.asarray(spans, float) * _SAMPLE_RATE).astype(int).clip(0)
        events = [samples[start:stop] for start, stop in bounds]
        vectors = self._standardize(self._compute_statistics(events))
        vectors -= (vectors @ self._components.T * self._shrinkage) @ self._components
        return normalize_rows(project_randomly(vectors, _DIMENSION))

    def compute_mel_power(self, samples: Float32Array) -> Float32Array:
        """Return the (frames, bands) mel spectrogram, scaled to peak at `PEAK_POWER`."""
        filterbank = build_mel_filterbank(
            rate=_SAMPLE_RATE,
            frame_length=_FRAME_LENGTH,
            band_count=self._network.config.num_mel_bins,
        )
        batches = iter_frames([samples], frame_length=_FRAME_LENGTH, hop_length=_HOP_LENGTH)
        mel = np.concatenate([compute_power_spectra(batch) @ filterbank for batch in batches])[:-1]
        return np.asarray(mel / (mel.max() + 1e-30) * PEAK_POWER + 1e-30, np.float32)

    def compute_hidden_states(self, mel_power: Float32Array) -> Float32Array:
        """Map (batch, frames, bands) to (batch, frames / 2, early and last layer, channels).

        This calls the network's own layers, without its check for an input of 30 seconds.
        """
        network = self._network
        log_mel = (np.log10(np.maximum(mel_power, PEAK_POWER * 1e-8)) + 4) / 4
        with _use_one_thread(), torch.inference_mode():
            x = torch.from_numpy(log_mel).to(network.device).transpose(1, 2)
            x = gelu(network.conv2(gelu(network.conv1(x)))).transpose(1, 2)
            x = x + network.embed_positions.weight[: x.shape[1]]
            for depth, layer in enumerate(network.layers):
                x = layer(x, None)
                if depth == (len(network.layers) - 1) // 4:
                    early = x
            return torch.stack([early, network.layer_norm(x)], dim=2).cpu().numpy()

    def _compute_statistics(self, events: Sequence[Float32Array]) -> Float32Array:
        """Return (events, mean and trend, layers, channels), weighted by each frame's power."""
        margin, statistics = round(_PADDING_SECONDS * _SAMPLE_RATE), []
        # Whisper cannot mask padding, so only events of one length share a batch.
        for length, group in groupby(events, len):
            padding = (margin, margin + -length % (2 * _HOP_LENGTH))
            for batch in batched(group, _BATCH_SIZE, strict=False):
                padded = [np.pad(normalize_rows(event), padding) for event in batch]
                mel = np.stack([self.compute_mel_power(event) for event in padded])
                weights = (
                    mel.reshape(len(mel), mel.shape[1] // 2, -1).sum(axis=2) ** _POWER_EXPONENT
                )
                weights /= weights.sum(axis=1, keepdims=True)
                trend = weights * np.cos(np.pi * (np.cumsum(weights, axis=1) - weights / 2))
                states = normalize_rows(self.compute_hidden_states(mel))
                statistics.append(np.einsum("sbt,btlc->bslc", np.stack([weights, trend]), states))
        return np.concatenate(statistics)

    def _standardize(self, statistics: Float32Array) -> Float32Array:
        weighted = (statistics - self._mean) / self._std * np.sqrt(_STATISTIC_WEIGHTS)[..., None]
        return np.asarray(weighted.reshape(len(statistics), -1), np.float32)


@contextmanager
def _use_one_thread() -> Iterator[None]:
    """Limit PyTorch to one thread, since the thread count changes how sums are rounded."""
    with _thread_count_lock:
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(thread_count)
