"""Compare the decoded audio of two sources."""

from collections.abc import Iterable, Iterator
from itertools import tee
from typing import Literal, NamedTuple

import numpy as np
lazy import av

from earmark.array_types import Float32Array
from earmark.audio.decoder import AudioReader, open_audio
from earmark.audio.source import Source
from earmark.similarity.verification.alignment import estimate_lag
from earmark.similarity.verification.audio_format import AudioFormat
from earmark.similarity.verification.cross_spectrum import compute_cross_spectrum
from earmark.similarity.verification.differences import SpectralComparison
from earmark.similarity.verification.stream import SampleStream
lazy from earmark.audio.channel_layout import get_layout
lazy from earmark.audio.resampling import resample_blocks

type Relation = Literal["identical", "copy", "variant", "unrelated", "unverified"]

#: Increment it whenever a pair could get another result, since libraries store the results.
VERIFIER_VERSION = 1
#: How far the true offset may be from the one given, in seconds.
SEARCH_RADIUS_SECONDS = 0.15


class Segment(NamedTuple):
    """A source, or the part of it from `start` to `end` seconds."""

    source: Source
    start: float = 0.0
    end: float | None = None


class Verification(NamedTuple):
    """How one source relates to another."""

    relation: Relation
    #: For a variant, ranges of time and frequency such as "1:02.0-1:02.5" and "above 4 kHz".
    differences: tuple[str, ...] = ()


def verify_pair(
    a: Segment, b: Segment, offset: float, *, excerpt: tuple[float, float] | None = None
) -> Verification:
    """Align two segments, and compare them in every channel and in the band that both can hold.

    Parameters
    ----------
    a, b : Segment
    offset : float
        The approximate time in `b` at which `a` starts, in seconds from `b.start`.
    excerpt : (float, float), optional
        Compare only this range of `a`, in seconds from `a.start`, instead of all of both.

    Returns
    -------
    Verification
        "copy" if only gain, encoding, sample rate, a downmix or silence at the ends differs,
        and otherwise "variant" or "unrelated". Times are those of `b`'s source.
    """
    result, has_surround = _verify_downmixed(a, b, offset, excerpt, use_layout=False)
    if result.relation != "copy" and has_surround:
        result, _ = _verify_downmixed(a, b, offset, excerpt, use_layout=True)
    return result


def _verify_downmixed(
    a: Segment, b: Segment, offset: float, excerpt: tuple[float, float] | None, *, use_layout: bool
) -> tuple[Verification, bool]:
    """Return the result, and whether the channels could also be mixed by their layout."""
    with open_audio(a.source) as a_reader, open_audio(b.source) as b_reader:
        formats = AudioFormat.from_reader(a_reader), AudioFormat.from_reader(b_reader)
        sample_rate = min(a_reader.rate, b_reader.rate)
        fewer, more = sorted((a_reader, b_reader), key=lambda reader: reader.channels)
        downmix = _build_downmix(more, fewer, use_layout=use_layout)
        # The blocks that the alignment reads are buffered for the comparison.
        (a_head, a_blocks), (b_head, b_blocks) = (
            tee(
                resample_blocks(_read_downmixed(reader, segment, downmix), reader.rate, sample_rate)
            )
            for reader, segment in ((a_reader, a), (b_reader, b))
        )
        lag = estimate_lag(
            SampleStream(a_head, fewer.channels),
            SampleStream(b_head, fewer.channels),
            sample_rate=sample_rate,
            initial_lag=round(offset * sample_rate),
            search_radius=round(SEARCH_RADIUS_SECONDS * sample_rate),
        )
        del a_head, b_head
        spectrum = compute_cross_spectrum(
            SampleStream(a_blocks, fewer.channels),
            SampleStream(b_blocks, fewer.channels),
            sample_rate=sample_rate,
            lag=lag,
            band_limit=_get_band_limit(*formats),
            excerpt=excerpt and (round(excerpt[0] * sample_rate), round(excerpt[1] * sample_rate)),
        )
    has_surround = fewer.channels < more.channels and 2 < more.channels <= 8
    comparison = SpectralComparison(spectrum, *formats)
    if not comparison.is_related():
        return Verification("unrelated"), has_surround
    differences = tuple(comparison.find_differences(b.start + lag / sample_rate))
    return Verification("variant" if differences else "copy", differences), has_surround


def _get_band_limit(*formats: AudioFormat) -> float:
    limits = [each.guaranteed_bandwidth_hz for each in formats]
    if len({each.sample_rate for each in formats}) > 1:
        limits += [each.passband_hz for each in formats]
    return min(limits)


def _read_downmixed(
    reader: AudioReader, segment: Segment, downmix: Float32Array
) -> Iterator[Float32Array]:
    blocks: Iterable[Float32Array] = reader.iter_blocks(segment.start, segment.end)
    return (block if len(block) == len(downmix) else downmix @ block for block in blocks)


def _build_downmix(source: AudioReader, target: AudioReader, *, use_layout: bool) -> Float32Array:
    """Build the (target, source) matrix: FFmpeg's for the two layouts, or else equal weights."""
    if not use_layout:
        rows = np.arange(source.channels) % target.channels == np.arange(target.channels)[:, None]
        matrix: Float32Array = (rows / rows.sum(axis=1, keepdims=True)).astype(np.float32)
        return matrix
    impulses = np.eye(source.channels, dtype=np.float32).reshape(1, -1)
    frame = av.AudioFrame.from_ndarray(impulses, format="flt", layout=get_layout(source))
    frame.sample_rate = source.rate
    [mixed] = av.AudioResampler("flt", get_layout(target)).resample(frame)
    return mixed.to_ndarray().reshape(source.channels, target.channels).T.astype(np.float32)
