"""Measure loudness and true peak as ITU-R BS.1770 defines them, and normalize a clip."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from typing import BinaryIO

import av
import numpy as np
from av.filter import Graph
from numpy.lib.stride_tricks import sliding_window_view

from earmark.array_types import Float32Array
from earmark.audio.encoder import EncoderSettings, convert_to_av_frames, encode_blocks
from earmark.audio.stream_decoder import StreamDecoder
from earmark.errors import AudioError

#: The true peak of a normalized clip stays under this, in dB.
MAX_TRUE_PEAK_DB = -1.0
#: A clip within this many LU of its target has reached it.
LOUDNESS_TOLERANCE_LU = 0.2
# Meters oversample in different ways, so peaks stay this far under the maximum.
_PEAK_MARGIN_DB = 0.15
# More gain reduction than this would be audible; the clip stays quieter instead.
_MAX_LIMITING_DB = 9.0
# The peak of a clip too short to measure, with headroom for a codec's overshoot.
_MAX_UNMEASURED_PEAK_DB = -4.0
# A peak between two samples is assumed to exceed both by at most this factor, 6 dB.
_MAX_INTERSAMPLE_GAIN = 2.0
_OVERSAMPLING, _INTERPOLATION_TAPS = 8, 32
# LAME scales its input by these factors, up to each bit rate in kbit/s.
_LAME_SCALES = {160: 0.95, 192: 0.97, 224: 0.98}
_LIMITER_RATE = 176_400
# The meter ignores blocks under this loudness, and reports it when no block is left.
_ABSOLUTE_GATE_LUFS = -70.0
_MAX_GAIN_REFINEMENTS, _MAX_ATTEMPTS = 4, 12


@dataclass(frozen=True, slots=True)
class LoudnessMeasurement:
    """The level of a signal."""

    #: Integrated loudness in LUFS; None if the signal is too short or too quiet to have one.
    loudness: float | None
    #: True peak in dB.
    peak: float


class _TruePeakMeter:
    """The peak of the oversampled signal. It is interpolated only around the largest samples."""

    def __init__(self, channels: int) -> None:
        self.peak = 0.0
        self._history = np.zeros((channels, _INTERPOLATION_TAPS - 1), np.float32)
        # A windowed sinc for each position between the two middle taps: (taps, positions).
        taps = np.arange(_INTERPOLATION_TAPS) - (_INTERPOLATION_TAPS // 2 - 1)
        distances = taps[:, None] - np.arange(_OVERSAMPLING) / _OVERSAMPLING
        window = np.cos(np.pi * distances / _INTERPOLATION_TAPS) ** 2
        self._filters = (np.sinc(distances) * window).astype(np.float32)

    def add_block(self, block: Float32Array) -> Float32Array:
        """Measure a block of shape (channels, n), and return it."""
        if not block.size:
            return block
        samples = np.concatenate([self._history, block], axis=1)
        self._history = samples[:, block.shape[1] :]
        middle = _INTERPOLATION_TAPS // 2 - 1
        for channel in samples:
            magnitudes = np.abs(channel[middle : len(channel) - middle])
            self.peak = max(self.peak, float(magnitudes.max()))
            is_large = magnitudes > self.peak / _MAX_INTERSAMPLE_GAIN
            windows = sliding_window_view(channel, _INTERPOLATION_TAPS)
            interpolated = windows[np.flatnonzero(is_large[:-1] | is_large[1:])] @ self._filters
            self.peak = max(self.peak, float(np.abs(interpolated).max(initial=0)))
        return block


def measure_loudness(
    blocks: Iterable[Float32Array], *, rate: int, layout: av.AudioLayout
) -> LoudnessMeasurement:
    """Measure blocks of shape (channels, n)."""
    peak_meter = _TruePeakMeter(layout.nb_channels)
    # The loudness meter reports every 0.1 s, and would leave out a final, shorter interval.
    padded = chain(blocks, [np.zeros((layout.nb_channels, rate // 10), np.float32)])
    readings: dict[str, str] = {}
    for frame in _apply_filters(
        map(peak_meter.add_block, padded), rate, layout, [("ebur128", "metadata=1")]
    ):
        readings.update(frame.metadata)
    loudness = float(readings.get("lavfi.r128.I", _ABSOLUTE_GATE_LUFS))
    peak_db = 20 * math.log10(max(peak_meter.peak, 1e-3))
    return LoudnessMeasurement(loudness if loudness > _ABSOLUTE_GATE_LUFS else None, peak_db)


def encode_at_loudness(
    get_blocks: Callable[[], Iterable[Float32Array]],
    file: BinaryIO,
    settings: EncoderSettings,
    target: float,
) -> LoudnessMeasurement:
    """Encode the blocks of `get_blocks()` at `target` LUFS, or as near as the peaks allow.

    A lossy codec changes the peaks and the loudness, so the encoded file is decoded and measured.
    """
    rate, layout = settings.rate, settings.layout
    before = measure_loudness(get_blocks(), rate=rate, layout=layout)
    if before.loudness is None:
        gain = min(0.0, _MAX_UNMEASURED_PEAK_DB - before.peak)
        encode_blocks(_apply_gain(get_blocks(), gain), file, settings)
        return LoudnessMeasurement(None, before.peak + gain)
    gain = target - before.loudness
    threshold = MAX_TRUE_PEAK_DB - 2 * _PEAK_MARGIN_DB
    for attempt in range(_MAX_ATTEMPTS):
        max_gain = threshold + _MAX_LIMITING_DB - before.peak
        gain = min(gain, max_gain)
        blocks = _apply_gain(get_blocks(), gain)
        if before.peak + gain > threshold:
            blocks = _limit_peaks(blocks, rate, layout, threshold)
        file.seek(0)
        file.truncate()
        encode_blocks(_apply_gain(blocks, _get_encoder_loss(settings)), file, settings)
        after = _measure_file(file)
        overshoot = after.peak - (MAX_TRUE_PEAK_DB - _PEAK_MARGIN_DB)
        error = 0.0 if after.loudness is None else target - after.loudness
        has_converged = abs(error) <= LOUDNESS_TOLERANCE_LU or (error > 0 and gain == max_gain)
        refine_gain = not has_converged and attempt < _MAX_GAIN_REFINEMENTS
        if overshoot <= 0 and not refine_gain:
            return after
        if overshoot > 0:
            threshold = min(threshold, before.peak + gain)
            threshold -= overshoot + _PEAK_MARGIN_DB * (1 + attempt)
        if refine_gain:
            gain += error
    raise AudioError(
        f"the true peak exceeds {MAX_TRUE_PEAK_DB:g} dB after encoding; try a higher bit rate"
    )


def _get_encoder_loss(settings: EncoderSettings) -> float:
    """Return the dB by which the encoder attenuates. Compensating for it saves a second pass."""
    bitrate = settings.get_effective_bitrate() or 0
    scales = _LAME_SCALES if settings.format.name == "mp3" else {}
    return -20 * math.log10(next((s for top, s in scales.items() if bitrate <= top), 1.0))


def _apply_gain(blocks: Iterable[Float32Array], gain_db: float) -> Iterator[Float32Array]:
    return (block * np.float32(10 ** (gain_db / 20)) for block in blocks)


def _measure_file(file: BinaryIO) -> LoudnessMeasurement:
    file.seek(0)
    with av.open(file, "r") as container:
        decoder = StreamDecoder(container, container.streams.audio[0])
        rate, layout = decoder.first_frame.sample_rate, decoder.first_frame.layout
        indexed_blocks = decoder.iter_indexed_blocks(0, rate, layout, allow_inexact_seek=False)
        return measure_loudness((block for _, block in indexed_blocks), rate=rate, layout=layout)


def _limit_peaks(
    blocks: Iterable[Float32Array], rate: int, layout: av.AudioLayout, threshold_db: float
) -> Iterator[Float32Array]:
    """Apply a limiter to the oversampled signal, so that it acts on true peaks."""
    limit = max(10 ** (threshold_db / 20), 1 / 16)
    filters = [
        ("aresample", str(rate * math.ceil(_LIMITER_RATE / rate))),
        ("alimiter", f"limit={limit}:attack=5:release=80:level=0:latency=1"),
        ("aresample", str(rate)),
        ("aformat", "sample_fmts=flt"),
    ]
    for frame in _apply_filters(blocks, rate, layout, filters):
        yield frame.to_ndarray().astype(np.float32).reshape(-1, layout.nb_channels).T


def _apply_filters(
    blocks: Iterable[Float32Array],
    rate: int,
    layout: av.AudioLayout,
    filters: list[tuple[str, str]],
) -> Iterator[av.AudioFrame]:
    """Run blocks through a chain of FFmpeg filters, each given as its name and arguments."""
    graph = Graph()
    graph.threads = 1
    source = graph.add_abuffer(
        sample_rate=rate, format="flt", layout=layout.name, time_base=Fraction(1, rate)
    )
    nodes = [graph.add(name, arguments) for name, arguments in filters]
    graph.link_nodes(source, *nodes, graph.add("abuffersink")).configure()
    for input_frame in chain(convert_to_av_frames(blocks, layout, rate), [None]):
        graph.push(input_frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while isinstance(frame := graph.pull(), av.AudioFrame):
                yield frame
