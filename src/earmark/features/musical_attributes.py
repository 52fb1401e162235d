"""Classify a file as a one-shot, loop, track or recording, and estimate what applies to it."""

from typing import Literal, NamedTuple

import numpy as np

from earmark.array_types import Float32Array
from earmark.features.chroma import compute_chroma, compute_log_frequency_spectra
from earmark.features.key import estimate_key, is_tonal
from earmark.features.onset_strength import compute_onset_strength
from earmark.features.root_note import estimate_fundamental
from earmark.features.spectrum import compute_power_spectra, iter_frames
from earmark.features.tempo import estimate_tempo
from earmark.jit.decorator import kernel
from earmark.music_theory import convert_hz_to_midi

type Kind = Literal["one-shot", "loop", "track", "recording"]

#: The sample rate of the input, in Hz. Tempo and key are estimated at half of it.
RATE = 16_000
DECIMATED_RATE = RATE // 2
#: Only this much of a file is analyzed.
MAX_ANALYZED_SECONDS = 300
#: A longer file, such as a mix, has no single tempo or key.
MAX_PIECE_SECONDS = 1200
#: Shorter music is a loop. Longer music is a track unless it is a whole number of beats long.
MIN_TRACK_SECONDS = 30.0
MAX_ONE_SHOT_SECONDS = 30.0
CHROMA_HOP_SECONDS = 0.256

_CHROMA_FRAME_LENGTH, _CHROMA_HOP_LENGTH = 3072, round(CHROMA_HOP_SECONDS * DECIMATED_RATE)
# The middle two minutes of a song fix its tempo as well as all of it does.
_TEMPO_SAMPLE_COUNT = 120 * DECIMATED_RATE
_LEVEL_HOP_LENGTH = RATE // 20
# An attack rises by the first number of dB, to within the second of the peak.
_ATTACK_RISE_DB, _ACTIVE_RANGE_DB = 7.0, 20.0
# A sound that is active for no longer than this is a one-shot whatever its envelope.
_SHORT_SECONDS = 1.5
# A one-shot starts this soon, and has no longer gap. Levels this far under the peak are silence.
_MAX_LEAD_SECONDS, _MAX_GAP_SECONDS, _SILENCE_DB = 3.0, 0.5, 40.0


class MusicalAttributes(NamedTuple):
    """What the audio alone says. A value that does not apply, or is uncertain, is None."""

    kind: Kind
    bpm: float | None = None
    key: str | None = None
    #: A fractional MIDI note.
    pitch: float | None = None


class _Envelope(NamedTuple):
    attack_count: int
    #: The samples from the first to the last frame within `_ACTIVE_RANGE_DB` of the peak.
    active: slice
    #: Whether the file ends more than `_ACTIVE_RANGE_DB` under its peak.
    has_decayed: bool
    #: Whether the peak is in the first half second of the active part.
    is_percussive: bool


def estimate_musical_attributes(samples: Float32Array, duration: float) -> MusicalAttributes:
    """Estimate the kind, tempo, key and pitch of a file.

    Parameters
    ----------
    samples : float32 array, shape (sample_count,)
        Mono audio at `RATE` Hz: the whole file, or its first `MAX_ANALYZED_SECONDS`.
    duration : float
        The exact length of the whole file in seconds.

    Returns
    -------
    MusicalAttributes
    """
    envelope = _measure_envelope(samples) if duration <= MAX_ONE_SHOT_SECONDS else None
    if envelope and envelope.attack_count <= 1 and envelope.has_decayed and envelope.is_percussive:
        return MusicalAttributes("one-shot", pitch=_estimate_pitch(samples))

    decimated = decimate_by_two(samples)
    first = max(0, len(decimated) - _TEMPO_SAMPLE_COUNT) // 2
    middle = decimated[first : first + _TEMPO_SAMPLE_COUNT]
    onset_strength = compute_onset_strength([middle], rate=DECIMATED_RATE)
    tempo = estimate_tempo(onset_strength, rate=DECIMATED_RATE, duration=duration)
    if envelope and not tempo:
        active = samples[envelope.active]
        if len(active) <= _SHORT_SECONDS * RATE:
            return MusicalAttributes("one-shot", pitch=_estimate_pitch(samples))
        if (pitch := _estimate_sustained_pitch(active)) is not None:
            return MusicalAttributes("one-shot", pitch=pitch)

    spectra = compute_pitch_spectra(decimated)
    has_tonality = is_tonal(spectra)
    kind: Kind
    if tempo:
        kind = "loop" if tempo.beat_count or duration < MIN_TRACK_SECONDS else "track"
    elif has_tonality and duration >= MIN_TRACK_SECONDS:
        kind = "track"
    elif envelope and envelope.attack_count <= 2 and envelope.has_decayed:
        kind = "one-shot"
    else:
        kind = "recording"
    if duration > MAX_PIECE_SECONDS:
        return MusicalAttributes(kind)
    key = None
    if has_tonality:
        key = estimate_key(compute_chroma(spectra), hop_seconds=CHROMA_HOP_SECONDS)
    return MusicalAttributes(kind, tempo.bpm if tempo else None, key)


