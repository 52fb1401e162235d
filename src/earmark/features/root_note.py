"""The fundamental frequency of a single note, by a harmonic sieve on its spectral peaks."""

import numpy as np

from earmark.array_types import Float32Array, FloatArray
from earmark.jit.decorator import kernel

MIN_HZ, MAX_HZ = 26.0, 4500.0
#: The excess of power at the harmonics over power between them, as a fraction of all the power.
MIN_HARMONICITY = 0.5
#: The strongest partial may move this many cents between the halves of the note.
MAX_DRIFT_CENTS = 35.0

_MAX_SECONDS, _MIN_SECONDS, _MIN_CYCLE_COUNT = 1.0, 0.06, 10
# A note starts at the first and ends at the last 10 ms with these fractions of the peak power.
_ATTACK_POWER, _RELEASE_POWER = 0.1, 3e-3
_MAX_PEAK_COUNT, _MAX_HARMONIC, _MAX_DIVISOR, _ANCHOR_COUNT = 32, 24, 10, 4
# A peak exceeds this fraction of the highest peak, and this multiple of the median around it.
_MIN_PEAK_AMPLITUDE, _MIN_PEAK_PROMINENCE = 0.015, 5.0


def estimate_fundamental(samples: Float32Array, *, rate: int) -> float | None:
    """Estimate the fundamental frequency of the note in `samples`.

    Parameters
    ----------
    samples : float32 array, shape (sample_count,)
        One sound, which may have silence around it.
    rate : int
        Sample rate in Hz.

    Returns
    -------
    float or None
        Hz, or None if the sound is noisy, inharmonic, too short, or glides.
    """
    note = _trim_note(samples, rate)
    if len(note) < _MIN_SECONDS * rate:
        return None
    length = max(4096, 1 << (len(note) - 1).bit_length())
    magnitudes, hz_per_bin = _compute_magnitudes(note, length), rate / length
    frequencies, amplitudes = _find_peaks(magnitudes, hz_per_bin)
    if not len(frequencies):
        return None
    hz = _apply_sieve(frequencies, amplitudes)
    if hz * len(note) < _MIN_CYCLE_COUNT * rate:
        return None
    if _measure_harmonicity(magnitudes, hz / hz_per_bin, length / len(note)) < MIN_HARMONICITY:
        return None
    halves = _compute_magnitudes(note[: len(note) // 2 * 2].reshape(2, -1), length // 2)
    index = round(frequencies[0] / hz_per_bin / 2)
    radius = max(2, min(round(0.12 * index), round(hz / hz_per_bin / 4)))
    first, second = (_find_centroid(half, index, radius) for half in halves)
    return hz if abs(1200 * np.log2(first / second)) <= MAX_DRIFT_CENTS else None


def _trim_note(samples: Float32Array, rate: int) -> Float32Array:
    hop_length = rate // 100
    frames = samples[: len(samples) // hop_length * hop_length].reshape(-1, hop_length)
    power = np.vecdot(frames, frames)
    if not power.any():
        return samples[:0]
    first = max(0, int((power >= _ATTACK_POWER * power.max()).argmax()) - 2)
    stop = len(power) - int((power[::-1] >= _RELEASE_POWER * power.max()).argmax())
    return samples[first * hop_length : stop * hop_length][: round(_MAX_SECONDS * rate)]


def _compute_magnitudes(frames: Float32Array, length: int) -> Float32Array:
    phase = np.arange(frames.shape[-1], dtype=np.float32) * np.float32(np.pi / frames.shape[-1])
    magnitudes: Float32Array = np.abs(
        np.fft.rfft(frames * np.sin(phase) ** 2, length, norm="ortho")
    )
    return magnitudes


@kernel
def _find_centroid(magnitudes: Float32Array, centre: int, radius: int) -> float:
    """The power-weighted mean index within `radius` of `centre`."""
    total, moment = 1e-30, 1e-30 * centre
    for index in range(max(centre - radius, 1), min(centre + radius + 1, len(magnitudes))):
        total += float(magnitudes[index]) ** 2
        moment += float(magnitudes[index]) ** 2 * index
    return moment / total


@kernel
def _find_peaks(magnitudes: Float32Array, hz_per_bin: float) -> tuple[FloatArray, FloatArray]:
    """The frequencies and amplitudes of the prominent peaks. The strongest is first."""
    frequencies, amplitudes = np.zeros(_MAX_PEAK_COUNT), np.zeros(_MAX_PEAK_COUNT)
    first, count, highest = max(int(MIN_HZ / hz_per_bin), 1), 0, 1e-20
    for index in range(first, len(magnitudes)):
        highest = max(highest, magnitudes[index])
    for index in range(first, len(magnitudes) - 1):
        amplitude = magnitudes[index]
        if amplitude < _MIN_PEAK_AMPLITUDE * highest or amplitude < magnitudes[index + 1]:
            continue
        # Vibrato splits a partial into several maxima, which count as one.
        radius, is_maximum = int(max(0.03 * index, 12 / hz_per_bin)) + 1, True
        for other in range(max(index - radius, first), min(index + radius + 1, len(magnitudes))):
            if magnitudes[other] > amplitude:
                is_maximum = False
                break
        if not is_maximum:
            continue
        width = int(max(0.1 * index, 60 / hz_per_bin))
        neighbours, low_count = magnitudes[max(index - width, 0) : index + width], 0
        for neighbour in neighbours:
            low_count += _MIN_PEAK_PROMINENCE * neighbour < amplitude
        if 2 * low_count < len(neighbours):
            continue
        # Insert it by descending amplitude, dropping the weakest peak when the arrays are full.
        rank, count = count, min(count + 1, _MAX_PEAK_COUNT)
        while rank > 0 and amplitudes[rank - 1] < amplitude:
            if rank < count:
                frequencies[rank], amplitudes[rank] = frequencies[rank - 1], amplitudes[rank - 1]
            rank -= 1
        if rank < count:
            frequencies[rank] = _find_centroid(magnitudes, index, radius // 2 + 1) * hz_per_bin
            amplitudes[rank] = amplitude
    return frequencies[:count], amplitudes[:count]


@kernel
def _match_harmonics(
    frequencies: FloatArray, amplitudes: FloatArray, hz: float
) -> tuple[FloatArray, float]:
    """The peak amplitude at each multiple of `hz`, and the fundamental that those peaks imply."""
    matched, total, moment = np.zeros(_MAX_HARMONIC + 1), 1e-30, 0.0
    for peak in range(len(frequencies)):
        ratio = frequencies[peak] / hz
        harmonic = max(round(ratio), 1)
        if harmonic <= _MAX_HARMONIC and abs(ratio - harmonic) < min(0.02 * harmonic + 0.01, 0.2):
            matched[harmonic] = max(matched[harmonic], amplitudes[peak])
            # Low harmonics count most, because stiff strings stretch the high ones.
            total += amplitudes[peak] / harmonic
            moment += amplitudes[peak] * frequencies[peak] / harmonic**2
    return matched, moment / total


@kernel
def _apply_sieve(frequencies: FloatArray, amplitudes: FloatArray) -> float:
    """The subharmonic of a strong peak that explains the most peaks with the fewest gaps."""
    best_score, best_hz = 0.0, 0.0
    for anchor in range(min(len(frequencies), _ANCHOR_COUNT)):
        for divisor in range(1, _MAX_DIVISOR + 1):
            if not MIN_HZ <= frequencies[anchor] / divisor <= MAX_HZ:
                continue
            matched, hz = _match_harmonics(frequencies, amplitudes, frequencies[anchor] / divisor)
            score = present = expected = coverage = 0.0
            for harmonic in range(1, _MAX_HARMONIC + 1):
                weight = (matched[harmonic] / amplitudes[0]) ** 0.7
                score += weight * harmonic**-0.15
                present += min(1.0, weight / 0.25)
                expected += 1
                if weight > 0.35:
                    coverage = present / expected
            if score * coverage > best_score:
                best_score, best_hz = score * coverage, hz
    # Organs and reeds double a note an octave up, so the odd harmonics of its root are weak.
    while best_hz / 2 >= MIN_HZ:
        matched, _ = _match_harmonics(frequencies, amplitudes, best_hz / 2)
        odd_count = 0
        for harmonic in range(1, 10, 2):
            odd_count += matched[harmonic] > 0
        if odd_count < 3:
            break
        best_hz /= 2
    return best_hz


@kernel
def _measure_harmonicity(magnitudes: Float32Array, spacing: float, resolution: float) -> float:
    """See `MIN_HARMONICITY`. `spacing` is the fundamental and `resolution` 1 / length, in bins."""
    total, excess = 1e-30, 0.0
    for index in range(len(magnitudes)):
        power = float(magnitudes[index]) ** 2
        if index < 0.6 * spacing:  # the thump of a hammer or a pick says little about the note
            total += 0.3 * power
            continue
        distance = abs(index - round(index / spacing) * spacing)
        radius = min(max(0.025 * index, 1.5 * resolution), 0.25 * spacing)
        total += power
        if distance <= radius:
            excess += power
        elif distance >= 0.5 * spacing - radius:
            excess -= power
    return excess / total
