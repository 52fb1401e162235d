"""Summarize one song, and save its preview."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from earmark.array_types import FloatArray
from earmark.audio.clip import Clip, ClipOptions, check_output_is_not_source, write_clip
from earmark.audio.decoder import open_audio
from earmark.audio.preprocessing import iter_mono_blocks
from earmark.audio.source import Audio, Source, prefix_errors_with_path
from earmark.errors import AudioError, UsageError
from earmark.export.annotations import Marker
from earmark.export.plots import plot_song
from earmark.fileio.atomic_write import Output
from earmark.fileio.output_registry import open_output
from earmark.fileio.paths import make_absolute
from earmark.structure.base import LengthRange, Section, SummaryMethod, TempoSegment
from earmark.structure.registry import get_summary_method
from earmark.time_span import Span, check_time_range

type LengthLike = str | float | tuple[float, float]

#: Seconds. The fade-in is short, so that the beat on which a preview starts stays audible.
FADE_IN, FADE_OUT = 0.05, 1.0
#: Below this confidence, a summary carries a warning.
LOW_CONFIDENCE = 0.3
#: Times that differ by less than this many seconds are treated as equal.
TIME_TOLERANCE = 0.05


@dataclass(frozen=True, slots=True)
class Summary:
    """A song's preview and structure. Times are seconds on the timeline of the source."""

    #: None for samples in memory.
    path: Path | None
    #: The preview.
    start: float
    end: float
    #: The probability that the chorus is correct; 0 if there is none.
    confidence: float
    #: Every occurrence of the chorus, in time order; empty if there is none.
    repeats: tuple[Span, ...]
    #: Further distinct previews, best first.
    alternatives: tuple[Span, ...]
    #: The length of the song: the file, its CUE track, or the requested time range.
    duration: float
    #: Each has a fixed prefix, such as "truncated source", followed by a colon.
    warnings: tuple[str, ...]
    source: Source = field(repr=False, compare=False)
    #: (frames, features), evenly spaced over the song, for the self-similarity plot.
    features: FloatArray | None = field(default=None, repr=False, compare=False)
    #: The time at which the song starts in the source.
    offset: float = 0.0
    #: Covers the song without gaps. Only the default method sets this, `bpm`, `key` and the grid.
    sections: tuple[Section, ...] = ()
    #: None unless known with confidence.
    bpm: float | None = None
    key: str | None = None
    #: Empty for music without a steady pulse.
    beat_grid: tuple[TempoSegment, ...] = field(default=(), repr=False)
    #: Tags that override those of the source in a preview; set for a CUE track.
    tags: Mapping[str, str] | None = field(default=None, repr=False, compare=False)

    @property
    def beats(self) -> tuple[float, ...]:
        """The time of each beat of `beat_grid`."""
        return tuple(time for segment in self.beat_grid for time in segment.beats)

    @property
    def downbeats(self) -> tuple[float, ...]:
        """The time of each bar's first beat."""
        return tuple(time for segment in self.beat_grid for time in segment.downbeats)

    @property
    def span(self) -> Span:
        """The time range of the whole song in the source."""
        return Span(self.offset, round(self.offset + self.duration, 3))

    @property
    def markers(self) -> list[Marker]:
        """The preview, the sections (or else the repeats) and the alternatives, for `export`."""
        sections = self.sections or [Section(s.start, s.end, "chorus") for s in self.repeats]
        return [
            Marker(self.start, self.end, "preview", self.confidence),
            *(
                Marker(s.start, s.end, s.label, self.confidence if s.label == "chorus" else None)
                for s in sections
            ),
            *(Marker(span.start, span.end, "alternative") for span in self.alternatives),
        ]

    def plot(self, output: Output, *, format: str | None = None, force: bool = False) -> None:
        """Plot the waveform, the sections and the self-similarity matrix.

        Parameters
        ----------
        output
            A path or a binary file object.
        format
            `png`, `svg`, `pdf` or `jpg`; by default, the extension of `output`.
        force
            Overwrite a file that Earmark did not write.
        """
        check_output_is_not_source(output, self.source)
        plot_song(
            self.source, self.span, self.markers, self.features, output, format=format, force=force
        )

    def save(
        self,
        output: Output,
        *,
        format: str | None = None,
        bitrate: int | None = None,
        fade_in: float = FADE_IN,
        fade_out: float = FADE_OUT,
        loudness: float | None = None,
        span: Span | None = None,
        force: bool = False,
    ) -> Clip:
        """Encode the preview, with the tags and the cover art of the source.

        Parameters
        ----------
        output
            A path or a binary file object. The source is never overwritten.
        format
            `wav`, `flac`, `mp3`, `m4a` or `opus`; by default, the extension of `output`.
        bitrate
            In kbit/s over all channels, for the lossy formats.
        fade_in, fade_out
            In seconds, inside the clip.
        loudness
            The integrated loudness to reach, in LUFS.
        span
            Another time range to encode, such as a section or an alternative.
        force
            Overwrite a file that Earmark did not write.

        Returns
        -------
        Clip
            The format, sample rate, channel count and warnings of what was written.
        """
        options = ClipOptions(format, bitrate, fade_in, fade_out, loudness)
        options = replace(options, format=options.resolve_format(output).name)
        check_output_is_not_source(output, self.source)
        with open_output(output, force=force) as file, prefix_errors_with_path(self.source):
            return write_preview(self, file, options, span)


