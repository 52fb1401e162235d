"""Plots of a comparison and of a song's structure. They need the extra `earmark[plot]`."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
lazy from matplotlib import colormaps
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.patches import Polygon, Rectangle

from earmark.array_types import FloatArray
from earmark.audio.source import Audio, Source, prefix_errors_with_path
from earmark.errors import UsageError, import_extra
from earmark.export.annotations import Marker
from earmark.features.visualization import (
    RANGE_DB,
    compute_display_spectrogram,
    compute_waveform_peaks,
)
from earmark.fileio.atomic_write import Output
from earmark.fileio.output_registry import check_report_path, open_report
from earmark.fileio.sanitize import escape_control_characters
from earmark.time_span import Span
lazy from earmark.similarity.base import Comparison

PLOT_FORMATS = ("png", "svg", "pdf", "jpg")
_LABEL_COLORS = {"preview": "#e4572e", "alternative": "#6a9a3b", "chorus": "#2a7fb8"}
_LABEL_COLORS |= {"intro": "#8d99ae", "verse": "#52b2a5", "pre-chorus": "#8ab8e0"}
_LABEL_COLORS |= {"bridge": "#9b72b0", "instrumental": "#d9a441", "outro": "#5c677d"}
_LABEL_COLORS |= {"silence": "#dddddd"}
_HZ_TICKS = (250, 1000, 2000, 4000, 8000)
# The plot zooms in on the matches if they cover less than this fraction of the duration.
_ZOOM_THRESHOLD = 0.2
_MAX_MATRIX_SIZE = 600
# Frames are stacked over this duration, which turns repeats into diagonal stripes.
_CONTEXT_SECONDS = 4.0


def resolve_plot_format(output: object) -> str:
    """Return the image format of `output`'s extension (PNG for a file object), or raise."""
    suffix = Path(output).suffix[1:].lower() if isinstance(output, str | os.PathLike) else "png"
    if suffix not in PLOT_FORMATS:
        raise UsageError(f"invalid plot path {output}: it must end in .{', .'.join(PLOT_FORMATS)}")
    import_extra("matplotlib", "plot")
    return suffix


def plot_comparison(
    a: Source, b: Source, comparison: Comparison, output: Output, *, force: bool = False
) -> None:
    """Draw the spectrograms of `a` and `b`, and join the segments that `comparison` matched."""
    check_report_path(output, [a, b])
    with _open_figure(output, (11, 6.5), force=force) as figure:
        a_axes, link_axes, b_axes = figure.subplots(3, 1, height_ratios=[3, 1.3, 3])
        figure.subplots_adjust(0.07, 0.11, 0.98, 0.84, hspace=0)
        a_axes.xaxis.tick_top()
        a_axes.set_title(_format_title(a), parse_math=False)
        b_axes.set_xlabel(f"{_format_title(b)} (seconds)", parse_math=False, size="large")
        link_axes.set_axis_off()
        matches = comparison.matches
        a_limits = _draw_spectrogram(a_axes, a, [match.a for match in matches])
        b_limits = _draw_spectrogram(b_axes, b, [match.b for match in matches])
        for index, match in enumerate(matches):
            color = colormaps["tab10"](index % 10)
            top, bottom = np.interp(match.a, a_limits, (0, 1)), np.interp(match.b, b_limits, (0, 1))
            corners = [(top[0], 1), (top[1], 1), (bottom[1], 0), (bottom[0], 0)]
            alpha = 0.15 + 0.55 * float(np.clip(match.weight, 0, 1))
            link_axes.add_patch(Polygon(corners, facecolor=color, edgecolor="white", alpha=alpha))
            if min(top[1] - top[0], bottom[1] - bottom[0]) > 0.02:
                middle = 0.75 * top.mean() + 0.25 * bottom.mean()
                link_axes.text(
                    middle, 0.75, f"{match.weight:.2f}", ha="center", va="center", size=8
                )
            for axes, span in ((a_axes, match.a), (b_axes, match.b)):
                axes.axvspan(*span, fill=False, edgecolor=color, linewidth=1.5)
        factors = ", ".join(f"{name} {value:.2f}" for name, value in comparison.factors.items())
        figure.suptitle(f"score {comparison.score:.2f}    {factors}".strip(), weight="bold")


