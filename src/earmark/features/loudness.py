"""Integrated loudness as ITU-R BS.1770 defines it, and the sample peak, of streamed audio."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from earmark.array_types import Float32Array
from earmark.jit.decorator import kernel

_ABSOLUTE_GATE_LUFS, _RELATIVE_GATE_RATIO, _OFFSET_DB = -70.0, 0.1, -0.691
# A gating block lasts 400 ms, and one starts every 100 ms.
_STEPS_PER_SECOND, _STEPS_PER_BLOCK = 10, 4
# Six time constants of the high-pass filter.
_WARM_UP_SECONDS = 0.025
_TILE_LENGTH = 64
_CHANNEL_WEIGHTS = {"LFE": 0.0, "LFE2": 0.0, "SL": 1.41, "SR": 1.41, "BL": 1.41, "BR": 1.41}
# The analogue prototypes of the standard's 48 kHz filters, from which other rates are designed.
_SHELF_HZ, _SHELF_Q, _SHELF_GAIN_DB = 1681.974450955533, 0.7071752369554196, 3.999843853973347
_SHELF_BANDWIDTH_EXPONENT = 0.4996667741545416
_HIGH_PASS_HZ, _HIGH_PASS_Q = 38.13547087602444, 0.5003270373238773


class LoudnessMeter:
    """Measures consecutive blocks of audio.

    Parameters
    ----------
    rate : int
        Sample rate in Hz.
    channel_names : sequence of str
        FFmpeg's name of each channel, such as "FL" or "LFE".
    """

    def __init__(self, rate: int, channel_names: Sequence[str]) -> None:
        self._coefficients = _design_k_weighting(rate)
        self._weights = np.array([_CHANNEL_WEIGHTS.get(name, 1.0) for name in channel_names])
        self._step_length = round(rate / _STEPS_PER_SECOND)
        self._warm_up_length = round(rate * _WARM_UP_SECONDS)
        self._buffer = np.zeros((len(channel_names), self._warm_up_length), np.float32)
        self._step_energies: list[float] = []
        #: The largest absolute sample so far, with full scale 1.
        self.peak = 0.0

    def add_block(self, block: Float32Array) -> None:
        """Add samples of shape (channel_count, sample_count)."""
        self.peak = max(self.peak, float(block.max(initial=0)), -float(block.min(initial=0)))
        buffer = np.empty((len(block), self._buffer.shape[1] + block.shape[1]), np.float32)
        np.concatenate([self._buffer, block], axis=1, out=buffer)
        energies = _compute_step_energies(
            buffer, self._coefficients, self._step_length, self._warm_up_length
        )
        self._step_energies += (self._weights @ energies).tolist()
        self._buffer = buffer[:, energies.shape[1] * self._step_length :]

    def compute_loudness(self) -> float | None:
        """The integrated loudness in LUFS, or None below -70 LUFS. Call it after the last block.

        Audio shorter than a gating block is measured as if silence followed it.
        """
        if (missing_count := _STEPS_PER_BLOCK - len(self._step_energies)) > 0:
            shape = (len(self._weights), missing_count * self._step_length)
            self.add_block(np.zeros(shape, np.float32))
        energies = self._step_energies
        powers = np.convolve(energies, np.ones(_STEPS_PER_BLOCK), "valid")
        powers /= _STEPS_PER_BLOCK * self._step_length
        powers = powers[powers > 10 ** ((_ABSOLUTE_GATE_LUFS - _OFFSET_DB) / 10)]
        if not len(powers):
            return None
        gated = powers[powers > _RELATIVE_GATE_RATIO * powers.mean()]
        return _OFFSET_DB + 10 * math.log10(gated.mean())


@cache
def _design_k_weighting(rate: int) -> Float32Array:
    """The shelf's b0, b1, b2, a1 and a2, then the high-pass filter's a1 and a2."""

    def design_poles(hz: float, q: float) -> tuple[float, float, list[float]]:
        k = math.tan(math.pi * min(hz / rate, 0.45))
        a0 = 1 + k / q + k * k
        return k, a0, [2 * (k * k - 1) / a0, (1 - k / q + k * k) / a0]

    k, a0, shelf_poles = design_poles(_SHELF_HZ, _SHELF_Q)
    gain = 10 ** (_SHELF_GAIN_DB / 20)
    bandwidth = gain**_SHELF_BANDWIDTH_EXPONENT * k / _SHELF_Q
    zeros = np.array([gain + bandwidth + k * k, 2 * (k * k - gain), gain - bandwidth + k * k]) / a0
    return np.array(
        [*zeros, *shelf_poles, *design_poles(_HIGH_PASS_HZ, _HIGH_PASS_Q)[2]], np.float32
    )


@kernel
def _compute_step_energies(
    buffer: Float32Array, coefficients: Float32Array, step_length: int, warm_up_length: int
) -> Float32Array:
    """The K-weighted energy of each whole step after the warm-up: (channel_count, step_count).

    A recursive filter cannot be vectorized along time. Each step is therefore filtered on its own
    SIMD lane, starting `warm_up_length` samples early.
    """
    b0, b1, b2, a1, a2, c1, c2 = coefficients
    step_count = (buffer.shape[1] - warm_up_length) // step_length
    lane_count = len(buffer) * step_count
    padded_count = (lane_count + 31) // 32 * 32
    tile = np.zeros((_TILE_LENGTH, padded_count), np.float32)
    u1, u2 = np.zeros(padded_count, np.float32), np.zeros(padded_count, np.float32)
    v1, v2 = np.zeros(padded_count, np.float32), np.zeros(padded_count, np.float32)
    energies = np.zeros(padded_count, np.float32)
    for first in range(0, warm_up_length + step_length, _TILE_LENGTH):
        length = min(_TILE_LENGTH, warm_up_length + step_length - first)
        for lane in range(lane_count):
            samples = buffer[lane // step_count, lane % step_count * step_length + first :]
            for index in range(length):
                tile[index, lane] = samples[index]
        for index in range(length):
            inputs, weight = tile[index], np.float32(first + index >= warm_up_length)
            for lane in range(padded_count):
                # Transposed direct form II. The constant keeps silence from decaying into slow
                # denormal numbers.
                x = inputs[lane] + np.float32(1e-9 * (index & 1))
                y = b0 * x + u1[lane]
                u1[lane] = b1 * x - a1 * y + u2[lane]
                u2[lane] = b2 * x - a2 * y
                z = y + v1[lane]
                v1[lane] = v2[lane] - np.float32(2) * y - c1 * z
                v2[lane] = y - c2 * z
                energies[lane] += weight * z * z
    return energies[:lane_count].reshape(len(buffer), step_count)
