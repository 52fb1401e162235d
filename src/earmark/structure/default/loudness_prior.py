"""A prior that a chorus is louder than its surroundings.

Billboard has no audio, so these weights are set by hand and not trained.
"""

import numpy as np

from earmark.array_types import Float32Array, FloatArray
from earmark.structure.default.time_grid import compute_moving_average

# Log potential per output frame: 20 s at one standard deviation above the median has odds of 5.
_LEVEL_WEIGHT = 0.03
# A rise of one standard deviation over this many output frames multiplies the odds of a chorus
# start by 4, and a fall those of a chorus end.
_RISE_WEIGHT, _RISE_FRAMES = 1.4, 10
# In a song with a constant level, small differences carry no information.
_MIN_DEVIATION_DB = 2.0
_MAX_Z_SCORE = 1.5


def standardize_levels(levels: FloatArray) -> Float32Array:
    """Convert the level of each output frame, in dB, to a smoothed and clipped z-score."""
    # Quantiles, because a fade-out would inflate the standard deviation.
    low, median, high = np.quantile(compute_moving_average(levels, -2, 3), [0.16, 0.5, 0.84])
    deviation = max((high - low) / 2, _MIN_DEVIATION_DB)
    z_scores = (compute_moving_average(levels, -1, 2) - median) / deviation
    return np.asarray(z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE), np.float32)


def compute_loudness_potentials(levels: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Compute the log potentials of each output frame as a chorus's first, last and any frame."""
    z_scores = standardize_levels(levels)
    after = compute_moving_average(z_scores, 0, _RISE_FRAMES)
    rises = _RISE_WEIGHT * (after - compute_moving_average(z_scores, -_RISE_FRAMES, 0))
    return rises, np.append(-rises[1:], 0), _LEVEL_WEIGHT * z_scores
