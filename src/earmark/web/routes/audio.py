"""Routes for one sound: upload, waveform, spectrogram, playback and download."""

from pathlib import Path
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Request, Response

from earmark.audio.playback import render_playback_wav
from earmark.audio.source import prefix_errors_with_path
from earmark.errors import EarmarkError
from earmark.export.hits import format_clip_stem, write_hit_clip
from earmark.features.visualization import compute_display_spectrogram, compute_waveform_peaks
from earmark.library.results import Hit
from earmark.time_span import check_time_range
from earmark.web.app_state import AppStateDependency
from earmark.web.cache import cache_by_file_stat
from earmark.web.downloads import AUDIO_ROUTE_OPTIONS, create_clip_response, create_file_response
from earmark.web.schemas import Seconds, Sound, SoundId, Span

router = APIRouter(tags=["sounds"])

Width = Annotated[int, Query(ge=1, le=2000, description="The number of columns.")]
_DEFAULT_WIDTH = 1000
_get_peaks = cache_by_file_stat(compute_waveform_peaks, max_size=2000)


class Waveform(Span):
    """The lowest and highest sample in each column, with full scale 1."""

    lows: list[float]
    highs: list[float]


class Spectrogram(Span):
    """A mel spectrogram."""

    levels: list[list[int]]
    """One row for each band, lowest first, in dB relative to the maximum, from -80 to 0."""
    frequencies: list[float]
    """The center of each band, in Hz."""


def _measure_duration(path: Path) -> float:
    """Decode the whole file, and cache the peaks that the page requests next."""
    with prefix_errors_with_path(path):
        return _get_peaks(path, start=0.0, end=None, width=_DEFAULT_WIDTH).end


@router.post(
    "/uploads",
    operation_id="upload",
    status_code=201,
    openapi_extra={"requestBody": {"required": True, "content": {"application/octet-stream": {}}}},
)
async def upload_file(
    request: Request,
    state: AppStateDependency,
    name: Annotated[str, Query(max_length=1000)] = "upload",
) -> Sound:
    """Store the audio file in the body until the server stops. It does not enter the library."""
    return Sound.from_file(
        await state.uploads.add_upload(name, request.stream(), _measure_duration)
    )


@router.get("/sounds/{id}", operation_id="sound")
def get_sound(id: SoundId, state: AppStateDependency) -> Sound:
    """Return a sound's name, path, duration and attributes."""
    sound = Sound.from_file(state.get_sound(id))
    if sound.modified:
        sound.duration = _measure_duration(state.resolve_path(id))
    return sound


@router.get("/sounds/{id}/waveform", operation_id="waveform")
def get_waveform(
    id: SoundId,
    state: AppStateDependency,
    start: Seconds = 0.0,
    end: Seconds | None = None,
    width: Width = _DEFAULT_WIDTH,
) -> Waveform:
    """Return the waveform peaks of a sound, or of a time range in it."""
    peaks = _get_peaks(state.resolve_path(id), start=start, end=end, width=width)
    lows, highs = np.array([peaks.lows, peaks.highs], float).round(5).tolist()
    return Waveform(start=peaks.start, end=peaks.end, lows=lows, highs=highs)


@router.get("/waveforms", operation_id="waveforms")
def get_waveforms(
    id: Annotated[list[SoundId], Query(max_length=50)],
    state: AppStateDependency,
    width: Width = _DEFAULT_WIDTH,
) -> list[Waveform | None]:
    """Return the waveform peaks of several whole sounds, with null for one that cannot be read."""

    def try_get_waveform(sound_id: str) -> Waveform | None:
        try:
            return get_waveform(sound_id, state, width=width)
        except EarmarkError:
            return None

    return [try_get_waveform(sound_id) for sound_id in id]


@router.get("/sounds/{id}/spectrogram", operation_id="spectrogram")
def get_spectrogram(
    id: SoundId,
    state: AppStateDependency,
    start: Seconds = 0.0,
    end: Seconds | None = None,
    width: Width = 600,
) -> Spectrogram:
    """Return the spectrogram of a sound, or of a time range in it."""
    result = compute_display_spectrogram(state.resolve_path(id), start=start, end=end, width=width)
    levels, frequencies = result.levels.round().astype(int).tolist(), result.frequencies.tolist()
    return Spectrogram(start=result.start, end=result.end, levels=levels, frequencies=frequencies)


@router.get("/sounds/{id}/audio", operation_id="audio", **AUDIO_ROUTE_OPTIONS)
def get_audio(
    id: SoundId, state: AppStateDependency, end: Seconds, start: Seconds = 0.0
) -> Response:
    """Return up to 60 seconds for playback, as WAV: 16 bits, 48 kHz, mono or stereo."""
    return Response(render_playback_wav(state.resolve_path(id), start, end), media_type="audio/wav")


@router.get("/sounds/{id}/passage", operation_id="passage", **AUDIO_ROUTE_OPTIONS)
def download_passage(
    id: SoundId, state: AppStateDependency, start: Seconds, end: Seconds
) -> Response:
    """Download a padded hit as WAV, at its file's sample rate, bit depth and channels."""
    check_time_range(start, end)
    hit = Hit(state.resolve_path(id), 1.0, start, end, duration=get_sound(id, state).duration)
    return create_clip_response(
        lambda file: write_hit_clip(hit, file), format_clip_stem(hit), "wav"
    )


@router.get("/sounds/{id}/file", operation_id="file", **AUDIO_ROUTE_OPTIONS)
def download_file(id: SoundId, state: AppStateDependency) -> Response:
    """Download the file unchanged."""
    return create_file_response(state.resolve_audio_path(id))
