"""Onset strength: the half-wave rectified spectral flux of a few frequency bands."""

import numpy as np

from earmark.array_types import AudioBlocks, Float32Array, IntArray
from earmark.features.spectrum import compute_power_spectra, iter_frames
from earmark.jit.decorator import kernel

#: Seconds between frames of the onset strength, to within one sample.
HOP_SECONDS = 0.016
#: Four bands of the square root of magnitude, which follows soft onsets, then two bands of
#: magnitude, which follows accents: the first of those is the kick drum's.
CHANNEL_COUNT = 6

_BAND_EDGES_HZ = (0, 150, 500, 1500, 4000)
# The flux of these frames at each end comes from the edges of the file.
_EDGE_FRAMES = 2


def get_hop_length(rate: int) -> int:
    """The samples between frames of the onset strength at `rate` Hz."""
    return round(HOP_SECONDS * rate)


def compute_onset_strength(blocks: AudioBlocks, *, rate: int) -> Float32Array:
    """Compute the onset strength of mono audio.

    Parameters
    ----------
    blocks : iterable of float32 arrays, shape (sample_count,)
    rate : int
        Sample rate in Hz, at least 8,000.

    Returns
    -------
    float32 array, shape (frame_count, CHANNEL_COUNT)
        Frame `t` is centred on sample `t * get_hop_length(rate)`.
    """
    hop_length = get_hop_length(rate)
    edges = np.round(np.array(_BAND_EDGES_HZ) * (2 * hop_length / rate)).astype(np.uint64)
    history = np.zeros((2, edges[-1]), np.float32)
    batches = [
        _compute_flux(compute_power_spectra(frames), edges, history)
        for frames in iter_frames(blocks, frame_length=2 * hop_length, hop_length=hop_length)
    ]
    strength = np.concatenate(batches)
    strength[:_EDGE_FRAMES] = strength[-_EDGE_FRAMES:] = np.mean(strength, axis=0)
    return strength


@kernel
def _compute_flux(power: Float32Array, edges: IntArray, history: Float32Array) -> Float32Array:
    """Each bin's increase over the larger of its last two values, which `history` carries on.

    Comparing with two frames suppresses the beating of partials that share a bin.
    """
    flux = np.zeros((len(power), CHANNEL_COUNT), np.float32)
    previous, before_previous, zero = history[0], history[1], np.float32(0)
    for frame in range(len(power)):
        spectrum = power[frame]
        for band in range(len(edges) - 1):
            root_flux = magnitude_flux = zero
            for index in range(edges[band], edges[band + 1]):
                magnitude = np.sqrt(spectrum[index])
                root, reference = np.sqrt(magnitude), max(previous[index], before_previous[index])
                root_flux += max(root - reference, zero)
                magnitude_flux += max(magnitude - reference * reference, zero)
                before_previous[index] = previous[index]
                previous[index] = root
            flux[frame, band] = root_flux
            flux[frame, 4 + min(band, 1)] += magnitude_flux
    return flux