def write_preview(
    summary: Summary, output: Output, options: ClipOptions, span: Span | None = None
) -> Clip:
    """Encode `span`, by default the preview, of the source of `summary`."""
    start, end = (span.start, span.end) if span else (summary.start, summary.end)
    return write_clip(
        summary.source, output, start=start, end=end, options=options, tags=summary.tags
    )


def summarize(
    source: Source,
    *,
    length: LengthLike = "auto",
    top: int = 1,
    lead_in: float | None = None,
    start: float = 0.0,
    end: float | None = None,
    method: str = "default",
    measure: str | None = None,
    levels: Sequence[int] | None = None,
) -> Summary:
    """Find a song's chorus, sections, tempo and key, and select a preview.

    Parameters
    ----------
    source
        A path or `Audio`.
    length
        The length of the preview: `"auto"` for the whole chorus, seconds, or a range such as
        `"20-50"` or `(20, 50)`.
    top
        The number of previews, including the alternatives.
    lead_in
        The most seconds that a preview plays before its chorus; 5 by default.
    start, end
        The time range to analyze, in seconds.
    method
        `default`, `kim2007`, `logan2000` or `xu2002`.
    measure, levels
        Options of `kim2007`: the similarity measure and the codebook sizes.

    Returns
    -------
    Summary
    """
    summary_method = get_summary_method(method, lead_in=lead_in, measure=measure, levels=levels)
    with prefix_errors_with_path(source):
        return run_summary_method(
            source, summary_method, length=LengthRange.parse(length), top=top, start=start, end=end
        )


def run_summary_method(
    source: Source,
    method: SummaryMethod,
    *,
    length: LengthRange | None,
    top: int = 1,
    start: float = 0.0,
    end: float | None = None,
    preview_start: float | None = None,
) -> Summary:
    """Summarize `source` from `start` to `end`. `preview_start` moves the selected preview."""
    validate_top(top)
    check_time_range(start, end)
    with open_audio(source) as reader:
        blocks = iter_mono_blocks(reader, rate=method.rate, start=start, end=end)
        result = method.summarize(blocks, length=length, top=top)
        is_at_end = end is None or reader.position < end - TIME_TOLERANCE
        warnings = reader.get_warnings() if is_at_end else []
    # Whole milliseconds, so that the times that are printed are the times that are encoded.
    offset, song_end = round(start, 3), math.ceil(round(reader.position * 1000, 6)) / 1000
    duration = round(song_end - offset, 3)

    def to_source_time[T: Span](span: T) -> T:
        times = [round(float(time) + start, 3) for time in (span.start, span.end)]
        is_last = times[1] >= song_end - 0.002
        return replace(span, start=times[0], end=song_end if is_last else times[1])

    preview, seconds = result.preview, result.preview.end - result.preview.start
    if preview_start is not None:
        if not offset <= preview_start < reader.position:
            raise AudioError(
                f"start={preview_start:g} s is outside the song, "
                f"which runs from {offset:.1f} to {song_end:.1f} s"
            )
        preview = Span(preview_start - start, preview_start - start + seconds)
        if preview_start + (length.min_seconds if length else seconds) > song_end + TIME_TOLERANCE:
            warnings.append(f"cut short: only {song_end - preview_start:.1f} s follow the start")
    elif seconds >= duration - TIME_TOLERANCE:
        warnings.append(f"returned whole: the song lasts only {duration:.1f} s")
    elif not result.repeats:
        warnings.append("low confidence: no chorus found; the preview is a representative segment")
    elif result.confidence < LOW_CONFIDENCE:
        warnings.append("low confidence: no clear chorus, so listen before publishing")

    path = None if isinstance(source, Audio) else make_absolute(source)
    preview = to_source_time(preview)
    return Summary(
        path,
        preview.start,
        preview.end,
        round(float(result.confidence), 3),
        tuple(map(to_source_time, result.repeats)),
        tuple(map(to_source_time, result.alternatives)),
        duration,
        tuple(warnings),
        path or source,
        result.features,
        offset,
        tuple(map(to_source_time, result.sections)),
        result.bpm,
        result.key,
        tuple(replace(each, start=round(each.start + start, 3)) for each in result.beat_grid),
    )


def validate_top(top: int) -> None:
    """Raise `UsageError` unless `top` is at least 1."""
    if top < 1:
        raise UsageError(f"invalid top={top}; it must be at least 1")
