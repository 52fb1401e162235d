"""The encoding of a file, and the errors that this encoding can explain."""

from dataclasses import dataclass

import numpy as np

from earmark.array_types import FloatArray
from earmark.audio.decoder import AudioReader, FileReader

# Resamplers and encoders attenuate the top of the band below the Nyquist frequency.
_PASSBAND_FRACTION = 0.85
# The bandwidth that encoders preserve, by bit rate per channel.
_BIT_RATES, _BANDWIDTHS_HZ = (32_000, 48_000, 64_000), (9_000, 14_000, 15_000)
# The power in a band that a perceptual codec may discard as inaudible: -85 dBFS.
_LOSSY_NOISE_FLOOR = 3e-9
# Codecs and noise-shaped dither leave more noise above this frequency, by 12 dB an octave.
_NOISE_KNEE_HZ, _MAX_NOISE_GAIN = 8000, 100
_MAX_NOISE_SHAPED_RATE = 48_000
# Below this bit rate Opus joins a speech codec to its transform codec, with a dip at 8 kHz.
_MAX_HYBRID_OPUS_BIT_RATE, _HYBRID_OPUS_ERROR_SCALE = 56_000, 2.0
# AAC encoders drop bands, or replace them with noise, for a frame or two.
_AAC_ERROR_SCALE = 1.35


@dataclass(frozen=True, slots=True)
class AudioFormat:
    """How audio is encoded. The defaults describe samples in memory."""

    sample_rate: int
    channels: int
    codec: str | None = None
    #: None for a lossy codec.
    bit_depth: int | None = None
    #: In bit/s.
    bit_rate: int | None = None

    @classmethod
    def from_reader(cls, reader: AudioReader) -> AudioFormat:
        """Return the format of an open source."""
        if not isinstance(reader, FileReader):
            return cls(reader.rate, reader.channels)
        info = reader.stream_info
        return cls(reader.rate, reader.channels, info.codec, info.bit_depth, info.bit_rate)

    @property
    def is_lossless(self) -> bool:
        """Whether decoding returns the samples that were encoded."""
        return self.codec is None or self.bit_depth is not None

    @property
    def passband_hz(self) -> float:
        """The highest frequency that resampling to this sample rate preserves."""
        return _PASSBAND_FRACTION * self.sample_rate / 2

    @property
    def guaranteed_bandwidth_hz(self) -> float:
        """The highest frequency that encoding in this format cannot have removed."""
        if self.is_lossless:
            return self.sample_rate / 2
        # A low variable bit rate means simple audio, not a low cutoff.
        is_variable = self.codec in ("vorbis", "opus") or (
            self.codec == "mp3" and bool((self.bit_rate or 0) % 8000)
        )
        bit_rate = np.inf if is_variable or not self.bit_rate else self.bit_rate / self.channels
        bandwidth = round(float(np.interp(bit_rate, _BIT_RATES, _BANDWIDTHS_HZ)), -2)
        return min(bandwidth, self.passband_hz)

    @property
    def error_scale(self) -> float:
        """The level errors of this codec, relative to those of MP3."""
        if self.codec == "opus" and 0 < (self.bit_rate or 0) < _MAX_HYBRID_OPUS_BIT_RATE:
            return _HYBRID_OPUS_ERROR_SCALE
        return _AAC_ERROR_SCALE if self.codec == "aac" else 1.0

    def compute_noise_floor(self, band_edges: FloatArray) -> FloatArray:
        """Compute the power in each band that quantization may add, or the codec may discard."""
        noise_gain = np.clip((band_edges[1:] / _NOISE_KNEE_HZ) ** 4, 1, _MAX_NOISE_GAIN)
        if self.sample_rate > _MAX_NOISE_SHAPED_RATE:
            noise_gain[:] = 1
        if not self.is_lossless:
            return _LOSSY_NOISE_FLOOR * noise_gain
        step = 2.0 ** (1 - min(self.bit_depth or 24, 24))
        floor: FloatArray = step**2 * noise_gain * np.diff(band_edges) / (self.sample_rate / 2)
        return floor
