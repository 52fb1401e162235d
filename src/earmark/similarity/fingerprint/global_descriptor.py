"""A fixed-size descriptor of a whole file, on a time axis normalized to its energy.

Seventeen time slices are centered on the temporal centroid and spaced by the temporal spread.
Silence at either end changes neither, so two copies are compared without alignment, and a click
has as many slices as a song. The descriptor is `SIZE` bytes, and libraries store this layout:

    spectrum    40   attenuation of each band from the strongest, in steps of 0.25 dB
    envelope    17   attenuation of each slice from the strongest, likewise
    spread       1   in steps of 1/48 octave, up to 2.4 s
    contrast     1   mean magnitude of the differences behind the detail bits, in steps of 0.01 dB
    purity       1   typical percentage of a frame's power that is in one band
    bass         3   see `find_bass_peaks`
    modulation   4   see `compute_modulation_depth`; 1 + steps of 0.25 dB, or 0 for pooled frames
    detail      64   16 x 32 bits: signs of the second difference over slices and bands

Separate performances of one sound share much of the spectrum and envelope, but little detail.
"""

import numpy as np

from earmark.array_types import Array, Float32Array, FloatArray
from earmark.similarity.fingerprint.bass_peaks import PEAK_COUNT
from earmark.similarity.fingerprint.modulation import LAG_COUNT, compute_modulation_depth

BAND_COUNT, SLICE_COUNT, DETAIL_BAND_COUNT, FIRST_DETAIL_BAND = 40, 17, 32, 4
#: Byte offsets of the fields.
ENVELOPE, SPREAD = BAND_COUNT, BAND_COUNT + SLICE_COUNT
CONTRAST, PURITY, BASS = SPREAD + 1, SPREAD + 2, SPREAD + 3
MODULATION, DETAIL = BASS + PEAK_COUNT, BASS + PEAK_COUNT + LAG_COUNT
SIZE = DETAIL + (SLICE_COUNT - 1) * DETAIL_BAND_COUNT // 8

STEPS_PER_DB, STEPS_PER_OCTAVE = 4, 48
#: A detail bit's weight falls linearly to 0 at these attenuations of its band and its slice.
DETAIL_BAND_RANGE, DETAIL_SLICE_RANGE = 80.0 * STEPS_PER_DB, 55.0 * STEPS_PER_DB
EPSILON = 1e-30

# In spreads from the centroid. Most sounds decay, so the slices extend further after it.
_SLICE_CENTERS = np.linspace(-1.25, 2, SLICE_COUNT, dtype=np.float32)
_SLICE_SPACING = _SLICE_CENTERS[1] - _SLICE_CENTERS[0]
# A click's slices must be wider than a frame, or they would depend on the frame phase.
_MIN_SPREAD_FRAMES = 6.0
# Frames are weighted by amplitude, and by power below this fraction of the peak, where tools trim.
_WEIGHT_KNEE = 0.01
# A steady tone sets no bit, and one large difference does not dominate the contrast.
_MIN_DIFFERENCE_DB, _MAX_DIFFERENCE_DB = 0.04, 2.0
_POWER_FLOOR = 1e-8


def compute_global_descriptor(
    mel_power: Float32Array, frames_per_row: int
) -> tuple[Array, float, float]:
    """Compute the descriptor without its bass peaks, and the centroid and spread in frames.

    Each row of `mel_power` is the sum of `frames_per_row` frames.
    """
    energy = mel_power @ np.ones(BAND_COUNT, np.float32)
    gain = 1 / (energy.max() + EPSILON)
    mel_power, energy = mel_power * gain, energy * gain
    frame_weights = energy / np.sqrt(energy + _WEIGHT_KNEE) + EPSILON
    frame_weights /= frame_weights.sum()
    times = np.arange(len(mel_power), dtype=np.float32)
    centroid = float(frame_weights @ times)
    times -= centroid
    spread = float(frame_weights @ times**2 + (_MIN_SPREAD_FRAMES / frames_per_row) ** 2) ** 0.5

    distances = times / (spread * _SLICE_SPACING) - (_SLICE_CENTERS / _SLICE_SPACING)[:, None]
    # The cap keeps the windows' tails out of the denormal range, where arithmetic is slow.
    cells = np.exp(-2 * np.minimum(distances**2, 15)) @ mel_power
    cells /= cells.max() + EPSILON
    cells += _POWER_FLOOR
    detail_db = 10 * np.log10(cells[:, FIRST_DETAIL_BAND:][:, : DETAIL_BAND_COUNT + 1])
    differences = np.diff(np.diff(detail_db, axis=0), axis=1).ravel()

    descriptor = np.zeros(SIZE, np.uint8)
    descriptor[:ENVELOPE] = _quantize_attenuation(cells.sum(axis=0))
    descriptor[ENVELOPE:SPREAD] = _quantize_attenuation(cells.sum(axis=1))
    octaves = np.log2(spread * frames_per_row / _MIN_SPREAD_FRAMES)
    descriptor[SPREAD] = min(255, round(STEPS_PER_OCTAVE * octaves))
    if frames_per_row == 1:
        depth_db = compute_modulation_depth(mel_power, frame_weights)
        descriptor[MODULATION:DETAIL] = STEPS_PER_DB * depth_db + 1.5
    bit_weights = compute_detail_weights(descriptor[None])[0] + EPSILON
    magnitudes = np.minimum(np.abs(differences), _MAX_DIFFERENCE_DB)
    descriptor[CONTRAST] = 100 * (magnitudes @ bit_weights) / bit_weights.sum()
    descriptor[PURITY] = 100 * np.vdot(mel_power, mel_power) / (energy @ energy + EPSILON)
    descriptor[DETAIL:] = np.packbits(differences > _MIN_DIFFERENCE_DB, bitorder="little")
    return descriptor, (centroid + 0.5) * frames_per_row - 0.5, spread * frames_per_row


def compute_detail_weights(descriptors: Array) -> FloatArray:
    """Compute a weight from 0 to 1 for each detail bit: shape (n, SIZE) to (n, 512)."""
    steps = np.maximum(descriptors[:, : SPREAD - 1], descriptors[:, 1:SPREAD], dtype=np.float32)
    bands = 1 - steps[:, None, FIRST_DETAIL_BAND:][:, :, :DETAIL_BAND_COUNT] / DETAIL_BAND_RANGE
    slices = np.maximum(0, 1 - steps[:, ENVELOPE:, None] / DETAIL_SLICE_RANGE)
    return (slices * bands).reshape(len(descriptors), -1)


def _quantize_attenuation(power: Float32Array) -> FloatArray:
    steps: FloatArray = np.minimum(10 * STEPS_PER_DB * np.log10(power.max() / power) + 0.5, 255)
    return steps
