"""Measure one source: the hash of its samples, its bandwidth and its audible range."""

import hashlib
from dataclasses import dataclass

import numpy as np

from earmark.array_types import FloatArray
from earmark.audio.decoder import open_audio
from earmark.audio.source import Source
from earmark.similarity.verification.audio_format import AudioFormat

_FRAME_LENGTH, _FRAME_STRIDE = 512, 4
# A low-pass filter shows as a fall of the long-term spectrum by 25 dB within a few bins.
_CUTOFF_RATIO, _CUTOFF_BINS, _MIN_CUTOFF_HZ = 300, 8, 3500
# Audio at the ends is silence below this fraction of the peak amplitude: -66 dB.
_SILENCE_THRESHOLD = 0.0005


@dataclass(frozen=True, slots=True)
class AudioProfile:
    """Properties of decoded audio."""

    format: AudioFormat
    #: Equal for two sources only if their samples, sample rate and channel count are.
    sample_digest: str
    #: The cutoff that a codec or an earlier sample rate left, or else the Nyquist frequency.
    bandwidth_hz: float
    #: The range between the silence at the ends, in seconds from the first sample measured.
    audible_start: float
    audible_end: float
    #: False if the file is truncated or damaged.
    is_intact: bool


def measure_profile(source: Source, start: float = 0.0, end: float | None = None) -> AudioProfile:
    """Decode `source` from `start` to `end` seconds, and measure its profile."""
    with open_audio(source) as reader:
        digest = hashlib.sha256(f"{reader.rate} {reader.channels}".encode())
        spectrum, sample_count = np.zeros(_FRAME_LENGTH // 2 + 1), 0
        frame_starts, frame_peaks = [np.zeros(1, int)], [np.zeros(1, np.float32)]
        for block in reader.iter_blocks(start, end):
            # Adding 0 turns -0.0 into 0.0.
            digest.update(np.add(block.T, np.float32(0), order="C").data)
            frames = np.pad(block, ((0, 0), (0, -block.shape[1] % _FRAME_LENGTH)))
            frames = frames.reshape(len(block), -1, _FRAME_LENGTH)
            frame_peaks.append(np.abs(frames).max(axis=2).max(axis=0))
            frame_starts.append(sample_count + _FRAME_LENGTH * np.arange(frames.shape[1]))
            sample_count += block.shape[1]
            windowed = frames[:, ::_FRAME_STRIDE] * np.blackman(_FRAME_LENGTH).astype(np.float32)
            spectrum += (np.abs(np.fft.rfft(windowed)) ** 2).sum(axis=(0, 1))
        audio_format, is_intact = AudioFormat.from_reader(reader), not reader.get_warnings()
    peaks = np.concatenate(frame_peaks)
    audible_starts = np.concatenate(frame_starts)[peaks >= _SILENCE_THRESHOLD * peaks.max()]
    return AudioProfile(
        audio_format,
        digest.hexdigest(),
        _compute_bandwidth(spectrum, audio_format.sample_rate),
        int(audible_starts[0]) / audio_format.sample_rate,
        min(int(audible_starts[-1]) + _FRAME_LENGTH, sample_count) / audio_format.sample_rate,
        is_intact,
    )


def _compute_bandwidth(spectrum: FloatArray, sample_rate: int) -> float:
    envelope = np.maximum.accumulate(spectrum[::-1])[::-1]
    is_cutoff = envelope[:-_CUTOFF_BINS] > _CUTOFF_RATIO * envelope[_CUTOFF_BINS:]
    cutoff_hz = np.flatnonzero(is_cutoff).max(initial=0) * sample_rate / _FRAME_LENGTH
    return float(cutoff_hz) if cutoff_hz >= _MIN_CUTOFF_HZ else sample_rate / 2