def plot_song(
    source: Source,
    span: Span,
    markers: Sequence[Marker],
    features: FloatArray | None,
    output: Output,
    *,
    format: str | None = None,
    force: bool = False,
) -> None:
    """Draw the waveform of `span` and its `markers`, over the self-similarity of `features`."""
    with _open_figure(output, (8, 10.5), format=format, force=force) as figure:
        with prefix_errors_with_path(source):
            peaks = compute_waveform_peaks(source, start=span.start, end=span.end, width=1200)
        waveform_axes, marker_axes, matrix_axes = figure.subplots(
            3, 1, sharex=True, height_ratios=[1.3, 1.6, 7]
        )
        figure.subplots_adjust(0.14, 0.06, 0.97, 0.95, hspace=0.04)
        times = np.linspace(span.start, span.end, len(peaks.lows))
        waveform_axes.fill_between(times, peaks.lows, peaks.highs, color="#555555", linewidth=0)
        waveform_axes.set(xlim=(span.start, span.end), yticks=[])
        waveform_axes.set_title(_format_title(source), parse_math=False)
        labels = list(dict.fromkeys(marker.label for marker in markers))
        marker_axes.set(
            yticks=range(len(labels)), yticklabels=labels, ylim=(len(labels) - 0.5, -0.5)
        )
        for marker in markers:
            color, length = _LABEL_COLORS[marker.label], marker.end - marker.start
            marker_axes.barh(
                labels.index(marker.label), length, 0.7, marker.start, color=color, ec="w"
            )
            if marker.label == "preview":
                waveform_axes.axvspan(marker.start, marker.end, color=color, alpha=0.3, linewidth=0)
        if features is not None and len(features):
            matrix = compute_self_similarity(features, span.end - span.start)
            extent = (span.start, span.end, span.end, span.start)
            matrix_axes.imshow(matrix, "Greys", aspect="auto", extent=extent, vmin=0, vmax=1)
        # Each rectangle compares a chorus with the next, so it should contain a diagonal stripe.
        choruses = [marker for marker in markers if marker.label == "chorus"]
        for current, following in zip(choruses, choruses[1:], strict=False):  # noqa: RUF007
            size = (following.end - following.start, current.end - current.start)
            box = Rectangle(
                (following.start, current.start), *size, fill=False, ec=_LABEL_COLORS["chorus"]
            )
            matrix_axes.add_patch(box)
        matrix_axes.set(
            xlabel="seconds", ylabel="self-similarity (seconds)", ylim=(span.end, span.start)
        )


def compute_self_similarity(features: FloatArray, seconds: float) -> FloatArray:
    """Compute the cosine self-similarity of (frames, features), pooled to at most 600 rows."""
    size = min(len(features), _MAX_MATRIX_SIZE)
    start_indices = np.arange(size) * len(features) // size
    pooled = np.add.reduceat(features.astype(np.float32), start_indices)
    pooled /= np.diff(start_indices, append=len(features))[:, None]
    pooled = (pooled - pooled.mean(axis=0)) / (pooled.std(axis=0) + 1e-9)
    radius = round(_CONTEXT_SECONDS * size / seconds / 2)
    padded = np.pad(pooled, ((radius, radius), (0, 0)))
    stacked = np.hstack([padded[shift : shift + size] for shift in range(2 * radius + 1)])
    stacked /= np.linalg.norm(stacked, axis=1, keepdims=True) + 1e-9
    matrix: FloatArray = stacked @ stacked.T
    return matrix


def _draw_spectrogram(
    axes: Axes, source: Source, spans: Sequence[tuple[float, float]]
) -> tuple[float, float]:
    """Draw `source`, or the part of a long one that holds `spans`; return the times shown."""
    with prefix_errors_with_path(source):
        view = compute_display_spectrogram(source, width=1000)
        first, last = (np.min(spans), np.max(spans)) if spans else (view.start, view.end)
        if 0 < last - first < _ZOOM_THRESHOLD * view.end:
            margin = (last - first) / 4
            view = compute_display_spectrogram(
                source, start=max(0, first - margin), end=last + margin, width=1000
            )
    band_count = len(view.frequencies)
    extent = (view.start, view.end, -0.5, band_count - 0.5)
    axes.imshow(view.levels, "magma", aspect="auto", origin="lower", extent=extent, vmin=-RANGE_DB)
    tick_positions = np.interp(_HZ_TICKS, view.frequencies, range(band_count))
    axes.set(
        yticks=tick_positions, yticklabels=[f"{hz / 1000:g}" for hz in _HZ_TICKS], ylabel="kHz"
    )
    axes.set_xlim(view.start, view.end)
    return view.start, view.end


@contextmanager
def _open_figure(
    output: Output, inches: tuple[float, float], *, format: str | None = None, force: bool
) -> Iterator[Figure]:
    """Yield a figure and save it on exit. It needs no display and no global state."""
    format = format or resolve_plot_format(output)
    figure = import_extra("matplotlib.figure", "plot").Figure(inches, dpi=110)
    with open_report(output, force=force) as file:
        yield figure
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(file, format=format)


def _format_title(source: Source) -> str:
    return "samples" if isinstance(source, Audio) else escape_control_characters(Path(source).name)
