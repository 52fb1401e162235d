"""Posterior probabilities of sections under a semi-Markov conditional random field.

A song is a sequence of labelled sections. The log potential of a section sums terms for its first
frame, its last frame, each of its frames, its length, and the transition from the previous label.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.array_types import FloatArray
from earmark.jit.decorator import kernel

#: Limits of a section's length, in output frames: 3 to 65 s. Longer sections are split.
MIN_SECTION_FRAMES, MAX_SECTION_FRAMES = 8, 176


class Potentials(NamedTuple):
    """Log potentials of one song."""

    #: (frames, labels) each.
    first: FloatArray
    last: FloatArray
    interior: FloatArray
    #: (labels, max length): column `n` is for a length of `n + 1` frames; -inf forbids it.
    lengths: FloatArray
    #: (previous label, next label)
    transitions: FloatArray


class Marginals(NamedTuple):
    """Posterior probabilities of one song."""

    #: (frames, labels): that a section with the label starts at the frame.
    starts: FloatArray
    #: (frames, labels): that the frame has the label.
    labels: FloatArray
    #: (frames, max length): that a section of the selected label has exactly this start and length.
    segments: FloatArray


def compute_marginals(potentials: Potentials, label: int) -> Marginals:
    """Run forward-backward. `label` selects the label of `Marginals.segments`."""
    first, last, interior, lengths, transitions = potentials
    before, through_last = _run_forward(potentials)
    reverse = Potentials(last[::-1], first[::-1], interior[::-1], lengths, transitions.T)
    after, from_first = (values[::-1] for values in _run_forward(reverse))
    log_partition = np.logaddexp.reduce(through_last[-1])
    starts = np.exp(before + from_first - log_partition)
    ends = np.exp(through_last + after - log_partition)

    cumulative = interior[:, label].cumsum(dtype=np.float64)
    heads = before[:, label] + first[:, label] + interior[:, label] - cumulative - log_partition
    tails = np.append(cumulative + last[:, label] + after[:, label], [-np.inf] * lengths.shape[1])
    windows = sliding_window_view(tails.astype(np.float32), lengths.shape[1])[: len(heads)]
    segments = np.exp(heads.astype(np.float32)[:, None] + windows + lengths[label])
    return Marginals(starts, (starts - ends).cumsum(axis=0) + ends, segments)


def _run_forward(potentials: Potentials) -> tuple[FloatArray, FloatArray]:
    """Compute the log mass of all prefixes before a section's first frame, and through its last."""
    first, last, interior, lengths, transitions = (
        np.exp(values, dtype=np.float64, order="C") for values in potentials
    )
    frame_count, label_count = first.shape
    before, through_last = np.ones((frame_count + 1, label_count)), np.empty(first.shape)
    active, scales = np.zeros((label_count, frame_count + lengths.shape[1])), np.empty(frame_count)
    _forward(first, last, interior, lengths, transitions, active, scales, before, through_last)
    log_scales = np.append(0, np.log(scales).cumsum())[:, None]
    with np.errstate(divide="ignore"):
        return (np.log(before) + log_scales)[:-1], np.log(through_last) + log_scales[1:]


@kernel
def _forward(
    first: FloatArray,
    last: FloatArray,
    interior: FloatArray,
    lengths: FloatArray,
    transitions: FloatArray,
    active: FloatArray,
    scales: FloatArray,
    before: FloatArray,
    through_last: FloatArray,
) -> None:
    """Run the forward recursion on exponentiated potentials, rescaled at each frame.

    `active` holds the mass of the unfinished sections by label and start, latest start first.
    """
    frame_count, label_count = first.shape
    total = 1.0
    for frame in range(frame_count):
        scales[frame], inverse_scale, total = total, 1 / total, 0.0
        for label in range(label_count):
            masses, weights = active[label, frame_count - 1 - frame :], lengths[label]
            masses[0] = before[frame, label] * first[frame, label]
            factor, ending = interior[frame, label] * inverse_scale, 0.0
            for index in range(len(weights)):
                masses[index] *= factor
                total += masses[index]
                ending += masses[index] * weights[index]
            through_last[frame, label] = ending * last[frame, label]
        for label in range(label_count):
            incoming = 0.0
            for previous in range(label_count):
                incoming += through_last[frame, previous] * transitions[previous, label]
            before[frame + 1, label] = incoming
