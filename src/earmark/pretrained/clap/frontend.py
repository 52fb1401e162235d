"""CLAP's input: a log-mel spectrogram, cut into strips whose lengths the audio tower accepts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from earmark.array_types import Float32Array, IntArray
from earmark.features.spectrum import build_mel_filterbank, compute_power_spectra, iter_frames

#: Audio is scaled to this peak.
PEAK = 0.9
#: Shorter audio is padded with silence before it is repeated, or a click would become a buzz.
MIN_SECONDS = 1.0
# The stock model resizes the spectrogram of its 10 s window to this many frames.
_STOCK_FRAME_COUNT = 1024
_STRIP_LENGTHS = (128, 256, 512)


class ClapFrontend:
    """Computes spectrograms as Transformers' feature extractor with the settings `config` does."""

    def __init__(self, config: Mapping[str, Any], *, has_fusion: bool) -> None:
        self.sample_rate: int = config["sampling_rate"]
        #: In samples. Framing at this hop replaces the stock model's resizing.
        self.hop_length: int = round(config["max_length_s"] * self.sample_rate / _STOCK_FRAME_COUNT)
        self._frame_length = config["fft_window_size"]
        # The checkpoints with fusion were trained with torchaudio's filters, others with librosa's.
        build_filterbank = _build_htk_filterbank if has_fusion else build_mel_filterbank
        self._filterbank = build_filterbank(
            rate=self.sample_rate,
            frame_length=self._frame_length,
            band_count=config["feature_size"],
            low_hz=config["frequency_min"],
            high_hz=config["frequency_max"],
        )

    def compute_log_mel(self, samples: Float32Array) -> Float32Array:
        """Return the (frames, bands) spectrogram in dB of `samples`, normalized and padded."""
        padded = np.zeros(max(len(samples), round(MIN_SECONDS * self.sample_rate)), np.float32)
        padded[: len(samples)] = samples * np.float32(
            PEAK / (np.abs(samples).max(initial=0) + 1e-20)
        )
        batches = iter_frames([padded], frame_length=self._frame_length, hop_length=self.hop_length)
        mel = np.concatenate([compute_power_spectra(batch) @ self._filterbank for batch in batches])
        log_mel: Float32Array = 10 * np.log10(np.maximum(mel, np.float32(1e-10)))
        return log_mel


def split_into_strips(frame_count: int) -> list[IntArray]:
    """Return the frame indices of each strip. Together they cover every frame.

    A lone strip is filled by repeating its frames. The last of several overlaps the one before it.
    """
    strips: list[IntArray] = []
    for start in range(0, frame_count, _STRIP_LENGTHS[-1]):
        length = next((n for n in _STRIP_LENGTHS if n >= frame_count - start), _STRIP_LENGTHS[-1])
        strips.append((max(0, min(start, frame_count - length)) + np.arange(length)) % frame_count)
    return strips


def _build_htk_filterbank(
    *, rate: int, frame_length: int, band_count: int, low_hz: float, high_hz: float
) -> Float32Array:
    """Build triangular filters of unit height on the HTK mel scale, shape (bins, band_count)."""
    edges = np.geomspace(700 + low_hz, 700 + high_hz, band_count + 2) - 700
    frequencies = np.fft.rfftfreq(frame_length, 1 / rate)
    filters = [np.interp(frequencies, edges[i : i + 3], (0, 1, 0)) for i in range(band_count)]
    return np.stack(filters, axis=1).astype(np.float32)
