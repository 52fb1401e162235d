"""Modulation depth at rates that the global descriptor's time slices are too wide to resolve.

Without it, a synthesized note with tremolo or vibrato would match the unmodulated note.
"""

import numpy as np

from earmark.array_types import Float32Array, FloatArray
from earmark.jit.decorator import kernel

#: Each frame is compared with the frames at lags of 1, 2, 4 and 8.
LAG_COUNT = 4

# Lossy codecs add about this much relative curvature to a steady tone.
_CURVATURE_FLOOR = 4e-4


def compute_modulation_depth(mel_power: Float32Array, frame_weights: FloatArray) -> FloatArray:
    """Compute the temporal curvature of `mel_power` at each lag, from 0 to 34 dB.

    The mean over frames is taken in decibels, so that a single onset contributes little.
    """
    curvature = np.empty((LAG_COUNT, len(mel_power)), np.float32)
    _compute_curvature(np.sqrt(mel_power), curvature)
    depth_db: FloatArray = 10 * np.log10(1 + curvature / _CURVATURE_FLOOR) @ frame_weights
    return depth_db


@kernel
def _compute_curvature(amplitudes: Float32Array, curvature: Float32Array) -> None:
    """Write the power of each frame's second difference, relative to its own and capped at 1."""
    frame_count = len(amplitudes)
    for lag_index in range(LAG_COUNT):
        lag = 1 << lag_index
        for t in range(frame_count):
            # Frames outside the signal are 0.
            before_weight = np.float32(0.5 * (t >= lag))
            after_weight = np.float32(0.5 * (t + lag < frame_count))
            before, after = amplitudes[max(t - lag, 0)], amplitudes[min(t + lag, frame_count - 1)]
            frame, residual_power, frame_power = amplitudes[t], np.float32(0), np.float32(1e-30)
            for band in range(len(frame)):
                residual = frame[band] - before_weight * before[band] - after_weight * after[band]
                residual_power += residual * residual
                frame_power += frame[band] * frame[band]
            curvature[lag_index, t] = residual_power / max(frame_power, residual_power)
