"""Decode one FFmpeg audio stream, and position its samples by their timestamps."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, chain, islice, pairwise, takewhile
from statistics import median_low

import av
from av.container import InputContainer
from av.stream import Discard

from earmark.audio.container import has_video
from earmark.audio.reader import BLOCK_SIZE, IndexedBlocks
from earmark.audio.source import check_limits, convert_to_float32
from earmark.errors import AudioError

# This many consecutive undecodable packets end a stream.
_MAX_CONSECUTIVE_FAILURES = 200
# Containers whose timestamps are sample-exact after a seek. Others are decoded from the start.
_EXACT_SEEK_FORMATS = {"caf", "flac", "wv", "mp3", "mov", "ogg"}
# In these, a seek is accurate to a few milliseconds.
_INEXACT_SEEK_FORMATS = {"matroska", "asf", "aac", "ac3", "eac3", "mxf"}
# These derive a timestamp from the byte rate, which is exact only for PCM.
_PCM_SEEK_FORMATS = {"wav", "w64", "aiff", "au"}
# Decoding starts this long before the target, so that a lossy decoder's state converges.
_PRE_ROLL_SECONDS = 1.0
_MIN_SEEK_SECONDS = 10.0
# After a seek, the timestamps of an Ogg page's frames (up to 255) can be late by up to a
# page. The median over frames of the next page gives the true position.
_OGG_MEDIAN_FRAMES = 9
_OGG_LOOKAHEAD_FRAMES = 255 + _OGG_MEDIAN_FRAMES
# A timestamp within this many seconds of the running sample count is jitter, not a gap.
_JITTER_SECONDS = {"mp3": 0.005, "flac": 0.005, "mov": 0.03, "matroska": 0.1, "mpegts": 0.1}
_DEFAULT_JITTER_SECONDS = 0.5
# These cannot express a gap, so one means that the demuxer skipped damaged data.
_GAPLESS_FORMATS = {"flac", "ogg"}
# A larger jump is a discontinuity, such as a join of two recordings, which players skip.
_MAX_GAP_SECONDS, _MAX_MPEG_GAP_SECONDS, _MAX_OVERLAP_SECONDS = 3600.0, 10.0, 1.0


class StreamDecoder:
    """A decoder of `stream`. Time 0 is the start of a video, or else the first sample."""

    def __init__(self, container: InputContainer, stream: av.AudioStream) -> None:
        self.container, self.stream = container, stream
        self.format_name = container.format.name.partition(",")[0]
        self.is_damaged = False
        for other in container.streams:
            if other.index != stream.index:
                other.discard = Discard.all
        stream.cctx.thread_count = 1
        # Headers misstate the rate and the channels (of HE-AAC, for one), so a frame is decoded.
        self._frames = self._decode_frames()
        first_frame = next(self._frames, None)
        if first_frame is None:
            raise AudioError("no audio in the file can be decoded")
        self.first_frame = first_frame
        check_limits(rate=first_frame.sample_rate, channels=first_frame.layout.nb_channels)
        self._time_base = float(stream.time_base or 0)
        if self.format_name == "ogg":
            self._correct_first_ogg_page()
        self._first_time = (first_frame.pts or 0) * self._time_base
        self._origin = self._first_time
        if container.start_time is not None and has_video(container):
            delay = self._first_time - container.start_time / av.time_base
            self._origin -= delay if 0 < delay < _MAX_GAP_SECONDS else 0

    def get_header_duration(self) -> float | None:
        """Return the time in seconds at which the header says that the stream ends."""
        duration = self.stream.duration
        if duration and self.format_name == "ogg":
            # This is the last granule position, and a captured broadcast does not start at 0.
            return duration * self._time_base - self._origin
        if duration and self._time_base:
            return duration * self._time_base + self._first_time - self._origin
        return None if self.container.duration is None else self.container.duration / av.time_base

    def has_packet_at(self, time: float) -> bool:
        """Return whether the file holds data at `time` seconds. This ends the decoder's use."""
        with suppress(av.FFmpegError, ZeroDivisionError):
            target = int((self._origin + time) / self._time_base)
            self.container.seek(target, stream=self.stream)
            packets = islice(self.container.demux(self.stream), 4 * _OGG_LOOKAHEAD_FRAMES)
            return any(packet.size and (packet.pts or 0) >= target for packet in packets)
        return False

    def iter_indexed_blocks(
        self, start: float, rate: int, layout: av.AudioLayout, *, allow_inexact_seek: bool
    ) -> IndexedBlocks:
        """Yield blocks at `rate` and in `layout`, from `start` seconds or earlier."""
        time, frames = self._seek(start, allow_inexact_seek)
        offset, channels = round(time * rate), layout.nb_channels
        batches = self._batch_frames(frames, time, BLOCK_SIZE // channels)
        for item in _convert_frames(batches, rate, layout):
            if isinstance(item, float):
                offset += round(item * rate)
                continue
            samples = convert_to_float32(item.to_ndarray())
            yield offset, samples if item.format.is_planar else samples.reshape(-1, channels).T
            offset += item.samples

    def _correct_first_ogg_page(self) -> None:
        """Shift the timestamps of the first page, which FFmpeg may count from 0, to the next's.

        A captured broadcast starts at a later granule position, and that is no gap.
        """
        frames = [self.first_frame, *islice(self._frames, _OGG_LOOKAHEAD_FRAMES)]
        self._frames = chain(frames[1:], self._frames)
        for index, (frame, next_frame) in enumerate(pairwise(frames)):
            jump = (next_frame.pts or 0) - (frame.pts or 0) - frame.samples
            if jump * self._time_base > _DEFAULT_JITTER_SECONDS:
                for earlier_frame in frames[: index + 1]:
                    earlier_frame.pts = (earlier_frame.pts or 0) + jump
                return

    def _decode_frames(self) -> Iterator[av.AudioFrame]:
        failure_count = 0
        while failure_count < _MAX_CONSECUTIVE_FAILURES:
            try:
                for frame in self.container.decode(self.stream):
                    failure_count = 0
                    yield frame
                return
            except av.FFmpegError:
                failure_count += 1
                self.is_damaged = True

    def _seek(self, start: float, allow_inexact: bool) -> tuple[float, Iterator[av.AudioFrame]]:
        """Return frames from `start` seconds or earlier, and the time of the first."""
        name, is_ogg = self.format_name, self.format_name == "ogg"
        can_seek = name in _EXACT_SEEK_FORMATS or (allow_inexact and name in _INEXACT_SEEK_FORMATS)
        can_seek |= name in _PCM_SEEK_FORMATS and self.stream.cctx.name.startswith("pcm_")
        if is_ogg:
            # A seek past a link of a chain decodes only its end, which gives its exact length.
            start = min(start, (self.get_header_duration() or start) - _PRE_ROLL_SECONDS)
        first_time = self._first_time - self._origin
        has_timestamps = self.first_frame.pts is not None and self._time_base
        if start - first_time < _MIN_SEEK_SECONDS or not can_seek or not has_timestamps:
            return first_time, chain([self.first_frame], self._frames)
        try:
            target = (self._origin + start - _PRE_ROLL_SECONDS) / self._time_base
            self.container.seek(int(target), stream=self.stream)
        except av.FFmpegError:
            return start, iter(())
        frames = self._decode_frames()
        lookahead = list(islice(frames, _OGG_LOOKAHEAD_FRAMES if is_ogg else 1))
        elapsed_times = accumulate((f.samples / f.sample_rate for f in lookahead), initial=0.0)
        estimates = [
            frame.pts * self._time_base - self._origin - elapsed
            for frame, elapsed in zip(lookahead, elapsed_times, strict=False)
            if frame.pts is not None
        ]
        if not estimates:
            return start, iter(())
        # Frames that follow lost pages jump forward, and must not shift the frames before them.
        max_estimate = estimates[0] + _DEFAULT_JITTER_SECONDS
        estimates = list(takewhile(lambda estimate: estimate < max_estimate, estimates))
        for frame in lookahead[: len(estimates)]:
            frame.pts = None
        return median_low(estimates[-_OGG_MEDIAN_FRAMES:]), chain(lookahead, frames)

    def _batch_frames(
        self, frames: Iterable[av.AudioFrame], time: float, batch_length: int
    ) -> Iterator[av.AudioFrame | float]:
        """Join frames that start at `time` into batches; a float is a gap, in seconds."""
        jitter = _JITTER_SECONDS.get(self.format_name, _DEFAULT_JITTER_SECONDS)
        max_gap = _MAX_MPEG_GAP_SECONDS if self.format_name.startswith("mpeg") else _MAX_GAP_SECONDS
        time_base, expected_time = self._time_base, self._origin + time
        fifo = av.AudioFifo()
        for frame in frames:
            pts, frame.pts = frame.pts, None
            if pts is not None and abs(gap := pts * time_base - expected_time) > jitter:
                if -_MAX_OVERLAP_SECONDS < gap < 0:
                    continue
                expected_time += gap
                if 0 < gap < max_gap:
                    self.is_damaged |= self.format_name in _GAPLESS_FORMATS
                    yield from _drain_fifo(fifo)
                    yield gap
            expected_time += frame.samples / frame.sample_rate
            try:
                fifo.write(frame)
            except ValueError:  # the rate, layout or sample format changed
                yield from _drain_fifo(fifo)
                fifo = av.AudioFifo()
                fifo.write(frame)
            if fifo.samples >= batch_length:
                yield from _drain_fifo(fifo)
        yield from _drain_fifo(fifo)


def _drain_fifo(fifo: av.AudioFifo) -> list[av.AudioFrame]:
    frame = fifo.read()
    return [] if frame is None else [frame]


def _convert_frames(
    items: Iterable[av.AudioFrame | float], rate: int, layout: av.AudioLayout
) -> Iterator[av.AudioFrame | float]:
    """Convert frames to `rate`, `layout` and a sample format that NumPy holds. Gaps pass as is."""
    converter, input_format = None, None
    for item in items:
        item_format = None
        if not isinstance(item, float):
            item_format = (item.sample_rate, item.layout.name, item.format.name)
        if converter is not None and item_format != input_format:
            yield from converter.resample(None)
            converter = None
        input_format = item_format
        if isinstance(item, float) or (
            (item.sample_rate, item.layout.nb_channels) == (rate, layout.nb_channels)
            and not item.format.name.startswith("s64")
        ):
            yield item
        else:
            converter = converter or av.AudioResampler("flt", layout, rate)
            yield from converter.resample(item)
    if converter is not None:
        yield from converter.resample(None)
