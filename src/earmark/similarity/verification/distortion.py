"""Detect processing whose residual is as weak as codec noise, but depends on the signal.

Codec noise is uncorrelated with the signal. The residual of reverb correlates with the signal's
past, and the residual of saturation with its instantaneous magnitude.
"""

import numpy as np
from numpy import fft

from earmark.array_types import Array, Float32Array
from earmark.similarity.verification.alignment import get_fft_length

# In STFT hops of about 12 ms. Shorter delays are within a codec's own temporal smearing.
_MIN_DELAY, _MAX_DELAY = 3, 24
_MAX_BINS = 96
_BIN_POWER_FLOOR = 1e-3
# Subtracting the chance correlation more than once leaves a margin for its variance.
_CONTROL_WEIGHT = 1.5
_EPSILON = 1e-30


class DistortionMeter:
    """Accumulates the power of echoes and of waveshaping, relative to the signal's power."""

    def __init__(self) -> None:
        self._echo_power = self._echo_weight = self._nonlinear_power = self._signal_power = 0.0

    def add_samples(self, a: Float32Array, b: Float32Array) -> None:
        """Project the residual of two aligned chunks on the nonlinear part of `x * abs(x)`."""
        signal, residual = (x.ravel() for x in _split_residual(a, b))
        power = float(signal @ signal) + _EPSILON
        shaped = signal * np.abs(signal)
        shaped -= np.float32(shaped @ signal / power) * signal
        self._nonlinear_power += float(shaped @ residual) ** 2 / (float(shaped @ shaped) + _EPSILON)
        self._signal_power += power

    def add_spectra(self, a: Array, b: Array) -> None:
        """Correlate the residual of two STFTs (channel, frame, bin) with delayed signal frames."""
        signal, residual = _split_residual(a[..., 1:_MAX_BINS], b[..., 1:_MAX_BINS])
        size = get_fft_length(signal.shape[1] + _MAX_DELAY)
        products = fft.fft(residual, size, axis=1) * fft.fft(signal, size, axis=1).conj()
        correlation = np.abs(fft.ifft(products, axis=1))
        power = (np.abs(signal) ** 2).sum(axis=1)
        power = power + _BIN_POWER_FLOOR * power.max() + _EPSILON
        taps = (correlation / power[:, None]) ** 2
        # Chance correlation is equal at positive and negative delays, and an echo is causal.
        delays = np.arange(_MIN_DELAY, _MAX_DELAY)
        weights = np.sqrt(power) - np.sqrt(power.min())
        self._echo_power += float(
            ((taps[:, delays] - _CONTROL_WEIGHT * taps[:, -delays]).sum(axis=1) * weights).sum()
        )
        self._echo_weight += float(weights.sum())

    @property
    def echo_ratio(self) -> float:
        """The power of the echoes that only one signal has, relative to the signal's."""
        return self._echo_power / (self._echo_weight + _EPSILON)

    @property
    def nonlinear_ratio(self) -> float:
        """The power of the waveshaping distortion, relative to the signal's."""
        return self._nonlinear_power / (self._signal_power + _EPSILON)


def _split_residual(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the mean and the difference of `a` and `b`, after matching their power and sign."""
    gain = np.sqrt((float(np.vdot(a, a).real) + _EPSILON) / (float(np.vdot(b, b).real) + _EPSILON))
    scaled = b * np.float32(np.copysign(min(gain, 1e6), np.vdot(a, b).real))
    return (a + scaled) / 2, scaled - a
