"""The front end: 16 kHz samples to a mel spectrum and harmonicity features every 10 ms."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from earmark.analysis.pipeline import Pipeline, iter_16khz_blocks
from earmark.array_types import AudioBlocks, Float32Array
from earmark.features.harmonicity import COLUMN_COUNT, HarmonicityExtractor
from earmark.features.spectrum import (
    build_mel_filterbank,
    compute_mel_edges,
    compute_power_spectra,
    iter_frames,
)

SAMPLE_RATE, FRAME_LENGTH, HOP_LENGTH, MEL_BAND_COUNT = 16_000, 512, 160, 40
FRAME_RATE = SAMPLE_RATE // HOP_LENGTH
#: Frames of zeros before and after the audio, so that silence at its ends changes no frame.
PADDING_FRAMES = 2

LOW_HZ, HIGH_HZ = 20.0, 7600.0
_MEL_EDGES = compute_mel_edges(MEL_BAND_COUNT, LOW_HZ, HIGH_HZ)
#: The width of each band in Hz, which converts power spectral density to power.
BAND_WIDTHS = (_MEL_EDGES[2:] - _MEL_EDGES[:-2]).astype(np.float32)


class FrameFeatures(NamedTuple):
    """The features of consecutive frames."""

    #: (frame_count, MEL_BAND_COUNT): power spectral density.
    mel: Float32Array
    #: (frame_count, harmonicity.COLUMN_COUNT)
    harmonicity: Float32Array
    #: (frame_count,): the total power of the mel bands.
    power: Float32Array

    def slice_frames(self, start: int, stop: int | None) -> FrameFeatures:
        return FrameFeatures(*(array[start:stop] for array in self))

    @classmethod
    def concatenate(cls, batches: list[FrameFeatures]) -> FrameFeatures:
        return cls(*map(np.concatenate, zip(*batches, strict=True)))


def iter_frame_features(pipeline: Pipeline) -> Iterator[FrameFeatures]:
    """Stage: the batches of `extract_frames`."""
    return extract_frames(pipeline.iterate(iter_16khz_blocks))


def extract_frames(blocks: AudioBlocks) -> Iterator[FrameFeatures]:
    """Yield the frames of mono audio in batches. Frame `PADDING_FRAMES` is centred on sample 0."""
    filterbank = build_mel_filterbank(
        rate=SAMPLE_RATE,
        frame_length=FRAME_LENGTH,
        band_count=MEL_BAND_COUNT,
        low_hz=LOW_HZ,
        high_hz=HIGH_HZ,
    )
    extractor = HarmonicityExtractor(
        rate=SAMPLE_RATE, frame_length=FRAME_LENGTH, hop_length=2 * HOP_LENGTH
    )
    padding = [np.zeros(PADDING_FRAMES * HOP_LENGTH, np.float32)]
    padded_blocks = chain(padding, blocks, padding)
    # Harmonicity is computed on even frames. An odd frame repeats it, also across batches.
    carry = np.empty((0, COLUMN_COUNT), np.float32)
    for batch in iter_frames(padded_blocks, frame_length=FRAME_LENGTH, hop_length=HOP_LENGTH):
        spectra = compute_power_spectra(batch)
        mel = spectra @ filterbank
        even = slice(len(carry), None, 2)
        even_rows = extractor.extract_features(batch[even], spectra[even])
        harmonicity = np.concatenate([carry, even_rows.repeat(2, axis=0)])
        carry = harmonicity[len(batch) :]
        yield FrameFeatures(mel, harmonicity[: len(batch)], mel @ BAND_WIDTHS)