def compute_pitch_spectra(decimated: Float32Array) -> Float32Array:
    """Log-frequency spectra of audio at `DECIMATED_RATE`, one every `CHROMA_HOP_SECONDS`."""
    batches = iter_frames(
        [decimated[_CHROMA_HOP_LENGTH // 2 :]],
        frame_length=_CHROMA_FRAME_LENGTH,
        hop_length=_CHROMA_HOP_LENGTH,
    )
    powers = (compute_power_spectra(frames) for frames in batches)
    return np.vstack([compute_log_frequency_spectra(p, rate=DECIMATED_RATE) for p in powers])


@kernel
def decimate_by_two(samples: Float32Array) -> Float32Array:
    """Halve the rate with a three-tap filter.

    It lets cymbals alias into the top band, where their onsets are useful, but not into the bass.
    """
    decimated = np.empty(max(len(samples) - 1, 0) // 2, np.float32)
    for index in range(len(decimated)):
        total = samples[2 * index] + np.float32(2) * samples[2 * index + 1] + samples[2 * index + 2]
        decimated[index] = np.float32(0.25) * total
    return decimated


def _estimate_pitch(samples: Float32Array) -> float | None:
    hz = estimate_fundamental(samples, rate=RATE)
    return None if hz is None else convert_hz_to_midi(hz)


def _estimate_sustained_pitch(active: Float32Array) -> float | None:
    """The pitch at the start, if the middle has the same pitch class."""
    if (first := _estimate_pitch(active)) is None:
        return None
    middle = _estimate_pitch(active[len(active) // 2 :])
    return first if middle is not None and abs((first - middle + 6) % 12 - 6) < 0.5 else None


def _measure_envelope(samples: Float32Array) -> _Envelope | None:
    """The shape of a possible one-shot, or None if silence rules one out."""
    frame_count = len(samples) // _LEVEL_HOP_LENGTH
    if frame_count < 2:
        return _Envelope(1, slice(None), has_decayed=True, is_percussive=True)
    frames = samples[: frame_count * _LEVEL_HOP_LENGTH].reshape(frame_count, -1)
    levels = 10 * np.log10(np.vecdot(frames, frames) + 1e-20)
    levels -= levels.max()
    first, last = np.flatnonzero(levels >= -_ACTIVE_RANGE_DB)[[0, -1]].tolist()
    is_audible, frame_rate = levels >= -_SILENCE_DB, RATE / _LEVEL_HOP_LENGTH
    gap_seconds = np.count_nonzero(~is_audible[first:last]) / frame_rate
    if is_audible.argmax() / frame_rate > _MAX_LEAD_SECONDS or gap_seconds > _MAX_GAP_SECONDS:
        return None
    return _Envelope(
        _count_attacks(levels),
        slice(first * _LEVEL_HOP_LENGTH, (last + 1) * _LEVEL_HOP_LENGTH),
        has_decayed=last < frame_count - 1,
        is_percussive=(int(levels.argmax()) - first) * _LEVEL_HOP_LENGTH <= RATE // 2,
    )


@kernel
def _count_attacks(levels: Float32Array) -> int:
    """Count the rises of `levels`, in dB under the peak, with hysteresis."""
    attack_count, is_rising, extreme = 0, False, -np.inf
    for level in levels:
        if is_rising:
            is_rising = level > extreme - _ATTACK_RISE_DB / 2
            extreme = max(extreme, level) if is_rising else level
        elif level >= max(extreme + _ATTACK_RISE_DB, -_ACTIVE_RANGE_DB):
            attack_count, is_rising, extreme = attack_count + 1, True, level
        else:
            extreme = min(extreme, level)
    return attack_count
