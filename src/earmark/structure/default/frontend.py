"""Extract chroma, level and onsets from audio."""

from dataclasses import dataclass

import numpy as np

from earmark.array_types import Float32Array
from earmark.features.chroma import compute_chroma, compute_log_frequency_spectra
from earmark.features.onsets import compute_onset_powers, snap_to_beat
from earmark.features.spectrum import compute_power_spectra, iter_frames
from earmark.structure.default.time_grid import CHROMA_HOP_SECONDS, pool_frames

RATE = 11_025
_HOP_LENGTH, _ONSET_HOP_LENGTH = round(CHROMA_HOP_SECONDS * RATE), 64
# A frame is silent if its power is 50 dB below this quantile of the frame powers.
_REFERENCE_QUANTILE, _SILENCE_RATIO = 0.99, 10 ** (-50 / 10)


@dataclass(frozen=True, slots=True)
class SongFeatures:
    """Frame `t` lasts from `t` to `t + 1` times `CHROMA_HOP_SECONDS`."""

    #: (frames, 24), zero in silence.
    chroma: Float32Array
    #: (frames,): the mean of the broadband and the treble level, in dB.
    levels: Float32Array
    #: (frames, bins), from `compute_log_frequency_spectra`.
    spectra: Float32Array
    #: (hops, 2), from `compute_onset_powers`.
    onset_powers: Float32Array
    duration: float

    def snap_to_onset(self, time: float) -> float:
        """Move `time` to a strong onset nearby, if there is one."""
        hop_seconds = _ONSET_HOP_LENGTH / RATE
        return snap_to_beat(
            self.onset_powers, time, bounds=(0.0, self.duration), hop_seconds=hop_seconds
        )


def extract_song_features(samples: Float32Array) -> SongFeatures:
    """Extract the features of mono `samples` at `RATE`."""
    # With this padding, the central halves of the frames after the first tile the samples.
    margin = _HOP_LENGTH // 2
    padding = np.zeros(margin, np.float32)
    spectrum_batches, power_batches = [], []
    for batch in iter_frames(
        [padding, samples, padding], frame_length=2 * _HOP_LENGTH, hop_length=_HOP_LENGTH
    ):
        power = compute_power_spectra(batch)
        spectrum_batches.append(compute_log_frequency_spectra(power, rate=RATE))
        centers = batch[:, margin:-margin]
        power_batches.append(compute_onset_powers(centers, hop_length=_ONSET_HOP_LENGTH))
    hops_per_frame = _HOP_LENGTH // _ONSET_HOP_LENGTH
    spectra, onset_powers = (
        np.vstack(spectrum_batches)[1:],
        np.vstack(power_batches)[hops_per_frame:],
    )
    broadband, treble = pool_frames(onset_powers, hops_per_frame).T
    is_audible = broadband > _SILENCE_RATIO * np.quantile(broadband, _REFERENCE_QUANTILE)
    return SongFeatures(
        chroma=compute_chroma(spectra) * is_audible[:, None],
        levels=np.asarray(5 * np.log10((broadband + 1e-12) * (treble + 1e-12)), np.float32),
        spectra=spectra,
        onset_powers=onset_powers,
        duration=len(samples) / RATE,
    )
