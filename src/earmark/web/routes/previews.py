"""Routes for a song's structure and its preview clip."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from earmark import time_span
from earmark.audio.formats import resolve_format
from earmark.errors import UsageError
from earmark.previews.api import summarize
from earmark.web.app_state import AppStateDependency
from earmark.web.cache import cache_by_file_stat
from earmark.web.downloads import AUDIO_ROUTE_OPTIONS, create_clip_response
from earmark.web.schemas import Seconds, SoundId, Span

router = APIRouter(tags=["songs"])

Length = Annotated[str, Query(max_length=40, description="auto, seconds (20) or a range (20-50).")]
# The preview and two alternatives.
_CANDIDATE_COUNT = 3
_get_summary = cache_by_file_stat(summarize, max_size=32)


class Section(Span):
    """A part of a song's form."""

    label: str
    """intro, verse, pre-chorus, chorus, bridge, instrumental, outro or silence."""


class Summary(Span):
    """The preview of a song, and the song's structure."""

    confidence: float
    """In [0, 1]; low where nothing repeats."""
    repeats: list[Span]
    """Every occurrence of the chorus."""
    alternatives: list[Span]
    """Other distinct previews, best first."""
    duration: float
    warnings: list[str]
    sections: list[Section]
    bpm: float | None
    key: str | None
    beats: list[float]
    downbeats: list[float]


@router.get("/sounds/{id}/summary", operation_id="summary")
def get_summary(id: SoundId, state: AppStateDependency, length: Length = "auto") -> Summary:
    """Find a song's chorus and sections."""
    summary = _get_summary(state.resolve_path(id), length=length, top=_CANDIDATE_COUNT)
    return Summary.model_validate(summary)


@router.get("/sounds/{id}/preview", operation_id="preview", **AUDIO_ROUTE_OPTIONS)
def download_preview(
    id: SoundId,
    state: AppStateDependency,
    length: Length = "auto",
    start: Seconds | None = None,
    end: Seconds | None = None,
    format: Annotated[str, Query(description="mp3, m4a, opus, flac or wav.")] = "mp3",
    loudness: Annotated[float | None, Query(description="LUFS, such as -14.")] = None,
) -> Response:
    """Download the preview, or the range from `start` to `end`, with fades, tags and cover art."""
    if (start is None) != (end is None):
        raise UsageError(f"start={start}, end={end}; give both start and end, or neither")
    path, format = state.resolve_path(id), resolve_format(None, format).name
    span = None if start is None or end is None else time_span.Span(start, end)
    summary = _get_summary(path, length=length, top=_CANDIDATE_COUNT)
    return create_clip_response(
        lambda file: summary.save(file, format=format, loudness=loudness, span=span),
        f"{path.stem} preview",
        format,
    )
